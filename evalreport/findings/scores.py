"""Findings about scores that were excluded, rounded, reversed or unrelated to the predictions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from evalreport.aggregation.score_sums import MAX_LOG_LOSS
from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import formatting
from evalreport.utils.types import Array

# Tuned: the fractions from which a problem is reported.
_MIN_SATURATED_LOSS_SHARE = 0.1
_MIN_THRESHOLD_MISMATCH_SHARE = 0.02
_MIN_CONTRARY_SHARE = 0.75
_MIN_ARGMAX_MISMATCH_SHARE = 0.01
_MULTICLASS_AUC_MARGIN = 0.7
"""The fraction by which a per-class AUC interval is widened for multiple comparisons (tuned)."""


def check_excluded_scores(context: FindingContext) -> str | None:
    """Report why the scores were excluded from the evaluation."""
    reason = context.results.schema.scores_excluded_reason
    if not reason:
        return None
    return f"The scores were excluded, because their format is ambiguous. {reason}"


def check_saturated_scores(
    context: FindingContext, count_loss_terms: Callable[[FindingContext], int]
) -> str | None:
    """Report wrong probabilities of exactly 0 or 1 that cause a large part of the log loss.

    That part is at least `_MIN_SATURATED_LOSS_SHARE`. `count_loss_terms` returns the number of
    terms that log loss averages.
    """
    saturated_count = context.score_sums.saturated_error_count
    log_loss = context.score_sums.means.get("log_loss")
    if not saturated_count or log_loss is None:
        return None
    min_loss = _MIN_SATURATED_LOSS_SHARE * log_loss.value * count_loss_terms(context)
    if saturated_count * MAX_LOG_LOSS < min_loss:
        return None
    items = formatting.format_quantity(saturated_count, context.results.schema.task.item_noun)
    return (
        f"In {items} a wrong prediction has a probability of exactly 0 or 1, which inflates log "
        "loss. If the probabilities were rounded, as in bfloat16, pass the logits with "
        'score_kind="logit". Otherwise recalibrate the model.'
    )


def make_saturation_rule(count_loss_terms: Callable[[FindingContext], int]) -> FindingRule:
    """Build the "saturated_scores" rule from the number of terms that log loss averages."""
    check = partial(check_saturated_scores, count_loss_terms=count_loss_terms)
    return FindingRule("saturated_scores", check, rank=170)


def check_reversed_ranking(context: FindingContext) -> str | None:
    """Report the classes whose ROC AUC is significantly below 0.5.

    A binary evaluation tests only the positive class. Otherwise the intervals are widened by
    `_MULTICLASS_AUC_MARGIN`.
    """
    schema = context.results.schema
    intervals = context.results.uncertainty.by_class.get("roc_auc")
    if intervals is None:
        return None
    auc = context.get_per_class("roc_auc")
    upper_bounds = intervals[1]
    if schema.is_binary:
        classes = np.flatnonzero(upper_bounds < 0.5)
        classes = classes[classes == schema.positive_class_index]
    else:
        margins = (upper_bounds - auc) * _MULTICLASS_AUC_MARGIN
        classes = np.flatnonzero(upper_bounds + margins < 0.5)
        classes = classes[np.argsort(auc[classes])]
    if not len(classes):
        return None
    names = context.format_class_names(
        classes, lambda index: f"AUC {context.format_number(auc[index])}"
    )
    return (
        f"The scores rank {names} worse than chance. Check the order of the score columns, "
        "labels= and pos_label=."
    )


def check_prediction_agreement(context: FindingContext) -> str | None:
    """Report predictions that no threshold or argmax of the scores reproduces.

    A mismatch share up to `_MIN_THRESHOLD_MISMATCH_SHARE` (binary) or `_MIN_ARGMAX_MISMATCH_SHARE`
    is not reported.
    """
    counts = context.score_sums.agreement
    schema = context.results.schema
    if counts is None:
        return None
    if schema.has_binary_scores:
        mismatch = _describe_threshold_mismatch(counts, schema)
    else:
        mismatch = _describe_argmax_mismatch(counts, schema)
    if mismatch is None:
        return None
    return (
        f"{mismatch}. The confusion matrix uses y_pred and the curves use the scores: check that "
        "both come from the same model and row order."
    )


def check_unexplained_disagreement(context: FindingContext) -> str | None:
    """Report a disagreement, unless costs or ordinal classes justify another decision rule."""
    schema = context.results.schema
    if schema.costs is not None or schema.is_ordinal:
        return None
    return check_prediction_agreement(context)


def _describe_threshold_mismatch(counts: Array, schema: InputSchema) -> str | None:
    """Describe a mismatch from the negative and positive prediction counts of each score bin.

    Return None unless the best threshold's mismatches exceed `_MIN_THRESHOLD_MISMATCH_SHARE` of the
    rarer prediction, or over `_MIN_CONTRARY_SHARE` of the predictions have a probability below
    0.25.
    """
    negatives, positives = counts.reshape(-1, 2).T
    # Any single threshold is valid. The bin that contains it is not counted as a mismatch.
    mismatch_count = (positives.cumsum() - positives + negatives.sum() - negatives.cumsum()).min()
    if mismatch_count > _MIN_THRESHOLD_MISMATCH_SHARE * min(negatives.sum(), positives.sum()):
        return (
            "No threshold on the scores reproduces y_pred: at least "
            f"{formatting.format_quantity(mismatch_count, schema.task.item_noun)} would differ"
        )
    quarter = len(positives) // 4
    contrary_count = negatives[-quarter:].sum() + positives[:quarter].sum()
    has_probabilities = schema.score_format and schema.score_format.is_probabilistic
    if has_probabilities and contrary_count > _MIN_CONTRARY_SHARE * counts.sum():
        return (
            f"In {formatting.format_percent(contrary_count / counts.sum())} of "
            f"{schema.task.item_noun}s the predicted class has a probability below 0.25"
        )
    return None


def _describe_argmax_mismatch(counts: Array, schema: InputSchema) -> str | None:
    """Describe a mismatch from the counts of predictions that are and are not the argmax.

    Return None if at most `_MIN_ARGMAX_MISMATCH_SHARE` of the predictions are not the argmax.
    """
    if counts[1] <= _MIN_ARGMAX_MISMATCH_SHARE * counts.sum():
        return None
    return (
        f"In {formatting.format_percent(counts[1] / counts.sum())} of {schema.task.item_noun}s "
        "the predicted class does not have the top score"
    )


COMMON_RULES = (
    FindingRule("scores_left_out", check_excluded_scores, rank=30),
    FindingRule("worse_than_chance", check_reversed_ranking, rank=50, needs_predictions=False),
    FindingRule("predictions_disagree", check_unexplained_disagreement, rank=140),
    FindingRule("predictions_disagree", check_prediction_agreement, rank=141, severity="info"),
)
