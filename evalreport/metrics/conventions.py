"""The interface through which a task adapts the definitions of the metrics that tasks share."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.task import Task
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.task_sampling import TaskSampling

Needs = Literal["predictions", "scores", "probabilities"]
OutcomeRequirement = Literal["any", "single_label", "single_label_rows", "multilabel", "rows"]
"""The outcomes that a metric is defined on. The "rows" ones exclude pixels, which are not kept."""


class DecodedLabels(NamedTuple):
    """The true and predicted labels, in the form that scikit-learn's metrics take."""

    y: Array
    y_pred: Array


class MetricConventions(TaskSampling):
    """The part of `TaskMetrics` that metric definitions need.

    The defaults are for mutually exclusive classes.
    """

    unsupported_reasons: Mapping[OutcomeRequirement, str] = MappingProxyType(
        {"multilabel": 'it is for task="multilabel"'}
    )
    """For each requirement that the task does not meet, why its metrics are undefined."""
    unit_score_key: str | None = None
    """The key of the metric that is the mean of `compute_unit_scores`, if there is one."""
    has_label_thresholds = False
    """Whether each class is thresholded on its own, and so has its own best threshold."""
    mislabel_factor: float = 1.5
    """Scales one wrong label's effect on a ranking average, since it affects two classes.

    Tuned for coverage with benchmarks/coverage.py.
    """

    def decode_labels(self, rows: RowData) -> DecodedLabels:
        """Return the labels of `rows` for a user's metric. An unanswered row predicts None."""
        schema, pairs = rows.schema, rows.pairs
        labels = np.array(schema.labels)
        y = labels[pairs.truth]
        if (pairs.predicted == schema.n_classes).any():
            labels = np.array([*schema.labels, None], dtype=object)
        return DecodedLabels(y, labels[pairs.predicted])

    def get_constant_distribution(self, class_proportions: FloatArray) -> FloatArray | None:
        """Return the constant predictor's distribution over the classes, if they have one."""
        return class_proportions

    def get_max_brier_score(self, schema: InputSchema) -> float:
        """Return the Brier score of certain predictions that are all wrong."""
        return 1 if schema.is_binary else 2

    def scale_error_log_loss(self, loss: float, schema: InputSchema) -> float:
        """Return a row's log loss if its severe errors have the log loss `loss`."""
        return loss

    def describe_dependent_probabilities(self) -> str | None:
        """Return why a unit's probabilities cannot be taken as independent, or None."""
        return f"the probabilities of one {self.unit_noun} are not independent"

    def combine_ranking_variances(self, variances: FloatArray) -> float:
        """Add a ranking average's `variances` from positives and from negatives.

        One class's positives are the others' negatives, so they are taken as fully correlated.
        """
        return float(np.sqrt(variances).sum() ** 2)

    def needs_score_sample(self, needs: Needs) -> bool:
        """Return whether the interval of a metric with these `needs` uses a sample of scores.

        The default is False.
        """
        return False


def get_metric_conventions(task: Task) -> MetricConventions:
    """Return `task` as a `MetricConventions`, which every task is."""
    assert isinstance(task, MetricConventions)
    return task
