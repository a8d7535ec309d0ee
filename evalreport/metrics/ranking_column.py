"""The per-class column, and the averages, of a ranking statistic."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.ranking_statistic import RankingStatistic
from evalreport.metrics.base import (
    ClassValues,
    ComparedEvaluation,
    ConstantPredictor,
    Metric,
    MetricInputs,
    MetricValue,
    PerClassMetric,
    UndefinedMetric,
)
from evalreport.metrics.conventions import Needs, get_metric_conventions
from evalreport.metrics.ranking_variance import (
    compute_class_variances,
    compute_micro_variances,
    estimate_class_biases,
    get_group_moments,
)
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import Influence, InfluenceMoments
from evalreport.stats.interval_methods import BetaInterval, IntervalMethod
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.labels import get_label_key
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.formula import Average
from evalreport.variance.sample import Sample

# Tuned for coverage with benchmarks/coverage.py.
_TUNED_UP_SHIFT_ROWS = 0.5


@dataclass(frozen=True, kw_only=True)
class RankingColumn(PerClassMetric):
    """A per-class metric that is a `statistic` of the class's one-vs-rest ranking."""

    statistic: RankingStatistic = field()
    needs: Needs = "scores"
    chance: float | None
    """The value of scores with no skill, or None if that is the class's proportion."""
    tuned_down_shift_rows: float
    """The effect of one unfavorable row, in rows of the smaller class. Tuned for coverage."""
    weighs_false_positives: bool = False
    """Whether a negative counts by its weight relative to the positives', as in precision."""
    optimism: Callable[[FloatArray, FloatArray], FloatArray] | None = None
    """Maps values and effective sizes to the bias from choosing the best threshold."""

    def compute_values(self, data: MetricInputs) -> ClassValues:
        """Return each class's statistic and its margin, or NaN for a class with no scores."""
        rankings, schema = data.state.rankings, data.schema
        assert rankings is not None
        values, margins = table = np.full((2, schema.n_classes + 1), np.nan)
        ranked = [ranking.values[self.statistic.key] for ranking in rankings.columns]
        table[:, list(schema.scored_classes)] = np.transpose(ranked)
        return ClassValues(values[:-1], margins[:-1])

    def compute_constant_values(self, predictor: ConstantPredictor) -> FloatArray:
        """Return the chance level if it is fixed, else each class's proportion."""
        class_weights = predictor.class_proportions
        return class_weights if self.chance is None else np.full(len(class_weights), self.chance)

    def build_interval(self, units: Sample, values: FloatArray) -> IntervalMethod:
        """Return the interval method for the classes' `values`, from their variances."""
        variances = compute_class_variances(units, self.statistic)
        moments = InfluenceMoments(variances.components.sum(axis=0), variances.typical_magnitudes)
        down_shifts, up_shifts = self.compute_shifts(units, values, variances.effective_sizes)
        return units.design.build_interval(moments, down_shifts, up_shifts)

    def compute_influence(self, model: AlignedModel, class_index: int) -> Influence | None:
        """Return each unit's influence on the ranked class's value, or None for another.

        A symmetric statistic accepts either class. It is also None if `model` has no ranked rows.
        """
        if class_index != model.ranked_class and not self.description.is_symmetric:
            return None
        return model.compute_ranking_influence(self.statistic)

    def compute_shifts(
        self, units: Sample, values: FloatArray, sizes: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return how far one more row could lower and raise each class's value.

        `sizes` has the effective size of each class's positives or negatives, whichever is smaller.
        """
        rows = sizes
        if self.weighs_false_positives:
            rows = np.fmin(
                sizes, safe_divide(units.confusion_counts.support, units.count_model.row_weights[1])
            )
        down_shift = (
            self.tuned_down_shift_rows * units.count_model.error_weight_ratio * values / (rows + 1)
        )
        if self.optimism is not None:
            down_shift = down_shift + self.optimism(values, sizes)
        return down_shift, _TUNED_UP_SHIFT_ROWS * (1 - values) / (sizes + 1)

    def build_average(self, average: Average) -> Metric:
        """Return the `RankingAverage` metric that is this `average` over the classes."""
        return RankingAverage(
            self._describe_average(average),
            self,
            average,
            needs=self.needs,
            prevalence_invariance=self.prevalence_invariance if average == "macro" else "never",
        )


@dataclass(frozen=True)
class RankingAverage(Metric):
    """An average of a `RankingColumn` over the classes that have a value."""

    column: RankingColumn
    average: Average

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Return the pooled statistic if "micro", else the mean over the defined classes.

        Raise `UndefinedMetric` if no class is defined or, for "micro", if the schema has no
        predictions or has a background class.
        """
        key, rankings = self.column.statistic.key, data.state.rankings
        values, margins = data.columns[key]
        assert rankings is not None and margins is not None
        defined = ~np.isnan(values) & data.confusion_counts.is_present
        if not defined.any():
            raise UndefinedMetric(
                f"it is undefined for every class: {self.column.description.undefined_reason}"
            )
        if self.average == "micro":
            if not data.schema.has_predictions:
                raise UndefinedMetric(
                    "decision scores with no threshold cannot be pooled across classes"
                )
            if data.schema.background_index is not None:
                raise UndefinedMetric("pooled scores cannot leave out background_label")
            return MetricValue(*rankings.micro.values[key])
        class_weights = self._compute_class_weights(data.confusion_counts, defined)
        return MetricValue(
            min(float(class_weights @ values[defined]), 1.0),
            float(class_weights @ margins[defined]),
        )

    def _compute_class_weights(
        self, confusion_counts: ConfusionCounts, defined: Array
    ) -> FloatArray:
        """Return the normalized weights of the classes where `defined` is True."""
        class_weights: FloatArray = defined * (
            1.0 if self.average == "macro" else confusion_counts.support
        )
        return (class_weights / float(class_weights.sum()))[defined]

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the chance level if it is fixed, else the average class proportion or NaN."""
        if self.column.chance is not None:
            return self.column.chance
        present = (predictor.class_proportions > 0) & predictor.confusion_counts.is_present
        if self.average == "micro" or not present.any():
            return np.nan
        return float(
            self._compute_class_weights(predictor.confusion_counts, present)
            @ predictor.class_proportions[present]
        )

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the interval method of the average of the values in `per_class`.

        The variance comes from the rows' influences, or the groups' if `units` has groups. Raise
        `NoInterval` if a class with a value has no variance.
        """
        values = per_class[self.column.statistic.key]
        defined = ~np.isnan(values) & units.confusion_counts.is_present
        variances = compute_class_variances(units, self.column.statistic).components[:, defined]
        if not defined.any() or np.isnan(variances).any():
            requirement = units.count_model.class_interval_requirement
            raise NoInterval(f"each class needs an interval, and {requirement}")
        build_row_interval = (
            self._build_micro_interval
            if self.average == "micro"
            else self._build_class_mean_interval
        )
        row_interval = build_row_interval(units, values, defined)
        if units.state.groups is None:
            moments = InfluenceMoments(
                units.count_model.inflate_ranking_variance(row_interval.variance)
            )
        else:
            moments = get_group_moments(units, self.description.key)
        return units.design.build_interval(
            moments, row_interval.down_shift, row_interval.up_shift, row_interval.bias
        )

    def _build_class_mean_interval(
        self, units: Sample, values: FloatArray, defined: Array
    ) -> BetaInterval:
        """Return a macro or weighted average's interval for independent rows."""
        statistic, class_weights = (
            self.column.statistic,
            self._compute_class_weights(units.confusion_counts, defined),
        )
        variances, sizes, _ = compute_class_variances(units, statistic)
        down_shifts, up_shifts = (
            part[defined] for part in self.column.compute_shifts(units, values, sizes)
        )
        if units.schema.is_binary:  # Both classes rank the same rows, so their errors are one.
            variance = float(class_weights @ np.sqrt(variances[:, defined].sum(axis=0))) ** 2
            down_shift, up_shift = float(down_shifts.max()), float(up_shifts.max())
        else:
            variance = _combine_variances(variances[:, defined] @ class_weights**2, units.schema)
            down_shift, up_shift = _combine_shifts(
                class_weights * down_shifts, class_weights * up_shifts, units.schema
            )
        # The classes' errors average out, but not their biases. The padding covers some of that.
        bias = float(class_weights @ estimate_class_biases(units, statistic)[defined])
        return BetaInterval(variance, down_shift, up_shift, max(bias - down_shift, 0))

    def _build_micro_interval(
        self, units: Sample, values: FloatArray, defined: Array
    ) -> BetaInterval:
        """Return the micro average's interval for independent rows."""
        statistic, class_weights = (
            self.column.statistic,
            self._compute_class_weights(units.confusion_counts, defined),
        )
        sizes = compute_class_variances(units, statistic).effective_sizes
        # A common class's few negatives are pooled with all the others', so its positives count.
        odds = safe_divide(units.confusion_counts.support, units.confusion_counts.negatives, 1)
        sizes = np.maximum(np.minimum(sizes * odds, units.effective_size), sizes)
        down_shifts, up_shifts = (
            class_weights * part[defined]
            for part in self.column.compute_shifts(units, values, sizes)
        )
        variance = _combine_variances(compute_micro_variances(units, statistic), units.schema)
        return BetaInterval(variance, *_combine_shifts(down_shifts, up_shifts, units.schema))

    @property
    def is_discrete(self) -> bool:
        """False: a paired test of an average needs no continuity correction."""
        return False

    def is_single_ranking(self, schema: InputSchema) -> bool:
        """Return whether this is a macro or weighted average of a symmetric binary statistic.

        Both classes then have the same value, which one score column determines.
        """
        return schema.is_binary and self.column.description.is_symmetric and self.average != "micro"

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return the influence, from the jackknife deltas stored with the rows.

        Class k, with weight a and n units, is assumed to add v = a² / n to the variance. The
        degrees of freedom are then (Σv)² / Σ(v² / (n - 1)). Return None if they are below 2, a
        class has at most one unit, or no deltas are stored. A single ranking needs no deltas, and
        uses its statistic's influence.

        References
        ----------
        Satterthwaite (1946), Biometrics Bulletin 2(6), 110-114.
        """
        if self.is_single_ranking(model.schema):
            return model.compute_ranking_influence(self.column.statistic)
        jackknife_deltas = (model.record.metric_terms or {}).get(self.description.key)
        units = model.units
        is_included = (units.class_sizes > 0) & (units.schema.score_column_by_class[:-1] >= 0)
        sizes = units.class_sizes[is_included]
        if jackknife_deltas is None or not len(sizes) or sizes.min() <= 1:
            return None
        # Each class's part of the variance, assuming the same per-unit variance in every class.
        variance_parts = (
            self._compute_class_weights(units.confusion_counts, is_included) ** 2 / sizes
        )
        degrees_of_freedom = float(
            variance_parts.sum() ** 2 / (variance_parts**2 / (sizes - 1)).sum()
        )
        if degrees_of_freedom < 2:
            return None
        # Bessel's correction: each class's value is estimated from the same units.
        correction = np.average(sizes / (sizes - 1), weights=variance_parts)
        influence = Influence.from_rows(
            -jackknife_deltas.astype(np.float64) * correction, model.groups
        )
        return replace(influence, degrees_of_freedom=degrees_of_freedom)

    def get_incomparability_reason(
        self, candidate: ComparedEvaluation, baseline: ComparedEvaluation
    ) -> str | None:
        """Return a reason if the evaluations score different classes, else None."""
        if _find_unscored_labels(candidate) != _find_unscored_labels(baseline):
            return "the two reports have scores for different classes"
        return None


def _combine_shifts(
    down_shifts: FloatArray, up_shifts: FloatArray, schema: InputSchema
) -> tuple[float, float]:
    """Return an average's downward and upward shifts, from the classes' weighted shifts."""
    mislabel_factor = get_metric_conventions(schema.task).mislabel_factor
    return float(down_shifts.max()) * mislabel_factor, float(up_shifts.max())


def _combine_variances(variances: FloatArray, schema: InputSchema) -> float:
    """Return an average's variance, from the `variances` due to positives and to negatives."""
    return get_metric_conventions(schema.task).combine_ranking_variances(variances)


def _find_unscored_labels(evaluation: ComparedEvaluation) -> set[str]:
    """Return the labels that occur in y but have no score column."""
    is_unscored = (evaluation.support > 0) & (evaluation.schema.score_column_by_class[:-1] < 0)
    return {
        get_label_key(evaluation.schema.labels[class_index])
        for class_index in np.flatnonzero(is_unscored)
    }
