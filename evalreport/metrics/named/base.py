"""The base classes of metrics that are computed from the rows, with their gradients."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import get_rows
from evalreport.metrics.base import (
    ComparedEvaluation,
    Metric,
    MetricInputs,
    MetricValue,
    UndefinedMetric,
)
from evalreport.metrics.conventions import OutcomeRequirement
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.arrays import (
    compute_dot_product,
    compute_effective_sample_size,
    safe_divide,
    sum_by_group,
)
from evalreport.utils.types import FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.sample import Sample

_MIN_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class RowMetric(Metric):
    """A metric that is a differentiable function of the rows' weights."""

    outcomes: OutcomeRequirement = "single_label"

    @abstractmethod
    def compute_from_rows(self, rows: RowData) -> float:
        """Compute the metric on `rows`."""

    @abstractmethod
    def compute_gradient(self, rows: RowData) -> FloatArray:
        """Return the metric's derivative with respect to each row's weight."""

    @abstractmethod
    def build_row_interval(self, units: Sample) -> IntervalMethod:
        """Return the interval method, for a sample that has passed `check_sample_size`."""

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Compute the value from the rows, or from the confusion cells if they suffice.

        Raise `UndefinedMetric` if the metric needs the rows and `data` has only their counts.
        """
        if self.retained_data != "sums" and data.state.rows is None:
            raise UndefinedMetric("it needs the rows, and this report has only their counts")
        state = replace(data.state, rows=None) if self._can_use_cells(data.schema) else data.state
        return MetricValue(self.compute_from_rows(get_rows(state, data.schema)))

    def _can_use_cells(self, schema: InputSchema) -> bool:
        """Return whether the confusion cells determine the metric, so that rows are not needed."""
        return self.retained_data == "sums" and not (schema.costs and schema.costs.by_row)

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Check the sample size, and return the result of `build_row_interval`."""
        self.check_sample_size(units)
        if units.state.groups is None and self._can_use_cells(units.schema):
            units = Sample(replace(units.state, rows=None), units.schema)
        return self.build_row_interval(units)

    def _build_linearized_interval(
        self, units: Sample, down_shift: float, up_shift: float
    ) -> IntervalMethod:
        """Return the interval, given how far one more row could lower and raise the metric."""
        influence = units.compute_influence(self.compute_gradient(units.rows))
        return units.design.build_linearized_interval(influence, down_shift, up_shift)

    def check_sample_size(self, units: Sample) -> None:
        """Raise `NoInterval` if the effective number of rows is below `_MIN_ROWS`."""
        if units.counts.effective_unit_count < _MIN_ROWS:
            raise NoInterval(f"an interval needs {_MIN_ROWS} rows")

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return each unit's influence from the gradient, or None if there is no interval."""
        try:
            self.check_sample_size(model.units)
            return model.units.compute_influence(self.compute_gradient(model.units.rows))
        except (NoInterval, UndefinedMetric):
            return None


@dataclass(frozen=True, kw_only=True)
class BinaryScoreMetric(RowMetric):
    """A metric of the positive class's score in a binary task."""

    outcomes: OutcomeRequirement = "single_label_rows"
    retained_data: Literal["sums", "rows", "scores"] = "rows"

    def _check_classes(self, schema: InputSchema) -> str | None:
        """Return a reason unless the task is binary with a scored positive class, else None."""
        if not schema.is_binary:
            return "it is for rows of two classes"
        if reason := describe_missing_positive_class(schema):
            return reason
        if schema.scored_classes and not schema.has_binary_scores:
            return "it needs the positive class's score"
        return None

    def check_sample_size(self, units: Sample) -> None:
        """Raise `NoInterval` if a class has under `_MIN_ROWS` effective rows or under 3 units."""
        sizes = compute_effective_sample_size(
            units.confusion_counts.support, units.squared_counts.support
        )
        if sizes.min() < _MIN_ROWS - 1e-6 or units.class_sizes.min() < 3:
            raise NoInterval(f"an interval needs {_MIN_ROWS} rows in each class")

    def get_incomparability_reason(
        self, candidate: ComparedEvaluation, baseline: ComparedEvaluation
    ) -> str | None:
        """Return a reason if the positive classes differ, else None."""
        return compare_positive_classes(candidate, baseline)


def describe_missing_positive_class(schema: InputSchema) -> str | None:
    """Return why `schema` has no positive class, or None if it has one."""
    if schema.n_classes > 2:
        return "it is for two classes"
    if schema.pos_label_index is None:
        return "the positive class is unknown: set pos_label"
    return None


def compare_positive_classes(
    candidate: ComparedEvaluation, baseline: ComparedEvaluation
) -> str | None:
    """Return a reason if the two evaluations have different positive classes, else None."""
    candidate_label, baseline_label = (
        str(evaluation.schema.labels[evaluation.schema.positive_class_index])
        for evaluation in (candidate, baseline)
    )
    if (
        baseline.schema.class_index_by_text.get(candidate_label)
        != baseline.schema.class_index_by_text[baseline_label]
    ):
        return "the two reports have different positive classes"
    return None


def compute_mean(terms: FloatArray, rows: RowData) -> float:
    """Return the weighted mean m of `terms`."""
    return compute_dot_product(terms, rows.weights) / rows.weight_sum


def compute_mean_gradient(terms: FloatArray, rows: RowData) -> FloatArray:
    """Return the weighted mean's derivative by each row's weight, (x - m) / Σw."""
    return (terms - compute_mean(terms, rows)) / rows.weight_sum


def compute_max_row_effect(amounts: FloatArray, rows: RowData) -> float:
    """Return the maximum over classes of one more row's effect on the mean of `amounts`.

    Within a class, the row is size-biased: its weighted amount is Σw²x² / Σwx.
    """
    truth, class_count = rows.pairs.truth, rows.schema.n_classes
    squares = sum_by_group(truth, amounts**2 * rows.squared_weights, class_count)
    return (
        float(
            np.max(
                safe_divide(squares, sum_by_group(truth, amounts * rows.weights, class_count), 0)
            )
        )
        / rows.weight_sum
    )
