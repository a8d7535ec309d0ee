"""A mergeable histogram of binary scores, with sums for each hash bucket."""

from dataclasses import dataclass, replace

import numpy as np

from evalreport.aggregation.blocks import BUCKET_COUNT
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.histogram import Histogram, HistogramBuilder
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array

_MAX_BINS = 1024  # Tuned: coarse bins add noise to an influence, which only widens an interval.


@dataclass(frozen=True)
class BucketHistogram:
    """Bins that all buckets share. Rows 2b and 2b + 1 sum bucket b's positives and negatives."""

    histogram: Histogram
    builder: HistogramBuilder

    @staticmethod
    def from_batch(batch: Batch, buckets: Array, schema: InputSchema) -> "BucketHistogram | None":
        """Bin the positive class's scores by each row's bucket, or return None unless binary."""
        if batch.scores is None or schema.score_format is None or not schema.has_binary_scores:
            return None
        scores = batch.scores.values[:, schema.positive_class_index]
        builder = HistogramBuilder(_MAX_BINS, schema.score_format.kind == "probability")
        bins = builder.build(np.sort(scores))
        is_negative = batch.class_pairs.truth != schema.positive_class_index
        cells = (2 * buckets + is_negative) * len(bins.low) + bins.high.searchsorted(scores)
        sums = sum_by_group(cells, batch.weights, 2 * BUCKET_COUNT * len(bins.low))
        return BucketHistogram(replace(bins, sums=sums.reshape(2 * BUCKET_COUNT, -1)), builder)

    def merge(self, other: "BucketHistogram") -> "BucketHistogram":
        """Return the histogram of the scores of both."""
        return replace(self, histogram=self.builder.merge([self.histogram, other.histogram]))

    def build_table(self, multiplicities: Array) -> ThresholdTable:
        """Return the threshold table in which bucket b counts `multiplicities[b]` times."""
        sums = np.tensordot(multiplicities, self.histogram.sums.reshape(BUCKET_COUNT, 2, -1), 1)
        return ThresholdTable.from_bins(replace(self.histogram, sums=sums))
