"""The metrics and sampling units of regression."""

from collections.abc import Callable
from types import MappingProxyType

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.metrics.conventions import DecodedLabels
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.task_metrics import TaskMetrics
from evalreport.schema.batch import Batch
from evalreport.tasks.regression.mean_errors import MAE, MAPE, MEAN_ERROR, R_SQUARED, RMSE
from evalreport.tasks.regression.order_statistics import MAX_ERROR, MEDIAN_ABSOLUTE_ERROR
from evalreport.utils.types import FloatArray

_METRIC_SET = MetricSet([RMSE, MAE, R_SQUARED, MAPE, MEDIAN_ABSOLUTE_ERROR, MAX_ERROR, MEAN_ERROR])


class RegressionMetrics(TaskMetrics):
    """Independent rows with one error each."""

    unsupported_reasons = MappingProxyType({})

    @property
    def metric_set(self) -> MetricSet:
        """The overall metrics of the errors."""
        return _METRIC_SET

    def find_named_metric(self, key: object, argument: str) -> None:
        """Return None, since every regression metric is computed by default."""

    def decode_labels(self, rows: RowData) -> DecodedLabels:
        """Return the true and the predicted numbers."""
        pairs = rows.record.numeric_pairs
        return DecodedLabels(pairs.truth, pairs.predicted)

    def compute_unit_scores(
        self, record: Batch, get_class_counts: Callable[[], UnitClassCounts]
    ) -> FloatArray:
        """Return each row's negated absolute error, so that higher is better."""
        return -np.abs(record.numeric_pairs.compute_errors())
