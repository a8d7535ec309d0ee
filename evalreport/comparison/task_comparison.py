"""The interface through which a task compares two evaluations."""

from typing import NamedTuple

from evalreport.aggregation.confusion_counts import ConfusionCounts, count_one_vs_rest
from evalreport.aggregation.counts import OutcomeCounts
from evalreport.aggregation.id_checksum import IdChecksum
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.comparison.true_labels import TrueLabels
from evalreport.metrics.values import MetricValues
from evalreport.schema.batch import Batch, Outcomes
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.task import Task
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array


class RecodedRows(NamedTuple):
    """A baseline's rows in the candidate's class indices, and the schema that describes them."""

    batch: Batch
    schema: InputSchema


class TaskComparison(Task):
    """The part of a task that identifies test sets and compares two evaluations."""

    def extract_true_labels(self, outcomes: Outcomes, schema: InputSchema) -> TrueLabels:
        """Return the true classes of `outcomes`, for the ordered label fingerprint."""
        return TrueLabels.from_unit_counts(outcomes, schema.n_classes)

    def extract_target_keys(self, outcomes: Outcomes) -> Array | None:
        """Return an integer key of each numeric target, or None if the targets are classes."""
        return None

    def compute_target_checksum(
        self, state: SufficientStatistics, schema: InputSchema
    ) -> IdChecksum | None:
        """Return the checksum of `extract_target_keys` over all rows of `state`, or None."""
        return None

    def count_true_class_items(self, counts: OutcomeCounts, schema: InputSchema) -> Array:
        """Return the unweighted number of items in each true class."""
        return count_one_vs_rest(counts.confusion, counts.confusion.row_count, schema).support

    def compute_true_class_shares(self, metric_values: MetricValues, schema: InputSchema) -> Array:
        """Return each class's share of the weight, before any reweighting to a prevalence."""
        support = metric_values.get_support(schema)
        return safe_divide(support, support.sum(), 0)

    def get_unit_classes(self, record: Batch) -> Array | None:
        """Return the true class index of each unit, or None if a unit has no single class."""
        return None

    def get_decision_keys(self, schema: InputSchema) -> tuple[str, ...]:
        """Return the keys of the metrics that a verdict tests the predictions on."""
        return self.decision_keys

    def get_score_aspects(self, both_are_binary: bool) -> dict[str, str]:
        """Return the name of each aspect of the scores that a verdict tests, by metric key.

        By default, ROC AUC tests "ranking" and the Brier score tests "probabilities".
        """
        ranking_key = "roc_auc" if both_are_binary else "roc_auc_macro"
        return {ranking_key: "ranking", "brier": "probabilities"}

    def find_schema_mismatch(self, candidate: InputSchema, baseline: InputSchema) -> str | None:
        """Return why the two schemas make all overall metrics incomparable, or None."""
        return None

    def recode_baseline_rows(
        self, record: Batch, baseline: InputSchema, candidate: InputSchema, class_index_map: Array
    ) -> RecodedRows | None:
        """Convert a baseline's stored rows to the candidate's classes and prevalence.

        Parameters
        ----------
        record : Batch
            The baseline's rows.
        baseline, candidate : InputSchema
            The schemas of the two evaluations.
        class_index_map : ndarray of shape (baseline.n_classes,)
            The candidate's index of each baseline class.

        Returns
        -------
        RecodedRows or None
            Rows that are ready for `aggregate`, which applies the prevalence. None if the task
            does not recompute baselines.
        """
        return None

    def make_perfect_outcomes(self, outcomes: Outcomes) -> Outcomes:
        """Return the outcomes of a model that predicts every true label.

        Only metrics that read rows use them. The default leaves them unchanged, for a task whose
        metrics are judged by the confusion counts.
        """
        return outcomes

    def make_perfect_counts(self, counts: OutcomeCounts) -> OutcomeCounts:
        """Return `counts` with the `task_statistics` of a model that predicts every true label."""
        return counts

    def lacks_ground_truth(self, counts: ConfusionCounts) -> bool:
        """Return whether a slice with these counts has no labeled item to evaluate."""
        return counts.support.size > 0 and not counts.support.any()


def get_task_comparison(task: Task) -> TaskComparison:
    """Return `task` as a `TaskComparison`, which every task is."""
    assert isinstance(task, TaskComparison)
    return task
