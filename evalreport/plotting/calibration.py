"""The reliability curve."""

import numpy as np

from evalreport.plotting.base import REFERENCE_LINE, BaseCanvas, LegendEntry, LineStyle
from evalreport.plotting.style import ACCENT_COLOUR
from evalreport.results.calibration import ReliabilityCurve
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation

_CURVE_STYLE = LineStyle(ACCENT_COLOUR, 1.4, marker="o")
_ERROR_BAR_STYLE = LineStyle(ACCENT_COLOUR, 0.9)


def draw_reliability_diagram(results: Results, canvas_class: type[BaseCanvas]) -> BaseCanvas:
    """Draw the observed frequency against the mean predicted probability of each bin."""
    calibration, schema = results.calibration, results.schema
    assert calibration is not None
    no_intervals = np.full((2, len(calibration.bin_indices)), np.nan)
    points = calibration.reliability_curve or ReliabilityCurve(
        calibration.predicted, calibration.observed, no_intervals
    )
    x, y = points.predicted, points.observed
    low, high = points.intervals
    canvas = canvas_class.create_square()
    if get_task_presentation(schema.task).plots_top_class_confidence(schema):
        canvas.draw_axes("Mean confidence", (0, 1), "Accuracy", (0, 1))
    else:
        # The axes end at the data, since the probabilities of a rare class are all small.
        limit = min(1.08 * float(np.nanmax([x, y, high])), 1.0) or 1.0
        canvas.draw_axes("Mean predicted probability", (0, limit), "Observed frequency", (0, limit))
    canvas.draw_line([0, 1], [0, 1], REFERENCE_LINE)
    # All error bars are one line, with NaN between them.
    gaps = np.full(len(x), np.nan)
    canvas.draw_line(
        np.ravel([x, x, gaps], "F"), np.ravel([low, high, gaps], "F"), _ERROR_BAR_STYLE
    )
    canvas.draw_line(x, y, _CURVE_STYLE)
    suffix = "" if np.isnan(low).all() else ", with 95% CI"
    curve_entry = LegendEntry(_CURVE_STYLE, f"Model{suffix}")
    canvas.set_legend("", [curve_entry, LegendEntry(REFERENCE_LINE, "Perfect calibration")])
    return canvas
