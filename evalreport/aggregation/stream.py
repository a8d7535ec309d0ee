"""Accumulates statistics batch by batch, with a result that is independent of the batching."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from evalreport.aggregation.aggregator import get_aggregator
from evalreport.aggregation.bucket_statistics import summarize_buckets
from evalreport.aggregation.id_checksum import IdChecksum, compute_id_checksum, hash_ids
from evalreport.aggregation.mistakes import Mistake, merge_mistakes
from evalreport.aggregation.ranking import RankingPlan
from evalreport.aggregation.statistics import (
    AggregatedData,
    BucketStatistics,
    SliceKey,
    SufficientStatistics,
    aggregate_batch,
    bin_scored_events,
    compute_statistics,
    limit_concurrent_job_size,
    map_slices,
    summarize_batch,
)
from evalreport.schema.batch import Batch, concatenate_batches, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.parallel import run_concurrently, split_range
from evalreport.utils.types import Array
from evalreport.validation.slices import SliceBinning, apply_binnings

# Tuned: small batches are buffered, to amortize the overhead of each NumPy call.
_BUFFER_VALUES = 2_000_000
_BUFFER_BATCHES = 512
# Tuned: each score column has its own overhead, so the buffer grows with their number.
_BUFFER_ROWS = 16_000
_MAX_BUFFER_VALUES = 12_000_000
# Tuned: up to this many scores, a slice's rows take less memory than its bins.
_SLICE_BUFFER_SCORES = 2**17


@dataclass(frozen=True)
class Retention:
    """How many rows a stream keeps before it reduces them to sufficient statistics."""

    exact_score_limit: int
    """The number of scores above which the rows are reduced."""
    keeps_rows: bool = False
    """Whether an option needs all rows at once, so that there is no limit."""
    exceeds_limit: bool = False
    """Whether a first pass found more than `exact_score_limit` scores."""
    has_repeated_ids: bool | None = None
    """Whether an id occurs twice. None if no first pass has determined that."""
    gate_columns: frozenset[str] = frozenset()
    """The slice columns whose original values each keep statistics, for the gates."""


@dataclass(frozen=True)
class SliceAccumulator:
    """The rows of one slice, buffered for as long as they take less memory than their bins."""

    buffered: tuple[Batch, ...] = ()
    binned: SufficientStatistics | None = None

    def merge(self, other: "SliceAccumulator", schema: InputSchema) -> "SliceAccumulator":
        """Return the accumulator of the rows of both, reducing them if the buffer is full.

        The buffer holds `_SLICE_BUFFER_SCORES` values, or none without per-class scores.
        """
        binned = [part.binned for part in (self, other) if part.binned]
        merged = SliceAccumulator(
            self.buffered + other.buffered,
            reduce(SufficientStatistics.merge, binned) if binned else None,
        )
        limit = _SLICE_BUFFER_SCORES if schema.scored_classes else 0
        if sum(map(_count_values, merged.buffered)) > limit:
            return SliceAccumulator((), merged._summarize(schema))
        return merged

    def _summarize(self, schema: InputSchema) -> SufficientStatistics:
        """Return the mergeable statistics of the buffered and the already reduced rows."""
        parts = []
        if self.buffered:
            parts.append(summarize_batch(concatenate_batches(self.buffered), schema, is_slice=True))
        if self.binned is not None:
            parts.append(self.binned)
        return reduce(SufficientStatistics.merge, parts)

    def finalize(
        self, stream_schema: InputSchema, schema: InputSchema, plan: RankingPlan
    ) -> SufficientStatistics:
        """Return the slice's statistics. `schema` is `stream_schema` with its final grouping.

        The rankings are exact if all rows are still buffered, and otherwise binned.
        """
        if self.binned is not None:
            return self._summarize(stream_schema).finalize(schema, plan)
        rows = concatenate_batches(self.buffered)
        statistics = compute_statistics(
            rows if schema.grouped_by else replace(rows, groups=None), schema, plan
        )
        return replace(statistics, event_histograms=bin_scored_events(rows, schema))


@dataclass
class Stream:
    """Buffers batches until their scores exceed the exact limit, and from then on bins them."""

    schema: InputSchema
    has_ids: bool
    retention: Retention
    _exceeds_limit: bool = False
    _buffered: list[Batch] = field(default_factory=list)
    _concatenated: list[Batch] = field(default_factory=list)
    _buffered_value_count: int = 0
    _overall: SufficientStatistics | None = None
    _id_checksum: IdChecksum | None = None
    _buckets: BucketStatistics | None = None
    _slices: dict[SliceKey, SliceAccumulator] = field(default_factory=dict)
    _gate_slices: dict[SliceKey, SliceAccumulator] = field(default_factory=dict)
    _mistakes: tuple[Mistake, ...] = ()

    def __post_init__(self) -> None:
        """Apply `retention.exceeds_limit`, and group an ungrouped schema by ids that repeat."""
        self._exceeds_limit = self.retention.exceeds_limit
        if self.retention.has_repeated_ids and not self.schema.grouped_by:
            self.schema = replace(self.schema, grouped_by="ids")

    def add(self, batch: Batch) -> None:
        """Append `batch`, which must not share memory with an array that may change.

        This can reduce the buffered batches to statistics.
        """
        self._buffered.append(batch)
        self._buffered_value_count += _count_values(batch)
        self._enforce_buffer_limits()

    def merge(self, other: "Stream") -> None:
        """Add all rows of `other` to this stream."""
        self._concatenated = [*self._concatenated, *other._concatenated, *other._buffered]
        self._buffered_value_count += other._buffered_value_count
        self._exceeds_limit |= other._exceeds_limit
        self._merge_overall(other._overall, other._mistakes, other._id_checksum)
        self._merge_buckets(other._buckets)
        self._merge_slices(self._slices, other._slices)
        self._merge_slices(self._gate_slices, other._gate_slices)
        self._enforce_buffer_limits()

    def compress(self) -> None:
        """Reduce the buffered batches to mergeable statistics, and empty the buffer.

        Do nothing if the exact score limit has not been exceeded, or if `retention.keeps_rows`.
        """
        can_reduce = self._exceeds_limit and not self.retention.keeps_rows
        if can_reduce and (self._concatenated or self._buffered):
            batch = concatenate_batches([*self._concatenated, *self._buffered])
            # In chunks, since binning takes many times the memory of its scores.
            chunk_count = max(self._buffered_value_count // self._buffer_capacity, 1)
            for rows in split_range(len(batch), math.ceil(len(batch) / chunk_count)):
                self._reduce_batch(take_rows(batch, rows) if chunk_count > 1 else batch)
            self._concatenated, self._buffered, self._buffered_value_count = [], [], 0

    def _reduce_batch(self, batch: Batch) -> None:
        """Merge the statistics of `batch` and of its slices into the accumulated ones."""
        batch = self._group_by_ids(batch)
        id_hashes = None if batch.ids is None else hash_ids(batch.ids)
        overall, buckets = run_concurrently(
            lambda: summarize_batch(batch, self.schema, is_slice=False),
            lambda: summarize_buckets(batch, self.schema, id_hashes),
            limit_concurrent_job_size(batch, len(batch)),
        )
        for parts, columns in (self._slices, batch.slices), (self._gate_slices, batch.gate_slices):
            added = map_slices(
                replace(batch, slices=columns), lambda rows: SliceAccumulator((rows,))
            )
            self._merge_slices(parts, added)
        mistakes = get_aggregator(self.schema.task).find_mistakes(batch, self.schema, streamed=True)
        self._merge_overall(overall, mistakes, compute_id_checksum(batch, self.schema, id_hashes))
        self._merge_buckets(buckets)

    def _group_by_ids(self, batch: Batch) -> Batch:
        """Return `batch` with its ids as groups, if it has no groups and the ids may repeat."""
        if batch.ids is None or batch.groups is not None:
            return batch
        if self.retention.has_repeated_ids is False:
            return batch
        return replace(batch, groups=hash_ids(batch.ids).view(np.int64))

    def _resolve_grouping(self, id_keys: list[Array], row_count: int) -> InputSchema:
        """Return the schema, grouped by ids if `id_keys` has fewer distinct values than rows.

        A schema that is grouped by "groups" is returned unchanged.
        """
        if self.schema.grouped_by == "groups":
            return self.schema
        has_repeats = bool(id_keys) and count_distinct(id_keys) < row_count
        return replace(self.schema, grouped_by="ids" if has_repeats else None)

    @property
    def _buffer_capacity(self) -> int:
        """The number of buffered values that triggers `compress`."""
        by_column = min(_BUFFER_ROWS * len(self.schema.scored_classes), _MAX_BUFFER_VALUES)
        return max(_BUFFER_VALUES, by_column)

    def _enforce_buffer_limits(self) -> None:
        """Record whether the exact score limit is exceeded, and bound the buffer.

        Call `compress` at `_buffer_capacity` values, and concatenate at `_BUFFER_BATCHES` batches.
        """
        self._exceeds_limit |= self._buffered_value_count > self.retention.exact_score_limit
        if self._buffered_value_count >= self._buffer_capacity:
            self.compress()
        if len(self._buffered) >= _BUFFER_BATCHES:
            self._concatenated.append(concatenate_batches(self._buffered))
            self._buffered = []

    def _merge_overall(
        self,
        overall: SufficientStatistics | None,
        mistakes: tuple[Mistake, ...],
        id_checksum: IdChecksum | None,
    ) -> None:
        """Merge statistics, mistakes and a checksum into those of the whole test set."""
        if id_checksum is not None:
            previous = self._id_checksum
            self._id_checksum = id_checksum if previous is None else previous.merge(id_checksum)
        if overall is not None:
            self._overall = overall if self._overall is None else self._overall.merge(overall)
        self._mistakes = merge_mistakes(self.schema, self._mistakes, mistakes)

    def _merge_buckets(self, buckets: BucketStatistics | None) -> None:
        """Merge `buckets` into the accumulated ones."""
        if buckets is not None:
            self._buckets = buckets if self._buckets is None else self._buckets.merge(buckets)

    def _merge_slices(
        self, parts: dict[SliceKey, SliceAccumulator], added: dict[SliceKey, SliceAccumulator]
    ) -> None:
        """Merge `added` into `parts` in place."""
        for key, part in added.items():
            parts[key] = parts.get(key, SliceAccumulator()).merge(part, self.schema)

    def aggregate(
        self, binnings: dict[str, SliceBinning], plan: RankingPlan, *, keeps_record: bool
    ) -> AggregatedData:
        """Return the statistics of all rows so far.

        `binnings` pool the rare values of each slice column, unless that was done on input. With
        `keeps_record`, rows that were not reduced stay in the result, for a paired comparison.
        """
        self.compress()
        if self._overall is None:
            return self._aggregate_buffered(binnings, plan, keeps_record)
        return self._aggregate_reduced(self._overall, binnings, plan)

    def _aggregate_buffered(
        self, binnings: dict[str, SliceBinning], plan: RankingPlan, keeps_record: bool
    ) -> AggregatedData:
        """Return the exact statistics of a stream whose rows are all still buffered.

        With `keeps_record`, the result keeps the rows as its `record`.
        """
        batch = self._group_by_ids(concatenate_batches([*self._concatenated, *self._buffered]))
        schema = self._resolve_grouping([] if batch.groups is None else [batch.groups], len(batch))
        if not schema.grouped_by:
            batch = replace(batch, groups=None)
        batch = replace(batch, slices=apply_binnings(batch.slices or {}, binnings))
        return aggregate_batch(batch, schema, binnings, plan, streamed=not keeps_record)

    def _aggregate_reduced(
        self, overall: SufficientStatistics, binnings: dict[str, SliceBinning], plan: RankingPlan
    ) -> AggregatedData:
        """Finalize the merged statistics of a stream whose rows have been reduced."""
        pooled_slices: dict[SliceKey, SliceAccumulator] = {}
        for (name, value), accumulator in self._slices.items():
            key = name, binnings[name].map_value(value)
            previous = pooled_slices.get(key)
            pooled_slices[key] = (
                accumulator if previous is None else previous.merge(accumulator, self.schema)
            )
        id_keys = [rows.groups for rows in overall.deferred_rows if rows.groups is not None]
        schema = self._resolve_grouping(
            [overall.groups.keys] if overall.groups else id_keys, overall.counts.unit_count
        )
        slices, gate_slices = (
            {
                key: accumulator.finalize(self.schema, schema, plan)
                for key, accumulator in accumulators.items()
            }
            for accumulators in (pooled_slices, self._gate_slices)
        )
        threshold_table = None
        if overall.sketch:
            aggregator = get_aggregator(schema.task)
            threshold_table = aggregator.build_binned_threshold_table(
                overall.sketch.columns, schema
            )
        return AggregatedData(
            schema,
            overall.finalize(schema, plan.with_detail()),
            slices,
            binnings,
            self._mistakes,
            self.has_ids,
            binned_threshold_table=threshold_table,
            id_checksum=self._id_checksum,
            buckets=self._buckets,
            gate_slices=gate_slices,
        )


def count_distinct(key_arrays: Sequence[Array]) -> int:
    """Return the number of distinct values in the non-empty `key_arrays`."""
    keys = np.concatenate(key_arrays)
    keys.sort()
    return int(np.count_nonzero(keys[1:] != keys[:-1])) + 1


def _count_values(batch: Batch) -> int:
    """Return the number of scores in `batch` or, with none, roughly its number of values."""
    if batch.pixels is not None:
        return _count_values(batch.pixels.rows)
    if batch.scores is not None:
        return batch.scores.values.size
    return len(batch) + batch.outcomes.stored_value_count
