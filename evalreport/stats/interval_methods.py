"""The methods that give a metric's confidence interval. docs/statistics.md has their coverage."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evalreport.utils.arrays import ALPHA, safe_divide
from evalreport.utils.types import FloatArray

_UNBOUNDED_RANGE_FACTOR = 1000  # With its upper limit this far away, a Beta is nearly a Gamma.


class IntervalMethod(ABC):
    """An interval's inputs, for one metric or, with array fields, for each class."""

    @abstractmethod
    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return the lower and upper 95% bounds for `value`, whose possible range is `limits`."""


@dataclass(frozen=True)
class BinomialInterval(IntervalMethod):
    """The Clopper-Pearson interval of a proportion of `sample_size` independent trials."""

    sample_size: Any

    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return the Clopper-Pearson bounds of the proportion `value`."""
        return compute_clopper_pearson(value, self.sample_size)


class WeightSums(NamedTuple):
    """The successes, or the failures, of a weighted proportion."""

    weight: FloatArray
    squared_weight: FloatArray
    next_weight: FloatArray
    """The weight of one more such row."""


@dataclass(frozen=True)
class WeightedBinomialInterval(IntervalMethod):
    """The interval of a proportion whose successes and failures may have different weights."""

    successes: WeightSums
    failures: WeightSums

    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return the weighted Clopper-Pearson bounds, which follow from the sums alone."""
        return compute_weighted_clopper_pearson(self.successes, self.failures)


@dataclass(frozen=True)
class EstimatedThresholdInterval(IntervalMethod):
    """The interval of a rate at a threshold that was estimated from the same data.

    On each side, the margin a at a fixed threshold and the shift b due to the threshold's error
    combine as sqrt(a² + b² + 2 ρ a b), the method of variance estimates recovery.

    References
    ----------
    Zou and Donner (2008), Statistics in Medicine 27(10), 1693-1702.
    """

    at_fixed_threshold: IntervalMethod
    shifts: tuple[float, float]
    """Downward and upward."""
    correlation: float

    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return the bounds at a fixed threshold, widened for the threshold's error."""
        margins = np.abs(self.at_fixed_threshold.compute_bounds(value, limits) - value)
        shifts = np.array(self.shifts)
        down, up = np.sqrt(margins**2 + shifts**2 + 2 * self.correlation * margins * shifts)
        return np.array([value - down, value + up]).clip(*limits)


@dataclass(frozen=True)
class SymmetricInterval(IntervalMethod):
    """The interval value ± `margin`, for a metric with no finite range."""

    margin: float

    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return `value` - `margin` and `value` + `margin`."""
        return np.array([value - self.margin, value + self.margin])


@dataclass(frozen=True)
class PrecomputedInterval(IntervalMethod):
    """Bounds that a metric has derived from the intervals of its parts."""

    low: float
    high: float

    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return `low` and `high`."""
        return np.array([self.low, self.high])


@dataclass(frozen=True)
class BetaInterval(IntervalMethod):
    """Quantiles of a moment-matched Beta distribution, after adding one pseudo-observation.

    The lower bound uses the mean value - `down_shift` and the variance `variance` +
    `down_shift`², and the upper bound likewise. This generalizes the Clopper-Pearson interval,
    whose bounds each add one unfavorable observation.
    """

    variance: Any
    down_shift: Any = 0.0
    """How far one more unfavorable unit would lower the value."""
    up_shift: Any = 0.0
    bias: float = 0.0
    """The interval also extends towards the bias-corrected value."""

    def compute_bounds(self, value: Any, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return the Beta bounds of `value`, computed with `limits` rescaled to [0, 1].

        An infinite upper limit is replaced by `_UNBOUNDED_RANGE_FACTOR` × (`value` + `up_shift`).
        """
        minimum, maximum = limits
        if math.isinf(maximum):
            maximum = _UNBOUNDED_RANGE_FACTOR * (float(value + self.up_shift) or 1)
        span = maximum - minimum
        scaled, variance = (value - minimum) / span, self.variance / span**2
        low = _compute_beta_lower_bound(scaled, variance, self.down_shift / span)
        high = 1 - _compute_beta_lower_bound(1 - scaled, variance, self.up_shift / span)
        low, high = minimum + span * low, minimum + span * np.maximum(high, scaled)
        return np.array([low - max(self.bias, 0), high - min(self.bias, 0)]).clip(minimum, maximum)


def compute_clopper_pearson(proportion: Any, sample_size: Any, alpha: float = ALPHA) -> FloatArray:
    """Return the lower and upper exact binomial bounds. `sample_size` may be fractional.

    References
    ----------
    Clopper and Pearson (1934), Biometrika 26(4), 404-413.
    """
    successes, failures = proportion * sample_size, (1 - proportion) * sample_size
    low = np.where(successes > 0, _compute_beta_quantile(successes, failures + 1, alpha / 2), 0)
    high = np.where(failures > 0, _compute_beta_quantile(successes + 1, failures, 1 - alpha / 2), 1)
    return np.where(np.isnan(successes), np.nan, [low, high])


def compute_weighted_clopper_pearson(
    successes: WeightSums, failures: WeightSums, alpha: float = ALPHA
) -> FloatArray:
    """Return the lower and upper bounds of S / (S + F), for weighted sums S and F.

    Each sum is modeled as a Gamma variable with mean Σw and variance Σw², and for each bound the
    opposing sum gets one more row. With equal weights, this is the Clopper-Pearson interval. Both
    bounds are NaN if S + F is 0.
    """

    def compute_lower_bound(target: WeightSums, complement: WeightSums) -> FloatArray:
        """Return the lower bound of `target` / (`target` + `complement`)."""
        complement_weight = complement.weight + complement.next_weight
        scale = safe_divide(target.squared_weight, target.weight)
        complement_scale = safe_divide(
            complement.squared_weight + complement.next_weight**2, complement_weight
        )
        shapes = safe_divide(target.weight, scale), safe_divide(complement_weight, complement_scale)
        quantile = _compute_beta_quantile(*shapes, alpha / 2)
        scaled = quantile * scale
        return np.nan_to_num(safe_divide(scaled, scaled + (1 - quantile) * complement_scale))

    low = compute_lower_bound(successes, failures)
    high = 1 - compute_lower_bound(failures, successes)
    return np.where(successes.weight + failures.weight > 0, [low, high], np.nan)


def _compute_beta_lower_bound(value: Any, variance: Any, shift: Any) -> FloatArray:
    """Return the `ALPHA` / 2 quantile of a moment-matched Beta, at most `value`.

    The distribution has the mean `value` - `shift` and the variance `variance` + `shift`².
    """
    mean = np.clip(value - shift, 0, 1)
    concentration = np.minimum(safe_divide(mean * (1 - mean), variance + shift**2, 1e15) - 1, 1e12)
    quantile = _compute_beta_quantile(mean * concentration, (1 - mean) * concentration, ALPHA / 2)
    bound = np.where(mean >= 1, 1.0, np.where((concentration > 0) & (mean > 0), quantile, 0))
    return np.where(np.isnan(mean + variance), np.nan, np.minimum(bound, value))


def _compute_beta_quantile(a: Any, b: Any, probability: float) -> Any:
    """Return the quantile of Beta(a, b) at `probability`."""
    from scipy import special  # Deferred: it is slow to import, and metric values do without.

    return special.betaincinv(a, b, probability)
