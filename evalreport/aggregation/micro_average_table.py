"""The threshold table of all (row, class) pairs, accumulated one score column at a time."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.sorted_scores import SortedScores, ThresholdTableBuilder
from evalreport.aggregation.threshold_table import CumulativeCounts, ThresholdTable
from evalreport.schema.batch import take_rows
from evalreport.utils.arrays import accumulate_reverse_inplace, get_count_dtype
from evalreport.utils.parallel import split_for_cache
from evalreport.utils.sorting import match_at_indices, search_ascending
from evalreport.utils.types import Array

_SPLIT_CANDIDATE_COUNT = 32


class _Increment(NamedTuple):
    """Weights of negatives to add at some threshold indices."""

    threshold_indices: Array | slice
    weights: Array
    is_tied: bool
    """Whether the scores equal their threshold. Otherwise they lie between it and the next."""


class NegativeCounts(NamedTuple):
    """The contribution of some negatives to a `MicroAverageTable`."""

    weight_below: float
    """The weight below the lowest threshold."""
    increments: list[_Increment]


class MicroAverageTable:
    """Counts negatives at the pooled positives' thresholds, without sorting all scores together.

    Parameters
    ----------
    positives : SortedScores
        The positives of all classes.
    score_count : int
        The size of the score matrix, which bounds the counts.
    """

    def __init__(self, positives: SortedScores, score_count: int) -> None:
        self._builder = ThresholdTableBuilder(positives)
        self._thresholds = self._builder.thresholds
        self._dtype = get_count_dtype(score_count) if positives.weights is None else np.float64
        self._weight_below = 0.0
        self._weights_by_is_tied: dict[bool, Array] = defaultdict(
            partial(np.zeros, len(self._thresholds) + 1, self._dtype)
        )

    def count_negatives(self, negatives: SortedScores) -> NegativeCounts:
        """Count `negatives` at each threshold. This changes no state, so it is thread-safe.

        Low scores are mostly negatives and high scores mostly thresholds. The range is split in
        two, and in each part the shorter array is searched for in the longer one.
        """
        thresholds, scores, weights = self._thresholds, negatives.scores, negatives.weights
        if not len(thresholds):
            return NegativeCounts(float(len(scores) if weights is None else weights.sum()), [])
        stride = len(thresholds) // _SPLIT_CANDIDATE_COUNT + 1
        candidates = np.arange(len(thresholds) - 1, -1, -stride)
        search_costs = candidates - scores.searchsorted(thresholds[candidates])
        split = candidates[search_costs.argmin()]

        indices = negatives.locate_thresholds(thresholds[: split + 1])
        counts = next(negatives.count_at_indices(indices))
        increments = [_Increment(slice(split), counts.above[:-1] - counts.at_least[1:], False)]
        if counts.has_ties:
            increments.append(_Increment(slice(split), counts.tied[:-1], True))
        increments.extend(self._locate_negatives(negatives[indices.left[-1] :]))
        return NegativeCounts(counts.total - float(counts.at_least[0]), increments)

    def _locate_negatives(self, negatives: SortedScores) -> Iterator[_Increment]:
        """Yield increments by searching for each negative among the thresholds."""
        index_dtype = np.min_scalar_type(len(self._thresholds))
        for chunk in split_for_cache(len(negatives.scores)):
            scores, weights = negatives.scores[chunk], take_rows(negatives.weights, chunk)
            insertion_indices = search_ascending(self._thresholds, scores)
            tied = match_at_indices(self._thresholds, insertion_indices, scores)
            indices = (insertion_indices - ~tied).astype(index_dtype)
            yield _Increment(indices, ~tied if weights is None else weights * ~tied, False)
            if tied.any():
                yield _Increment(indices, tied if weights is None else weights * tied, True)

    def add_counts(self, counts: NegativeCounts) -> None:
        """Accumulate a result of `count_negatives`."""
        self._weight_below += counts.weight_below
        for indices, weights, is_tied in counts.increments:
            totals = self._weights_by_is_tied[is_tied]
            if isinstance(indices, slice):
                totals[indices] += weights.astype(self._dtype, copy=False)
            else:
                np.add.at(totals, indices, weights.astype(self._dtype, copy=False))

    def build_table(self) -> ThresholdTable:
        """Return the table. This overwrites the accumulated counts, so call it only once.

        It has no squared weights: pairs from one row are dependent, so they give no variance.
        """
        between, tied = self._weights_by_is_tied[False], self._weights_by_is_tied.get(True)
        tail_sums = accumulate_reverse_inplace(
            between if tied is None else np.add(tied, between, out=tied)
        )
        at_least = above = tail_sums[:-1]
        if tied is not None:
            above = np.add(between[:-1], tail_sums[1:], out=between[:-1])
        negatives = CumulativeCounts(at_least, above, self._weight_below + float(tail_sums[0]))
        return self._builder.build_table_from_counts([negatives])
