"""Several models' curves in one plot."""

from evalreport.plotting.base import LegendEntry
from evalreport.plotting.curves import CurveSpec, configure_curve_axes, get_series_style
from evalreport.plotting.fast_canvas import FastCanvas
from evalreport.results.curves import Curve


def draw_curve_overlay(curves: dict[str, Curve], spec: CurveSpec) -> FastCanvas:
    """Draw one curve per model. The keys of `curves` are the names in the legend."""
    canvas = FastCanvas.create_square()
    entries = []
    configure_curve_axes(canvas, spec, list(curves.values()))
    for index, (name, curve) in enumerate(curves.items()):
        style = get_series_style(index, 1.6)
        canvas.draw_line(*spec.compute_points(curve), style)
        entries.append(LegendEntry(style, name))
    canvas.set_legend("", entries)
    return canvas
