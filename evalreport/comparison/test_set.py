"""Fingerprints a test set, and decides whether two evaluations used the same one."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from evalreport.aggregation.aggregator import get_aggregator
from evalreport.aggregation.id_checksum import IdChecksum, compute_id_checksum
from evalreport.aggregation.statistics import AggregatedData
from evalreport.comparison.task_comparison import get_task_comparison
from evalreport.metrics.values import MetricValues
from evalreport.results.report import Results
from evalreport.results.test_set import (
    ClassFingerprint,
    DatasetFingerprint,
    IdFingerprint,
    compute_digest,
)
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import formatting
from evalreport.utils.types import Array
from evalreport.validation.labels import get_label_key

# Weights that were rounded to float32 still count as equal.
_WEIGHT_TOLERANCE = 1e-6


def compute_test_set(aggregated: AggregatedData, metric_values: MetricValues) -> DatasetFingerprint:
    """Return the fingerprint of the rows that `aggregated` summarizes."""
    schema, state = aggregated.schema, aggregated.overall
    checksum = (
        compute_id_checksum(state.rows.record, schema, state.rows.id_hashes)
        if state.rows
        else aggregated.id_checksum
    )
    task = get_task_comparison(schema.task)
    class_counts = task.count_true_class_items(state.counts, schema)
    fingerprint = _build_fingerprint(
        schema, state.counts.unit_count, metric_values, class_counts, checksum
    )
    targets = task.compute_target_checksum(state, schema)
    if targets is None:
        return fingerprint
    return replace(fingerprint, targets=_digest_checksum(targets, targets.class_sums[:0]))


def _digest_checksum(checksum: IdChecksum, label_sums: Array) -> IdFingerprint:
    """Return the digests of `checksum`, with `label_sums` as its part that covers the labels."""
    return IdFingerprint(
        compute_digest(checksum.id_sum),
        compute_digest(label_sums.tolist()),
        tuple(checksum.weight_projections.tolist()),
    )


def _have_equal_weights(candidate: IdFingerprint, baseline: IdFingerprint) -> bool:
    """Return whether both assign the same weights to their keys, up to a common factor."""
    return np.allclose(
        candidate.weight_projections, baseline.weight_projections, rtol=0, atol=_WEIGHT_TOLERANCE
    )


def get_test_set(results: Results, record: Batch | None = None) -> DatasetFingerprint:
    """Return `results.test_set`, or reconstruct it for a report of format version 1 or 2.

    Parameters
    ----------
    results : Results
        The report.
    record : Batch, optional
        Its stored rows. They supply the ids that an older report has no digest of.
    """
    if results.test_set is not None:
        return results.test_set
    schema, metric_values = results.schema, results.metric_values
    class_counts = None if schema.is_weighted else metric_values.get_support(schema)
    checksum = None
    if record is not None:
        task = get_task_comparison(schema.task)
        counts = get_aggregator(schema.task).count_outcomes(record, schema)
        class_counts = task.count_true_class_items(counts, schema)
        checksum = compute_id_checksum(record, schema)
    return _build_fingerprint(schema, results.unit_count, metric_values, class_counts, checksum)


def _build_fingerprint(
    schema: InputSchema,
    unit_count: int,
    metric_values: MetricValues,
    class_counts: Array | None,
    checksum: IdChecksum | None,
) -> DatasetFingerprint:
    """Assemble the fingerprint of the classes that occur.

    `metric_values` supplies each class's share of the weight. `class_counts` and `checksum` are
    None if unknown.
    """
    shares = get_task_comparison(schema.task).compute_true_class_shares(metric_values, schema)
    class_indices = np.flatnonzero(shares if class_counts is None else class_counts)
    ids = None
    ranks = [None] * len(class_indices)
    if checksum is not None:
        sorted_sums, inverse = np.unique(checksum.class_sums[class_indices], return_inverse=True)
        ranks = inverse.tolist()
        ids = _digest_checksum(checksum, sorted_sums if schema.has_classes else checksum.class_sums)
    classes = {
        get_label_key(schema.labels[index]): ClassFingerprint(
            schema.class_names[index],
            None if class_counts is None else round(class_counts[index]),
            float(shares[index]),
            rank,
            get_label_key(schema.aliases[index]) if index < len(schema.aliases) else None,
        )
        for index, rank in zip(class_indices.tolist(), ranks, strict=True)
    }
    return DatasetFingerprint(schema.task, unit_count, classes, ids)


def find_test_set_difference(
    candidate: DatasetFingerprint,
    baseline: DatasetFingerprint,
    baseline_name: str = "the baseline",
) -> str | None:
    """Describe how two test sets differ, or return None if they are the same.

    The same test set has equal counts and weights in each class, or equal sorted numeric
    targets. Where both sides have ids, it also has
    equal ids, each with the same label and weight. A common factor in all weights
    changes no metric, and is no difference.

    Parameters
    ----------
    candidate, baseline : DatasetFingerprint
        From `get_test_set`. The decision is symmetric.
    baseline_name : str
        What the description calls `baseline`.

    Returns
    -------
    str or None
        A clause in lower case with the counts, such as "1,400 rows here and 2,000 in the baseline".
    """
    task = candidate.task
    if task != baseline.task:
        return f"the task is {task} here and {baseline.task} in {baseline_name}"
    size_text = formatting.format_quantity(candidate.unit_count, task.unit_noun)
    if candidate.unit_count != baseline.unit_count:
        return f"{size_text} here and {baseline.unit_count:,} in {baseline_name}"
    ids, baseline_ids = candidate.ids, baseline.ids
    if ids and baseline_ids and ids.id_digest != baseline_ids.id_digest:
        return f"{size_text} on both sides, but with different ids"
    matches = _match_classes(candidate.classes, baseline.classes)
    for candidate_class, baseline_class in matches:
        count, baseline_count = candidate_class.count, baseline_class.count
        if count is not None and baseline_count is not None and count != baseline_count:
            name = formatting.format_quoted(candidate_class.name)
            quantity = formatting.format_quantity(count, task.item_noun)
            return (
                f"{size_text} on both sides, but with different true labels: {task.class_noun} "
                f"{name} has {quantity} here and {baseline_count:,} in {baseline_name}"
            )
    if ids and baseline_ids:
        same_ids = f"{size_text} with the same ids on both sides"
        if ids.class_digest != baseline_ids.class_digest or any(
            candidate_class.checksum_rank != baseline_class.checksum_rank
            for candidate_class, baseline_class in matches
        ):
            return f"{same_ids}, but with different true labels"
        if not _have_equal_weights(ids, baseline_ids):
            return f"{same_ids}, but with different weights"
    if candidate.targets and baseline.targets:
        if candidate.targets.id_digest != baseline.targets.id_digest:
            return f"{size_text} on both sides, but with different true values"
        if not _have_equal_weights(candidate.targets, baseline.targets):
            return f"{size_text} on both sides, but with different weights"
    for candidate_class, baseline_class in matches:
        if not math.isclose(
            candidate_class.weight_share, baseline_class.weight_share, rel_tol=_WEIGHT_TOLERANCE
        ):
            name = formatting.format_quoted(candidate_class.name)
            return (
                f"{size_text} on both sides, but {task.class_noun} {name} has "
                f"{100 * candidate_class.weight_share:.7g}% of the weight here and "
                f"{100 * baseline_class.weight_share:.7g}% in {baseline_name}"
            )
    return None


def _match_classes(
    candidate: Mapping[str, ClassFingerprint], baseline: Mapping[str, ClassFingerprint]
) -> list[tuple[ClassFingerprint, ClassFingerprint]]:
    """Pair the classes by label, or else by alias. An unmatched class gets an empty partner."""
    unmatched = {label: summary for label, summary in baseline.items() if label not in candidate}
    labels_by_alias = {summary.alias: label for label, summary in unmatched.items()}
    matches = []
    for label, candidate_class in candidate.items():
        baseline_class = baseline.get(label)
        alternative_label = labels_by_alias.get(label, candidate_class.alias)
        if baseline_class is None and alternative_label:
            baseline_class = unmatched.pop(alternative_label, None)
        if baseline_class is None:
            baseline_class = ClassFingerprint(candidate_class.name, 0, 0.0)
        matches.append((candidate_class, baseline_class))
    for baseline_class in unmatched.values():
        matches.append((ClassFingerprint(baseline_class.name, 0, 0.0), baseline_class))
    return matches
