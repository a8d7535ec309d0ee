"""Parses the flags that accept more than one type of value."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalreport.readers.matrices import read_costs
from evalreport.schema.row_columns import COST_COLUMNS, ROW_COLUMNS
from evalreport.utils.errors import InputError


def parse_columns_and_costs(parameters: dict[str, Any]) -> tuple[dict[str, str], Any]:
    """Return the column name for each option of `ROW_COLUMNS`, and the `costs` option.

    A numeric --fp-cost or --fn-cost is a constant cost, not a column name. Combining either with
    --costs raises `InputError`.
    """
    columns = {
        column.option: parameters[column.field]
        for column in ROW_COLUMNS
        if parameters[column.field] is not None
    }
    costs: dict[str, Any] = {}
    for kind, option in COST_COLUMNS.items():
        if columns.get(option):
            try:
                costs[kind] = float(columns[option])
                del columns[option]
            except ValueError:
                costs[kind] = None  # The cost is a column.
    if parameters["costs"] is None:
        return columns, costs or None
    if costs:
        raise InputError("--costs specifies every cost. Omit --fp-cost and --fn-cost.")
    return columns, read_costs(parameters["costs"], parameters["encoding"])


def parse_prevalence(text: str | None) -> float | dict[str, float] | None:
    """Parse --prevalence as a number, or as a number for each class."""
    if text is None:
        return None
    try:
        if "=" not in text:
            return float(text)
        pairs = (item.rpartition("=") for item in next(csv.reader([text], skipinitialspace=True)))
        return {label.strip(): float(value) for label, _, value in pairs}
    except ValueError:
        raise InputError(
            f"--prevalence must be a number in (0, 1) or a list of CLASS=NUMBER; got {text!r}."
        ) from None


def parse_spacing(text: str | None) -> list[float] | None:
    """Parse --spacing as one or more comma-separated numbers."""
    try:
        return None if text is None else list(map(float, text.split(",")))
    except ValueError:
        raise InputError(f"--spacing must be numbers, such as 0.5,2; got {text!r}.") from None


def parse_metadata(items: Iterable[str]) -> dict[str, str]:
    """Parse each --metadata as NAME=VALUE."""
    metadata: dict[str, str] = {}
    for item in items:
        name, separator, value = (part.strip() for part in item.partition("="))
        if not name or not separator or name in metadata:
            raise InputError(f"--metadata must be NAME=VALUE, with distinct names; got {item!r}.")
        metadata[name] = value
    return metadata


def read_notes(text: str | None, path: Path | None) -> str | None:
    """Return the `text` of --notes, or the content of --notes-file at `path`."""
    if path is None:
        return text
    if text is not None:
        raise InputError("Pass either --notes or --notes-file, not both.")
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read --notes-file {str(path)!r} as UTF-8: {error}.") from None
