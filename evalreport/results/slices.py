"""Metrics by slice and by fold, and weak spots."""

from dataclasses import dataclass, field
from typing import Literal

from evalreport.utils.types import FloatArray, Label
from evalreport.validation.slices import format_slice_value

SpotKind = Literal["systematic", "high_error"]
"""Whether outcomes differ from what the model predicts, or errors are only concentrated."""


@dataclass(frozen=True)
class FoldMetrics:
    """The value of each metric in each cross-validation fold."""

    count: int
    names: tuple[Label, ...]
    """Empty where there are too many to show."""
    metrics: dict[str, FloatArray]


@dataclass(frozen=True)
class WeakSlice:
    """A slice with a systematic error, or with significantly more errors than its complement."""

    index: int
    """The slice's index in `SliceMetrics`."""
    metric_title: str
    """The tested metric, such as "accuracy"."""
    value: float
    complement_value: float
    kind: SpotKind = "high_error"
    expected_value: float | None = None
    """For a systematic error: the value that the recalibrated scores predict."""


@dataclass(frozen=True)
class SliceMetrics:
    """The metrics of every slice. `columns`, `values` and the arrays have one entry per slice."""

    columns: tuple[str, ...]
    values: tuple[Label | float, ...]
    unit_counts: FloatArray
    support: FloatArray
    """The sum of the weights."""
    metrics: dict[str, FloatArray]
    """Includes the primary metric, even if that is one class's."""
    intervals: FloatArray
    """Shape (2, slice_count): the lower and upper bounds of the primary metric."""
    weak: tuple[WeakSlice, ...]
    """Systematic ones first, and then the most significant first."""
    error_bounds: dict[str, float] = field(default_factory=dict)
    """For binned scores: each metric's largest possible error in any slice."""
    tested_metrics: tuple[str, ...] = ()
    """The titles of the metrics that the slices were tested on for high error."""
    has_systematic_tests: bool = False
    """Whether the slices were also tested for systematic errors."""

    def format_name(self, index: int) -> str:
        """Return the name of one slice, such as "site = a" or "age < 30"."""
        return format_slice_name(self.columns[index], format_slice_value(self.values[index]))


def format_slice_name(column: str, value: str) -> str:
    """Return "column = value", without the equals sign if `value` is a range such as "≥ 68"."""
    is_range = value.startswith(("< ", "> ", "≤ ", "≥ ")) or " to < " in value
    return f"{column}{' ' if is_range else ' = '}{value}"


CHANGE_METRIC_KEY = "change"
"""The `WeakSpot.metric` of a spot that degraded relative to the baseline."""


@dataclass(frozen=True)
class WeakSpot:
    """A rule on one or two slice columns whose rows have significantly worse results."""

    rule: str
    columns: tuple[str, ...]
    support: int
    """The number of rows or images that satisfy the rule."""
    metric: str
    metric_title: str
    """The metric's display name."""
    value: float
    complement_value: float
    is_finding: bool = True
    """Whether it is significant at half the level, since findings share it with the slice tests."""
    kind: SpotKind = "high_error"
    expected_value: float | None = None
    """For a systematic error: the value that the recalibrated scores predict."""


@dataclass(frozen=True)
class DayCorrelation:
    """A significant correlation of the losses within or between the days of a date column."""

    column: str
    design_effect: float
    """The estimated ratio of the variance of a mean loss to that for independent rows."""
    spans_days: bool
    """Whether the losses of different days are correlated too."""


@dataclass(frozen=True)
class WeakSpots:
    """The result and the scope of the weak spot search."""

    spots: tuple[WeakSpot, ...]
    """Systematic, then high-error, then degraded from the baseline; each in order of evidence."""
    metric_titles: tuple[str, ...]
    """The titles of the metrics that were searched for high error."""
    column_count: int
    paired_column_count: int
    """The number of columns that were also searched in pairs."""
    has_systematic_tests: bool = False
    """Whether the search also looked for systematic errors."""
    day_correlation: DayCorrelation | None = None
    """The dependence that remains outside the spots, which the tests do not allow for."""
