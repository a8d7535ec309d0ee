"""The reliability curve, the recalibration coefficients and the noise limit of the ECE."""

import math

import numpy as np

from evalreport.aggregation.score_sums import CalibrationSums
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.metrics.base import UndefinedMetric
from evalreport.metrics.calibration_error import compute_calibration_design_effect
from evalreport.metrics.named.recalibration import fit_recalibration
from evalreport.results.calibration import Calibration, Coefficient, ReliabilityCurve
from evalreport.stats.interval_methods import (
    WeightSums,
    compute_clopper_pearson,
    compute_weighted_clopper_pearson,
)
from evalreport.utils.arrays import compute_dot_product, safe_divide, sum_by_group
from evalreport.utils.types import Array
from evalreport.validation.scores import to_log_odds
from evalreport.variance.sample import Sample

# All of these constants are tuned.
_MIN_EVENTS = 20
"""The smallest sample for a regression fit, or for one point of the reliability curve."""
_POINT_COUNT_RANGE = (3, 12)
_FINE_BIN_COUNT = 1000
"""More thresholds are merged into about this many bins, which changes no displayed digit."""


def compute_calibration(
    design: Sample, table: ThresholdTable | None, *, has_independent_items: bool
) -> Calibration | None:
    """Return the calibration analysis, or None if there are no probabilities.

    The coefficients need `table`, the threshold table of a binary evaluation. Without
    `has_independent_items`, a reliability curve that is built from the ECE bins has NaN intervals.
    """
    score_sums = design.state.score_sums
    if score_sums is None or score_sums.calibration is None:
        return None
    inflation = compute_calibration_design_effect(design)
    occupied = np.flatnonzero(CalibrationSums(*score_sums.calibration).weight > 0)
    bins = CalibrationSums(*score_sums.calibration[:, occupied])
    curve = slope = intercept = None
    if table is not None:
        fine_bins = _FineBins(table, design, inflation)
        slope = fine_bins.fit_coefficient(fixes_slope=False)
        if design.schema.pos_label_index is not None:
            intercept = fine_bins.fit_coefficient(fixes_slope=True)
            curve = fine_bins.compute_reliability_curve()
    if curve is None:
        curve = _merge_small_bins(bins, design, inflation, has_intervals=has_independent_items)
    return Calibration(
        occupied,
        bins.row_count,
        bins.weight / bins.weight.sum(),
        bins.predicted / bins.weight,
        bins.observed / bins.weight,
        _compute_noise_limit(bins, inflation),
        curve,
        slope,
        intercept,
    )


def _compute_noise_limit(bins: CalibrationSums, inflation: float) -> float:
    """Return the mean plus three standard deviations of a calibrated model's ECE.

    The term of a bin with variance v is half-normal: mean sqrt(2v / π), variance (1 - 2 / π) v.
    """
    bin_variances = bins.bernoulli_variance * inflation / bins.weight.sum() ** 2
    mean = np.sqrt(2 * bin_variances / math.pi).sum()
    variance = (1 - 2 / math.pi) * bin_variances.sum()
    return float(mean + 3 * math.sqrt(variance))


def _merge_small_bins(
    bins: CalibrationSums, design: Sample, inflation: float, *, has_intervals: bool
) -> ReliabilityCurve:
    """Build a reliability curve by merging adjacent bins until each has `_MIN_EVENTS` rows.

    `inflation` is the design effect. The intervals are NaN unless `has_intervals`.
    """
    preceding_rows = bins.row_count.cumsum() - bins.row_count
    point_indices = np.zeros(len(preceding_rows), dtype=np.intp)
    start = 0
    for index in range(1, len(preceding_rows)):
        current_rows = preceding_rows[index] - preceding_rows[start]
        if min(current_rows, bins.row_count[index:].sum()) >= _MIN_EVENTS:
            point_indices[index:] += 1
            start = index
    rows, weight, predicted, observed = (
        sum_by_group(point_indices, sums, point_indices[-1] + 1)
        for sums in (bins.row_count, bins.weight, bins.predicted, bins.observed)
    )
    sizes = rows * design.counts.effective_unit_count / design.counts.unit_count / inflation
    intervals = compute_clopper_pearson((observed / weight).clip(0, 1), sizes)
    return ReliabilityCurve(
        predicted / weight, observed / weight, intervals if has_intervals else intervals * np.nan
    )


