"""Metrics of the consequences of decisions: cost, net benefit and ordinal errors."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import get_rows
from evalreport.metrics.base import ComparedEvaluation, ConstantPredictor
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.named.base import (
    BinaryScoreMetric,
    RowMetric,
    compute_max_row_effect,
    compute_mean,
    compute_mean_gradient,
)
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.utils.arrays import compute_dot_product, safe_divide
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.labels import get_label_key
from evalreport.validation.scores import apply_threshold, to_threshold_scale
from evalreport.variance.sample import Sample


class MeanLoss(RowMetric):
    """The weighted mean of a loss that depends on each row's true and predicted class."""

    @abstractmethod
    def compute_losses(self, rows: RowData, predicted: Array | int) -> FloatArray:
        """Return each row's loss. An unanswered row, index n_classes, has the maximum loss."""

    def compute_row_losses(self, rows: RowData) -> FloatArray:
        """Return the loss of each row's prediction."""
        return self.compute_losses(rows, rows.pairs.predicted)

    def compute_from_rows(self, rows: RowData) -> float:
        """Compute the weighted mean of the rows' losses."""
        return compute_mean(self.compute_row_losses(rows), rows)

    def compute_gradient(self, rows: RowData) -> FloatArray:
        """Return the derivative of the mean loss with respect to each row's weight."""
        return compute_mean_gradient(self.compute_row_losses(rows), rows)

    def build_row_interval(self, units: Sample) -> IntervalMethod:
        """Return a linearized interval, widened for one more row of zero or maximum loss."""
        rows = units.rows
        down_shift = self.compute_from_rows(rows) / (units.counts.effective_unit_count + 1)
        up_shift = (
            compute_max_row_effect(self.compute_losses(rows, rows.schema.n_classes), rows)
            * units.count_model.error_weight_ratio
        )
        return self._build_linearized_interval(units, down_shift, up_shift)

    def compute_constant_loss(self, class_index: int, rows: RowData) -> float:
        """Return the mean loss of always predicting the class with index `class_index`."""
        return compute_mean(self.compute_losses(rows, class_index), rows)

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the mean loss of always predicting the constant predictor's class."""
        rows = get_rows(predictor.state, predictor.schema)
        return self.compute_constant_loss(int(predictor.confusion_counts.predicted.argmax()), rows)


class Cost(MeanLoss):
    """The mean misclassification cost, from a cost matrix or from per-row costs."""

    def compute_losses(self, rows: RowData, predicted: Array | int) -> FloatArray:
        """Return each row's cost of `predicted`, from the cost matrix or per-row costs.

        Per-row costs override the matrix. An unanswered row has its true class's maximum cost.
        """
        assert rows.schema.costs is not None
        matrix, truth, record = np.array(rows.schema.costs.matrix), rows.pairs.truth, rows.record
        cells: Array = truth.astype(np.intp) * (len(matrix) + 1) + predicted
        costs: FloatArray = np.column_stack([matrix, matrix.max(axis=1)]).take(cells)
        for column, is_positive in ((record.fp_costs, False), (record.fn_costs, True)):
            if column is not None:
                costs = np.where(
                    (rows.is_positive == is_positive) & (truth != predicted), column, costs
                )
        return costs

    def _check_classes(self, schema: InputSchema) -> str | None:
        """Return a reason if the `costs` option is not set, else None."""
        return "it needs the costs option" if schema.costs is None else None

    def get_incomparability_reason(
        self, candidate: ComparedEvaluation, baseline: ComparedEvaluation
    ) -> str | None:
        """Return a reason if the evaluations have different costs, else None.

        Only the label pairs that both have are compared, and having none in common is a difference.
        """
        candidate_values, baseline_values = (
            _index_costs_by_label(candidate.schema),
            _index_costs_by_label(baseline.schema),
        )
        shared_pairs = candidate_values.keys() & baseline_values.keys()
        # A column is known only by its mean, which has to agree to nine digits.
        columns = {
            operand.schema.costs and operand.schema.costs.by_row
            for operand in (candidate, baseline)
        }
        if (
            len(columns) > 1
            or not shared_pairs
            or not all(
                math.isclose(candidate_values[pair], baseline_values[pair]) for pair in shared_pairs
            )
        ):
            return "the baseline has different costs or none, and no stored rows"
        return None


