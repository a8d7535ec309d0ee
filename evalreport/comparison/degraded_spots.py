"""Searches the slice columns for rules whose primary metric is worse than in a paired baseline."""

from dataclasses import replace

import numpy as np

from evalreport.aggregation.statistics import AggregatedData
from evalreport.comparison.degradations import compute_degradation_p_value, is_threshold_shift
from evalreport.comparison.paired_subsets import SubsetComparison
from evalreport.diagnostics.search_targets import build_change_target
from evalreport.diagnostics.task_diagnostics import get_task_diagnostics
from evalreport.diagnostics.weak_spots.selection import select_spots
from evalreport.metrics.base import Metric
from evalreport.metrics.metric_set import MetricSet
from evalreport.results.comparison import Degradation
from evalreport.results.report import Results
from evalreport.utils import formatting
from evalreport.utils.types import FloatArray

_CONFIRMATION_ALPHA = 0.01
"""Tuned: the level at which the primary metric must confirm a rule that the search found."""


def add_degraded_spots(
    results: Results, aggregated: AggregatedData, paired: SubsetComparison, metric_set: MetricSet
) -> Results:
    """Add each degraded spot to the weak spots, and to the comparison's degraded slices.

    A spot needs a p-value below `_CONFIRMATION_ALPHA` in the primary metric. `results` is unchanged
    if it lacks rows, weak spots or that metric's change, or if `is_threshold_shift` holds.
    """
    rows, comparison, weak_spots = aggregated.overall.rows, results.comparison, results.weak_spots
    if rows is None or comparison is None or weak_spots is None:
        return results
    key = results.primary_metric
    overall = comparison.changes.get(metric_set.catalog.to_portable_key(key, results.schema))
    if overall is None or is_threshold_shift(comparison.changes, overall):
        return results
    if (gains := _compute_gains(results, paired, metric_set)) is None:
        return results
    strata = get_task_diagnostics(results.schema.task).get_strata(rows)
    target = build_change_target(rows, gains, strata)
    title = results.get_metric_title(key)
    spots, degradations = [], {}
    for spot, subset in select_spots(
        [target], rows.record.slices or {}, aggregated.binnings, len(gains)
    ):
        test = paired.compare_subset(subset, key, metric_set)
        p_value = compute_degradation_p_value(results, test, overall, len(subset) / len(gains))
        if not (spot.is_finding and p_value < _CONFIRMATION_ALPHA):
            continue
        complement = paired.compare_subset(
            np.delete(np.arange(len(gains)), subset), key, metric_set
        )
        difference, low, high = map(float, test[:3])
        spots.append(
            replace(
                spot,
                metric_title=f"the change in {formatting.to_sentence_case(title)}",
                value=difference,
                complement_value=float(complement.difference),
            )
        )
        degradations[spot.rule] = Degradation(spot.rule, title, difference, low, high)
    degradations |= {degradation.name: degradation for degradation in comparison.degraded_slices}
    largest_first = sorted(degradations.values(), key=lambda item: -abs(item.difference))
    return replace(
        results,
        weak_spots=replace(weak_spots, spots=(*weak_spots.spots, *spots)),
        comparison=replace(comparison, degraded_slices=tuple(largest_first)),
    )


def _compute_gains(
    results: Results, paired: SubsetComparison, metric_set: MetricSet
) -> FloatArray | None:
    """Return each unit's gain in the per-unit quantity that is closest to the primary metric.

    That is its own loss, the Brier score for another metric of the scores, or else the unit score.
    """
    primary_metric = metric_set.get_definition(results.primary_metric)
    if isinstance(primary_metric, Metric):
        gains = paired.compute_loss_reductions(primary_metric)
        if gains is not None:
            return gains
    if primary_metric.needs == "scores":
        return paired.compute_loss_reductions(metric_set.metrics["brier"])
    return paired.unit_gains
