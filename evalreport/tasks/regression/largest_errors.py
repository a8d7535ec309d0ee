"""Selects the rows with the largest absolute errors."""

from collections.abc import Iterable

import numpy as np

from evalreport.aggregation.mistakes import MAX_MISTAKES
from evalreport.diagnostics.examples import get_counted_rows, get_row_names
from evalreport.results.residuals import ErrorRow
from evalreport.schema.batch import Batch
from evalreport.utils.types import Array


def find_largest_errors(batch: Batch) -> Array:
    """Return the indices of up to `MAX_MISTAKES` rows, by descending absolute error.

    Rows with an error or a weight of 0 are skipped. Weights do not affect the order.
    """
    pairs = batch.numeric_pairs
    magnitudes = np.abs(pairs.compute_errors()) * get_counted_rows(batch)
    row_count = min(MAX_MISTAKES, len(batch))
    cutoff = np.partition(magnitudes, -row_count)[-row_count]
    rows = np.flatnonzero((magnitudes >= cutoff) & (magnitudes > 0))
    names = rows if batch.ids is None else batch.ids[rows]
    # A stream's ids may be integers in one batch and strings in another.
    names = names.astype(str) if names.dtype == object else names
    order = np.lexsort((names, pairs.predicted[rows], pairs.truth[rows], -magnitudes[rows]))
    largest: Array = rows[order[:MAX_MISTAKES]]
    return largest


def list_largest_errors(batch: Batch, *, streamed: bool) -> tuple[ErrorRow, ...]:
    """Return the rows of `find_largest_errors`. If `streamed`, only an id identifies a row."""
    rows = find_largest_errors(batch)
    pairs = batch.numeric_pairs.select_rows(rows)
    is_anonymous = streamed and batch.ids is None
    names = [None] * len(rows) if is_anonymous else get_row_names(batch)[rows].tolist()
    return tuple(map(ErrorRow, names, pairs.truth.tolist(), pairs.predicted.tolist()))


def merge_largest_errors(rows: Iterable[ErrorRow]) -> tuple[ErrorRow, ...]:
    """Return the first `MAX_MISTAKES` of `rows`, in the order of `find_largest_errors`."""

    def get_sort_key(row: ErrorRow) -> tuple[float, float, float, bool, int | str]:
        """Return a key that sorts by descending absolute error, then by values and id."""
        magnitude = abs(row.predicted - row.truth)
        name = 0 if row.row is None else row.row
        return -magnitude, row.truth, row.predicted, isinstance(name, str), name

    return tuple(sorted(rows, key=get_sort_key)[:MAX_MISTAKES])
