"""Combines the classes' influences into that on a macro or weighted average."""

from typing import NamedTuple

import numpy as np

from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import FloatArray


class ClassInfluence(NamedTuple):
    """The units' influences on one class's ranking statistics."""

    positive_weights: FloatArray
    """Each unit's weight in the class."""
    values: list[float]
    """Each statistic's value."""
    influences: FloatArray
    """Of shape (n_statistics, n_units)."""


class MacroInfluence:
    """Accumulates the mean of the classes' influences."""

    def __init__(self, statistic_count: int, unit_count: int) -> None:
        self._influence_sum = np.zeros((statistic_count, unit_count))
        self._class_count = 0

    def add_class(self, result: ClassInfluence) -> None:
        """Add one class's influences to the sum."""
        self._influence_sum += result.influences
        self._class_count += 1

    def compute_influences(self) -> FloatArray:
        """Return the mean over classes, of shape (n_statistics, n_units), or 0s with no class."""
        return safe_divide(self._influence_sum, self._class_count, 0)


class WeightedInfluence:
    """Accumulates the influence on the support-weighted average θ = Σ s_k θ_k / Σ s_k.

    A unit with weight w_k in class k also changes the supports s_k, so its influence is
    Σ (s_k I_k + w_k (θ_k - θ)) / Σ s_k, where I_k is its influence on θ_k.
    """

    def __init__(self, statistic_count: int, unit_count: int) -> None:
        self._influence_sum = np.zeros((statistic_count, unit_count))
        self._unit_weights = np.zeros(unit_count)
        self._value_sums = np.zeros(statistic_count)

    def add_class(self, result: ClassInfluence) -> None:
        """Add one class's terms to the sums in the formula of the influence."""
        weights, values, influences = result
        support = weights.sum()
        self._influence_sum += influences * support + np.outer(values, weights)
        self._unit_weights += weights
        self._value_sums += np.multiply(values, support)

    def compute_influences(self) -> FloatArray:
        """Return the influences, of shape (n_statistics, n_units), or 0s with no support."""
        support = float(self._unit_weights.sum())
        averages = safe_divide(self._value_sums, support, 0)
        return safe_divide(self._influence_sum - np.outer(averages, self._unit_weights), support, 0)
