"""The gains table of a binary task."""

import numpy as np

from evalreport.aggregation.statistics import AggregatedData
from evalreport.results.gains import DECILE_COUNT, Gains


def compute_gains(aggregated: AggregatedData) -> Gains | None:
    """Return the positives by decile, or None without binary scores and rows of both classes.

    Rows that tie at a decile's boundary, or share a stream's bin there, are divided in proportion.
    """
    if aggregated.schema.pos_label_index is None:
        return None
    table = aggregated.threshold_table
    if table is None or not table.has_both_classes:
        return None
    total_weight = table.positives.total + table.negatives.total
    boundaries = np.linspace(0, total_weight, DECILE_COUNT + 1)
    indices = np.array([max(table.find_last_predicting(weight), 0) for weight in boundaries[1:]])
    predicted = table.get_predicted_positives(np.union1d(indices, indices + 1)[::-1])
    cumulative = np.interp(
        boundaries, np.append(0, predicted.tp + predicted.fp), np.append(0, predicted.tp)
    )
    return Gains(total_weight, np.diff(cumulative))
