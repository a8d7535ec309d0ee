"""Find the values of a column that can identify a person, which a report must not name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalreport.schema.batch import SliceColumn, SliceValue, take_rows
from evalreport.schema.row_columns import ROW_COLUMNS_BY_OPTION
from evalreport.utils.errors import mark_argument
from evalreport.utils.types import Array, FloatArray, IntArray
from evalreport.validation.arrays import as_array, unwrap_array_like
from evalreport.validation.columns import read_group_keys, read_row_column

# A column with more values than this names only those with at least _MIN_NAMED_ROWS rows.
_MAX_UNCHECKED_VALUES = 12
_MIN_NAMED_ROWS = 10
# A column that matches groups or ids is not an identifier if it has few, large values (sites).
_MAX_SITE_COUNT = 50
_MIN_SITE_ROWS = 20
# In an identifier column, a value with this many people's rows is a placeholder, such as "none".
_MIN_PLACEHOLDER_KEYS = 10


class RowKeys(NamedTuple):
    """The `groups` or the `ids` of a batch."""

    codes: IntArray
    numbers: FloatArray | None
    """The keys as given, if they are numbers or their text."""


def read_row_keys(
    columns: Mapping[str, Any], row_indices: Array | None = None, *, streamed: bool
) -> dict[str, RowKeys]:
    """Read `groups` and `ids` from `columns`, at `row_indices` or else at all rows.

    With `streamed`, a key has the same code in every batch.
    """
    keys = {}
    for option in ("groups", "ids"):
        if (raw_keys := unwrap_array_like(columns.get(option))) is None:
            continue
        column = read_row_column(raw_keys, ROW_COLUMNS_BY_OPTION[option], streamed=streamed)
        codes = read_group_keys(column, mark_argument(option), streamed=streamed)
        numbers = None
        if str(next(iter(raw_keys), "")).replace(".", "", 1).isdigit():
            items = pd.Series(as_array(raw_keys, mark_argument(option)).ravel())
            numbers = pd.to_numeric(items, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        if row_indices is not None:
            codes, numbers = take_rows(codes, row_indices), take_rows(numbers, row_indices)
        keys[option] = RowKeys(codes, numbers)
    return keys


@dataclass(frozen=True)
class KeyOverlap:
    """How the values of a column correspond to `groups` or to `ids`. It can be merged."""

    sole_keys: dict[SliceValue, int | None]
    """For each value, the key that all its rows have, or None if they have several."""

    @staticmethod
    def from_column(column: SliceColumn, keys: IntArray) -> "KeyOverlap":
        """Summarise the `keys` of the rows of `column`."""
        value_count = len(column.values)
        key_by_code = np.zeros(value_count, dtype=keys.dtype)
        key_by_code[column.codes] = keys
        other_key_counts = np.bincount(
            column.codes, keys != key_by_code.take(column.codes), value_count
        )
        return KeyOverlap(
            {
                column.values[code]: None if other_key_counts[code] else int(key_by_code[code])
                for code in np.flatnonzero(np.bincount(column.codes)).tolist()
            }
        )

    def merge(self, other: "KeyOverlap") -> "KeyOverlap":
        """Return the summary of the rows of both."""
        merged = dict(self.sole_keys)
        for value, key in other.sole_keys.items():
            merged[value] = key if merged.get(value, key) == key else None
        return KeyOverlap(merged)

    def find_identifying_values(self, row_counts: Mapping[SliceValue, int]) -> set[SliceValue]:
        """Return the values in `row_counts` that stand for a key, if the column is an identifier.

        A column matches the keys if most of its values each have a key of their own. So it still
        matches with gaps or typos, and wards do not match the few hospitals that contain them.
        The result is empty for at most `_MAX_SITE_COUNT` values with a mean of at least
        `_MIN_SITE_ROWS` rows per key. A value with several keys is included unless it is frequent
        enough to be a placeholder.
        """
        keys = {
            value: key for value in row_counts if (key := self.sole_keys.get(value)) is not None
        }
        if 2 * len(set(keys.values())) <= len(row_counts):
            return set()
        rows_per_key = sum(row_counts[value] for value in keys) / len(keys)
        if len(row_counts) <= _MAX_SITE_COUNT and rows_per_key >= _MIN_SITE_ROWS:
            return set()
        min_rows = _MIN_PLACEHOLDER_KEYS * rows_per_key
        return {
            value
            for value, row_count in row_counts.items()
            if value in keys or row_count < min_rows
        }


def find_private_values(
    row_counts: Mapping[SliceValue, int], overlaps: Collection[KeyOverlap], *, are_months: bool
) -> set[SliceValue]:
    """Return the values that no output may name.

    They are those that identify a key, and those with fewer than `_MIN_NAMED_ROWS` rows if the
    column is mostly unique or, unless `are_months`, has more than `_MAX_UNCHECKED_VALUES` values.

    Parameters
    ----------
    row_counts
        The number of rows of each value, without the missing value.
    overlaps
        The column's overlap with `groups` and with `ids`, where those were given.
    are_months
        Whether the values are months. Like ranges, those are already coarse.
    """
    single_row_count = sum(row_count == 1 for row_count in row_counts.values())
    is_mostly_unique = len(row_counts) > 3 and 2 * single_row_count > len(row_counts)
    private: set[SliceValue] = set()
    if is_mostly_unique or (len(row_counts) > _MAX_UNCHECKED_VALUES and not are_months):
        private = {value for value, row_count in row_counts.items() if row_count < _MIN_NAMED_ROWS}
    return private.union(*(overlap.find_identifying_values(row_counts) for overlap in overlaps))
