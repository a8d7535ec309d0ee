"""Concatenation of small batches before validation, which has a fixed cost per batch."""

from typing import Any, NamedTuple

import numpy as np

from evalreport.schema.input_schema import InputSchema
from evalreport.utils.errors import InputError
from evalreport.utils.types import Array
from evalreport.validation.arrays import unwrap_array_like
from evalreport.validation.encoder import get_encoder
from evalreport.validation.prepare import RawArguments
from evalreport.validation.resolver.score_kinds import check_scores

# Tuned for speed: the largest batch that is buffered, and the sizes at which the buffer is full.
_MAX_BATCH_ROWS = 512
_MAX_BUFFERED_ROWS = 8192
_MAX_BUFFERED_SCORES = 2**20


class _SmallBatch(NamedTuple):
    """Integer class indices of shape (n_rows,), and float scores with one row for each."""

    y: Array
    y_pred: Array | None
    scores: Array | None

    @property
    def layout(self) -> object:
        """The dtype and the trailing dimensions of each array."""
        return [None if array is None else (array.dtype, array.shape[1:]) for array in self]


class BatchBuffer:
    """Holds only batches that are certain to pass validation, so no error is raised late.

    Those have valid class indices and scores, in arrays with the layout of a validated batch.
    """

    def __init__(self, schema: InputSchema, layout: object) -> None:
        """Create an empty buffer for batches with `layout`."""
        self._schema = schema
        self._layout = layout
        self._batches: list[list[Array | None]] = []
        self._row_count = 0

    @staticmethod
    def from_validated_batch(arguments: RawArguments, schema: InputSchema) -> "BatchBuffer | None":
        """Return a buffer for batches like `arguments`, or None if those cannot be buffered.

        Buffering needs a task that supports it, labels 0 to n_classes - 1 that exclude
        `ignore_label`, and small arrays or tensors.
        """
        labels_are_indices = (
            schema.labels == tuple(range(schema.n_classes))
            and schema.ignore_label not in schema.class_index_by_label
        )
        if not (labels_are_indices and "buffered_arrays" in get_encoder(schema.task).input_sources):
            return None
        batch = _to_small_batch(arguments.y, arguments.y_pred, arguments.scores)
        return None if batch is None else BatchBuffer(schema, batch.layout)

    def append_if_valid(self, y: Any, y_pred: Any, scores: Any) -> bool:
        """Buffer a copy of the batch if it is certain to be valid, and return whether it is."""
        batch = _to_small_batch(y, y_pred, scores)
        if batch is None or batch.layout != self._layout:
            return False
        for indices in (batch.y, batch.y_pred):
            # The unsigned cast makes negative indices exceed the class count too.
            if indices is not None and indices.astype(np.uint64).max() >= self._schema.n_classes:
                return False
        score_format = self._schema.score_format
        if batch.scores is not None and score_format is not None:
            try:
                check_scores(
                    batch.scores.reshape(len(batch.y), -1), score_format.kind, exclusive=True
                )
            except InputError:
                return False
        self._batches.append([None if array is None else array.copy() for array in batch])
        self._row_count += len(batch.y)
        return True

    @property
    def is_full(self) -> bool:
        """Whether the buffer has reached its row limit or its score limit."""
        score_count = self._row_count * self._schema.n_classes
        return self._row_count >= _MAX_BUFFERED_ROWS or score_count >= _MAX_BUFFERED_SCORES

    def drain(self) -> RawArguments | None:
        """Empty the buffer, and return its rows as one batch, or None if it had none."""
        batches, self._batches = self._batches, []
        self._row_count = 0
        if not batches:
            return None
        y, y_pred, scores = (
            None if arrays[0] is None else np.concatenate(arrays)
            for arrays in zip(*batches, strict=True)
        )
        return RawArguments(y, y_pred, scores)


def _to_small_batch(*values: Any) -> _SmallBatch | None:
    """Convert y, y_pred and scores, or return None unless they are small arrays or tensors.

    `y` must have 1 to `_MAX_BATCH_ROWS` integers, `y_pred` integers, and `scores` float32 or
    float64 values.
    """
    if not all(
        value is None or type(value) is np.ndarray or hasattr(value, "detach") for value in values
    ):
        return None
    y, y_pred, scores = (None if value is None else unwrap_array_like(value) for value in values)
    if y is None or y.ndim != 1 or not 0 < len(y) <= _MAX_BATCH_ROWS or y.dtype.kind not in "iu":
        return None
    if y_pred is not None and (y_pred.shape != y.shape or y_pred.dtype.kind not in "iu"):
        return None
    if scores is not None and (
        scores.shape[:1] != y.shape or scores.dtype not in (np.float32, np.float64)
    ):
        return None
    return _SmallBatch(y, y_pred, scores)
