"""Findings about the decision threshold of a binary evaluation."""

import numpy as np

from evalreport.comparison.verdict import get_metric_change
from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.diagnostics.thresholds import LOWEST_COST, is_threshold_chosen
from evalreport.findings.baseline import MIN_DEGRADATION
from evalreport.findings.scores import check_prediction_agreement
from evalreport.results.report import Results

THRESHOLD_CODES = ("poor_threshold", "costly_threshold")
"""The findings that explain a low recall, and so replace the findings about it."""
_MAX_COST_RATIO = 0.95
"""The fraction of the current cost that another threshold must stay below (tuned)."""


def is_tradeoff_intended(results: Results) -> bool:
    """Return whether costs or a chosen threshold set the trade-off between two classes."""
    schema, points = results.schema, results.thresholds
    if schema.is_binary and schema.costs is not None:
        return True
    return points is not None and is_threshold_chosen(schema, points)


def check_poor_threshold(context: FindingContext) -> str | None:
    """Report a default threshold that gives one class a low recall although the AUC is good.

    The recall must be below 0.5, and the AUC significantly above 0.5. Return None if
    `is_tradeoff_intended`, if the predictions disagree with the scores, or if the AUC is worse than
    the baseline's by at least `MIN_DEGRADATION`.
    """
    results = context.results
    schema = results.schema
    points = results.thresholds
    auc_interval = results.get_interval("roc_auc")
    if points is None or auc_interval is None or auc_interval[0] <= 0.5:
        return None
    if is_tradeoff_intended(results) or check_prediction_agreement(context):
        return None
    change = get_metric_change("roc_auc", results)
    if change and change.verdict == "worse" and change.difference <= -MIN_DEGRADATION:
        return None  # No threshold compensates for a degraded ranking.
    recall = context.get_per_class("recall")
    support = context.get_per_class("support")
    sensitivity = points.tp / support[schema.positive_class_index]
    specificity = 1 - points.fp / support[1 - schema.positive_class_index]
    # The equal error rate point has little selection bias, unlike the maximum of a metric.
    balanced_index = int(np.abs(sensitivity - specificity).argmin())
    attainable_recall = min(sensitivity[balanced_index], specificity[balanced_index])
    worst_class = int(recall.argmin())
    upper_bound = results.uncertainty.by_class["recall"][1, worst_class]
    if not (recall[worst_class] < 0.5 and upper_bound < attainable_recall):
        return None
    positive_index = schema.positive_class_index
    return (
        f"The default threshold gives recall {context.format_number(recall[positive_index])} and "
        f"specificity {context.format_number(recall[1 - positive_index])}. A threshold of "
        f"{points.thresholds[balanced_index]:g} gives "
        f"{context.format_number(sensitivity[balanced_index])} and "
        f"{context.format_number(specificity[balanced_index])}. Choose threshold= on validation "
        "data, or set costs=."
    )


def check_costly_threshold(context: FindingContext) -> str | None:
    """Report a threshold with a significantly lower cost than the current predictions.

    The minimum over many thresholds is biased downwards, so it must lie below the whole confidence
    interval of the current cost. It must also be below `_MAX_COST_RATIO` times that cost.
    """
    results = context.results
    points = results.thresholds
    interval = results.get_interval("cost")
    if points is None or points.costs is None or interval is None:
        return None
    best_index = points.index_by_objective.get(LOWEST_COST)
    if best_index is None:
        return None
    current_cost = results.metric_values.values["cost"]
    best_cost = points.costs[best_index]
    if best_cost >= min(interval[0], _MAX_COST_RATIO * current_cost):
        return None
    predicts_all_negative = points.tp[best_index] + points.fp[best_index] == 0
    alternative = (
        "Predicting all negative"
        if predicts_all_negative
        else f"A threshold of {points.thresholds[best_index]:g}"
    )
    advice = (
        "No threshold does better, so check costs= or improve the model."
        if predicts_all_negative
        else "Confirm it on other data, then set threshold=."
    )
    return (
        f"{alternative} would cost {context.format_number(best_cost)} per row, against "
        f"{context.format_number(current_cost)} now. {advice}"
    )


COMMON_RULES = (
    FindingRule("costly_threshold", check_costly_threshold, rank=60),
    FindingRule("poor_threshold", check_poor_threshold, rank=70, severity="info"),
)
