"""Row-level data, for the metrics that have no sufficient statistics."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from evalreport.aggregation.aggregator import get_aggregator
from evalreport.aggregation.confusion_counts import decode_confusion_keys
from evalreport.aggregation.groups import GroupStatistics, factorize_groups
from evalreport.aggregation.id_checksum import hash_ids
from evalreport.aggregation.ranked_rows import RankedRows
from evalreport.aggregation.sorted_scores import SortedScores, ThresholdTableBuilder
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.threshold_table import CumulativeCounts, ThresholdTable
from evalreport.schema.batch import Batch, ClassPairs, Scores, take_rows
from evalreport.schema.input_schema import InputSchema, ResolvedScoreKind
from evalreport.utils.parallel import split_for_cache
from evalreport.utils.sorting import sort_with_indices
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.scores import (
    get_ranking_scores,
    to_log_odds,
    to_probability,
    to_threshold_scale,
)


def build_record(batch: Batch, schema: InputSchema, *, all_scores: bool = False) -> Batch:
    """Return the rows that a report keeps: `batch` with at most one score per row.

    With `all_scores`, the record also keeps the score matrix, unless the scores are binary.
    """
    row_scores = get_aggregator(schema.task).compute_record_scores(batch, schema)
    matrix = None
    needs_matrix = all_scores and bool(schema.scored_classes) and not schema.has_binary_scores
    if needs_matrix and batch.scores is not None:
        matrix = _build_class_score_matrix(batch.scores, schema)
    scores = None if row_scores is None else Scores(row_scores)
    return replace(batch, scores=scores, pixels=None, all_scores=matrix)


def _build_class_score_matrix(scores: Scores, schema: InputSchema) -> Array:
    """Return probabilities or decision values, shape (n_rows, n_classes), 0 with no column."""
    assert schema.score_format is not None
    matrix = get_ranking_scores(scores, slice(None)).T
    if schema.score_format.is_probabilistic:
        matrix = to_probability(matrix, 0, schema)
    columns = schema.score_column_by_class[:-1]
    return np.where(columns < 0, 0, matrix[:, columns])


def has_row_scores(record: Batch, schema: InputSchema) -> bool:
    """Return whether `record` has the positive class's score for each row of a binary task."""
    return schema.has_binary_scores and record.scores is not None


def restore_binary_scores(record: Batch, schema: InputSchema) -> tuple[Array, ResolvedScoreKind]:
    """Return a binary record's positive-class scores as an input column, and their score kind.

    Every kind but "logit" and "decision" is returned as "probability".
    """
    assert record.scores is not None and schema.score_format is not None
    kind = schema.score_format.kind
    scores = to_threshold_scale(record.scores.values, schema.positive_class_index, schema)
    return scores, kind if kind in ("logit", "decision") else "probability"


