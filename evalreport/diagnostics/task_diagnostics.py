"""The interface through which a task lists its diagnostics and findings."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import AggregatedData
from evalreport.diagnostics.examples import ExampleSource
from evalreport.diagnostics.finding_rule import FindingRule
from evalreport.diagnostics.search_targets import SearchTarget
from evalreport.diagnostics.task_analyses import TaskAnalyses
from evalreport.metrics.base import Metric
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.examples import Examples
from evalreport.results.report import Results
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.task import Task
from evalreport.uncertainty.excess_loss import StratifiedLosses
from evalreport.utils import formatting
from evalreport.utils.types import Array
from evalreport.variance.sample import Sample


class ConstantPrediction(NamedTuple):
    """What the constant predictor outputs for every item. The arrays are masks over classes."""

    rule: str
    """The output as a noun phrase, such as "every label"."""
    is_predicted: Array
    is_averaged: Array
    """The classes that the predictor's macro averages include."""


class TaskDiagnostics(Task):
    """The part of a task that lists its diagnostics and findings."""

    @abstractmethod
    def get_finding_rules(self) -> Iterable[FindingRule]:
        """Return the task's finding rules, in any order."""

    @abstractmethod
    def compute_analyses(
        self,
        aggregated: AggregatedData,
        design: Sample,
        metric_values: MetricValues,
        metric_set: MetricSet,
    ) -> TaskAnalyses:
        """Run the analyses that only some tasks have, such as the confusion matrix."""

    @abstractmethod
    def collect_examples(self, source: ExampleSource, record: Batch, results: Results) -> Examples:
        """Select the units of `record` to show as examples, and read them from `source`."""

    @abstractmethod
    def build_search_targets(
        self, rows: RowData, metric_values: MetricValues, primary_metric: str, metric_set: MetricSet
    ) -> list[SearchTarget]:
        """Return the per-unit losses in which to search for weak spots."""

    def list_constant_predictions(
        self, design: Sample, class_index: int | None
    ) -> list[ConstantPrediction]:
        """Return the constant outputs among which a metric has its best, preferred one first.

        `class_index` is the class of a per-class metric. By default each output is one class: the
        majority, that class, the minority, the median of ordinal classes, or the cheapest.
        """
        schema = design.schema
        support = design.confusion_counts.support
        majority_index = int(support.argmax())
        indices = [majority_index, *([] if class_index is None else [class_index])]
        minority_index = int(np.where(support > 0, support, np.inf).argmin())
        indices += [0, 1] if schema.is_binary else [minority_index]
        if schema.is_ordinal:
            indices.append(int(np.searchsorted(support.cumsum(), support.sum() / 2)))
        if schema.costs is not None:
            indices.append(int((support @ np.array(schema.costs.matrix)).argmin()))
        return [
            ConstantPrediction(
                ("the majority class " if index == majority_index else "class ")
                + formatting.format_quoted(formatting.truncate(schema.class_names[index], 30)),
                np.arange(len(support)) == index,
                support > 0,
            )
            for index in dict.fromkeys(indices)
        ]

    def select_monitored_classes(self, overall: MetricValues, schema: InputSchema) -> list[int]:
        """Return the indices of the classes whose recall is tested in each slice."""
        return []

    def find_target_columns(self, aggregated: AggregatedData) -> set[str]:
        """Return the slice columns that restate a numeric target, such as its price bands."""
        return set()

    def get_strata(self, rows: RowData) -> Array:
        """Return the stratum index of each unit, within which tests compare units."""
        return np.zeros(len(rows.record), dtype=np.intp)

    def compute_unit_losses(self, rows: RowData, metric: Metric) -> StratifiedLosses | None:
        """Return each unit's loss if slices are tested on `metric` as a mean loss, else None."""
        return None

    def lacks_classes_to_average(self, design: Sample) -> bool:
        """Return whether a slice has too few classes for a macro average to be meaningful."""
        return False


def get_task_diagnostics(task: Task) -> TaskDiagnostics:
    """Return `task` as a `TaskDiagnostics`, which every task is."""
    assert isinstance(task, TaskDiagnostics)
    return task
