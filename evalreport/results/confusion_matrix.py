"""The confusion matrix, and the parts of it that are worth showing."""

from dataclasses import dataclass

import numpy as np

from evalreport.aggregation.confusion_counts import decode_confusion_keys
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array, FloatArray, IntArray

MAX_FULL_MATRIX_CLASSES = 25
PARTIAL_MATRIX_CLASSES = 14


@dataclass(frozen=True)
class ConfusionMatrix:
    """The non-empty cells of the confusion matrix, in coordinate format.

    For multilabel, a cell pairs a false negative label (`truth`) with a false positive label
    (`predicted`) of the same row.
    """

    truth: IntArray
    predicted: IntArray
    weight_sum: FloatArray
    unpredicted_weights: FloatArray | None = None
    """The weight with no prediction in each true class, or None if there is none."""

    @staticmethod
    def make_empty() -> "ConfusionMatrix":
        """Return a matrix with no cells, for a task that has no classes."""
        return ConfusionMatrix(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))

    @staticmethod
    def from_counts(cells: SparseCounts, schema: InputSchema) -> "ConfusionMatrix":
        """Build the matrix from aggregated cells, separating the items with no prediction."""
        truth, predicted = decode_confusion_keys(cells, schema)
        is_kept = (predicted < schema.n_classes) & (cells.weight_sum > 0) & schema.has_predictions
        unanswered = sum_by_group(
            truth, cells.weight_sum * (predicted == schema.n_classes), schema.n_classes
        )
        return ConfusionMatrix(
            truth[is_kept],
            predicted[is_kept],
            cells.weight_sum[is_kept],
            unanswered if unanswered.any() else None,
        )

    def find_largest_errors(self, max_count: int) -> Array:
        """Return the indices of the `max_count` largest off-diagonal cells, largest first."""
        error_cells = np.flatnonzero(self.truth != self.predicted)
        largest_cells: Array = error_cells[
            np.argsort(-self.weight_sum[error_cells], kind="stable")[:max_count]
        ]
        return largest_cells

    def select_displayed_classes(self, class_count: int) -> list[int]:
        """Return all class indices or, for many classes, those of the most confused pairs."""
        if class_count <= MAX_FULL_MATRIX_CLASSES:
            return list(range(class_count))
        cells = self.find_largest_errors(10 * PARTIAL_MATRIX_CLASSES)
        displayed: dict[int, None] = {}
        for pair in zip(self.truth[cells].tolist(), self.predicted[cells].tolist(), strict=True):
            if len(displayed.keys() | pair) <= PARTIAL_MATRIX_CLASSES:
                displayed.update(dict.fromkeys(pair))
        return list(displayed) or list(range(PARTIAL_MATRIX_CLASSES))

    def to_dense(self, classes: list[int], class_count: int) -> FloatArray:
        """Return the dense submatrix of `classes`, with true classes as rows."""
        position = np.full(class_count, -1)
        position[classes] = np.arange(len(classes))
        rows, columns = position[self.truth], position[self.predicted]
        is_selected = (rows >= 0) & (columns >= 0)
        matrix = np.zeros((len(classes), len(classes)))
        matrix[rows[is_selected], columns[is_selected]] = self.weight_sum[is_selected]
        return matrix
