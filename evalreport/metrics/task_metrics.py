"""The interface through which a task lists its metrics and chooses their sampling design."""

from evalreport.metrics.base import Metric
from evalreport.metrics.catalog import make_class_key
from evalreport.metrics.conventions import MetricConventions
from evalreport.metrics.metric_set import CLASS_METRICS, MetricSet
from evalreport.metrics.named import keys, user_defined
from evalreport.schema import user_metric
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.task import Task
from evalreport.utils.errors import InputError


class TaskMetrics(MetricConventions):
    """The part of a task that lists its metrics and chooses their sampling design.

    Its base classes declare the methods that the metrics and their variances call back.
    """

    @property
    def metric_set(self) -> MetricSet:
        """The metrics that every evaluation of the task computes.

        Tasks with classes share one set, and report `unsupported_reasons` for the metrics in it
        that do not apply.
        """
        return CLASS_METRICS

    def list_schema_metrics(self, schema: InputSchema) -> list[Metric]:
        """Return the metrics besides `metric_set` whose keys depend on the classes of `schema`."""
        return []

    def find_named_metric(self, key: object, argument: str) -> Metric | None:
        """Return the metric that is computed only if `key` is named, or None for any other key.

        An invalid parameter in `key` raises an `InputError` that names `argument`.
        """
        return keys.find_named_metric(key, argument)

    def resolve_named_key(self, key: object, argument: str) -> tuple[str, Metric] | None:
        """Return the canonical form of `key` and the on-request metric that provides it, or None.

        Unlike `find_named_metric`, it also takes one class's key, as "hausdorff_95_by_class/1".
        """
        if metric := self.find_named_metric(key, argument):
            return metric.description.key, metric
        column_key, separator, label = str(key).partition(make_class_key("", ""))
        metric = self.find_named_metric(column_key, argument) if separator else None
        if metric is None or metric.source_column is None:
            return None
        return make_class_key(metric.source_column.description.key, label), metric

    def build_user_metric(self, declared: user_metric.Metric) -> Metric:
        """Return the metric that implements `declared`, or raise `InputError` for its `needs`."""
        if declared.needs == "masks":
            raise InputError(
                f"Metric {declared.key!r} has needs='masks', which requires task='segmentation'. "
                "Set that task, or use needs='predictions'."
            )
        return user_defined.build_user_metric(declared)


def get_task_metrics(task: Task) -> TaskMetrics:
    """Return `task` as a `TaskMetrics`, which every task is."""
    assert isinstance(task, TaskMetrics)
    return task
