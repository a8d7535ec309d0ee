"""The metric conventions and sampling units of classification."""

from collections.abc import Callable

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.groups import factorize_groups
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.metrics.task_metrics import TaskMetrics
from evalreport.schema.batch import Batch, ClassPairs
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.jackknife import CountJackknife


class ClassificationMetrics(TaskMetrics):
    """Independent rows with one class each. Rows with the same outcome are interchangeable."""

    unit_score_key = "accuracy"

    def compute_unit_scores(
        self, record: Batch, get_class_counts: Callable[[], UnitClassCounts]
    ) -> FloatArray:
        """Return 1 for each correctly classified row, and 0 for the others."""
        pairs = record.class_pairs
        return np.asarray(pairs.truth == pairs.predicted, np.float64)

    def describe_dependent_probabilities(self) -> None:
        """Return None, since each row contributes one probability to calibration."""

    def build_joint_jackknives(
        self,
        candidate: Batch,
        candidate_counts: ConfusionCounts,
        baseline: Batch,
        baseline_counts: ConfusionCounts,
        class_index_map: Array,
    ) -> tuple[CountJackknife, CountJackknife]:
        """Return jackknives whose units are the (true, candidate, baseline) class triples."""
        class_count = len(class_index_map)
        shape = class_count, class_count + 1, len(baseline_counts.tp) + 1
        keys = np.ravel_multi_index(_get_class_triples(candidate, baseline), shape)
        cells = SparseCounts.from_keys(keys, candidate.weights)
        truth, candidate_classes, baseline_classes = np.unravel_index(cells.keys, shape)
        candidate_pairs = ClassPairs(truth, candidate_classes)
        baseline_pairs = ClassPairs(class_index_map[truth], baseline_classes)
        return (
            CountJackknife.from_pairs(candidate_pairs, cells, candidate_counts),
            CountJackknife.from_pairs(baseline_pairs, cells, baseline_counts),
        )

    def index_joint_units(self, candidate: Batch, baseline: Batch) -> Array:
        """Return the index of each row's class triple among the sorted distinct triples."""
        triples = _get_class_triples(candidate, baseline)
        shape = [int(class_indices.max()) + 1 for class_indices in triples]
        return factorize_groups(np.ravel_multi_index(triples, shape))[0]


def _get_class_triples(candidate: Batch, baseline: Batch) -> tuple[Array, ...]:
    """Return each row's true class index, and those that `candidate` and `baseline` predict."""
    pairs = candidate.class_pairs
    return pairs.truth, pairs.predicted, baseline.class_pairs.predicted
