"""Each class's true and false positives and negatives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.schema.batch import FALSE_NEGATIVE, FALSE_POSITIVE, TRUE_POSITIVE
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array, FloatArray

UNMEASURED = 0
"""The outcome under which unmeasured (row, label) pairs are counted. True negatives are not."""


@dataclass(frozen=True)
class ConfusionCounts:
    """The weighted one-vs-rest counts of each class, each of shape (n_classes,)."""

    tp: FloatArray
    fp: FloatArray
    fn: FloatArray
    tn: FloatArray
    is_present: Array
    """Whether the class occurs in y or y_pred, and so is included in averages."""
    unpredicted_negatives: FloatArray | float = 0.0
    """The weight of other classes' items that have no prediction. They are not true negatives."""

    @cached_property
    def average_mask(self) -> FloatArray:
        """1.0 for each class that is included in averages, else 0.0."""
        return self.is_present * 1.0

    @cached_property
    def support(self) -> FloatArray:
        """The weight of each true class, tp + fn."""
        return self.tp + self.fn

    @cached_property
    def predicted(self) -> FloatArray:
        """The weight of each predicted class, tp + fp."""
        return self.tp + self.fp

    @cached_property
    def negatives_without_fp(self) -> FloatArray:
        """The weight of the items that neither have the class nor are predicted to have it."""
        return self.tn + self.unpredicted_negatives

    @cached_property
    def negatives(self) -> FloatArray:
        """The weight of the items that do not have the class."""
        return self.fp + self.negatives_without_fp

    @cached_property
    def total(self) -> FloatArray:
        """The weight of all items, repeated for each class."""
        return self.support + self.fp + self.negatives_without_fp


def decode_confusion_keys(cells: SparseCounts, schema: InputSchema) -> tuple[Array, Array]:
    """Return the true and the predicted class index of each confusion cell."""
    return np.divmod(cells.keys, schema.n_classes + 1)


def count_one_vs_rest(
    cells: SparseCounts, cell_sums: FloatArray, schema: InputSchema
) -> ConfusionCounts:
    """Return each class's one-vs-rest counts from the cells of a confusion matrix.

    `cell_sums` is the `row_count`, `weight_sum` or `squared_weight_sum` of `cells`. An item with no
    prediction is a false negative of its class, and no class's true negative.
    """
    n_classes = schema.n_classes
    truth, predicted = decode_confusion_keys(cells, schema)
    correct = np.where(truth == predicted, cell_sums, 0)
    wrong = cell_sums - correct
    tp, fn = sum_by_group(truth, correct, n_classes), sum_by_group(truth, wrong, n_classes)
    fp = sum_by_group(predicted, wrong, n_classes + 1)[:n_classes]
    seen = np.zeros(n_classes + 1, dtype=bool)
    seen[truth] = seen[predicted] = True
    unanswered: FloatArray | float = 0.0
    if seen[n_classes]:
        unpredicted_by_class = sum_by_group(truth, cell_sums * (predicted == n_classes), n_classes)
        unanswered = _subtract_from_total(unpredicted_by_class.sum(), unpredicted_by_class)
    tn = _subtract_from_total(cell_sums.sum(), tp + fp + fn + unanswered)
    return ConfusionCounts(tp, fp, fn, tn, seen[:n_classes], unanswered)


def count_label_outcomes(
    cells: SparseCounts, cell_sums: FloatArray, total: float, schema: InputSchema
) -> ConfusionCounts:
    """Return each label's counts from `cells`, which are keyed by label × 4 + outcome.

    `cell_sums` is one of the sums of `cells`, and `total` is the same sum over all rows. Unmeasured
    pairs are not true negatives, and every label is marked as present.
    """
    table = sum_by_group(cells.keys, cell_sums, 4 * schema.n_classes).reshape(-1, 4)
    tp, fp, fn = (table[:, outcome] for outcome in (TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE))
    tn = _subtract_from_total(total, tp + fp + fn + table[:, UNMEASURED])
    return ConfusionCounts(tp, fp, fn, tn, np.ones(schema.n_classes, dtype=bool))


def _subtract_from_total(total: float, part: FloatArray) -> FloatArray:
    """Return `total - part`, or 0 where that is at most 1e-13 × `total` (rounding error)."""
    # The rounding error of a weighted sum must not make an undefined rate defined.
    remainder = total - part
    return np.where(remainder > 1e-13 * total, remainder, 0)
