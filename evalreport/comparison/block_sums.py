"""Computes the block sums of influence values that a report stores for paired comparisons."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from evalreport.aggregation.blocks import (
    BUCKET_COUNT,
    MIN_BLOCK_CLUSTERS,
    MIN_BLOCK_ROWS,
    BucketSizes,
    UnitKeys,
    join_buckets,
)
from evalreport.aggregation.id_checksum import hash_ids
from evalreport.aggregation.statistics import AggregatedData, BucketStatistics
from evalreport.comparison.stream_influence import compute_stream_influences
from evalreport.comparison.task_comparison import get_task_comparison
from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.block_sums import BlockKey, BlockSums, MetricBlockSums
from evalreport.results.test_set import compute_digest
from evalreport.results.verdict import Headline
from evalreport.schema.batch import Batch, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import Influence
from evalreport.stats.sampling_design import ClusterDesign
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.aligned import AlignedModel, align_single
from evalreport.variance.sample import Sample

MAX_METRIC_COUNT = 50
"""Keeps the sums under 100 KB of JSON. The metrics of the verdict come first."""
_SIGNIFICANT_DIGITS = 6
_MIN_DEGREES_OF_FREEDOM = 2


def compute_block_sums(
    aggregated: AggregatedData,
    sample: Sample,
    metric_values: MetricValues,
    headline: Headline,
    request: ReportRequest,
) -> BlockSums | None:
    """Return the block sums of the verdict's metrics and of those that `request` names.

    Parameters
    ----------
    aggregated : AggregatedData
        The evaluation's rows.
    sample : Sample
        Its sampling units.
    metric_values : MetricValues
    headline : Headline
    request : ReportRequest
        Its metric definitions and gates.

    Returns
    -------
    BlockSums or None
        None if the test set is too small, or if it is a stream with neither ids nor groups.
    """
    keys = _select_keys(aggregated.schema, metric_values, headline, request)[:MAX_METRIC_COUNT]
    if aggregated.buckets is not None:
        return _sum_stream_by_block(aggregated.buckets, sample, request.metric_set, keys)
    if aggregated.overall.rows is None:
        return None
    record = aggregated.overall.rows.record
    unit_keys = UnitKeys.from_batch(record, aggregated.schema, aggregated.overall.rows.id_hashes)
    if unit_keys.kind == "index" and aggregated.record is None:
        return None  # The row order of a stream is arbitrary.
    return _sum_by_block(record, unit_keys, sample, request.metric_set, keys)


def compute_row_block_sums(
    record: Batch, schema: InputSchema, metric_set: MetricSet, keys: Sequence[str]
) -> BlockSums | None:
    """Return the block sums of the metrics `keys` from the stored rows of a report.

    Return None if `record` has too few units to form blocks.
    """
    unit_keys = UnitKeys.from_batch(record, schema)
    return _sum_by_block(record, unit_keys, Sample.from_record(record, schema), metric_set, keys)


def _sum_by_block(
    record: Batch, unit_keys: UnitKeys, sample: Sample, metric_set: MetricSet, keys: Sequence[str]
) -> BlockSums | None:
    """Return the block sums of the metrics with the portable `keys`, or None if rows are few."""
    sizes = BucketSizes.from_keys(unit_keys, record.weights)
    buckets = unit_keys.compute_buckets()
    group_buckets = None
    if sample.state.groups is not None:
        group_buckets = np.empty(len(sample.state.groups.keys), dtype=np.intp)
        group_buckets[sample.rows.groups] = buckets
    block_by_bucket = _join_buckets(sizes, group_buckets, sample)
    if block_by_bucket is None:
        return None
    model = _group_by_block(record, block_by_bucket.take(buckets), sample, metric_set)
    influences = {key: metric_set.compute_influence(key, model) for key in keys}
    metrics = _summarize_influences(influences, sample, metric_set)
    return BlockSums(unit_keys.kind, _compute_block_digest(sizes, block_by_bucket), metrics)


def _sum_stream_by_block(
    buckets: BucketStatistics, sample: Sample, metric_set: MetricSet, keys: Sequence[str]
) -> BlockSums | None:
    """Return the block sums of a stream that kept no rows, or None if its units are few."""
    schema, groups = sample.schema, sample.state.groups
    kind: BlockKey = "id" if schema.grouped_by in (None, "ids") else "group"
    group_buckets = None
    if groups is not None:
        # A stream's repeated ids become groups whose keys are the hashes already.
        hashes = groups.keys.view(np.uint64) if kind == "id" else hash_ids(groups.keys)
        group_buckets = UnitKeys(kind, hashes).compute_buckets()
    block_by_bucket = _join_buckets(buckets.sizes, group_buckets, sample)
    if block_by_bucket is None:
        return None
    influences = compute_stream_influences(buckets, block_by_bucket, sample, metric_set, keys)
    metrics = _summarize_influences(influences, sample, metric_set)
    return BlockSums(kind, _compute_block_digest(buckets.sizes, block_by_bucket), metrics)


def _summarize_influences(
    influences: Mapping[str, Influence | None], sample: Sample, metric_set: MetricSet
) -> dict[str, MetricBlockSums]:
    """Return what a report stores of the blocks' `influences`, for those that are defined.

    A metric with fewer than `_MIN_DEGREES_OF_FREEDOM` degrees of freedom is omitted.
    """
    metrics = {}
    for key, influence in influences.items():
        if influence is None or not np.isfinite(sums := influence.expand_values()).all():
            continue
        degrees_of_freedom = min(
            len(sums) - 1, sample.effective_size - 1, influence.degrees_of_freedom or np.inf
        )
        if degrees_of_freedom >= _MIN_DEGREES_OF_FREEDOM:
            padding = _compute_padding(key, sample, metric_set)
            metrics[key] = MetricBlockSums(
                _round_sums(sums - sums.mean()), float(degrees_of_freedom), padding
            )
    return metrics


def _compute_block_digest(sizes: BucketSizes, block_by_bucket: Array) -> str:
    """Return a digest that is equal for two reports if their blocks hold the same units."""
    return compute_digest([sizes.key_sum, sizes.row_counts.tolist(), block_by_bucket.tolist()])


def _select_keys(
    schema: InputSchema, metric_values: MetricValues, headline: Headline, request: ReportRequest
) -> list[str]:
    """Return the portable keys of the defined metrics to store, most important first."""
    keys = [
        headline.keys[0],
        *get_task_comparison(schema.task).get_decision_keys(schema),
        *get_task_comparison(schema.task).get_score_aspects(schema.is_binary),
        *(gate.key for gate in request.gates),
        *request.requested_keys,
        *headline.keys,
    ]
    return list(
        dict.fromkeys(
            metric_values.catalog.to_portable_key(key, schema)
            for key in keys
            if np.isfinite(metric_values.get_value(key, schema))
        )
    )


def _join_buckets(sizes: BucketSizes, group_buckets: Array | None, sample: Sample) -> Array | None:
    """Return the block index of each bucket, given each group's, or None if units are few."""
    groups = sample.state.groups
    if groups is None or group_buckets is None:
        # A unit of a cluster design, such as an image, is itself a group of many items.
        is_cluster = isinstance(sample.design, ClusterDesign)
        min_rows = MIN_BLOCK_CLUSTERS if is_cluster else MIN_BLOCK_ROWS
        return join_buckets(sizes.row_counts, None, min_rows)
    group_counts = np.bincount(group_buckets[groups.weight > 0], minlength=BUCKET_COUNT)
    return join_buckets(sizes.row_counts, group_counts, MIN_BLOCK_ROWS)


