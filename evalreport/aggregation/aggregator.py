"""The interface through which a task reduces a batch to sufficient statistics."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np

from evalreport.aggregation.counts import MeanTerms, Mergeable, OutcomeCounts
from evalreport.aggregation.groups import GroupStatistics
from evalreport.aggregation.mistakes import Mistake
from evalreport.aggregation.score_sums import ScoreChunk, ScoreSums
from evalreport.aggregation.scored_events import ScoredEvents
from evalreport.aggregation.single_label_scores import sum_single_label_scores
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.aggregation.unit_counts import UnitClassCounts, count_by_unit_and_class
from evalreport.schema.batch import Batch, Outcomes
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.task import Task
from evalreport.stats.histogram import Histogram
from evalreport.utils.arrays import split_indices_by_group
from evalreport.utils.parallel import CACHE_CHUNK_SIZE
from evalreport.utils.types import Array

# Tuned: up to this many classes, a scan for each class is faster than sorting the rows by class.
_MAX_SCANNED_CLASSES = 8


class TaskAggregator(Task):
    """The part of a task that reduces a batch to sufficient statistics.

    Only `count_outcomes` is required. The methods for scores are called only if a batch has
    scores, and assume by default that each scored row has one true class. With no classes,
    the per-class counts are empty.
    """

    @abstractmethod
    def count_outcomes(self, batch: Batch, schema: InputSchema) -> OutcomeCounts:
        """Return the mergeable statistics of `batch` that need no scores."""

    def compute_outcome_terms(
        self, batch: Batch, unit_counts: UnitClassCounts
    ) -> dict[str, MeanTerms]:
        """Return each unit's term in every mean of `OutcomeCounts.means`, by metric key.

        The default returns an empty dict.
        """
        return {}

    def summarize_groups(
        self,
        batch: Batch,
        factorized_groups: tuple[Array, Array],
        schema: InputSchema,
        score_terms: dict[str, Array],
    ) -> GroupStatistics:
        """Return each group's contribution to the counts and the means.

        `factorized_groups` is the result of `factorize_groups(batch.groups)`, and `score_terms`
        has each row's term in every mean of the scores.
        """
        unit_counts = count_by_unit_and_class(batch.outcomes, schema.n_classes)
        terms = self.compute_outcome_terms(batch, unit_counts)
        terms |= {key: MeanTerms(values, batch.weights) for key, values in score_terms.items()}
        return GroupStatistics.from_units(
            unit_counts, terms, batch.weights, factorized_groups, schema.n_classes
        )

    def summarize_stream_rows(
        self, batch: Batch, schema: InputSchema, *, is_slice: bool
    ) -> Mergeable | None:
        """Return what the task needs of the rows that a stream discards, besides their counts.

        `is_slice` says whether `batch` is one slice's rows. The default returns None.
        """
        return None

    def compact_outcomes(self, batch: Batch, schema: InputSchema) -> Outcomes:
        """Return `batch.outcomes` in their smallest representation, for a stream to buffer."""
        return batch.outcomes

    def sum_hashes_by_class(self, batch: Batch, hashes: Array, schema: InputSchema) -> Array:
        """Return the sum of the units' uint64 `hashes` for each true class, modulo 2⁶⁴.

        A unit counts once for each of its items that has the class.
        """
        unit_counts = count_by_unit_and_class(batch.outcomes, schema.n_classes)
        support = (unit_counts.tp + unit_counts.fn).astype(np.uint64)
        class_sums = np.zeros(schema.n_classes, dtype=np.uint64)
        np.add.at(class_sums, unit_counts.label, hashes[unit_counts.unit] * support)
        return class_sums

    @property
    def item_aggregator(self) -> "TaskAggregator":
        """The aggregator for a batch whose rows are this task's items, such as pixels."""
        return self

    def sample_scored_items(self, batch: Batch, schema: InputSchema) -> Batch | None:
        """Return a weighted sample of the scored items, or None if the units have the scores."""
        return None

    def sum_score_chunk(self, chunk: ScoreChunk) -> ScoreSums:
        """Return the losses, calibration sums and agreement counts of a range of scored rows."""
        return sum_single_label_scores(chunk)

    def index_positive_rows(self, batch: Batch, schema: InputSchema) -> Callable[[int], Array]:
        """Return a function that maps a score column index to the indices of its positive rows."""
        truth = batch.class_pairs.truth
        if schema.n_classes > _MAX_SCANNED_CLASSES:
            rows_by_class = split_indices_by_group(truth, schema.n_classes + 1)
            return lambda column: rows_by_class[schema.scored_classes[column]]

        def find_positive_rows(column: int) -> Array:
            """Return the indices of the rows whose true class is that of `column`."""
            return np.flatnonzero(truth == schema.scored_classes[column])

        # For a large batch, scanning again costs less than keeping the indices in memory.
        return find_positive_rows if len(batch) > CACHE_CHUNK_SIZE else cache(find_positive_rows)

    def index_unmeasured_rows(self, batch: Batch) -> Callable[[int], Array] | None:
        """Return a function that maps a score column index to the rows that it does not rank.

        Return None if every row is a positive or a negative of every column.
        """
        return None

    def count_positive_pairs(self, batch: Batch) -> int:
        """Return the number of (row, class) pairs in which the row has the class."""
        return len(batch)

    def compute_record_scores(self, batch: Batch, schema: InputSchema) -> Array | None:
        """Return the one score per row that a report keeps, or None if it keeps none."""
        return None

    def extract_scored_events(self, batch: Batch, schema: InputSchema) -> ScoredEvents:
        """Return the events whose residuals given the score are tested in slices and weak spots.

        The default returns an empty dict.
        """
        return {}

    def find_mistakes(
        self, batch: Batch, schema: InputSchema, *, streamed: bool
    ) -> tuple[Mistake, ...]:
        """Return the wrong predictions with the highest scores, if the task lists those.

        If `streamed`, a row is identified only by its id. The default returns no mistakes.
        """
        return ()

    def build_binned_threshold_table(
        self, column_histograms: tuple[Histogram, ...], schema: InputSchema
    ) -> ThresholdTable | None:
        """Return the table for choosing a threshold from a stream's bins, if the task has one."""
        return None


def get_aggregator(task: Task) -> TaskAggregator:
    """Return `task` as a `TaskAggregator`, which every task is."""
    assert isinstance(task, TaskAggregator)
    return task
