"""Cost or net benefit by threshold, beside predicting all positive and all negative."""

import numpy as np

from evalreport.plotting.base import REFERENCE_LINE, BaseCanvas, LegendEntry, LineStyle
from evalreport.plotting.style import ACCENT_COLOUR, BASELINE_COLOUR
from evalreport.results.report import Results
from evalreport.utils import formatting
from evalreport.utils.arrays import safe_divide

_MODEL_STYLE = LineStyle(ACCENT_COLOUR, 2.2)
_ALL_POSITIVE_STYLE = LineStyle(BASELINE_COLOUR, 1.8)
_OPERATING_POINT_STYLE = LineStyle(ACCENT_COLOUR, 0, marker="o")
# Tuned: the x axis ends where true positives or net benefit fall below this part of their maximum.
_NEGLIGIBLE_FRACTION = 0.02


def has_decision_curve(results: Results) -> bool:
    """Return whether there is a threshold table, with either costs or probabilities."""
    threshold_table, score_format = results.thresholds, results.schema.score_format
    if threshold_table is None or score_format is None:
        return False
    return threshold_table.costs is not None or score_format.is_probabilistic


def draw_decision_curve(results: Results, canvas_class: type[BaseCanvas]) -> BaseCanvas:
    """Draw the cost curve if costs were given, and otherwise the net benefit curve."""
    draw = _draw_cost_curve if results.schema.costs else _draw_net_benefit
    return draw(results, canvas_class.create_square())


def _draw_cost_curve(results: Results, canvas: BaseCanvas) -> BaseCanvas:
    """Draw the mean cost per row at each threshold."""
    threshold_table = results.thresholds
    assert (
        threshold_table is not None
        and threshold_table.costs is not None
        and threshold_table.all_negative_cost is not None
    )
    x, costs = threshold_table.thresholds, threshold_table.costs
    all_negative_cost = threshold_table.all_negative_cost
    all_positive_cost = float(costs[0])
    last_index = max(
        int(np.count_nonzero(threshold_table.tp > _NEGLIGIBLE_FRACTION * threshold_table.tp[0])),
        threshold_table.initial_index,
        *threshold_table.index_by_objective.values(),
    )
    x_max = max(x[min(last_index + 1, len(x) - 1)], np.nextafter(x[0], np.inf) + 1e-9)
    x_limits = float(x[0]), float(x_max)
    lower_cost, higher_cost = sorted([all_negative_cost, all_positive_cost])
    visible_cost = min(higher_cost, 2 * lower_cost)
    y_max = 1.1 * max(visible_cost, costs[threshold_table.initial_index]) or 1
    canvas.draw_axes("Threshold", x_limits, "Cost per row", (0, y_max))
    canvas.draw_line(x_limits, [all_positive_cost] * 2, _ALL_POSITIVE_STYLE)
    canvas.draw_line(x_limits, [all_negative_cost] * 2, REFERENCE_LINE)
    canvas.draw_line(x, costs, _MODEL_STYLE)
    canvas.set_marker_positions(x, costs)
    legend_rows = [(_MODEL_STYLE, "Model, minimum", costs.min())]
    if results.schema.threshold is not None and results.schema.has_predictions:
        canvas.draw_line(
            [x[threshold_table.initial_index]],
            [costs[threshold_table.initial_index]],
            _OPERATING_POINT_STYLE,
        )
        legend_rows.append(
            (
                _OPERATING_POINT_STYLE,
                f"At threshold {results.schema.threshold:g}",
                costs[threshold_table.initial_index],
            )
        )
    legend_rows += [
        (_ALL_POSITIVE_STYLE, "Predicting all positive", all_positive_cost),
        (REFERENCE_LINE, "Predicting all negative", all_negative_cost),
    ]
    canvas.set_legend(
        "Cost per row",
        [
            LegendEntry(style, name, formatting.format_number(y, results.digits))
            for style, name, y in legend_rows
        ],
    )
    return canvas


def _draw_net_benefit(results: Results, canvas: BaseCanvas) -> BaseCanvas:
    """Draw the net benefit, (TP - FP * t / (1 - t)) / n, at each threshold probability t.

    See Vickers and Elkin (2006), Decision curve analysis, Medical Decision Making 26(6).
    """
    threshold_table, schema = results.thresholds, results.schema
    assert threshold_table is not None and schema.score_format is not None
    support = results.metric_values.per_class["support"]
    prevalence = float(support[schema.positive_class_index] / support.sum())
    x = (
        0.5 + 0.5 * np.tanh(threshold_table.thresholds / 2)
        if schema.score_format.kind == "logit"
        else threshold_table.thresholds
    )
    x = x.clip(0, 1)
    benefit = (threshold_table.tp - threshold_table.fp * safe_divide(x, 1 - x)) / support.sum()
    useful_thresholds = x[benefit > _NEGLIGIBLE_FRACTION * prevalence]
    x_max = float(min(max(1.2 * useful_thresholds.max(initial=0), 3 * prevalence), 1))
    canvas.draw_axes(
        "Threshold probability", (0, x_max), "Net benefit", (-0.15 * prevalence, 1.05 * prevalence)
    )
    grid = np.linspace(0, min(x_max, 2 * prevalence, 0.999), 40)
    canvas.draw_line(grid, prevalence - (1 - prevalence) * grid / (1 - grid), _ALL_POSITIVE_STYLE)
    canvas.draw_line([0, x_max], [0, 0], REFERENCE_LINE)
    canvas.draw_line(x, np.maximum(benefit, -prevalence), _MODEL_STYLE)
    canvas.set_marker_positions(x, benefit)
    canvas.set_legend(
        "",
        [
            LegendEntry(_MODEL_STYLE, "Model"),
            LegendEntry(_ALL_POSITIVE_STYLE, "Predicting all positive"),
            LegendEntry(REFERENCE_LINE, "Predicting all negative"),
        ],
    )
    return canvas
