"""Metrics at a threshold that is found on the data, such as recall at a given specificity."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.threshold_table import PredictedPositives
from evalreport.metrics.base import ConstantPredictor, PrevalenceInvariance, UndefinedMetric
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.named.base import BinaryScoreMetric, compute_mean_gradient
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import (
    EstimatedThresholdInterval,
    IntervalMethod,
    WeightedBinomialInterval,
    WeightSums,
)
from evalreport.stats.sampling_design import ClusterDesign
from evalreport.utils.arrays import (
    Z_CRITICAL,
    compute_dot_product,
    compute_effective_sample_size,
    safe_divide,
)
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.sample import Sample

_MIN_FALSE_POSITIVES = 10  # For a paired test at a given precision.
TP, FP, FN, TN = range(4)


class CellRatio(NamedTuple):
    """The rate success / (success + failure), where both are indices of confusion cells."""

    success: int
    failure: int

    def evaluate(self, cells: Any) -> FloatArray:
        """Return the rate for `cells` in the order (TP, FP, FN, TN), or 0 where it is undefined."""
        return safe_divide(cells[self.success], cells[self.success] + cells[self.failure], 0)

    def compute_gradient(self, cells: FloatArray) -> FloatArray:
        """Return the rate's derivative with respect to each of the four `cells`."""
        gradient, value = np.zeros(4), self.evaluate(cells)
        gradient[[self.success, self.failure]] = 1 - value, -value
        return safe_divide(gradient, cells[self.success] + cells[self.failure], 0)


_RATES = {
    "recall": CellRatio(TP, FN),
    "specificity": CellRatio(TN, FP),
    "precision": CellRatio(TP, FP),
}


class ThresholdCounts:
    """The confusion cells (TP, FP, FN, TN) at each threshold of a binary task."""

    def __init__(self, rows: RowData) -> None:
        """Read the threshold table of `rows`, or raise `UndefinedMetric` if a class is absent."""
        self.table = table = rows.threshold_table
        if not table.positives.total or not table.negatives.total:
            raise UndefinedMetric("y must contain both classes")
        class_counts = table.positives, table.negatives
        self._totals = PredictedPositives(
            *(cumulative.total for cumulative in (*class_counts, *(table.squares or class_counts)))
        )
        self.row_weights = np.tile(np.divide(self._totals[2:], self._totals[:2]), 2)
        """The typical weight of a row in each cell."""

    def get_cells(self, predicted: PredictedPositives) -> tuple[FloatArray, ...]:
        """Return the weights of (TP, FP, FN, TN), given those that are predicted positive."""
        return (
            predicted.tp,
            predicted.fp,
            self._totals.tp - predicted.tp,
            self._totals.fp - predicted.fp,
        )

    def get_squares(self, predicted: PredictedPositives) -> tuple[FloatArray, ...]:
        """Return the sums of squared weights of (TP, FP, FN, TN)."""
        fn_squares = self._totals.tp_squares - predicted.tp_squares
        tn_squares = self._totals.fp_squares - predicted.fp_squares
        return predicted.tp_squares, predicted.fp_squares, fn_squares, tn_squares

    def get_at_index(self, threshold_index: int) -> tuple[FloatArray, FloatArray]:
        """Return the cells' weights and squared weights at one threshold index."""
        predicted = self.table.get_predicted_positives(np.array([threshold_index]))
        return np.ravel(self.get_cells(predicted)), np.ravel(self.get_squares(predicted))


