"""The interface through which a task defines its sampling units."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.task import Task
from evalreport.stats.sampling_design import SamplingDesign
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.count_model import CountModel, RowCountModel
from evalreport.variance.jackknife import CountJackknife

STREAMED_GROUPS = (
    "a long stream does not store enough per-group statistics: pass all rows to evaluate() at once"
)


class ClassRequirement(NamedTuple):
    """How many classes must each occur in several clusters for an average to have an interval."""

    class_count: int
    description: str
    """Names those classes in the reason for a missing interval, such as "each class"."""


class TaskSampling(Task):
    """The part of `TaskMetrics` that variance estimation needs."""

    def build_design(self, state: SufficientStatistics, schema: InputSchema) -> SamplingDesign:
        """Return the sampling design of ungrouped units. The default is independent rows."""
        return SamplingDesign(state.counts.effective_unit_count)

    def build_count_model(
        self, state: SufficientStatistics, schema: InputSchema, design: SamplingDesign
    ) -> CountModel:
        """Return the count model for a `design` with no clusters."""
        return RowCountModel(state, schema, design)

    def get_class_requirement(self, schema: InputSchema) -> ClassRequirement:
        """Return the classes that must occur in several clusters if the clusters are few."""
        return ClassRequirement(schema.n_classes, "each class")

    def describe_missing_cluster_rankings(self) -> str:
        """Return why ranking metrics have no interval if the clusters' scores were not kept."""
        return STREAMED_GROUPS

    def describe_dependence(self) -> str:
        """Return why clustered items have no interval if only their sums were kept."""
        return (
            f"the {self.item_noun}s of one {self.unit_noun} are not independent, and a long "
            f"stream does not store enough of their statistics"
        )

    @abstractmethod
    def compute_unit_scores(
        self, record: Batch, get_class_counts: Callable[[], UnitClassCounts]
    ) -> FloatArray:
        """Return a score in [0, 1] for each unit of `record`, where 1 is a perfect prediction.

        `get_class_counts` returns the record's confusion counts by unit and class.
        """

    def build_joint_jackknives(
        self,
        candidate: Batch,
        candidate_counts: ConfusionCounts,
        baseline: Batch,
        baseline_counts: ConfusionCounts,
        class_index_map: Array,
    ) -> tuple[CountJackknife, CountJackknife]:
        """Return the candidate's and the baseline's jackknives on the same ungrouped units.

        `class_index_map` has the baseline's index of each candidate class, or -1.
        """
        return (
            CountJackknife.from_units(candidate.outcomes, candidate.weights, candidate_counts),
            CountJackknife.from_units(baseline.outcomes, candidate.weights, baseline_counts),
        )

    def index_joint_units(self, candidate: Batch, baseline: Batch) -> Array | slice:
        """Return each row's unit index in the jackknives of `build_joint_jackknives`."""
        return slice(None)


def get_task_sampling(task: Task) -> TaskSampling:
    """Return `task` as a `TaskSampling`, which every task is."""
    assert isinstance(task, TaskSampling)
    return task
