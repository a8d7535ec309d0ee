"""Computes the sufficient statistics of all rows, and of each slice and fold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import pandas as pd

from evalreport.aggregation.aggregator import TaskAggregator, get_aggregator
from evalreport.aggregation.blocks import BucketSizes
from evalreport.aggregation.bucket_histogram import BucketHistogram
from evalreport.aggregation.counts import Mergeable, OutcomeCounts, merge_optional
from evalreport.aggregation.groups import GroupStatistics, factorize_groups
from evalreport.aggregation.id_checksum import IdChecksum
from evalreport.aggregation.mistakes import Mistake
from evalreport.aggregation.ranking import RankingPlan, Rankings, compute_exact_rankings
from evalreport.aggregation.ranking_influence import GroupRankings, RankingInfluenceCollector
from evalreport.aggregation.rows import RowData, build_record, has_row_scores
from evalreport.aggregation.score_sums import ScoreChunk, ScoreSums
from evalreport.aggregation.scored_events import (
    EventHistograms,
    ScoredEvents,
    merge_event_histograms,
)
from evalreport.aggregation.sensitive_features import FeatureStatistics, summarize_features
from evalreport.aggregation.sketch import Sketch
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.schema.batch import (
    Batch,
    SliceColumn,
    SliceValue,
    concatenate_batches,
    take_rows,
)
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.means import Mean
from evalreport.utils import limits
from evalreport.utils.arrays import split_indices_by_group
from evalreport.utils.parallel import Result, parallel_map, run_concurrently, split_rows_for_cache
from evalreport.utils.types import Array
from evalreport.validation.decision_options import apply_decision_options
from evalreport.validation.slices import SliceBinning

SliceKey = tuple[str, SliceValue]
# Tuned: concurrent stages need their memory at once, so above this they run in sequence.
_MAX_CONCURRENT_OUTCOMES = 2_000_000


@dataclass(frozen=True)
class SufficientStatistics:
    """Sufficient statistics of some rows. Those of `summarize_batch` can be merged."""

    counts: OutcomeCounts
    score_sums: ScoreSums | None = None
    rankings: Rankings | None = None
    groups: GroupStatistics | None = None
    group_rankings: GroupRankings | None = None
    rows: RowData | None = None
    """The rows themselves: kept by a one-shot call, and wherever a named metric needs them."""
    compute_sample_statistics: "Callable[[], SufficientStatistics] | None" = None
    """Lazily computes the statistics of a sample of scored items, for their intervals."""

    sketch: Sketch | None = None
    """The binned scores of a stream. `finalize` converts them to `rankings`."""
    deferred_rows: tuple[Batch, ...] = ()
    """The input of `groups`, while it is unknown whether a stream's ids repeat."""
    row_summary: Mergeable | None = None
    """From `TaskAggregator.summarize_stream_rows`, where a stream did not keep `rows`."""
    event_histograms: EventHistograms = field(default_factory=dict)
    """The scored events of a slice, where a stream did not keep `rows`."""
    sensitive_features: dict[str, FeatureStatistics] = field(default_factory=dict)

    def merge(self, other: "SufficientStatistics") -> "SufficientStatistics":
        """Return the statistics of the rows of both. Neither may be finalized."""
        return SufficientStatistics(
            self.counts.merge(other.counts),
            self.score_sums and other.score_sums and self.score_sums.merge(other.score_sums),
            groups=self.groups and other.groups and self.groups.merge(other.groups),
            sketch=self.sketch and other.sketch and self.sketch.merge(other.sketch),
            deferred_rows=self.deferred_rows + other.deferred_rows,
            row_summary=merge_optional(self.row_summary, other.row_summary),
            event_histograms=merge_event_histograms(self.event_histograms, other.event_histograms),
            sensitive_features={
                name: feature.merge(other.sensitive_features[name])
                for name, feature in self.sensitive_features.items()
            },
        )

    def finalize(self, schema: InputSchema, plan: RankingPlan) -> "SufficientStatistics":
        """Rank the binned scores, and keep groups only if `schema.grouped_by` is set."""
        groups = self.groups if schema.grouped_by else None
        if schema.grouped_by and self.deferred_rows:
            rows = concatenate_batches(self.deferred_rows)
            groups = get_aggregator(schema.task).summarize_groups(
                rows, factorize_groups(rows.groups), schema, rows.metric_terms
            )
        rankings = self.sketch.compute_rankings(plan) if self.sketch else None
        return SufficientStatistics(
            self.counts,
            self.score_sums,
            rankings,
            groups,
            row_summary=self.row_summary,
            event_histograms=self.event_histograms,
            sensitive_features={
                name: feature if schema.grouped_by else feature.drop_clusters()
                for name, feature in self.sensitive_features.items()
            },
        )

    def drop_scores(self) -> "SufficientStatistics":
        """Return the statistics without the score sums and rankings."""
        return SufficientStatistics(
            self.counts,
            groups=self.groups,
            rows=self.rows,
            sensitive_features=self.sensitive_features,
        )

    @property
    def means(self) -> dict[str, Mean]:
        """The means of outcomes and of scores, by metric key."""
        return self.counts.means | (self.score_sums.means if self.score_sums else {})