@dataclass(frozen=True)
class ConstrainedRate(BinaryScoreMetric):
    """The maximum of `objective` over the thresholds where `condition` >= `level`."""

    objective: CellRatio
    condition: CellRatio
    level: float

    def _compute_slack(self, cells: tuple[FloatArray, ...]) -> FloatArray:
        """Return the weight by which the condition is exceeded, which is negative if it fails."""
        success_cell, failure_cell = self.condition
        return cells[success_cell] * ((1 - self.level) + 1e-12) - cells[failure_cell] * self.level

    def _maximize_objective(
        self, counts: ThresholdCounts, is_feasible: Callable[[PredictedPositives], Array]
    ) -> tuple[Array, float]:
        """Return the feasible threshold indices that maximize the objective, and that maximum."""
        return counts.table.maximize(
            lambda predicted: np.where(
                is_feasible(predicted),
                self.objective.evaluate(counts.get_cells(predicted)),
                -np.inf,
            )
        )

    def find_threshold_index(self, rows: RowData) -> int:
        """Return the optimal threshold index. Ties go to the one with the most slack."""
        key = self.description.key
        if key not in rows.cache:
            counts = ThresholdCounts(rows)
            best, _ = self._maximize_objective(
                counts, lambda predicted: self._compute_slack(counts.get_cells(predicted)) >= 0
            )
            rows.cache[key] = best[
                self._compute_slack(
                    counts.get_cells(rows.threshold_table.get_predicted_positives(best))
                ).argmax()
            ]
        return int(rows.cache[key])

    def compute_from_rows(self, rows: RowData) -> float:
        """Compute the objective rate at the threshold that `find_threshold_index` selects."""
        return float(
            self.objective.evaluate(
                ThresholdCounts(rows).get_at_index(self.find_threshold_index(rows))[0]
            )
        )

    def _compute_threshold_shifts(self, rows: RowData, design_effect: float) -> tuple[float, float]:
        """Return how far the value falls and rises with the condition at its confidence bounds."""
        counts, value, (success, failure) = (
            ThresholdCounts(rows),
            self.compute_from_rows(rows),
            self.condition,
        )
        gain, loss = (
            (1 - self.level) * design_effect * counts.row_weights[success],
            self.level * design_effect * counts.row_weights[failure],
        )

        def compute_margin(predicted: PredictedPositives, pseudo_weight: float) -> FloatArray:
            """Return the slack's 95% margin, including one more row of `pseudo_weight`."""
            squares = counts.get_squares(predicted)
            variance = squares[success] * (1 - self.level) ** 2 + squares[failure] * self.level**2
            return pseudo_weight + Z_CRITICAL * np.sqrt(variance * design_effect + pseudo_weight**2)

        _, conservative = self._maximize_objective(
            counts,
            lambda predicted: (
                self._compute_slack(counts.get_cells(predicted)) >= compute_margin(predicted, loss)
            ),
        )
        _, optimistic = self._maximize_objective(
            counts,
            lambda predicted: (
                self._compute_slack(counts.get_cells(predicted)) >= -compute_margin(predicted, gain)
            ),
        )
        # Predicting all positive meets any recall condition, and all negative any other.
        constant_value = float(
            self.objective.evaluate(
                counts.get_at_index(0 if failure == FN else len(rows.threshold_table.low))[0]
            )
        )
        return max(value - max(conservative, constant_value), 0), max(optimistic - value, 0)

    def _compute_cell_gradient(self, rows: RowData) -> FloatArray:
        """Return each cell's gradient: its direct effect, plus that through the threshold."""
        key = f"gradient of {self.description.key}"
        if key not in rows.cache:
            counts = ThresholdCounts(rows)
            cells, squares = counts.get_at_index(self.find_threshold_index(rows))
            condition_gradient = self.condition.compute_gradient(cells)
            pseudo_shift = safe_divide(
                counts.row_weights[self.condition.failure], cells[list(self.condition)].sum(), 0
            )
            error = math.sqrt(condition_gradient**2 @ squares + pseudo_shift**2)
            slope = safe_divide(
                sum(self._compute_threshold_shifts(rows, 1)),
                2 * Z_CRITICAL * error + pseudo_shift,
                0,
            )
            rows.cache[key] = self.objective.compute_gradient(cells) + slope * condition_gradient
        gradient: FloatArray = rows.cache[key]
        return gradient

    def compute_gradient(self, rows: RowData) -> FloatArray:
        """Return each row's gradient, which is that of its confusion cell at the threshold."""
        threshold_index, scores = self.find_threshold_index(rows), rows.threshold_table.low
        is_predicted_negative = (
            rows.score < scores[threshold_index]
            if threshold_index < len(scores)
            else np.ones(len(rows.score), bool)
        )
        return self._compute_cell_gradient(rows).take(
            2 * is_predicted_negative.view(np.uint8) + ~rows.is_positive
        )

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return the influence, or None if a precision condition has too few false positives."""
        influence, rows = super().compute_influence(model), model.units.rows
        if influence is None or self.condition != _RATES["precision"]:
            return influence
        cells, squares = ThresholdCounts(rows).get_at_index(self.find_threshold_index(rows))
        false_positives = compute_effective_sample_size(cells[FP], squares[FP])
        return influence if false_positives > _MIN_FALSE_POSITIVES else None

    def build_row_interval(self, units: Sample) -> IntervalMethod:
        """Return the objective's interval method, allowing for the estimated threshold."""
        rows, counts = units.rows, ThresholdCounts(units.rows)
        design_effect = 1.0
        if isinstance(units.design, ClusterDesign):
            gradient = self.compute_gradient(rows)
            design_effect = units.design.compute_design_effect(
                units.compute_influence(gradient),
                compute_dot_product(gradient**2, rows.squared_weights),
            )
        cells, squares = counts.get_at_index(self.find_threshold_index(rows))
        successes, failures = (
            WeightSums(
                cells[cell], squares[cell] * design_effect, counts.row_weights[cell] * design_effect
            )
            for cell in self.objective
        )
        objective_gradient, condition_gradient = (
            self.objective.compute_gradient(cells),
            self.condition.compute_gradient(cells),
        )
        products = (
            np.array(
                [
                    objective_gradient * condition_gradient,
                    objective_gradient**2,
                    condition_gradient**2,
                ]
            )
            @ squares
        )
        correlation = float(safe_divide(products[0], math.sqrt(products[1] * products[2]), 0))
        return EstimatedThresholdInterval(
            WeightedBinomialInterval(successes, failures),
            self._compute_threshold_shifts(rows, design_effect),
            correlation,
        )

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the better feasible value of predicting all positive and all negative."""
        fraction = float(predictor.class_proportions[predictor.schema.positive_class_index])
        cells = np.array([[fraction, 0], [1 - fraction, 0], [0, fraction], [0, 1 - fraction]])
        is_feasible = self.condition.evaluate(cells) >= self.level
        return float(self.objective.evaluate(cells).max(where=is_feasible, initial=0))


@dataclass(frozen=True)
class TopFractionRate(BinaryScoreMetric):
    """Precision or recall when the top `level` of the weight is predicted positive."""

    is_recall: bool
    level: float

    def _find_cutoff(self, rows: RowData, amount: float) -> tuple[int, float, float]:
        """Locate the top `amount` of weight.

        Return the threshold index, the fraction of its tied rows that is included, and the weight
        of the true positives.
        """
        table = ThresholdCounts(rows).table
        threshold_index = max(table.find_last_predicting(amount * (1 - 1e-12)), 0)
        tp, fp = table.get_predicted_positives(np.array([threshold_index, threshold_index + 1]))[:2]
        fraction = min(float(safe_divide(amount - tp[1] - fp[1], np.ptp(tp + fp), 0)), 1)
        return threshold_index, fraction, float(tp[1] + fraction * (tp[0] - tp[1]))

    def _get_denominator(self, rows: RowData) -> float:
        """Return the weight of the positives for recall, or of the top rows for precision."""
        return (
            rows.threshold_table.positives.total if self.is_recall else self.level * rows.weight_sum
        )

    def compute_from_rows(self, rows: RowData) -> float:
        """Compute precision or recall in the top `level` fraction of the weight, by score."""
        return min(
            self._find_cutoff(rows, self.level * rows.weight_sum)[2] / self._get_denominator(rows),
            1,
        )

    def compute_gradient(self, rows: RowData) -> FloatArray:
        """Return the derivative with respect to each row's weight, with a moving cutoff."""
        top = self.level * rows.weight_sum
        threshold_index, tied, _ = self._find_cutoff(rows, top)
        # A row that enters the top displaces one at the cutoff, so estimate the precision there.
        half_width = max(
            Z_CRITICAL * math.sqrt(top * rows.squared_weights.sum() / rows.weight_sum), 1e-9 * top
        )
        window = np.clip([top - half_width, top + half_width], 0, rows.weight_sum)
        cutoff_precision = np.ptp([self._find_cutoff(rows, bound)[2] for bound in window]) / np.ptp(
            window
        )
        # Rows: below, at and above the cutoff. Columns: a negative and a positive.
        gains = np.outer([0, tied, 1], [-cutoff_precision, 1 - cutoff_precision])
        gains[:, 1] -= self.compute_from_rows(rows) * self.is_recall
        cutoff = rows.threshold_table.low[threshold_index]
        region = (rows.score >= cutoff).view(np.uint8) + (rows.score > cutoff)
        row_terms = (gains * (rows.weight_sum / self._get_denominator(rows))).take(
            2 * region + rows.is_positive
        )
        return compute_mean_gradient(row_terms, rows)

    def build_row_interval(self, units: Sample) -> IntervalMethod:
        """Return a linearized interval, widened for one more error or true positive."""
        rows, value = units.rows, self.compute_from_rows(units.rows)
        positive, negative = ThresholdCounts(rows).row_weights[:2]
        miss_weight = positive if self.is_recall else max(positive, negative)
        down_shift, up_shift = (
            miss_weight / (self._get_denominator(rows) + miss_weight),
            positive / (self._get_denominator(rows) + positive),
        )
        return self._build_linearized_interval(
            units, down_shift * max(value, 0.5), up_shift * max(1 - value, 0.5)
        )

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the value of a random ranking: `level` for recall, else the prevalence."""
        return (
            self.level
            if self.is_recall
            else float(predictor.class_proportions[predictor.schema.positive_class_index])
        )


def _format_percent(level: float) -> str:
    """Format the fraction `level` as a percentage with no trailing zeros."""
    return f"{100 * level:.10g}%"


def build_constrained_metric(objective: str, condition: str, level: float) -> ConstrainedRate:
    """Return the metric "`objective` at `condition` >= `level`", where both name rates."""
    description = MetricDescription(
        f"{objective}_at_{condition}/{level:.15g}",
        f"{objective.capitalize()} at {_format_percent(level)} {condition}",
        f"The best {objective} among the thresholds whose {condition} is at least {level:g}. Its "
        f"interval includes the variance from selecting the threshold on this data.",
        "with no interpolation",
    )
    invariance: PrevalenceInvariance = (
        "never" if "precision" in (objective, condition) else "always"
    )
    return ConstrainedRate(
        description,
        _RATES[objective],
        _RATES[condition],
        level,
        needs="scores",
        prevalence_invariance=invariance,
    )


def build_top_fraction_metric(objective: str, level: float) -> TopFractionRate:
    """Return the metric of `objective`, "precision" or "recall", in the top `level` of the rows."""
    description = MetricDescription(
        f"{objective}_at_top/{level:.15g}",
        f"{objective.capitalize()} in the top {_format_percent(level)}",
        f"The value when predicting positive for the {_format_percent(level)} of rows with the "
        f"highest scores.",
        "tied scores count fractionally",
    )
    return TopFractionRate(description, objective == "recall", level, needs="scores")