def _index_costs_by_label(schema: InputSchema) -> dict[tuple[str, str], float]:
    """Return the cost matrix by (true label, predicted label), or {} if there is none."""
    keys = list(map(get_label_key, schema.labels))
    return {
        (keys[true], keys[predicted]): cost
        for true, row in enumerate(schema.costs.matrix if schema.costs else ())
        for predicted, cost in enumerate(row)
    }


class OrdinalMetric(RowMetric):
    """A metric of the distances between ordered classes."""

    def _check_classes(self, schema: InputSchema) -> str | None:
        """Return a reason if the `ordinal` option is not set, else None."""
        return None if schema.is_ordinal else "it needs ordinal=True"

    def get_incomparability_reason(
        self, candidate: ComparedEvaluation, baseline: ComparedEvaluation
    ) -> str | None:
        """Return a reason if the evaluations have different ordinal scales, else None.

        A reversed class order is accepted if the `ordinal_values` are equal.
        """
        candidate_values, baseline_values = (
            list(map(get_label_key, operand.schema.labels)) for operand in (candidate, baseline)
        )
        if (
            baseline_values not in (candidate_values, candidate_values[::-1])
            or not baseline.schema.is_ordinal
        ):
            return "the baseline has a different class order or none, and no stored rows"
        if candidate.schema.ordinal_values != baseline.schema.ordinal_values:
            return "the baseline has other distances between its classes, and no stored rows"
        return None


def _compute_ordinal_values(rows: RowData, predicted: Array | int) -> tuple[FloatArray, FloatArray]:
    """Return the true and predicted values on the ordinal scale.

    An unanswered row is predicted as the class that is furthest from its true class.
    """
    scale = rows.schema.ordinal_scale
    true_values = scale.take(rows.pairs.truth)
    furthest = scale[-1] * (true_values < scale[-1] / 2)
    predicted_values = scale.take(predicted, mode="clip")
    return true_values, np.where(predicted >= len(scale), furthest, predicted_values)


class MeanAbsoluteError(OrdinalMetric, MeanLoss):
    """The mean distance between the true and the predicted class on the ordinal scale."""

    def compute_losses(self, rows: RowData, predicted: Array | int) -> FloatArray:
        """Return each row's distance between `predicted` and its true class on the scale."""
        true_values, predicted_values = _compute_ordinal_values(rows, predicted)
        return np.abs(predicted_values - true_values)

    def get_range(self, schema: InputSchema) -> tuple[float, float]:
        """Return 0 and the distance between the first and the last class."""
        return 0, float(schema.ordinal_scale[-1])


