"""Findings about classes that are never or rarely predicted."""

from functools import partial

import numpy as np

from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.diagnostics.headline import MIN_CLASS_ROWS
from evalreport.findings.thresholds import THRESHOLD_CODES, is_tradeoff_intended
from evalreport.stats.interval_methods import compute_clopper_pearson
from evalreport.utils import formatting
from evalreport.utils.arrays import ALPHA
from evalreport.utils.types import Array

# Tuned: a failing class's recall, its upper confidence bound, and that bound's distance from
# the overall recall.
_MAX_FAILING_RECALL = 0.5
_MAX_FAILING_UPPER_BOUND = 0.6
_MIN_RECALL_GAP = 0.2
_MAX_UNLEARNED_AUC = 0.65
"""The upper bound of a class's AUC below which the model has not learned the class (tuned)."""


def check_unpredicted_classes(context: FindingContext, *, only_unlearned: bool) -> str | None:
    """Report the classes that occur but are never predicted, largest first.

    The Bayes classifier also never predicts a class that is never the most probable one. With
    `only_unlearned`, the classes for which that is a plausible cause are omitted.
    """
    schema = context.results.schema
    support = context.results.metric_values.get_support(schema)
    predicted_counts = context.get_per_class("tp") + context.get_per_class("fp")
    is_reported = (support > 0) & (predicted_counts == 0)
    if only_unlearned:
        is_reported &= _find_unlearned_classes(context)
    classes = np.flatnonzero(is_reported)
    if not len(classes):
        return None
    names = context.format_class_names(
        classes[np.argsort(-support[classes], kind="stable")],
        lambda index: formatting.format_quantity(support[index], schema.task.item_noun),
    )
    condition = "" if schema.threshold is None else f" at a threshold of {schema.threshold:g}"
    advice = (
        "Check the label encoding, and that the training data covers every class."
        if only_unlearned
        else "If that recall matters, use class weights or per-class thresholds."
    )
    return f"The model never predicts {names}{condition}. {advice}"


def _find_unlearned_classes(context: FindingContext) -> Array:
    """Return a mask of the classes whose AUC is near 0.5 or, with no AUC, that are not rare.

    Classes with fewer than `MIN_CLASS_ROWS` effective units are excluded.
    """
    results = context.results
    is_unlearned = np.ones(results.schema.n_classes, dtype=bool)
    is_unlearned[results.metric_values.rare_classes] = False
    if (bounds := results.uncertainty.by_class.get("roc_auc")) is not None:
        low, high = bounds
        is_near_chance = (low <= 0.5) & (high < _MAX_UNLEARNED_AUC)
        is_unlearned = np.where(np.isnan(low), is_unlearned, is_near_chance)
    return is_unlearned & (context.class_sizes >= MIN_CLASS_ROWS)


def check_low_recall_classes(context: FindingContext) -> str | None:
    """Report the predicted classes whose recall is significantly below the overall recall.

    The recall must be below `_MAX_FAILING_RECALL`, and its upper bound below both
    `_MAX_FAILING_UPPER_BOUND` and the overall recall minus `_MIN_RECALL_GAP`. Return None if
    `is_tradeoff_intended`.
    """
    results = context.results
    if is_tradeoff_intended(results):
        return None
    recall = context.get_per_class("recall")
    key = results.schema.task.micro_recall_key
    overall_recall = results.metric_values.values.get(key, 0)
    upper_bounds = results.uncertainty.by_class["recall"][1]
    if results.schema.sampling_unit_noun == "row":
        bonferroni_alpha = ALPHA / results.schema.n_classes
        upper_bounds = compute_clopper_pearson(recall, context.class_sizes, bonferroni_alpha)[1]
    is_predicted = context.get_per_class("tp") + context.get_per_class("fp") > 0
    limit = min(overall_recall - _MIN_RECALL_GAP, _MAX_FAILING_UPPER_BOUND)
    classes = np.flatnonzero(is_predicted & (recall < _MAX_FAILING_RECALL) & (upper_bounds < limit))
    if not len(classes):
        return None
    names = context.format_class_names(
        classes[np.argsort(recall[classes], kind="stable")],
        lambda index: context.format_number(recall[index]),
        max_count=2,
    )
    return (
        f"{results.get_metric_title(key)} is {context.format_number(overall_recall)}, but recall "
        f"is low for {names}. If that matters, add training data or use class weights."
    )


COMMON_RULES = (
    FindingRule(
        "never_predicted",
        partial(check_unpredicted_classes, only_unlearned=True),
        rank=100,
        suppressed_by=THRESHOLD_CODES,
    ),
    FindingRule(
        "never_predicted",
        partial(check_unpredicted_classes, only_unlearned=False),
        rank=101,
        suppressed_by=THRESHOLD_CODES,
        severity="info",
    ),
    FindingRule(
        "failing_class",
        check_low_recall_classes,
        rank=110,
        suppressed_by=THRESHOLD_CODES,
        severity="info",
    ),
)
