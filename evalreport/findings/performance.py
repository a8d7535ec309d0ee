"""Findings about the overall performance of the predictions."""

from functools import partial

import numpy as np

from evalreport.comparison.constant_verdict import find_significant_auc_key
from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.diagnostics.headline import get_default_primary_metric
from evalreport.findings.thresholds import THRESHOLD_CODES, is_tradeoff_intended
from evalreport.stats.interval_methods import compute_clopper_pearson
from evalreport.utils import formatting
from evalreport.utils.arrays import compute_dot_product, safe_divide

_TOLERANCE = 1e-12
_MAX_NEGLIGIBLE_SKILL = 0.25
"""The fraction of the gap from the constant predictor to a perfect value (tuned)."""
# Tuned: a result suggests label leakage at this fraction of the constant predictor's errors.
_MAX_LEAKAGE_ERROR_RATIO = 2e-4
_MIN_SEPARATED_UNITS = 1000
# Tuned: a dominant pair's share of the errors, and the level of its confidence bound.
_MIN_DOMINANT_SHARE = 0.2
_DOMINANCE_ALPHA = 0.002


def check_leakage(context: FindingContext, min_unit_count: int, min_class_size: int) -> str | None:
    """Report a result with almost no errors, or perfectly separated scores, on enough data.

    It needs `min_unit_count` units and two classes of at least `min_class_size` units. Separated
    scores count only in a binary evaluation of at least `_MIN_SEPARATED_UNITS` units.
    """
    results = context.results
    large_class_count = np.count_nonzero(context.class_sizes >= min_class_size)
    if results.unit_count < min_unit_count or large_class_count < 2:
        return None
    error_count = context.get_per_class("fn").sum() + context.get_per_class("fp").sum()
    support = context.get_per_class("support")
    negatives = context.get_per_class("fp") + context.get_per_class("tn")
    constant_error_count = np.minimum(support, negatives).sum()
    is_separated = (
        results.schema.is_binary
        and results.metric_values.values.get("roc_auc") == 1
        and results.unit_count >= _MIN_SEPARATED_UNITS
    )
    if not error_count:
        observation = "The model makes no errors"
    elif is_separated:
        observation = "The scores separate the classes perfectly"
    elif error_count <= _MAX_LEAKAGE_ERROR_RATIO * constant_error_count:
        observation = "The model makes almost no errors"
    else:
        return None
    units = formatting.format_quantity(results.unit_count, results.schema.task.unit_noun)
    return (
        f"{observation} in {units}, which suggests leakage. Check for features derived from the "
        "label, and for test data in the training set."
    )


def make_leakage_rule(min_unit_count: int = 200, min_class_size: int = 20) -> FindingRule:
    """Build the "too_perfect" rule, which needs two classes of at least min_class_size units.

    The defaults are tuned for units that are single rows.
    """
    check = partial(check_leakage, min_unit_count=min_unit_count, min_class_size=min_class_size)
    return FindingRule("too_perfect", check, rank=90, needs_predictions=False)


def check_constant_predictor_margin(context: FindingContext, *, needs_evidence: bool) -> str | None:
    """Report a model that is not significantly better than the best constant predictor.

    With `needs_evidence`, report it only if neither a small sample nor the decision rule explains
    that: the interval excludes a useful margin, and the scores do not rank better than chance.
    Return None if the model closes over half of the gap to a perfect value, or if there are costs
    or ordinal classes and the primary metric is not "cost".
    """
    results = context.results
    is_cost = results.primary_metric == "cost"
    if (results.schema.costs or results.schema.is_ordinal) and not is_cost:
        return None  # With costs or ordinal classes, a low accuracy may be intended.
    key = "cost" if is_cost else get_default_primary_metric(results.metric_values, results.schema)
    value = results.metric_values.values.get(key)
    constant_value = results.headline.constant_predictor_values.get(key)
    present_class_count = np.count_nonzero(context.get_per_class("support"))
    if value is None or constant_value is None or present_class_count < 2:
        return None
    direction, perfect_value = (-1, 0) if is_cost else (1, 1)
    margin = direction * (value - constant_value)
    max_margin = direction * (perfect_value - constant_value)
    interval = results.get_interval(key) or (value, value)
    low, high = sorted(direction * (bound - constant_value) for bound in interval)
    if low > _TOLERANCE or margin > max_margin / 2:
        return None
    if find_significant_auc_key(results):
        if needs_evidence or (is_tradeoff_intended(results) and not is_cost):
            return None
        advice = "The scores rank better than chance, so tune the decision rule."
    elif margin <= _TOLERANCE or high <= _MAX_NEGLIGIBLE_SKILL * max_margin:
        advice = "Check that the predictions align with y, and that the features are informative."
    elif needs_evidence:
        return None
    else:
        advice = "Evaluate on more data to tell them apart."
    return (
        f"{results.get_metric_title(key)} is {context.format_number(value)}, "
        f"{'not significantly' if margin > _TOLERANCE else 'no'} better than the best constant "
        f"predictor's {context.format_number(constant_value)}. {advice}"
    )


