"""The fingerprint of the true labels in row order. Reports store it, so it must not change."""

import hashlib
import json

import numpy as np

from evalreport.comparison.task_comparison import get_task_comparison
from evalreport.schema.batch import Batch, Outcomes, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.parallel import split_for_cache
from evalreport.validation.labels import get_label_key


def compute_label_fingerprint(outcomes: Outcomes, schema: InputSchema) -> str:
    """Hash the sequence of true labels to 16 hexadecimal digits.

    Each label is replaced by its rank among the labels that occur, sorted as text. The hash
    therefore depends neither on the labels' type nor on the order of the classes.
    """
    task = get_task_comparison(schema.task)
    if (target_keys := task.extract_target_keys(outcomes)) is not None:
        return hashlib.sha256(target_keys.tobytes()).hexdigest()[:16]
    chunks = [
        task.extract_true_labels(take_rows(outcomes, rows), schema)
        for rows in split_for_cache(len(Batch(outcomes)))
    ]
    occurrences = sum(sum_by_group(chunk.class_indices, None, schema.n_classes) for chunk in chunks)
    present_classes = np.flatnonzero(occurrences)
    label_keys = [get_label_key(schema.labels[index]) for index in present_classes]
    key_order = sorted(range(len(label_keys)), key=label_keys.__getitem__)
    ranks = np.zeros(schema.n_classes, dtype="<u1" if len(label_keys) < 256 else "<u4")
    ranks[present_classes[key_order]] = np.arange(len(label_keys))
    chunks = [
        chunk._replace(class_indices=ranks.take(chunk.class_indices)).sort_within_units()
        for chunk in chunks
    ]

    # Hashing field by field makes the result independent of the chunk size.
    arrays = [chunk.classes_per_unit for chunk in chunks]
    arrays += [chunk.class_indices for chunk in chunks]
    arrays += [chunk.item_counts for chunk in chunks]
    digest = hashlib.sha256(json.dumps(sorted(label_keys)).encode())
    for array in arrays:
        if array is not None:
            digest.update(array.tobytes())
    return digest.hexdigest()[:16]
