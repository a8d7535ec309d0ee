"""The cumulative gains chart."""

import numpy as np

from evalreport.plotting.base import REFERENCE_LINE, BaseCanvas, LegendEntry, LineStyle
from evalreport.plotting.style import ACCENT_COLOUR, BASELINE_COLOUR
from evalreport.results.report import Results
from evalreport.utils import formatting

_MODEL_STYLE = LineStyle(ACCENT_COLOUR, 2.2, marker="o")
_PERFECT_STYLE = LineStyle(BASELINE_COLOUR, 1.4)


def draw_gains(results: Results, canvas_class: type[BaseCanvas]) -> BaseCanvas:
    """Draw the recall in each top fraction of the rows, beside a perfect and a random ranking."""
    gains = results.gains
    assert gains is not None
    columns = gains.tabulate()
    recalls = np.append(0, columns["cumulative_recall"])
    prevalence = float(gains.positives.sum() / gains.total_weight)
    canvas = canvas_class.create_square()
    canvas.draw_axes("Fraction of rows, by descending score", (0, 1), "Cumulative recall", (0, 1))
    canvas.draw_line([0, 1], [0, 1], REFERENCE_LINE)
    canvas.draw_line([0, prevalence, 1], [0, 1, 1], _PERFECT_STYLE)
    canvas.draw_line(np.linspace(0, 1, len(recalls)), recalls, _MODEL_STYLE)
    lifts = [
        (_MODEL_STYLE, "Model", columns["lift"][0]),
        (_PERFECT_STYLE, "Perfect ranking", 1 / max(prevalence, 0.1)),
        (REFERENCE_LINE, "Random ranking", 1),
    ]
    canvas.set_legend(
        "Lift in the top 10%",
        [
            LegendEntry(style, name, formatting.format_number(lift, 2))
            for style, name, lift in lifts
        ],
    )
    return canvas
