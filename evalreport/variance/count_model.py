"""How the sampling of units affects the confusion counts, and so every count metric."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts, decode_confusion_keys
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.schema.batch import Batch, ClassPairs
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.interval_methods import (
    BinomialInterval,
    IntervalMethod,
    WeightedBinomialInterval,
    WeightSums,
)
from evalreport.stats.sampling_design import NoInterval, SamplingDesign
from evalreport.utils.arrays import compute_effective_sample_size, safe_divide
from evalreport.utils.types import FloatArray
from evalreport.variance import pseudo_observations
from evalreport.variance.formula import Average, Formula, Ratio
from evalreport.variance.jackknife import CountJackknife

MIN_ROWS_PER_CLASS = 3
MIN_RANKING_ROWS = 5  # Of the positives and of the negatives, for a ranking metric.
_MIN_WEIGHTED_ROWS_PER_CLASS = 5  # Fewer rows show too little of the distribution of weights.
# With fewer rows, a class that is absent from y may be merely rare, and would shift the averages.
_MIN_ROWS_TO_IGNORE_ABSENT_CLASS = 500


class CountModel(ABC):
    """The jackknife and the pseudo-observations of confusion counts, for one kind of unit.

    It has the confusion counts of the rows' weights, and those of their squared weights.
    """

    def __init__(
        self, state: SufficientStatistics, schema: InputSchema, design: SamplingDesign
    ) -> None:
        """Compute the per-class confusion counts of `state`, with weights and squared weights."""
        self.state, self.schema, self.design, self.counts = state, schema, design, state.counts
        self.confusion_counts = state.counts.compute_confusion_counts(schema)
        self.squared_counts = (
            state.counts.compute_confusion_counts(schema, squared=True)
            if schema.is_weighted
            else self.confusion_counts
        )

    @property
    @abstractmethod
    def jackknife(self) -> CountJackknife:
        """The leave-one-out jackknife of the confusion counts."""

    def build_unit_jackknife(self, record: Batch) -> CountJackknife:
        """Return a jackknife that leaves out whole sampling units of the counted `record`.

        The default ignores `record`, and returns `jackknife`.
        """
        return self.jackknife

    @abstractmethod
    def add_pseudo_observations(self, average: Average | None) -> list[ConfusionCounts]:
        """Return the counts with one more unit, for the units that move `average` most."""

    @abstractmethod
    def build_formula_interval(self, formula: Formula) -> IntervalMethod:
        """Return an overall metric's interval, or raise `NoInterval` if the units are too few."""

    @property
    def class_interval_requirement(self) -> str:
        """The sample size that one class's interval needs, as the reason for a missing one."""
        return (
            f"an interval needs {MIN_RANKING_ROWS} rows in the class and {MIN_RANKING_ROWS} "
            "outside it"
        )

    @cached_property
    def class_sizes(self) -> FloatArray:
        """The effective number of units that contain each class."""
        return compute_effective_sample_size(
            self.confusion_counts.support, self.squared_counts.support
        ).round(6)

    @cached_property
    def row_weights(self) -> tuple[FloatArray, FloatArray]:
        """The typical weight, Σw² / Σw, of a row in each class and of a row outside it."""
        return (
            safe_divide(self.squared_counts.support, self.confusion_counts.support, 0),
            safe_divide(self.squared_counts.negatives, self.confusion_counts.negatives, 0),
        )

    @cached_property
    def error_weight(self) -> float:
        """The typical weight of a misclassified row, or 0 if there is none."""
        squared_weight = (self.squared_counts.fp + self.squared_counts.fn).sum()
        return float(
            safe_divide(
                squared_weight, (self.confusion_counts.fp + self.confusion_counts.fn).sum(), 0
            )
        )

    @cached_property
    def error_weight_ratio(self) -> float:
        """The ratio of `error_weight` to the typical weight of all rows, at least 1."""
        return max(
            self.error_weight
            * self.counts.totals.weight_sum
            / self.counts.totals.squared_weight_sum,
            1,
        )

    def compute_shifts(self, formula: Formula) -> tuple[float, float]:
        """Return how far one more unit could lower, and raise, `formula`. Both are at least 0."""
        value = formula.evaluate(self.confusion_counts)
        shifted = [
            formula.evaluate(counts) for counts in self.add_pseudo_observations(formula.average)
        ]
        shifts = np.nan_to_num(np.array(shifted) - value)
        return max(-float(shifts.min()), 0.0), max(float(shifts.max()), 0.0)

    def compute_paired_padding(self, formula: Formula) -> float:
        """Return the larger of `compute_shifts`, to add in quadrature to a paired standard error.

        The jackknife finds no variance in a small class whose rows all changed the same way.
        """
        return max(self.compute_shifts(formula))

    def build_rate_interval(self, rate: Ratio) -> IntervalMethod:
        """Return the binomial interval method of each class's `rate`, weighted if the rows are."""
        sums = rate.get_terms(self.confusion_counts)
        if not self.schema.is_weighted:
            return BinomialInterval(sums[1])
        next_weights = self._compute_next_weights(rate)
        return self._build_weighted_interval(
            sums, rate.get_terms(self.squared_counts), *next_weights
        )

    def count_rate_units(self, rate: Ratio) -> FloatArray:
        """Return the effective number of units in the denominator of each class's `rate`."""
        weights, squares = (
            rate.get_terms(self.confusion_counts)[1],
            rate.get_terms(self.squared_counts)[1],
        )
        return compute_effective_sample_size(weights, squares, np.nan)

    def compute_continuity_correction(
        self, rate: Ratio, variances: FloatArray, unit_counts: FloatArray
    ) -> FloatArray:
        """Return how far one of `unit_counts` units moves each class's `rate`."""
        return safe_divide(rate.max_row_increment, unit_counts)

    def inflate_ranking_variance(self, variance: float) -> float:
        """Correct a ranking average's variance for dependence between a row's classes.

        The default returns `variance` unchanged.
        """
        return variance

    def _build_jackknife_interval(
        self, formula: Formula, jackknife: CountJackknife, design_effect: float = 1
    ) -> IntervalMethod:
        """Return the interval of `formula`, with the jackknife variance times `design_effect`."""
        influence = jackknife.compute_influence(formula)
        moments = self.design.compute_moments(influence)
        moments = moments._replace(variance=moments.variance * design_effect)
        down_shift, up_shift = self.compute_shifts(formula)
        return self.design.build_interval(moments, down_shift, up_shift, influence.compute_bias())

    def _build_weighted_interval(
        self, sums: Sequence[Any], squares: Sequence[Any], next_success: Any, next_failure: Any
    ) -> IntervalMethod:
        """Return the interval of a weighted proportion.

        `sums` and `squares` each hold the numerator and the denominator. `next_success` and
        `next_failure` are the weights of one more row of each kind.
        """
        (successes, total), (success_squares, total_squares) = sums, squares
        failures = np.maximum(total - successes, 0)
        failure_squares = np.maximum(total_squares - success_squares, 0)
        success_weight = safe_divide(success_squares, successes, 0)
        # With no failure of its own, a proportion takes the weight of errors elsewhere.
        failure_weight = np.where(
            failures <= 1e-12 * total, self.error_weight, safe_divide(failure_squares, failures, 0)
        )
        return WeightedBinomialInterval(
            WeightSums(successes, success_squares, np.maximum(next_success, success_weight)),
            WeightSums(failures, failure_squares, np.maximum(next_failure, failure_weight)),
        )

    def _compute_next_weights(self, rate: Ratio) -> FloatArray:
        """Return, by class, the weight of a row that would add a success, and a failure."""
        tp, fp, fn, tn = np.eye(4)
        numerator, denominator = rate.get_terms(
            ConfusionCounts(tp, fp, fn, tn, np.ones(4, dtype=bool))
        )
        inside, outside = self.row_weights
        by_cell = np.outer(tp + fn, inside) + np.outer(fp + tn, outside)
        is_success, is_failure = numerator > 0, denominator > numerator
        return np.array([by_cell[is_success].max(axis=0), by_cell[is_failure].max(axis=0)])

    def _check_class_sizes(self, min_class_count: int) -> None:
        """Raise `NoInterval` unless `min_class_count` classes occur, and all have enough rows.

        The minimum is higher for weighted rows. Below `_MIN_ROWS_TO_IGNORE_ABSENT_CLASS` effective
        rows, a class that is absent from y also fails the check.
        """
        min_rows = _MIN_WEIGHTED_ROWS_PER_CLASS if self.schema.is_weighted else MIN_ROWS_PER_CLASS
        may_be_rare = self.counts.effective_unit_count < _MIN_ROWS_TO_IGNORE_ABSENT_CLASS
        sizes = self.class_sizes[(self.confusion_counts.support > 0) | may_be_rare]
        if len(sizes) < min_class_count or sizes.min() < min_rows:
            noun = self.schema.task.class_noun
            raise NoInterval(f"an interval needs {min_rows} rows in each {noun}")


