"""The metrics that are means over the rows, whose sums are aggregated under the metric's key."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.score_sums import CALIBRATION_BINS, MAX_LOG_LOSS, TOP_K
from evalreport.metrics.base import (
    ComparedEvaluation,
    ConstantPredictor,
    Metric,
    MetricInputs,
    MetricValue,
)
from evalreport.metrics.calibration_error import CalibrationError
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.conventions import get_metric_conventions
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import InfluenceMoments
from evalreport.stats.interval_methods import BinomialInterval, IntervalMethod
from evalreport.stats.means import Mean
from evalreport.stats.sampling_design import ClusterDesign, NoInterval
from evalreport.utils.arrays import (
    compute_dot_product,
    compute_effective_sample_size,
    safe_divide,
    sum_by_group,
)
from evalreport.utils.types import FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.sample import Sample

_MIN_ROWS_FOR_LOSS = 30
_TUNED_TAIL_FACTOR = 2.5  # An unobserved loss over the largest observed one, for coverage.
_TUNED_LOSS_FACTOR = 1.5  # Scales the log loss of an unobserved error, for coverage.


class MeanMetric(Metric):
    """A weighted mean of one term for each row."""

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Return the aggregated mean under the metric's key, or NaN if there is none."""
        mean = data.state.means.get(self.description.key)
        return MetricValue(math.nan if mean is None else mean.value)

    def get_unit_scores(self, model: AlignedModel) -> FloatArray | None:
        """Return each row's term of the mean, or None if the rows do not determine it."""
        return self._get_terms(model.record)

    def _get_terms(self, record: Batch) -> FloatArray | None:
        """Return each row's term of the mean, or None if `record` does not store it."""
        terms = (record.metric_terms or {}).get(self.description.key)
        return None if terms is None else terms.astype(np.float64)

    def _get_mean(self, units: Sample) -> Mean:
        """Return the mean's sums, or raise `NoInterval` if they cannot give an interval.

        They cannot if the clusters are too few, or if the mean's sums were not kept by group.
        """
        key, groups = self.description.key, units.state.groups
        if isinstance(units.design, ClusterDesign) and (groups is None or key not in groups.means):
            raise NoInterval(get_metric_conventions(units.schema.task).describe_dependence())
        units.design.check_sample_size()
        return units.state.means[key]

    def _build_mean_interval(self, units: Sample, below: float, above: float) -> IntervalMethod:
        """Return the interval, given how far `below` and `above` the mean a unit could lie."""
        mean, groups = self._get_mean(units), units.state.groups
        moments, size = InfluenceMoments(mean.variance), mean.effective_size
        if groups is not None:
            influences = groups.means[self.description.key].compute_influences()
            moments, size = InfluenceMoments.from_values(influences), units.effective_size
        return units.design.build_interval(moments, below / (size + 1), above / (size + 1))


class ProportionMetric(MeanMetric):
    """A mean of values in [0, 1], with a binomial interval."""

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the interval method of a proportion, allowing for weights and groups."""
        mean = self._get_mean(units)
        value = mean.value
        if units.state.groups is not None:
            return self._build_mean_interval(units, value, 1 - value)
        size = mean.effective_size
        if value > 1 - 1e-12:  # An unobserved failure may be as heavy as other errors.
            size /= units.count_model.error_weight_ratio
        if 0 < value < 1:  # The binomial sample size that matches the sandwich variance.
            size = min(size, float(safe_divide(value * (1 - value), mean.variance, np.inf)))
        return BinomialInterval(size)


@dataclass(frozen=True)
class TopAccuracy(ProportionMetric):
    """The proportion of rows whose true class is among the `k` highest scores."""

    k: int

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the total proportion of the `k` most frequent classes."""
        return float(np.sort(predictor.class_proportions)[-self.k :].sum())


