"""Validation of the options `notes`, `metadata` and `dataset_name`."""

import textwrap
from collections.abc import Mapping
from typing import Any

from evalreport.results.review import ReviewDetails
from evalreport.schema.options import Options
from evalreport.utils.errors import InputError, mark_argument, mark_python_only
from evalreport.validation.labels import as_text

_MAX_NOTES_LENGTH = 100_000


def parse_review_details(options: Options) -> ReviewDetails:
    """Return a validated copy of the options that describe the report."""
    dataset_name = options.get("dataset_name")
    return ReviewDetails(
        _parse_notes(options.get("notes")),
        _parse_metadata(options.get("metadata")),
        None if dataset_name is None else as_text(str(dataset_name), mark_argument("dataset_name")),
    )


def _parse_notes(notes: Any) -> str | None:
    """Return `notes` without common indentation, which Markdown reads as code. Blank is None."""
    if notes is None:
        return None
    argument = mark_argument("notes")
    if not isinstance(notes, str):
        raise InputError(
            f"{argument} must be a string of Markdown; got {type(notes).__name__}."
            + mark_python_only(" For a file, pass Path(...).read_text().")
        )
    if len(notes) > _MAX_NOTES_LENGTH:
        raise InputError(
            f"{argument} has {len(notes):,} characters, and the limit is {_MAX_NOTES_LENGTH:,}. "
            "Shorten it, and link to the full text."
        )
    encodable_notes = notes.encode(errors="backslashreplace").decode()
    return textwrap.dedent(encodable_notes).strip("\n") if notes.strip() else None


def _parse_metadata(metadata: Any) -> dict[str, str]:
    """Return `metadata` with its keys and values as strings, and without its None values."""
    if metadata is None:
        return {}
    argument = mark_argument("metadata")
    if not isinstance(metadata, Mapping):
        raise InputError(
            f'{argument} must be a mapping, such as {{"Data version": "v3"}}; got '
            f"{type(metadata).__name__}."
        )
    return {
        as_text(str(key), argument): as_text(str(value), argument)
        for key, value in metadata.items()
        if value is not None
    }
