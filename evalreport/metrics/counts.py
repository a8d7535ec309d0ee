"""The overall metrics that follow from the confusion counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.metrics.base import ConstantPredictor, Metric, MetricInputs, MetricValue
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.conventions import get_metric_conventions
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.formula import Formula
from evalreport.variance.sample import Sample


@dataclass(frozen=True, kw_only=True)
class CountMetric(Metric):
    """A metric that is a `formula` of the confusion counts, with a jackknife influence."""

    formula: Formula = field()
    chance: float | None = None
    """The value of a model with no skill, where the constant predictor's value is undefined."""

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Evaluate the formula on the confusion counts."""
        return MetricValue(self.formula.evaluate(data.confusion_counts))

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the chance level if it is fixed, else the formula on the predictor's counts."""
        return (
            self.formula.evaluate(predictor.confusion_counts)
            if self.chance is None
            else self.chance
        )

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the count model's interval method for the formula."""
        return units.count_model.build_formula_interval(self.formula)

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return each unit's leave-one-out jackknife influence on the formula."""
        influence = model.get_jackknife().compute_influence(self.formula)
        return replace(influence, get_value_indices=model.get_value_indices)


class Accuracy(CountMetric):
    """Accuracy, which has the influence of a mean where it is the mean of the unit scores."""

    def get_unit_scores(self, model: AlignedModel) -> FloatArray | None:
        """Return each unit's score if the task defines this metric as their mean, else None."""
        is_mean = get_metric_conventions(model.schema.task).unit_score_key == self.description.key
        return model.unit_scores if is_mean else None

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return the influence on the mean unit score, or else the jackknife influence."""
        return Metric.compute_influence(self, model) or super().compute_influence(model)


def _compute_covariance_terms(counts: ConfusionCounts) -> FloatArray:
    """Return terms that sum to correct × total - Σ support × predicted, without cancellation."""
    return counts.tp * counts.negatives_without_fp - counts.fp * counts.fn


def _compute_mcc_terms(counts: ConfusionCounts) -> tuple[Array, ...]:
    """Return each class's terms of the sums that `_combine_mcc` takes."""
    predicted_variance = counts.predicted * (counts.negatives_without_fp + counts.fn)
    return (
        _compute_covariance_terms(counts),
        counts.support * counts.negatives,
        predicted_variance,
        counts.support,
        counts.predicted,
    )


def _combine_mcc(
    covariance: Array,
    true_variance: Array,
    predicted_variance: Array,
    support: Array,
    predicted: Array,
) -> FloatArray:
    """Return cov(y, y_pred) / sqrt(var(y) var(y_pred)) from the sums of its terms.

    References
    ----------
    Gorodkin (2004), Computational Biology and Chemistry 28(5-6), 367-374.
    """
    # Unanswered rows belong to no class, and count as one more column.
    unanswered = np.where(support - predicted > 1e-12 * support, support - predicted, 0)
    variance_product = np.maximum(true_variance * (predicted_variance + unanswered * predicted), 0)
    return np.clip(safe_divide(covariance, np.sqrt(variance_product)), -1, 1)


ACCURACY_METRICS = [
    Accuracy(
        MetricDescription(
            "accuracy",
            "Accuracy",
            "The fraction of predictions that are correct.",
            "correct / total",
        ),
        formula=Formula(lambda counts: (counts.tp, counts.support), is_proportion=True),
        outcomes="single_label",
    ),
    CountMetric(
        MetricDescription(
            "balanced_accuracy",
            "Balanced accuracy",
            "The mean recall of the classes in y. Also mean class accuracy (mAcc).",
            "mean recall",
        ),
        formula=Formula(
            lambda counts: (
                safe_divide(counts.tp, counts.support, 0) * counts.average_mask,
                (counts.support > 0) * counts.average_mask,
            ),
            average="macro",
        ),
        prevalence_invariance="always",
        outcomes="single_label",
    ),
    CountMetric(
        MetricDescription(
            "answer_rate",
            "Answer rate",
            "The fraction of rows with a valid prediction. The others count as false negatives, "
            "and never as true negatives.",
            "answered / total",
        ),
        formula=Formula(
            lambda counts: (counts.predicted, counts.support),
            lambda *sums: safe_divide(*sums).clip(0, 1),
            is_proportion=True,
        ),
        outcomes="single_label",
        display_condition=lambda data: data.state.counts.has_missing_predictions(data.schema),
    ),
]
OTHER_COUNT_METRICS = [
    CountMetric(
        MetricDescription(
            "mcc",
            "MCC",
            "The Matthews correlation coefficient of the true and predicted classes. Random "
            "predictions give 0.",
            "cov(y, ŷ) / √(var(y) var(ŷ))",
            undefined_reason="y or y_pred contains only one class",
        ),
        formula=Formula(_compute_mcc_terms, _combine_mcc),
        outcomes="single_label",
        range=(-1, 1),
        chance=0.0,
    ),
    CountMetric(
        MetricDescription(
            "kappa",
            "Cohen's kappa",
            "The agreement of the true and predicted classes, corrected for chance agreement.",
            "(accuracy − chance agreement) / (1 − chance agreement)",
            undefined_reason="y and y_pred contain the same single class",
        ),
        formula=Formula(
            lambda counts: (
                _compute_covariance_terms(counts),
                counts.support * (counts.negatives_without_fp + counts.fn),
            )
        ),
        outcomes="single_label",
        range=(-1, 1),
        chance=0.0,
    ),
    CountMetric(
        MetricDescription(
            "hamming_loss",
            "Hamming loss",
            "The fraction of (row, label) pairs that are predicted incorrectly.",
            "(FP + FN) / (rows × labels)",
            higher_is_better=False,
        ),
        formula=Formula(lambda counts: (counts.fp + counts.fn, counts.total), average="micro"),
        outcomes="multilabel",
    ),
]
