"""Quantiles of weighted values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalreport.utils.types import FloatArray

_TIE_TOLERANCE = 1e-13
"""Relative to the total weight: the rounding error within which a cumulative weight is a tie."""


@dataclass(frozen=True)
class EmpiricalDistribution:
    """Values in ascending order, with their positive weights."""

    values: FloatArray
    weights: FloatArray

    @cached_property
    def cumulative_weights(self) -> FloatArray:
        """The weight of each value and of all before it."""
        return self.weights.cumsum()

    @staticmethod
    def from_values(values: FloatArray, weights: FloatArray | None) -> "EmpiricalDistribution":
        """Sort `values`, and drop those of weight 0. At least one must have a positive weight."""
        if weights is None:
            return EmpiricalDistribution(np.sort(values), np.broadcast_to(1.0, len(values)))
        order = np.argsort(values)
        order = order[weights[order] > 0]
        return EmpiricalDistribution(values[order], weights[order])

    def compute_quantile(self, probability: float) -> float:
        """Return the inverse of the distribution function, averaged where that function is flat.

        With equal weights, the quantile at 0.5 is the usual median.

        References
        ----------
        Hyndman and Fan (1996), The American Statistician 50(4), 361-365, definition 2.
        """
        total = self.cumulative_weights[-1]
        targets = total * (probability + np.array([-_TIE_TOLERANCE, _TIE_TOLERANCE]))
        indices = np.searchsorted(self.cumulative_weights, targets)
        return float(self.values.take(indices, mode="clip").mean())

    def compute_shortest_half(self) -> float:
        """Return the length of the shortest interval that holds more than half of the weight."""
        cumulative = self.cumulative_weights
        half = cumulative[-1] * (0.5 + _TIE_TOLERANCE)
        ends = np.searchsorted(cumulative, np.append(0, cumulative[:-1]) + half)
        ends = ends[ends < len(cumulative)]
        return float((self.values[ends] - self.values[: len(ends)]).min())
