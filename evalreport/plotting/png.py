"""Export of a canvas as a PNG file."""

import io

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox
from PIL import Image, PngImagePlugin

from evalreport.plotting.base import TextLabel
from evalreport.plotting.fast_canvas import FastCanvas, Shape, build_line
from evalreport.plotting.glyphs import draw_label
from evalreport.plotting.style import (
    FONT_SIZE,
    LEGEND_WIDTH,
    MARKER_EDGE_WIDTH,
    MARKER_SIZE,
    MUTED_COLOUR,
    POINTS_PER_INCH,
    truncate_names,
)
from evalreport.version import PNG_MARK

_PNG_DPI = 126
_PIXELS_PER_POINT = _PNG_DPI / POINTS_PER_INCH


def render_image(canvas: FastCanvas) -> Image.Image:
    """Rasterize `canvas` to an RGB image, with its legend to the right."""
    width, height = canvas.size
    legend_lines, legend_labels = _lay_out_legend(canvas)
    width += LEGEND_WIDTH * bool(legend_lines)
    size = int(width * _PIXELS_PER_POINT), int(height * _PIXELS_PER_POINT)
    renderer = RendererAgg(*size, _PNG_DPI)
    pixels = np.asarray(renderer.buffer_rgba())
    pixels.fill(255)
    clip_box = Bbox(canvas.clip_area.get_points() * _PIXELS_PER_POINT)
    for shape in canvas.clipped_shapes:
        _draw_shape(shape, renderer, clip_box)
    for shape in (*canvas.marked_lines, *legend_lines):
        _draw_shape(shape, renderer, None)
    for label in (*canvas.labels, *legend_labels):
        draw_label(label, renderer, _PIXELS_PER_POINT)
    return Image.fromarray(pixels).convert("RGB")


def _lay_out_legend(canvas: FastCanvas) -> tuple[list[Shape], list[TextLabel]]:
    """Return the sample lines and the texts of the legend, to the right of `canvas`."""
    (width, height), legend = canvas.size, canvas.legend
    x, y = width + 8, height - 16
    right = width + LEGEND_WIDTH - 4
    lines, labels = [], [TextLabel(right, y, legend.title, "right", MUTED_COLOUR, FONT_SIZE - 1)]
    names = truncate_names([name for _, name, _ in legend.entries], 26)
    for (style, _, value), name in zip(legend.entries, names, strict=True):
        y -= 19
        sample_x = [x, x + 22] if style.width else [x + 11]
        lines.append(build_line(sample_x, [y] * len(sample_x), style))
        labels.append(TextLabel(x + 29, y, name, "left", size=FONT_SIZE - 0.5))
        labels.append(TextLabel(right, y, value, "right", size=FONT_SIZE - 0.5))
    return lines, labels


def _draw_shape(shape: Shape, renderer: RendererAgg, clip_box: Bbox | None) -> None:
    """Draw `shape` and its markers within `clip_box`, which is in pixels."""
    style, to_pixels = shape.style, Affine2D().scale(_PIXELS_PER_POINT)
    colour = to_rgba(style.colour)
    context = renderer.new_gc()
    context.set_clip_rectangle(clip_box)
    context.set_foreground(colour)
    context.set_linewidth(style.width)
    context.set_dashes(0, [length * style.width for length in style.dashes] or None)
    renderer.draw_path(context, shape.path, to_pixels, colour if shape.is_filled else None)
    if style.marker:
        context = renderer.new_gc()
        context.set_foreground("white")
        context.set_linewidth(MARKER_EDGE_WIDTH)
        to_radius = Affine2D().scale(MARKER_SIZE / 2 * _PIXELS_PER_POINT)
        renderer.draw_markers(context, Path.unit_circle(), to_radius, shape.path, to_pixels, colour)


def encode_png(image: Image.Image) -> bytes:
    """Encode `image` as a PNG file that is marked as written by evalreport.

    This is separate from `render_image` because it releases the GIL, and so can run in a
    thread.
    """
    buffer, info = io.BytesIO(), PngImagePlugin.PngInfo()
    info.add_text(*PNG_MARK)
    image.save(buffer, "png", compress_level=2, pnginfo=info)
    return buffer.getvalue()