class QuadraticKappa(OrdinalMetric):
    """Cohen's weighted kappa, 1 - observed / expected mean squared distance.

    References
    ----------
    Cohen (1968), Psychological Bulletin 70(4), 213-220.
    """

    def _compute_squared_errors(self, rows: RowData) -> tuple[FloatArray, FloatArray]:
        """Return each row's squared error, and its contribution to twice the expected one."""
        true, predicted = _compute_ordinal_values(rows, rows.pairs.predicted)
        true_mean, predicted_mean = compute_mean(true, rows), compute_mean(predicted, rows)
        true_variance = compute_mean((true - true_mean) ** 2, rows)
        predicted_variance = compute_mean((predicted - predicted_mean) ** 2, rows)
        true_terms = (true - predicted_mean) ** 2 + predicted_variance
        predicted_terms = (predicted - true_mean) ** 2 + true_variance
        return (true - predicted) ** 2, true_terms + predicted_terms

    def compute_from_rows(self, rows: RowData) -> float:
        """Compute 1 - (mean squared error) / (its expectation under independence).

        It is NaN if that expectation is 0.
        """
        errors, expected_error = (
            compute_mean(terms, rows) for terms in self._compute_squared_errors(rows)
        )
        return float(1 - safe_divide(2 * errors, expected_error if expected_error > 1e-12 else 0.0))

    def compute_gradient(self, rows: RowData) -> FloatArray:
        """Return the derivative of kappa with respect to each row's weight."""
        errors, expected_terms = self._compute_squared_errors(rows)
        expected_error, error_ratio = (
            compute_mean(expected_terms, rows) / 2,
            1 - self.compute_from_rows(rows),
        )
        return safe_divide(
            error_ratio * compute_mean_gradient(expected_terms, rows)
            - compute_mean_gradient(errors, rows),
            expected_error,
            0,
        )

    def build_row_interval(self, units: Sample) -> IntervalMethod:
        """Return a linearized interval, widened for the effect of one more row."""
        rows, size = units.rows, units.counts.effective_unit_count + 1
        errors, expected_terms = self._compute_squared_errors(rows)
        # One more error is as large as the observed ones, or as that of a random class.
        expected_error = compute_mean(expected_terms, rows) / 2
        squared_sum = compute_dot_product(errors**2, rows.squared_weights)
        weighted_sum = compute_dot_product(errors, rows.weights)
        observed_effect = float(safe_divide(squared_sum, weighted_sum, 0)) / rows.weight_sum
        down_shift = max(
            observed_effect / expected_error, 2 * units.count_model.error_weight_ratio / size
        )
        return self._build_linearized_interval(
            units, down_shift, 2 * (1 - self.compute_from_rows(rows)) / size
        )

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return 0, because a constant prediction is independent of the true class."""
        return 0.0


@dataclass(frozen=True)
class NetBenefit(BinaryScoreMetric):
    """(TP - FP t / (1 - t)) / n, at the probability threshold t = `level`.

    References
    ----------
    Vickers and Elkin (2006), Medical Decision Making 26(6), 565-574.
    """

    level: float

    @property
    def _odds(self) -> float:
        """The cost of a false positive relative to the benefit of a true positive."""
        return self.level / (1 - self.level)

    def _compute_benefits(self, rows: RowData) -> FloatArray:
        """Return 1 for each true positive, minus the odds for each false positive, and else 0."""
        assert rows.schema.score_format is not None
        is_logit = rows.schema.score_format.kind == "logit"
        scale = (
            rows.probability
            if is_logit
            else to_threshold_scale(rows.score, rows.schema.positive_class_index, rows.schema)
        )
        return (rows.is_positive * (1 + self._odds) - self._odds) * apply_threshold(
            scale, self.level
        )

    def compute_from_rows(self, rows: RowData) -> float:
        """Compute (TP - FP × threshold odds) / total."""
        return compute_mean(self._compute_benefits(rows), rows)

    def compute_gradient(self, rows: RowData) -> FloatArray:
        """Return the derivative of net benefit with respect to each row's weight."""
        return compute_mean_gradient(self._compute_benefits(rows), rows)

    def build_row_interval(self, units: Sample) -> IntervalMethod:
        """Return a linearized interval, widened for the effect of one more row."""
        rows = units.rows
        positive, negative = (
            operand[rows.schema.positive_class_index] / rows.weight_sum
            for operand in units.count_model.row_weights
        )
        down_shift = max(negative * self._odds, positive * max(self.compute_from_rows(rows), 0))
        return self._build_linearized_interval(
            units, down_shift * units.count_model.error_weight_ratio, positive
        )

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the net benefit of the constant predictor's confusion counts."""
        confusion_counts, class_index = (
            predictor.confusion_counts,
            predictor.schema.positive_class_index,
        )
        return float(
            (confusion_counts.tp[class_index] - confusion_counts.fp[class_index] * self._odds)
            / confusion_counts.total[class_index]
        )


def build_net_benefit(level: float) -> NetBenefit:
    """Return the net benefit metric at the probability threshold `level`."""
    description = MetricDescription(
        f"net_benefit/{level:.15g}",
        f"Net benefit at {level:g}",
        f"True positives minus false positives, per row, with false positives weighted by the "
        f"odds of {level:g}, the decision threshold.",
        "(TP − FP × t / (1 − t)) / rows",
    )
    return NetBenefit(description, level, needs="probabilities", range=(-level / (1 - level), 1))


COST = Cost(
    MetricDescription(
        "cost",
        "Cost per row",
        "The mean misclassification cost. A row with no prediction gets the highest cost for its "
        "true class.",
        "mean of cost(true class, predicted class)",
        higher_is_better=False,
    ),
    range=(0, math.inf),
)
KAPPA_QUADRATIC = QuadraticKappa(
    MetricDescription(
        "kappa_quadratic",
        "Quadratic weighted kappa",
        "Cohen's kappa, with each error weighted by its squared ordinal distance.",
        "1 − mean distance² / mean distance² expected by chance",
        undefined_reason="y and y_pred contain the same single class",
    ),
    range=(-1, 1),
)
MAE = MeanAbsoluteError(
    MetricDescription(
        "mae",
        "Ordinal MAE",
        "The mean absolute distance between the predicted and true class on the ordinal scale.",
        "mean of |predicted − true|",
        higher_is_better=False,
    )
)
