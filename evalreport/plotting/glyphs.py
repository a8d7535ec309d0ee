"""Draws text as cached glyph outlines.

A matplotlib `Text` takes about a millisecond to create and draw, and a heatmap has hundreds.
"""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from evalreport.plotting.base import TextLabel
from evalreport.plotting.fonts import resolve_fonts
from evalreport.plotting.style import BASELINE_OFFSET

_ANCHOR_FRACTIONS = {"left": 0.0, "center": 0.5, "right": 1.0}
_FONT_LOCK = threading.Lock()


def draw_label(label: TextLabel, renderer: RendererBase, pixels_per_point: float) -> None:
    """Fill the glyph outlines of `label`."""
    if not label.text.strip():
        return
    outline, advance = _build_outline(label.text)
    transform = (
        Affine2D()
        .translate(-advance * _ANCHOR_FRACTIONS[label.align], -BASELINE_OFFSET)
        .scale(label.size)
        .rotate_deg(label.angle)
        .translate(label.x, label.y)
        .scale(pixels_per_point)
    )
    context = renderer.new_gc()
    context.set_linewidth(0)
    context.set_snap(False)
    renderer.draw_path(context, outline, transform, to_rgba(label.colour))


@lru_cache(maxsize=2048)
def _build_outline(text: str) -> tuple[Path, float]:
    """Return the outline and the advance width of `text` at a font size of 1.

    ASCII is shaped and cached per character. Other scripts must be shaped as a whole.
    """
    segments = [_shape_text(segment) for segment in (text if text.isascii() else [text])]
    starts = np.cumsum([0, *(advance for _, _, advance in segments)])
    vertices = np.concatenate(
        [points + np.array([x, 0]) for (points, _, _), x in zip(segments, starts, strict=False)]
    )
    return Path(vertices, np.concatenate([codes for _, codes, _ in segments])), float(starts[-1])


@lru_cache(maxsize=2048)
def _shape_text(segment: str) -> tuple[Any, Any, float]:
    """Return the vertices, path codes and advance width of `segment` at a font size of 1."""
    with _FONT_LOCK:
        text, families = resolve_fonts(segment)
        # The bar's shift measures the advance, and an escaped dollar does not start math.
        bar, text_with_bar = (
            _build_text_path(part.replace("$", r"\$") + "|", families) for part in ("", text)
        )
    vertices, bar_vertices = np.asarray(text_with_bar.vertices), np.asarray(bar.vertices)
    # In right-to-left text the bar comes first.
    is_bar_first = np.allclose(vertices[: len(bar_vertices)], bar_vertices) and not text.startswith(
        "|"
    )
    text_range = slice(len(bar_vertices), None) if is_bar_first else slice(-len(bar_vertices))
    return (
        vertices[text_range],
        np.asarray(text_with_bar.codes)[text_range],
        float(vertices[:, 0].max() - bar_vertices[:, 0].max() * (not is_bar_first)),
    )


@lru_cache(maxsize=8)
def _build_text_path(text: str, families: tuple[str, ...]) -> Path:
    """Return the path of `text` at a font size of 1, independent of the font in rcParams."""
    font_properties: Any = dict.fromkeys(["style", "variant", "weight", "stretch"], "normal")
    return TextPath((0, 0), text, 1, FontProperties(family=list(families), **font_properties))
