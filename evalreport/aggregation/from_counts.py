"""Aggregates input that is already counted, such as a confusion matrix."""

import numpy as np

from evalreport.aggregation.counts import OutcomeCounts, WeightTotals
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.statistics import AggregatedData, SufficientStatistics
from evalreport.utils.arrays import sum_by_group
from evalreport.validation.counted_rows import CountedRows
from evalreport.validation.decision_options import add_class_weights


def aggregate_counted_rows(counted: CountedRows) -> AggregatedData:
    """Return the statistics of counted class pairs, without expanding them to rows.

    If the schema has a `prevalence`, the classes are reweighted to it.
    """
    schema, pairs = counted.schema, counted.pairs
    keys = pairs.truth.astype(np.int64) * (schema.n_classes + 1) + pairs.predicted
    weights = None
    if schema.prevalence is not None:
        schema = add_class_weights(
            schema, sum_by_group(pairs.truth, counted.repeats, schema.n_classes)
        )
        weights = np.array(schema.class_weights)[pairs.truth]
    cells = SparseCounts.from_keys(keys, weights, counted.repeats)
    totals = WeightTotals(
        *(
            float(sums.sum())
            for sums in (cells.row_count, cells.weight_sum, cells.squared_weight_sum)
        )
    )
    return AggregatedData(
        schema,
        SufficientStatistics(OutcomeCounts(totals, cells)),
        {},
        {},
        ignored_count=counted.ignored_count,
    )
