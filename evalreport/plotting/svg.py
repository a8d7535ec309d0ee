"""Export of a canvas as inline SVG."""

from html import escape

import numpy as np
from matplotlib.path import Path

from evalreport.plotting.base import TextLabel
from evalreport.plotting.fast_canvas import FastCanvas, Shape
from evalreport.plotting.style import BASELINE_OFFSET, MARKER_EDGE_WIDTH, MARKER_SIZE

_TEXT_ANCHORS = {"left": "start", "center": "middle", "right": "end"}


def render_svg(canvas: FastCanvas, id_prefix: str) -> str:
    """Return the content of an <svg> element, with ids that start with `id_prefix`."""
    width, height = canvas.size
    clip = canvas.clip_area

    def format_shapes(shapes: list[Shape]) -> str:
        """Return the elements of `shapes`."""
        return "".join(_format_shape(shape, height) for shape in shapes)

    return (
        f'<rect width="{width:.1f}" height="{height:.1f}" fill="#ffffff"/>'
        f'<clipPath id="{id_prefix}-clip"><rect x="{clip.x0:.1f}" y="{height - clip.y1:.1f}" '
        f'width="{clip.width:.1f}" height="{clip.height:.1f}"/></clipPath>'
        f'<g clip-path="url(#{id_prefix}-clip)">{format_shapes(canvas.clipped_shapes)}</g>'
        f"{format_shapes(canvas.marked_lines)}"
        f"{''.join(_format_label(label, height) for label in canvas.labels)}"
    )


def _format_shape(shape: Shape, height: float) -> str:
    """Return a <path> for `shape` and a <circle> for each marker, on a canvas of this `height`."""
    style = shape.style
    vertices = np.round(np.asarray(shape.path.vertices) * (1, -1) + (0, height), 1).tolist()
    if not vertices:
        return ""
    codes = shape.path.codes
    starts = [0] if codes is None else np.flatnonzero(codes == Path.MOVETO).tolist()
    # In SVG path data, the coordinates after those of a move are line segments.
    points = [f"{x:g} {y:g}" for x, y in vertices]
    data = "".join(
        f"M{' '.join(points[start:stop])}"
        for start, stop in zip(starts, [*starts[1:], None], strict=True)
    )
    if shape.is_filled:
        return f'<path d="{data}z" fill="{style.colour}"/>'
    elements = []
    if style.width:
        dashes = " ".join(f"{length * style.width:.3g}" for length in style.dashes) or "none"
        elements.append(
            f'<path d="{data}" fill="none" stroke="{style.colour}" '
            f'stroke-width="{style.width:g}" stroke-dasharray="{dashes}"/>'
        )
    if style.marker:
        elements += [
            f'<circle cx="{x:g}" cy="{y:g}" r="{MARKER_SIZE / 2:g}" fill="{style.colour}" '
            f'stroke="#ffffff" stroke-width="{MARKER_EDGE_WIDTH:g}"/>'
            for x, y in vertices
        ]
    return "".join(elements)


def _format_label(label: TextLabel, height: float) -> str:
    """Return a <text> element for `label`, on a canvas of this `height`."""
    x, y = label.x, height - label.y
    rotation = f' transform="rotate({-label.angle:g} {x:.1f} {y:.1f})"' if label.angle else ""
    return (
        f'<text x="{x:.1f}" y="{y + BASELINE_OFFSET * label.size:.1f}" '
        f'text-anchor="{_TEXT_ANCHORS[label.align]}" fill="{label.colour}" '
        f'font-size="{label.size:.3g}"{rotation}>{escape(label.text, quote=False)}</text>'
    )
