"""Reader for a worksheet, with each cell converted to a string."""

import sys
import zipfile
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineWorkbook

from evalreport.readers.flags import Flags
from evalreport.readers.formats.source import (
    HEADER_WITHIN,
    Source,
    deduplicate_names,
    find_header_index,
)
from evalreport.utils import formatting
from evalreport.utils.errors import InputError

# The last python-calamine for Python 3.10 lacks this option.
_SHEET_OPTIONS = {"load_merged_cells": False} if sys.version_info >= (3, 11) else {}


def open_sheet(path: Path, flags: Flags) -> Source:
    """Open the sheet that --sheet names, or the only one with a known column name.

    If no sheet has one, open the first. If several do, raise `InputError`.
    """
    sheets = _read_sheets(path)
    if flags.sheet is not None:
        if flags.sheet not in sheets:
            raise InputError(
                f"--sheet {flags.sheet!r} names no sheet. The sheets are "
                f"{formatting.join_reprs(sheets)}."
            )
        sheets = {flags.sheet: sheets[flags.sheet]}
    header_indices = {
        name: header_index
        for name, rows in sheets.items()
        if (header_index := find_header_index(rows[:HEADER_WITHIN], flags)) is not None
    }
    if len(header_indices) > 1:
        raise InputError(
            f"The sheets {formatting.join_reprs(header_indices)} all hold predictions. Pass "
            "--sheet NAME."
        )
    name, header_index = next(iter(header_indices.items()), (next(iter(sheets)), 0))
    header, *rows = sheets[name][header_index:] or [[]]
    table = pa.table(
        {
            column: pa.array([row[index] for row in rows], pa.string())
            for index, column in enumerate(deduplicate_names(header))
        }
    )
    names = table.column_names
    return Source(names, lambda _: iter([table]), "row", header_index + 2, frozenset(names))


def _read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """Return the cells of each worksheet as rows of strings."""
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    sheets = {
        name: [
            list(map(_format_cell, row))
            for row in workbook.get_sheet_by_name(name, **_SHEET_OPTIONS).to_python(
                skip_empty_area=False
            )
        ]
        for name in workbook.sheet_names
    }
    if _has_error_cells(path):
        _restore_error_cells(path, sheets)
    return sheets


def _format_cell(cell: object) -> str:
    """Convert `cell` to a string, writing a whole float as an integer."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _has_error_cells(path: Path) -> bool:
    """Return whether `path` is an .xlsx workbook with an error cell, such as #N/A."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
        return any(b' t="e"' in archive.read(name) for name in members)


def _restore_error_cells(path: Path, sheets: dict[str, list[list[str]]]) -> None:
    """Restore cells such as #N/A, which calamine reads as empty, with the slower openpyxl."""
    import openpyxl

    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            for cell in (cell for row in sheet.iter_rows() for cell in row):
                if cell.data_type == "e" and cell.row and cell.column:
                    sheets[sheet.title][cell.row - 1][cell.column - 1] = str(cell.value)
