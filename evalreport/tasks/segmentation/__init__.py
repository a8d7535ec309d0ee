"""One class for each pixel of an image."""

from types import MappingProxyType

from evalreport.schema.task import ClassProfile
from evalreport.tasks.segmentation.aggregator import SegmentationAggregator
from evalreport.tasks.segmentation.comparison import SegmentationComparison
from evalreport.tasks.segmentation.diagnostics import SegmentationDiagnostics
from evalreport.tasks.segmentation.encoder import SegmentationEncoder
from evalreport.tasks.segmentation.metrics import SegmentationMetrics
from evalreport.tasks.segmentation.presentation import SegmentationPresentation


class Segmentation(
    SegmentationEncoder,
    SegmentationAggregator,
    SegmentationMetrics,
    SegmentationDiagnostics,
    SegmentationComparison,
    SegmentationPresentation,
):
    """Semantic segmentation."""

    name = "segmentation"
    unit_noun = "image"
    item_noun = "pixel"
    decision_keys = "iou_macro", "accuracy", "image_dice"
    chance_comparison_key = "balanced_accuracy"
    class_comparison_key = "iou"
    main_columns = ("iou", "f1", "image_dice", "precision", "recall")
    unit_score_title = "Per-image mIoU"
    slice_means = (("image_mean_iou", "per-image mIoU"),)
    fixed_digits = 3
    metric_titles = MappingProxyType(
        {
            "iou_macro": "mIoU",
            "balanced_accuracy": "mAcc",
            "f1_macro": "Mean Dice",
            "accuracy": "Pixel accuracy",
            "f1": "Dice",
        }
    )

    def get_default_primary_metric(self, classes: ClassProfile) -> str:
        """Return the key of mean IoU."""
        return "iou_macro"

    def get_headline_keys(self, classes: ClassProfile) -> list[str]:
        """Return the averaged metrics, with a positive class's IoU, if any, in place of mAcc."""
        class_key = "iou" if classes.has_positive_class else "balanced_accuracy"
        return ["iou_macro", "image_dice", class_key, "f1_macro", "accuracy"]


SEGMENTATION = Segmentation()
