"""The distribution of a numeric prediction's errors, in a size independent of the row count."""

from dataclasses import dataclass

from evalreport.utils.types import FloatArray


@dataclass(frozen=True)
class DensityGrid:
    """A two-dimensional histogram with equal bins."""

    x_limits: tuple[float, float]
    y_limits: tuple[float, float]
    row_counts: FloatArray
    """Shape (x_bin_count, y_bin_count). With weights, each row counts as weight / mean weight."""
    outside_count: int
    """The number of rows beyond the limits, which leave out extreme outliers."""


@dataclass(frozen=True)
class BinnedErrors:
    """The mean error in quantile bins of the prediction. The arrays have one entry per bin."""

    predicted: FloatArray
    """The mean prediction."""
    mean_errors: FloatArray
    margins: FloatArray
    """Half the width of each mean error's 95% interval, or NaN."""


@dataclass(frozen=True)
class ErrorRow:
    """One row with a large absolute error."""

    row: int | str | None
    """The id or the input position. None for a stream without ids."""
    truth: float
    predicted: float


@dataclass(frozen=True)
class ResidualSummary:
    """What the figures and tables of numeric errors show. An error is prediction minus truth."""

    prediction_grid: DensityGrid
    """True values on the x axis, and predictions on the y axis."""
    residual_grid: DensityGrid
    """Predictions on the x axis, and errors on the y axis."""
    binned_errors: BinnedErrors
    error_percentiles: dict[int, float]
    largest_errors: tuple[ErrorRow, ...]
    """By descending absolute error."""
    is_approximate: bool = False
    """Whether a stream's bins stood in for the rows, in all but `largest_errors`."""
