"""The example rows and masks that a report shows."""

from dataclasses import dataclass

from evalreport.results.entities import SentenceGroup
from evalreport.validation.examples import EncodedImage, ExampleContent


@dataclass(frozen=True)
class Example:
    """One misclassified row, with its class indices and its displayed content."""

    row: int | str
    """The row's id, or its input position if there are no ids."""
    truth: tuple[int, ...]
    predicted: tuple[int, ...]
    """Empty if the row has no prediction."""
    score: float | None
    content: ExampleContent


@dataclass(frozen=True)
class ErrorGroup:
    """The errors of one cell of the confusion matrix.

    For multilabel, `truth` is a false negative label and `predicted` a false positive label, and
    -1 stands for no label.
    """

    truth: int
    predicted: int
    row_count: int
    examples: tuple[Example, ...]
    """Most confident first. Empty if the size limit was reached before this cell."""


@dataclass(frozen=True)
class MaskExample:
    """One image with its true, predicted and error masks."""

    row: int | str
    iou: float
    content: ExampleContent
    truth: EncodedImage
    predicted: EncodedImage
    errors: EncodedImage


@dataclass(frozen=True)
class Examples:
    """Every example of a report."""

    error_groups: tuple[ErrorGroup, ...] = ()
    """Most frequent first."""
    newly_wrong: tuple[Example, ...] = ()
    largest_errors: tuple[ExampleContent, ...] = ()
    """The content of each of `ResidualSummary.largest_errors`."""
    masks: tuple[MaskExample, ...] = ()
    sentence_groups: tuple[SentenceGroup, ...] = ()
    class_colors: tuple[tuple[int, str], ...] = ()
    """The index and the hex color of each class in the masks."""
    masks_have_ignored_pixels: bool = False
    masks_have_unpredicted_pixels: bool = False
    confident_errors: tuple[Example, ...] = ()
    """The rows of `Results.mistakes`, in the same order."""
