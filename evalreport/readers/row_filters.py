"""Filter the non-data rows out of a text file or a sheet."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalreport.readers.cells import to_strings
from evalreport.utils.errors import InputError
from evalreport.utils.types import Array

_TOTAL_TITLES = {"total", "totals", "grand total", "sum"}
_SUMMARY_TITLES = _TOTAL_TITLES | {
    "mean",
    "average",
    "avg",
    "count",
}  # These could also be classes.


@dataclass(frozen=True)
class TableRows:
    """A batch of rows with their positions in the file."""

    table: pa.Table
    line_numbers: Array
    """Each row's line or row number."""

    def take(self, rows: Array) -> "TableRows":
        """Return the rows at the indices `rows`, with their line numbers."""
        return TableRows(self.table.take(rows), self.line_numbers[rows])


def drop_filler_rows(rows: TableRows, key_columns: Sequence[str], row_term: str) -> TableRows:
    """Drop blank rows, Markdown rules and repeated headers.

    A row with a data value in `key_columns[0]` is always kept. Raise `InputError` for a repeated
    header whose columns are in another order.
    """
    key, table = key_columns[0], rows.table
    filler_values = pa.array(["", *key_columns])
    is_rule = pc.match_substring(table[key], "---")  # As under a Markdown table's header.
    candidates = np.flatnonzero(
        pc.or_(pc.is_in(to_strings(table[key]), filler_values), is_rule).to_numpy()
    )
    if not len(candidates):
        return rows
    texts = {
        name: to_strings(table[name].take(candidates)).to_numpy() for name in table.column_names
    }
    is_empty = np.all(
        [[not cell.strip("-:") for cell in column] for column in texts.values()], axis=0
    )
    is_header = np.all([column == name.strip() for name, column in texts.items()], axis=0)
    if (is_reordered := (texts[key] != key) & (texts[key_columns[-1]] == key)).any():
        line_number = rows.line_numbers[candidates[is_reordered][0]]
        raise InputError(
            f"The header is repeated in {row_term} {line_number} with its columns in another "
            "order. Give every part of the file the same order."
        )
    return rows.take(np.delete(np.arange(len(table)), candidates[is_empty | is_header]))


def drop_totals_rows(
    rows: TableRows, first_column: str, class_columns: Sequence[str], known_classes: Collection[str]
) -> TableRows:
    """Drop trailing summary rows: those without classes, or with a title and a new class.

    A title is a word such as "Total" in `first_column`. A row without classes is dropped only if
    there are several `class_columns`.
    """
    table = rows.table
    last_row = {
        name: to_strings(table[name][-1:])[0].as_py() for name in (first_column, *class_columns)
    }
    classes = set(known_classes).union(
        *(to_strings(table[name][:-1]).unique().to_pylist() for name in class_columns)
    )
    titles = _TOTAL_TITLES if first_column in class_columns else _SUMMARY_TITLES
    has_title = last_row[first_column].lower().rstrip(":") in titles and not all(
        last_row[name] in classes for name in class_columns
    )
    has_no_class = len(class_columns) > 1 and not any(last_row[name] for name in class_columns)
    if not has_title and not has_no_class:
        return rows
    remaining = TableRows(table[:-1], rows.line_numbers[:-1])
    return (
        drop_totals_rows(remaining, first_column, class_columns, known_classes)
        if has_title and len(remaining.table)
        else remaining
    )


def starts_with_units(table: pa.Table, label: str) -> bool:
    """Return whether the first row has a unique label and a unit in each numeric column.

    A unit is "%", a dash or bracketed text. The result is False with 10 rows or fewer, or with no
    numeric column.
    """
    numeric_columns = [
        column
        for column in table[:1000].columns
        if pc.all(pc.match_substring_regex(column[1:], r"^[\d\s.,%eE+-]*\d[\s%]*$")).as_py()
    ]
    labels = to_strings(table[label][:1000]).to_pylist()
    return (
        len(table) > 10
        and bool(numeric_columns)
        and labels[0] not in labels[1:]
        and all(
            re.fullmatch(r"[-–%]|[(\[].*[)\]]", column[0].as_py().strip())
            for column in numeric_columns
        )
    )
