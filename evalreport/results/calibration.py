"""Calibration bins, the reliability curve and the recalibration coefficients."""

from dataclasses import dataclass

from evalreport.utils.types import FloatArray, IntArray

# Tuned: how far from 1 a reported slope is, in absolute terms and in standard errors.
_MIN_SLOPE_DEVIATION = 0.15
_MIN_SLOPE_Z = 2.6


@dataclass(frozen=True)
class ReliabilityCurve:
    """The mean predicted probability and the observed frequency of each plotted point."""

    predicted: FloatArray
    observed: FloatArray
    intervals: FloatArray
    """Shape (2, point_count): lower and upper bounds. NaN if the items are not independent."""


@dataclass(frozen=True)
class Coefficient:
    """A coefficient of the logistic recalibration, with its standard error."""

    value: float
    standard_error: float


@dataclass(frozen=True)
class Calibration:
    """The non-empty equal-width bins of the ECE, the reliability curve and the coefficients."""

    bin_indices: IntArray
    row_counts: FloatArray
    weight_shares: FloatArray
    """Each bin's fraction of the total weight."""
    predicted: FloatArray
    observed: FloatArray
    noise_limit: float
    """Three standard deviations above the ECE that a calibrated model shows on this many rows."""
    reliability_curve: ReliabilityCurve | None = None
    fitted_slope: Coefficient | None = None
    fitted_intercept: Coefficient | None = None

    @property
    def notable_slope(self) -> float | None:
        """The calibration slope if it differs from 1 significantly and substantially, else None."""
        slope = self.fitted_slope
        is_notable = slope and abs(slope.value - 1) > max(
            _MIN_SLOPE_DEVIATION, _MIN_SLOPE_Z * slope.standard_error
        )
        return slope.value if slope and is_notable else None
