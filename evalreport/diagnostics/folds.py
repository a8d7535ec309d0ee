"""The metrics of each cross-validation fold."""

import numpy as np
import pandas as pd

from evalreport.aggregation.statistics import AggregatedData
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues, compute_metrics
from evalreport.results.slices import FoldMetrics
from evalreport.schema.batch import Batch, SliceColumn
from evalreport.utils.types import Label
from evalreport.validation.identifiers import KeyOverlap, read_row_keys


def compute_fold_metrics(
    aggregated: AggregatedData, overall: MetricValues, primary_metric: str, metric_set: MetricSet
) -> FoldMetrics | None:
    """Compute every metric of `overall` in each fold, or return None if there are no folds."""
    rows = aggregated.overall.rows
    schema = aggregated.schema
    if rows is None or rows.record.folds is None:
        return None
    fold_values = [
        compute_metrics(statistics, schema, metric_set) for statistics in aggregated.folds.values()
    ]
    return FoldMetrics(
        len(pd.unique(rows.record.folds)),
        _anonymize_names([name for _, name in aggregated.folds if name is not None], rows.record),
        {
            key: np.array([metric_values.get_value(key, schema) for metric_values in fold_values])
            for key in (*overall.values, primary_metric)
        },
    )


def _anonymize_names(names: list[Label], record: Batch) -> tuple[Label, ...]:
    """Return `names`, or their indices if they identify groups, as in leave-one-patient-out."""
    if not names:
        return ()
    codes, values = pd.factorize(np.asarray(record.folds))
    column = SliceColumn(tuple(values.tolist()), codes)
    row_counts = dict(zip(column.values, np.bincount(codes).tolist(), strict=True))
    keys = read_row_keys({"groups": record.groups, "ids": record.ids}, streamed=False)
    overlaps = (KeyOverlap.from_column(column, key.codes) for key in keys.values())
    if any(overlap.find_identifying_values(row_counts) for overlap in overlaps):
        return tuple(range(len(names)))
    return tuple(names)