@dataclass(frozen=True)
class BucketStatistics:
    """The sizes and the sufficient statistics of the buckets that `UnitKeys` assigns rows to."""

    sizes: BucketSizes
    by_bucket: dict[int, SufficientStatistics]
    """Of the buckets that have rows, with no sketch and no pixel scores."""
    scores: BucketHistogram | None
    """Of the positive class's scores, if the task is binary."""

    def merge(self, other: "BucketStatistics") -> "BucketStatistics":
        """Return the statistics of the rows of both."""
        by_bucket = self.by_bucket | other.by_bucket
        for bucket in self.by_bucket.keys() & other.by_bucket.keys():
            by_bucket[bucket] = self.by_bucket[bucket].merge(other.by_bucket[bucket])
        scores = self.scores and other.scores and self.scores.merge(other.scores)
        return BucketStatistics(self.sizes.merge(other.sizes), by_bucket, scores)


@dataclass(frozen=True)
class AggregatedData:
    """What an evaluation keeps of its input. Of the score matrix, that is at most a sample."""

    schema: InputSchema
    overall: SufficientStatistics
    slices: dict[SliceKey, SufficientStatistics]
    binnings: dict[str, SliceBinning]
    mistakes: tuple[Mistake, ...] = ()
    has_ids: bool = False
    record: Batch | None = None
    """The rows with one score each. None for a stream that kept no rows."""
    binned_threshold_table: ThresholdTable | None = None
    """From a binary stream: its bins, in place of the threshold table that the rows would give."""
    ignored_count: int = 0
    """The number of rows or pixels that were dropped because of `ignore_label`."""
    folds: dict[SliceKey, SufficientStatistics] = field(default_factory=dict)
    id_checksum: IdChecksum | None = None
    """Set only by a stream with ids that kept no rows."""
    buckets: BucketStatistics | None = None
    """Set only by a stream with ids or groups that kept no rows."""
    gate_slices: dict[SliceKey, SufficientStatistics] = field(default_factory=dict)
    """Of `Batch.gate_slices`. An output may name only the values that `SliceBinning` allows."""
    events: ScoredEvents = field(default_factory=dict)
    """The scored events of `overall.rows`. Empty unless those have scores and slices."""
    sensitive_binnings: dict[str, SliceBinning] = field(default_factory=dict)
    """For each sensitive feature, which values an output may name."""

    @property
    def threshold_table(self) -> ThresholdTable | None:
        """The threshold table of a binary task, from its rows or else its bins. Otherwise None."""
        rows = self.overall.rows
        if rows is None or not has_row_scores(rows.record, self.schema):
            return self.binned_threshold_table
        return rows.threshold_table

    def drop_scores(self, reason: str) -> "AggregatedData":
        """Return the data without anything derived from scores, and record `reason`.

        The record, the mistakes and `has_ids` are reset too.
        """
        return AggregatedData(
            replace(self.schema, score_format=None, scores_excluded_reason=reason),
            self.overall.drop_scores(),
            _drop_slice_scores(self.slices),
            self.binnings,
            ignored_count=self.ignored_count,
            folds=_drop_slice_scores(self.folds),
            id_checksum=self.id_checksum,
            buckets=self.buckets,
            gate_slices=_drop_slice_scores(self.gate_slices),
            sensitive_binnings=self.sensitive_binnings,
        )

    def drop_degenerate_threshold(self) -> "AggregatedData":
        """Discard the predictions if a provisional threshold predicts only one class.

        Scores that all lie on one side of 0, such as a biomarker's, were not meant to be
        thresholded there.
        """
        if (
            not self.schema.threshold_is_provisional
            or self.overall.counts.compute_confusion_counts(self.schema).predicted.all()
        ):
            return self
        schema = replace(self.schema, has_predictions=False, threshold=None)
        return replace(self, schema=schema, mistakes=())


