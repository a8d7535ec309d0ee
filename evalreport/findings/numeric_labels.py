"""The finding that a classification's labels look like measurements."""

import numpy as np

from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.utils import formatting

# Tuned: measurements have many distinct values, and are seldom predicted exactly.
_MIN_CLASS_COUNT = 20
_MAX_ACCURACY = 0.3
# Tuned: a wrong prediction is then near the truth, or else almost no value repeats or matches.
_MIN_RANK_CORRELATION = 0.6
_MAX_COINCIDENT_ACCURACY = 0.02


def check_numeric_labels(context: FindingContext) -> str | None:
    """Report many numeric labels whose errors behave like those of a regression model.

    It needs at least `_MIN_CLASS_COUNT` classes and an accuracy of at most `_MAX_ACCURACY`.
    Evaluations with ordinal classes or with scores are skipped.
    """
    results = context.results
    schema, confusion = results.schema, results.confusion
    accuracy = results.metric_values.values.get("accuracy", 1)
    if schema.n_classes < _MIN_CLASS_COUNT or accuracy > _MAX_ACCURACY:
        return None
    if isinstance(schema.labels[0], str) or schema.is_ordinal or schema.scored_classes:
        return None
    labels = np.array(schema.labels, dtype=np.float64)
    ranks = labels.argsort().argsort()
    is_wrong = confusion.truth != confusion.predicted
    if np.count_nonzero(is_wrong) < _MIN_CLASS_COUNT:
        return None
    covariance = np.cov(
        ranks[confusion.truth[is_wrong]],
        ranks[confusion.predicted[is_wrong]],
        aweights=confusion.weight_sum[is_wrong],
        ddof=0,
    )
    is_correlated = covariance[0, 1] > _MIN_RANK_CORRELATION * np.sqrt(covariance.diagonal().prod())
    is_sparse = 2 * schema.n_classes > results.unit_count and np.ptp(labels) > schema.n_classes
    if not is_correlated and not (is_sparse and accuracy < _MAX_COINCIDENT_ACCURACY):
        return None
    return (
        f"The labels are {formatting.format_count(schema.n_classes)} distinct numbers that look "
        'like measurements, but each was treated as a class. Set task="regression" to evaluate '
        "the size of the errors."
    )


NUMERIC_LABELS = FindingRule("numeric_labels", check_numeric_labels, rank=5)
