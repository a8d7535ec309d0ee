"""The protocol that an experiment tracker implements."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable


@dataclass(frozen=True)
class Destination:
    """The run that a report is about to be logged to. The page and the summary name it."""

    run_id: str
    run_name: str
    link: str | None = None
    """The URL that the page will have once it is logged. It must contain no credential."""
    model: str | None = None
    """The name of the model that is evaluated, where the tracker knows it."""


@dataclass(frozen=True)
class Upload:
    """The metrics, tags and files of a report that is ready to log."""

    name: str
    step: int | None
    metrics: dict[str, float]
    """The values by full key, such as "eval/accuracy"."""
    tags: dict[str, str | None]
    """The values by key, such as "eval.verdict". None means that the tag does not apply."""
    headline: str
    """The verdict and the first metric, as a line of Markdown."""
    files: dict[str, Path]
    """The paths by file name, such as "report.html". The files are deleted once `log` returns."""
    key_metrics: tuple[str, ...] = ()
    """The keys of the gated and headline metrics, for a tracker that limits the number of keys."""
    test_set: str | None = None
    """The digest of the test set."""


@runtime_checkable
class Tracker(Protocol):
    """One run of a tracker. Any object with these two methods can be passed as `run`.

    If either raises, the caller gets an `UploadError`, and the report is kept in a local directory.
    """

    def describe(self, name: str, step: int | None) -> Destination:
        """Return the run that the report goes to. This is called before the page is rendered."""

    def log(self, upload: Upload) -> None:
        """Store the metrics and the files."""
