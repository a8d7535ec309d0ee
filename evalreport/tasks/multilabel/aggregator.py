"""How multilabel classification reduces a batch to sufficient statistics."""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from evalreport.aggregation.aggregator import TaskAggregator
from evalreport.aggregation.confusion_counts import UNMEASURED
from evalreport.aggregation.counts import (
    MeanTerms,
    OutcomeCounts,
    WeightTotals,
    compute_means,
)
from evalreport.aggregation.score_sums import ScoreChunk, ScoreSums, compute_log_losses
from evalreport.aggregation.scored_events import ScoredEvents, extract_matrix_events
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.unit_counts import (
    UnitClassCounts,
    count_by_unit_and_class,
)
from evalreport.schema.batch import FALSE_NEGATIVE, FALSE_POSITIVE, Batch, LabelSets, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.tasks.multilabel.profiles import RowProfiles
from evalreport.utils.parallel import parallel_map, split_range
from evalreport.utils.types import Array
from evalreport.validation.scores import to_probability

# Tuned: a row with more (false negative, false positive) label pairs than this is left out of the
# label confusions. It says little about any one pair, and its cost is quadratic in its errors.
_MAX_CONFUSED_PAIRS_PER_ROW = 100
# Tuned: the stored outcomes per chunk, which keeps a chunk in the CPU cache and bounds memory.
_OUTCOMES_PER_CHUNK = 2**18


