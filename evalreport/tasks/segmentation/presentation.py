"""How segmentation lists its sections, figures and wording."""

from evalreport.results.task_presentation import ImageTable, PairedChangeWording, TaskPresentation
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.tasks.segmentation.images import tabulate_images
from evalreport.utils import formatting
from evalreport.utils.types import FloatArray


class SegmentationPresentation(TaskPresentation):
    """The `TaskPresentation` of segmentation."""

    headline_note = "Per-image Dice: mean over images, then classes."
    section_names = (
        "first_screen",
        "confusion_matrix",
        "curves",
        "baseline",
        "folds",
        "weak_spots",
        "examples",
        "classes",
        "images",
        "slices",
        "calibration",
        "mistakes",
        "method",
    )
    figure_names = (
        "confusion_matrix",
        "roc",
        "pr",
        "decision",
        "calibration",
        "images",
        "distributions",
        "months",
    )

    class_sort_key = "iou"
    averages_note = "mIoU is macro IoU, and mean Dice is macro F1."
    paired_change_wording = PairedChangeWording("mIoU rose in", "fell in")
    shows_calibration_noise_limit = False

    def tabulate_images(self, images: Batch, schema: InputSchema) -> ImageTable | None:
        """Return each per-image metric of each class in an image's true or predicted mask.

        Return None if there are no predictions.
        """
        return tabulate_images(images, schema) if schema.has_predictions else None

    def list_size_facts(self, schema: InputSchema, support: FloatArray) -> list[str]:
        """Return the number of labelled pixels if they have no weights, and the background."""
        facts = []
        if not schema.is_weighted:
            facts.append(formatting.format_quantity(support.sum(), "labelled pixel"))
        if schema.background_index is not None:
            name = formatting.truncate(schema.class_names[schema.background_index], 30)
            facts.append(f"class averages exclude {formatting.format_quoted(name)}")
        return facts