def _drop_slice_scores(
    slices: dict[SliceKey, SufficientStatistics],
) -> dict[SliceKey, SufficientStatistics]:
    """Apply `SufficientStatistics.drop_scores` to each slice."""
    return {key: statistics.drop_scores() for key, statistics in slices.items()}


def get_rows(statistics: SufficientStatistics, schema: InputSchema) -> RowData:
    """Return the kept rows or, if there are none, one weighted row per confusion cell."""
    return statistics.rows or RowData.from_confusion_cells(statistics.counts.confusion, schema)


def compute_statistics(
    batch: Batch,
    schema: InputSchema,
    plan: RankingPlan,
    terms: dict[str, Array] | None = None,
    aggregator: TaskAggregator | None = None,
) -> SufficientStatistics:
    """Return the statistics of `batch` with exact rankings, which cannot be merged.

    If `terms` is given, it receives each row's term in every mean of the scores, and the rows'
    jackknife deltas for `plan.paired_averages`. `aggregator` defaults to that of `schema.task`.
    Without per-class scores, there are no rankings.
    """
    aggregator = aggregator or get_aggregator(schema.task)
    scored_rows = batch.get_scored_rows()
    if scored_rows is None or scored_rows.scores is None or not schema.scored_classes:
        return compute_mergeable_statistics(batch, schema, terms, aggregator=aggregator)
    scores = scored_rows.scores
    item_sample = aggregator.sample_scored_items(batch, schema) if plan.keeps_detail else None
    compute_sample_statistics = None
    if item_sample is not None:
        compute_sample_statistics = partial(
            compute_statistics,
            item_sample,
            schema,
            replace(plan, paired_averages=()),
            aggregator=aggregator.item_aggregator,
        )
    factorized_groups = group_collector = row_collector = None
    if batch.groups is not None and scored_rows is batch and plan.keeps_detail:
        factorized_groups = factorize_groups(batch.groups)
        group_indices, _ = factorized_groups
        group_collector = RankingInfluenceCollector.create_for_groups(
            plan, batch, schema, group_indices
        )
    if terms is not None and scored_rows is batch:
        row_collector = RankingInfluenceCollector.create_for_paired_tests(plan, batch, schema)
    observers = [collector for collector in (row_collector, group_collector) if collector]
    rankings, statistics = run_concurrently(
        lambda: compute_exact_rankings(scored_rows, scores, schema, plan, observers),
        lambda: compute_mergeable_statistics(
            batch, schema, terms, scored_rows, factorized_groups, aggregator
        ),
        limit_concurrent_job_size(scored_rows, scores.values.size),
    )
    if terms is not None and row_collector:
        terms |= row_collector.compute_jackknife_deltas()
    return replace(
        statistics,
        rankings=rankings,
        group_rankings=group_collector.summarize_groups() if group_collector else None,
        compute_sample_statistics=compute_sample_statistics,
    )


def limit_concurrent_job_size(batch: Batch, job_size: int) -> int:
    """Return `job_size`, or 0 (no thread) if `batch` has over `_MAX_CONCURRENT_OUTCOMES` values.

    Only the stored values of `batch.outcomes` are counted.
    """
    return job_size if batch.outcomes.stored_value_count <= _MAX_CONCURRENT_OUTCOMES else 0