class RowCountModel(CountModel):
    """Independent rows with one class each. The rows of a confusion cell are interchangeable."""

    @cached_property
    def jackknife(self) -> CountJackknife:
        """The jackknife that leaves out one row, computed once per confusion cell."""
        cells = self.counts.confusion
        return CountJackknife.from_pairs(
            ClassPairs(*decode_confusion_keys(cells, self.schema)), cells, self.confusion_counts
        )

    def add_pseudo_observations(self, average: Average | None) -> list[ConfusionCounts]:
        """Return the counts after adding one favorable or unfavorable row, for any `average`."""
        return self._counts_with_extra_row

    @cached_property
    def _counts_with_extra_row(self) -> list[ConfusionCounts]:
        """The confusion counts after adding a favorable or an unfavorable row."""
        return pseudo_observations.add_row(
            self.confusion_counts, self.squared_counts, self.error_weight
        )

    def build_formula_interval(self, formula: Formula) -> IntervalMethod:
        """Return a binomial interval if `formula` is a proportion, else a jackknife one.

        The latter raises `NoInterval` unless two classes occur and every class has enough rows.
        """
        if not formula.is_proportion:
            self._check_class_sizes(min_class_count=2)
            return self._build_jackknife_interval(formula, self.jackknife)
        sums = [term.sum() for term in formula.terms(self.confusion_counts)]
        if not self.schema.is_weighted:
            return BinomialInterval(sums[1])
        squares = [term.sum() for term in formula.terms(self.squared_counts)]
        max_weight = self.row_weights[0].max()  # A row of any class can be right or wrong.
        return self._build_weighted_interval(sums, squares, max_weight, max_weight)
