"""The interface of a statistic of one class's threshold table, such as ROC AUC."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.utils.arrays import compute_dot_product
from evalreport.utils.types import FloatArray


class ThresholdGradients(NamedTuple):
    """Derivatives by the weight of a row at each threshold, before division by the normalizers."""

    positive: FloatArray
    negative: FloatArray
    negative_above: FloatArray
    """For a negative whose score lies between the threshold and the next."""


class SegmentGradients(NamedTuple):
    """Derivatives by a row's weight, for each segment of sorted rows that share one."""

    positives: FloatArray
    """One segment for each threshold."""
    negatives: FloatArray
    """One segment below all thresholds, then one above each. If any negative equals a
    threshold, each of those is preceded by a segment at the threshold."""


class RankingStatistic(ABC):
    """A statistic and its gradient. Wherever a method takes `value`, it is that of `table`."""

    key: str

    @abstractmethod
    def compute_value(self, table: ThresholdTable) -> float:
        """Return the statistic, or NaN if it is undefined."""

    @abstractmethod
    def compute_bounds(self, table: ThresholdTable, value: float) -> tuple[float, float]:
        """Return the minimum and maximum over all orders of the rows within a stream's bins."""

    @abstractmethod
    def iterate_gradients(
        self, table: ThresholdTable, value: float
    ) -> Iterator[ThresholdGradients]:
        """Yield the gradients for each chunk of `table.iterate_chunks()`."""

    @abstractmethod
    def compute_gradient_below(self, table: ThresholdTable, value: float) -> float:
        """Return the unnormalized gradient of a negative below the lowest threshold."""

    def estimate_bias(self, table: ThresholdTable) -> float:
        """Return the approximate amount by which a sample overestimates the statistic.

        The default is 0.
        """
        return 0.0

    def get_normalizers(self, table: ThresholdTable) -> FloatArray:
        """Return the divisors of a positive's and of a negative's `ThresholdGradients`."""
        return np.array([table.positives.total, table.negatives.total])

    def compute_gradients(self, table: ThresholdTable, value: float) -> SegmentGradients:
        """Return the statistic's derivative with respect to a row's weight, by segment."""
        size, has_ties = len(table.low), table.negatives.has_ties
        positive_scale, negative_scale = 1 / self.get_normalizers(table)
        positives, negatives = np.empty(size), np.empty(1 + size * (1 + has_ties))
        negatives[0] = self.compute_gradient_below(table, value) * negative_scale
        by_threshold = negatives[1:].reshape(size, -1)
        for (indices, _), gradients in zip(
            table.iterate_chunks(), self.iterate_gradients(table, value), strict=True
        ):
            np.multiply(gradients.positive, positive_scale, out=positives[indices])
            np.multiply(gradients.negative_above, negative_scale, out=by_threshold[indices, -1])
            if has_ties:
                np.multiply(gradients.negative, negative_scale, out=by_threshold[indices, 0])
        return SegmentGradients(positives, negatives)

    def compute_variances(self, table: ThresholdTable, value: float) -> FloatArray:
        """Return the variance due to the positives, and that due to the negatives.

        Each is n / (n - 1) Σ (w ∂θ/∂w)², where n is the effective sample size. For ROC AUC their
        sum is DeLong's variance. Both are NaN if either class has an effective size of at most 1.

        References
        ----------
        DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44(3), 837-845.
        """
        sizes = np.array(table.compute_effective_sizes())
        if sizes.min() <= 1 + 1e-9:
            return np.full(2, np.nan)
        sums = self.sum_squared_influences(table, value) / self.get_normalizers(table) ** 2
        variances: FloatArray = np.maximum(sums, 0) * sizes / (sizes - 1)
        return variances

    def sum_squared_influences(self, table: ThresholdTable, value: float) -> FloatArray:
        """Return Σ (w × unnormalized gradient)² over the positives, and over the negatives."""
        _, all_negatives = table.squared_counts
        weight_below = all_negatives.total - all_negatives.at_least[0]
        positive_sum = 0.0
        negative_sum = weight_below * self.compute_gradient_below(table, value) ** 2
        for (indices, chunk), gradients in zip(
            table.iterate_chunks(), self.iterate_gradients(table, value), strict=True
        ):
            positives, negatives = chunk.squared_counts
            between = negatives.above.copy()
            at_least_next = all_negatives.at_least[indices.start + 1 : indices.stop + 1]
            between[: len(at_least_next)] -= at_least_next
            positive_sum += compute_dot_product(positives.tied, gradients.positive**2)
            negative_sum += compute_dot_product(between, gradients.negative_above**2)
            if negatives.has_ties:
                negative_sum += compute_dot_product(negatives.tied, gradients.negative**2)
        return np.array([positive_sum, negative_sum])
