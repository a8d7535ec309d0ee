"""The interval method of the regression metrics that are smooth functions of sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalreport.stats.interval_methods import IntervalMethod
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.types import FloatArray
from evalreport.variance.sample import Sample

_MIN_ROWS = 10


def check_sample_size(units: Sample) -> None:
    """Raise `NoInterval` if `units` has too few rows or groups."""
    units.design.check_sample_size()
    if units.counts.effective_unit_count < _MIN_ROWS - 1e-6:
        raise NoInterval(f"an interval needs {_MIN_ROWS} rows")


@dataclass(frozen=True)
class ExtremeUnitInterval(IntervalMethod):
    """A t interval that allows on each side for one more unit as extreme as any observed.

    A sample of heavy-tailed errors usually lacks the rare large ones, which makes both the
    estimate and its variance too small. With s as the shift that such a unit would cause, the
    margin is s + t √(variance + s²), where t has `unit_count` - 1 degrees of freedom.
    """

    variance: float
    """The linearized variance, with no correction for the sample size."""
    shifts: FloatArray
    """Downward and upward."""
    unit_count: float
    apply_offsets: Callable[[Any, FloatArray], FloatArray]
    """Takes the metric's value and the two signed margins, and returns its bounds."""

    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return the bounds of `value`, in ascending order."""
        from evalreport.stats.inference import compute_t_critical_value  # It imports SciPy.

        variance = self.variance * self.unit_count / (self.unit_count - 1)
        critical_value = compute_t_critical_value(self.unit_count - 1)
        margins = self.shifts + critical_value * np.sqrt(variance + self.shifts**2)
        return np.sort(self.apply_offsets(value, margins * [-1, 1]))
