"""The interfaces of a metric, and of a per-class column of metrics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.ranking_statistic import RankingStatistic
from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.conventions import Needs, OutcomeRequirement, get_metric_conventions
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import FloatArray
from evalreport.validation.labels import get_label_key
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.formula import Average, Formula, Ratio
from evalreport.variance.sample import Sample

AVERAGE_DESCRIPTIONS: dict[Average, str] = {
    "macro": "The unweighted mean over the classes.",
    "weighted": "The mean over the classes, weighted by their support.",
    "micro": "Computed once, on all (row, class) pairs pooled.",
}
NO_INTERVAL_METHOD_REASON = "no confidence interval is implemented for this metric"
PrevalenceInvariance = Literal["never", "for two classes", "always"]


class UndefinedMetric(Exception):
    """A metric has no value. The message gives the reason."""


class ClassValues(NamedTuple):
    """A per-class metric's values, of shape (n_classes,)."""

    values: FloatArray
    margins: FloatArray | None = None
    """Each value's maximum distance from the exact one, for binned scores."""


class MetricValue(NamedTuple):
    """A metric's value, and its maximum distance from the exact one for binned scores."""

    value: float
    margin: float = 0.0


@dataclass(frozen=True)
class MetricInputs:
    """The data from which a metric computes its value."""

    state: SufficientStatistics
    schema: InputSchema
    confusion_counts: ConfusionCounts
    columns: dict[str, ClassValues] = field(default_factory=dict)


@dataclass(frozen=True)
class ConstantPredictor:
    """A constant predictor, whose scores are the class proportions."""

    confusion_counts: ConfusionCounts
    state: SufficientStatistics
    schema: InputSchema

    @property
    def class_proportions(self) -> FloatArray:
        """Each class's proportion in y."""
        return safe_divide(self.confusion_counts.support, self.confusion_counts.total, 0)

    @property
    def distribution(self) -> FloatArray | None:
        """The predicted distribution over the classes, or None if they are not exclusive."""
        return get_metric_conventions(self.schema.task).get_constant_distribution(
            self.class_proportions
        )


