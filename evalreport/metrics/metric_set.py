"""The metrics that one evaluation computes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evalreport.aggregation.ranking import RankingPlan
from evalreport.metrics import counts
from evalreport.metrics.base import Metric, PerClassMetric
from evalreport.metrics.catalog import MetricCatalog
from evalreport.metrics.conventions import get_metric_conventions
from evalreport.metrics.means import MEAN_METRICS
from evalreport.metrics.ranking_column import RankingAverage
from evalreport.metrics.rankings import RANKING_METRICS
from evalreport.metrics.rates import RATE_METRICS
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.stats.influence import Influence
from evalreport.variance.aligned import AlignedModel


class MetricSet:
    """The overall metrics, the per-class `columns` and the requested `named` metrics, by key.

    Parameters
    ----------
    metrics : iterable of Metric
        The overall metrics that every evaluation computes, in display order.
    columns : iterable of PerClassMetric
        The per-class metrics. A task with no classes has none.
    named : iterable of Metric
        The metrics that are computed because an option names them.
    """

    def __init__(
        self,
        metrics: Iterable[Metric],
        columns: Iterable[PerClassMetric] = (),
        named: Iterable[Metric] = (),
    ) -> None:
        self._default_metrics = tuple(metrics)
        self.named = {metric.description.key: metric for metric in named}
        named_columns = filter(None, (metric.source_column for metric in self.named.values()))
        self.columns = {column.description.key: column for column in (*columns, *named_columns)}
        self.metrics = {metric.description.key: metric for metric in self._default_metrics}
        self.metrics |= self.named
        self.catalog = MetricCatalog(
            {key: metric.description for key, metric in self.metrics.items()},
            {key: column.description for key, column in self.columns.items()},
        )

    def with_named(self, named: Iterable[Metric]) -> "MetricSet":
        """Return a set that also has the `named` metrics."""
        additions = list(named)
        if not additions:
            return self
        named_metrics = [*self.named.values(), *additions]
        return MetricSet(self._default_metrics, self.columns.values(), named_metrics)

    def extend(
        self, metrics: Iterable[Metric], columns: Iterable[PerClassMetric] = ()
    ) -> "MetricSet":
        """Return a set in which every evaluation also computes `metrics` and `columns`."""
        return MetricSet(
            [*self._default_metrics, *metrics],
            [*self.columns.values(), *columns],
            self.named.values(),
        )

    @property
    def needs_rows(self) -> bool:
        """Whether any `named` metric needs the rows themselves, and not only their sums."""
        return any(metric.retained_data != "sums" for metric in self.named.values())

    def get_encoder_options(self, options: Options) -> Options:
        """Return `options` with the `named` metrics in place of the `metrics` option.

        An encoder evaluates those that need more of the input than it keeps, such as whole masks.
        """
        return {**options, "metrics": tuple(self.named.values())}

    def is_prevalence_invariant(self, key: str, schema: InputSchema) -> bool:
        """Return whether the metric `key` is invariant to the class proportions.

        Some metrics, such as specificity, are invariant only if `schema` is binary.
        """
        invariance = self.get_definition(key).prevalence_invariance
        return invariance == "always" or (invariance == "for two classes" and schema.is_binary)

    def get_definition(self, key: str) -> Metric | PerClassMetric:
        """Return the metric named `key` or, for one class's key, its per-class metric."""
        return self.metrics.get(key) or self.columns[self.catalog.get_column(key) or key]

    def compute_influence(self, key: str, model: AlignedModel) -> Influence | None:
        """Return each unit's influence on the metric, or on the class's value, named `key`.

        It is None if the rows do not determine it. A user's metric has blocks of rows as units.
        """
        if class_key := self.catalog.find_class_key(key, model.schema):
            return self.columns[class_key.column].compute_influence(model, class_key.class_index)
        metric = self.metrics.get(key)
        return None if metric is None else metric.compute_influence(model)

    def build_ranking_plan(
        self, schema: InputSchema, slice_keys: Iterable[str], *, paired_keys: Iterable[str] = ()
    ) -> RankingPlan:
        """Return what aggregation must compute from the scores for these metrics.

        `slice_keys` are the metrics that need intervals in slices, and `paired_keys` those that
        need paired tests.
        """
        task = get_metric_conventions(schema.task)
        statistics = {
            key: column.statistic
            for key, column in self.columns.items()
            if column.statistic is not None and not column.get_unsupported_reason(schema)
        }
        micro_statistics = tuple(
            statistic
            for key, statistic in statistics.items()
            if "micro" in self.columns[key].averages
        )
        needs_slice_detail = any(
            self.catalog.get_column(key) in statistics
            or task.needs_score_sample(self.get_definition(key).needs)
            for key in slice_keys
        )
        paired_metrics = (self.metrics.get(key) for key in dict.fromkeys(paired_keys))
        paired_averages = tuple(
            (metric.column.statistic, metric.average)
            for metric in paired_metrics
            if isinstance(metric, RankingAverage)
            and metric.column.statistic.key in statistics
            and not metric.is_single_ranking(schema)
        )
        return RankingPlan(
            tuple(statistics.values()),
            micro_statistics,
            schema.n_classes,
            needs_slice_detail,
            keeps_rows=bool(self.named)
            or any(metric.retained_data != "sums" for metric in self._default_metrics),
            keeps_scores=any(metric.retained_data == "scores" for metric in self.named.values()),
            needs_full_table=any(metric.needs == "scores" for metric in self.named.values()),
            paired_averages=paired_averages,
            finds_best_f1=task.has_label_thresholds,
        )

    def __eq__(self, other: object) -> bool:
        """Return whether `other` is a `MetricSet` with an equal `catalog`."""
        return isinstance(other, MetricSet) and self.catalog == other.catalog

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle the members of `CLASS_METRICS` as keys, since their formulas are lambdas."""
        metrics = _replace_with_keys(self._default_metrics, CLASS_METRICS.metrics)
        columns = _replace_with_keys(self.columns.values(), CLASS_METRICS.columns)
        return _restore_metric_set, (metrics, columns, list(self.named.values()))


def _replace_with_keys(definitions: Iterable[Any], shared: Mapping[str, object]) -> list[Any]:
    """Return `definitions`, with the key in place of each one that is a value of `shared`."""
    keys = {id(definition): key for key, definition in shared.items()}
    return [keys.get(id(definition), definition) for definition in definitions]


def _restore_metric_set(
    metrics: list[Metric | str], columns: list[PerClassMetric | str], named: list[Metric]
) -> MetricSet:
    """Rebuild a pickled set, in which a key stands for a member of `CLASS_METRICS`."""
    return MetricSet(
        (CLASS_METRICS.metrics[item] if isinstance(item, str) else item for item in metrics),
        (CLASS_METRICS.columns[item] if isinstance(item, str) else item for item in columns),
        named,
    )


def build_class_metric_set(columns: Sequence[PerClassMetric]) -> MetricSet:
    """Return the overall class metrics, with each column's averages and positive-class value."""
    metrics = [
        *counts.ACCURACY_METRICS,
        *(
            column.build_positive_class_metric()
            for column in columns
            if column.has_positive_class_metric
        ),
        *counts.OTHER_COUNT_METRICS,
        *(column.build_average(average) for column in columns for average in column.averages),
        *MEAN_METRICS,
    ]
    return MetricSet(metrics, columns)


CLASS_METRICS = build_class_metric_set([*RATE_METRICS, *RANKING_METRICS])
"""The metrics that the tasks with classes share. Read them through `TaskMetrics.metric_set`."""
