"""The diagnostics and finding rules of segmentation."""

from collections.abc import Iterable
from dataclasses import replace

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import AggregatedData
from evalreport.aggregation.unit_counts import count_by_unit_and_class
from evalreport.diagnostics.examples import ExampleSource
from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.diagnostics.search_targets import SearchTarget, build_unit_score_target
from evalreport.diagnostics.task_analyses import TaskAnalyses, compute_class_analyses
from evalreport.diagnostics.task_diagnostics import ConstantPrediction, TaskDiagnostics
from evalreport.findings import calibration, labels, performance, scores
from evalreport.findings.collection import COMMON_CLASS_RULES
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.examples import Examples
from evalreport.results.report import Results
from evalreport.schema.batch import Batch
from evalreport.tasks.segmentation.findings import IGNORED_BACKGROUND, MISSED_CLASS
from evalreport.tasks.segmentation.image_metrics import compute_mean_iou
from evalreport.tasks.segmentation.images import summarize_images
from evalreport.tasks.segmentation.mask_examples import collect_mask_examples
from evalreport.variance.sample import Sample

# Tuned for images, each of which has many correlated pixels.
_MIN_LEAKAGE_CLASS_IMAGES = 5
_MIN_ECE = 0.05


class SegmentationDiagnostics(TaskDiagnostics):
    """The `TaskDiagnostics` of segmentation."""

    def get_finding_rules(self) -> Iterable[FindingRule]:
        """Return the rules for images whose pixels have one class each."""
        leakage = performance.make_leakage_rule(
            min_unit_count=0, min_class_size=_MIN_LEAKAGE_CLASS_IMAGES
        )
        return (
            *(rule for rule in COMMON_CLASS_RULES if rule.code != IGNORED_BACKGROUND.code),
            IGNORED_BACKGROUND,
            MISSED_CLASS,
            labels.LABELS_DIFFER,
            replace(leakage, suppressed_by=(*leakage.suppressed_by, IGNORED_BACKGROUND.code)),
            performance.make_confusion_rule(every_unit_has_errors=True),
            performance.make_undefined_terms_rule(),
            scores.make_saturation_rule(_count_scored_pixels),
            calibration.make_calibration_rule(min_ece=_MIN_ECE, tests_slope=False),
        )

    def compute_analyses(
        self,
        aggregated: AggregatedData,
        design: Sample,
        metric_values: MetricValues,
        metric_set: MetricSet,
    ) -> TaskAnalyses:
        """Compute the class analyses over pixels, and the distributions over images."""
        analyses = compute_class_analyses(
            aggregated, design, metric_values, metric_set, has_independent_items=False
        )
        images = summarize_images(aggregated, metric_values, metric_set)
        return replace(analyses, images=images)

    def collect_examples(self, source: ExampleSource, record: Batch, results: Results) -> Examples:
        """Render the masks of the images with the lowest IoU."""
        return collect_mask_examples(source, record, results.schema)

    def list_constant_predictions(
        self, design: Sample, class_index: int | None
    ) -> list[ConstantPrediction]:
        """Return the constant predictions, with the background excluded from their averages.

        If `class_index` is None, it is the averaged class with the largest support.
        """
        counts = design.confusion_counts
        if class_index is None:
            class_index = int((counts.support * counts.is_present).argmax())
        return [
            prediction._replace(is_averaged=prediction.is_averaged & counts.is_present)
            for prediction in super().list_constant_predictions(design, class_index)
        ]

    def build_search_targets(
        self, rows: RowData, metric_values: MetricValues, primary_metric: str, metric_set: MetricSet
    ) -> list[SearchTarget]:
        """Return one target, the per-image mean IoU, or none if there are no predictions."""
        if not rows.schema.has_predictions:
            return []
        counts = count_by_unit_and_class(rows.record.outcomes, rows.schema.n_classes)
        class_counts = counts.sum_by_unit(counts.tp + counts.fn > 0)
        return [build_unit_score_target(rows, compute_mean_iou(rows.record, counts), class_counts)]


def _count_scored_pixels(context: FindingContext) -> int:
    """Return the effective number of pixels that log loss averages."""
    return round(context.score_sums.means["log_loss"].effective_size)
