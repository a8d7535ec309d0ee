"""A mergeable sample of raw rows, on which a stream runs the input checks of one call."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evalreport.schema.batch import concatenate_batches
from evalreport.schema.options import Options
from evalreport.schema.task import Task
from evalreport.utils import limits
from evalreport.utils.errors import Y_PRED, Y
from evalreport.utils.types import Array
from evalreport.validation.labels import read_labels
from evalreport.validation.raw_rows import RawRows
from evalreport.validation.resolver.score_kinds import compute_row_sum_errors
from evalreport.validation.schema_inference import infer_schema

# Tuned limits on the size of a sample.
_MAX_ROWS = 5_000
_MAX_SCORES = 500_000


@dataclass(frozen=True)
class RowSample:
    """The rows with the lowest random priorities, which stay a uniform sample under merging.

    Attributes
    ----------
    parts : tuple of dict
        The columns of each batch since the last compaction.
    size : int
        The number of rows in `parts`.
    score_names : list or None
        The names of the score columns.
    includes_extremes : bool
        Whether it also keeps a row of each label and the rows with the most extreme scores, which
        schema inference needs.
    """

    parts: tuple[dict[str, Any], ...]
    size: int
    score_names: list[Any] | None
    includes_extremes: bool

    @staticmethod
    def from_rows(
        rows: RawRows, seed: int, source_indices: Array | None = None, *, includes_extremes: bool
    ) -> "RowSample":
        """Sample a batch. Batches with one `seed` are sampled at the same indices.

        `includes_extremes` also keeps a row for each label and the rows with extreme scores.
        """
        priorities = np.random.default_rng(seed).random(len(rows.truth))
        columns = _select_rows(rows, priorities, source_indices, includes_extremes)
        return RowSample((columns,), len(columns["y"]), rows.score_names, includes_extremes)

    def merge(self, other: "RowSample") -> "RowSample":
        """Return a sample of the rows of both."""
        merged = replace(self, parts=self.parts + other.parts, size=self.size + other.size)
        # Compacting only once the size has doubled keeps the cost per row constant.
        first = merged.parts[0]
        if merged.size <= 2 * max(len(first["y"]), _get_capacity(first["scores"])):
            return merged
        columns = merged.to_columns()
        return replace(merged, parts=(columns,), size=len(columns["y"]))

    def to_columns(self) -> dict[str, Any]:
        """Return the sample's y, y_pred, scores, repeats, priorities and source_indices."""
        columns = concatenate_batches(self.parts)
        return _select_rows(
            self._to_raw_rows(columns),
            columns["priorities"],
            columns["source_indices"],
            self.includes_extremes,
        )

    def validate(self, options: Options, task: Task) -> str | None:
        """Check the sample as one call checks its rows. `options` must have `labels`.

        Returns
        -------
        str or None
            The reason to leave the scores out, if there is one.

        Raises
        ------
        InputError
            If one call would reject the rows.
        """
        rows = self._to_raw_rows(self.to_columns())
        return infer_schema(rows, options, task, streamed=False).scores_excluded_reason

    def _to_raw_rows(self, columns: dict[str, Any]) -> RawRows:
        """Convert sampled `columns` back to `RawRows`."""
        y_pred = columns["y_pred"]
        return RawRows(
            read_labels(columns["y"], Y, allow_invalid=True),
            None if y_pred is None else read_labels(y_pred, Y_PRED, allow_invalid=True),
            columns["scores"],
            self.score_names,
            repeats=columns["repeats"],
        )


def _get_capacity(scores: Array | None) -> int:
    """Return the maximum number of sampled rows for a score matrix of this width."""
    return _MAX_ROWS if scores is None else min(_MAX_ROWS, max(_MAX_SCORES // scores.shape[1], 1))


def _select_rows(
    rows: RawRows, priorities: Array, source_indices: Array | None, includes_extremes: bool
) -> dict[str, Any]:
    """Return the columns of the rows with the lowest `priorities`, and optionally the extremes.

    `includes_extremes` adds a row for each label and the rows that determine the score kind.
    """
    size = min(_get_capacity(rows.scores), len(priorities))
    selected = np.sort(np.argpartition(priorities, size - 1)[:size])
    if includes_extremes and size:
        selected = np.union1d(selected, _find_extreme_rows(rows))
    arrays = {
        "scores": rows.scores,
        "repeats": rows.repeats,
        "priorities": priorities,
        "source_indices": source_indices,
    }
    return {
        "y": rows.truth.get_labels(selected),
        "y_pred": None if rows.predicted is None else rows.predicted.get_labels(selected),
        **{name: None if array is None else array[selected] for name, array in arrays.items()},
    }


def _find_extreme_rows(rows: RawRows) -> Array:
    """Return the indices of one row for each label, and of those that decide the score kind."""
    indices = []
    for labels in (rows.truth, rows.predicted):
        if labels is not None:
            row_by_code = np.empty(labels.value_codes.max() + 1, dtype=np.intp)
            row_by_code[labels.codes] = np.arange(len(labels))
            # Free-text predictions can have as many values as there are rows.
            indices.append(row_by_code[labels.value_codes[: 2 * limits.MAX_CLASSES]])
    if (scores := rows.scores) is not None:
        indices.append(np.array([scores.argmin(), scores.argmax()]) // scores.shape[1])
        indices.append(
            compute_row_sum_errors(scores, is_log=bool(scores.max() <= 0.01)).argmax().reshape(1)
        )
    return np.concatenate(indices)
