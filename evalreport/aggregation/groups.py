"""Each group's mergeable contribution to the counts and the means."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.counts import MeanTerms
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.utils import sorting
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array, FloatArray


class GroupSums(NamedTuple):
    """Each group's Σw and Σwx in one weighted mean."""

    weight: FloatArray
    total: FloatArray

    @property
    def residuals(self) -> FloatArray:
        """Each group's Σw(x - m), where m is the overall mean."""
        return self.total - self.weight * float(self.total.sum() / self.weight.sum())

    def compute_influences(self) -> FloatArray:
        """Return, for each group, the mean minus the mean without it.

        It is 0 for a group that has all of the weight.
        """
        remaining_weight = self.weight.sum() - self.weight
        return self.residuals / np.where(remaining_weight > 0, remaining_weight, np.inf)


def factorize_groups(keys: Array) -> tuple[Array, Array]:
    """Return each row's index into the distinct integer `keys`, and those keys, ascending."""
    min_key = keys.min()
    if int(keys.max()) - int(min_key) > 2 * len(keys):
        return sorting.factorize_keys(keys, sort=True)
    offsets = keys - min_key if min_key else keys
    is_present = np.zeros(int(offsets.max()) + 1, dtype=bool)
    is_present[offsets] = True
    if is_present.all():
        return offsets.astype(np.intp, copy=False), np.arange(len(is_present)) + min_key
    return (is_present.cumsum() - 1).take(offsets), np.flatnonzero(is_present) + min_key


@dataclass(frozen=True)
class GroupStatistics:
    """The weight, class counts and mean sums of each group of dependent rows."""

    keys: Array
    """The distinct group keys, ascending."""
    weight: FloatArray
    class_counts: UnitClassCounts
    means: dict[str, GroupSums]
    n_classes: int
    confusion: SparseCounts | None = None
    """Keyed by (group index, true, predicted). Only costs and ordinal metrics need it."""

    @staticmethod
    def from_units(
        unit_counts: UnitClassCounts,
        terms_by_key: dict[str, MeanTerms],
        weights: Array | None,
        factorized_groups: tuple[Array, Array],
        n_classes: int,
    ) -> "GroupStatistics":
        """Sum the units' counts and mean terms by group, given the result of `factorize_groups`."""
        group_indices, keys = factorized_groups
        group_weights = sum_by_group(group_indices, weights, len(keys))
        means = {}
        for key, terms in terms_by_key.items():
            weight_sums = group_weights
            if terms.weights is not weights:
                weight_sums = sum_by_group(group_indices, terms.weights, len(keys))
            weighted = terms.values if terms.weights is None else terms.values * terms.weights
            means[key] = GroupSums(weight_sums, sum_by_group(group_indices, weighted, len(keys)))
        group_counts = unit_counts.aggregate_by_group(group_indices, len(keys), weights, n_classes)
        return GroupStatistics(keys, group_weights, group_counts, means, n_classes)

    def merge(self, other: "GroupStatistics") -> "GroupStatistics":
        """Return the statistics of the rows of both, combining groups that have the same key."""
        group_indices, keys = factorize_groups(np.append(self.keys, other.keys))

        def add_by_group(left: FloatArray, right: FloatArray) -> FloatArray:
            """Add two arrays of group sums, aligned on the merged keys."""
            return sum_by_group(group_indices, np.append(left, right), len(keys))

        confusion = None
        if self.confusion is not None and other.confusion is not None:
            left, right = np.split(group_indices, [len(self.keys)])
            confusion = self._reindex(self.confusion, left).merge(
                self._reindex(other.confusion, right)
            )
        return GroupStatistics(
            keys,
            add_by_group(self.weight, other.weight),
            self.class_counts.concatenate(other.class_counts).aggregate_by_group(
                group_indices, len(keys), None, self.n_classes
            ),
            {
                key: GroupSums(*map(add_by_group, sums, other.means[key]))
                for key, sums in self.means.items()
            },
            self.n_classes,
            confusion,
        )

    def _reindex(self, confusion: SparseCounts, group_indices: Array) -> SparseCounts:
        """Return `confusion` with each group index i replaced by `group_indices[i]`."""
        cell_count = self.n_classes * (self.n_classes + 1)
        group, cell = np.divmod(confusion.keys, cell_count)
        return replace(confusion, keys=group_indices[group].astype(np.int64) * cell_count + cell)

    def compute_recall_sums(self, class_index: int | None) -> GroupSums:
        """Return each group's support and tp in one class, or in all (accuracy) for None."""
        entries = self.class_counts
        is_selected = 1.0 if class_index is None else entries.label == class_index
        return GroupSums(
            entries.sum_by_unit((entries.tp + entries.fn) * is_selected),
            entries.sum_by_unit(entries.tp * is_selected),
        )
