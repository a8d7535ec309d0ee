"""The HTML report."""

import base64
import hashlib
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

from jinja2 import Environment
from markupsafe import Markup

from evalreport.plotting.fast_canvas import FastCanvas
from evalreport.plotting.svg import render_svg
from evalreport.rendering.environment import get_environment
from evalreport.rendering.sections.registry import SECTIONS
from evalreport.rendering.user_templates import UserTemplates, open_environment
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation


@cache
def _load_assets() -> dict[str, str]:
    """Return the style sheet, the script, and the script's hash for the security policy."""
    style, review_style, script = (
        files("evalreport.templates").joinpath(name).read_text("utf-8")
        for name in ("report.css", "review.css", "report.js")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return {"style": Markup(style + review_style), "script": Markup(script), "script_hash": digest}


def build_inline_figure(name: str, canvas: FastCanvas) -> dict[str, Any]:
    """Return the argument of the `figure` macro: an SVG per layout, the legend and the marker."""
    canvas_by_css_class = {"": canvas}
    if canvas.narrow_variant is not None:
        canvas_by_css_class = {"wide-layout": canvas, "narrow-layout": canvas.narrow_variant}
    variants = [
        {
            "css_class": css_class,
            "content": Markup(render_svg(variant, name + css_class)),
            "width": round(variant.size[0], 1),
            "height": round(variant.size[1], 1),
            "cells": variant.clickable_cells,
        }
        for css_class, variant in canvas_by_css_class.items()
    ]
    marker_positions = " ".join(f"{x:.0f},{y:.0f}" for x, y in canvas.marker_positions)
    return {"variants": variants, "legend": canvas.legend, "marker_positions": marker_positions}


def render_html(
    results: Results, canvases: dict[str, FastCanvas], templates: UserTemplates | None = None
) -> str:
    """Render the task's sections as a self-contained page, with `canvases` as its figures."""
    presentation = get_task_presentation(results.schema.task)
    figures = {name: build_inline_figure(name, canvas) for name, canvas in canvases.items()}
    shared_context = {
        "results": results,
        "schema": results.schema,
        "presentation": presentation,
        "figures": figures,
    }
    with open_environment(templates, results) as environment:
        sections = []
        for name in presentation.section_names:
            template = environment.get_template(f"{name}.html.j2")
            sections.append(template.render(shared_context | SECTIONS[name](results)))
        return render_page(results.heading, sections, environment)


def render_page(title: str, sections: list[str], environment: Environment | None = None) -> str:
    """Return a complete HTML document whose body holds the rendered `sections`."""
    template = (environment or get_environment()).get_template("report.html.j2")
    return template.render(**_load_assets(), title=title, sections=list(map(Markup, sections)))


def wrap_in_iframe(html: str, title: str) -> str:
    """Embed `html` in a sandboxed iframe, which isolates its styles from a notebook's."""
    return (
        f'<iframe title="{title}" sandbox="allow-scripts" srcdoc="{escape(html)}" '
        'style="width:100%;height:700px;border:0"></iframe>'
    )
