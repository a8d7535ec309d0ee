"""Metrics such as "recall_at_specificity/0.95", which are computed when they are looked up."""

from dataclasses import dataclass

from evalreport.metrics.base import MetricInputs, UndefinedMetric
from evalreport.metrics.task_metrics import TaskMetrics
from evalreport.metrics.values import MetricValues, compute_metric_value
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.errors import InputError
from evalreport.variance.sample import Sample


@dataclass(frozen=True)
class OnDemandMetrics:
    """Computes parameterized metrics that the `metrics` option did not list."""

    task: TaskMetrics
    design: Sample | None
    """None if the report keeps no rows."""

    def compute_value(self, key: str) -> float | str:
        """Return the value of the metric `key`, or a message that says why it has none."""
        try:
            metric = self.task.find_named_metric(key, "The key")
            assert metric is not None
            if self.design is None:
                raise UndefinedMetric("this report keeps no rows: name it in the metrics option")
            data = MetricInputs(self.design.state, self.design.schema, self.design.confusion_counts)
            return compute_metric_value(metric, data).value
        except InputError as error:
            return str(error)
        except UndefinedMetric as reason:
            return f"{key} is undefined, because {reason}."

    def compute_interval(self, key: str) -> tuple[float, float] | str:
        """Return the 95% interval of the metric `key`, or a message that says why it has none."""
        from evalreport.uncertainty.intervals import IntervalCalculator

        value = self.compute_value(key)
        if isinstance(value, str):
            return value
        metric = self.task.find_named_metric(key, "The key")
        assert metric is not None and self.design is not None
        metric_set = self.task.metric_set.with_named([metric])
        key = metric.description.key
        per_class = {}
        if column := metric.source_column:
            data = MetricInputs(self.design.state, self.design.schema, self.design.confusion_counts)
            per_class[column.description.key] = column.compute_values(data).values
        metric_values = MetricValues(
            {key: value}, {}, per_class, {}, {}, catalog=metric_set.catalog
        )
        try:
            return IntervalCalculator(self.design, metric_values, metric_set).compute_interval(key)
        except NoInterval as reason:
            return f"{key} has no interval: {reason}."


def requires_on_demand_metric(key: str, metric_values: MetricValues, task: TaskMetrics) -> bool:
    """Return whether `key` is a parameterized key, valid or not, that `metric_values` lacks."""
    if key in metric_values.catalog.metrics:
        return False
    try:
        return task.find_named_metric(key, "") is not None
    except InputError:
        return True
