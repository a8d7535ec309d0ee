"""Aggregated tables, in which a column gives the row count of each line."""

from collections.abc import Iterable, Iterator

import numpy as np

from evalreport.readers.column_names import MARGINS, normalize_name
from evalreport.readers.row_filters import TableRows
from evalreport.utils import limits
from evalreport.utils.errors import InputError
from evalreport.utils.parallel import split_range
from evalreport.utils.types import Array, IntArray
from evalreport.validation.arrays import RowError, reject_rows

_BATCH_ROWS = 2**18


def find_margin_rows(
    rows: TableRows, counts: IntArray, class_columns: Iterable[str | None]
) -> Array:
    """Return a mask of the lines that sum the others, under a class such as "All"."""
    is_margin = np.zeros(len(counts), dtype=bool)
    for name in filter(None, class_columns):
        has_margin_name = np.array(
            [normalize_name(str(text)) in MARGINS for text in rows.table[name].to_pylist()]
        )
        is_margin |= has_margin_name & (
            counts[has_margin_name].sum() == counts[~has_margin_name].sum()
        )
    return is_margin


def parse_counts(rows: TableRows, column: str) -> IntArray:
    """Return `column` as non-negative integers, or raise.

    A column whose counts are all 0 also raises `InputError`.
    """
    counts = rows.table[column].to_numpy()
    try:
        is_invalid = ~((counts >= 0) & (counts < 2**53) & (counts == counts.round()))
        fix = "Pass --weight for a column of weights, or --count '' if it is neither."
        reject_rows(is_invalid, f"The column {column!r}", "is not a count of rows", fix)
    except RowError as error:
        raise error.map_row_indices(rows.line_numbers) from None
    if not counts.any():
        raise InputError(f"The column {column!r} is 0 in every line. Pass a count above 0.")
    integer_counts: IntArray = counts.astype(np.int64)
    return integer_counts


def repeat_rows(rows: TableRows, counts: IntArray) -> Iterator[TableRows]:
    """Yield batches in which each row is repeated by its count.

    Raise `InputError` if `counts` sum to more than `limits.MAX_EXPANDED_ROWS`.
    """
    cumulative_counts = counts.cumsum()
    if cumulative_counts[-1] > limits.MAX_EXPANDED_ROWS:
        raise InputError(
            f"The counts sum to {cumulative_counts[-1]:,} rows, and with scores, slices or weights "
            f"the limit is {limits.MAX_EXPANDED_ROWS:,}. Omit those columns, or pass --weight."
        )
    for batch in split_range(int(cumulative_counts[-1]), _BATCH_ROWS):
        yield rows.take(
            np.searchsorted(cumulative_counts, np.arange(batch.start, batch.stop), side="right")
        )
