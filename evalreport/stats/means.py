"""Weighted means that can be merged, with their sampling variance."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalreport.utils.arrays import compute_dot_product, compute_effective_sample_size
from evalreport.utils.types import Array


@dataclass(frozen=True)
class Mean:
    """The sufficient statistics of a weighted mean. The fields may be arrays, for many means."""

    weight_sum: Any
    """Σw"""
    squared_weight_sum: Any
    """Σw²"""
    weighted_sum: Any
    """Σwx"""
    cross_sum: Any
    """Σw²x"""
    squared_term_sum: Any
    """Σw²x²"""

    @staticmethod
    def from_values(values: Array, weights: Array | None) -> "Mean":
        """Return the statistics of `values`, with equal weights if `weights` is None."""
        values = values.astype(np.float64, copy=False)
        if weights is None:
            row_count, total = np.float64(len(values)), values.sum()
            return Mean(row_count, row_count, total, total, compute_dot_product(values, values))
        terms = weights * values
        return Mean(
            weights.sum(),
            compute_dot_product(weights, weights),
            terms.sum(),
            compute_dot_product(terms, weights),
            compute_dot_product(terms, terms),
        )

    @staticmethod
    def stack(means: Sequence["Mean"]) -> "Mean":
        """Stack scalar means into one `Mean` whose fields are arrays."""
        return Mean(*np.array([list(vars(mean).values()) for mean in means]).T)

    def merge(self, other: "Mean") -> "Mean":
        """Return the mean of the observations of both."""
        return Mean(*map(operator.add, vars(self).values(), vars(other).values()))

    def subtract(self, part: "Mean") -> "Mean":
        """Return the mean of the observations that are not in the subset `part`."""
        return Mean(*map(operator.sub, vars(self).values(), vars(part).values()))

    @property
    def value(self) -> float:
        """The weighted mean, Σwx / Σw."""
        return float(self.weighted_sum / self.weight_sum)

    @property
    def effective_size(self) -> float:
        """Kish's effective sample size."""
        return float(compute_effective_sample_size(self.weight_sum, self.squared_weight_sum))

    @property
    def variance(self) -> float:
        """The sandwich variance of the mean m, Σw²(x - m)² / (Σw)²."""
        squared_deviations = (
            self.squared_term_sum
            - 2 * self.value * self.cross_sum
            + self.value**2 * self.squared_weight_sum
        )
        return float(max(squared_deviations, 0) / self.weight_sum**2)
