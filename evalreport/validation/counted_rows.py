"""Parsing of aggregated input: a confusion matrix, or pairs of classes with counts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evalreport.schema.batch import ClassPairs
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.schema.row_columns import PER_ROW_OPTIONS, get_row_columns
from evalreport.schema.task import Task
from evalreport.utils import formatting
from evalreport.utils.errors import LABELS, InputError, mark_argument
from evalreport.utils.types import Array, Label
from evalreport.validation.arrays import as_floats, is_default_index, unwrap_array_like
from evalreport.validation.classes import ExplicitLabels, parse_explicit_labels, resolve_classes
from evalreport.validation.decision_options import resolve_decision_options
from evalreport.validation.encoder import get_encoder
from evalreport.validation.labels import read_label_list, sort_labels
from evalreport.validation.matrix_axes import orient_matrix
from evalreport.validation.raw_rows import drop_ignored_rows, read_rows
from evalreport.validation.row_encoding import encode_rows
from evalreport.validation.schema_inference import infer_schema

_COUNTS = mark_argument("counts")
_OPTIONS_REQUIRING_ROWS = (*PER_ROW_OPTIONS, "threshold", "score_kind", "examples")


@dataclass(frozen=True)
class CountedRows:
    """Class pairs that each represent `repeats` rows, and the number of ignored rows."""

    schema: InputSchema
    pairs: ClassPairs
    repeats: Array
    ignored_count: int


def read_counted_pairs(
    y: Any, y_pred: Any, counts: Array, options: Options, task: Task
) -> CountedRows:
    """Encode (y, y_pred) pairs, where `counts` is the number of rows of each pair."""
    all_rows = replace(read_rows(y, y_pred, None, options), repeats=counts)
    rows, _, ignored_count = drop_ignored_rows(all_rows, options, "row")
    schema = resolve_decision_options(infer_schema(rows, options, task, streamed=False), options)
    pairs = encode_rows(rows, schema).class_pairs
    assert rows.repeats is not None
    return CountedRows(schema, pairs, rows.repeats, ignored_count)


def read_confusion_matrix(counts: Any, options: Options, task: Task) -> CountedRows:
    """Encode the nonzero cells of `counts`, a matrix of true × predicted classes.

    Rows of `ignore_label` count as ignored. Raise if an option or `task` needs individual rows.
    """
    unsupported_options = [
        option for option in _OPTIONS_REQUIRING_ROWS if options.get(option) is not None
    ]
    unsupported_options += get_row_columns(options)
    if unsupported_options or "confusion_matrix" not in get_encoder(task).input_sources:
        raise InputError(
            f"{mark_argument(unsupported_options[0] if unsupported_options else 'task')} needs the "
            "rows, and a confusion matrix has none. Omit it, or use evaluate()."
        )
    explicit_labels = parse_explicit_labels(options)
    matrix, row_labels, column_labels = _parse_count_matrix(
        unwrap_array_like(counts), explicit_labels.labels if explicit_labels else None
    )
    # With explicit labels, a column that is not a class holds the unanswered rows.
    observed_labels = row_labels if explicit_labels else [*row_labels, *column_labels]
    ordered_labels = (
        row_labels if set(observed_labels) <= set(row_labels) else sort_labels(set(observed_labels))
    )
    schema = resolve_classes(
        explicit_labels or ExplicitLabels(ordered_labels), observed_labels, options, task
    )
    schema = resolve_decision_options(schema, options)
    rows, columns = np.nonzero(matrix)
    truth = _encode_labels(row_labels, schema)[rows]
    predicted = _encode_labels(column_labels, schema)[columns]
    is_labeled = truth < schema.n_classes
    if not is_labeled.any():
        raise InputError(f"{_COUNTS} holds no rows. Pass a matrix with at least one count above 0.")
    repeats = matrix[rows, columns]
    pairs = ClassPairs(truth[is_labeled], predicted[is_labeled])
    return CountedRows(schema, pairs, repeats[is_labeled], int(repeats[~is_labeled].sum()))


def _encode_labels(labels: list[Label], schema: InputSchema) -> Array:
    """Return the class index of each label, or `n_classes` for one that is not a class."""
    return np.array([schema.class_index_by_label.get(label, schema.n_classes) for label in labels])


def _has_margins(matrix: Array) -> bool:
    """Return whether the last row and the last column of `matrix` are the totals of the others.

    False for a matrix with fewer than three rows or columns, or whose totals are all 0.
    """
    return (
        matrix.ndim == 2
        and min(matrix.shape) > 2
        and all(
            oriented[-1].any() and (oriented[-1] == oriented[:-1].sum(axis=0)).all()
            for oriented in (matrix, matrix.T)
        )
    )


def _parse_count_matrix(
    counts: Any, labels: list[Label] | None
) -> tuple[Array, list[Label], list[Label]]:
    """Return the validated matrix, the labels of its rows and the labels of its columns.

    A frame's axis labels take precedence if they overlap and its rows are within `labels`.
    Otherwise both axes are `labels`, or 0 to n - 1 if that is None.
    """
    counts = orient_matrix(counts, _COUNTS) if isinstance(counts, pd.DataFrame) else counts
    matrix = as_floats(counts, _COUNTS).astype(np.float64)
    is_invalid = ~((matrix >= 0) & (matrix < 2**53) & (matrix == matrix.round()))
    if is_invalid.any():
        raise InputError(
            f"{_COUNTS} must be non-negative integers, but holds "
            f"{formatting.join_reprs(matrix[is_invalid][:3])}. Pass counts, not proportions."
        )
    if labels is None and _has_margins(matrix):
        raise InputError(
            f"The last row and column of {_COUNTS} are the sums of the others. Leave the totals "
            f"out. If they are a class, pass {LABELS}."
        )
    # A frame's names are the labels, as pd.crosstab gives them.
    if isinstance(counts, pd.DataFrame) and not all(map(is_default_index, counts.axes)):
        columns = read_label_list(counts.columns, f"The columns of {_COUNTS}")
        rows = read_label_list(counts.index, f"The rows of {_COUNTS}")
        # An axis with a default index takes the opposite axis's labels, unless it has them all.
        if is_default_index(counts.index) and not set(columns) <= set(rows):
            rows = columns
        elif is_default_index(counts.columns) and not set(rows) <= set(columns):
            columns = rows
        if (
            (len(rows), len(columns)) == matrix.shape
            and not set(rows).isdisjoint(columns)
            and set(rows) <= set(labels or rows)
        ):
            return matrix, rows, columns
    labels = labels or list(range(len(matrix)))
    if matrix.shape != (len(labels), len(labels)):
        raise InputError(
            f"{_COUNTS} has shape {matrix.shape} for {len(labels)} labels. Pass a square matrix "
            "with a row and a column for each label."
        )
    return matrix, labels, labels
