"""The influence of sampling units on a metric: the input of every variance and paired test.

Sign convention: a unit's influence is the metric minus the metric without that unit, so it is
positive if the unit raises the metric. To first order that is weight × gradient, where the
gradient is the metric's derivative with respect to the unit's weight.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from evalreport.utils.arrays import compute_dot_product, safe_divide
from evalreport.utils.types import Array, FloatArray


class Stratum(NamedTuple):
    """Units whose number a metric conditions on, as AUC does on that of the positives."""

    mask: Array
    effective_size: float


@dataclass(frozen=True)
class Influence:
    """Each unit's influence on one metric. Two on the same units can be subtracted."""

    values: FloatArray
    multiplicities: FloatArray
    """The number of identical units that each value stands for. It may be fractional."""
    get_value_indices: Callable[[], Array | slice] | None = None
    """Returns each unit's index in `values`, where identical units share one value."""
    strata: tuple[Stratum, ...] = ()
    degrees_of_freedom: float | None = None
    """Those of its variance, if a few small classes can dominate it."""

    @staticmethod
    def from_rows(values: FloatArray, unit_codes: Array | None = None) -> "Influence":
        """Sum the rows' influences by `unit_codes`. By default each row is a unit."""
        if unit_codes is not None:
            values = np.bincount(unit_codes, values).astype(np.float64, copy=False)
        return Influence(values, np.ones(len(values)))

    def __neg__(self) -> "Influence":
        """Return a copy with `values` negated."""
        return replace(self, values=-self.values)

    def __sub__(self, other: "Influence") -> "Influence":
        """Return a copy with `other.values` subtracted. Both must have the same units."""
        return replace(self, values=self.values - other.values)

    def expand_values(self) -> FloatArray:
        """Return one value for each unit, in the units' order."""
        if self.get_value_indices is None:
            return self.values
        return self.values[self.get_value_indices()]

    def compute_bias(self) -> float:
        """Return Quenouille's jackknife estimate of the metric's bias, -(n - 1) mean(I)."""
        unit_count = self.multiplicities.sum()
        return float(
            -compute_dot_product(self.multiplicities, self.values) * (unit_count - 1) / unit_count
        )

    def compute_typical_magnitude(self) -> float:
        """Return Σ|I|³ / ΣI²: the mean of |I|, weighted by each unit's part in the variance."""
        return _compute_typical_magnitude(self.values, self.multiplicities * self.values**2)


class InfluenceMoments(NamedTuple):
    """What an interval needs of an influence. The fields may be arrays, by class."""

    variance: Any
    typical_magnitude: Any = np.nan
    """See `Influence.compute_typical_magnitude`. Only cluster designs use it."""

    @staticmethod
    def from_values(values: FloatArray) -> "InfluenceMoments":
        """Summarize centered influences, with the variance ΣI²."""
        squares = values**2
        return InfluenceMoments(squares.sum(), _compute_typical_magnitude(values, squares))


def _compute_typical_magnitude(values: FloatArray, squares: FloatArray) -> float:
    """Return the mean of |`values`|, weighted by `squares`."""
    return float(safe_divide(compute_dot_product(squares, np.abs(values)), float(squares.sum()), 0))
