"""Reader for delimited text. Every cell is read as a string, so that 007 is not 7."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from evalreport.readers.flags import Flags
from evalreport.readers.formats.source import (
    HEADER_WITHIN,
    SUPPORTED_FORMATS,
    Source,
    deduplicate_names,
    find_header_index,
)
from evalreport.utils import formatting
from evalreport.utils.errors import InputError

_BLOCK = 2**22
_QUOTE_CHECK_LINES = 20
_DELIMITERS = ",;\t|"
_TEXT_SUFFIXES = {"", ".csv", ".tsv", ".txt"}


def open_delimited(path: Path, flags: Flags) -> Source:
    """Open a delimited text file, detecting its delimiter and header line."""
    lines = _read_first_lines(path, flags.encoding)
    header_index, delimiter = _find_header(lines, flags)
    names, *rows = (row for row in _split_lines(lines[header_index:], delimiter) if any(row))
    if find_header_index([names], flags) is None:
        _validate_unknown_header(names, rows, path, flags)
    is_quoted = lines[header_index].startswith('"')
    header = deduplicate_names(_align_header(names, rows, is_quoted=is_quoted))

    def read_batches(columns: list[str]) -> Iterator[pa.Table]:
        """Yield batches that contain at least `columns`."""
        if not rows and len(lines) < HEADER_WITHIN:
            return
        invalid_rows: list[Any] = []

        def handle_invalid_row(row: Any) -> str:
            """Tell pyarrow to skip a filler line, and record any other malformed row."""
            if not row.text.strip(f" \t`{delimiter}"):  # Blank, or a Markdown code fence.
                return "skip"
            invalid_rows.append(row)
            return "error"

        try:
            for batch in pyarrow.csv.open_csv(
                str(path),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=_BLOCK,
                    skip_rows=header_index + 1,
                    column_names=header,
                    encoding=flags.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=handle_invalid_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.binary())),
            ):
                table = pa.Table.from_batches([batch])
                _validate_quotes(table, delimiter)
                yield table.select(columns)
        except pa.ArrowInvalid as error:
            if "straddl" in str(error):
                raise InputError(
                    f"A row is longer than {_BLOCK:,} bytes. Check for an unclosed quote, or save "
                    "the table as Parquet."
                ) from None
            if not invalid_rows:
                raise
            row = invalid_rows[0]
            raise InputError(
                f"Line {row.number} has {formatting.format_quantity(row.actual_columns, 'value')}, "
                f"and the header has {len(header)}: {formatting.truncate(row.text, 80)!r}. Remove "
                f"that line, or quote the values that contain {delimiter!r}."
            ) from None

    return Source(header, read_batches, "line", header_index + 2, frozenset(header))


def _read_first_lines(path: Path, encoding: str) -> list[str]:
    """Return the lines that may contain the header, or raise for an empty or binary file."""
    # Only the columns that are used must be valid text, which is checked when they are read.
    with io.TextIOWrapper(pa.input_stream(str(path)), encoding, "replace", newline="") as file:
        lines = [line.removeprefix("\ufeff") for line in itertools.islice(file, HEADER_WITHIN)]
    if not "".join(lines).strip():
        raise InputError("The file is empty. Pass one with a header and a row for each prediction.")
    if "\0" not in lines[0] and lines[0][:1] != "\ufffd":
        return lines
    with pa.input_stream(str(path)) as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise InputError("The file has a UTF-16 byte-order mark. Pass --encoding utf-16.")
    if "\0" in lines[0]:
        raise InputError(f"The file is not {encoding} text. {SUPPORTED_FORMATS}")
    return lines


def _validate_unknown_header(
    names: list[str], rows: list[list[str]], path: Path, flags: Flags
) -> None:
    """Raise unless a first line without known column names can be the header of a table."""
    has_text_suffix = path.suffix.lower() in _TEXT_SUFFIXES
    if has_text_suffix and any("\ufffd" in name for name in names):
        raise UnicodeError
    # R's row names and a trailing delimiter change the width by one.
    matching_count = sum(abs(len(row) - len(names)) <= (len(names) > 1) for row in rows)
    if has_text_suffix:
        is_table = 2 * matching_count >= len(rows)
    else:
        # One column is enough only if the labels are in another file.
        is_table = all(len(row) == len(names) for row in rows[:-1] or rows) and (
            len(names) > 1 or flags.truth is not None
        )
    if is_table:
        return
    fix = " If the header is below a title, pass --label COLUMN."
    raise InputError(
        f"The file is not a table: its first line, {formatting.truncate(' '.join(names), 60)!r}, "
        "is not a header for the lines below "
        f"it.{fix if has_text_suffix and not flags.label else ''} {SUPPORTED_FORMATS}"
    )


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    """Parse `lines` into rows of cells, without a limit on the cell length."""
    previous_limit = csv.field_size_limit(2**31 - 1)  # The default is 131,072 characters.
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    finally:
        csv.field_size_limit(previous_limit)


def _find_header(lines: list[str], flags: Flags) -> tuple[int, str]:
    """Return the index of the header line, and the delimiter that splits it into known names.

    If no line has known names, use the first non-blank line and the delimiter that gives it the
    most cells.
    """
    rows = {
        delimiter: [next(iter(_split_lines([line], delimiter)), []) for line in lines]
        for delimiter in _DELIMITERS + " "
    }
    # A space is tried last, since it also splits a title into known names.
    for delimiters in (_DELIMITERS, " "):
        candidates = [
            (index, -len(rows[delimiter][index]), delimiter)
            for delimiter in delimiters
            if (index := find_header_index(rows[delimiter], flags)) is not None
        ]
        if candidates:
            index, _, best = min(candidates)
            has_no_other = all(len(rows[delimiter][index]) < 2 for delimiter in _DELIMITERS)
            has_keys = any(cell.endswith(":") for cell in rows[best][index])  # As in YAML.
            is_regular = len(set(map(len, rows[" "]))) <= 2
            if best != " " or (has_no_other and is_regular and not has_keys):
                return index, best
    index = next(index for index, line in enumerate(lines) if line.strip())
    return index, max(_DELIMITERS, key=lambda delimiter: len(rows[delimiter][index]))


def _align_header(header: list[str], rows: list[list[str]], *, is_quoted: bool) -> list[str]:
    """Add or drop an unnamed column, so that `header` has the width of `rows`.

    A leading column is added for unique row names that are digits, or for any unique ones if the
    header line `is_quoted`. Any other mismatch leaves `header` unchanged.
    """
    widths = set(map(len, rows[:-1] or rows))  # The last row may be truncated.
    if widths == {len(header) - 1} and not header[-1]:
        return header[:-1]
    if widths == {len(header) + 1}:
        if not any(row[-1] for row in rows if len(row) > len(header)):
            return [*header, ""]  # Each row has a trailing delimiter.
        row_names = {row[0] for row in rows}
        if len(row_names) == len(rows) > 1 and (is_quoted or all(map(str.isdigit, row_names))):
            return ["", *header]  # R writes no header cell for its row names.
    return header


def _validate_quotes(table: pa.Table, delimiter: str) -> None:
    """Raise if an unclosed quote merged the following rows into one value.

    A multiline value is accepted unless its lines resemble rows of `table`.
    """
    column_values: list[set[bytes]] = []
    separator = delimiter.encode()
    for column_index, column in enumerate(table.columns):
        buffer = column.chunk(0).buffers()[2]
        if buffer is None or not (np.frombuffer(buffer, np.uint8) == ord("\n")).any():
            continue
        column_values = column_values or [
            set(column_cells.unique().to_pylist()) - {b""} for column_cells in table.columns
        ]
        for value in column.filter(pc.match_substring(column, "\n")).to_pylist():
            first, *continuation_lines = (
                line.split(separator) for line in value.splitlines()[:_QUOTE_CHECK_LINES]
            )
            completes_row = column_index + len(first) >= len(column_values)
            # An unclosed quote takes the final newline, and may leave no other rows to compare.
            is_unterminated = value.endswith(b"\n") and value == column[-1].as_py()
            row_count = sum(
                _resembles_row(cells, column_index, column_values)
                or (is_unterminated and len(cells) == len(column_values))
                for cells in continuation_lines
            )
            if completes_row and 2 * row_count >= len(continuation_lines) > 0:
                excerpt = formatting.truncate(separator.join(first).decode(errors="replace"), 60)
                raise InputError(
                    f"A quote before {excerpt!r} is not closed on its line, so the rows after it "
                    "would be lost. Remove it, or put the whole value in quotes and double those "
                    "inside."
                )


def _resembles_row(cells: list[bytes], column_index: int, column_values: list[set[bytes]]) -> bool:
    """Return whether a cell other than `column_index` has a value that occurs in its column."""
    return len(cells) > max(column_index, 1) and any(
        cell in values
        for index, (cell, values) in enumerate(zip(cells, column_values, strict=False))
        if index != column_index
    )
