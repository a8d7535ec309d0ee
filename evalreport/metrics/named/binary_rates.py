"""Rates of the positive class that are computed on request, and the likelihood ratios."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.metrics.base import (
    ComparedEvaluation,
    ConstantPredictor,
    Metric,
    MetricInputs,
    MetricValue,
)
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.named.base import compare_positive_classes, describe_missing_positive_class
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.gaps import compute_ratio_lower_bound
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod, PrecomputedInterval
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.formula import Ratio
from evalreport.variance.sample import Sample

_RATES = {
    "tpr": Ratio(lambda counts: (counts.tp, counts.support)),
    "fpr": Ratio(lambda counts: (counts.fp, counts.negatives)),
    "fnr": Ratio(lambda counts: (counts.fn, counts.support)),
    "tnr": Ratio(lambda counts: (counts.tn, counts.negatives)),
    "selection_rate": Ratio(lambda counts: (counts.predicted, counts.total)),
}


@dataclass(frozen=True)
class BinaryRate(Metric):
    """The positive class's rate `rate_key`, divided by its rate `divisor_key` if there is one."""

    rate_key: str
    divisor_key: str | None = None

    def _evaluate(self, counts: ConfusionCounts, schema: InputSchema) -> float:
        """Return the value on `counts`, or NaN."""
        values = _RATES[self.rate_key].evaluate(counts)
        if self.divisor_key is not None:
            values = safe_divide(values, _RATES[self.divisor_key].evaluate(counts))
        return float(values[schema.positive_class_index])

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Compute the value from the confusion counts."""
        return MetricValue(self._evaluate(data.confusion_counts, data.schema))

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the constant predictor's rate or, for a likelihood ratio, the chance level 1."""
        if self.divisor_key is not None:
            return 1.0
        return self._evaluate(predictor.confusion_counts, predictor.schema)

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the rate's interval, or the interval of a ratio from those of its two rates.

        Raise `NoInterval` if either rate has no interval, or if the divisor's includes 0.
        """
        value, low, high = _estimate_rate(self.rate_key, units)
        if self.divisor_key is None:
            return PrecomputedInterval(low, high)
        divisor, divisor_low, divisor_high = _estimate_rate(self.divisor_key, units)
        inverse_low = float(compute_ratio_lower_bound(divisor, divisor_low, value, high, 0))
        if not inverse_low:
            raise NoInterval(f"the interval of its denominator, {self.divisor_key}, includes 0")
        ratio_low = float(compute_ratio_lower_bound(value, low, divisor, divisor_high, 0))
        return PrecomputedInterval(ratio_low, 1 / inverse_low)

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return each unit's jackknife influence, linearized for a ratio of rates.

        It is None if that ratio is undefined.
        """
        jackknife, class_index = model.get_jackknife(), model.schema.positive_class_index
        counts = model.units.confusion_counts

        def compute_rate_influence(key: str) -> FloatArray:
            """Return the influence values of the rate `key`."""
            return jackknife.compute_class_influences(_RATES[key]).compute_class_values(class_index)

        values = compute_rate_influence(self.rate_key)
        if self.divisor_key is not None:
            ratio = self._evaluate(counts, model.schema)
            if math.isnan(ratio):
                return None
            divisor = _RATES[self.divisor_key].evaluate(counts)[class_index]
            values = (values - ratio * compute_rate_influence(self.divisor_key)) / divisor
        return Influence(values, jackknife.multiplicities, model.get_value_indices)

    def _check_classes(self, schema: InputSchema) -> str | None:
        """Return a reason unless the task is binary with a positive class, else None."""
        return describe_missing_positive_class(schema)

    def get_incomparability_reason(
        self, candidate: ComparedEvaluation, baseline: ComparedEvaluation
    ) -> str | None:
        """Return a reason if the positive classes differ, else None."""
        return compare_positive_classes(candidate, baseline)


def _estimate_rate(key: str, units: Sample) -> tuple[float, float, float]:
    """Return the positive class's rate `key` and its bounds, or raise `NoInterval`."""
    values = _RATES[key].evaluate(units.confusion_counts)
    bounds = units.count_model.build_rate_interval(_RATES[key]).compute_bounds(values)
    value, low, high = np.vstack([values, bounds])[:, units.schema.positive_class_index].tolist()
    if math.isnan(low + high):
        raise NoInterval(units.count_model.class_interval_requirement)
    return value, min(low, value), max(high, value)


BINARY_RATES = (
    BinaryRate(
        MetricDescription(
            "fpr",
            "False positive rate",
            "The proportion of the negatives that is predicted positive.",
            "FP / (FP + TN)",
            higher_is_better=False,
            undefined_reason="y has no negatives",
        ),
        "fpr",
        outcomes="single_label",
        prevalence_invariance="always",
    ),
    BinaryRate(
        MetricDescription(
            "fnr",
            "False negative rate",
            "The proportion of the positives that is not predicted positive.",
            "FN / (TP + FN)",
            higher_is_better=False,
            undefined_reason="y has no positives",
        ),
        "fnr",
        outcomes="single_label",
        prevalence_invariance="always",
    ),
    BinaryRate(
        MetricDescription(
            "selection_rate",
            "Selection rate",
            "The proportion that is predicted positive.",
            "(TP + FP) / total",
        ),
        "selection_rate",
        outcomes="single_label",
    ),
    BinaryRate(
        MetricDescription(
            "positive_likelihood_ratio",
            "Positive likelihood ratio",
            "The factor by which a positive prediction changes the odds of the positive class.",
            "TPR / FPR",
            undefined_reason="there are no false positives, or y has no positives",
        ),
        "tpr",
        "fpr",
        outcomes="single_label",
        range=(0, math.inf),
        prevalence_invariance="always",
    ),
    BinaryRate(
        MetricDescription(
            "negative_likelihood_ratio",
            "Negative likelihood ratio",
            "The factor by which a negative prediction changes the odds of the positive class.",
            "FNR / TNR",
            higher_is_better=False,
            undefined_reason="there are no true negatives, or y has no positives",
        ),
        "fnr",
        "tnr",
        outcomes="single_label",
        range=(0, math.inf),
        prevalence_invariance="always",
    ),
)
