"""Trim cells, and cast them only where the cast preserves their meaning."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.types import Array
from evalreport.validation.arrays import reject_rows
from evalreport.validation.arrow import is_list_type

_NUMBER_PATTERN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
MISSING_NUMBERS = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "None", "#N/A"]
SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"}
_THOUSANDS_PATTERN = r"^[+-]?[1-9]\d{0,2}%s\d{3}$"


def is_text(column: pa.ChunkedArray) -> bool:
    """Return whether `column` has a string type."""
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def decode_binary_columns(table: pa.Table, required: Collection[str]) -> pa.Table:
    """Decode binary columns as UTF-8, dropping any invalid one that is not in `required`."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns[name] = column.cast(pa.string()) if pa.types.is_binary(column.type) else column
        except pa.ArrowInvalid:
            if name in required:
                raise
    return pa.table(columns)


def to_strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` as trimmed strings, with an empty string for a missing value."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    text = pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")
    text = pc.utf8_ltrim(text, "\ufeff")  # A BOM from concatenated files.
    if pc.any(pc.starts_with(text, '"')).as_py():  # Arrow keeps quotes that follow a space.
        text = pc.replace_substring_regex(text, r'^"([^"]*)"$', r"\1")
    return text


def parse_numbers(column: pa.ChunkedArray, name: str, *, decimal_commas: bool) -> pa.ChunkedArray:
    """Parse `column` as floats, or raise a `RowError` that names it as `name`.

    List and float32 columns are returned unchanged. "50%" is 0.5, and a blank or "NA" is NaN. With
    `decimal_commas`, a comma is the decimal separator.
    """
    if is_list_type(column.type) or pa.types.is_float32(column.type):
        return column
    try:
        if not (decimal_commas and is_text(column)):
            return column.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        pass  # Some cells need the slower parsing below.
    original = to_strings(column)
    text = pc.replace_substring(pc.utf8_rtrim(original, "% \u00a0\u202f"), "−", "-")
    reject_thousands_separators(text, name, r"\." if decimal_commas else ",")
    text = pc.replace_substring(text, ",", ".") if decimal_commas else text
    text = pc.if_else(pc.is_in(text, pa.array(MISSING_NUMBERS)), "nan", text)
    _reject_cells(
        original,
        pc.invert(pc.match_substring_regex(text, _NUMBER_PATTERN)),
        name,
        "is not a number",
        "Correct it, or name another column.",
    )
    numbers = text.cast(pa.float64())
    return pc.if_else(pc.ends_with(original, "%"), pc.divide(numbers, 100.0), numbers)


def reject_thousands_separators(
    column: pa.ChunkedArray, name: str, separator: str = "[.,]"
) -> None:
    """Raise for a value such as 1,234, whose `separator` is ambiguous.

    `separator` is a regular expression. A column that is not text is not checked.
    """
    if is_text(column):
        text = to_strings(column)
        problem = "may have a thousands separator or decimals"
        is_ambiguous = pc.match_substring_regex(text, _THOUSANDS_PATTERN % separator)
        _reject_cells(text, is_ambiguous, name, problem, "Write it without a thousands separator.")


def _reject_cells(
    text: pa.ChunkedArray, is_invalid: pa.ChunkedArray, name: str, problem: str, fix: str
) -> None:
    """Raise `RowError` if any cell is marked in `is_invalid`, and quote the first one."""
    row_mask: Array = is_invalid.to_numpy()
    if row_mask.any():
        reject_rows(
            row_mask,
            f"The column {name!r}",
            f"contains {formatting.join_reprs([text[int(row_mask.argmax())].as_py()])}, which "
            f"{problem},",
            fix,
        )


def find_decimal_comma_columns(table: pa.Table) -> set[str]:
    """Return the columns that have an unambiguous decimal comma, such as 12,5.

    If any cell is like 0,5, return all columns, unless a column has decimal points and no decimal
    commas. Only the first 5,000 rows are inspected.
    """

    def find_matching_columns(number: str) -> set[str]:
        """Return the text columns in which an early cell is a number that matches `number`."""
        pattern = rf"^\s*[+\-−]?({number})([eE][+-]?\d+)?\s*%?\s*$"
        return {
            name
            for name, column in zip(table.column_names, table[:5000].columns, strict=True)
            if is_text(column) and pc.any(pc.match_substring_regex(column, pattern)).as_py()
        }

    comma_columns, point_columns = (
        find_matching_columns(rf"0?{separator}\d+|\d+{separator}(\d{{1,2}}|\d{{4,}})")
        for separator in (",", r"\.")
    )
    return (
        set(table.column_names)
        if find_matching_columns(r"0,\d+") and point_columns <= comma_columns
        else comma_columns
    )


def try_parse_numbers(column: pa.ChunkedArray, *, decimal_commas: bool) -> Array | None:
    """Return `column` as numbers, or None for text and for zero-padded or very long codes."""
    if is_text(column):
        if pc.any(pc.match_substring_regex(column, r"^\s*(0\d|-?\d{16,}\s*$)")).as_py():
            return None
    elif not (
        pa.types.is_floating(column.type)
        or pa.types.is_integer(column.type)
        or pa.types.is_decimal(column.type)
    ):
        return None
    try:
        values: Array = parse_numbers(column, "", decimal_commas=decimal_commas).to_numpy()
    except InputError:
        return None
    return values
