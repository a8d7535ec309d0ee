"""The Gini coefficient and the lift, which are linear functions of other ranking metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from evalreport.aggregation.ranking import RankingPlan, Rankings, summarize_table
from evalreport.aggregation.rows import RowData, has_row_scores
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.metrics.base import (
    ConstantPredictor,
    Metric,
    MetricInputs,
    MetricValue,
    UndefinedMetric,
)
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.named.base import BinaryScoreMetric
from evalreport.metrics.named.operating_points import TopFractionRate, build_top_fraction_metric
from evalreport.metrics.rankings import RANKING_METRICS
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod, PrecomputedInterval
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.types import FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.sample import Sample

_ROC_AUC = next(column for column in RANKING_METRICS if column.description.key == "roc_auc")


class Gini(Metric):
    """2 AUC - 1 of a binary task, with the interval and the influence of the AUC."""

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Compute the value, and its error bound for binned scores."""
        state = _add_rankings(data.state, data.schema)
        values, margins = _ROC_AUC.compute_values(replace(data, state=state))
        assert margins is not None
        index = _get_scored_class(data.schema)
        return MetricValue(2 * float(values[index]) - 1, 2 * float(margins[index]))

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return 0, the value of a random ranking."""
        return 0.0

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the AUC's interval, rescaled."""
        if units.state.rankings is None:
            units = Sample(_add_rankings(units.state, units.schema), units.schema)
        data = MetricInputs(units.state, units.schema, units.confusion_counts)
        values = _ROC_AUC.compute_values(data).values
        bounds = _ROC_AUC.build_interval(units, values).compute_bounds(values)
        low, high = (2 * bounds[:, _get_scored_class(units.schema)] - 1).tolist()
        if not low <= high:
            raise NoInterval(units.count_model.class_interval_requirement)
        return PrecomputedInterval(low, high)

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return twice each unit's influence on the AUC, or None if the AUC has none."""
        influence = _ROC_AUC.compute_influence(model, model.ranked_class)
        return None if influence is None else replace(influence, values=2 * influence.values)

    def _check_classes(self, schema: InputSchema) -> str | None:
        """Return a reason unless the task is binary, else None."""
        return None if schema.is_binary else "it is for two classes"


def _get_scored_class(schema: InputSchema) -> int:
    """Return the index of the positive class, or of the other if only that has scores."""
    index = schema.positive_class_index
    return index if index in schema.scored_classes else schema.scored_classes[0]


def _add_rankings(state: SufficientStatistics, schema: InputSchema) -> SufficientStatistics:
    """Return `state` with rankings, which stored rows lack. Both classes have the same AUC.

    Existing rankings are kept. Raise `UndefinedMetric` if it has neither rankings nor row scores.
    """
    if state.rankings is not None:
        return state
    if state.rows is None or not has_row_scores(state.rows.record, schema):
        raise UndefinedMetric("it needs the scores, and this report does not keep them")
    assert _ROC_AUC.statistic is not None
    plan = RankingPlan((_ROC_AUC.statistic,), (), schema.n_classes)
    ranking = summarize_table(state.rows.threshold_table, plan)
    return replace(state, rankings=Rankings((ranking,) * len(schema.scored_classes), ranking))


GINI = Gini(
    MetricDescription(
        "gini",
        "Gini coefficient",
        "ROC AUC, rescaled so that a random ranking gives 0. Also the accuracy ratio.",
        "2 AUC − 1",
        undefined_reason="y must contain both classes",
    ),
    outcomes="single_label_rows",
    needs="scores",
    range=(-1, 1),
    prevalence_invariance="always",
)


@dataclass(frozen=True)
class Lift(BinaryScoreMetric):
    """Precision in a top fraction over the prevalence, which is `recall` over that fraction."""

    recall: TopFractionRate

    def compute_from_rows(self, rows: RowData) -> float:
        """Compute the lift."""
        return self.recall.compute_from_rows(rows) / self.recall.level

    def compute_gradient(self, rows: RowData) -> FloatArray:
        """Return the derivative with respect to each row's weight."""
        return self.recall.compute_gradient(rows) / self.recall.level

    def build_row_interval(self, units: Sample) -> IntervalMethod:
        """Return the recall's interval, rescaled."""
        method = self.recall.build_row_interval(units)
        bounds = method.compute_bounds(self.recall.compute_from_rows(units.rows))
        return PrecomputedInterval(*(bounds / self.recall.level).tolist())

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return 1, the value of a random ranking."""
        return 1.0


def build_lift(level: float) -> Lift:
    """Return the metric of the lift in the top fraction `level` of the rows."""
    recall = build_top_fraction_metric("recall", level)
    description = MetricDescription(
        recall.description.key.replace("recall", "lift"),
        recall.description.title.replace("Recall", "Lift"),
        "Precision among that fraction of the rows with the highest scores, over the prevalence.",
        recall.description.formula,
    )
    return Lift(description, recall, needs="scores", range=(0, 1 / level))
