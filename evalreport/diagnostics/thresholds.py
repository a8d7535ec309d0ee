"""The operating points of a binary evaluation: recommended thresholds and the slider's values."""

from functools import partial

import numpy as np

from evalreport.aggregation.statistics import AggregatedData
from evalreport.aggregation.threshold_table import PredictedPositives, ThresholdTable
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.named.costs import COST
from evalreport.metrics.named.operating_points import ConstrainedRate
from evalreport.metrics.values import MetricValues
from evalreport.results.curves import OperatingPoints
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import formatting
from evalreport.utils.arrays import find_shortest_decimal, safe_divide
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.scores import to_threshold_scale

LOWEST_COST = "Lowest cost"
"""The key of the cheapest threshold in `OperatingPoints.index_by_objective`."""
_UNBOUNDED_SCORE_KINDS = ("logit", "decision")
_QUANTILE_COUNT = 51
_TOLERANCE = 1e-12
_MAX_DEFAULT_DISTANCE = 0.015
"""Exceeds one grid step, by which tied scores can move the threshold that `y_pred` implies."""


def compute_operating_points(
    aggregated: AggregatedData, metric_values: MetricValues, metric_set: MetricSet
) -> OperatingPoints | None:
    """Return the exact counts at a grid of thresholds and at each objective's best threshold.

    Return None unless there are binary scores, a positive class and rows of both classes.
    """
    schema = aggregated.schema
    if schema.pos_label_index is None or (table := aggregated.threshold_table) is None:
        return None
    assert schema.score_format is not None
    if not table.positives.total or not table.negatives.total:
        return None
    low = to_threshold_scale(table.low, schema.positive_class_index, schema)
    high = to_threshold_scale(table.high, schema.positive_class_index, schema)
    per_class = metric_values.per_class
    # Without predictions, the slider starts by predicting as many positives as there are.
    predicted_counts = (
        per_class["tp"] + per_class["fp"] if schema.has_predictions else per_class["support"]
    )
    predicted_positives = predicted_counts[schema.pos_label_index]
    costs = _compute_costs(aggregated, table)

    objective_indices = _find_custom_objectives(aggregated, costs, metric_values, metric_set)
    objective_indices |= _find_standard_objectives(table)
    threshold_by_objective = {
        objective: _round_threshold(low, high, index)
        for objective, index in objective_indices.items()
        if index < len(low) or objective == LOWEST_COST
    }
    is_unbounded = schema.score_format.kind in _UNBOUNDED_SCORE_KINDS
    grid = np.zeros(1) if is_unbounded else np.arange(101) / 100
    candidates = {*threshold_by_objective.values(), *grid.tolist()}
    if schema.threshold is not None:
        candidates.add(schema.threshold)
    candidates.update(
        _round_threshold(low, high, max(index, 0))
        for index in _find_quantile_indices(table, predicted_positives)
    )
    thresholds = np.array(sorted(candidates))

    with np.errstate(over="ignore"):
        cast_thresholds = thresholds.astype(low.dtype)
    indices = np.searchsorted(low, cast_thresholds)
    # A threshold inside a score bin has no exact counts.
    is_exact = (indices == 0) | (high[indices - 1] < cast_thresholds)
    thresholds = thresholds[is_exact]
    indices = indices[is_exact]
    tp, fp = table.get_predicted_positives(indices)[:2]
    current = float(grid[len(grid) // 2]) if schema.threshold is None else schema.threshold
    closest_first = np.lexsort(
        (np.abs(thresholds - current), np.abs(tp + fp - predicted_positives))
    )
    return OperatingPoints(
        thresholds=thresholds,
        tp=tp,
        fp=fp,
        index_by_objective={
            objective: int(np.searchsorted(thresholds, threshold))
            for objective, threshold in threshold_by_objective.items()
            if threshold in thresholds
        },
        initial_index=int(closest_first[0]),
        costs=None if costs is None else costs[indices],
        all_negative_cost=None if costs is None else float(costs[-1]),
    )


def _round_threshold(low: Array, high: Array, index: int) -> float:
    """Return the shortest decimal in (`high[index - 1]`, `low[index]`], the gap between bins.

    For `index == len(low)`, return a threshold above every score, which predicts all negative.
    """
    if index == len(low):
        maximum = float(high[-1])
        margin = max(abs(maximum), 1) / 100
        return find_shortest_decimal(maximum + margin / 1000, maximum + margin)
    upper = float(low[index])
    lower = float(high[index - 1]) if index else upper - max(abs(upper), 1e-9) / 10
    if low.itemsize < 8 and upper - lower < abs(upper) * 1e-5:
        # The threshold must stay above the lower score after it is rounded to float32.
        lower = lower / 2 + upper / 2
    return find_shortest_decimal(lower, upper)


def _find_quantile_indices(table: ThresholdTable, predicted_positives: float) -> set[int]:
    """Return the table indices at even quantiles of all rows and of the positive rows."""
    row_targets, positive_targets = (
        np.append(np.linspace(0, total, _QUANTILE_COUNT), predicted_positives)
        for total in (table.positives.total + table.negatives.total, table.positives.total)
    )
    return {
        *map(table.find_last_predicting, row_targets),
        *table.positives.find_last_reaching(positive_targets),
    }


def _compute_costs(aggregated: AggregatedData, table: ThresholdTable) -> FloatArray | None:
    """Return the mean cost per row at each table index, then that of predicting all negative.

    Return None if the schema has no costs.
    """
    schema = aggregated.schema
    rows = aggregated.overall.rows
    if schema.costs is None:
        return None
    positive = schema.positive_class_index
    negative = 1 - positive
    if rows is not None and schema.costs.by_row:
        costs_if_negative = COST.compute_losses(rows, negative) * rows.weights
        costs_if_positive = COST.compute_losses(rows, positive) * rows.weights
        added_costs = rows.accumulate_by_threshold(costs_if_positive - costs_if_negative).at_least
        all_negative_cost = costs_if_negative.sum()
    else:
        positive_costs, negative_costs = np.array(schema.costs.matrix)[[positive, negative]]
        added_costs = (
            positive_costs[positive] - positive_costs[negative]
        ) * table.positives.at_least
        added_costs += (
            negative_costs[positive] - negative_costs[negative]
        ) * table.negatives.at_least
        all_negative_cost = (
            positive_costs[negative] * table.positives.total
            + negative_costs[negative] * table.negatives.total
        )
    total_costs = np.maximum(np.append(added_costs, 0) + all_negative_cost, 0)
    return safe_divide(total_costs, table.positives.total + table.negatives.total)


def _find_custom_objectives(
    aggregated: AggregatedData,
    costs: FloatArray | None,
    metric_values: MetricValues,
    metric_set: MetricSet,
) -> dict[str, int]:
    """Return the table index of the lowest cost and of each requested operating point metric."""
    indices = {}
    if costs is not None:
        highest_first = costs[::-1]  # Ties go to the highest threshold.
        indices[LOWEST_COST] = len(highest_first) - 1 - int(highest_first.argmin())
    for metric in metric_set.named.values():
        if isinstance(metric, ConstrainedRate) and metric.description.key in metric_values.values:
            assert aggregated.overall.rows is not None
            indices[metric.description.title] = metric.find_threshold_index(aggregated.overall.rows)
    return indices


def _find_standard_objectives(table: ThresholdTable) -> dict[str, int]:
    """Return the table index of the best F1 and of fixed recall, precision and row fractions.

    Ties go to the highest threshold. An index past the table's end means that none qualifies.
    """
    positives = table.positives.total
    total = positives + table.negatives.total

    def count_tp_at_precision(min_precision: float, counts: PredictedPositives) -> FloatArray:
        """Return the true positives where precision reaches `min_precision`, else -inf."""
        precision = safe_divide(counts.tp, counts.tp + counts.fp, 0)
        return np.where(precision >= min_precision * (1 - _TOLERANCE), counts.tp, -np.inf)

    indices = {"Best F1": table.find_best_f1_index()}
    for percent in (90, 95):
        min_tp = np.array([positives * percent / 100 * (1 - _TOLERANCE)])
        indices[f"{percent}% recall"] = table.positives.find_last_reaching(min_tp)[0]
    for percent in (90, 95):
        objective = partial(count_tp_at_precision, percent / 100)
        indices[f"{percent}% precision"] = table.maximize(objective)[0][-1]
    for percent in (1, 5, 10):
        max_predicted = total * percent / 100 * (1 + _TOLERANCE)
        indices[f"Top {percent}% of rows"] = table.find_last_predicting(max_predicted) + 1
    return indices


def build_operating_point_table(
    points: OperatingPoints, support: FloatArray, schema: InputSchema
) -> dict[str, FloatArray]:
    """Return the rates and counts at each threshold, given the `support` of both classes."""
    positives = support[schema.positive_class_index]
    negatives = support[1 - schema.positive_class_index]
    tp = points.tp
    fp = points.fp
    # A remainder that is only a rounding error of the weights is 0.
    fn = np.where(positives - tp > 1e-11 * positives, positives - tp, 0)
    tn = np.where(negatives - fp > 1e-11 * negatives, negatives - fp, 0)
    return {
        "threshold": points.thresholds,
        **({} if points.costs is None else {"cost": points.costs}),
        "precision": safe_divide(tp, tp + fp),
        "recall": tp / positives,
        "specificity": tn / negatives,
        "f1": 2 * tp / (tp + fp + positives),
        "flagged": (tp + fp) / (positives + negatives),
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
    }


def is_threshold_chosen(schema: InputSchema, points: OperatingPoints) -> bool:
    """Return whether the user set the threshold, or passed a `y_pred` of a non-default one.

    A threshold is non-default if it is more than `_MAX_DEFAULT_DISTANCE` from 0.5, or from 0 for
    logits and decision values.
    """
    assert schema.score_format is not None
    default = 0 if schema.score_format.kind in _UNBOUNDED_SCORE_KINDS else 0.5
    distance = abs(float(points.thresholds[points.initial_index]) - default)
    return schema.threshold_is_explicit or distance > _MAX_DEFAULT_DISTANCE


def describe_threshold(schema: InputSchema) -> str | None:
    """Return the threshold as text, or None if the predictions were passed or are an argmax.

    With neither a threshold nor predictions, the text is "not set".
    """
    if schema.label_thresholds is not None:
        return (
            f"by label ({min(schema.label_thresholds):.4g} to {max(schema.label_thresholds):.4g})"
        )
    if schema.threshold is None:
        return None if schema.has_predictions else "not set"
    text = f"{schema.threshold:g}"
    score_format = schema.score_format
    if (
        score_format
        and score_format.kind in _UNBOUNDED_SCORE_KINDS
        and schema.is_binary
        and len(score_format.columns) == 2
    ):
        text += " on the difference between the two scores"
    return text if schema.threshold_is_explicit else f"{text} (the default)"


def describe_score(schema: InputSchema) -> str:
    """Describe the quantity that is compared with the threshold."""
    score_format = schema.score_format
    class_name = schema.class_names[schema.positive_class_index]
    quoted_name = formatting.format_quoted(formatting.truncate(class_name, 30))
    if score_format is None or score_format.kind not in _UNBOUNDED_SCORE_KINDS:
        return f"its probability of {quoted_name}"
    noun = "logit" if score_format.kind == "logit" else "score"
    if len(score_format.columns) == 2:
        return f"its {noun} for {quoted_name} minus its {noun} for the other class"
    if score_format.columns == (schema.positive_class_index,):
        return f"its {noun}"
    return f"minus its {noun}"
