"""The file names, directory and tag keys of a report in a run."""

import re
from dataclasses import dataclass
from numbers import Real

from evalreport.metrics.key_segments import MAX_SEGMENT_BYTES, SEGMENT_PATTERN
from evalreport.utils.errors import InputError, mark_argument

PAGE_FILE, SUMMARY_FILE, GATES_PASSED = "report.html", "summary.md", "gates_passed"
LOGGED_FIGURES = ("confusion_matrix", "roc", "prediction_error", "residuals")
CLASS_FILE = "per_class.csv"
STEP_DIRECTORY = re.compile(r"step-(\d+)")


@dataclass(frozen=True)
class ArtifactLocation:
    """The name and the optional step that identify a report in a run.

    The name is also the prefix of each metric key, so it must be valid in every store.
    """

    name: str
    step: int | None

    def __post_init__(self) -> None:
        """Validate `name` and `step`, and convert `step` to an int."""
        name, step = self.name, self.step
        if (
            not isinstance(name, str)
            or not re.fullmatch(f"{SEGMENT_PATTERN}(?:/{SEGMENT_PATTERN})*", name)
            or len(name.encode()) > MAX_SEGMENT_BYTES
        ):
            raise InputError(
                f"{mark_argument('name', name)} cannot start a metric key. Use up to "
                f"{MAX_SEGMENT_BYTES} letters, "
                'digits, "_", "-", "." or spaces, such as "test" or "val/fold-1".'
            )
        if step is not None and not (
            isinstance(step, Real) and 0 <= step < 2**63 and step % 1 == 0
        ):
            raise InputError(
                f"{mark_argument('step')} must be a non-negative integer, not {step!r}."
            )
        object.__setattr__(self, "step", None if step is None else int(step))

    @property
    def directory(self) -> str:
        """The artifact directory of the report, such as "eval" or "eval/step-3"."""
        return self.name if self.step is None else f"{self.name}/step-{self.step}"

    @property
    def page_path(self) -> str:
        """The artifact path of the HTML page."""
        return f"{self.directory}/{PAGE_FILE}"

    def get_tag_key(self, suffix: str) -> str:
        """Return the tag key "<name>.<suffix>"."""
        return f"{self.name}.{suffix}"

    def with_step_of_page(self, path: str) -> "ArtifactLocation":
        """Return the location with this name and the step of the page at the artifact `path`.

        The step is None if `path` has no "step-N" directory directly under the name.
        """
        match = STEP_DIRECTORY.fullmatch(path.removeprefix(f"{self.name}/").partition("/")[0])
        return ArtifactLocation(self.name, int(match[1]) if match else None)
