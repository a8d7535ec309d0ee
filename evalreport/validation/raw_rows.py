"""Parsing of single-label arguments into arrays, before the schema is inferred."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalreport.schema.options import Options
from evalreport.utils import formatting
from evalreport.utils.errors import (
    LABELS,
    SCORES,
    Y_PRED,
    InputError,
    Y,
    mark_argument,
    mark_choice,
)
from evalreport.utils.types import Array, Label
from evalreport.validation.arrays import (
    EmptyInputError,
    as_array,
    as_floats,
    check_length,
    get_column_names,
    has_extension_dtype,
    reject_multiple_outputs,
)
from evalreport.validation.classes import get_ignored_labels, parse_explicit_labels
from evalreport.validation.labels import (
    LabelColumn,
    read_label_list,
    read_labels,
)


@dataclass(frozen=True)
class RawRows:
    """The true labels, predicted labels and scores of single-label rows, before encoding."""

    truth: LabelColumn
    predicted: LabelColumn | None
    scores: Array | None = None
    score_names: list[Any] | None = None
    one_hot_labels: list[Label] | None = None
    """The classes of a one-hot `y`, including those that never occur."""
    categories: list[Label] | None = None
    """The order of a categorical y."""
    repeats: Array | None = None
    """The number of rows or pixels that each entry represents, for aggregated input."""

    def take(self, rows: Array | slice) -> "RawRows":
        """Return the entries at `rows`, which are integer indices or a slice."""
        return replace(
            self,
            truth=self.truth.take(rows),
            predicted=None if self.predicted is None else self.predicted.take(rows),
            scores=None if self.scores is None else self.scores[rows],
            repeats=None if self.repeats is None else self.repeats[rows],
        )

    def drop_ignored(self, options: Options) -> "SelectedRows":
        """Return the rows whose true label is not `ignore_label`."""
        ignored_labels = get_ignored_labels(options)
        if ignored_labels.isdisjoint(self.truth.values):
            return SelectedRows(self, None)
        row_indices = np.flatnonzero(~self.truth.find_rows(ignored_labels))
        return SelectedRows(self.take(row_indices), row_indices)

    @property
    def item_count(self) -> int:
        """The number of rows or pixels, counting repeats."""
        return len(self.truth) if self.repeats is None else int(self.repeats.sum())


class SelectedRows(NamedTuple):
    """A subset of rows, with their indices in the input, or None if it is all of them."""

    rows: RawRows
    row_indices: Array | None


class LabeledRows(NamedTuple):
    """The fields of `SelectedRows`, with the number of rows or pixels that were ignored."""

    rows: RawRows
    row_indices: Array | None
    ignored_count: int


def drop_ignored_rows(all_rows: RawRows, options: Options, item_noun: str) -> LabeledRows:
    """Drop the rows whose true label is `ignore_label`. Raise `EmptyInputError` if none is left."""
    rows, row_indices = all_rows.drop_ignored(options)
    ignored_count = 0 if row_indices is None else all_rows.item_count - rows.item_count
    if not len(rows.truth):
        fix = f"Check {mark_argument('ignore_label')}."
        raise EmptyInputError(
            f"Every {item_noun} of {Y} has the ignored label. {fix}", ignored_count
        )
    return LabeledRows(rows, row_indices, ignored_count)


def read_rows(y: Any, y_pred: Any, scores: Any, options: Options) -> RawRows:
    """Parse `y`, `y_pred` and `scores`, and validate their shapes."""
    _reject_token_scores(y, scores)
    truth, one_hot_labels = _read_class_column(y, Y, options)
    predicted = score_matrix = None
    if y_pred is not None:
        reject_multiple_outputs(y_pred, len(truth), Y_PRED)
        predicted, _ = _read_class_column(y_pred, Y_PRED, options, one_hot_labels)
        check_length(Y_PRED, len(predicted), len(truth))
    if scores is not None:
        score_matrix = read_score_matrix(scores, len(truth))
    score_names = get_column_names(scores)
    if score_matrix is None or len(score_names or ()) != score_matrix.shape[1]:
        score_names = None  # A column of lists has a single name for all score columns.
    categories = _read_categories(y)
    return RawRows(truth, predicted, score_matrix, score_names, one_hot_labels, categories)


def _read_categories(y: Any) -> list[Label] | None:
    """Return the categories of a categorical `y` in their order, or None.

    None also if the categories are not valid labels.
    """
    if not _is_categorical(y):
        return None
    try:
        return read_label_list(y.dtype.categories, Y)
    except InputError:  # Unused categories need not be valid labels.
        return None


def _is_categorical(value: Any) -> bool:
    """Return whether `value` has a pandas categorical dtype."""
    return isinstance(getattr(value, "dtype", None), pd.CategoricalDtype)


def _reject_token_scores(y: Any, scores: Any) -> None:
    """Raise if `scores` has shape (n_sequences, n_tokens, n_classes), matching `y`."""
    shape: Any = getattr(scores, "shape", ())
    if len(shape) == 3 and shape[:2] == getattr(y, "shape", ()) and shape[1] > 1:
        raise InputError(
            f"{SCORES} has shape {shape}, which is a score for each token and class. Pass "
            f"{mark_choice('task', 'token_classification')}."
        )


def read_score_matrix(scores: Any, row_count: int) -> Array:
    """Return `scores` as a float matrix of shape (row_count, n_columns).

    A vector becomes one column. Ordered categorical levels become ranks, unless they are increasing
    numbers.
    """
    reject_multiple_outputs(scores, row_count, SCORES)
    if _is_categorical(scores) and scores.dtype.ordered:
        scores = _convert_levels_to_scores(pd.Categorical(scores))
    matrix = as_floats(scores, SCORES)
    check_length(SCORES, len(matrix), row_count)
    if matrix.ndim > 2 or (row_count and not matrix.size):
        raise InputError(
            f"{SCORES} has shape {matrix.shape}. Pass one score for each row, or a matrix with a "
            "column for each class."
        )
    return matrix if matrix.ndim == 2 else matrix[:, None]


def _convert_levels_to_scores(levels: pd.Categorical) -> Any:
    """Return the 1-based rank of each ordered level. Increasing numeric levels are unchanged."""
    if levels.categories.dtype.kind in "iuf" and levels.categories.is_monotonic_increasing:
        return levels
    return np.where(levels.codes < 0, np.nan, levels.codes + 1.0)


def _read_class_column(
    value: Any, argument: str, options: Options, default_labels: list[Label] | None = None
) -> tuple[LabelColumn, list[Label] | None]:
    """Parse a column of labels or a one-hot matrix.

    Returns
    -------
    column : LabelColumn
        The label of each row.
    one_hot_labels : list or None
        The class of each column of a one-hot matrix: from its column names, the `labels` option,
        `default_labels` or the column indices, in that order of precedence.
    """
    allows_any_value = argument == Y_PRED and options.get("labels") is not None
    if has_extension_dtype(value):
        return read_labels(value, argument, allow_invalid=allows_any_value), None
    array = as_array(value, argument)
    if array.ndim == 1 or array.shape[1:] == (1,):
        return read_labels(
            array.reshape(len(array)), argument, allow_invalid=allows_any_value
        ), None
    if array.dtype == object and not pd.isna(array).any() and np.isin(array, (0, 1)).all():
        array = array.astype(bool)
    if not is_one_hot(array, axis=1) or array.ndim != 2:
        raise InputError(_format_shape_error(argument, array.shape))
    names = get_column_names(value) if isinstance(value, pd.DataFrame) else None
    explicit_labels = parse_explicit_labels(options)
    if names is not None:
        labels = read_label_list(names, argument)
    elif explicit_labels is not None:
        labels = explicit_labels.labels
    else:
        labels = default_labels or list(range(array.shape[1]))
    if len(labels) != array.shape[1]:
        raise InputError(
            f"{argument} is one-hot with {array.shape[1]} columns, but there are {len(labels)} "
            f"labels ({formatting.join_reprs(labels)}). Pass the class of each column as {LABELS}."
        )
    return read_labels(array.argmax(axis=1), argument).rename(dict(enumerate(labels))), labels


def is_one_hot(array: Array, axis: int) -> bool:
    """Return whether every vector along `axis` has a single 1 and is otherwise 0."""
    if array.dtype.kind not in "biuf" or not array.size:
        return False
    has_expected_nonzero_count = np.count_nonzero(array) == array.size // array.shape[axis]
    return bool(has_expected_nonzero_count and (array.max(axis=axis) == 1).all())


def _format_shape_error(argument: str, shape: tuple[int, ...]) -> str:
    """Return the error message for an `argument` that does not have one class per row."""
    if argument == Y_PRED:
        return (
            f"{Y_PRED} has shape {shape}, not one class for each row. If it is a matrix of "
            f"scores, pass it as {mark_argument('scores', ...)}."
        )
    return (
        f"{Y} has shape {shape} and is not one-hot. Pass {mark_choice('task', 'multilabel')} if it "
        f"marks each row's labels, {mark_choice('task', 'segmentation')} if it holds masks, or "
        f"{mark_choice('task', 'token_classification')} if it holds the tags of sentences."
    )
