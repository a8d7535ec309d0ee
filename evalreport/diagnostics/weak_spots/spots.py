"""Runs the weak spot search: first for systematic errors, then for high error elsewhere."""

import numpy as np

from evalreport.aggregation.statistics import AggregatedData
from evalreport.diagnostics.day_correlation import find_day_correlation
from evalreport.diagnostics.score_targets import build_score_targets, find_label_columns
from evalreport.diagnostics.search_targets import SearchTarget
from evalreport.diagnostics.task_diagnostics import get_task_diagnostics
from evalreport.diagnostics.weak_spots.search import count_paired_columns
from evalreport.diagnostics.weak_spots.selection import mask_rows_outside, select_spots
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.slices import WeakSpots
from evalreport.utils.types import Array, FloatArray


def build_targets(
    aggregated: AggregatedData,
    metric_values: MetricValues,
    primary_metric: str,
    metric_set: MetricSet,
) -> list[SearchTarget]:
    """Return the targets of the scores and those of the task, or none without rows or slices."""
    rows = aggregated.overall.rows
    if rows is None or not rows.record.slices:
        return []
    task = get_task_diagnostics(aggregated.schema.task)
    task_targets = task.build_search_targets(rows, metric_values, primary_metric, metric_set)
    return build_score_targets(aggregated) + task_targets


def find_weak_spots(aggregated: AggregatedData, targets: list[SearchTarget]) -> WeakSpots | None:
    """Search the slice columns for weak spots, or return None without rows or slice columns."""
    rows = aggregated.overall.rows
    if rows is None or not (columns := rows.record.slices):
        return None
    systematic_targets = [target for target in targets if target.kind == "systematic"]
    error_targets = [target for target in targets if target.kind == "high_error"]
    label_columns = find_label_columns(aggregated)
    feature_columns = {name: columns[name] for name in columns if name not in label_columns}
    row_count = len(rows.record)
    matches = select_spots(systematic_targets, feature_columns, aggregated.binnings, row_count)
    matches += select_spots(error_targets, columns, aggregated.binnings, row_count, matches)

    day_correlation = None
    if days := {name: column.days for name, column in columns.items() if column.days is not None}:
        # One bad period is a weak spot, and no dependence, unless the other rows show it too.
        is_outside = mask_rows_outside(matches, row_count)
        series = (_compute_residuals(target, is_outside) for target in targets)
        day_correlation = find_day_correlation(days, series, rows.groups)
    return WeakSpots(
        tuple(match.spot for match in matches),
        tuple(target.metric_title for target in error_targets),
        len(columns),
        count_paired_columns(len(columns), row_count),
        bool(systematic_targets),
        day_correlation,
    )


def _compute_residuals(target: SearchTarget, mask: Array) -> FloatArray:
    """Return each row's excess loss among the rows in `mask`, and 0 for the other rows."""
    residuals = np.zeros(len(mask))
    if mask[target.rows].any():
        residuals[target.rows] = target.losses.restrict_to_rows(mask[target.rows]).moments[0]
    return residuals
