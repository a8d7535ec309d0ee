"""Converts cross-validation splits, as `cv.split(X, y)` yields them, to a fold for each row."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from evalreport.utils.errors import InputError, Y, mark_argument
from evalreport.utils.types import Array
from evalreport.validation import arrays

_FOLDS = mark_argument("folds")


class FoldAssignment(NamedTuple):
    """The fold of each input row, and which rows are untested or repeated."""

    folds: Array
    tested_rows: Array | None = None
    """The indices of the rows that are in a test set, if some are in none."""
    source_rows: Array | None = None
    """Each row's index in the data set that was split, if some occur more than once."""


def materialize_folds(folds: Any) -> Any:
    """Return the `folds` option in a form that can be read more than once."""
    if hasattr(folds, "get_n_splits"):
        raise InputError(
            f"{_FOLDS} is a {type(folds).__name__}. Pass its splits, as list(cv.split(X, y))."
        )
    return list(folds) if isinstance(folds, Iterator) else folds


def are_splits(folds: Any) -> bool:
    """Return whether `folds` is a sequence of (training indices, test indices) pairs."""
    return (
        isinstance(folds, list | tuple)
        and len(folds) > 0
        and all(isinstance(split, list | tuple) and len(split) == 2 for split in folds)
        and np.ndim(folds[0][1]) == 1
    )


def assign_folds(splits: Any, row_count: int) -> FoldAssignment:
    """Match `splits` to the rows of `y`.

    Parameters
    ----------
    splits : sequence of (array, array)
        The training and test indices of each split.
    row_count : int
        The length of `y`. It has either the rows of the data set in their original order, or the
        test sets concatenated in the order of `splits`. A partition fits both, and is read as the
        former.

    Returns
    -------
    FoldAssignment
        In the original order, a row that is tested repeatedly has its first fold.
    """
    pairs = [[_read_indices(indices) for indices in split] for split in splits]
    test_indices = np.concatenate([test for _, test in pairs])
    fold_indices = np.repeat(np.arange(len(pairs)), [len(test) for _, test in pairs])
    tested_rows, first_occurrences = np.unique(test_indices, return_index=True)
    source_size = max(int(indices.max(initial=-1)) for pair in pairs for indices in pair) + 1
    is_partition = len(test_indices) == len(tested_rows) == source_size
    if len(test_indices) == row_count and not is_partition:
        has_repeats = len(tested_rows) < len(test_indices)
        return FoldAssignment(fold_indices, source_rows=test_indices if has_repeats else None)
    if row_count != source_size or not len(tested_rows):
        raise InputError(
            f"The splits in {_FOLDS} index {source_size:,} rows and their test sets total "
            f"{len(test_indices):,}, but {Y} has {row_count:,}. Pass all rows in their original "
            "order, or the test sets concatenated in the order of the splits."
        )
    folds = np.zeros(row_count, dtype=np.int64)
    folds[tested_rows] = fold_indices[first_occurrences]
    return FoldAssignment(folds, tested_rows if len(tested_rows) < row_count else None)


def _read_indices(value: Any) -> Array:
    """Return one side of a split, given as indices or as a boolean mask, as int64 indices."""
    indices = arrays.as_column(arrays.as_array(value, _FOLDS), _FOLDS)
    if indices.dtype == bool:
        return np.flatnonzero(indices)
    if len(indices) and (indices.dtype.kind not in "iu" or indices.min() < 0):
        raise InputError(
            f"The splits in {_FOLDS} must hold non-negative row indices. Pass list(cv.split(X, y))."
        )
    return indices.astype(np.int64)


def count_rows(value: Any, argument: str) -> int:
    """Return the length of the first axis of an unwrapped argument, which may be ragged."""
    if isinstance(value, list | tuple):
        return len(value)
    return int((getattr(value, "shape", None) or arrays.as_array(value, argument).shape)[0])


def select_rows(value: Any, argument: str, indices: Array, row_count: int) -> Any:
    """Return the rows at `indices` of an unwrapped argument, keeping column names and dtypes."""
    if value is None:
        return None
    arrays.check_length(argument, count_rows(value, argument), row_count)
    if isinstance(value, list | tuple):
        return [value[index] for index in indices]
    return value.take(indices, axis=0) if hasattr(value, "take") else value.tocsr()[indices]
