"""Sorts score columns into their positives and negatives, a block of columns at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.aggregator import get_aggregator
from evalreport.aggregation.sorted_scores import SortedScores, split_and_sort
from evalreport.schema.batch import Batch, Scores
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.parallel import (
    Result,
    get_worker_count,
    iter_parallel_map,
    split_for_cache,
    split_range,
    split_rows_for_cache,
)
from evalreport.utils.types import Array
from evalreport.validation.scores import get_ranking_scores

# Tuned: the total scores of all blocks in memory. Weights need several arrays of that size.
_MAX_SCORES_IN_MEMORY = 6_000_000
_MAX_WEIGHTED_SCORES_IN_MEMORY = 2_000_000


class SortedColumn(NamedTuple):
    """The index of a score column, and the sorted scores of its positive and negative rows."""

    column: int
    positives: SortedScores
    negatives: SortedScores


class ColumnSorter:
    """Sorts each score column's positives and negatives, within a memory limit."""

    def __init__(
        self, batch: Batch, scores: Scores, schema: InputSchema, *, keeps_rows: bool
    ) -> None:
        """Prepare to sort `scores`. With `keeps_rows`, sorted scores keep their row indices."""
        self._scores = scores
        self._weights = batch.weights
        self._schema = schema
        self._keeps_rows = keeps_rows
        aggregator = get_aggregator(schema.task)
        self._get_positive_rows = aggregator.index_positive_rows(batch, schema)
        self._get_unmeasured_rows = aggregator.index_unmeasured_rows(batch)

    def pool_positives(self) -> SortedScores:
        """Return the sorted scores of all columns' positives, on the micro average's scale."""
        columns = range(self._scores.values.shape[1])
        positive_count = sum(len(self._get_positive_rows(column)) for column in columns)
        # Filled in chunks, since there can be as many positives as rows, or more.
        scores = np.empty(positive_count, self._get_pooled_scores(slice(0), 0).dtype)
        weights = np.empty(0 if self._weights is None else positive_count)
        start = 0
        for column in columns:
            positive_rows = self._get_positive_rows(column)
            for chunk in split_for_cache(len(positive_rows)):
                rows = positive_rows[chunk]
                stop = start + len(rows)
                scores[start:stop] = self._get_pooled_scores(rows, column)
                if self._weights is not None:
                    weights[start:stop] = self._weights.take(rows)
                start = stop
        return SortedScores.from_unsorted(scores, None if self._weights is None else weights)

    def _get_pooled_scores(self, rows: Array | slice, column: int) -> Array:
        """Return the ranking scores of `rows` in `column`, on the micro average's scale."""
        return to_pooled_scale(get_ranking_scores(self._scores, rows, column), column, self._schema)

    def rescale_negatives(self, split: SortedColumn) -> SortedScores:
        """Return the sorted negatives of one column, on the micro average's scale."""
        negatives = split.negatives
        return SortedScores(
            to_pooled_scale(negatives.scores, split.column, self._schema), negatives.weights
        )

    def map_blocks(self, function: Callable[[Iterator[SortedColumn]], Result]) -> Iterator[Result]:
        """Apply a function to each block of sorted columns in parallel, and yield in order."""
        row_count, column_count = self._scores.values.shape
        max_scores = (
            _MAX_SCORES_IN_MEMORY if self._weights is None else _MAX_WEIGHTED_SCORES_IN_MEMORY
        )
        worker_count = max(
            min(get_worker_count(row_count * column_count), max_scores // row_count), 1
        )
        round_count = -(-row_count * column_count // max_scores)
        blocks = split_range(column_count, column_count // (round_count * worker_count))
        return iter_parallel_map(
            lambda block: function(self._split_columns(block)), blocks, worker_count
        )

    def _split_columns(self, columns: slice) -> Iterator[SortedColumn]:
        """Yield the sorted positives and negatives of each of `columns`.

        Rows that are unmeasured for a column are in neither.
        """
        for column, values in enumerate(self._load_block(columns), columns.start):
            excluded_rows = self._get_unmeasured_rows(column) if self._get_unmeasured_rows else None
            yield SortedColumn(
                column,
                *split_and_sort(
                    values,
                    self._get_positive_rows(column),
                    self._weights,
                    keeps_rows=self._keeps_rows,
                    excluded_rows=excluded_rows,
                ),
            )

    def _load_block(self, columns: slice) -> Array:
        """Return the ranking scores of `columns`, contiguous with shape (n_columns, n_rows)."""
        scores = self._scores
        shape = columns.stop - columns.start, len(scores.values)
        block = np.empty(shape, scores.values.dtype if scores.row_max is None else np.float64)
        for rows in split_rows_for_cache(shape[1], shape[0] * 4):  # In tiles, to stay in cache.
            block[:, rows] = get_ranking_scores(scores, rows, columns)
        return block


def to_pooled_scale(scores: Array, column: int, schema: InputSchema) -> Array:
    """Return a column's scores on the scale that all columns share in a micro average.

    This adds 1 to `schema.negated_score_column`, which holds -p in place of 1 - p.
    """
    if schema.negated_score_column is None:
        return scores
    return np.add(scores, column == schema.negated_score_column, dtype=np.float64)
