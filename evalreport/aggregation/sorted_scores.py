"""Sorted scores, and the builder that turns them into an exact threshold table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from evalreport.aggregation.threshold_table import CumulativeCounts, ThresholdTable
from evalreport.schema.batch import concatenate_batches, take_rows
from evalreport.utils.arrays import (
    accumulate_reverse_inplace,
    compute_reverse_cumsum,
    get_count_dtype,
    get_index_dtype,
)
from evalreport.utils.parallel import split_for_cache
from evalreport.utils.sorting import (
    find_distinct_sorted,
    match_at_indices,
    search_ascending,
    sort_with_indices,
)
from evalreport.utils.types import Array


class InsertionIndices(NamedTuple):
    """The left and right insertion indices of thresholds in sorted scores.

    If no score equals a threshold, `right` is the same object as `left`.
    """

    left: Array
    right: Array


@dataclass(frozen=True)
class SortedScores:
    """The scores of one column's positives, or of its negatives, in ascending order."""

    scores: Array
    weights: Array | None = None
    rows: Array | None = None
    """The row index of each score, if `keeps_rows` was set."""

    @staticmethod
    def from_unsorted(
        scores: Array, weights: Array | None, *, keeps_rows: bool = False
    ) -> "SortedScores":
        """Sort `scores` with their weights. `scores` may be sorted in place.

        With `keeps_rows`, the result has each score's original index in `rows`.
        """
        if weights is None and not keeps_rows:
            scores.sort()
            return SortedScores(scores)
        order, ascending = sort_with_indices(scores)
        return SortedScores(ascending, take_rows(weights, order), order if keeps_rows else None)

    @staticmethod
    def from_parts(parts: list["SortedScores"]) -> "SortedScores":
        """Merge `parts` into one sorted sequence. `rows` is dropped unless there is one part."""
        if len(parts) == 1:
            return parts[0]
        scores = concatenate_batches([part.scores for part in parts])
        return SortedScores.from_unsorted(
            scores, concatenate_batches([part.weights for part in parts])
        )

    def __getitem__(self, indices: slice) -> "SortedScores":
        """Return the scores at `indices`, with their weights and row indices."""
        return SortedScores(
            self.scores[indices], take_rows(self.weights, indices), take_rows(self.rows, indices)
        )

    def locate_thresholds(self, thresholds: Array) -> InsertionIndices:
        """Find the insertion indices of the ascending `thresholds`."""
        left = np.empty(len(thresholds), get_index_dtype(len(self.scores)))
        tied_chunks = []
        for chunk in split_for_cache(len(thresholds)):
            indices = search_ascending(self.scores, thresholds[chunk])
            left[chunk] = indices
            tied = np.flatnonzero(match_at_indices(self.scores, indices, thresholds[chunk]))
            if len(tied):
                tied_chunks.append(tied + chunk.start)
        right = left.copy() if tied_chunks else left
        for tied in tied_chunks:
            right[tied] = self.scores.searchsorted(thresholds[tied], side="right")
        return InsertionIndices(left, right)

    def count_at_indices(self, indices: InsertionIndices) -> Iterator[CumulativeCounts]:
        """Yield the weight at or above, the weight above, and the total, for each threshold.

        `indices` are the thresholds' insertion indices. Weighted scores yield a second item, with
        the same sums of squared weights.
        """
        for sum_from in self._iterate_tail_sums():
            at_least = sum_from(indices.left)
            above = at_least if indices.right is indices.left else sum_from(indices.right)
            yield CumulativeCounts(at_least, above, float(sum_from(0)))

    def count_at_distinct_scores(self, tie_starts: Array | None) -> Iterator[CumulativeCounts]:
        """Yield the same as `count_at_indices`, with a threshold at each distinct score.

        `tie_starts` has the first index of each distinct score, or is None if all differ.
        """
        size = len(self.scores)
        if tie_starts is not None:
            boundaries = np.append(tie_starts, size)
            for sum_from in self._iterate_tail_sums():
                yield CumulativeCounts.from_tail_sums(sum_from(boundaries))
        elif self.weights is None:
            yield CumulativeCounts.from_tail_sums(
                np.arange(size, -1, -1, dtype=get_count_dtype(size))
            )
        else:
            yield CumulativeCounts.from_weights(self.weights)
            yield CumulativeCounts.from_weights(self.weights**2)

    def _iterate_tail_sums(self) -> Iterator[Callable[[Any], Any]]:
        """Yield functions that map an index i to sum(w[i:]), and then to sum(w[i:]²).

        They share one buffer, so each is valid only until the next is requested.
        """
        size = len(self.scores)
        if self.weights is None:
            total = get_count_dtype(size)(size)
            yield lambda indices: total - indices
            return
        buffer = compute_reverse_cumsum(self.weights)
        yield buffer.take
        np.square(self.weights, out=buffer[:-1])
        yield accumulate_reverse_inplace(buffer).take


