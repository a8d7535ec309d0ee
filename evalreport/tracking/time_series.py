"""The base class of trackers whose history is an append-only time series."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from evalreport.tracking.tracker import Upload

# By run and report name, the step after the highest one that this process has logged.
_NEXT_STEPS: WeakKeyDictionary[Any, dict[str, int]] = WeakKeyDictionary()


class TimeSeriesTracker(ABC):
    """Subclasses implement `describe`, `log_point` and `log_summary`.

    Attributes
    ----------
    framework_step_key : str or None
        The metric that a training framework uses as the x-axis of this run, if there is one.
    """

    def __init__(self, run: Any) -> None:
        self.run = run
        self.framework_step_key: str | None = None

    def log(self, upload: Upload) -> None:
        """Log `upload` at its step, or at the next step of its name if it has none."""
        self.log_at_step(
            upload, self.get_next_step(upload.name) if upload.step is None else upload.step
        )

    def log_at_step(self, upload: Upload, step: int) -> None:
        """Log `upload` at `step`, and raise the next step of its name to at least `step` + 1."""
        next_steps = _NEXT_STEPS.setdefault(self.run, {})
        next_steps[upload.name] = max(step + 1, next_steps.get(upload.name, 0))
        self.log_point(upload, step)

    def get_next_step(self, name: str) -> int:
        """Return the step after the highest that this process logged for `name`, or 0."""
        return _NEXT_STEPS.get(self.run, {}).get(name, 0)

    @abstractmethod
    def log_point(self, upload: Upload, step: int) -> None:
        """Store the files, and append the metrics and figures to the history at `step`."""

    @abstractmethod
    def log_summary(self, upload: Upload, step: int) -> None:
        """Store the final report, about the model of `step`, and leave the curves unchanged."""


def get_figure_paths(upload: Upload) -> dict[str, Path]:
    """Return the upload's PNG files by key, such as "eval/roc"."""
    paths = upload.files.values()
    return {f"{upload.name}/{path.stem}": path for path in paths if path.suffix == ".png"}