class SubsetAccuracy(ProportionMetric):
    """The proportion of multilabel rows whose labels are all correct."""

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the proportion of rows with no label if none is predicted, else NaN.

        It is also NaN if any label is more frequent than the empty label set.
        """
        # The empty set is known to be the most frequent one if it is more frequent than any label.
        empty_share = predictor.state.means["no_labels"].value
        is_best = empty_share >= predictor.class_proportions.max()
        predicts_no_label = not predictor.confusion_counts.predicted.any()
        return empty_share if predicts_no_label and is_best else math.nan

    def get_unit_scores(self, model: AlignedModel) -> FloatArray:
        """Return 1 for each row whose label set is predicted exactly, and 0 for the others."""
        return model.unit_scores


class RowF1(MeanMetric):
    """The mean over multilabel rows of each row's F1."""

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the interval method of a mean of terms in [0, 1]."""
        value = self._get_mean(units).value
        return self._build_mean_interval(units, value, 1 - value)

    def get_unit_scores(self, model: AlignedModel) -> FloatArray:
        """Return the F1 score of each row's label set."""
        return model.unit_class_counts.compute_f1()


class Loss(MeanMetric):
    """A mean of non-negative losses, whose interval allows for one unobserved severe error."""

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the interval method of the mean loss, widened for an unobserved large loss.

        Raise `NoInterval` below `_MIN_ROWS_FOR_LOSS` effective rows. With a `prevalence` and stored
        row losses, the interval is stratified by class.
        """
        mean = self._get_mean(units)
        if mean.effective_size < _MIN_ROWS_FOR_LOSS:
            raise NoInterval(f"an interval needs {_MIN_ROWS_FOR_LOSS} rows")
        rows = units.state.rows
        if units.schema.class_weights is not None and rows is not None:
            losses = self.compute_row_losses(rows)
            if losses is not None:
                return self._build_stratified_interval(units, losses)
        worst_loss = max(
            self.estimate_worst_loss(units),
            float(safe_divide(mean.squared_term_sum, mean.cross_sum, 0)),
        )
        return self._build_mean_interval(
            units, mean.value, worst_loss * units.count_model.error_weight_ratio
        )

    def _build_stratified_interval(self, units: Sample, losses: FloatArray) -> IntervalMethod:
        """Return the interval for class proportions that a `prevalence` fixes.

        Only the variance within the classes counts. The unobserved error is also estimated for each
        class. If probabilities are calibrated, those of a class with the proportion π have
        P(odds < 1 / t) ≤ (1 - π) / (π t), so one of its n rows may reach t = n (1 - π) / π. That
        bound is loose where many rows make up the class's loss, and so show its tail. The loss is
        then taken to be at most `_TUNED_TAIL_FACTOR` times the largest one in the class.
        """
        rows, schema = units.rows, units.schema
        truth, class_count = rows.pairs.truth, schema.n_classes
        proportions = np.array(schema.prevalence)
        sizes = compute_effective_sample_size(
            units.confusion_counts.support, units.squared_counts.support
        )
        adverse_odds = safe_divide(sizes * (1 - proportions), proportions, 0)
        weighted_losses = losses * rows.weights
        contributing_counts = compute_effective_sample_size(
            sum_by_group(truth, weighted_losses, class_count),
            sum_by_group(truth, weighted_losses**2, class_count),
        )
        max_losses = np.zeros(class_count)
        np.maximum.at(max_losses, truth, losses * (rows.weights > 0))
        error_losses = self.compute_error_losses(adverse_odds, units)
        worst_losses = np.maximum(
            error_losses / np.maximum(contributing_counts, 1),
            np.clip(error_losses, max_losses, _TUNED_TAIL_FACTOR * max_losses),
        )
        mean = self._get_mean(units)
        influence = units.compute_influence((losses - mean.value) / rows.weight_sum)
        return units.design.build_linearized_interval(
            influence,
            mean.value / (mean.effective_size + 1),
            float((worst_losses * proportions / (sizes + 1)).max()),
        )

    @abstractmethod
    def compute_error_losses(self, adverse_odds: FloatArray, units: Sample) -> FloatArray:
        """Return the losses of errors with these odds against the true class."""

    def compute_row_losses(self, rows: RowData) -> FloatArray | None:
        """Return each row's loss, or None if the rows do not determine it."""
        return self._get_terms(rows.record)

    @abstractmethod
    def estimate_worst_loss(self, units: Sample) -> float:
        """Return the loss of a severe error that the sample may have missed by chance."""


