"""The contents of a comparison of one model on several data sets."""

from dataclasses import KW_ONLY, dataclass, field

from evalreport.results.report import Results
from evalreport.results.review import get_current_date


@dataclass(frozen=True)
class ScoreDrift:
    """The population stability index (PSI) of a data set's scores against the first's."""

    index: float
    expected_index: float
    """The mean PSI of two samples of these sizes from one distribution."""
    uses_deciles: bool
    """Whether the bins are deciles of the positive class's score, and not calibration bins."""


@dataclass(frozen=True)
class DatasetRow:
    """The model's results on one data set. NaN is undefined."""

    name: str
    _: KW_ONLY
    run_name: str
    unit_count: int
    value: float
    low: float
    high: float
    difference: float
    """The value minus the first data set's."""
    difference_low: float
    difference_high: float
    utility: float
    """The value on a scale on which higher is better."""
    verdict: str
    """One of "better", "worse" and "unclear", or "reference" for the first data set."""
    untested_reason: str | None
    class_shares: dict[str, float]
    """By class name. Empty for a task with no classes."""
    has_different_class_shares: bool
    score_drift: ScoreDrift | None
    other_metrics: dict[str, float]


@dataclass(frozen=True)
class DatasetResults:
    """One metric of one model on several data sets."""

    metric_key: str
    reference: Results
    """The results on the first data set."""
    rows: tuple[DatasetRow, ...]
    requested_keys: tuple[str, ...]
    """The keys of the `metrics` argument."""
    replaced_key: str | None
    """The primary metric, if it was replaced because it depends on class shares that differ."""
    comparison_date: str = field(default_factory=get_current_date)

    @property
    def drops(self) -> list[DatasetRow]:
        """The rows that are significantly worse than the first, in order."""
        return [row for row in self.rows if row.verdict == "worse"]

    @property
    def largest_drop(self) -> DatasetRow | None:
        """The worst of `drops`."""
        return min(self.drops, key=lambda row: row.utility, default=None)
