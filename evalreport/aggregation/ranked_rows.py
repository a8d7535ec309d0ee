"""One class's threshold table, linked to its rows so that their influences can be computed."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.ranking_statistic import RankingStatistic, SegmentGradients
from evalreport.aggregation.sorted_scores import (
    InsertionIndices,
    SortedScores,
    ThresholdTableBuilder,
    split_and_sort,
)
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.utils.arrays import get_index_dtype
from evalreport.utils.types import Array, FloatArray


class SegmentBoundaries(NamedTuple):
    """The indices in the sorted scores that delimit the segments of `SegmentGradients`."""

    positives: Array
    negatives: Array


class RankedRows:
    """A class's sorted positives and negatives, and their `table`.

    Everything but `table` requires scores that were sorted with ``keeps_rows=True``.
    """

    def __init__(self, positives: SortedScores, negatives: SortedScores) -> None:
        self.positives, self.negatives = positives, negatives
        self._builder = ThresholdTableBuilder(positives)
        self.table, self._negative_indices = self._builder.build_table(negatives)

    @staticmethod
    def from_scores(scores: Array, is_positive: Array, weights: Array | None) -> "RankedRows":
        """Rank rows by their unsorted `scores`."""
        positive_rows = np.flatnonzero(is_positive)
        return RankedRows(*split_and_sort(scores.copy(), positive_rows, weights, keeps_rows=True))

    def compute_gradient(self, statistic: RankingStatistic) -> FloatArray:
        """Return the derivative of `statistic` with respect to each row's weight."""
        gradients = statistic.compute_gradients(self.table, statistic.compute_value(self.table))
        by_row = np.empty(len(self.positives.scores) + len(self.negatives.scores))
        for scores, boundaries, by_segment in zip(
            (self.positives, self.negatives), self.find_segments(), gradients, strict=True
        ):
            by_row[scores.rows] = np.repeat(by_segment, np.diff(boundaries))
        return by_row

    def sum_influences(
        self,
        segments: SegmentBoundaries,
        gradients: Iterable[SegmentGradients],
        unit_codes: Array | None,
        unit_count: int,
    ) -> FloatArray:
        """Sum weight × gradient over the rows of each unit.

        Parameters
        ----------
        segments : SegmentBoundaries
        gradients : iterable of SegmentGradients
            One for each statistic.
        unit_codes : array of shape (n_rows,) or None
            Each row's unit. With None, each row is a unit.
        unit_count : int

        Returns
        -------
        array of shape (n_statistics, unit_count)
        """
        from scipy import sparse  # Deferred: it is slow to import, and metric values do without.

        def build_matrix(scores: SortedScores, boundaries: Array) -> "sparse.csc_array[np.float64]":
            """Return the sparse (n_units, n_segments) matrix of the weights of `scores`."""
            # Rows sorted by score are already a compressed matrix of units × segments.
            rows = np.asarray(scores.rows)
            units = rows if unit_codes is None else unit_codes.take(rows)
            weights = np.ones(len(rows)) if scores.weights is None else scores.weights
            shape = unit_count, len(boundaries) - 1
            return sparse.csc_array((weights, units, boundaries), shape=shape)

        positives = build_matrix(self.positives, segments.positives)
        negatives = build_matrix(self.negatives, segments.negatives)
        return np.array(
            [
                positives @ gradient.positives + negatives @ gradient.negatives
                for gradient in gradients
            ]
        )

    def find_segments(self) -> SegmentBoundaries:
        """Return the segments for gradients that were computed from `self.table`."""
        return self._build_segments(
            self._builder.compute_positive_boundaries(), self._negative_indices
        )

    def find_segments_in(
        self, table: ThresholdTable, transform: Callable[[Array], Array]
    ) -> SegmentBoundaries:
        """Return the segments for gradients from another table, a result of `merge_skipped`.

        `transform` is an increasing function from these scores to the scale of `table`.
        """
        positives, negatives = transform(self.positives.scores), transform(self.negatives.scores)
        inner_boundaries = positives.searchsorted(table.low[:-1], "right")
        return self._build_segments(
            np.concatenate([[0], inner_boundaries, [len(positives)]]),
            InsertionIndices(
                negatives.searchsorted(table.low), negatives.searchsorted(table.low, "right")
            ),
        )

    def _build_segments(
        self, positive_boundaries: Array, negative_indices: InsertionIndices
    ) -> SegmentBoundaries:
        """Return where each segment starts in the sorted positives and in the sorted negatives."""
        left, right = negative_indices
        inner_boundaries = left if right is left else np.column_stack([left, right]).ravel()
        negative_count = len(self.negatives.scores)
        dtype = get_index_dtype(len(self.positives.scores) + negative_count)
        return SegmentBoundaries(
            positive_boundaries.astype(dtype, copy=False),
            np.concatenate([[0], inner_boundaries, [negative_count]], dtype=dtype),
        )
