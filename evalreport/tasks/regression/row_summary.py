"""What a long stream keeps in place of its rows. None of it depends on their order."""

from dataclasses import dataclass, replace

import numpy as np

from evalreport.aggregation.id_checksum import IdChecksum, compute_id_checksum
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.results.residuals import ErrorRow
from evalreport.schema.batch import Batch, NumericPairs
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.quantiles import EmpiricalDistribution
from evalreport.tasks.regression.largest_errors import list_largest_errors, merge_largest_errors
from evalreport.tasks.regression.point_grid import PointGrid
from evalreport.utils.types import Array

_MANTISSA_BITS = 10
_DROPPED_BITS = 52 - _MANTISSA_BITS
RELATIVE_BIN_WIDTH = 2.0**-_MANTISSA_BITS
"""The most by which an absolute error exceeds its bin's lower edge, relative to that edge."""


def compute_target_keys(pairs: NumericPairs) -> Array:
    """Return the bits of each target in single precision, which a change of dtype preserves."""
    targets: Array = pairs.truth.astype("<f4") + np.float32(0)  # Adding 0 turns -0.0 into 0.0.
    return targets.view("<i4")


def compute_target_checksum(batch: Batch, schema: InputSchema) -> IdChecksum:
    """Return the checksum of the targets and their weights, with each target as an id."""
    keys = compute_target_keys(batch.numeric_pairs)
    checksum = compute_id_checksum(Batch(batch.outcomes, weights=batch.weights, ids=keys), schema)
    assert checksum is not None
    return checksum


@dataclass(frozen=True)
class RowSummary:
    """The binned absolute errors of some rows."""

    error_bins: SparseCounts
    """Keyed by the leading bits of the absolute error as a float64."""

    @staticmethod
    def from_batch(batch: Batch) -> "RowSummary":
        """Bin the absolute errors of `batch`."""
        keys = np.abs(batch.numeric_pairs.compute_errors()).view(np.int64) >> _DROPPED_BITS
        return RowSummary(SparseCounts.from_keys(keys, batch.weights))

    def merge(self, other: "RowSummary") -> "RowSummary":
        """Return the summary of the rows of both."""
        return replace(self, error_bins=self.error_bins.merge(other.error_bins))

    def build_error_distribution(self) -> EmpiricalDistribution:
        """Return the distribution of the absolute errors, each at its bin's lower edge."""
        edges = (self.error_bins.keys << _DROPPED_BITS).view(np.float64)
        return EmpiricalDistribution.from_values(edges, self.error_bins.weight_sum)


@dataclass(frozen=True)
class OverallRowSummary(RowSummary):
    """The summary of a whole test set, with what its figures and its fingerprint need."""

    points: PointGrid
    largest_errors: tuple[ErrorRow, ...]
    target_checksum: IdChecksum

    @staticmethod
    def from_stream_batch(batch: Batch, schema: InputSchema) -> "OverallRowSummary":
        """Return the error bins, point grid, largest errors and target checksum of `batch`."""
        pairs = batch.numeric_pairs
        return OverallRowSummary(
            RowSummary.from_batch(batch).error_bins,
            PointGrid.from_points(pairs.predicted, pairs.compute_errors(), batch.weights),
            list_largest_errors(batch, streamed=True),
            compute_target_checksum(batch, schema),
        )

    def merge(self, other: RowSummary) -> "OverallRowSummary":
        """Return the summary of the rows of both."""
        assert isinstance(other, OverallRowSummary)
        return OverallRowSummary(
            self.error_bins.merge(other.error_bins),
            self.points.merge(other.points),
            merge_largest_errors(self.largest_errors + other.largest_errors),
            self.target_checksum.merge(other.target_checksum),
        )


def get_overall_summary(state: SufficientStatistics) -> OverallRowSummary:
    """Return the summary in the overall statistics of a stream that kept no rows."""
    assert isinstance(state.row_summary, OverallRowSummary)
    return state.row_summary
