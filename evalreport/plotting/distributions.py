"""Box plots of a per-image metric, with one box for each class."""

import numpy as np

from evalreport.plotting.base import AxisSpec, BaseCanvas, LineStyle, PlotArea, compute_ticks
from evalreport.plotting.style import (
    ACCENT_COLOUR,
    BAND_COLOUR,
    FONT_SIZE,
    NARROW_WIDTH,
    SERIES_COLOURS,
    estimate_text_width,
    truncate_names,
)
from evalreport.results.report import Results

MAX_PLOTTED_CLASSES = 20
_ROW_HEIGHT = 26
_HALF_BOX_HEIGHT = 0.3
_MAX_NAME_WIDTH = 14


def list_distribution_figures(results: Results) -> dict[str, str]:
    """Return the metric key of each box plot, by the figure's name.

    There are none with fewer than two images or without listed classes, and none for "image_iou".
    """
    images = results.images
    if images is None or results.unit_count < 2 or not images.listed_classes:
        return {}
    # Per-image IoU is a monotonic function of per-image Dice, so its plot would add nothing.
    keys = [key for key in images.class_percentiles if key != "image_iou"]
    return {f"{key.replace('/', '_')}_distribution": key for key in keys}


def draw_distribution(results: Results, canvas_class: type[BaseCanvas], key: str) -> BaseCanvas:
    """Draw each class's quartiles, 5th and 95th percentiles and mean of the metric `key`.

    Only the first `MAX_PLOTTED_CLASSES` listed classes are drawn.
    """
    assert results.images is not None
    class_indices = list(results.images.listed_classes[:MAX_PLOTTED_CLASSES])
    percentiles = results.images.class_percentiles[key][:, class_indices]
    means = results.metric_values.per_class[key][class_indices]
    description = results.metric_values.catalog.columns[key]
    maximum = 1.0 if description.higher_is_better else float(np.max([*percentiles, means])) or 1.0
    names = truncate_names([results.schema.class_names[i] for i in class_indices], _MAX_NAME_WIDTH)
    left = 16 + (FONT_SIZE - 1) * max(map(estimate_text_width, names))
    height = _ROW_HEIGHT * len(names)
    canvas = canvas_class(
        NARROW_WIDTH, height + 52, PlotArea(left, 46, NARROW_WIDTH - left - 12, height)
    )
    rows = np.arange(len(names), dtype=float)[::-1]
    canvas.set_limits((-0.02 * maximum, 1.02 * maximum), (-0.5, len(names) - 0.5))
    canvas.draw_axis("x", AxisSpec(description.title, *compute_ticks(0, maximum), 34))
    canvas.draw_axis("y", AxisSpec("", rows.tolist(), names, 0, has_grid=False))

    low, first, median, third, high = percentiles
    bottom, top, gap = rows - _HALF_BOX_HEIGHT, rows + _HALF_BOX_HEIGHT, np.full(len(rows), np.nan)
    box_x, box_y = [first, first, third, third, first], [bottom, top, top, bottom, bottom]
    canvas.fill_polygons(list(np.transpose([box_x, box_y], (2, 1, 0))), BAND_COLOUR)
    for x, y, width in (
        (box_x, box_y, 1),
        ([low, first, gap, third, high], [rows] * 5, 1),
        ([median, median], [bottom, top], 2.4),
    ):
        line_x, line_y = (np.ravel([*values, gap], order="F") for values in (x, y))
        canvas.draw_line(line_x, line_y, LineStyle(ACCENT_COLOUR, width))
    canvas.draw_line(means, rows, LineStyle(SERIES_COLOURS[1], 0, marker="o"))
    return canvas