def _select_bin_starts(threshold_count: int) -> Array:
    """Return the first threshold index of each fine bin. Bins are narrowest in both tails."""
    if threshold_count <= _FINE_BIN_COUNT:
        return np.arange(threshold_count)
    uniform = np.linspace(0, threshold_count - 1, _FINE_BIN_COUNT)
    tail = np.geomspace(1, threshold_count / 20, _FINE_BIN_COUNT // 5)
    return np.unique(np.concatenate([uniform, tail, threshold_count - tail]).astype(np.intp))


class _FineBins:
    """The weights of positives and negatives in narrow bins of a binary score."""

    def __init__(self, table: ThresholdTable, design: Sample, inflation: float) -> None:
        schema = design.schema
        starts = _select_bin_starts(len(table.low))
        midpoints = (starts + np.append(starts[1:], len(table.low)) - 1) / 2
        lower = to_log_odds(table.low[np.floor(midpoints).astype(np.intp)], schema)
        upper = to_log_odds(table.high[np.ceil(midpoints).astype(np.intp)], schema)
        self._log_odds = (lower + upper) / 2
        # Shape (2, bin_count): positives, then negatives.
        self._weights = np.array(
            [
                -np.diff(scores[starts].at_least, append=0)
                for scores in (table.positives, table.negatives)
            ]
        ).clip(0)
        row_weights = np.array(design.count_model.row_weights)[:, schema.positive_class_index]
        self._row_weights = row_weights * inflation
        self._event_count = float(
            safe_divide(self._weights.sum(axis=1), self._row_weights, 0).min()
        )

    def fit_coefficient(self, *, fixes_slope: bool) -> Coefficient | None:
        """Fit logit P(y = 1) = intercept + slope × log odds, or return None if that is undefined.

        Return the intercept at a slope of 1 if `fixes_slope`, and else the slope. Return None also
        if either class has fewer than `_MIN_EVENTS` effective rows.
        """
        if self._event_count < _MIN_EVENTS:
            return None
        log_odds = np.tile(self._log_odds, 2)
        is_positive = np.repeat([True, False], len(self._log_odds))
        try:
            fit = fit_recalibration(
                log_odds, is_positive, self._weights.ravel(), holds_slope=fixes_slope
            )
        except UndefinedMetric:
            return None
        squared_weights = (self._weights * self._row_weights[:, None]).ravel()
        variance = compute_dot_product(
            fit.compute_gradient(log_odds, is_positive) ** 2, squared_weights
        )
        return Coefficient(fit.intercept if fixes_slope else fit.slope, math.sqrt(variance))

    def compute_reliability_curve(self) -> ReliabilityCurve:
        """Merge the bins into points with equal shares of a blend of weight and variance.

        The variance term (tuned to 60%) gives a rare positive class points of its own.
        """
        probabilities = 1 / (1 + np.exp(-self._log_odds))
        weights = self._weights.sum(axis=0)
        variances = weights * probabilities * (1 - probabilities)
        shares = 0.4 * weights / weights.sum() + 0.6 * safe_divide(variances, variances.sum(), 0)
        point_count = int(np.clip(self._event_count / _MIN_EVENTS, *_POINT_COUNT_RANGE))
        quantiles = shares.cumsum() - shares / 2
        point_indices = np.minimum(quantiles * point_count, point_count - 1).astype(np.intp)
        sums = np.array(
            [
                sum_by_group(point_indices, values, point_count)
                for values in (*self._weights, weights * probabilities)
            ]
        )
        positives, negatives, predicted = sums[:, sums[:2].any(axis=0)]
        positive_sums, negative_sums = (
            WeightSums(totals, totals * row_weight, np.full(len(totals), row_weight))
            for totals, row_weight in zip((positives, negatives), self._row_weights, strict=True)
        )
        intervals = compute_weighted_clopper_pearson(positive_sums, negative_sums)
        point_weights = positives + negatives
        return ReliabilityCurve(predicted / point_weights, positives / point_weights, intervals)
