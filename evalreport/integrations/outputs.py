"""A model's outputs on one data set, independent of the training framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalreport.schema.batch import concatenate_batches, take_rows
from evalreport.utils.types import Array

PADDING_LABEL = -100
ROW_INDEX = "row_index"


@dataclass(frozen=True)
class Coverage:
    """The part of a data set that an evaluation loop visited.

    Attributes
    ----------
    row_count : int or None
        The size of the whole data set. None if it is unknown, or if the outputs do not have one
        row for each of its rows.
    is_partial : bool
        Whether the loop left rows out.
    """

    row_count: int | None = None
    is_partial: bool = False


@dataclass(frozen=True)
class ModelOutputs:
    """The outputs of one evaluation loop, in the order of the data set.

    Attributes
    ----------
    arguments : dict
        Arguments for `evaluate`: `y`, `scores` or `y_pred`, and any per-row options.
    row_indices : ndarray
        For each output row, its index in the data set. The tokens of a sentence share one.
    are_logits : bool
        Whether the scores are known to be logits.
    """

    arguments: dict[str, Any]
    row_indices: Array
    are_logits: bool = False

    @classmethod
    def from_batches(cls, batches: Sequence[dict[str, Any]], are_logits: bool) -> "ModelOutputs":
        """Concatenate `batches`, and sort the rows by their `ROW_INDEX` column."""
        columns = concatenate_batches(batches)
        columns = take_rows(columns, np.argsort(columns[ROW_INDEX], kind="stable"))
        row_indices = columns.pop(ROW_INDEX)
        return cls(columns, row_indices, are_logits)


def flatten_tokens(batch: dict[str, Any], task: str | None) -> dict[str, Any]:
    """Return one row per labelled token, grouped by sentence, or else `batch` unchanged.

    Only a classification batch with labels of shape (sentences, tokens) is flattened.
    """
    y, scores = batch["y"], batch.get("scores")
    predictions, expected_ndim = (batch["y_pred"], 2) if scores is None else (scores, 3)
    if (
        task not in (None, "classification", "token_classification")
        or y.ndim != 2
        or predictions.ndim != expected_ndim
        or predictions.shape[:2] != y.shape
    ):
        return batch
    is_labelled = y != PADDING_LABEL
    sentence_indices = np.nonzero(is_labelled)[0]

    def flatten(value: Any) -> Any:
        """Select the labelled tokens of `value`, repeating a per-sentence value for each."""
        if isinstance(value, dict):
            return {name: flatten(column) for name, column in value.items()}
        return value[is_labelled] if value.shape[:2] == y.shape else value[sentence_indices]

    tokens: dict[str, Any] = flatten({"groups": batch[ROW_INDEX]} | batch)
    return tokens


def count_score_columns(arguments: Mapping[str, Any], task: str | None) -> int | None:
    """Return the number of score columns or channels, or None if there are no scores."""
    if (scores := arguments.get("scores")) is None:
        return None
    has_class_axis = scores.ndim > (arguments["y"].ndim if task == "segmentation" else 1)
    return int(scores.shape[1]) if has_class_axis else 1


def compute_probabilities(arguments: Mapping[str, Any], task: str | None) -> Array:
    """Return the sigmoid of independent logits, or the softmax of mutually exclusive ones."""
    from scipy import special

    logits = arguments["scores"].astype(np.float64)
    is_independent = task == "multilabel" or count_score_columns(arguments, task) == 1
    return np.asarray(special.expit(logits) if is_independent else special.softmax(logits, axis=1))
