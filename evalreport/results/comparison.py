"""The differences between a candidate and its baseline."""

from dataclasses import dataclass

from evalreport.results.curves import Curve
from evalreport.results.run import RunName

DECISIONS_ASPECT = "decisions"
"""The name of the aspect that thresholded predictions determine."""

DEFAULT_MARGIN_FRACTION = 0.001
"""The default margin, as a fraction of the gap between the baseline's value and a perfect one."""
POWER = 0.8
"""The power at which the detectable difference is stated."""


@dataclass(frozen=True)
class Aspect:
    """The verdict on the decisions, the ranking or the probabilities, by the metric `key`."""

    name: str
    key: str
    verdict: str
    """Corrected for multiple comparisons across the aspects."""


@dataclass(frozen=True)
class Degradation:
    """A significant loss in the class or slice `name`, with its confidence interval."""

    name: str
    metric_title: str
    difference: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class MetricChange:
    """One metric of both models. `low`, `high` and `p_value` describe their difference."""

    value: float
    baseline: float
    low: float | None
    high: float | None
    p_value: float | None
    paired: bool
    verdict: str
    """"better", "worse", "equivalent" or "unclear"."""

    @property
    def difference(self) -> float:
        """The candidate's value minus the baseline's."""
        return self.value - self.baseline


@dataclass(frozen=True)
class Comparison:
    """All stored results of comparing a candidate with its baseline."""

    baseline_name: str | None
    changes: dict[str, MetricChange]
    """By metric key, for each overall and per-class metric that both evaluations have."""
    unpaired_reason: str | None
    test_set_warning: str | None
    newly_correct_count: int | None
    newly_wrong_count: int | None
    degraded_classes: tuple[Degradation, ...]
    degraded_slices: tuple[Degradation, ...]
    curves: dict[int, Curve]
    """The baseline's curves by the candidate's class index. Empty unless there are two classes."""
    micro_average_curve: Curve | None
    baseline_run: RunName | None = None
    aspects: tuple[Aspect, ...] = ()
    class_share_difference: str | None = None
    """How the class shares differ, where that is statistically significant."""
    baseline_threshold_text: str | None = None
    """How the baseline's predictions were made, in words."""
    test_set_difference: str | None = None
    """From `find_test_set_difference`. Format versions 1 and 2 did not record it."""
    has_share_independent_verdict: bool = False
    """Whether the class shares differ, and metrics that ignore them decide the verdict."""
    is_paired_by_blocks: bool = False
    """Whether the paired tests use the stored block sums, since the rows are not paired."""
    equivalence_margin: float | None = None
    """The option of that name. If it is set, the primary metric alone decides the verdict."""
    detectable_difference: float | None = None
    """The difference in the primary metric that its test finds with 80% power."""

    @property
    def includes_decisions(self) -> bool:
        """Whether metrics of the thresholded predictions count in the verdict."""
        return not self.aspects or any(aspect.name == DECISIONS_ASPECT for aspect in self.aspects)
