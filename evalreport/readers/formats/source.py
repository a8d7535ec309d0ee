"""The interface that every table reader returns, and header detection."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from evalreport.readers import column_names
from evalreport.readers.flags import Flags

HEADER_WITHIN = 50
SUPPORTED_FORMATS = (
    "The supported formats are CSV, TSV, Parquet, Delta, Arrow (Feather), JSON, JSON Lines, "
    "workbooks (.xlsx, .xls, .ods) and .npz."
)


@dataclass(frozen=True)
class Source:
    """A table that can be read repeatedly, in batches."""

    header: list[str]
    read: Callable[[list[str]], Iterator[pa.Table]]
    """Yields batches that have at least the given columns."""
    row_term: str = "row"
    """The term for a row in error messages."""
    first_line_number: int = 1
    """The line or row number of the first data row."""
    untyped_columns: frozenset[str] = frozenset()
    """The untyped columns, whose cells are all strings."""
    metadata: dict[str, dict[str, object]] | None = None
    """Spark's metadata for each column."""
    has_row_order: bool = True
    """False for a table of several files, whose row order is arbitrary."""


def find_header_index(rows: Sequence[Sequence[str]], flags: Flags) -> int | None:
    """Return the index of the first row with the most known column names, or None.

    Names in `flags` count as known. A row with fewer than two non-empty cells never matches.
    """
    known_names = column_names.KNOWN_NAMES | {
        column_names.normalize_name(name)
        for name in (flags.label, flags.prediction, *flags.columns.values())
        if name
    }
    names = [list(map(column_names.normalize_name, row)) for row in rows]
    # "True" is a known name, but among other booleans in its column it is a value.
    boolean_counts = Counter(
        index for row in names for index, name in enumerate(row) if name in ("true", "false")
    )
    match_counts = [
        len(
            known_names.intersection(
                name
                for index, name in enumerate(row)
                if name != "true" or boolean_counts[index] < 2
            )
        )
        * (sum(map(bool, cells)) > 1)
        for row, cells in zip(names, rows, strict=True)
    ]
    return match_counts.index(max(match_counts)) if any(match_counts) else None


def deduplicate_names(header: Sequence[str]) -> list[str]:
    """Append spaces to duplicate names, so that they are unique but still match the same flag."""
    names: dict[str, None] = {}
    for name in (name.strip() for name in header):
        while name in names:
            name += " "
        names[name] = None
    return list(names)
