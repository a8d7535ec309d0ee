"""The metric conventions and sampling units of multilabel classification."""

import math
from collections.abc import Callable
from types import MappingProxyType

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.metrics.conventions import DecodedLabels
from evalreport.metrics.task_metrics import TaskMetrics
from evalreport.schema.batch import FALSE_NEGATIVE, Batch, LabelSets
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.sampling_design import SamplingDesign
from evalreport.tasks.multilabel.count_model import MultilabelCountModel
from evalreport.utils.types import FloatArray
from evalreport.variance.task_sampling import ClassRequirement

_SINGLE_LABEL_REASON = (
    "it is not for multilabel tasks: see subset_accuracy and the micro and macro averages"
)


class MultilabelMetrics(TaskMetrics):
    """Independent rows, each with one binary outcome for every label."""

    unsupported_reasons = MappingProxyType(
        {"single_label": _SINGLE_LABEL_REASON, "single_label_rows": _SINGLE_LABEL_REASON}
    )
    unit_score_key = "subset_accuracy"
    has_label_thresholds = True
    mislabel_factor = 1.0

    def build_count_model(
        self, state: SufficientStatistics, schema: InputSchema, design: SamplingDesign
    ) -> MultilabelCountModel:
        """Return the count model that allows for correlated labels."""
        return MultilabelCountModel(state, schema, design)

    def get_class_requirement(self, schema: InputSchema) -> ClassRequirement:
        """Return a requirement that always holds, since labels may be arbitrarily rare."""
        return ClassRequirement(0, "no label")

    def compute_unit_scores(
        self, record: Batch, get_class_counts: Callable[[], UnitClassCounts]
    ) -> FloatArray:
        """Return 1 for each row whose labels are all correct, and 0 for the others."""
        counts = get_class_counts()
        return np.asarray(counts.sum_by_unit(counts.fp + counts.fn) == 0, np.float64)

    def decode_labels(self, rows: RowData) -> DecodedLabels:
        """Return the true and predicted indicator matrices, of shape (n_rows, n_labels).

        An unmeasured cell is NaN in the first, and 0 in the second.
        """
        assert isinstance(rows.record.outcomes, LabelSets)
        outcomes = rows.record.outcomes.table.toarray()
        y = (outcomes >= FALSE_NEGATIVE).astype(int)
        if (unmeasured := rows.record.outcomes.unmeasured) is not None:
            y = np.where(unmeasured.toarray(), np.nan, y)
        return DecodedLabels(y, (outcomes % 2).astype(int))

    def get_constant_distribution(self, class_proportions: FloatArray) -> None:
        """Return None, since the labels' proportions do not sum to 1."""

    def get_max_brier_score(self, schema: InputSchema) -> float:
        """Return the number of labels, since each contributes at most 1 to the Brier score."""
        return schema.n_classes

    def scale_error_log_loss(self, loss: float, schema: InputSchema) -> float:
        """Return `loss` / sqrt(n_labels), since a row's log loss is a mean over its labels."""
        return loss / math.sqrt(schema.n_classes)

    def combine_ranking_variances(self, variances: FloatArray) -> float:
        """Add the `variances` from positives and from negatives as independent."""
        return float(variances.sum())
