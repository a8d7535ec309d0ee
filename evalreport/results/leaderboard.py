"""The contents of a leaderboard."""

from dataclasses import KW_ONLY, dataclass, field

from evalreport.results.curves import Curve
from evalreport.results.report import Results
from evalreport.results.review import get_current_date


@dataclass(frozen=True)
class SignificantDifference:
    """A class or slice in which an entry differs significantly from the best one."""

    entry_name: str
    subset_name: str
    metric_title: str
    value: float
    best_value: float
    _: KW_ONLY
    is_specific_to_test_set: bool
    """Whether it exceeds the variation between seeds, but not the test set's unpaired error."""


@dataclass(frozen=True)
class SubsetDifferences:
    """The results and the scope of the tests by class and slice."""

    differences: tuple[SignificantDifference, ...]
    entry_count: int
    """The number of leading entries that were tested, including the best."""
    class_count: int
    slice_count: int
    unpaired_test_count: int


@dataclass(frozen=True)
class ExcludedRun:
    """A run that cannot be ranked, with the reason."""

    entry_name: str
    run_name: str
    reason: str


@dataclass(frozen=True)
class LeaderboardRow:
    """One ranked entry: a run, or the mean of the seeds of one configuration."""

    name: str
    run_names: tuple[str, ...]
    value: float
    low: float
    high: float
    gap: float
    """The value minus the best one. For a metric with a target, the difference in distance."""
    gap_low: float
    gap_high: float
    _: KW_ONLY
    is_contender: bool
    """Whether the entry is not significantly worse than the best."""
    other_metrics: dict[str, float]
    """The requested and the headline metrics."""
    params: dict[str, str]
    """The parameters that are equal in all of the entry's runs."""
    curve: Curve | None
    """The curve of the entry's first run."""


@dataclass(frozen=True)
class LeaderboardResults:
    """The ranking of several entries by one metric."""

    metric_key: str
    reference: Results
    """The results of the run that defines the test set, the settings and the metric titles."""
    rows: tuple[LeaderboardRow, ...]
    """Best first."""
    _: KW_ONLY
    requested_keys: tuple[str, ...]
    """The keys of the `metrics` argument."""
    bias_corrected_value: float
    """The best entry's expected value on new rows. NaN if it cannot be estimated."""
    excluded_runs: tuple[ExcludedRun, ...]
    unpaired_entries: dict[str, list[str]]
    """The names of the entries whose rows cannot be paired, by reason."""
    leaders: tuple[LeaderboardRow, ...]
    """The first contenders, or the best with its runner-up."""
    subset_differences: SubsetDifferences
    recomputed_entries: tuple[str, ...]
    """The entries that were logged with other costs or another prevalence than `reference`."""
    comparison_date: str = field(default_factory=get_current_date)
