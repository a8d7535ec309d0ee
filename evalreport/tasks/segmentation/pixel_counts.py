"""The confusion counts of one image's pixels."""

from typing import NamedTuple

import numpy as np

from evalreport.utils.arrays import find_run_starts, sum_by_group
from evalreport.utils.errors import Y_PRED, Y
from evalreport.utils.parallel import get_worker_count, parallel_map, split_range
from evalreport.utils.types import Array
from evalreport.validation.labels import read_labels

_CHUNK_PIXELS = 2**19


class ConfusionCells(NamedTuple):
    """The (true, predicted) pairs of values that occur in an image, and their pixel counts."""

    truth: Array
    predicted: Array
    counts: Array


def count_confusion_cells(truth: Array, predicted: Array) -> ConfusionCells:
    """Count the pixels of each (true, predicted) pair of values that occurs in one image."""
    truth, predicted = truth.ravel(), predicted.ravel()
    if _is_byte_range(truth) and _is_byte_range(predicted):
        width = int(predicted.max(initial=0)) + 1
        chunks = split_range(len(truth), -(-len(truth) // get_worker_count(len(truth) // 2)))
        parts = parallel_map(
            lambda chunk: _count_byte_pairs(truth[chunk], predicted[chunk], width),
            chunks,
            len(truth),
        )
        counts = sum(parts, np.zeros((256, width), dtype=np.int64))
        rows, columns = np.nonzero(counts)
        return ConfusionCells(
            rows.astype(truth.dtype), columns.astype(predicted.dtype), counts[rows, columns]
        )
    true_labels, predicted_labels = read_labels(truth, Y), read_labels(predicted, Y_PRED)
    true_values, predicted_values = np.array(true_labels.values), np.array(predicted_labels.values)
    true_codes, predicted_codes = (
        labels.recode(
            {value: code for code, value in enumerate(labels.values)}, len(labels.values) - 1
        )
        for labels in (true_labels, predicted_labels)
    )
    if true_codes.itemsize == predicted_codes.itemsize == 1:
        rows, columns, counts = count_confusion_cells(true_codes, predicted_codes)
    else:
        cells, counts = np.unique(
            true_codes.astype(np.int64) << 32 | predicted_codes, return_counts=True
        )
        rows, columns = np.divmod(cells, 2**32)
    return ConfusionCells(true_values[rows], predicted_values[columns], counts)


def _count_byte_pairs(truth: Array, predicted: Array, width: int) -> Array:
    """Return the confusion matrix of values below 256, shape (256, width).

    Only misclassified pixels go through the slow pairwise count. The diagonal is the remainder.
    """
    counts, support = np.zeros((256, width), dtype=np.int64), np.zeros(256, dtype=np.int64)
    for chunk in split_range(len(truth), _CHUNK_PIXELS):
        true_bytes, predicted_bytes = (
            np.ascontiguousarray(part[chunk], np.uint8) for part in (truth, predicted)
        )
        error_indices = np.flatnonzero(true_bytes != predicted_bytes)
        cells = np.multiply(
            true_bytes.take(error_indices), width, dtype=np.uint16
        ) + predicted_bytes.take(error_indices)
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
        support += _compute_byte_histogram(true_bytes)
    np.fill_diagonal(counts, support - counts.sum(axis=1))
    return counts


def _compute_byte_histogram(values: Array) -> Array:
    """Return the count of each of the 256 byte values, by run length if the runs are long."""
    prefix = values[: 2**14]
    if len(values) < 4 or np.count_nonzero(prefix[1:] != prefix[:-1]) < len(prefix) // 16:
        starts = find_run_starts(values)  # Most true masks are made of regions.
        return sum_by_group(values[starts], np.diff(starts, append=len(values)), 256).astype(
            np.int64
        )
    return np.bincount(values, minlength=256)


def _is_byte_range(values: Array) -> bool:
    """Return whether all `values` are integers from 0 to 255."""
    if values.dtype in (np.bool_, np.uint8):
        return True
    return values.dtype.kind in "iu" and 0 <= int(np.bitwise_or.reduce(values)) < 256
