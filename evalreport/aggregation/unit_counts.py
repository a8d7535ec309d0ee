"""The tp, fp and fn of each sampling unit (a row, image or group) in each class."""

from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from evalreport.aggregation.sparse_counts import sum_by_key
from evalreport.schema.batch import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    TRUE_POSITIVE,
    ClassPairs,
    LabelSets,
    MaskCounts,
    NumericPairs,
    Outcomes,
)
from evalreport.utils.arrays import get_index_dtype, safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray

_COUNT_FIELDS = ("tp", "fp", "fn", "unpredicted", "unmeasured")


@dataclass(frozen=True)
class UnitClassCounts:
    """Sparse counts, with an entry for each (unit, class) pair that is not all true negative."""

    unit: Array
    label: Array
    tp: Array
    fp: Array
    fn: Array
    size: FloatArray
    """The number of items in each unit, which is tp + fp + fn + tn + unmeasured of any class."""
    unpredicted: Array | None = None
    """The part of `fn` that has no prediction. None if every item has one."""
    unmeasured: Array | None = None
    """The items whose true value for the class is unknown. They are not true negatives."""

    def sum_by_unit(self, values: Array | None) -> FloatArray:
        """Sum per-entry `values` by unit, or count each unit's entries if `values` is None."""
        return sum_by_group(self.unit, values, len(self.size))

    def aggregate_by_group(
        self, groups: Array, group_count: int, weights: Array | None, n_classes: int
    ) -> "UnitClassCounts":
        """Return the weighted counts with groups as the units. `groups` has each unit's index."""
        entry_weights = None if weights is None else weights.take(self.unit)
        count_arrays = {
            name: counts for name in _COUNT_FIELDS if (counts := getattr(self, name)) is not None
        }
        keys, sums = sum_by_key(
            groups.take(self.unit) * n_classes + self.label,
            [
                counts if entry_weights is None else counts * entry_weights
                for counts in count_arrays.values()
            ],
        )
        unit = keys // n_classes  # Several times as fast as `divmod`.
        label = keys - unit * n_classes
        sizes = sum_by_group(
            groups, self.size if weights is None else self.size * weights, group_count
        )
        return UnitClassCounts(
            unit, label, size=sizes, **dict(zip(count_arrays, sums, strict=True))
        )

    def concatenate(self, other: "UnitClassCounts") -> "UnitClassCounts":
        """Return the counts of these units followed by those of `other`."""

        def concatenate_optional(left: Array | None, right: Array | None) -> Array | None:
            """Concatenate a field in which None stands for zeros."""
            counts = np.append(
                np.zeros(len(self.unit)) if left is None else left,
                np.zeros(len(other.unit)) if right is None else right,
            )
            return counts if counts.any() else None

        return UnitClassCounts(
            np.append(self.unit, other.unit + len(self.size)),
            np.append(self.label, other.label),
            np.append(self.tp, other.tp),
            np.append(self.fp, other.fp),
            np.append(self.fn, other.fn),
            np.append(self.size, other.size),
            concatenate_optional(self.unpredicted, other.unpredicted),
            concatenate_optional(self.unmeasured, other.unmeasured),
        )

    def compute_f1(self) -> FloatArray:
        """Return each unit's F1, which is 0 if it has no true or predicted class."""
        tp = self.sum_by_unit(self.tp)
        return safe_divide(2 * tp, tp + self.sum_by_unit(self.tp + self.fp + self.fn), 0)


@singledispatch
def count_by_unit_and_class(outcomes: Outcomes, n_classes: int) -> UnitClassCounts:
    """Return the tp, fp and fn of each unit in each of `n_classes` classes.

    Each representation of outcomes registers its own implementation.
    """
    raise TypeError(f"Outcomes of type {type(outcomes).__name__} have no class counts.")


@count_by_unit_and_class.register
def _count_class_pairs(pairs: ClassPairs, n_classes: int) -> UnitClassCounts:
    """Return an entry for each row's true class, then one for each wrongly predicted class."""
    is_correct = pairs.truth == pairs.predicted
    has_no_prediction = pairs.predicted == n_classes
    fp_rows = np.flatnonzero(~is_correct & ~has_no_prediction)
    zeros = np.zeros(len(fp_rows), dtype=bool)

    def join_indicators(true_class_part: Array, predicted_class_part: Array = zeros) -> Array:
        """Concatenate two boolean arrays as uint8."""
        return np.append(true_class_part, predicted_class_part).view(np.uint8)

    index_dtype = get_index_dtype(len(pairs))
    return UnitClassCounts(
        unit=np.append(np.arange(len(pairs), dtype=index_dtype), fp_rows.astype(index_dtype)),
        label=np.append(pairs.truth, pairs.predicted[fp_rows]).astype(np.int32),
        tp=join_indicators(is_correct),
        fp=join_indicators(np.zeros_like(is_correct), ~zeros),
        fn=join_indicators(~is_correct),
        size=np.broadcast_to(1.0, len(pairs)),
        unpredicted=join_indicators(has_no_prediction) if has_no_prediction.any() else None,
    )


@count_by_unit_and_class.register
def _count_numeric_pairs(pairs: NumericPairs, n_classes: int) -> UnitClassCounts:
    """Return the rows with no entries, since numbers have no classes."""
    empty = np.zeros(0, dtype=np.intp)
    return UnitClassCounts(empty, empty, empty, empty, empty, np.broadcast_to(1.0, len(pairs)))


@count_by_unit_and_class.register
def _count_label_sets(label_sets: LabelSets, n_classes: int) -> UnitClassCounts:
    """Return an entry for each (row, label) pair that is not a true negative."""
    table = label_sets.table
    tp, fp, fn = (
        (table.data == outcome).view(np.uint8)
        for outcome in (TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE)
    )
    rows = get_row_indices(label_sets)
    sizes = np.ones(len(label_sets))
    if label_sets.unmeasured is None:
        return UnitClassCounts(rows, table.indices, tp, fp, fn, sizes)
    mask = label_sets.unmeasured.tocoo()
    tp, fp, fn = (np.pad(counts, (0, mask.nnz)) for counts in (tp, fp, fn))
    rows, labels = np.append(rows, mask.row), np.append(table.indices, mask.col)
    return UnitClassCounts(rows, labels, tp, fp, fn, sizes, unmeasured=1 - tp - fp - fn)


@count_by_unit_and_class.register
def _count_masks(masks: MaskCounts, n_classes: int) -> UnitClassCounts:
    """Return the pixel counts of each class that is in an image's true or predicted mask."""
    cell_pairs = ClassPairs(*np.divmod(masks.table.indices, n_classes + 1))
    pixel_counts = masks.table.data.astype(np.float64)
    return _count_class_pairs(cell_pairs, n_classes).aggregate_by_group(
        get_row_indices(masks), len(masks), pixel_counts, n_classes
    )


def get_row_indices(outcomes: LabelSets | MaskCounts) -> Array:
    """Return the row index of each stored entry of `outcomes.table`."""
    table = outcomes.table
    return np.repeat(np.arange(table.shape[0]), np.diff(table.indptr))
