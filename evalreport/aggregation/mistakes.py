"""Finds the wrong predictions with the highest confidence."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalreport.schema.batch import Batch, ClassPairs, Scores
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.scores import get_ranking_scores, to_probability

MAX_MISTAKES = 10


@dataclass(frozen=True)
class Mistake:
    """A wrong prediction: its true and predicted class indices, its score and its row."""

    truth: int
    predicted: int
    score: float
    """The predicted class's probability, or its decision value if there are no probabilities."""
    row: int | str | None
    """The id or the row index. None for a stream without ids."""


class PredictedClassScores(NamedTuple):
    """The ranking score of each row's predicted class, and its column (NaN and -1 with none)."""

    scores: Array
    columns: Array


def get_predicted_class_scores(
    pairs: ClassPairs, scores: Scores, rows: Array, schema: InputSchema
) -> PredictedClassScores:
    """Return the ranking score and the score column of the predicted class of each of `rows`.

    A class with no column gives NaN and -1. A single confidence column is always column 0.
    """
    if not schema.scored_classes:
        return PredictedClassScores(scores.values[rows, 0], np.zeros(len(rows), dtype=np.intp))
    columns = schema.score_column_by_class.take(pairs.predicted[rows])
    values = np.where(columns < 0, np.nan, get_ranking_scores(scores, rows, columns))
    return PredictedClassScores(values, columns)


def compute_confidence(record: Batch, schema: InputSchema) -> FloatArray:
    """Return the probability, or else the decision value, of each row's predicted class.

    It is NaN for a row with no prediction, and for all rows if `record` has no scores.
    """
    if record.scores is None or schema.score_format is None:
        return np.full(len(record), np.nan)
    scores = record.scores.values.astype(np.float64)
    predicted = record.class_pairs.predicted
    has_probabilities = schema.score_format.is_probabilistic
    if has_probabilities:
        column = schema.positive_class_index if schema.has_binary_scores else 0
        scores = to_probability(scores, column, schema)
    if schema.has_binary_scores:
        negative_scores = (1 if has_probabilities else 0) - scores
        scores = np.where(predicted == schema.positive_class_index, scores, negative_scores)
    return np.where(predicted < schema.n_classes, scores, np.nan)


def find_confident_mistakes(
    batch: Batch, schema: InputSchema, *, streamed: bool
) -> tuple[Mistake, ...]:
    """Return up to `MAX_MISTAKES` wrong predictions of class pairs, highest score first.

    If `streamed`, a row is identified only by its id, since its index depends on the batching. Rows
    with weight 0 or no prediction are skipped, and a binary task lists at most half for each true
    class. The result is empty without scores.
    """
    if batch.scores is None or schema.score_format is None:
        return ()
    pairs = batch.class_pairs
    is_wrong = (pairs.truth != pairs.predicted) & (pairs.predicted < schema.n_classes)
    if batch.weights is not None:
        is_wrong &= batch.weights > 0
    masks = [is_wrong]
    if schema.is_binary:
        masks = [is_wrong & (pairs.truth == class_index) for class_index in (0, 1)]
    parts = [_select_top_mistakes(batch, np.flatnonzero(mask), schema, streamed) for mask in masks]
    return merge_mistakes(schema, *parts)


def _select_top_mistakes(
    batch: Batch, rows: Array, schema: InputSchema, streamed: bool
) -> tuple[Mistake, ...]:
    """Return those `MAX_MISTAKES` of the wrong `rows` whose predictions have the highest scores.

    A predicted class with no score is skipped. If `streamed` and there are no ids, `row` is None.
    """
    assert batch.scores is not None and schema.score_format is not None
    pairs = batch.class_pairs
    ranking_scores, columns = get_predicted_class_scores(pairs, batch.scores, rows, schema)
    scores: FloatArray = ranking_scores.astype(np.float64)
    if schema.score_format.is_probabilistic:
        scores = to_probability(ranking_scores, columns, schema)
    scores = np.nan_to_num(scores, nan=-np.inf)
    min_score = -np.inf
    if len(scores) > MAX_MISTAKES:
        min_score = np.partition(scores, -MAX_MISTAKES)[-MAX_MISTAKES]
    candidates = np.flatnonzero((scores >= min_score) & (scores > -np.inf))
    rows, scores = rows[candidates], scores[candidates]
    row_ids = rows if batch.input_indices is None else batch.input_indices[rows]
    if batch.ids is not None:
        row_ids = batch.ids[rows]
    truth, predicted = pairs.truth[rows], pairs.predicted[rows]
    # A stream's ids may be integers in one batch and strings in another.
    tiebreak = row_ids.astype(str) if row_ids.dtype == object else row_ids
    top = np.lexsort((tiebreak, predicted, truth, -scores))[:MAX_MISTAKES]
    top_ids = [None] * len(top) if streamed and batch.ids is None else row_ids[top].tolist()
    return tuple(
        map(Mistake, truth[top].tolist(), predicted[top].tolist(), scores[top].tolist(), top_ids)
    )


def merge_mistakes(schema: InputSchema, *parts: tuple[Mistake, ...]) -> tuple[Mistake, ...]:
    """Return the `MAX_MISTAKES` mistakes of `parts` with the highest scores, in descending order.

    In a binary task each true class gets half, since a rare class's false negatives would
    otherwise fill the list.
    """
    mistakes = sorted((mistake for part in parts for mistake in part), key=_get_sort_key)
    if not schema.is_binary:
        return tuple(mistakes[:MAX_MISTAKES])
    selected = []
    for class_index in (0, 1):
        class_mistakes = [mistake for mistake in mistakes if mistake.truth == class_index]
        selected += class_mistakes[: MAX_MISTAKES // 2]
    return tuple(sorted(selected, key=_get_sort_key))


def _get_sort_key(mistake: Mistake) -> tuple[float, int, int, bool, int | str]:
    """Return a key that sorts by descending score, then by classes and id."""
    row = 0 if mistake.row is None else mistake.row
    return -mistake.score, mistake.truth, mistake.predicted, isinstance(row, str), row
