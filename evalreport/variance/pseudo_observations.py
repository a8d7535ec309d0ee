"""The confusion counts after one more favorable or unfavorable unit, which widen intervals."""

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import FloatArray


def add_row(
    confusion_counts: ConfusionCounts, squares: ConfusionCounts, error_weight: float
) -> list[ConfusionCounts]:
    """Return copies of the counts, each with one more row of the rarest or commonest class.

    The row is a correct one of the rarest class, or a confusion of the two in either direction.
    `squares` has the counts of squared weights, and `error_weight` is an error's minimum weight.
    """
    weights = safe_divide(squares.support, confusion_counts.support, 0)
    order = np.argsort(-safe_divide(weights, confusion_counts.support, -1), kind="stable")
    rarest, commonest = order[0], order[np.count_nonzero(weights) - 1]
    results = []
    for true, predicted in {(rarest, rarest), (rarest, commonest), (commonest, rarest)}:
        tp, fp, fn = np.zeros((3, len(weights)))
        if true == predicted:
            tp[true] = weight = weights[true]
        else:
            fn[true] = fp[predicted] = weight = max(weights[true], error_weight)
        results.append(_add_counts(confusion_counts, tp, fp, fn, weight))
    return results


def add_multilabel_row(
    confusion_counts: ConfusionCounts,
    label_weights: FloatArray,
    row_weight: float,
    error_weight_ratio: float,
) -> list[ConfusionCounts]:
    """Return two copies of the counts: with an all-correct row, and with an all-wrong row.

    The wrong row is `error_weight_ratio` times as heavy.
    """
    zeros, errors = np.zeros(len(label_weights)), label_weights * error_weight_ratio
    fn = errors / 2 * (confusion_counts.support > 0)
    return [
        _add_counts(confusion_counts, label_weights, zeros, zeros, row_weight),
        _add_counts(confusion_counts, zeros, errors - fn, fn, row_weight * error_weight_ratio),
    ]


def add_cluster(
    confusion_counts: ConfusionCounts, support: FloatArray, cluster_size: float
) -> list[ConfusionCounts]:
    """Return two copies of the counts: with an all-correct cluster, and with an all-wrong one.

    `support` has the cluster's weight in each class, and `cluster_size` is its total weight.
    """
    zeros, other_class_count = (
        np.zeros(len(support)),
        np.count_nonzero(confusion_counts.is_present) - 1,
    )
    fp = (support.sum() - support) / max(other_class_count, 1) * confusion_counts.is_present
    return [
        _add_counts(confusion_counts, support, zeros, zeros, cluster_size),
        _add_counts(confusion_counts, zeros, fp, support, cluster_size),
    ]


def add_cluster_per_class(
    confusion_counts: ConfusionCounts,
    support: FloatArray,
    other_support: FloatArray,
    cluster_size: float,
) -> list[ConfusionCounts]:
    """Return three copies of the counts, in which each class gains a cluster of TP, FN or FP.

    The TP and FN clusters have the weight `support`, and the FP one the greater of that and
    `other_support`.
    """
    zeros = np.zeros(len(support))
    return [
        _add_counts(confusion_counts, support, zeros, zeros, cluster_size),
        _add_counts(confusion_counts, zeros, zeros, support, support),
        _add_counts(confusion_counts, zeros, np.maximum(support, other_support), zeros, 0),
    ]


def _add_counts(
    confusion_counts: ConfusionCounts,
    tp: FloatArray,
    fp: FloatArray,
    fn: FloatArray,
    size: float | FloatArray,
) -> ConfusionCounts:
    """Add a unit of total weight `size`, the rest of which is true negatives."""
    tn = confusion_counts.tn + np.maximum(size - tp - fp - fn, 0)
    return ConfusionCounts(
        confusion_counts.tp + tp,
        confusion_counts.fp + fp,
        confusion_counts.fn + fn,
        tn,
        confusion_counts.is_present,
        confusion_counts.unpredicted_negatives,
    )
