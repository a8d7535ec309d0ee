"""The figures of numeric errors. They draw bins, so their size is independent of the row count."""

import numpy as np

from evalreport.plotting.base import (
    REFERENCE_LINE,
    BaseCanvas,
    LegendEntry,
    LineStyle,
    PlotArea,
)
from evalreport.plotting.style import ACCENT_COLOUR, NARROW_WIDTH, SERIES_COLOURS
from evalreport.results.report import Results
from evalreport.results.residuals import DensityGrid
from evalreport.utils import formatting
from evalreport.utils.types import Array, FloatArray

_DENSITY_COLOURS = ("#b3cde8", "#84aed8", "#5589c0", "#2b66a6", "#123f73")
_MEAN_STYLE = LineStyle(SERIES_COLOURS[1], 1.6, marker="o")
_ERROR_BAR_STYLE = LineStyle(SERIES_COLOURS[1], 1)
_ERROR_TITLE = "Error (predicted − true)"


def draw_prediction_error(results: Results, canvas_class: type[BaseCanvas]) -> BaseCanvas:
    """Draw the density of predicted against true values, with the identity line."""
    assert results.residuals is not None
    grid = results.residuals.prediction_grid
    canvas = canvas_class.create_square()
    canvas.draw_axes("True value", grid.x_limits, "Predicted value", grid.y_limits)
    entries = _draw_density(canvas, grid)
    canvas.draw_line(grid.x_limits, grid.y_limits, REFERENCE_LINE)
    canvas.set_legend("", [*entries, LegendEntry(REFERENCE_LINE, "Predicted = true")])
    return canvas


def draw_residuals(results: Results, canvas_class: type[BaseCanvas]) -> BaseCanvas:
    """Draw the density of the errors against the prediction, with their binned mean."""
    assert results.residuals is not None
    grid, bins = results.residuals.residual_grid, results.residuals.binned_errors
    canvas = canvas_class.create_square()
    canvas.draw_axes("Predicted value", grid.x_limits, _ERROR_TITLE, grid.y_limits)
    entries = _draw_density(canvas, grid)
    canvas.draw_line(grid.x_limits, [0, 0], REFERENCE_LINE)
    # Markers are not clipped, and an outlier can move its bin's mean beyond the axes.
    is_visible = bins.predicted == bins.predicted.clip(*grid.x_limits)
    is_visible &= bins.mean_errors == bins.mean_errors.clip(*grid.y_limits)
    x, y = bins.predicted, bins.mean_errors
    gaps = np.full(len(x), np.nan)
    bar_ends = np.ravel([y - bins.margins, y + bins.margins, gaps], "F")
    canvas.draw_line(np.ravel([x, x, gaps], "F"), bar_ends, _ERROR_BAR_STYLE)
    canvas.draw_line(x, np.where(is_visible, y, np.nan), _MEAN_STYLE)
    suffix = "" if np.isnan(bins.margins).all() else ", with 95% CI"
    entries += [LegendEntry(_MEAN_STYLE, f"Binned mean{suffix}")]
    canvas.set_legend("", [*entries, LegendEntry(REFERENCE_LINE, "Zero error")])
    return canvas


def draw_error_distribution(results: Results, canvas_class: type[BaseCanvas]) -> BaseCanvas:
    """Draw the histogram of the errors."""
    assert results.residuals is not None
    grid = results.residuals.residual_grid
    counts = grid.row_counts.sum(axis=0)
    count_limits = 0.0, 1.05 * float(counts.max() or 1)
    canvas = canvas_class(NARROW_WIDTH, 200, PlotArea(52, 46, NARROW_WIDTH - 64, 144))
    canvas.draw_axes(_ERROR_TITLE, grid.y_limits, "Rows", count_limits)
    edges = np.linspace(*grid.y_limits, len(counts) + 1)
    heights = np.concatenate([[0], counts.repeat(2), [0]])
    canvas.fill_polygons([np.column_stack([edges.repeat(2), heights])], ACCENT_COLOUR)
    canvas.draw_line([0, 0], count_limits, REFERENCE_LINE)
    return canvas


def _draw_density(canvas: BaseCanvas, grid: DensityGrid) -> list[LegendEntry]:
    """Shade the cells of `grid` on a logarithmic scale, and return the legend of the shades."""
    counts = grid.row_counts
    level_count = len(_DENSITY_COLOURS)
    exponents = np.arange(1, level_count) / level_count
    thresholds = {float(f"{max(counts.max(), 1) ** exponent:.1g}") for exponent in exponents}
    upper_thresholds = sorted(thresholds - {1.0})
    masks = [counts > 0, *(counts >= threshold for threshold in upper_thresholds)]
    names = [f"{formatting.format_compact(threshold)}+" for threshold in (1, *upper_thresholds)]
    names[0] += " rows in a cell"
    # With few shades, the lightest is skipped so that single rows stay visible.
    colours = _DENSITY_COLOURS[-len(masks) :]
    canvas.fill_polygons([_trace_cells(mask, grid) for mask in masks], colours)
    return [
        LegendEntry(LineStyle(colour, 8), name) for colour, name in zip(colours, names, strict=True)
    ]


def _trace_cells(mask: Array, grid: DensityGrid) -> FloatArray:
    """Return one polygon that covers the cells in `mask`, which keeps the SVG small.

    Each column's runs of cells are joined along the column's left edge, and the columns along the
    bottom edge. Those joins enclose no area.
    """
    vertices = [(0, 0)]
    for column in np.flatnonzero(mask.any(axis=1)).tolist():
        boundaries = np.flatnonzero(np.diff(mask[column], prepend=False, append=False))
        vertices.append((column, 0))
        for start, stop in boundaries.reshape(-1, 2).tolist():
            vertices += [(column, start), (column + 1, start), (column + 1, stop), (column, stop)]
        vertices.append((column, 0))
    origin, corner = np.transpose([grid.x_limits, grid.y_limits])
    polygon: FloatArray = origin + np.array(vertices) / mask.shape * (corner - origin)
    return polygon
