"""The ROC and precision-recall curves."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evalreport.diagnostics.thresholds import build_operating_point_table
from evalreport.plotting.base import REFERENCE_LINE, BaseCanvas, LegendEntry, LineStyle
from evalreport.plotting.style import (
    ACCENT_COLOUR,
    BAND_COLOUR,
    BASELINE_COLOUR,
    DASH_PATTERNS,
    MUTED_COLOUR,
    SERIES_COLOURS,
    TEXT_COLOUR,
    truncate_names,
)
from evalreport.results.curves import Curve
from evalreport.results.report import Results
from evalreport.utils import formatting
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import FloatArray

_MAX_CURVES = 10
# With more classes than that, only this many of the worst get a curve.
_WORST_CURVE_COUNT = 5
# Tuned: a zoomed axis has the smallest of these lengths that is at least `_ZOOM_MARGIN` times the
# distance from the ideal corner to the farthest curve.
_ZOOM_MARGIN = 3.5
_ZOOM_EXTENTS = np.array([0.005, 0.01, 0.02, 0.05, 0.1, 0.25])


@dataclass(frozen=True)
class CurveSpec:
    """The definition of a curve figure: ROC or precision-recall."""

    best_x: float
    """The x coordinate of the top corner that a perfect model reaches."""
    area_key: str
    area_title: str
    x_title: str
    y_title: str
    compute_points: Callable[[Curve], tuple[FloatArray, FloatArray]]
    compute_operating_points: Callable[[dict[str, FloatArray]], tuple[FloatArray, FloatArray]]


def _compute_precision_recall_steps(curve: Curve) -> tuple[FloatArray, FloatArray]:
    """Return recall and precision as a step function, whose area is the average precision."""
    recall, precision = curve.compute_tpr(), curve.compute_precision()
    return np.repeat(recall, 2)[1:-1], np.repeat(precision[1:], 2)


def _compute_rate(count: FloatArray, complement_count: FloatArray) -> FloatArray:
    """Return count / (count + complement_count).

    Rates are computed from counts because every stored report has them, whatever its metrics.
    """
    return safe_divide(count, count + complement_count)


ROC = CurveSpec(
    0,
    "roc_auc",
    "AUC",
    "False positive rate",
    "True positive rate (recall)",
    lambda curve: (curve.compute_fpr(), curve.compute_tpr()),
    lambda counts: (
        _compute_rate(counts["fp"], counts["tn"]),
        _compute_rate(counts["tp"], counts["fn"]),
    ),
)
PRECISION_RECALL = CurveSpec(
    1,
    "average_precision",
    "Average precision",
    "Recall",
    "Precision",
    _compute_precision_recall_steps,
    lambda counts: (
        _compute_rate(counts["tp"], counts["fn"]),
        _compute_rate(counts["tp"], counts["fp"]),
    ),
)


def select_drawn_classes(results: Results) -> list[int]:
    """Return the indices of the classes with a curve, or only that of the positive class.

    A class whose curve has no negatives is omitted.
    """
    class_indices = [
        class_index
        for class_index, curve in results.curves.by_class.items()
        if curve.has_negatives()
    ]
    return sorted(
        class_index
        for class_index in class_indices
        if results.schema.pos_label_index in (None, class_index)
    )


def get_series_style(index: int, width: float) -> LineStyle:
    """Return the colour and dash pattern of the series at `index`."""
    colour = SERIES_COLOURS[index % len(SERIES_COLOURS)]
    return LineStyle(colour, width, DASH_PATTERNS[index % len(DASH_PATTERNS)])


def draw_curves(results: Results, canvas_class: type[BaseCanvas], spec: CurveSpec) -> BaseCanvas:
    """Draw the curves of the classes, their micro average and the baseline.

    With more than `_MAX_CURVES` classes, only the worst `_WORST_CURVE_COUNT` get a curve, and the
    others a percentile band.
    """
    schema, curves = results.schema, results.curves
    has_positive_class = schema.pos_label_index is not None
    per_class = results.metric_values.per_class
    areas = per_class[spec.area_key]
    class_indices = select_drawn_classes(results)
    canvas = canvas_class.create_square()
    baseline_curve = _get_baseline_curve(results)

    worst_indices = sorted(class_indices, key=lambda index: areas[index])[:_MAX_CURVES]
    curves_in_view = [curves.by_class[index] for index in worst_indices]
    if has_positive_class and baseline_curve:
        curves_in_view.append(baseline_curve)
    is_zoomed = configure_curve_axes(canvas, spec, curves_in_view)

    def draw_curve(curve: Curve, style: LineStyle, name: str, area: float) -> LegendEntry:
        """Draw `curve`, and return its legend entry."""
        canvas.draw_line(*spec.compute_points(curve), style)
        return LegendEntry(style, name, formatting.format_number(area, results.digits))

    # Curves are drawn from back to front, and listed from front to back.
    legend_title = spec.area_title
    entries: list[LegendEntry] = []
    reference_entries: list[LegendEntry] = []
    if len(class_indices) > _MAX_CURVES:
        class_indices.sort(key=lambda index: np.nan_to_num(areas[index], nan=2))
        band_curves = [curves.by_class[index] for index in class_indices[_WORST_CURVE_COUNT:]]
        class_indices = class_indices[:_WORST_CURVE_COUNT]
        _draw_percentile_band(canvas, list(map(spec.compute_points, band_curves)))
        band_name = f"Other {len(band_curves):,}, 5th–95th percentile"
        reference_entries.append(LegendEntry(LineStyle(BAND_COLOUR, 9), band_name))
        legend_title = f"Lowest {legend_title if spec is ROC else legend_title.lower()}"

    area_key = spec.area_key if has_positive_class else f"{spec.area_key}_micro"
    change = results.comparison.changes.get(area_key) if results.comparison else None
    if change is not None and baseline_curve is not None and baseline_curve.has_negatives():
        name = "Baseline" if has_positive_class else "Baseline, micro average"
        style = LineStyle(BASELINE_COLOUR, 2.6)
        reference_entries.append(draw_curve(baseline_curve, style, name, change.baseline))
    if not schema.is_binary and curves.micro_average is not None:
        area = results.metric_values.get_value(f"{spec.area_key}_micro", schema)
        style = LineStyle(TEXT_COLOUR, 2)
        reference_entries.insert(0, draw_curve(curves.micro_average, style, "Micro average", area))

    x, y = spec.compute_operating_points(per_class)
    names = _get_curve_names(results, class_indices)
    for rank, (index, name) in enumerate(zip(class_indices, names, strict=True)):
        style = LineStyle(ACCENT_COLOUR, 2.2) if has_positive_class else get_series_style(rank, 1.5)
        entries.append(draw_curve(curves.by_class[index], style, name, areas[index]))
        canvas.draw_line([x[index]], [y[index]], LineStyle(style.colour, 0, marker="o"))
    if schema.has_predictions:
        style = LineStyle(ACCENT_COLOUR if has_positive_class else MUTED_COLOUR, 0, marker="o")
        reference_entries.append(LegendEntry(style, "Operating point"))
    if not is_zoomed:
        reference_entries += _draw_chance_level(canvas, results, spec)
    if results.thresholds:
        counts = build_operating_point_table(results.thresholds, per_class["support"], schema)
        canvas.set_marker_positions(*spec.compute_operating_points(counts))
    canvas.set_legend(legend_title, entries + reference_entries)
    return canvas


def _get_curve_names(results: Results, class_indices: list[int]) -> list[str]:
    """Return the legend name of each class's curve. A numeric label gets its noun as a prefix.

    With a positive class, the only name is "Model".
    """
    schema = results.schema
    if schema.pos_label_index is not None:
        return ["Model"]
    names = truncate_names([schema.class_names[index] for index in class_indices], 50)
    noun = schema.task.class_noun.capitalize()
    return [f"{noun} {name}" if re.fullmatch(r"-?[\d.]+", name) else name for name in names]


def _get_baseline_curve(results: Results) -> Curve | None:
    """Return the baseline's curve of the positive class or, if multiclass, its micro average.

    Return None without a baseline, or for a binary task without a positive class.
    """
    schema, comparison = results.schema, results.comparison
    if comparison is None:
        return None
    if schema.pos_label_index is not None:
        return comparison.curves.get(schema.positive_class_index)
    return None if schema.is_binary else comparison.micro_average_curve


def _draw_chance_level(canvas: BaseCanvas, results: Results, spec: CurveSpec) -> list[LegendEntry]:
    """Draw the curve of random scores, if it is known, and return its legend entries.

    That is the diagonal for ROC, and a horizontal line at the prevalence for precision-recall.
    """
    if spec is ROC:
        canvas.draw_line([0, 1], [0, 1], REFERENCE_LINE)
        return [
            LegendEntry(
                REFERENCE_LINE, "Random classifier", formatting.format_number(0.5, results.digits)
            )
        ]
    curve, name = results.curves.micro_average, "Prevalence, micro average"
    if results.schema.pos_label_index is not None:
        curve, name = results.curves.by_class[results.schema.pos_label_index], "Prevalence"
    if curve is None:
        return []
    prevalence = float(curve.compute_precision()[-1])
    canvas.draw_line([0, 1], [prevalence] * 2, REFERENCE_LINE)
    return [LegendEntry(REFERENCE_LINE, name, formatting.format_number(prevalence, results.digits))]


def configure_curve_axes(canvas: BaseCanvas, spec: CurveSpec, curves: list[Curve]) -> bool:
    """Draw the axes, zoomed if all curves pass near the ideal corner; return whether they are.

    They are not zoomed if `canvas.zooms_to_curves` is false, or if every curve reaches the corner.
    """
    lines = [spec.compute_points(curve) for curve in curves if curve.has_negatives()]
    corner_distance = max(np.maximum(abs(x - spec.best_x), 1 - y).min() for x, y in lines)
    extents = _ZOOM_EXTENTS[_ZOOM_MARGIN * corner_distance <= _ZOOM_EXTENTS]
    if not canvas.zooms_to_curves or not len(extents) or not corner_distance:
        canvas.draw_axes(spec.x_title, (0, 1), spec.y_title, (0, 1))
        return False
    upper_range = (1 - extents[0], 1.0)
    canvas.draw_axes(
        f"{spec.x_title}, zoomed in",
        upper_range if spec.best_x else (0, extents[0]),
        spec.y_title,
        upper_range,
    )
    return True


def _draw_percentile_band(canvas: BaseCanvas, lines: list[tuple[FloatArray, FloatArray]]) -> None:
    """Fill the area between the pointwise 5th and 95th percentiles of the (x, y) `lines`."""
    grid = np.linspace(*canvas.limits["x"], 80) * (1 - 1e-9)
    low, high = np.percentile([np.interp(grid, x, y) for x, y in lines], [5, 95], axis=0)
    canvas.fill_polygons(
        [np.column_stack([np.append(grid, grid[::-1]), np.append(low, high[::-1])])], BAND_COLOUR
    )
