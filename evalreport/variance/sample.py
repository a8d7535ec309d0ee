"""Sufficient statistics together with their sampling units: rows, images or groups."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import (
    SufficientStatistics,
    compute_mergeable_statistics,
    get_rows,
)
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import Influence
from evalreport.stats.sampling_design import ClusterDesign, NoInterval, SamplingDesign
from evalreport.utils.arrays import count_effective_units, safe_divide, sum_by_group
from evalreport.utils.types import FloatArray
from evalreport.variance.cluster_counts import ClusterCountModel
from evalreport.variance.count_model import CountModel
from evalreport.variance.task_sampling import STREAMED_GROUPS, get_task_sampling

_ROWS_PER_WORK_ITEM = 30  # Tuned: decides when intervals are worth computing on threads.


class Sample:
    """Sufficient statistics together with their sampling design.

    Everything about classes is in `count_model`, which is built on first use.
    """

    def __init__(self, state: SufficientStatistics, schema: InputSchema) -> None:
        self.state, self.schema, self.counts = state, schema, state.counts
        self.cache: dict[object, Any] = {}
        """Intermediate results that several metrics share."""

    @staticmethod
    def from_record(record: Batch, schema: InputSchema) -> "Sample":
        """Count the stored rows in `record`, without ranking their scores."""
        state = compute_mergeable_statistics(replace(record, scores=None), schema)
        return Sample(replace(state, rows=RowData(record, schema)), schema)

    @cached_property
    def design(self) -> SamplingDesign:
        """The clusters of the `groups` argument, or else the task's own design."""
        groups = self.state.groups
        if groups is None:
            return get_task_sampling(self.schema.task).build_design(self.state, self.schema)
        group_count = count_effective_units(groups.weight)
        group_size = float(safe_divide(self.counts.effective_unit_count, group_count, 1))
        return ClusterDesign(group_count, group_size, self.schema.sampling_unit_noun)

    @cached_property
    def count_model(self) -> CountModel:
        """The model of the confusion counts' sampling variation under `design`."""
        if isinstance(self.design, ClusterDesign):
            return ClusterCountModel(self.state, self.schema, self.design)
        task = get_task_sampling(self.schema.task)
        return task.build_count_model(self.state, self.schema, self.design)

    @property
    def effective_size(self) -> float:
        """The effective number of units."""
        return self.design.effective_size

    @property
    def confusion_counts(self) -> ConfusionCounts:
        """The confusion counts, as sums of weights."""
        return self.count_model.confusion_counts

    @property
    def squared_counts(self) -> ConfusionCounts:
        """The confusion counts, as sums of squared weights."""
        return self.count_model.squared_counts

    @property
    def class_sizes(self) -> FloatArray:
        """The effective number of units that contain each class."""
        return self.count_model.class_sizes

    @cached_property
    def rows(self) -> RowData:
        """The rows or, if none were kept, the confusion cells that stand for them."""
        groups = self.state.groups
        if self.state.rows is None and groups is not None and groups.confusion is not None:
            return RowData.from_groups(groups, self.schema)
        return get_rows(self.state, self.schema)

    def build_score_sample(self) -> "Sample":
        """Return the units behind score metrics' intervals: for masks, a sample of pixels.

        If `state` has no separate score sample, return `self`.
        """
        build_sample = self.state.compute_sample_statistics
        return self if build_sample is None else Sample(build_sample(), self.schema)

    def estimate_work(self) -> int:
        """Return roughly how many values one metric's interval processes.

        It is the greater of the group count and, with rankings, the units per
        `_ROWS_PER_WORK_ITEM`.
        """
        work = 0 if self.state.rankings is None else self.counts.unit_count // _ROWS_PER_WORK_ITEM
        return work if self.state.groups is None else max(work, len(self.state.groups.weight))

    def compute_influence(self, gradient: FloatArray) -> Influence:
        """Return the units' first-order influence on a metric.

        `gradient` is the metric's derivative with respect to the weight of each of `rows`. With a
        `prevalence`, it is centered within each class. Raise `NoInterval` if the clusters are too
        few, or if a stream did not keep the rows' groups.
        """
        rows = self.rows
        if self.state.groups is not None and rows.groups is None:
            raise NoInterval(STREAMED_GROUPS)
        self.design.check_sample_size()
        if self.schema.class_weights is not None:
            # A prevalence fixes the class proportions, so only variation within a class counts.
            truth, class_count = rows.pairs.truth, self.schema.n_classes
            sums = sum_by_group(truth, rows.weights * gradient, class_count)
            means = safe_divide(sums, sum_by_group(truth, rows.weights, class_count), 0)
            gradient = gradient - means.take(truth)
        if rows.cell_squared_weights is None or rows.groups is not None:
            return Influence.from_rows(gradient * rows.weights, rows.groups)
        # A cell acts as (Σw)² / Σw² rows, each of weight Σw² / Σw.
        row_weights = safe_divide(rows.cell_squared_weights, rows.weights, 0)
        return Influence(gradient * row_weights, safe_divide(rows.weights, row_weights, 0))
