"""The mergeable sums over rows of scores: losses, top-k credit, calibration and agreement."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalreport.schema.batch import Batch, Scores
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.means import Mean
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array, FloatArray

CALIBRATION_BINS = 15
TOP_K = (2, 5)
_EPSILON = float(np.finfo(np.float64).eps)
MAX_LOG_LOSS = 36  # -log(eps), the log loss of a probability of 0.
RESIDUAL_KEY = "residual"  # The key of the mean of y - p, which only groups need.


class CalibrationSums(NamedTuple):
    """The sums of each calibration bin, over weights w, probabilities p and outcomes y."""

    row_count: FloatArray
    weight: FloatArray
    predicted: FloatArray
    """Σwp"""
    observed: FloatArray
    """Σwy"""
    bernoulli_variance: FloatArray
    """Σw²p(1 - p)"""
    squared_residuals: FloatArray
    """Σw²(y - p)²"""
    residuals: FloatArray
    """Σw²(y - p)"""


@dataclass(frozen=True)
class ScoreSums:
    """The mergeable sums that the metrics and diagnostics of scores need, apart from rankings."""

    means: dict[str, Mean]
    calibration: FloatArray | None = None
    """The fields of `CalibrationSums`, as rows."""
    agreement: FloatArray | None = None
    """Binary: the rows in each (score range, predicted class). Otherwise the rows whose predicted
    class has the top score, and those where it has not."""
    saturated_error_count: int = 0
    """The number of rows with probability 0 for the true class, or 1 for another."""

    def merge(self, other: "ScoreSums") -> "ScoreSums":
        """Return the sums over the rows of both."""

        def add_optional(left: FloatArray | None, right: FloatArray | None) -> FloatArray | None:
            """Return `left + right`, or None if either is None."""
            return None if left is None or right is None else left + right

        return ScoreSums(
            {key: mean.merge(other.means[key]) for key, mean in self.means.items()},
            add_optional(self.calibration, other.calibration),
            add_optional(self.agreement, other.agreement),
            self.saturated_error_count + other.saturated_error_count,
        )


@dataclass(frozen=True)
class ScoreChunk:
    """A range of a batch's scored rows, with the reductions that every task applies to it."""

    batch: Batch
    scores: Scores
    rows: slice
    schema: InputSchema
    terms: dict[str, Array] | None = None
    """If given, receives each row's term in every mean, in arrays as long as `batch`."""

    @property
    def weights(self) -> FloatArray | None:
        """The sample weights of these rows."""
        return None if self.batch.weights is None else self.batch.weights[self.rows]

    @property
    def has_probabilities(self) -> bool:
        """Whether the scores can be converted to probabilities."""
        assert self.schema.score_format is not None
        return self.schema.score_format.is_probabilistic

    @property
    def can_saturate(self) -> bool:
        """Whether the input itself can hold a probability of exactly 0 or 1."""
        assert self.schema.score_format is not None
        return self.schema.score_format.kind in ("probability", "confidence")

    def compute_means(self, row_terms: dict[str, Array]) -> dict[str, Mean]:
        """Return the weighted mean of each array of `row_terms`, by key.

        If `terms` is set, the arrays are also copied into it at `rows`.
        """
        if self.terms is not None:
            for key, values in row_terms.items():
                stored = self.terms.setdefault(key, np.empty(len(self.batch), np.float32))
                stored[self.rows] = values
        return {key: Mean.from_values(values, self.weights) for key, values in row_terms.items()}

    def compute_residual_mean(self, probabilities: FloatArray, observed: Array) -> dict[str, Mean]:
        """Return {`RESIDUAL_KEY`: the mean of `observed - probabilities`}, or {} without groups."""
        if self.batch.groups is None:
            return {}
        residuals = (observed - probabilities).reshape(len(probabilities), -1).mean(axis=1)
        return self.compute_means({RESIDUAL_KEY: residuals})

    def sum_calibration(
        self, probabilities: FloatArray, observed: Array, is_included: Array | None = None
    ) -> FloatArray:
        """Return the stacked `CalibrationSums` of arrays of shape (n_rows,) or (n_rows, n).

        `is_included` is a mask of the same shape. The default includes every element.
        """
        weights = self.weights
        if weights is not None and probabilities.ndim == 2:
            weights = np.repeat(weights, probabilities.shape[1])
        selection = slice(None) if is_included is None else is_included.ravel()
        return _sum_calibration_bins(
            probabilities.ravel()[selection],
            observed.ravel()[selection],
            None if weights is None else weights[selection],
        )


def compute_log_losses(true_probability: FloatArray) -> FloatArray:
    """Return -log(p) of each probability, with p clipped to [eps, 1 - eps]."""
    losses: FloatArray = -np.log(np.clip(true_probability, _EPSILON, 1 - _EPSILON))
    return losses


def _sum_calibration_bins(
    probabilities: FloatArray, observed: Array, weights: Array | None
) -> FloatArray:
    """Return the stacked `CalibrationSums` of equal-width bins, shape (7, CALIBRATION_BINS)."""
    bins = np.minimum((probabilities * CALIBRATION_BINS).astype(np.intp), CALIBRATION_BINS - 1)
    # Grouping by outcome too lets every sum follow from the sums of 1, p and p².
    keys = bins + CALIBRATION_BINS * observed

    def sum_by_outcome(values: Array | None) -> FloatArray:
        """Sum `values` by (outcome, bin)."""
        return sum_by_group(keys, values, 2 * CALIBRATION_BINS).reshape(2, CALIBRATION_BINS)

    row_counts = sum_by_outcome(None)
    if weights is None:
        sum_w = sum_w2 = row_counts
        sum_wp = sum_w2p = sum_by_outcome(probabilities)
        sum_w2p2 = sum_by_outcome(probabilities * probabilities)
    else:
        weighted = weights * probabilities
        sum_w = sum_by_outcome(weights)
        sum_w2 = sum_by_outcome(weights * weights)
        sum_wp = sum_by_outcome(weighted)
        sum_w2p = sum_by_outcome(weighted * weights)
        sum_w2p2 = sum_by_outcome(weighted * weighted)
    return np.stack(
        CalibrationSums(
            row_count=row_counts.sum(axis=0),
            weight=sum_w.sum(axis=0),
            predicted=sum_wp.sum(axis=0),
            observed=sum_w[1],
            bernoulli_variance=np.maximum((sum_w2p - sum_w2p2).sum(axis=0), 0),
            squared_residuals=np.maximum(sum_w2[1] - 2 * sum_w2p[1] + sum_w2p2.sum(axis=0), 0),
            residuals=sum_w2[1] - sum_w2p.sum(axis=0),
        )
    )