def _group_by_block(
    record: Batch, block_indices: Array, sample: Sample, metric_set: MetricSet
) -> AlignedModel:
    """Return the model with the blocks as its groups, for which every metric has an influence."""
    record = replace(
        record,
        groups=block_indices,
        ids=None,
        slices=None,
        gate_slices=None,
        sensitive_features=None,
    )
    if any(metric.description.is_approximate for metric in metric_set.named.values()):
        # A user's metric pools the groups in order of appearance, which must not follow the input.
        record = take_rows(record, np.argsort(block_indices, kind="stable"))
        return align_single(record, sample.schema)
    return align_single(record, sample.schema, sample.state.rows)


def _compute_padding(key: str, sample: Sample, metric_set: MetricSet) -> float:
    """Return how far one more row could move the metric `key`, or 0 if it is not of counts."""
    if class_key := metric_set.catalog.find_class_key(key, sample.schema):
        ratio = metric_set.columns[class_key.column].ratio
        if ratio is None:
            return 0.0
        unit_count = sample.count_model.count_rate_units(ratio)[class_key.class_index]
        return float(ratio.max_row_increment / np.fmax(unit_count, ratio.max_row_increment))
    formula = metric_set.metrics[key].formula
    return 0.0 if formula is None else sample.count_model.compute_paired_padding(formula)


def _round_sums(sums: FloatArray) -> FloatArray:
    """Round each of `sums` to `_SIGNIFICANT_DIGITS` digits, which halves their size in JSON."""
    return np.array([float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in sums.tolist()])