def check_dominant_confusion(context: FindingContext, *, every_unit_has_errors: bool) -> str | None:
    """Report a pair of classes whose confusion is a significantly large share of all errors.

    At least three classes must occur. The sample size is the number of independent units, times the
    error rate unless `every_unit_has_errors`.
    """
    results = context.results
    confusion = results.confusion
    support = context.get_per_class("support")
    present_class_count = np.count_nonzero(support)
    largest_cells = confusion.find_largest_errors(1)
    if present_class_count < 3 or not len(largest_cells):
        return None
    pair = [int(confusion.truth[largest_cells[0]]), int(confusion.predicted[largest_cells[0]])]
    pair_matrix = confusion.to_dense(pair, results.schema.n_classes)
    error_count = float(context.get_per_class("fn").sum())
    error_share = (pair_matrix[0, 1] + pair_matrix[1, 0]) / error_count
    # The pair's expected share if errors were distributed by class size, or uniformly.
    prevalences = support[pair] / support.sum()
    expected_share = max(
        compute_dot_product(prevalences, safe_divide(prevalences[::-1], 1 - prevalences, 0)),
        prevalences.sum() / (present_class_count - 1),
    )
    # Errors within a group or an image are correlated, so only independent units count.
    sample_size = results.independent_unit_count
    if not every_unit_has_errors:
        sample_size *= error_count / support.sum()
    lower_bound = compute_clopper_pearson(min(error_share, 1), sample_size, _DOMINANCE_ALPHA)[0]
    if lower_bound < max(_MIN_DOMINANT_SHARE, min(2 * expected_share, (1 + expected_share) / 2)):
        return None
    return (
        f"Confusing {context.format_class_name(pair[0])} with {context.format_class_name(pair[1])} "
        f"accounts for {formatting.format_percent(error_share)} of all errors. Check their labels, "
        "or add data or features that separate them."
    )


def make_confusion_rule(*, every_unit_has_errors: bool = False) -> FindingRule:
    """Build the "dominant_confusion" rule.

    Its sample size is the number of independent units with an error: all of them if
    every_unit_has_errors is true, and else their number times the error rate.
    """
    check = partial(check_dominant_confusion, every_unit_has_errors=every_unit_has_errors)
    return FindingRule("dominant_confusion", check, rank=160, severity="info")


def check_undefined_terms(context: FindingContext, *, averages_absent_classes: bool) -> str | None:
    """Report the undefined per-class rates that the averages count as 0.

    A class that is neither true nor predicted is included only if `averages_absent_classes`.
    """
    is_averaged = context.get_per_class("support") + context.get_per_class("fp") > 0
    is_averaged |= averages_absent_classes
    descriptions = []
    for rate in ("precision", "recall", "specificity"):
        classes = np.flatnonzero(is_averaged & np.isnan(context.get_per_class(rate)))
        if len(classes):
            descriptions.append(f"{rate} of {context.format_class_names(classes, max_count=2)}")
    if not descriptions:
        return None
    return (
        f"Averages over classes count undefined values (0/0) as 0: {'; '.join(descriptions)}. "
        "Read the per-class metrics instead."
    )


def make_undefined_terms_rule(*, averages_absent_classes: bool = False) -> FindingRule:
    """Build the "undefined_terms" rule.

    `averages_absent_classes` says that averages include classes that are neither true nor
    predicted.
    """
    check = partial(check_undefined_terms, averages_absent_classes=averages_absent_classes)
    return FindingRule("undefined_terms", check, rank=210, severity="info")


COMMON_RULES = (
    FindingRule(
        "no_better_than_trivial",
        partial(check_constant_predictor_margin, needs_evidence=True),
        rank=80,
        suppressed_by=THRESHOLD_CODES,
    ),
    FindingRule(
        "no_better_than_trivial",
        partial(check_constant_predictor_margin, needs_evidence=False),
        rank=81,
        suppressed_by=THRESHOLD_CODES,
        severity="info",
    ),
)