@dataclass(frozen=True)
class Metric(ABC):
    """An overall metric: its value, its influence and its interval method."""

    description: MetricDescription
    _: KW_ONLY
    outcomes: OutcomeRequirement = "any"
    """The outcomes that it is defined on, which determine the tasks that support it."""
    needs: Needs = "predictions"
    range: tuple[float, float] = (0, 1)
    display_condition: Callable[[MetricInputs], bool] | None = None
    """Decides whether to display it, if that is conditional."""
    formula: Formula | None = None
    """Its formula, if it is a function of the confusion counts."""
    prevalence_invariance: PrevalenceInvariance = "never"
    """Whether it is invariant to the class proportions."""
    retained_data: Literal["sums", "rows", "scores"] = "sums"
    """What a stream and each slice must keep to compute it."""

    @abstractmethod
    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Compute the value. If it is undefined, return NaN or raise `UndefinedMetric`."""

    @property
    def source_column(self) -> "PerClassMetric | None":
        """The per-class metric that naming this one adds to a `MetricSet`, if any."""
        return None

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the constant predictor's value, or NaN."""
        return math.nan

    def get_range(self, schema: InputSchema) -> tuple[float, float]:
        """Return the minimum and maximum possible values."""
        return self.range

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the interval method, or raise `NoInterval`.

        `per_class` has the values of each column, by key. The default always raises.
        """
        raise NoInterval(NO_INTERVAL_METHOD_REASON)

    def get_unit_scores(self, model: AlignedModel) -> FloatArray | None:
        """Return each unit's score if the metric is their mean, else None."""
        return None

    @property
    def is_discrete(self) -> bool:
        """Whether a paired test needs a continuity correction."""
        return True

    def compute_row_losses(self, rows: RowData) -> FloatArray | None:
        """Return each row's loss if the metric is a mean whose best value is 0, else None."""
        return None

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return each unit's influence on the metric, or None if the rows do not determine it.

        The default is for a mean m of `get_unit_scores`: a row's influence is w (x - m) / Σw.
        """
        scores = self.get_unit_scores(model)
        if scores is None:
            return None
        weights = model.units.rows.weights
        values = (scores - np.average(scores, weights=weights)) * (weights / weights.sum())
        return Influence.from_rows(values, model.groups)

    def get_incomparability_reason(
        self, candidate: "ComparedEvaluation", baseline: "ComparedEvaluation"
    ) -> str | None:
        """Return why the metric differs in meaning between two evaluations, or None."""
        return None

    def get_unsupported_reason(self, schema: InputSchema) -> str | None:
        """Return why the metric cannot be computed for any data with `schema`, or None."""
        task_reason = get_metric_conventions(schema.task).unsupported_reasons.get(self.outcomes)
        return task_reason or self._check_classes(schema) or self._check_scores(schema)

    def _check_classes(self, schema: InputSchema) -> str | None:
        """Return why the classes in `schema` rule the metric out, or None."""
        return None

    def _check_scores(self, schema: InputSchema) -> str | None:
        """Return why the scores in `schema` rule the metric out, or None."""
        return describe_missing_scores(self.needs, schema)


class ComparedEvaluation(NamedTuple):
    """One of two evaluations that are compared."""

    schema: InputSchema
    support: FloatArray


def get_positive_label_key(schema: InputSchema) -> str | None:
    """Return the positive label in a form that compares equal across evaluations, or None."""
    return (
        None
        if schema.pos_label_index is None
        else get_label_key(schema.labels[schema.pos_label_index])
    )


def describe_missing_scores(
    needs: Needs, schema: InputSchema, *, for_each_class: bool = True
) -> str | None:
    """Return why `schema` lacks the input that `needs` names, or None.

    If `for_each_class` is False, the top class's confidence alone counts as scores.
    """
    if needs == "predictions":
        return (
            None
            if schema.has_predictions
            else "the scores have no threshold: pass threshold or y_pred"
        )
    if schema.score_format is None:
        return (
            "the scores were excluded" if schema.scores_excluded_reason else "no scores were given"
        )
    if needs == "probabilities" and not schema.score_format.is_probabilistic:
        return 'the scores are not probabilities: if they are logits, pass score_kind="logit"'
    if for_each_class and not schema.scored_classes:
        return "it needs a score for each class, not only the confidence"
    return None


@dataclass(frozen=True)
class PerClassMetric(ABC):
    """A per-class metric. It also provides the positive class's metric, and averages."""

    description: MetricDescription
    _: KW_ONLY
    needs: Needs = "predictions"
    averages: Sequence[Average] = tuple(AVERAGE_DESCRIPTIONS)
    has_positive_class_metric: bool = True
    is_binary_only: bool = False
    interval_transform: tuple[str, Callable[[FloatArray], FloatArray]] | None = None
    """Another column's key, and the increasing function that maps it to this one."""
    ratio: Ratio | None = None
    """Its definition, if it is a function of the confusion counts."""
    is_recall: bool = False
    statistic: RankingStatistic | None = None
    """Its definition, if it is a function of the ranking."""
    prevalence_invariance: PrevalenceInvariance = "never"
    range: tuple[float, float] = (0, 1)
    is_unit_mean: ClassVar[bool] = False
    """Whether each class's value is a mean over units, so that every class has an influence."""

    @abstractmethod
    def compute_values(self, data: MetricInputs) -> ClassValues:
        """Compute each class's value, which is NaN where it is undefined."""

    @abstractmethod
    def compute_constant_values(self, predictor: ConstantPredictor) -> FloatArray:
        """Return the constant predictor's value for each class."""

    @abstractmethod
    def build_interval(self, units: Sample, values: FloatArray) -> IntervalMethod:
        """Return the interval method for the classes' `values`, or raise `NoInterval`."""

    @abstractmethod
    def compute_influence(self, model: AlignedModel, class_index: int) -> Influence | None:
        """Return each unit's influence on one class's value, or None if it is not determined."""

    @abstractmethod
    def build_average(self, average: Average) -> Metric:
        """Return the overall metric that is this `average` over the classes."""

    def get_unsupported_reason(self, schema: InputSchema) -> str | None:
        """Return why the metric cannot be computed for any data with `schema`, or None."""
        if self.is_binary_only and not schema.is_binary:
            return "it is for two classes"
        return describe_missing_scores(self.needs, schema)

    def get_incomparability_reason(
        self, candidate: InputSchema, baseline: InputSchema
    ) -> str | None:
        """Return why the metric differs in meaning between two evaluations, or None."""
        return None

    def _describe_average(self, average: Average) -> MetricDescription:
        """Return the description of this metric's `average` over the classes."""
        column_description = self.description
        return MetricDescription(
            f"{column_description.key}_{average}",
            f"{column_description.title} ({average})",
            AVERAGE_DESCRIPTIONS[average],
            f"{average} average of {column_description.key}",
            column_description.higher_is_better,
            column=column_description.key,
            average=average,
        )

    def build_positive_class_metric(self) -> Metric:
        """Return the overall metric that is the positive class's value."""
        description = replace(self.description, column=self.description.key, short_title=None)
        return PositiveClassMetric(
            description,
            self,
            outcomes="single_label",
            needs=self.needs,
            prevalence_invariance=self.prevalence_invariance,
        )


@dataclass(frozen=True)
class PositiveClassMetric(Metric):
    """A column's value for the positive class, with that class's interval and tests."""

    column: PerClassMetric

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Return the positive class's entry in the per-class column."""
        values, margins = data.columns[self.description.key]
        class_index = data.schema.positive_class_index
        if math.isnan(values[class_index]):
            raise UndefinedMetric(
                self.description.undefined_reason.replace("the class", "the positive class")
            )
        return MetricValue(
            float(values[class_index]), 0.0 if margins is None else float(margins[class_index])
        )

    def _check_classes(self, schema: InputSchema) -> str | None:
        """Return a reason if the metric needs a positive class and has none, else None.

        A symmetric metric of a binary task needs no positive class.
        """
        if schema.pos_label_index is not None or (
            schema.is_binary and self.description.is_symmetric
        ):
            return None
        if schema.n_classes <= 2:
            return "the positive class is unknown: set pos_label"
        hint = f": see {self.description.key}_macro" if "macro" in self.column.averages else ""
        return f"it is for two classes{hint}"
