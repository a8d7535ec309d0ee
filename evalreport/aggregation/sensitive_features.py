"""The mergeable confusion counts of each value of a sensitive feature."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.groups import factorize_groups
from evalreport.aggregation.rows import RowData, build_record
from evalreport.schema.batch import Batch, SliceColumn, SliceValue, concatenate_batches
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.slices import remap_values

TN, FP, FN, TP = CELLS = (0, 1, 2, 3)
"""The index of each confusion cell. A row with no prediction counts as predicted negative."""


class FeatureSums(NamedTuple):
    """Sums over weights w, probabilities p and outcomes y, each of shape (n_entries, 4 cells)."""

    row_count: FloatArray
    weight: FloatArray
    squared_weight: FloatArray
    residual: FloatArray
    """Σw(p - y). This and the next two are 0 without probabilities."""
    weighted_residual: FloatArray
    """Σw²(p - y)"""
    squared_residual: FloatArray
    """Σw²(p - y)²"""

    def sum_entries(self, indices: Array, count: int) -> "FeatureSums":
        """Add the entries that have equal `indices`, giving `count` entries."""
        keys = (indices[:, None].astype(np.intp) * len(CELLS) + CELLS).ravel()
        return FeatureSums(*(_sum_by_cell(keys, sums.ravel(), count) for sums in self))


def _sum_by_cell(keys: Array, values: Array | None, entry_count: int) -> FloatArray:
    """Sum `values` by `keys`, which are entry × 4 + cell, into shape (`entry_count`, 4)."""
    return sum_by_group(keys, values, entry_count * len(CELLS)).reshape(-1, len(CELLS))


@dataclass(frozen=True)
class FeatureStatistics:
    """One entry for each value of a feature or, with `groups`, for each (value, cluster) pair."""

    column: SliceColumn
    """The feature's value in each entry."""
    cluster_keys: Array | None
    sums: FeatureSums

    def merge(self, other: "FeatureStatistics") -> "FeatureStatistics":
        """Return the statistics of the rows of both."""
        return FeatureStatistics(
            concatenate_batches([self.column, other.column]),
            concatenate_batches([self.cluster_keys, other.cluster_keys]),
            FeatureSums(*map(np.concatenate, zip(self.sums, other.sums, strict=True))),
        )._combine_equal_entries()

    def drop_clusters(self) -> "FeatureStatistics":
        """Return the statistics with one entry for each value."""
        return replace(self, cluster_keys=None)._combine_equal_entries()

    def remap_values(self, values: list[SliceValue]) -> "FeatureStatistics":
        """Replace `column.values` by `values`, and pool those that become equal."""
        return replace(self, column=remap_values(self.column, values))._combine_equal_entries()

    def _combine_equal_entries(self) -> "FeatureStatistics":
        """Return the statistics with the entries of equal value and cluster added."""
        indices, column, cluster_keys = _index_entries(self.column, self.cluster_keys)
        return FeatureStatistics(
            column, cluster_keys, self.sums.sum_entries(indices, len(column.codes))
        )


def _index_entries(
    column: SliceColumn, cluster_keys: Array | None
) -> tuple[Array, SliceColumn, Array | None]:
    """Return each row's index among the distinct (value, cluster) pairs, and those pairs."""
    keys = column.codes.astype(np.intp)
    if cluster_keys is None:
        indices, codes = factorize_groups(keys)
        return indices, SliceColumn(column.values, codes), None
    cluster_indices, distinct_keys = factorize_groups(cluster_keys)
    indices, pairs = factorize_groups(cluster_indices.astype(np.intp) * len(column.values) + keys)
    clusters, codes = np.divmod(pairs, len(column.values))
    return indices, SliceColumn(column.values, codes), distinct_keys[clusters]


def has_binary_probabilities(schema: InputSchema) -> bool:
    """Return whether each row has a probability of the positive class."""
    score_format = schema.score_format
    return schema.has_binary_scores and score_format is not None and score_format.is_probabilistic


def summarize_features(batch: Batch, schema: InputSchema) -> dict[str, FeatureStatistics]:
    """Return the statistics of each column of `batch.sensitive_features`.

    The residual sums are 0 unless the rows have binary probabilities.
    """
    if not batch.sensitive_features:
        return {}
    pairs, weights = batch.class_pairs, batch.weights
    is_positive = pairs.truth == schema.positive_class_index
    cells = 2 * is_positive.view(np.uint8) + (pairs.predicted == schema.positive_class_index)
    terms = [None, weights, None if weights is None else weights**2]
    if batch.scores is not None and has_binary_probabilities(schema):
        residuals = RowData(build_record(batch, schema), schema).probability - is_positive
        if weights is None:
            terms += [residuals, residuals, residuals**2]
        else:
            terms += [weights * residuals, weights**2 * residuals, (weights * residuals) ** 2]
    statistics = {}
    for name, feature in batch.sensitive_features.items():
        indices, column, cluster_keys = _index_entries(feature, batch.groups)
        keys = indices.astype(np.intp, copy=False) * len(CELLS) + cells
        sums = [_sum_by_cell(keys, values, len(column.codes)) for values in terms]
        sums += [np.zeros_like(sums[0])] * (len(FeatureSums._fields) - len(sums))
        statistics[name] = FeatureStatistics(column, cluster_keys, FeatureSums(*sums))
    return statistics
