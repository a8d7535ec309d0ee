"""Encoding of validated scores, and their conversion to rankings, probabilities and classes."""

import numpy as np

from evalreport.schema.batch import Scores
from evalreport.schema.input_schema import InputSchema, ResolvedScoreKind, ScoreFormat
from evalreport.utils.parallel import parallel_map, split_rows_for_cache
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.encoder import get_encoder

# Replaces -inf, a log-probability of 0, so that differences stay finite even in float32.
_MIN_SCORE_BY_ITEMSIZE = {4: -1e37, 8: -1e300}
_ALL_COLUMNS = slice(None)
_MAX_LOG_ODDS = -float(np.log(np.finfo(np.float64).eps))
# exp(-margin) underflows for a margin above about 700.
_MAX_EXACT_MARGIN = 600


def encode_scores(
    raw_scores: Array, predicted: Array | None, schema: InputSchema, score_format: ScoreFormat
) -> Scores:
    """Encode `raw_scores`, shape (n_rows, n_columns), with a column per `schema.scored_classes`.

    `predicted` holds class indices, and is needed only for the confidence of a binary task.
    """
    min_score = raw_scores.dtype.type(_MIN_SCORE_BY_ITEMSIZE[raw_scores.itemsize])
    if (
        score_format.kind not in ("probability", "confidence")
        and min(raw_scores.min(), -raw_scores.max()) < min_score
    ):
        raw_scores = np.clip(raw_scores, min_score, -min_score)
    if schema.has_binary_scores:
        return Scores(_encode_binary_scores(raw_scores, predicted, schema, score_format))
    if score_format.kind == "logit" and _uses_softmax(schema):
        row_max = np.empty(len(raw_scores), raw_scores.dtype)
        log_normalizer = np.empty(len(raw_scores))

        def normalize_chunk(rows: slice) -> None:
            """Fill in the log-softmax terms of `rows`."""
            row_max[rows], log_normalizer[rows] = _compute_softmax_terms(raw_scores[rows])

        parallel_map(normalize_chunk, split_rows_for_cache(*raw_scores.shape), raw_scores.size)
        return Scores(raw_scores, row_max, log_normalizer)
    return Scores(raw_scores)


def _uses_softmax(schema: InputSchema) -> bool:
    """Return whether encoded logits are normalized across columns, instead of by the sigmoid."""
    return not schema.has_binary_scores and get_encoder(schema.task).logit_activation == "softmax"


def fill_uniform_scores(raw_scores: Array, is_unanswered: Array, kind: ResolvedScoreKind) -> Array:
    """Return `raw_scores` with uniform scores in the unanswered rows that are entirely NaN."""
    is_missing = is_unanswered & np.isnan(raw_scores).all(axis=1)
    if not is_missing.any():
        return raw_scores
    probability = 1 / max(raw_scores.shape[1], 2)
    uniform_score = {"probability": probability, "log_probability": np.log(probability)}.get(
        kind, 0.0
    )
    return np.where(is_missing[:, None], raw_scores.dtype.type(uniform_score), raw_scores)


def _encode_binary_scores(
    raw_scores: Array, predicted: Array | None, schema: InputSchema, score_format: ScoreFormat
) -> Array:
    """Return one column per class of a binary task, shape (n_rows, 2).

    Two columns of probabilities or log-probabilities are kept. Other input is reduced to one score,
    whose negation is the column of the opposite class.
    """
    if raw_scores.shape[1] == 2 and score_format.kind in ("probability", "log_probability"):
        return raw_scores if score_format.columns == (0, 1) else raw_scores[:, ::-1]
    if score_format.kind == "confidence":
        scored_class = schema.positive_class_index
        score = np.where(
            predicted == scored_class, raw_scores[:, 0], 1 - raw_scores[:, 0].astype(np.float64)
        )
        score[predicted == schema.n_classes] = 0.5  # No class was predicted, so none is favoured.
    elif raw_scores.shape[1] == 2:
        scored_class = score_format.columns[1]
        score = raw_scores[:, 1].astype(np.float64) - raw_scores[:, 0]
    else:
        scored_class = score_format.columns[0]
        score = raw_scores[:, 0]
    columns = np.empty((2, len(score)), score.dtype)
    columns[scored_class] = score
    columns[1 - scored_class] = -score
    return columns.T


