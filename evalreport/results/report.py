"""The content of a report as plain data. report.json stores this tree of dataclasses."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from evalreport.aggregation.mistakes import Mistake
from evalreport.metrics.values import MetricValues
from evalreport.results.block_sums import BlockSums
from evalreport.results.calibration import Calibration
from evalreport.results.comparison import Comparison
from evalreport.results.confusion_matrix import ConfusionMatrix
from evalreport.results.curves import Curves, OperatingPoints
from evalreport.results.entities import EntitySummary
from evalreport.results.examples import Examples
from evalreport.results.fairness import SensitiveFeature
from evalreport.results.gains import Gains
from evalreport.results.images import ImageSummary
from evalreport.results.label_thresholds import LabelThresholds
from evalreport.results.residuals import ResidualSummary
from evalreport.results.review import ReviewDetails
from evalreport.results.run import RunName
from evalreport.results.slices import FoldMetrics, SliceMetrics, WeakSpots
from evalreport.results.test_set import DatasetFingerprint
from evalreport.results.uncertainty import Interval, Uncertainty
from evalreport.results.verdict import Finding, GateResult, Headline, Verdict
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema


@dataclass(frozen=True)
class GroupCount:
    """The number of groups of correlated units."""

    count: int
    effective_count: float
    """The equivalent number of groups of equal weight."""


@dataclass(frozen=True)
class Results:
    """The content of a report. Analyses that the task does not run are None or empty."""

    title: str | None
    schema: InputSchema
    unit_count: int
    """Rows or images."""
    effective_unit_count: float
    metric_values: MetricValues
    uncertainty: Uncertainty
    headline: Headline
    has_ids: bool
    slices: SliceMetrics | None
    fingerprint: str | None
    """A hash of the true labels in row order, for pairing rows that have no ids."""
    is_binned: bool = False
    # The class-specific results. A task with no classes leaves them at their defaults.
    confusion: ConfusionMatrix = field(default_factory=ConfusionMatrix.make_empty)
    curves: Curves = field(default_factory=lambda: Curves({}, None))
    thresholds: OperatingPoints | None = None
    calibration: Calibration | None = None
    mistakes: tuple[Mistake, ...] = ()
    label_thresholds: LabelThresholds | None = None
    unmeasured_count: int = 0
    """The (row, label) pairs with no true value, in the rows that were evaluated."""
    images: ImageSummary | None = None
    entities: EntitySummary | None = None
    residuals: ResidualSummary | None = None
    gains: Gains | None = None
    fairness: tuple[SensitiveFeature, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    comparison: Comparison | None = None
    gates: tuple[GateResult, ...] = ()
    findings: tuple[Finding, ...] = ()
    verdict: Verdict | None = None
    run: RunName | None = None
    ignored_count: int | None = None
    """The rows or pixels with the ignored label. Format version 1 did not count them."""
    identifier_columns: tuple[str, ...] = ()
    """The slice columns that were left out, since their values name single rows."""
    groups: GroupCount | None = None
    folds: FoldMetrics | None = None
    weak_spots: WeakSpots | None = None
    examples: Examples | None = None
    test_set: DatasetFingerprint | None = None
    """None in format versions 1 and 2. `get_test_set` reconstructs it for those."""
    block_sums: BlockSums | None = None
    """None for a small test set, a stream with neither ids nor groups, and before format 3."""
    review: ReviewDetails = field(default_factory=ReviewDetails)
    evaluation_date: str | None = None
    """YYYY-MM-DD in UTC. None in format versions 1 and 2."""

    @property
    def independent_unit_count(self) -> float:
        """The effective number of groups, or of units if there are no groups."""
        return self.groups.effective_count if self.groups else self.effective_unit_count

    @property
    def primary_metric(self) -> str:
        """The key of the primary metric."""
        return self.headline.keys[0]

    def get_metric_title(self, key: str) -> str:
        """Return the display name of the metric `key`."""
        return self.metric_values.catalog.get_title(key, self.schema)

    def get_interval(self, key: str) -> Interval | None:
        """Return the interval of an overall or per-class metric, or None if it has none."""
        class_key = self.metric_values.catalog.find_class_key(key, self.schema)
        return (
            self.uncertainty.get_class_interval(class_key)
            if class_key
            else self.uncertainty.intervals.get(key)
        )

    def get_no_interval_reason(self, key: str) -> str:
        """Return why the metric `key` has no interval, or an empty string."""
        if class_key := self.metric_values.catalog.find_class_key(key, self.schema):
            return self.uncertainty.class_missing_reasons.get(class_key.column, "")
        return self.uncertainty.missing_reasons.get(key, "")

    @property
    def heading(self) -> str:
        """The title, else the run's name, else a default."""
        return self.title or (self.run.name if self.run else "") or "Evaluation report"

    @property
    def metric_scale(self) -> float:
        """The magnitude that differences in the metrics are relative to: 1 for rates."""
        scale_key = self.schema.task.scale_key
        return (self.metric_values.values.get(scale_key) if scale_key else None) or 1.0

    @property
    def digits(self) -> int:
        """The number of decimal places that the sample size supports."""
        if self.schema.task.fixed_digits is not None:
            return self.schema.task.fixed_digits
        leading_zeros = max(-math.ceil(math.log10(self.metric_scale)), 0)
        if self.effective_unit_count < 100:
            return leading_zeros + 2
        return leading_zeros + (3 if self.independent_unit_count < 200_000 else 4)

    @property
    def passed(self) -> bool:
        """Whether every gate passed."""
        return all(gate.passed for gate in self.gates)


@dataclass(frozen=True)
class Evaluation:
    """A report's results with its rows."""

    results: Results
    record: Batch | None
    """The rows, where they were kept or logged."""
    params: Mapping[str, str] = field(default_factory=dict)
    """The parameters of the run that it was loaded from. They may hold credentials."""
    alternatives: tuple[Evaluation, ...] = ()
    """For a baseline that is a model: its report on each test set, in order of preference."""
