"""The residuals of a binary event given its recalibrated score, as excess losses."""

from functools import cached_property
from typing import Literal

import numpy as np

from evalreport.aggregation.scored_events import EventTable
from evalreport.stats.recalibration import Recalibration
from evalreport.uncertainty.excess_loss import ExcessLosses
from evalreport.utils.arrays import compute_dot_product, safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray

Deviation = Literal["higher_rate", "lower_rate", "lower_slope"]


class EventModel:
    """An event's entries, with the recalibration of its scores.

    Attributes
    ----------
    table : EventTable
    outcome_weights : ndarray of shape (2,)
        The typical weight, Σw² / Σw, of a negative and of a positive outcome.
    weight_powers : ndarray of shape (3, n_entries)
        Those of `table`, with each weight divided by its outcome's typical one. Weights that
        depend on the outcome, as under `prevalence`, would invalidate the variance of a residual.
        Removing that factor only shifts the log-odds, which the recalibration absorbs.
    log_odds : ndarray of shape (n_entries,)
        The recalibrated log-odds under `weight_powers`, fitted to all entries.
    """

    def __init__(self, table: EventTable) -> None:
        self.table = table
        self.weight_powers = table.get_weight_powers()
        self.outcome_weights = np.ones(2)
        if table.weight_powers is not None:
            outcomes = table.outcomes.astype(np.intp)
            weight_sums, square_sums = (
                sum_by_group(outcomes, power, 2) for power in table.weight_powers[:2]
            )
            self.outcome_weights = square_sums / weight_sums
            divisors = self.outcome_weights.take(outcomes) ** np.arange(1, 4)[:, None]
            self.weight_powers = table.weight_powers / divisors
        self._recalibration = Recalibration(table.scores, table.outcomes, self.weight_powers[0])
        self.log_odds = self._recalibration.fit_predict(self.weight_powers[0])

    def predict_probabilities(self, mask: Array | None = None) -> FloatArray:
        """Return every entry's probability, recalibrated on the entries in `mask` or on all."""
        from scipy import special  # Imported here so that `evaluate` does not load SciPy.

        log_odds = self.log_odds
        if mask is not None:
            log_odds = self._recalibration.fit_predict(self.weight_powers[0] * mask)
        probabilities: FloatArray = special.expit(log_odds)
        return probabilities


class ScoreResiduals(ExcessLosses):
    """The terms w c (y - p) of a score test, where p is the recalibrated probability.

    c is 1 for "higher_rate" and -1 for "lower_rate", which test the calibration intercept. For
    "lower_slope" it is the mean score minus the row's, which tests the calibration slope: the sum
    is positive where the scores separate the outcomes less than they imply.

    Parameters
    ----------
    model : EventModel
    deviation : {"higher_rate", "lower_rate", "lower_slope"}
    groups : ndarray of shape (n_entries,) or None
    mask : ndarray of shape (n_entries,), optional
        The entries to use. The default is all.

    References
    ----------
    Cox (1958), Two further applications of a model for binary regression, Biometrika 45, 562-565.
    """

    def __init__(
        self,
        model: EventModel,
        deviation: Deviation,
        groups: Array | None,
        mask: Array | None = None,
    ) -> None:
        self._model, self._deviation, self._groups, self._mask = model, deviation, groups, mask

    def restrict_to_rows(self, mask: Array) -> "ScoreResiduals":
        """Return the residuals of the entries in `mask`, recalibrated on those alone."""
        subset_mask = None if mask.all() else mask
        if subset_mask is self._mask:
            return self  # Its moments are cached.
        return ScoreResiduals(self._model, self._deviation, self._groups, subset_mask)

    @property
    def moments(self) -> FloatArray:
        """Shape (3, n_entries): the excess, and its variance and third moment under the null.

        The third moment leaves out the outcome that lowers the sum. Otherwise rows with p near 0
        and near 1 would cancel each other's skewness, and understate the tail.
        """
        return self._two_sided_moments[:3]

    def _get_rest_third_moment(self, variance: FloatArray, third_moment: FloatArray) -> FloatArray:
        """Return the negative third moment of the outcomes that lower the other rows' sum.

        Those raise the subset's excess: one rare event outside it is a deficit inside it.
        """
        return -variance * self._lowering_moment_ratio

    @cached_property
    def _lowering_moment_ratio(self) -> float:
        """The third absolute moment of the outcomes that lower the sum, per unit of variance."""
        _, variance, _, lowering_moment = self._two_sided_moments.sum(axis=1)
        return float(safe_divide(lowering_moment, variance, 0))

    @cached_property
    def _two_sided_moments(self) -> FloatArray:
        """Shape (4, n_entries): `moments`, then the third moment of the lowering outcome."""
        table, powers = self._model.table, self._model.weight_powers
        weights, squares, cubes = powers if self._mask is None else powers * self._mask
        probabilities = self._model.predict_probabilities(self._mask)
        complements = 1 - probabilities
        variances = probabilities * complements

        factors: FloatArray | float = 1.0 if self._deviation == "higher_rate" else -1.0
        if self._deviation == "lower_slope":
            information = weights * variances
            mean_score = safe_divide(
                compute_dot_product(information, table.scores), information.sum(), 0
            )
            factors = mean_score - table.scores
        raising_terms = np.where(factors > 0, complements, probabilities)
        variances *= factors**2
        return np.stack(
            [
                weights * factors * (table.outcomes - probabilities),
                squares * variances,
                cubes * variances * np.abs(factors) * raising_terms**2,
                cubes * variances * np.abs(factors) * (1 - raising_terms) ** 2,
            ]
        )

    def _standardize_residuals(self) -> tuple[FloatArray, FloatArray]:
        """Return the Pearson residuals, and their standard deviations as weights."""
        deviations = np.sqrt(self.moments[1])
        return safe_divide(self.moments[0], deviations, 0), deviations