def _compute_softmax_terms(logits: Array) -> tuple[FloatArray, FloatArray]:
    """Return each row's maximum m and log(sum(exp(logits - m))), accurate even near zero."""
    shifted = logits.astype(np.float64)
    max_indices = np.arange(len(logits)), logits.argmax(axis=1)
    row_max = shifted[max_indices]
    shifted[max_indices] = _MIN_SCORE_BY_ITEMSIZE[8]
    runner_up = shifted.max(axis=1)
    remaining_sum = np.exp(shifted - runner_up[:, None]).sum(axis=1)
    margin = row_max - runner_up - np.log(remaining_sum)
    # Above the limit, a decay in 1 / margin avoids underflow and preserves the order of the rows.
    decay = _MAX_EXACT_MARGIN / np.maximum(margin, _MAX_EXACT_MARGIN)
    log_normalizer = np.log1p(np.exp(-np.minimum(margin, _MAX_EXACT_MARGIN))) * decay
    return row_max, log_normalizer


def get_ranking_scores(
    scores: Scores, rows: Array | slice, columns: Array | slice | int = _ALL_COLUMNS
) -> Array:
    """Return the values that rows are ranked by: the log-softmax for multiclass logits.

    Two index arrays select individual cells. Two slices give shape (n_columns, n_rows).
    """
    values = (
        scores.values[:, columns][rows]
        if isinstance(columns, int)
        else scores.values[rows, columns].T
    )
    if scores.row_max is None or scores.log_normalizer is None:
        return values
    log_softmax: Array = (
        np.subtract(values, scores.row_max[rows], dtype=np.float64) - scores.log_normalizer[rows]
    )
    return log_softmax


def to_probability(ranking_scores: Array, columns: Array | int, schema: InputSchema) -> FloatArray:
    """Convert ranking scores from the score columns `columns` to probabilities."""
    assert schema.score_format is not None
    kind = schema.score_format.kind
    values = ranking_scores.astype(np.float64, copy=False)
    if kind == "logit" and not _uses_softmax(schema):
        values = np.exp(-np.logaddexp(0, -values))
    elif kind in ("logit", "log_probability"):
        values = np.exp(values)
    elif schema.negated_score_column is not None:
        values = values + (columns == schema.negated_score_column)
    probabilities: FloatArray = np.clip(values, 0, 1)
    return probabilities


def to_log_odds(ranking_scores: Array, schema: InputSchema) -> FloatArray:
    """Convert ranking scores of the positive class to log-odds, clipped to ±log(1 / eps)."""
    assert schema.score_format is not None
    log_odds: FloatArray = ranking_scores.astype(np.float64)
    if schema.score_format.kind != "logit":
        probability = to_probability(ranking_scores, schema.positive_class_index, schema)
        with np.errstate(divide="ignore"):
            log_odds = np.log(probability / (1 - probability))
    return log_odds.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)


def to_threshold_scale(ranking_scores: Array, column: int, schema: InputSchema) -> Array:
    """Convert the ranking scores of `column` to the scale of the `threshold` option.

    Log-probabilities and the negated column become probabilities. Other scores are unchanged.
    """
    assert schema.score_format is not None
    if schema.score_format.kind == "log_probability":
        return to_probability(ranking_scores, column, schema)
    return (
        ranking_scores.astype(np.float64) + 1
        if column == schema.negated_score_column
        else ranking_scores
    )


def apply_threshold(scores: Array, threshold: float | tuple[float, ...]) -> Array:
    """Return `scores >= threshold` in the dtype of `scores`, as NumPy compares with a float.

    A tuple has a threshold for each column.
    """
    with np.errstate(over="ignore"):
        is_positive: Array = scores >= np.array(threshold, scores.dtype)
    return is_positive


def predict_classes(scores: Scores, schema: InputSchema) -> Array:
    """Return the predicted class index of each row."""
    class_indices = np.array(schema.scored_classes, dtype=np.min_scalar_type(schema.n_classes + 1))
    chunks = split_rows_for_cache(*scores.values.shape)
    parts = parallel_map(
        lambda rows: class_indices.take(_predict_columns(scores.values[rows], schema)),
        chunks,
        scores.values.size,
    )
    predicted: Array = np.concatenate(parts)
    return predicted


def _predict_columns(values: Array, schema: InputSchema) -> Array:
    """Return the score column that each row predicts, by the threshold or else by the argmax."""
    assert schema.score_format is not None
    if schema.threshold is not None:
        positive = schema.positive_class_index
        positive_scores = to_threshold_scale(values[:, positive], positive, schema)
        is_positive = apply_threshold(positive_scores, schema.threshold)
        return np.equal(is_positive, bool(positive)).view(np.uint8)
    if schema.has_binary_scores and schema.score_format.columns[0] == 1:
        # Ties go to the first input column, which is the second encoded one.
        return np.asarray(1 - values[:, ::-1].argmax(axis=1))
    return np.asarray(values.argmax(axis=1))
