"""The histogram of per-image IoU."""

import numpy as np

from evalreport.plotting.base import AxisSpec, BaseCanvas, PlotArea, TextLabel, compute_ticks
from evalreport.plotting.style import ACCENT_COLOUR, FONT_SIZE, NARROW_WIDTH
from evalreport.results.report import Results
from evalreport.utils import formatting


def draw_iou_histogram(results: Results, canvas_class: type[BaseCanvas]) -> BaseCanvas:
    """Draw the histogram of per-image mean IoU, with the count above each bar."""
    assert results.images is not None
    counts = results.images.histogram
    bin_width = 1 / len(counts)
    canvas = canvas_class(NARROW_WIDTH, 190, PlotArea(12, 46, NARROW_WIDTH - 24, 124))
    canvas.set_limits((0, 1), (0, counts.max()))
    canvas.draw_axis("x", AxisSpec("mIoU of the image", *compute_ticks(0, 1), 34))
    bars = []
    for index in np.flatnonzero(counts):
        left, right = (index + 0.04) * bin_width, (index + 0.96) * bin_width
        count = counts[index]
        bars.append([(left, 0), (left, count), (right, count), (right, 0)])
        x, y = canvas.to_points((left + right) / 2, "x"), canvas.to_points(count, "y")
        canvas.draw_text(TextLabel(x, y + 9, formatting.format_compact(count), size=FONT_SIZE - 3))
    canvas.fill_polygons(bars, ACCENT_COLOUR)
    return canvas
