"""Mergeable, fixed-size histograms of the scores, for streams too long to keep."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from evalreport.aggregation.column_sorter import ColumnSorter, SortedColumn
from evalreport.aggregation.ranking import RankingPlan, Rankings, summarize_table
from evalreport.aggregation.sorted_scores import SortedScores
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.schema.batch import Batch, Scores
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.histogram import Histogram, HistogramBuilder

# The maximum number of bins for one column, and for all columns together.
_TEST_SET_BIN_LIMITS = 2**16, 2**21
_SLICE_BIN_LIMITS = 2**13, 2**14
_MIN_BINS = 64


@dataclass(frozen=True)
class Sketch:
    """A histogram of each score column, and one of all (row, class) pairs."""

    columns: tuple[Histogram, ...]
    micro: Histogram
    binnings: tuple[HistogramBuilder, HistogramBuilder]
    """That of `columns`, and that of `micro`."""

    @staticmethod
    def from_batch(
        batch: Batch, scores: Scores, schema: InputSchema, *, is_slice: bool
    ) -> "Sketch":
        """Bin `scores`. With `is_slice`, use fewer bins than for the whole test set."""
        assert schema.score_format is not None
        max_bins, bin_budget = _SLICE_BIN_LIMITS if is_slice else _TEST_SET_BIN_LIMITS
        saturating = schema.score_format.kind in ("probability", "confidence")
        bins_per_column = int(
            np.clip(bin_budget // len(schema.scored_classes), _MIN_BINS, max_bins)
        )
        binning, micro_binning = (
            HistogramBuilder(bins_per_column, saturating),
            HistogramBuilder(max_bins, saturating),
        )
        sorter = ColumnSorter(batch, scores, schema, keeps_rows=False)

        def bin_column(split: SortedColumn) -> Histogram:
            """Return the histogram of one column's positives and negatives."""
            positives = _bin_scores(split.positives, binning, is_positive=True)
            negatives = _bin_scores(split.negatives, binning, is_positive=False)
            return binning.merge([positives, negatives])

        def bin_block(sorted_columns: Iterator[SortedColumn]) -> tuple[list[Histogram], Histogram]:
            """Return each column's histogram, and that of the block's pooled negatives."""
            block = list(sorted_columns)
            negatives = SortedScores.from_parts(list(map(sorter.rescale_negatives, block)))
            micro_negatives = _bin_scores(negatives, micro_binning, is_positive=False)
            return list(map(bin_column, block)), micro_negatives

        columns: list[Histogram] = []
        micro = _bin_scores(sorter.pool_positives(), micro_binning, is_positive=True)
        for block_columns, micro_negatives in sorter.map_blocks(bin_block):
            columns += block_columns
            micro = micro_binning.merge([micro, micro_negatives])
        return Sketch(tuple(columns), micro, (binning, micro_binning))

    def merge(self, other: "Sketch") -> "Sketch":
        """Return the histograms of the scores of both."""
        binning, micro_binning = self.binnings
        columns = tuple(map(binning.merge, zip(self.columns, other.columns, strict=True)))
        return Sketch(columns, micro_binning.merge([self.micro, other.micro]), self.binnings)

    def compute_rankings(self, plan: RankingPlan) -> Rankings:
        """Compute the planned statistics, with bounds for the unknown order within bins."""
        tables = map(ThresholdTable.from_bins, self.columns)
        columns = tuple(summarize_table(table, plan) for table in tables)
        micro = summarize_table(ThresholdTable.from_bins(self.micro), plan, is_micro=True)
        return Rankings(columns, micro, is_binned=True)


def _bin_scores(scores: SortedScores, binning: HistogramBuilder, *, is_positive: bool) -> Histogram:
    """Bin one class in the layout of `ThresholdTable.from_bins`, with 0 for the other class.

    `is_positive` says whether `scores` are those of the positives or of the negatives.
    """
    weights = None if scores.weights is None else np.stack([scores.weights, scores.weights**2])
    bins = binning.build(scores.scores, weights)
    sums = np.zeros((2 * len(bins.sums), len(bins.low)))
    sums[0 if is_positive else 1 :: 2] = bins.sums
    return replace(bins, sums=sums)
