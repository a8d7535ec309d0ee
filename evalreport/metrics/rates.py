"""The rates that each class has."""

from dataclasses import dataclass, field

from evalreport.metrics.base import (
    ClassValues,
    ConstantPredictor,
    Metric,
    MetricInputs,
    PerClassMetric,
)
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.counts import CountMetric
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.utils.types import FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.formula import Average, Ratio
from evalreport.variance.sample import Sample


@dataclass(frozen=True, kw_only=True)
class Rate(PerClassMetric):
    """A per-class metric that is a `ratio` of confusion counts."""

    ratio: Ratio = field()

    def compute_values(self, data: MetricInputs) -> ClassValues:
        """Evaluate the ratio on each class's confusion counts."""
        return ClassValues(self.ratio.evaluate(data.confusion_counts))

    def compute_constant_values(self, predictor: ConstantPredictor) -> FloatArray:
        """Evaluate the ratio on the constant predictor's confusion counts."""
        return self.ratio.evaluate(predictor.confusion_counts)

    def build_interval(self, units: Sample, values: FloatArray) -> IntervalMethod:
        """Return the count model's interval method for the ratio of each class."""
        return units.count_model.build_rate_interval(self.ratio)

    def compute_influence(self, model: AlignedModel, class_index: int) -> Influence:
        """Return each unit's jackknife influence on the rate of the class `class_index`."""
        jackknife = model.get_jackknife()
        values = jackknife.compute_class_influences(self.ratio).compute_class_values(class_index)
        return Influence(values, jackknife.multiplicities, model.get_value_indices)

    def build_average(self, average: Average) -> Metric:
        """Return the `CountMetric` that is this `average` of the rate over the classes."""
        return CountMetric(
            self._describe_average(average),
            formula=self.ratio.build_average(average),
            prevalence_invariance=self.prevalence_invariance if average == "macro" else "never",
        )


_ABSENT = "the class is in neither y nor y_pred"
RATE_METRICS = [
    Rate(
        MetricDescription(
            "precision",
            "Precision",
            "The fraction of predicted positives that are correct. Also positive predictive value.",
            "TP / (TP + FP)",
            undefined_reason="the class is never predicted",
            is_logged=True,
        ),
        ratio=Ratio(lambda counts: (counts.tp, counts.predicted)),
    ),
    Rate(
        MetricDescription(
            "recall",
            "Recall",
            "The fraction of actual positives that are predicted positive. Also sensitivity and "
            "the "
            "true positive rate.",
            "TP / (TP + FN)",
            undefined_reason="the class does not occur in y",
            is_logged=True,
        ),
        ratio=Ratio(lambda counts: (counts.tp, counts.support)),
        is_recall=True,
        prevalence_invariance="always",
    ),
    Rate(
        MetricDescription(
            "specificity",
            "Specificity",
            "The fraction of actual negatives that are predicted negative. Also the true "
            "negative rate.",
            "TN / (TN + FP)",
            undefined_reason="y contains no other class",
        ),
        ratio=Ratio(lambda counts: (counts.tn, counts.negatives)),
        prevalence_invariance="for two classes",
    ),
    Rate(
        MetricDescription(
            "npv",
            "Negative predictive value",
            "The fraction of predicted negatives that are correct.",
            "TN / (TN + FN)",
            undefined_reason="the class is always predicted",
            short_title="NPV",
        ),
        ratio=Ratio(lambda counts: (counts.tn, counts.negatives_without_fp + counts.fn)),
    ),
    Rate(
        MetricDescription(
            "f1",
            "F1",
            "The harmonic mean of precision and recall. Also the Dice coefficient.",
            "2 TP / (2 TP + FP + FN)",
            undefined_reason=_ABSENT,
            is_logged=True,
        ),
        ratio=Ratio(
            lambda counts: (2 * counts.tp, counts.support + counts.predicted), max_row_increment=2
        ),
        interval_transform=("iou", lambda iou: 2 * iou / (1 + iou)),
    ),
    Rate(
        MetricDescription(
            "iou",
            "IoU",
            "The intersection over union of the true and the predicted class. Also the Jaccard "
            "index.",
            "TP / (TP + FP + FN)",
            undefined_reason=_ABSENT,
            is_logged=True,
        ),
        ratio=Ratio(lambda counts: (counts.tp, counts.support + counts.fp)),
    ),
    Rate(
        MetricDescription(
            "ovr_accuracy",
            "One-vs-rest accuracy",
            "The accuracy of one class against all others. True negatives dominate it for a rare "
            "class.",
            "(TP + TN) / total",
            undefined_reason="the total weight is 0",
        ),
        ratio=Ratio(lambda counts: (counts.tp + counts.tn, counts.total)),
        averages=["macro"],
        has_positive_class_metric=False,
    ),
]
