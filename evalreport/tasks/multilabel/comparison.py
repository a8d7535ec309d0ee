"""How multilabel classification compares two evaluations."""

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts, count_label_outcomes
from evalreport.aggregation.counts import OutcomeCounts
from evalreport.comparison.task_comparison import TaskComparison
from evalreport.comparison.true_labels import TrueLabels
from evalreport.metrics.values import MetricValues
from evalreport.schema.batch import FALSE_NEGATIVE, TRUE_POSITIVE, LabelSets, Outcomes
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array
from evalreport.validation.labels import get_label_key


class MultilabelComparison(TaskComparison):
    """The `TaskComparison` of multilabel classification."""

    def extract_true_labels(self, outcomes: Outcomes, schema: InputSchema) -> TrueLabels:
        """Return the true labels of each row.

        Item counts are left out unless some labels are unmeasured. Those have a count of 0.
        """
        assert isinstance(outcomes, LabelSets)
        if outcomes.unmeasured is None:
            labels = TrueLabels.from_unit_counts(outcomes, schema.n_classes)
            return labels._replace(item_counts=None)
        table = (outcomes.table >= FALSE_NEGATIVE) * 2 + outcomes.unmeasured
        return TrueLabels(
            table.indices, np.diff(table.indptr).astype("<u4"), table.data.astype("<i8") - 1
        )

    def count_true_class_items(self, counts: OutcomeCounts, schema: InputSchema) -> Array:
        """Return the unweighted number of rows that have each label."""
        label_counts = counts.labels
        assert label_counts is not None
        return count_label_outcomes(
            label_counts, label_counts.row_count, counts.unit_count, schema
        ).support

    def compute_true_class_shares(self, metric_values: MetricValues, schema: InputSchema) -> Array:
        """Return the weighted share of the rows that have each label."""
        support = metric_values.get_support(schema)
        total_weight = support + metric_values.per_class["fp"] + metric_values.per_class["tn"]
        return safe_divide(support, total_weight, 0)

    def find_schema_mismatch(self, candidate: InputSchema, baseline: InputSchema) -> str | None:
        """Return a reason if the two evaluations have different sets of labels."""
        if candidate.labels == baseline.labels:
            return None
        if set(map(get_label_key, candidate.labels)) == set(map(get_label_key, baseline.labels)):
            return None
        return "the two reports have different labels"

    def make_perfect_outcomes(self, outcomes: Outcomes) -> Outcomes:
        """Return outcomes in which each true label is a true positive, with no false positive."""
        assert isinstance(outcomes, LabelSets)
        return LabelSets((outcomes.table >= FALSE_NEGATIVE) * TRUE_POSITIVE, outcomes.unmeasured)

    def lacks_ground_truth(self, counts: ConfusionCounts) -> bool:
        """Return False, because an empty set of labels is a valid ground truth."""
        return False
