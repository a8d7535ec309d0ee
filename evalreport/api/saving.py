"""Saving of reports and leaderboards. Each format's libraries are imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from evalreport.results.report import Results
from evalreport.serialization.atomic import write_all
from evalreport.utils.errors import InputError
from evalreport.utils.imports import disable_gc_during_import

if TYPE_CHECKING:
    from evalreport.rendering.user_templates import UserTemplates

T = TypeVar("T")
Formats = Mapping[str, Callable[[T], str]]
"""The function that renders each file format, by lowercase suffix."""


def _render_report_html(results: Results, templates: UserTemplates | None) -> str:
    """Return the self-contained HTML page of a report."""
    with disable_gc_during_import():
        from evalreport.plotting.registry import draw_all_figures
        from evalreport.rendering.html import render_html

    return render_html(results, draw_all_figures(results), templates)


def _render_report_json(results: Results) -> str:
    """Return the report.json of a report."""
    from evalreport.serialization import report_json

    return report_json.encode(results).decode()


def _render_report_markdown(results: Results, templates: UserTemplates | None) -> str:
    """Return the Markdown summary of a report."""
    from evalreport.rendering.markdown import render_markdown

    return render_markdown(results, templates=templates)


def build_report_formats(templates: UserTemplates | None) -> Formats[Results]:
    """Return the formats of a report, rendered with `templates` or else the built-in ones."""
    return {
        ".html": partial(_render_report_html, templates=templates),
        ".json": _render_report_json,
        ".md": partial(_render_report_markdown, templates=templates),
    }


REPORT_FORMATS = build_report_formats(None)


def validate_suffix(path: Path, formats: Formats[Any]) -> None:
    """Raise `InputError` unless the suffix of `path` is one of `formats`."""
    if path.suffix.lower() not in formats:
        raise InputError(
            f"The suffix of {path} is not a supported format. End the name with one of "
            f"{', '.join(formats)}."
        )


def save_all(results: T, paths: Sequence[Path], formats: Formats[T]) -> None:
    """Write `results` to each path in the format of its suffix, to all paths or to none."""
    for path in paths:
        validate_suffix(path, formats)
    write_all({path: formats[path.suffix.lower()](results).encode() for path in paths})