class MultilabelAggregator(TaskAggregator):
    """The `TaskAggregator` of multilabel classification."""

    def count_outcomes(self, batch: Batch, schema: InputSchema) -> OutcomeCounts:
        """Count each label's outcomes, the label confusions and the rows' profiles.

        The confusions omit a row whose fp × fn exceeds `_MAX_CONFUSED_PAIRS_PER_ROW`.
        """
        label_sets, weights = _get_label_sets(batch), batch.weights
        table = label_sets.table
        if table.nnz > 2 * _OUTCOMES_PER_CHUNK and len(batch) > 1:
            return self._count_in_chunks(Batch(label_sets, weights=weights), schema)
        unit_counts = count_by_unit_and_class(label_sets, schema.n_classes)
        tp, fp, fn = map(unit_counts.sum_by_unit, (unit_counts.tp, unit_counts.fp, unit_counts.fn))
        profiles = RowProfiles(tp, fp, fn, _count_unmeasured_labels(label_sets))
        # The entries of unmeasured pairs follow those of `table`.
        outcomes = np.pad(
            table.data, (0, len(unit_counts.label) - table.nnz), constant_values=UNMEASURED
        )
        label_keys = unit_counts.label.astype(np.int64) * 4 + outcomes
        label_weights = None if weights is None else weights[unit_counts.unit]
        is_included = fp * fn <= _MAX_CONFUSED_PAIRS_PER_ROW
        return OutcomeCounts(
            WeightTotals.from_weights(len(batch), weights),
            _count_label_confusions(label_sets, weights, is_included, schema.n_classes),
            compute_means(self.compute_outcome_terms(batch, unit_counts)),
            labels=SparseCounts.from_keys(label_keys, label_weights),
            profiles=SparseCounts.from_keys(profiles.to_keys(schema.n_classes), weights),
        )

    def _count_in_chunks(self, batch: Batch, schema: InputSchema) -> OutcomeCounts:
        """Run `count_outcomes` on chunks of rows in parallel, and merge the results."""
        outcome_count = batch.outcomes.stored_value_count
        chunks = split_range(len(batch), len(batch) * _OUTCOMES_PER_CHUNK // outcome_count)
        chunk_counts = parallel_map(
            lambda rows: self.count_outcomes(take_rows(batch, rows), schema), chunks, outcome_count
        )
        return reduce(OutcomeCounts.merge, chunk_counts)

    def compute_outcome_terms(
        self, batch: Batch, unit_counts: UnitClassCounts
    ) -> dict[str, MeanTerms]:
        """Return each row's F1, and whether it is exactly correct or has no true label."""
        is_correct = unit_counts.sum_by_unit(unit_counts.fp + unit_counts.fn) == 0
        has_no_label = unit_counts.sum_by_unit(unit_counts.tp + unit_counts.fn) == 0
        f1 = unit_counts.compute_f1()
        row_weights = np.ones(len(f1)) if batch.weights is None else batch.weights
        return {
            "subset_accuracy": MeanTerms(is_correct, batch.weights),
            "no_labels": MeanTerms(has_no_label, batch.weights),
            "f1_samples": MeanTerms(f1, batch.weights),
            # Separate means, so that a slice's test does not depend on its fraction of empty rows.
            "f1_with_labels": MeanTerms(f1, row_weights * ~has_no_label),
            "right_with_none": MeanTerms(is_correct, row_weights * has_no_label),
        }

    def sum_score_chunk(self, chunk: ScoreChunk) -> ScoreSums:
        """Return the log loss, Brier score and calibration sums over the measured pairs.

        A row's Brier score is scaled from its measured labels to all labels. The result is empty if
        the scores give no probabilities.
        """
        if not chunk.has_probabilities:
            return ScoreSums({})
        label_sets = _get_label_sets(chunk.batch).select_rows(chunk.rows)
        has_label = label_sets.table.toarray() >= FALSE_NEGATIVE
        probabilities = to_probability(chunk.scores.values[chunk.rows], 0, chunk.schema)
        is_measured = None
        scale: Array | float = 1.0
        if label_sets.unmeasured is not None:
            is_measured = ~label_sets.unmeasured.toarray()
            probabilities = probabilities * is_measured  # A certain true negative has no loss.
            scale = chunk.schema.n_classes / is_measured.sum(axis=1)
        log_losses = compute_log_losses(np.abs(probabilities - ~has_label)).mean(axis=1) * scale
        squared_errors = np.square(probabilities - has_label).sum(axis=1) * scale
        means = chunk.compute_means({"log_loss": log_losses, "brier": squared_errors})
        means |= chunk.compute_residual_mean(probabilities, has_label)
        saturated_error_count = 0
        if chunk.can_saturate:
            saturated_error_count = int((probabilities == ~has_label).any(axis=1).sum())
        calibration = chunk.sum_calibration(probabilities, has_label, is_measured)
        return ScoreSums(means, calibration, None, saturated_error_count)

    def extract_scored_events(self, batch: Batch, schema: InputSchema) -> ScoredEvents:
        """Return the events that a row has its top-scored label, and that it has each label."""
        table: Any = _get_label_sets(batch).table
        rows = np.arange(len(batch))

        def has_label(labels: Array) -> Array:
            """Return whether each row has its entry of `labels`."""
            return np.asarray(table[rows, labels]).ravel() >= FALSE_NEGATIVE

        return extract_matrix_events(batch, schema, has_label, has_own_scores=True)

    def index_positive_rows(self, batch: Batch, schema: InputSchema) -> Callable[[int], Array]:
        """Return a function that maps a label index to the indices of the rows that have it."""
        by_label = _get_label_sets(batch).table.tocsc()
        has_label = by_label.data >= FALSE_NEGATIVE
        rows_by_label = [
            np.compress(has_label[start:stop], by_label.indices[start:stop])
            for start, stop in pairwise(by_label.indptr)
        ]
        return rows_by_label.__getitem__

    def index_unmeasured_rows(self, batch: Batch) -> Callable[[int], Array] | None:
        """Return a function that maps a label index to the rows in which it is unmeasured.

        Return None if every label of every row is measured.
        """
        unmeasured = _get_label_sets(batch).unmeasured
        if unmeasured is None:
            return None
        by_label = unmeasured.tocsc()
        return np.split(by_label.indices, by_label.indptr[1:-1]).__getitem__

    def sum_hashes_by_class(self, batch: Batch, hashes: Array, schema: InputSchema) -> Array:
        """Sum each label's row `hashes`, adding 3 × the hash of a row in which it is unmeasured."""
        class_sums = super().sum_hashes_by_class(batch, hashes, schema)
        if (unmeasured := _get_label_sets(batch).unmeasured) is not None:
            pairs = unmeasured.tocoo()
            np.add.at(class_sums, pairs.col, hashes[pairs.row] * np.uint64(3))
        return class_sums

    def count_positive_pairs(self, batch: Batch) -> int:
        """Return the total number of true labels."""
        return int(np.count_nonzero(_get_label_sets(batch).table.data >= FALSE_NEGATIVE))


def _get_label_sets(batch: Batch) -> LabelSets:
    """Return the outcomes of a multilabel batch."""
    assert isinstance(batch.outcomes, LabelSets)
    return batch.outcomes


def _count_unmeasured_labels(label_sets: LabelSets) -> Array:
    """Return the number of unmeasured labels in each row."""
    if label_sets.unmeasured is None:
        return np.zeros(len(label_sets), np.int64)
    return np.diff(label_sets.unmeasured.indptr)


def _count_label_confusions(
    label_sets: LabelSets, weights: Array | None, is_included: Array, n_classes: int
) -> SparseCounts:
    """Count the included rows with each pair of a false negative and a false positive label."""
    table: Any = label_sets.table
    false_negatives = (table == FALSE_NEGATIVE).astype(np.float64)
    false_positives = (table == FALSE_POSITIVE).astype(np.float64)
    row_weights = is_included if weights is None else is_included * weights
    false_negatives.data *= np.repeat(row_weights, np.diff(false_negatives.indptr))
    false_negatives.eliminate_zeros()
    pairs = (false_negatives.T @ false_positives).tocoo()
    keys = pairs.row.astype(np.int64) * (n_classes + 1) + pairs.col
    return SparseCounts.from_keys(keys, None, pairs.data)
