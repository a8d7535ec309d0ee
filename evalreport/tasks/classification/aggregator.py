"""How classification reduces a batch to sufficient statistics."""

from dataclasses import replace

import numpy as np

from evalreport.aggregation.aggregator import TaskAggregator
from evalreport.aggregation.counts import OutcomeCounts, WeightTotals
from evalreport.aggregation.groups import GroupStatistics
from evalreport.aggregation.mistakes import (
    Mistake,
    find_confident_mistakes,
    get_predicted_class_scores,
)
from evalreport.aggregation.scored_events import ScoredEvents, extract_single_label_events
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.schema.batch import Batch, ClassPairs, Outcomes
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.histogram import Histogram
from evalreport.utils.parallel import split_for_cache
from evalreport.utils.types import Array


class ClassificationAggregator(TaskAggregator):
    """The `TaskAggregator` of classification."""

    def count_outcomes(self, batch: Batch, schema: InputSchema) -> OutcomeCounts:
        """Count the rows in each cell of the confusion matrix."""
        pairs = batch.class_pairs
        column_count = schema.n_classes + 1
        keys = pairs.truth.astype(np.min_scalar_type(-(column_count**2)))
        keys *= column_count
        keys += pairs.predicted.astype(keys.dtype)
        totals = WeightTotals.from_weights(len(batch), batch.weights)
        return OutcomeCounts(totals, SparseCounts.from_keys(keys, batch.weights))

    def summarize_groups(
        self,
        batch: Batch,
        factorized_groups: tuple[Array, Array],
        schema: InputSchema,
        score_terms: dict[str, Array],
    ) -> GroupStatistics:
        """Summarize the groups, with a confusion matrix each for costs or ordinal metrics."""
        groups = super().summarize_groups(batch, factorized_groups, schema, score_terms)
        if schema.costs is None and not schema.is_ordinal:
            return groups
        group_indices, group_keys = factorized_groups
        pairs = batch.class_pairs
        shape = len(group_keys), schema.n_classes, schema.n_classes + 1
        keys = np.ravel_multi_index((group_indices, pairs.truth, pairs.predicted), shape)
        return replace(groups, confusion=SparseCounts.from_keys(keys, batch.weights))

    def compact_outcomes(self, batch: Batch, schema: InputSchema) -> Outcomes:
        """Return the class indices in the narrowest signed integer type that holds them."""
        pairs = batch.class_pairs
        dtype = np.min_scalar_type(-schema.n_classes - 1)
        return ClassPairs(pairs.truth.astype(dtype), pairs.predicted.astype(dtype))

    def sum_hashes_by_class(self, batch: Batch, hashes: Array, schema: InputSchema) -> Array:
        """Return the sum of the rows' uint64 `hashes` for each true class, modulo 2⁶⁴."""
        class_sums = np.zeros(schema.n_classes, dtype=np.uint64)
        np.add.at(class_sums, batch.class_pairs.truth, hashes)
        return class_sums

    def compute_record_scores(self, batch: Batch, schema: InputSchema) -> Array | None:
        """Return the ranking score of the positive class if binary, else of the predicted one.

        Return None if `batch` has no scores.
        """
        if batch.scores is None:
            return None
        if schema.has_binary_scores:
            return batch.scores.values[:, schema.positive_class_index].copy()
        chunks = []
        for chunk in split_for_cache(len(batch)):
            rows = np.arange(chunk.start, chunk.stop)
            predicted = get_predicted_class_scores(batch.class_pairs, batch.scores, rows, schema)
            chunks.append(predicted.scores)
        return np.concatenate(chunks)

    def extract_scored_events(self, batch: Batch, schema: InputSchema) -> ScoredEvents:
        """Return the event of the positive class, or those of the top-scored and each class."""
        return extract_single_label_events(batch, schema)

    def find_mistakes(
        self, batch: Batch, schema: InputSchema, *, streamed: bool
    ) -> tuple[Mistake, ...]:
        """Return the wrong predictions with the highest scores.

        `streamed` is whether `batch` is one batch of a stream.
        """
        return find_confident_mistakes(batch, schema, streamed=streamed)

    def build_binned_threshold_table(
        self, column_histograms: tuple[Histogram, ...], schema: InputSchema
    ) -> ThresholdTable | None:
        """Return the threshold table of the positive class, if the scores are binary."""
        if not schema.has_binary_scores:
            return None
        return ThresholdTable.from_bins(column_histograms[schema.positive_class_index])
