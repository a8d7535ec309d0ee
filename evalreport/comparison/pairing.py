"""Decides whether two evaluations have the same rows, and aligns them."""

import numpy as np
import pandas as pd

from evalreport.comparison.comparability import build_class_index_map
from evalreport.comparison.fingerprint import compute_label_fingerprint
from evalreport.comparison.task_comparison import get_task_comparison
from evalreport.results.report import Evaluation, Results
from evalreport.schema.batch import Batch, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.types import Array, FloatArray

_GROUPED_RUN_LENGTH_RATIO = 10
"""Tuned: labels count as grouped if their runs are this many times as long as after a shuffle."""


class NotPairedError(Exception):
    """The rows of two evaluations cannot be paired. The message is the reason."""


class RowMismatchError(NotPairedError):
    """The ids show that `row_count` rows differ. It is None if they were not counted."""

    def __init__(self, reason: str, row_count: int | None) -> None:
        super().__init__(reason)
        self.row_count = row_count


def align_baseline_rows(candidate: Results, record: Batch | None, baseline: Evaluation) -> Batch:
    """Return the baseline's rows in the order of `record`, the candidate's rows.

    Rows are matched by id if both evaluations have ids, and otherwise by position.

    Raises
    ------
    NotPairedError
        If rows are missing, if their ids, true labels or weights differ, or if the labels are too
        regular to show that the positions match.
    """
    baseline_record, baseline_schema = baseline.record, baseline.results.schema
    task = get_task_comparison(candidate.schema.task)
    noun = f"{task.unit_noun}s"
    if record is None:
        raise NotPairedError(f"this report keeps no {noun}: it comes from a stream or from counts")
    if baseline_record is None:
        raise NotPairedError(f"the baseline keeps no {noun}: log it with log_predictions=True")
    if len(record) != len(baseline_record):
        raise NotPairedError(f"the number of {noun} differs")

    baseline_fingerprint = baseline.results.fingerprint
    if record.ids is not None and baseline_record.ids is not None:
        order = _match_ids(record.ids, baseline_record.ids)
        if order is not None:
            baseline_record = take_rows(baseline_record, order)
            baseline_fingerprint = compute_label_fingerprint(
                baseline_record.outcomes, baseline_schema
            )
        if baseline_fingerprint != candidate.fingerprint:
            raise RowMismatchError(
                "the same ids have different true labels",
                _count_relabeled_rows(record, candidate.schema, baseline_record, baseline_schema),
            )
    elif baseline_fingerprint != candidate.fingerprint:
        raise NotPairedError(
            "the true labels differ or are in another order: pass ids on both sides to pair the "
            f"{noun}"
        )
    elif (classes := task.get_unit_classes(record)) is not None and _is_grouped_by_class(classes):
        raise NotPairedError(
            "labels that are grouped by class do not prove that the rows are the same: pass ids "
            "on both sides"
        )

    if record.weights is not None or baseline_record.weights is not None:
        weights, baseline_weights = _normalize_weights(record), _normalize_weights(baseline_record)
        if not np.allclose(weights, baseline_weights, rtol=1e-6, atol=0):
            raise NotPairedError("the weights differ")
    return baseline_record


def _normalize_weights(record: Batch) -> FloatArray:
    """Return the row weights, scaled to sum to 1."""
    weights = np.ones(len(record)) if record.weights is None else record.weights
    normalized: FloatArray = weights / weights.sum()
    return normalized


def _match_ids(candidate_ids: Array, baseline_ids: Array) -> Array | None:
    """Return the baseline's row index of each candidate id, or None if the orders are equal.

    Raise `NotPairedError` if ids in another order are not unique, or if the baseline lacks one.
    """
    if candidate_ids.dtype != baseline_ids.dtype:
        candidate_ids, baseline_ids = candidate_ids.astype(str), baseline_ids.astype(str)
    if np.array_equal(candidate_ids, baseline_ids):
        return None
    candidate_index, baseline_index = pd.Index(candidate_ids), pd.Index(baseline_ids)
    if not baseline_index.is_unique or not candidate_index.is_unique:
        raise NotPairedError("the ids are not unique, and are not in the same order")
    order: Array = baseline_index.get_indexer(candidate_index)
    if unmatched_count := int(np.count_nonzero(order < 0)):
        reason = f"{unmatched_count:,} of the ids are not in the baseline"
        raise RowMismatchError(reason, unmatched_count)
    return order


def _count_relabeled_rows(
    record: Batch, schema: InputSchema, baseline_record: Batch, baseline_schema: InputSchema
) -> int | None:
    """Count the aligned rows whose true label differs, or return None without one label per row."""
    task = get_task_comparison(schema.task)
    if (target_keys := task.extract_target_keys(record.outcomes)) is not None:
        baseline_keys = task.extract_target_keys(baseline_record.outcomes)
        return int(np.count_nonzero(target_keys != baseline_keys))
    classes = task.get_unit_classes(record)
    baseline_classes = get_task_comparison(baseline_schema.task).get_unit_classes(baseline_record)
    if classes is None or baseline_classes is None:
        return None
    class_index_map = build_class_index_map(schema, baseline_schema)
    return int(np.count_nonzero(class_index_map[classes] != baseline_classes))


def _is_grouped_by_class(true_classes: Array) -> bool:
    """Return whether equal labels form much longer runs than by chance, as in sorted folds."""
    row_count = len(true_classes)
    class_sizes = np.bincount(true_classes)
    transition_count = np.count_nonzero(true_classes[1:] != true_classes[:-1])
    expected_count = row_count * (1 - ((class_sizes / row_count) ** 2).sum())
    is_sorted = transition_count < np.count_nonzero(class_sizes)
    return bool(is_sorted or transition_count < expected_count / _GROUPED_RUN_LENGTH_RATIO)
