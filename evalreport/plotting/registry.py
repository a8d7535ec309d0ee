"""The figures that a task can list, and the data that each requires."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from evalreport.plotting import (
    calibration,
    curves,
    decision,
    distributions,
    gains,
    heatmap,
    histograms,
    months,
    residuals,
)
from evalreport.plotting.base import BaseCanvas
from evalreport.plotting.fast_canvas import FastCanvas
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation

DrawFunction = Callable[[Results, type[BaseCanvas]], Any]
"""Returns an instance of the canvas class that it is passed."""


class _Figure(NamedTuple):
    """A figure's draw function, and the test of whether a report has the data for it."""

    draw: DrawFunction
    is_available: Callable[[Results], bool]


def _has_confusion_counts(results: Results) -> bool:
    """Return whether the confusion matrix has a nonzero cell, or any item has no prediction."""
    return (
        len(results.confusion.weight_sum) > 0 or results.confusion.unpredicted_weights is not None
    )


def _has_curves(results: Results) -> bool:
    """Return whether any class has a curve to draw."""
    return bool(curves.select_drawn_classes(results))


def _has_residuals(results: Results) -> bool:
    """Return whether the report has a summary of numeric errors."""
    return results.residuals is not None


_FIGURES = {
    "prediction_error": _Figure(residuals.draw_prediction_error, _has_residuals),
    "residuals": _Figure(residuals.draw_residuals, _has_residuals),
    "error_distribution": _Figure(residuals.draw_error_distribution, _has_residuals),
    "confusion_matrix": _Figure(heatmap.draw_confusion_matrix, _has_confusion_counts),
    "roc": _Figure(partial(curves.draw_curves, spec=curves.ROC), _has_curves),
    "pr": _Figure(partial(curves.draw_curves, spec=curves.PRECISION_RECALL), _has_curves),
    "decision": _Figure(
        decision.draw_decision_curve,
        lambda results: _has_curves(results) and decision.has_decision_curve(results),
    ),
    "gains": _Figure(gains.draw_gains, lambda results: results.gains is not None),
    "calibration": _Figure(
        calibration.draw_reliability_diagram, lambda results: results.calibration is not None
    ),
    "images": _Figure(
        histograms.draw_iou_histogram,
        lambda results: results.images is not None and results.unit_count > 1,
    ),
}


def get_available_figures(results: Results) -> dict[str, DrawFunction]:
    """Return the draw functions, by name, of the task's figures that `results` has data for.

    The name "months" expands to "months_1", "months_2" and so on, one per month column.
    The name "distributions" expands to one box plot per metric, such as "image_dice_distribution".
    """
    figures: dict[str, DrawFunction] = {}
    for name in get_task_presentation(results.schema.task).figure_names:
        if name == "months":
            for number, indices in enumerate(months.find_month_columns(results).values(), 1):
                figures[f"months_{number}"] = partial(months.draw_monthly_metric, indices=indices)
        elif name == "distributions":
            for figure_name, key in distributions.list_distribution_figures(results).items():
                figures[figure_name] = partial(distributions.draw_distribution, key=key)
        elif _FIGURES[name].is_available(results):
            figures[name] = _FIGURES[name].draw
    return figures


def draw_all_figures(results: Results) -> dict[str, FastCanvas]:
    """Draw every available figure on a `FastCanvas`, and return the canvases by name."""
    figures = get_available_figures(results)
    return {name: draw(results, FastCanvas) for name, draw in figures.items()}
