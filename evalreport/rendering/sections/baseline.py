"""The differences from the baseline, and the classes and slices that degraded."""

import math
from typing import Any

from evalreport.metrics.catalog import make_class_key
from evalreport.rendering import summary
from evalreport.rendering.summary import TONE_BY_VERDICT
from evalreport.rendering.table import Cell, Table
from evalreport.results.comparison import MetricChange
from evalreport.results.report import Results

_MAX_DEGRADATIONS = 15
_EXTRA_METRIC_KEYS = (
    "accuracy",
    "balanced_accuracy",
    "f1_macro",
    "log_loss",
    "brier",
    "hamming_loss",
    "subset_accuracy",
)


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the tables of differences and of degradations."""
    comparison = results.comparison
    return {
        "baseline": summary.describe_baseline(results),
        "differences": _build_differences_table(results),
        "degradations": _build_degradations_table(results),
        "degradation_count": len(comparison.degraded_classes + comparison.degraded_slices)
        if comparison
        else 0,
        "class_metric_title": _get_class_metric_title(results),
    }


def _build_differences_table(results: Results) -> Table:
    """Build the table of each metric's change, interval, p-value and verdict."""
    headers = ["Metric", "Change", "Value", "Baseline", "p-value", "Verdict"]
    points = []
    table = Table("Differences from the baseline", headers, results.digits)
    comparison = results.comparison
    verdict_keys = [aspect.key for aspect in comparison.aspects] if comparison else []
    for key in dict.fromkeys((*results.headline.keys, *verdict_keys, *_EXTRA_METRIC_KEYS)):
        if comparison is None or (change := comparison.changes.get(key)) is None:
            continue
        name = Cell(results.get_metric_title(key))
        difference = table.make_number_cell(change.difference, signed=True)
        p_value = Cell("")
        if change.low is None or change.high is None or change.p_value is None:
            difference.footnote_number = table.add_footnote(
                "no significance test is available for this metric on this data"
            )
        else:
            difference.text, difference.annotation = table.format_estimate(
                change.difference, change.low, change.high, signed=True
            )
            p_value.text = "< 0.001" if change.p_value < 0.001 else f"{change.p_value:.3f}"
            if not change.paired and comparison.unpaired_reason is None:
                name.footnote_number = table.add_footnote(
                    "compared unpaired, since it needs block sums in both reports: name it in "
                    "metrics= on both sides"
                    if comparison.is_paired_by_blocks and key in _EXTRA_METRIC_KEYS
                    else "compared unpaired, since the reports do not store per-row data for this "
                    "metric"
                )
        numbers = map(table.make_number_cell, (change.value, change.baseline))
        verdict = Cell(change.verdict, tone=TONE_BY_VERDICT[change.verdict])
        table.rows.append([name, difference, *numbers, p_value, verdict])
        points.append(_normalize_change(key, change, results))
    table.add_plot_column(2, points, 0, limits=(-1, 1))
    table.plot_axis_labels = "worse", "better"
    return table


def _normalize_change(key: str, change: MetricChange, results: Results) -> list[float]:
    """Return the difference and its bounds scaled into [-1, 1], where positive is better.

    Each metric has its own scale, since their units differ. All three are NaN if there is no
    interval, or if the metric has a target value instead of a direction.
    """
    description = results.metric_values.catalog.get_description(key)
    if change.low is None or change.high is None or description.target is not None:
        return [math.nan] * 3
    scale = (max(-change.low, change.high) or 1) * (1 if description.higher_is_better else -1)
    return [change.difference / scale, *sorted([change.low / scale, change.high / scale])]


def _build_degradations_table(results: Results) -> Table:
    """Build the table of the classes and slices that are significantly worse.

    It lists at most `_MAX_DEGRADATIONS` classes, and as many slices.
    """
    table = Table(
        "Significantly worse classes and slices",
        ["Class or slice", "Metric", "Change", "95% interval"],
        results.digits,
        text_columns=(0, 1),
    )
    if comparison := results.comparison:
        for degradation in (
            *comparison.degraded_classes[:_MAX_DEGRADATIONS],
            *comparison.degraded_slices[:_MAX_DEGRADATIONS],
        ):
            estimate = table.format_estimate(
                degradation.difference, degradation.low, degradation.high, signed=True
            )
            texts = degradation.name, degradation.metric_title, *estimate
            table.rows.append([Cell(text) for text in texts])
    return table


def _get_class_metric_title(results: Results) -> str | None:
    """Return the mid-sentence title of the metric that classes were compared by, or None."""
    key = results.schema.task.class_comparison_key
    changes = results.comparison.changes if results.comparison else {}
    if not any(make_class_key(key, label) in changes for label in results.schema.labels):
        return None
    return results.metric_values.catalog.columns[key].title.replace("Recall", "recall")