class LogLoss(Loss):
    """The mean negative log-probability of the true class."""

    def compute_error_losses(self, adverse_odds: FloatArray, units: Sample) -> FloatArray:
        """Return the scaled log(1 + odds), at most the estimate for the whole sample."""
        losses = _TUNED_LOSS_FACTOR * np.log1p(adverse_odds)
        return np.minimum(losses, self.estimate_worst_loss(units))

    def estimate_worst_loss(self, units: Sample) -> float:
        """Estimate the log loss of an unobserved error from the sample size and error count."""
        # With few observed errors, little is known of the model's confidence on errors.
        error_count = float(
            safe_divide(units.confusion_counts.fn.sum(), units.count_model.error_weight, 0)
        )
        loss = max(
            _TUNED_LOSS_FACTOR * math.log(units.effective_size + 1),
            MAX_LOG_LOSS / (1 + error_count),
        )
        return get_metric_conventions(units.schema.task).scale_error_log_loss(loss, units.schema)

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the entropy of the predictor's distribution, or NaN if it has none."""
        if predictor.distribution is None:
            return math.nan
        probabilities = predictor.distribution[predictor.distribution > 0]
        return -compute_dot_product(probabilities, np.log(probabilities))


class Brier(Loss):
    """The mean squared error of the predicted probabilities."""

    def compute_error_losses(self, adverse_odds: FloatArray, units: Sample) -> FloatArray:
        """Return the Brier score of giving all the remaining probability to one wrong class."""
        return self.estimate_worst_loss(units) * np.square(adverse_odds / (1 + adverse_odds))

    def estimate_worst_loss(self, units: Sample) -> float:
        """Return the maximum Brier score of one row, capped at 2."""
        return min(self.get_range(units.schema)[1], 2)

    def get_range(self, schema: InputSchema) -> tuple[float, float]:
        """Return 0 and the task's maximum Brier score."""
        return 0, get_metric_conventions(schema.task).get_max_brier_score(schema)

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return Σ p (1 - p) over the class distribution, halved for two classes, or NaN."""
        if predictor.distribution is None:
            return math.nan
        impurity = compute_dot_product(predictor.distribution, 1 - predictor.distribution)
        return impurity / 2 if predictor.schema.is_binary else impurity

    def get_incomparability_reason(
        self, candidate: ComparedEvaluation, baseline: ComparedEvaluation
    ) -> str | None:
        """Return a reason if only one of the evaluations is binary, else None."""
        if candidate.schema.is_binary != baseline.schema.is_binary:
            return "its binary and multiclass definitions differ"
        return None


MEAN_METRICS: list[Metric] = [
    *(
        TopAccuracy(
            MetricDescription(
                f"top_{k}_accuracy",
                f"Top-{k} accuracy",
                f"The fraction of rows whose true class is among the {k} highest scores. Ties get "
                f"fractional credit.",
                f"mean of [rank of the true class ≤ {k}]",
                undefined_reason=f"it needs more than {k} classes",
            ),
            k,
            outcomes="single_label",
            needs="scores",
        )
        for k in TOP_K
    ),
    LogLoss(
        MetricDescription(
            "log_loss",
            "Log loss",
            "The cross-entropy of the predicted probabilities. For multilabel, the mean over "
            "labels.",
            "mean of −ln p(true class), with p clipped at 2.2e-16",
            higher_is_better=False,
        ),
        needs="probabilities",
        range=(0, math.inf),
    ),
    Brier(
        MetricDescription(
            "brier",
            "Brier score",
            "The mean squared error of the probabilities: of one class if binary, else summed "
            "over the classes.",
            "mean of Σ (p − y)²",
            higher_is_better=False,
        ),
        needs="probabilities",
        range=(0, math.inf),
    ),
    CalibrationError(
        MetricDescription(
            "ece",
            "Calibration error (ECE)",
            "The expected calibration error, or mean gap between predicted probability and "
            "observed frequency: for the positive class if "
            "there is one, for every label if multilabel, else for the top class.",
            f"Σ bin weight × |mean p − observed frequency| over {CALIBRATION_BINS} equal bins",
            higher_is_better=False,
        ),
        needs="probabilities",
    ),
    SubsetAccuracy(
        MetricDescription(
            "subset_accuracy",
            "Subset accuracy",
            "The fraction of rows with every label correct. Also exact match.",
            "rows with no error / rows",
        ),
        outcomes="multilabel",
    ),
    RowF1(
        MetricDescription(
            "f1_samples",
            "F1 (per row)",
            "The F1 of each row's labels, averaged over rows. A row with no true or predicted "
            "label counts as 0.",
            "mean over rows of 2 TP / (2 TP + FP + FN)",
        ),
        outcomes="multilabel",
    ),
]