def compute_mergeable_statistics(
    batch: Batch,
    schema: InputSchema,
    terms: dict[str, Array] | None = None,
    scored_rows: Batch | None = None,
    factorized_groups: tuple[Array, Array] | None = None,
    aggregator: TaskAggregator | None = None,
) -> SufficientStatistics:
    """Return the counts, score sums and group statistics of `batch`, without ranking its scores.

    `terms` and `aggregator` are as in `compute_statistics`. `scored_rows` and `factorized_groups`
    are computed from `batch` unless the caller already has them.
    """
    aggregator = aggregator or get_aggregator(schema.task)
    scored_rows = scored_rows or batch.get_scored_rows()
    if terms is None and batch.groups is not None and scored_rows is batch:
        terms = {}
    score_sums = _sum_scores(scored_rows, schema, terms)
    groups = None
    if batch.groups is not None:
        factorized_groups = factorized_groups or factorize_groups(batch.groups)
        groups = aggregator.summarize_groups(batch, factorized_groups, schema, terms or {})
    return SufficientStatistics(
        aggregator.count_outcomes(batch, schema),
        score_sums,
        groups=groups,
        sensitive_features=summarize_features(batch, schema),
    )


def _sum_scores(
    scored_rows: Batch | None, schema: InputSchema, terms: dict[str, Array] | None
) -> ScoreSums | None:
    """Sum the scores in parallel chunks, and fill `terms` if given. Return None with no scores."""
    if scored_rows is None or scored_rows.scores is None:
        return None
    scores = scored_rows.scores
    chunks = [
        ScoreChunk(scored_rows, scores, rows, schema, terms)
        for rows in split_rows_for_cache(*scores.values.shape)
    ]
    sum_chunk = get_aggregator(schema.task).sum_score_chunk
    return reduce(ScoreSums.merge, parallel_map(sum_chunk, chunks, scores.values.size))


def summarize_batch(batch: Batch, schema: InputSchema, *, is_slice: bool) -> SufficientStatistics:
    """Return the mergeable statistics of a stream's batch, with its scores binned.

    If `batch.groups` is set and `schema.grouped_by` is not, the groups are ids that may be unique.
    Their rows are kept in `deferred_rows`, which takes less memory than a group for each.
    With `is_slice`, the scores get fewer bins, and the scored events are binned too.
    """
    aggregator = get_aggregator(schema.task)
    scored_rows = batch.get_scored_rows()
    if batch.groups is None or schema.grouped_by:
        statistics = compute_mergeable_statistics(batch, schema, scored_rows=scored_rows)
    else:
        terms: dict[str, Array] = {}
        score_sums = _sum_scores(scored_rows, schema, terms if scored_rows is batch else None)
        outcomes = aggregator.compact_outcomes(batch, schema)
        rows = Batch(outcomes, weights=batch.weights, groups=batch.groups, metric_terms=terms)
        counts = aggregator.count_outcomes(batch, schema)
        statistics = SufficientStatistics(
            counts,
            score_sums,
            deferred_rows=(rows,),
            sensitive_features=summarize_features(batch, schema),
        )
    row_summary = aggregator.summarize_stream_rows(batch, schema, is_slice=is_slice)
    histograms = bin_scored_events(batch, schema) if is_slice else {}
    statistics = replace(statistics, row_summary=row_summary, event_histograms=histograms)
    if scored_rows is None or scored_rows.scores is None or not schema.scored_classes:
        return statistics
    sketch = Sketch.from_batch(scored_rows, scored_rows.scores, schema, is_slice=is_slice)
    return replace(statistics, sketch=sketch)


def _extract_scored_events(batch: Batch, schema: InputSchema) -> ScoredEvents:
    """Return the task's scored events of `batch`, or none if its rows have no scores."""
    if batch.scores is None:
        return {}
    return get_aggregator(schema.task).extract_scored_events(batch, schema)


def bin_scored_events(batch: Batch, schema: InputSchema) -> EventHistograms:
    """Return the mergeable histogram of each scored event of `batch`."""
    events = _extract_scored_events(batch, schema)
    return {event: table.to_histogram() for event, table in events.items()}


