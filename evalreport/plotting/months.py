"""The primary metric over the months of a slice column."""

import numpy as np

from evalreport.plotting.base import (
    AxisSpec,
    BaseCanvas,
    LineStyle,
    PlotArea,
    compute_ticks,
)
from evalreport.plotting.style import ACCENT_COLOUR, BAND_COLOUR, NARROW_WIDTH
from evalreport.results.report import Results
from evalreport.validation.slices import is_month

_MAX_COLUMNS = 3
_MIN_MONTHS = 3


def find_month_columns(results: Results) -> dict[str, list[int]]:
    """Map each month column that gets a figure to its slice indices, in chronological order.

    Those are the first `_MAX_COLUMNS` columns with at least `_MIN_MONTHS` months in which the
    primary metric is defined. Other months are omitted.
    """
    slices = results.slices
    if slices is None:
        return {}
    indices_by_column: dict[str, list[int]] = {}
    for index, (column, value) in enumerate(zip(slices.columns, slices.values, strict=True)):
        if is_month(value) and not np.isnan(slices.metrics[results.primary_metric][index]):
            indices_by_column.setdefault(column, []).append(index)
    columns = [name for name, indices in indices_by_column.items() if len(indices) >= _MIN_MONTHS]
    return {name: indices_by_column[name] for name in columns[:_MAX_COLUMNS]}


def draw_monthly_metric(
    results: Results, canvas_class: type[BaseCanvas], indices: list[int]
) -> BaseCanvas:
    """Draw the primary metric and its interval for the month slices at `indices`."""
    slices = results.slices
    assert slices is not None
    names = [str(slices.values[index]) for index in indices]
    x = np.array([12 * int(name[:4]) + int(name[5:]) for name in names], dtype=float)
    y = slices.metrics[results.primary_metric][indices]
    intervals = slices.intervals[:, indices]
    low, high = np.where(np.isnan(intervals), y, intervals)
    margin = 0.05 * (high.max() - low.min()) or 0.01
    y_limits = float(low.min() - margin), float(high.max() + margin)
    canvas = canvas_class(NARROW_WIDTH, 200, PlotArea(52, 28, NARROW_WIDTH - 78, 164))
    canvas.set_limits((x[0], x[-1]), y_limits)
    tick_indices = np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], 4) - 1e-9)).tolist()
    tick_indices = [
        index
        for index, next_index in zip(tick_indices, [*tick_indices[1:], None], strict=True)
        if next_index is None or x[next_index] - x[index] > np.ptp(x) / 5
    ]
    canvas.draw_axis(
        "x", AxisSpec("", x[tick_indices].tolist(), [names[index] for index in tick_indices], 20)
    )
    title = results.get_metric_title(results.primary_metric)
    canvas.draw_axis(
        "y", AxisSpec(title if len(title) < 26 else "Value", *compute_ticks(*y_limits), 44)
    )
    canvas.fill_polygons(
        [np.column_stack([np.append(x, x[::-1]), np.append(low, high[::-1])])], BAND_COLOUR
    )
    canvas.draw_line(x, y, LineStyle(ACCENT_COLOUR, 1.8, marker="o" if len(x) <= 24 else ""))
    return canvas