@dataclass(frozen=True, eq=False)
class RowData:
    """A record of rows, with cached arrays that its metrics share."""

    record: Batch
    schema: InputSchema
    cell_squared_weights: FloatArray | None = None
    """Σw² of each entry, if the entries are confusion cells rather than rows."""
    cache: dict[str, Any] = field(default_factory=dict)
    """Intermediate results that a metric's value, interval and test share, by metric key."""

    @staticmethod
    def from_confusion_cells(cells: SparseCounts, schema: InputSchema) -> "RowData":
        """Return one weighted entry for each occupied cell of a confusion matrix."""
        return RowData(
            Batch(ClassPairs(*decode_confusion_keys(cells, schema)), weights=cells.weight_sum),
            schema,
            cells.squared_weight_sum,
        )

    @staticmethod
    def from_groups(groups: GroupStatistics, schema: InputSchema) -> "RowData":
        """Return one weighted entry for each occupied confusion cell of each group."""
        cells = groups.confusion
        assert cells is not None
        shape = len(groups.keys), schema.n_classes, schema.n_classes + 1
        group, truth, predicted = np.unravel_index(cells.keys, shape)
        record = Batch(ClassPairs(truth, predicted), weights=cells.weight_sum, groups=group)
        return RowData(record, schema, cells.squared_weight_sum)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cached arrays."""
        return RowData, (self.record, self.schema, self.cell_squared_weights)

    @property
    def pairs(self) -> ClassPairs:
        """The true and the predicted class of each row."""
        return self.record.class_pairs

    @cached_property
    def weights(self) -> FloatArray:
        """Each row's weight, which is 1 without sample weights."""
        return np.ones(len(self.record)) if self.record.weights is None else self.record.weights

    @cached_property
    def weight_sum(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    @cached_property
    def squared_weights(self) -> FloatArray:
        """Each row's squared weight, or each confusion cell's Σw²."""
        return self.weights**2 if self.cell_squared_weights is None else self.cell_squared_weights

    @cached_property
    def groups(self) -> Array | None:
        """Each row's group index, counted from 0. None without groups."""
        return None if self.record.groups is None else factorize_groups(self.record.groups)[0]

    @cached_property
    def id_hashes(self) -> Array | None:
        """The hash of each row's id. None without ids."""
        return None if self.record.ids is None else hash_ids(self.record.ids)

    @cached_property
    def is_positive(self) -> Array:
        """Whether each row's true class is the positive class."""
        is_positive: Array = self.pairs.truth == self.schema.positive_class_index
        return is_positive

    @property
    def score(self) -> Array:
        """Each row's ranking score for the positive class."""
        assert self.record.scores is not None
        return self.record.scores.values

    @cached_property
    def probability(self) -> FloatArray:
        """Each row's probability of the positive class."""
        return to_probability(self.score, self.schema.positive_class_index, self.schema)

    @cached_property
    def log_odds(self) -> FloatArray:
        """Each row's log-odds of the positive class."""
        log_odds = np.empty(len(self.score))
        for chunk in split_for_cache(len(log_odds)):
            log_odds[chunk] = to_log_odds(self.score[chunk], self.schema)
        return log_odds

    @cached_property
    def threshold_table(self) -> ThresholdTable:
        """A binary task's threshold table, with a threshold at every distinct score."""
        order, scores = self._sorted_scores
        is_positive, weights = self.is_positive[order], take_rows(self.record.weights, order)
        # Every row is on both sides, with weight 0 on one, so every score becomes a threshold.
        positives, negatives = (
            SortedScores(scores, mask if weights is None else mask * weights)
            for mask in (is_positive, ~is_positive)
        )
        builder = ThresholdTableBuilder(positives)
        counts = builder.count_at_thresholds(negatives)
        return builder.build_table_from_counts([next(counts)] if weights is None else list(counts))

    def rank_rows(self) -> RankedRows:
        """Return a binary task's ranked rows, from the same sort as `threshold_table`."""
        order, scores = self._sorted_scores

        def select_rows(is_selected: Array) -> SortedScores:
            """Return the sorted scores where `is_selected`, with their weights and row indices."""
            indices = np.flatnonzero(is_selected)
            rows = order.take(indices).astype(np.intp)
            return SortedScores(scores.take(indices), take_rows(self.record.weights, rows), rows)

        is_positive = self.is_positive.take(order)
        return RankedRows(select_rows(is_positive), select_rows(~is_positive))

    def accumulate_by_threshold(self, values: Array) -> CumulativeCounts:
        """Sum `values` over the rows that reach each threshold of `threshold_table`."""
        order, scores = self._sorted_scores
        weighted = SortedScores(scores, values[order])
        return next(ThresholdTableBuilder(weighted).count_at_thresholds(weighted))

    @cached_property
    def _sorted_scores(self) -> tuple[Array, Array]:
        """The row indices in order of ascending score, and those scores."""
        order, scores = sort_with_indices(self.score)
        return order.astype(np.min_scalar_type(len(order))), scores