def map_slices(batch: Batch, function: Callable[[Batch], Result]) -> dict[SliceKey, Result]:
    """Apply `function` to the rows of each non-empty slice of `batch.slices`."""
    rows = replace(batch, ids=None, slices=None, gate_slices=None, input_indices=None)
    score_column_count = 1 if batch.scores is None else batch.scores.values.shape[1]
    results: dict[SliceKey, Result] = {}
    for name, column in (batch.slices or {}).items():
        indices_by_code = split_indices_by_group(column.codes, len(column.values))
        indices_by_slice = {
            (name, value): indices
            for value, indices in zip(column.values, indices_by_code, strict=True)
            if len(indices)
        }
        # The job size follows the mean slice, since small slices mostly hold the GIL.
        job_size = 4 * len(batch) * score_column_count // len(indices_by_slice)
        column_results = parallel_map(
            lambda indices: function(take_rows(rows, indices)),
            list(indices_by_slice.values()),
            job_size,
        )
        results.update(zip(indices_by_slice, column_results, strict=True))
    return results


def aggregate_batch(
    batch: Batch,
    schema: InputSchema,
    binnings: dict[str, SliceBinning],
    plan: RankingPlan,
    *,
    streamed: bool = False,
) -> AggregatedData:
    """Reduce `batch` to the statistics of all rows, and of each slice and fold.

    `plan` applies to the slices; the overall statistics always use `plan.with_detail()`.
    If `streamed`, the result has no `record`.
    """
    # A stream needs the terms only for block sums, or for the variance within classes.
    needs_terms = not streamed or any(
        option is not None for option in (batch.ids, batch.groups, schema.prevalence)
    )
    terms: dict[str, Array] | None = {} if needs_terms and batch.scores is not None else None
    batch, schema = apply_decision_options(batch, schema)

    def collect_rows() -> tuple[RowData, tuple[Mistake, ...]]:
        """Build the record, and find the most confident mistakes."""
        record = build_record(batch, schema, all_scores=plan.keeps_scores)
        # `compute_statistics` is still filling `terms` on another thread.
        rows = RowData(replace(record, metric_terms=terms), schema)
        if plan.needs_full_table and has_row_scores(record, schema):
            _ = rows.threshold_table  # Caches it, concurrently with the ranking.
        return rows, get_aggregator(schema.task).find_mistakes(batch, schema, streamed=streamed)

    def summarize_slice(rows: Batch) -> SufficientStatistics:
        """Return the statistics of one slice, with its rows if `plan` keeps them."""
        statistics = compute_statistics(rows, schema, plan)
        if not plan.keeps_rows:
            return statistics
        record = build_record(rows, schema, all_scores=plan.keeps_scores)
        return replace(statistics, rows=RowData(record, schema))

    overall, collected = run_concurrently(
        lambda: compute_statistics(batch, schema, plan.with_detail(), terms),
        collect_rows,
        limit_concurrent_job_size(batch, len(batch)),
    )
    row_data, mistakes = collected
    return AggregatedData(
        schema,
        replace(overall, rows=row_data),
        map_slices(batch, summarize_slice),
        binnings,
        mistakes,
        has_ids=batch.ids is not None,
        record=None if streamed else row_data.record,
        ignored_count=batch.ignored_count,
        folds=map_slices(replace(batch, slices=_encode_fold_slices(batch)), summarize_slice),
        gate_slices=map_slices(replace(batch, slices=batch.gate_slices), summarize_slice),
        events=_extract_scored_events(batch, schema) if batch.slices else {},
    )


def _encode_fold_slices(batch: Batch) -> dict[str, SliceColumn]:
    """Return `batch.folds` as the slice column "fold".

    The result is empty with no folds, or with more than `limits.MAX_DISPLAYED_FOLDS`.
    """
    if batch.folds is None:
        return {}
    codes, fold_names = pd.factorize(batch.folds, sort=True)
    if len(fold_names) > limits.MAX_DISPLAYED_FOLDS:
        return {}
    return {"fold": SliceColumn(tuple(fold_names.tolist()), codes)}
