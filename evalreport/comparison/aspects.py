"""Tests the aspects that a verdict is based on: decisions, ranking and probabilities."""

from collections.abc import Callable, Mapping

import numpy as np

from evalreport.comparison.comparability import ignores_class_shares
from evalreport.comparison.task_comparison import get_task_comparison
from evalreport.metrics.metric_set import MetricSet
from evalreport.results.comparison import DECISIONS_ASPECT, Aspect, MetricChange
from evalreport.results.report import Results
from evalreport.stats.inference import compute_per_test_alpha
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import FloatArray


def evaluate_aspects(
    candidate: Results,
    baseline: Results,
    changes: Mapping[str, MetricChange],
    compute_influence: Callable[[str], FloatArray | None],
    metric_set: MetricSet,
    *,
    class_shares_differ: bool,
) -> tuple[Aspect, ...]:
    """Return the verdict on each testable aspect, corrected for multiple comparisons.

    `compute_influence` maps a metric key to the units' influence on its difference, if paired. If
    `class_shares_differ`, metrics that depend on the class shares are left out. If there are score
    aspects, a default threshold can exclude the decision metrics.
    """

    def is_testable(key: str) -> bool:
        """Return whether the metric `key` has a p-value that the verdict may use."""
        if class_shares_differ and not ignores_class_shares(key, candidate, baseline, metric_set):
            return False
        return key in changes and changes[key].p_value is not None

    task = get_task_comparison(candidate.schema.task)
    score_aspects = task.get_score_aspects(candidate.schema.is_binary and baseline.schema.is_binary)
    names_by_key = {key: name for key, name in score_aspects.items() if is_testable(key)}

    eligible_keys = (
        ("balanced_accuracy",) if class_shares_differ else task.get_decision_keys(candidate.schema)
    )
    decision_keys = [key for key in eligible_keys if is_testable(key)]
    decision_verdicts = {changes[key].verdict for key in decision_keys}
    if not names_by_key or _are_thresholds_comparable(candidate, baseline, decision_verdicts):
        names_by_key = dict.fromkeys(decision_keys, DECISIONS_ASPECT) | names_by_key

    adjusted_alpha = compute_per_test_alpha(
        _compute_correlations(list(names_by_key), compute_influence)
    )
    aspects = []
    for key, name in names_by_key.items():
        verdict = changes[key].verdict
        # Equivalence needs no correction, since the verdict claims it only if every aspect has it.
        if verdict != "equivalent" and (changes[key].p_value or 0) >= adjusted_alpha:
            verdict = "unclear"
        aspects.append(Aspect(name, key, verdict))
    return tuple(aspects)


def _are_thresholds_comparable(
    candidate: Results, baseline: Results, decision_verdicts: set[str]
) -> bool:
    """Return whether metrics of the thresholded predictions should count in the verdict.

    A default threshold is untuned, so beating it shows nothing. If only one model uses it, the
    decisions count only where the other model is worse in every decision metric.
    """
    candidate_uses_default = candidate.schema.has_default_threshold
    if candidate_uses_default == baseline.schema.has_default_threshold:
        return not candidate_uses_default
    return decision_verdicts == {"better" if candidate_uses_default else "worse"}


def _compute_correlations(
    keys: list[str], compute_influence: Callable[[str], FloatArray | None]
) -> FloatArray:
    """Return the correlation matrix of the differences in the metrics `keys`.

    An unknown correlation is set to 0, which makes the multiplicity correction conservative.
    """
    correlations = np.eye(len(keys))
    if len(keys) < 2:
        return correlations
    influences_by_index = {}
    for index, key in enumerate(keys):
        influence = compute_influence(key)
        if influence is not None and np.isfinite(influence).all():
            influences_by_index[index] = influence - influence.mean()
    if influences_by_index:
        indices = list(influences_by_index)
        influences = np.array(list(influences_by_index.values()))
        products = np.einsum("iu,ju->ij", influences, influences)
        norms = np.sqrt(products.diagonal())
        correlations[np.ix_(indices, indices)] = safe_divide(products, np.outer(norms, norms), 0)
        np.fill_diagonal(correlations, 1)
    return correlations
