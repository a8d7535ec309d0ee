"""Findings about how the labels were encoded, ordered or ignored."""

import itertools

import numpy as np

from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.utils import formatting
from evalreport.utils.arrays import ALPHA, safe_divide
from evalreport.validation.labels import normalize_label_text

_MAX_PERMUTED_CLASSES = 8
"""The largest number of classes for which every permutation is tried."""
_MIN_DISTANCE_REDUCTION = 0.2
"""The fraction of the ordinal error that another class order must remove (tuned)."""


def check_ignored_class(context: FindingContext) -> str | None:
    """Report that at most one class remains after the ignored label is removed.

    Return None if no item was ignored.
    """
    results = context.results
    present_classes = np.flatnonzero(context.get_per_class("support"))
    if not results.ignored_count or len(present_classes) > 1:
        return None
    label = results.schema.ignore_label
    ignored_items = formatting.format_quantity(results.ignored_count, results.schema.task.item_noun)
    return (
        f"ignore_label={label!r} excluded {ignored_items}, and all that remain are "
        f"{context.format_class_names(present_classes)}. If {label!r} is a class, such as the "
        "foreground, do not ignore it, and give it the same value in the predictions."
    )


def check_disjoint_labels(context: FindingContext) -> str | None:
    """Report that the predicted and the true labels have no class in common.

    Return None for a binary evaluation, or if no class is predicted.
    """
    if context.results.schema.is_binary or context.get_per_class("tp").any():
        return None
    is_present = context.get_per_class("support") > 0
    is_predicted = context.get_per_class("fp") > 0
    if not is_predicted.any() or (is_present & is_predicted).any():
        return None
    return (
        f"The model predicts only {context.format_class_names(np.flatnonzero(is_predicted))}, "
        "which y does not contain. Check that y and y_pred use the same label encoding."
    )


def check_alphabetical_order(context: FindingContext) -> str | None:
    """Report ordinal string labels in alphabetical order whose errors suggest another order.

    Strings are sorted alphabetically by default, as in a classifier's classes_ attribute. This
    finds the permutation that minimizes the ordinal distance of the errors, and tests the reduction
    with a z-test, Bonferroni-corrected for all orders up to reversal. It needs 3 to
    `_MAX_PERMUTED_CLASSES` classes, and a relative reduction above `_MIN_DISTANCE_REDUCTION`.
    """
    results = context.results
    schema = results.schema
    labels = list(schema.labels)
    class_count = schema.n_classes
    is_alphabetical = isinstance(labels[0], str) and labels == sorted(labels)
    if not (schema.is_ordinal and is_alphabetical and 3 <= class_count <= _MAX_PERMUTED_CLASSES):
        return None
    support = context.get_per_class("support")
    off_diagonal = 1 - np.eye(class_count)
    errors = results.confusion.to_dense(list(range(class_count)), class_count) * off_diagonal
    errors *= results.independent_unit_count / support.sum()
    # Frequent classes receive more errors in any order, so that expectation is subtracted.
    expected_shares = safe_divide(off_diagonal * support, (support.sum() - support)[:, None], 0)
    excess_errors = errors - errors.sum(axis=1, keepdims=True) * expected_shares
    from evalreport.stats.inference import compute_two_sided_p_value  # It imports SciPy.

    # Each row holds the rank of each class. Row 0 is the current order.
    rankings = np.array(list(itertools.permutations(range(class_count))))
    distances = np.abs(rankings[:, :, None] - rankings[:, None, :])
    best_index = int((distances * excess_errors).sum(axis=(1, 2)).argmin())
    reduction = distances[0] - distances[best_index]
    standard_error = np.sqrt((errors * reduction**2).sum())
    z_score = safe_divide((excess_errors * reduction).sum(), standard_error, 0)
    is_large = (errors * reduction).sum() > _MIN_DISTANCE_REDUCTION * (errors * distances[0]).sum()
    if not is_large or compute_two_sided_p_value(z_score) * len(rankings) / 2 > ALPHA:
        return None
    order = " < ".join(
        formatting.truncate(schema.class_names[index], 20)
        for index in rankings[best_index].argsort()
    )
    return (
        f"The ordinal classes are in alphabetical order, but the errors suggest {order}, or its "
        "reverse. A wrong order invalidates quadratic kappa and MAE: pass the true order as "
        "labels=, and name the score columns."
    )


def check_similar_labels(context: FindingContext) -> str | None:
    """Report the first two labels that are equal after text normalization."""
    labels = context.results.schema.labels
    first_index_by_text: dict[str, int] = {}
    for index, label in enumerate(labels):
        first_index = first_index_by_text.setdefault(normalize_label_text(label), index)
        if first_index != index:
            return (
                f"{formatting.format_quoted(labels[first_index])} and "
                f"{formatting.format_quoted(label)} differ only in letter case, spaces or "
                "trailing zeros, and count as two classes. Normalize the labels."
            )
    return None


def check_missing_positive_class(context: FindingContext) -> str | None:
    """Report a binary evaluation whose positive class is unknown."""
    schema = context.results.schema
    if not schema.is_binary or schema.pos_label_index is not None:
        return None
    return (
        f"Neither of {context.format_class_names(np.arange(2))} is known to be the positive "
        "class. Set pos_label= to get precision, recall and thresholds."
    )


LABELS_DIFFER = FindingRule("labels_differ", check_disjoint_labels, rank=20)
NO_POSITIVE_CLASS = FindingRule(
    "no_positive_class", check_missing_positive_class, rank=220, severity="info"
)
COMMON_RULES = (
    FindingRule("ignored_class", check_ignored_class, rank=10, needs_predictions=False),
    FindingRule("alphabetical_order", check_alphabetical_order, rank=40),
    FindingRule("similar_labels", check_similar_labels, rank=150, needs_predictions=False),
)
