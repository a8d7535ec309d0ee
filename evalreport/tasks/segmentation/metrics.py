"""The metrics and sampling units of segmentation."""

from collections.abc import Callable
from types import MappingProxyType

from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.metrics.base import Metric
from evalreport.metrics.conventions import Needs
from evalreport.metrics.metric_set import CLASS_METRICS, MetricSet
from evalreport.metrics.task_metrics import TaskMetrics
from evalreport.schema import user_metric
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.sampling_design import ClusterDesign
from evalreport.tasks.segmentation.image_metrics import OVERLAP_COLUMNS, compute_mean_iou
from evalreport.tasks.segmentation.surface_metrics import find_surface_metric
from evalreport.tasks.segmentation.user_metrics import MaskMetric
from evalreport.utils.errors import InputError
from evalreport.utils.types import FloatArray
from evalreport.variance.task_sampling import ClassRequirement

_METRIC_SET = CLASS_METRICS.extend(
    [
        *(column.build_positive_class_metric() for column in OVERLAP_COLUMNS),
        *(column.build_average("macro") for column in OVERLAP_COLUMNS),
    ],
    OVERLAP_COLUMNS,
)


class SegmentationMetrics(TaskMetrics):
    """Independent images, each of which is a cluster of pixels."""

    unsupported_reasons = MappingProxyType(
        {
            **TaskMetrics.unsupported_reasons,
            "single_label_rows": "it is for rows of two classes",
        }
    )

    @property
    def metric_set(self) -> MetricSet:
        """The class metrics over pooled pixels, and per-image Dice and IoU."""
        return _METRIC_SET

    def find_named_metric(self, key: object, argument: str) -> Metric | None:
        """Return the surface metric or other on-request metric that `key` names, or None."""
        return find_surface_metric(key, argument) or super().find_named_metric(key, argument)

    def build_user_metric(self, declared: user_metric.Metric) -> Metric:
        """Return the mean of `declared` over the images. It must have needs="masks"."""
        if declared.needs != "masks":
            raise InputError(
                f"Metric {declared.key!r} has needs={declared.needs!r}, which task='segmentation' "
                "does not support. Use needs='masks'."
            )
        return MaskMetric.from_declaration(declared)

    def build_design(self, state: SufficientStatistics, schema: InputSchema) -> ClusterDesign:
        """Return the design whose clusters are the images."""
        return ClusterDesign(state.counts.effective_unit_count, 1, schema.sampling_unit_noun)

    def get_class_requirement(self, schema: InputSchema) -> ClassRequirement:
        """Require only two classes. The pseudo-observations cover the rare classes of masks."""
        return ClassRequirement(2, "each of two classes")

    def describe_missing_cluster_rankings(self) -> str:
        """Return that an image's pixels are dependent, and that too few of them were kept."""
        return self.describe_dependence()

    def compute_unit_scores(
        self, record: Batch, get_class_counts: Callable[[], UnitClassCounts]
    ) -> FloatArray:
        """Return each image's mean IoU."""
        return compute_mean_iou(record, get_class_counts())

    def needs_score_sample(self, needs: Needs) -> bool:
        """Return whether the metric uses scores, whose intervals come from a sample of pixels."""
        return needs != "predictions"
