"""Encoding of indicator matrices, in which each row has a set of labels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from evalreport.schema.batch import Batch, LabelSets, take_rows
from evalreport.schema.input_schema import InputSchema, ScoreFormat
from evalreport.schema.options import Options
from evalreport.schema.row_columns import is_number
from evalreport.schema.task import Task
from evalreport.tasks.multilabel.thresholds import resolve_label_thresholds
from evalreport.utils import formatting
from evalreport.utils.errors import SCORES, Y_PRED, InputError, Y, mark_argument, mark_choice
from evalreport.utils.parallel import parallel_map, split_rows_for_cache
from evalreport.utils.types import Array, Label
from evalreport.validation.arrays import (
    EmptyInputError,
    as_array,
    as_floats,
    get_column_names,
    reject_rows,
)
from evalreport.validation.classes import ExplicitLabels, parse_explicit_labels, resolve_classes
from evalreport.validation.encoder import EncodedRows, ModelOutputs
from evalreport.validation.labels import check_class_count, read_label_list
from evalreport.validation.raw_rows import read_score_matrix
from evalreport.validation.resolver.column_names import (
    match_columns_to_classes,
    strip_common_affixes,
)
from evalreport.validation.resolver.score_kinds import infer_score_kind
from evalreport.validation.row_encoding import validate_batch_scores
from evalreport.validation.scores import apply_threshold, encode_scores

SparseMatrix: TypeAlias = "sparse.csr_array[Any]"

_TASK = mark_choice("task", "multilabel")


def encode_label_sets(
    outputs: ModelOutputs, options: Options, schema: InputSchema | None, task: Task
) -> EncodedRows:
    """Encode dense or sparse indicator matrices as `LabelSets`. None for `schema` infers it.

    A cell of y that is NaN or `ignore_label` is unmeasured, and a row of only those is dropped.
    """
    y, y_pred, scores = outputs
    truth, unmeasured = _split_unmeasured(_read_matrix(y, Y), options)
    truth = _validate_indicators(truth, Y)
    row_count, label_count = truth.shape
    is_new_schema = schema is None
    schema = schema or _infer_label_schema(y, label_count, options, task)
    if schema.n_classes != label_count:
        raise InputError(
            f"{Y} has {label_count} columns, but there are {schema.n_classes} labels "
            f"({formatting.join_reprs(schema.labels)}). Pass one label for each column."
        )
    # Frames may share names that are not the labels, or have a prefix each, as true_cat has.
    first_names = next(filter(None, map(get_column_names, (y, y_pred, scores))), [])
    aliases = [
        names
        for names in (schema.labels, schema.class_names, first_names)
        if len(names) == label_count
    ]
    reorder_columns = partial(_reorder_columns, labels=schema.labels, aliases=aliases)
    truth = reorder_columns(truth, y)
    if unmeasured is not None:
        unmeasured = reorder_columns(unmeasured, y)
    encoded_scores = None
    if scores is not None:
        matrix = read_score_matrix(_stack_per_label_scores(scores, row_count), row_count)
        _validate_shape(SCORES, matrix.shape, truth.shape)
        matrix = _fill_unmeasured_scores(reorder_columns(matrix, scores), unmeasured)
        if schema.score_format is None:
            kind = infer_score_kind(matrix, options.get("score_kind"), exclusive=False)
            schema = replace(schema, score_format=ScoreFormat(kind, tuple(range(label_count))))
        else:
            validate_batch_scores(matrix, None, schema.score_format, exclusive=False)
        assert schema.score_format is not None
        encoded_scores = encode_scores(matrix, None, schema, schema.score_format)
    if is_new_schema:
        schema = resolve_label_thresholds(schema, options, from_scores=y_pred is None)
    if y_pred is not None:
        predicted = _read_matrix(y_pred, Y_PRED)
        _validate_shape(Y_PRED, predicted.shape, truth.shape)
        predicted = _clear_cells(reorder_columns(predicted, y_pred), unmeasured)
        predicted = _validate_indicators(predicted, Y_PRED)
    else:
        threshold = schema.label_thresholds or schema.threshold
        assert encoded_scores is not None and threshold is not None
        is_predicted = apply_threshold(encoded_scores.values, threshold)
        predicted = _clear_cells(_convert_to_csr(is_predicted), unmeasured)
    truth.data *= 2  # The outcome code is 2 × true + predicted.
    # A copy, since SciPy's sum allocates space for the entries of both operands.
    table = sparse.csr_array(truth + predicted, copy=True)
    table.sort_indices()
    batch = Batch(LabelSets(table, unmeasured), encoded_scores)
    return EncodedRows(schema, _drop_unmeasured_rows(batch, unmeasured), row_count, None)


def _split_unmeasured(
    matrix: SparseMatrix, options: Options
) -> tuple[SparseMatrix, SparseMatrix | None]:
    """Return `matrix` without its NaN and `ignore_label` cells, and their mask if it has any.

    `matrix` is modified in place. An `ignore_label` that is 0, 1 or not a number raises
    `InputError`.
    """
    is_unmeasured = np.isnan(matrix.data)
    if (ignore_label := options.get("ignore_label")) is not None:
        if not is_number(ignore_label) or ignore_label in (0, 1):
            raise InputError(
                f"With {_TASK}, {mark_argument('ignore_label')} is the number that marks an "
                f"unmeasured cell of {Y}, such as -1, and not 0 or 1; got {ignore_label!r}."
            )
        is_unmeasured |= matrix.data == ignore_label
    if not is_unmeasured.any():
        return matrix, None
    mask = sparse.csr_array((is_unmeasured, matrix.indices, matrix.indptr), matrix.shape, copy=True)
    mask.eliminate_zeros()
    matrix.data[is_unmeasured] = 0
    matrix.eliminate_zeros()
    return matrix, mask


def _clear_cells(matrix: SparseMatrix, mask: SparseMatrix | None) -> SparseMatrix:
    """Remove the entries of `matrix` at which `mask` is True, in place."""
    if mask is not None and matrix.nnz:
        pairs = matrix.tocoo()
        matrix.data[mask[pairs.row, pairs.col]] = 0
        matrix.eliminate_zeros()
    return matrix


def _fill_unmeasured_scores(scores: Array, unmeasured: SparseMatrix | None) -> Array:
    """Return `scores` with 0 in the unmeasured cells, whose values need not be valid."""
    return scores if unmeasured is None else np.where(unmeasured.toarray(), 0, scores)


def _drop_unmeasured_rows(batch: Batch, unmeasured: SparseMatrix | None) -> Batch:
    """Return the rows of `batch` that have a measured label, or raise if none has."""
    if unmeasured is None:
        return batch
    row_indices = np.flatnonzero(np.diff(unmeasured.indptr) < unmeasured.shape[1])
    ignored_count = len(batch) - len(row_indices)
    if not len(row_indices):
        raise EmptyInputError(
            f"Every cell of {Y} is NaN or has the ignored label. Pass at least one 0 or 1.",
            ignored_count,
        )
    if not ignored_count:
        return batch
    batch = take_rows(batch, row_indices)
    assert isinstance(batch.outcomes, LabelSets)
    if not unmeasured[row_indices].nnz:
        batch = replace(batch, outcomes=LabelSets(batch.outcomes.table))
    return replace(batch, input_indices=row_indices, ignored_count=ignored_count)


def _stack_per_label_scores(scores: Any, row_count: int) -> Any:
    """Convert scikit-learn's list of (absent, present) matrices, one per label, to one matrix.

    Any other `scores` are returned unchanged.
    """
    if isinstance(scores, list) and all(
        getattr(part, "shape", ()) == (row_count, 2) for part in scores
    ):
        return np.array([part[:, 1] for part in scores]).T
    return scores


def _infer_label_schema(y: Any, label_count: int, options: Options, task: Task) -> InputSchema:
    """Return a schema with the labels from `labels`, or else from the columns of `y`."""
    if options.get("pos_label") is not None:
        raise InputError(f"{mark_argument('pos_label')} does not apply to {_TASK}. Omit it.")
    check_class_count(label_count, Y)
    names = get_column_names(y)
    explicit_labels = parse_explicit_labels(options) or ExplicitLabels(
        read_label_list(names or range(label_count), f"The columns of {Y}")
    )
    # `ignore_label` is a cell value here, and not one of the labels.
    return resolve_classes(explicit_labels, [], {**options, "ignore_label": None}, task)


def _reorder_columns(
    matrix: Any, source: Any, labels: tuple[Label, ...], aliases: Iterable[Sequence[Label]]
) -> Any:
    """Return `matrix` in the order of `labels` if the column names of `source` identify them.

    `aliases` are alternative names, each sequence in the order of `labels`. Raise `InputError` if
    the columns match a different set of labels.
    """
    names = get_column_names(source)
    if names is None or names == list(labels) or len(names) != len(labels):
        return matrix
    classes = match_columns_to_classes(names, labels, map(strip_common_affixes, aliases))
    if classes is None:
        return matrix
    if set(classes) != set(labels):
        raise InputError(
            f"A frame has the columns {formatting.join_reprs(names)}, but the labels are "
            f"{formatting.join_reprs(labels)}. Give {Y}, {Y_PRED} and {SCORES} the same columns."
        )
    index_by_label = {label: index for index, label in enumerate(classes)}
    return matrix[:, [index_by_label[label] for label in labels]]


def _validate_shape(argument: str, shape: tuple[int, ...], expected: tuple[int, ...]) -> None:
    """Raise if the `shape` of `argument` differs from `expected`, the shape of `y`."""
    if shape != expected:
        raise InputError(
            f"{argument} has shape {shape}, but {Y} has {expected}. Give both a row for each row "
            "and a column for each label."
        )


def _read_matrix(value: Any, argument: str) -> SparseMatrix:
    """Return a CSR copy of a numeric matrix of rows × labels."""
    matrix: Any = value if sparse.issparse(value) else as_array(value, argument)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(
            f"With {_TASK}, {argument} must be a 0/1 matrix of rows × labels, but has shape "
            f"{matrix.shape}. scikit-learn's MultiLabelBinarizer makes one from label sets."
        )
    if sparse.issparse(matrix):
        table: SparseMatrix = sparse.csr_array(value, copy=True)
        table.sum_duplicates()
        table.eliminate_zeros()
    else:
        table = _convert_to_csr(
            matrix if matrix.dtype.kind in "biu" else as_floats(matrix, argument)
        )
    return table


def _validate_indicators(table: SparseMatrix, argument: str) -> SparseMatrix:
    """Return `table` as int8, or raise if it has a stored value other than 1."""
    if (table.data != 1).any():
        is_invalid_row = np.zeros(table.shape[0], dtype=bool)
        is_invalid_row[table.tocoo().row[table.data != 1]] = True
        fix = (
            f"Pass scores as {mark_argument('scores', ...)}."
            if argument == Y_PRED
            else "Mark each label with 0 or 1, and an unmeasured one with NaN or "
            f"{mark_argument('ignore_label')}."
        )
        reject_rows(is_invalid_row, argument, "holds values other than 0 and 1", fix)
    table.data = table.data.astype(np.int8)
    return table


def _convert_to_csr(dense: Array) -> SparseMatrix:
    """Convert `dense` to CSR, several times as fast as SciPy, which converts through COO."""
    row_count, label_count = dense.shape

    def compress_chunk(chunk: slice) -> tuple[Array, Array, Array]:
        """Return the nonzero values of the rows `chunk`, their columns and their count per row."""
        flat = dense[chunk].ravel()
        cells = np.flatnonzero(flat if flat.dtype == bool else flat != 0)
        row_bounds = np.searchsorted(cells, np.arange(chunk.stop - chunk.start + 1) * label_count)
        return flat[cells], (cells % label_count).astype(np.int32), np.diff(row_bounds)

    parts = parallel_map(
        compress_chunk, split_rows_for_cache(row_count, label_count // 8), dense.size
    )
    data, columns, lengths = map(np.concatenate, zip(*parts, strict=True))
    row_pointers = np.append(0, lengths.cumsum()).astype(
        np.int32 if len(data) < 2**31 else np.int64
    )
    return sparse.csr_array((data, columns, row_pointers), shape=dense.shape)
