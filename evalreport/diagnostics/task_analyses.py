"""The analyses that a task chooses to run."""

from dataclasses import dataclass, field

from evalreport.aggregation.statistics import AggregatedData
from evalreport.diagnostics.calibration import compute_calibration
from evalreport.diagnostics.curves import compute_curves
from evalreport.diagnostics.gains import compute_gains
from evalreport.diagnostics.thresholds import compute_operating_points
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.calibration import Calibration
from evalreport.results.confusion_matrix import ConfusionMatrix
from evalreport.results.curves import Curves, OperatingPoints
from evalreport.results.entities import EntitySummary
from evalreport.results.gains import Gains
from evalreport.results.images import ImageSummary
from evalreport.results.label_thresholds import LabelThresholds
from evalreport.results.residuals import ResidualSummary
from evalreport.variance.sample import Sample


@dataclass(frozen=True)
class TaskAnalyses:
    """The task-specific parts of `Results`. A default means that the analysis did not run."""

    confusion: ConfusionMatrix = field(default_factory=ConfusionMatrix.make_empty)
    curves: Curves = field(default_factory=lambda: Curves({}, None))
    operating_points: OperatingPoints | None = None
    calibration: Calibration | None = None
    label_thresholds: LabelThresholds | None = None
    gains: Gains | None = None
    images: ImageSummary | None = None
    entities: EntitySummary | None = None
    residuals: ResidualSummary | None = None


def compute_class_analyses(
    aggregated: AggregatedData,
    design: Sample,
    metric_values: MetricValues,
    metric_set: MetricSet,
    *,
    has_independent_items: bool,
) -> TaskAnalyses:
    """Compute the confusion matrix, curves, operating points and calibration of a class task.

    `has_independent_items` is False if one unit contributes several scored items, such as pixels
    or labels. The binned reliability curve then has no confidence intervals.
    """
    return TaskAnalyses(
        confusion=ConfusionMatrix.from_counts(
            aggregated.overall.counts.confusion, aggregated.schema
        ),
        curves=compute_curves(aggregated.overall.rankings, aggregated.schema),
        operating_points=compute_operating_points(aggregated, metric_values, metric_set),
        gains=compute_gains(aggregated),
        calibration=compute_calibration(
            design, aggregated.threshold_table, has_independent_items=has_independent_items
        ),
    )
