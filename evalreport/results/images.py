"""The distributions of the per-image metrics, and the worst images."""

from dataclasses import dataclass, field

from evalreport.utils.types import FloatArray

PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True)
class WorstImage:
    """An image with a low mean IoU."""

    name: int | str | None
    iou: float
    accuracy: float
    most_missed_class: int
    """The index of the class with the most false negative pixels."""


@dataclass(frozen=True)
class ImageSummary:
    """The distribution of each image's mean IoU, and of each class's per-image metrics."""

    histogram: FloatArray
    """The number of images in each equal-width bin of IoU from 0 to 1."""
    percentiles: FloatArray
    """The IoU at each of `PERCENTILES`."""
    worst_images: tuple[WorstImage, ...]
    class_image_counts: FloatArray | None = None
    """The number of images that have each class in y. None before format version 3."""
    missed_counts: FloatArray | None = None
    """The number of those images in which the class has no true positive."""
    class_percentiles: dict[str, FloatArray] = field(default_factory=dict)
    """The `PERCENTILES` of each per-image metric by key, shape (n_percentiles, n_classes)."""
    listed_classes: tuple[int, ...] = ()
    """The indices of the foreground classes that occur, by ascending per-image Dice."""
    predicts_ignored_label: bool = False
