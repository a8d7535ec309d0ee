"""The gaps between the values of a sensitive feature, as Fairlearn defines them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.metrics.base import (
    ComparedEvaluation,
    ConstantPredictor,
    Metric,
    MetricInputs,
    MetricValue,
    UndefinedMetric,
)
from evalreport.metrics.catalog import GAP_FAMILIES, MetricDescription
from evalreport.metrics.named.base import compare_positive_classes, describe_missing_positive_class
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.gaps import compute_difference_interval, compute_ratio_interval
from evalreport.stats.interval_methods import IntervalMethod, PrecomputedInterval
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import FloatArray
from evalreport.variance.feature_rates import FEATURE_RATES, FeatureSample
from evalreport.variance.sample import Sample

_MAX_COMPARED_VALUES = 1000  # An interval takes memory for every pair of values.


class GapDefinition(NamedTuple):
    """A gap's title, and the keys in `FEATURE_RATES` of the rates that it compares."""

    title: str
    rate_keys: tuple[str, ...]
    meaning: str
    formula: str
    is_ratio: bool = False


_DEFINITIONS = (
    GapDefinition(
        "Demographic parity difference",
        ("selection_rate",),
        "The largest difference between two groups' selection rates.",
        "max − min of (TP + FP) / total",
    ),
    GapDefinition(
        "Demographic parity ratio",
        ("selection_rate",),
        "The lowest selection rate of a group, divided by the highest.",
        "min / max of (TP + FP) / total",
        is_ratio=True,
    ),
    GapDefinition(
        "Equalized odds difference",
        ("tpr", "fpr"),
        "The largest difference between two groups' true positive rates or false positive rates.",
        "the greater of max − min of TPR, and of FPR",
    ),
    GapDefinition(
        "Equal opportunity difference",
        ("tpr",),
        "The largest difference between two groups' true positive rates.",
        "max − min of TPR",
    ),
)
GAP_DEFINITIONS = dict(zip(GAP_FAMILIES, _DEFINITIONS, strict=True))


@dataclass(frozen=True)
class GapMetric(Metric):
    """The gap `definition` between the values of the sensitive feature `feature_name`."""

    definition: GapDefinition
    feature_name: str

    def _build_sample(self, state: SufficientStatistics) -> FeatureSample:
        """Return the feature's sample, or raise `UndefinedMetric` with fewer than two values."""
        if self.feature_name not in state.sensitive_features:
            raise UndefinedMetric(f"sensitive_features has no column {self.feature_name!r}")
        sample = FeatureSample(state.sensitive_features[self.feature_name])
        if len(sample.values) < 2:
            raise UndefinedMetric(f"the sensitive feature {self.feature_name!r} has only one value")
        return sample

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Return the gap. As in Fairlearn, a rate that is undefined for some values counts as 0."""
        sample = self._build_sample(data.state)
        rates = np.array(
            [sample.compute_rates(FEATURE_RATES[key]) for key in self.definition.rate_keys]
        )
        if np.isnan(rates).all():
            raise UndefinedMetric("the positive class does not occur in y")
        rates = np.nan_to_num(rates)
        if self.definition.is_ratio:
            return MetricValue(float(safe_divide(rates.min(), rates.max())))
        return MetricValue(float(np.ptp(rates, axis=1).max()))

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return an interval that is corrected for the selection of the extreme values.

        Raise `NoInterval` with too few clusters, or more than `_MAX_COMPARED_VALUES` values.
        """
        units.design.check_sample_size()
        sample = self._build_sample(units.state)
        if len(sample.values) > _MAX_COMPARED_VALUES:
            raise NoInterval(f"an interval allows at most {_MAX_COMPARED_VALUES:,} values")
        families = [sample.estimate_rates(FEATURE_RATES[key]) for key in self.definition.rate_keys]
        if self.definition.is_ratio:
            return PrecomputedInterval(*compute_ratio_interval(families[0]))
        return PrecomputedInterval(*compute_difference_interval(families))

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return 0 for a difference. For a ratio, return 1, or NaN if no row is selected."""
        if not self.definition.is_ratio:
            return 0.0
        selected = predictor.confusion_counts.predicted[predictor.schema.positive_class_index]
        return 1.0 if selected else np.nan

    def _check_classes(self, schema: InputSchema) -> str | None:
        """Return a reason unless the task is binary with a positive class, else None."""
        return describe_missing_positive_class(schema)

    def get_incomparability_reason(
        self, candidate: ComparedEvaluation, baseline: ComparedEvaluation
    ) -> str | None:
        """Return a reason if the positive classes differ, else None."""
        return compare_positive_classes(candidate, baseline)


def build_gap_metric(family: str, feature_name: str) -> GapMetric:
    """Return the metric "`family`/`feature_name`", where `family` is one of `GAP_FAMILIES`."""
    definition = GAP_DEFINITIONS[family]
    description = MetricDescription(
        f"{family}/{feature_name}",
        f"{definition.title} ({feature_name})",
        definition.meaning,
        definition.formula,
        higher_is_better=definition.is_ratio,
        undefined_reason="no row is predicted positive",
    )
    return GapMetric(description, definition, feature_name, outcomes="single_label_rows")
