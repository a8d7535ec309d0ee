"""Builds the `Comparison` of two evaluations, live or stored."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evalreport.comparison.aspects import evaluate_aspects
from evalreport.comparison.block_pairing import BlockComparison
from evalreport.comparison.comparability import (
    build_class_index_map,
    describe_class_share_difference,
    describe_label_order,
    get_incomparability_reason,
    ignores_class_shares,
    widen_intervals_for_groups,
)
from evalreport.comparison.degradations import (
    find_degraded_classes,
    find_degraded_slices,
)
from evalreport.comparison.equivalence import compute_detectable_difference
from evalreport.comparison.metric_changes import MetricComparator, Pairing
from evalreport.comparison.paired_subsets import SubsetComparison
from evalreport.comparison.pairing import NotPairedError, RowMismatchError, align_baseline_rows
from evalreport.comparison.test_set import find_test_set_difference, get_test_set
from evalreport.diagnostics.thresholds import describe_threshold
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.task_metrics import get_task_metrics
from evalreport.results.comparison import Comparison
from evalreport.results.curves import Curve
from evalreport.results.report import Evaluation, Results
from evalreport.utils import formatting
from evalreport.utils.types import FloatArray
from evalreport.variance.sample import Sample


class ComparisonWithGains(NamedTuple):
    """A comparison, and the per-unit data that is not stored with it."""

    comparison: Comparison
    unit_gains: FloatArray | None
    """See `PairedComparison.unit_gains`. None unless both models' predictions are paired."""
    paired: SubsetComparison | None
    """None unless the rows are paired."""


def compare_evaluations(candidate: Evaluation, baseline: Evaluation) -> Comparison:
    """Compare two evaluations. Only the built-in metrics get paired tests."""
    metric_set = get_task_metrics(candidate.results.schema.task).metric_set
    return compare_with_gains(candidate, baseline, metric_set, None).comparison


def compare_with_gains(
    candidate: Evaluation,
    baseline: Evaluation,
    metric_set: MetricSet,
    units: Sample | None,
    equivalence_margin: float | None = None,
) -> ComparisonWithGains:
    """Compare the metrics, classes and slices of two evaluations, and compute each unit's gain.

    Parameters
    ----------
    candidate, baseline : Evaluation
        The tests are paired if both have the same rows, or block sums of the same units.
    metric_set : MetricSet
        The metric definitions. A metric that it lacks is compared unpaired.
    units : Sample or None
        The candidate's sampling units. If None, they are computed from its rows.
    equivalence_margin : float, optional
        The smallest difference in the primary metric that matters.
    """
    results = widen_intervals_for_groups(baseline.results, candidate.results)
    baseline_results = widen_intervals_for_groups(candidate.results, baseline.results)
    pairing, test_set_difference = _pair_evaluations(candidate, baseline, units)
    paired = pairing.rows
    comparator = MetricComparator(
        results, baseline_results, pairing, metric_set, equivalence_margin
    )
    changes = comparator.compare_all_metrics()

    primary_key = results.primary_metric
    incomparability = get_incomparability_reason(primary_key, results, baseline_results, metric_set)
    warnings = []
    if incomparability:
        title = results.get_metric_title(primary_key)
        warnings.append(f"{title} cannot be compared, because {incomparability}.")
    if pairing.unpaired_reason and not test_set_difference:
        warnings.append(describe_label_order(results, baseline_results) or "")

    both_have_predictions = (
        results.schema.has_predictions and baseline_results.schema.has_predictions
    )
    gains = paired.unit_gains if paired and both_have_predictions else None
    degraded_slices = find_degraded_slices(
        replace(candidate, results=results),
        baseline_results,
        paired,
        changes,
        metric_set,
        comparator.error_inflation,
    )

    share_difference = None
    if test_set_difference:
        share_difference = describe_class_share_difference(results, baseline_results)
    shares_differ = share_difference is not None
    aspects = evaluate_aspects(
        results,
        baseline_results,
        changes,
        comparator.compute_difference_influence,
        metric_set,
        class_shares_differ=shares_differ,
    )
    is_share_independent = shares_differ and bool(aspects)
    if shares_differ and (results.headline.primary_is_explicit or equivalence_margin is not None):
        is_share_independent = ignores_class_shares(
            primary_key, results, baseline_results, metric_set
        )

    detectable_difference = None
    portable_key = results.metric_values.catalog.to_portable_key(primary_key, results.schema)
    if primary_change := changes.get(portable_key):
        margin = comparator.compute_margin(portable_key, primary_change.baseline)
        detectable_difference = compute_detectable_difference(primary_change, margin)

    baseline_run = baseline_results.run
    comparison = Comparison(
        baseline_name=baseline_results.title or (baseline_run.name if baseline_run else None),
        changes=changes,
        unpaired_reason=pairing.unpaired_reason,
        test_set_warning=" ".join(filter(None, warnings)) or None,
        newly_correct_count=None if gains is None else int(np.count_nonzero(gains > 0)),
        newly_wrong_count=None if gains is None else int(np.count_nonzero(gains < 0)),
        degraded_classes=find_degraded_classes(results, changes),
        degraded_slices=degraded_slices,
        curves=_get_baseline_curves(results, baseline_results),
        micro_average_curve=baseline_results.curves.micro_average,
        baseline_run=baseline_run,
        aspects=aspects,
        class_share_difference=share_difference,
        baseline_threshold_text=describe_threshold(baseline_results.schema),
        test_set_difference=test_set_difference,
        has_share_independent_verdict=is_share_independent,
        is_paired_by_blocks=paired is None and pairing.blocks is not None,
        equivalence_margin=equivalence_margin,
        detectable_difference=detectable_difference,
    )
    return ComparisonWithGains(comparison, gains, paired)


def _pair_evaluations(
    candidate: Evaluation, baseline: Evaluation, units: Sample | None
) -> tuple[Pairing, str | None]:
    """Return the pairing of two evaluations, and how their test sets differ if they do."""
    record, schema = candidate.record, candidate.results.schema
    difference = find_test_set_difference(
        get_test_set(candidate.results, record), get_test_set(baseline.results, baseline.record)
    )
    blocks = block_reason = None
    try:
        blocks = BlockComparison(candidate.results, baseline.results)
    except NotPairedError as error:
        block_reason = str(error)
    try:
        baseline_record = align_baseline_rows(candidate.results, record, baseline)
    except NotPairedError as error:
        if difference and isinstance(error, RowMismatchError) and error.row_count:
            quantity = formatting.format_quantity(error.row_count, schema.task.unit_noun)
            difference += f" ({quantity} changed)"
        if record is not None and baseline.record is not None:
            # Rows that cannot be matched by position rule out blocks by index, but not by group.
            if blocks is None or blocks.block_key == "index":
                return Pairing(None, None, str(error)), difference
        elif candidate.results.block_sums is None or baseline.results.block_sums is None:
            return Pairing(None, None, str(error)), difference
        return Pairing(None, blocks, block_reason), difference
    assert record is not None
    units = units or Sample.from_record(record, schema)
    rows = SubsetComparison(record, units, baseline_record, baseline.results.schema)
    return Pairing(rows, blocks, None), difference


def _get_baseline_curves(candidate: Results, baseline: Results) -> dict[int, Curve]:
    """Return the baseline's curves by the candidate's class index, if there are two classes."""
    if not candidate.schema.is_binary:
        return {}
    class_index_map = build_class_index_map(candidate.schema, baseline.schema).tolist()
    return {
        class_index: baseline.curves.by_class[baseline_index]
        for class_index, baseline_index in enumerate(class_index_map)
        if baseline_index in baseline.curves.by_class
    }