def split_and_sort(
    scores: Array,
    positive_rows: Array,
    weights: Array | None,
    *,
    keeps_rows: bool,
    excluded_rows: Array | None = None,
) -> tuple[SortedScores, SortedScores]:
    """Return the sorted scores of the positives and of the negatives, overwriting `scores`.

    The rows at the indices `excluded_rows` are neither. With `keeps_rows`, both results have each
    score's row index in `rows`.
    """
    positives = SortedScores.from_unsorted(
        scores.take(positive_rows), take_rows(weights, positive_rows), keeps_rows=keeps_rows
    )
    if positives.rows is not None:
        positives = replace(positives, rows=positive_rows.take(positives.rows))
    # Validated scores are finite, so the other rows sort first and can be sliced off.
    removed_rows = (
        positive_rows if excluded_rows is None else np.append(positive_rows, excluded_rows)
    )
    scores[removed_rows] = -np.inf
    all_rows = SortedScores.from_unsorted(scores, weights, keeps_rows=keeps_rows)
    return positives, all_rows[len(removed_rows) :]


class ThresholdTableBuilder:
    """Builds every exact threshold table.

    Parameters
    ----------
    positives : SortedScores
    thresholds : array, optional
        Ascending, distinct thresholds. The default is the positives' distinct scores, which
        suffice for every ranking statistic.
    """

    def __init__(self, positives: SortedScores, thresholds: Array | None = None) -> None:
        self._positives = positives
        self._has_default_thresholds = thresholds is None
        self._tie_starts: Array | None = None
        if thresholds is None:
            thresholds, self._tie_starts = find_distinct_sorted(positives.scores)
        self.thresholds = thresholds

    def compute_positive_boundaries(self) -> Array:
        """Return the index of the first positive at each default threshold, then their count."""
        size = len(self._positives.scores)
        if self._tie_starts is None:
            return np.arange(size + 1, dtype=get_index_dtype(size))
        return np.append(self._tie_starts, size).astype(get_index_dtype(size))

    def count_at_thresholds(self, weighted: SortedScores) -> Iterator[CumulativeCounts]:
        """Yield cumulative counts at the default thresholds, for the positives' own scores.

        `weighted` may give those scores other weights.
        """
        return weighted.count_at_distinct_scores(self._tie_starts)

    def build_table(self, negatives: SortedScores) -> tuple[ThresholdTable, InsertionIndices]:
        """Return the table, and the thresholds' insertion indices in `negatives`."""
        indices = negatives.locate_thresholds(self.thresholds)
        return self.build_table_from_counts(list(negatives.count_at_indices(indices))), indices

    def build_table_from_counts(self, negatives: Sequence[CumulativeCounts]) -> ThresholdTable:
        """Return the table, given the negatives' cumulative weights and, optionally, squares."""
        if self._has_default_thresholds:
            positives = self.count_at_thresholds(self._positives)
        else:
            indices = self._positives.locate_thresholds(self.thresholds)
            positives = self._positives.count_at_indices(indices)
        positive_weights = next(positives)
        squares = (next(positives), negatives[1]) if len(negatives) > 1 else None
        return ThresholdTable(
            self.thresholds, self.thresholds, positive_weights, negatives[0], squares
        )
