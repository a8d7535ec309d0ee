"""The score sums of rows that have exactly one true class."""

import numpy as np

from evalreport.aggregation.score_sums import TOP_K, ScoreChunk, ScoreSums, compute_log_losses
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.scores import get_ranking_scores, to_probability

_AGREEMENT_BINS = 256
# Tuned: NumPy reduces over an axis shorter than this fastest when it is the outer one.
_SHORT_AXIS_LENGTH = 64


def sum_single_label_scores(chunk: ScoreChunk) -> ScoreSums:
    """Return the sums of binary scores, of a multiclass matrix or of one confidence column."""
    pairs = chunk.batch.class_pairs
    truth, predicted = pairs.truth[chunk.rows], pairs.predicted[chunk.rows]
    if chunk.schema.has_binary_scores:
        return _sum_binary_scores(chunk, truth, predicted)
    if chunk.schema.scored_classes:
        return _sum_multiclass_scores(chunk, truth, predicted)
    confidence = to_probability(chunk.scores.values[chunk.rows, 0], 0, chunk.schema)
    is_correct = truth == predicted
    means = chunk.compute_residual_mean(confidence, is_correct)
    return ScoreSums(means, chunk.sum_calibration(confidence, is_correct))


def _sum_binary_scores(chunk: ScoreChunk, truth: Array, predicted: Array) -> ScoreSums:
    """Return the sums of two score columns, calibrated on the positive class if there is one.

    Without a positive label, the top label is calibrated. Decision values give only the agreement
    counts.
    """
    schema, scores = chunk.schema, chunk.scores.values[chunk.rows]
    positive_index = schema.positive_class_index
    negative_index = 1 - positive_index
    if not chunk.has_probabilities:
        decision = scores[:, positive_index].astype(np.float64)
        scaled = 0.5 + 0.5 * decision / (1 + np.abs(decision))  # Monotonic, into (0, 1).
        return ScoreSums({}, None, _count_predictions_by_score(scaled, predicted, schema))
    p_positive = to_probability(scores[:, positive_index], positive_index, schema)
    p_negative = to_probability(scores[:, negative_index], negative_index, schema)
    is_positive = truth == positive_index
    # Arithmetic is faster than np.where, whose branch is unpredictable here.
    p_true = p_positive * is_positive + p_negative * ~is_positive
    means = chunk.compute_means(
        {"log_loss": compute_log_losses(p_true), "brier": np.square(p_positive - is_positive)}
    )
    probabilities, observed = p_positive, is_positive
    if schema.pos_label_index is None:  # Top-label calibration. A tie goes to the prediction.
        is_tie = p_positive == p_negative
        top_is_positive = np.where(is_tie, predicted == positive_index, p_positive > p_negative)
        probabilities = np.maximum(p_positive, p_negative)
        observed = top_is_positive == is_positive
    saturated_error_count = 0
    if chunk.can_saturate and max(p_positive.max(), p_negative.max()) == 1:
        is_saturated_error = ((p_positive == 1) & ~is_positive) | ((p_negative == 1) & is_positive)
        saturated_error_count = int(is_saturated_error.sum())
    return ScoreSums(
        means | chunk.compute_residual_mean(probabilities, observed),
        chunk.sum_calibration(probabilities, observed),
        _count_predictions_by_score(p_positive, predicted, schema),
        saturated_error_count,
    )


def _count_predictions_by_score(
    scores: FloatArray, predicted: Array, schema: InputSchema
) -> FloatArray | None:
    """Count the rows in each (bin of `scores` in [0, 1], predicted class), as a flat array.

    The result is None if the predictions were derived from the scores. Rows with no prediction are
    not counted.
    """
    if schema.predicts_from_scores:
        return None
    bin_indices = (scores * (_AGREEMENT_BINS - 1)).astype(np.int16)
    keys = bin_indices * 2 + (predicted == schema.positive_class_index)
    has_prediction = predicted < schema.n_classes
    if not has_prediction.all():
        keys = keys[has_prediction]
    return sum_by_group(keys, None, 2 * _AGREEMENT_BINS)


def _sum_multiclass_scores(chunk: ScoreChunk, truth: Array, predicted: Array) -> ScoreSums:
    """Return the top-k accuracies, losses and top-label calibration sums of a score matrix.

    The agreement counts are included. Decision values give no losses and no calibration sums.
    """
    schema = chunk.schema
    scores = get_ranking_scores(chunk.scores, chunk.rows)  # Shape (n_columns, n_rows).
    if len(scores) < _SHORT_AXIS_LENGTH:
        scores = np.ascontiguousarray(scores)
    rows = np.arange(len(truth))
    true_column = schema.score_column_by_class.take(truth)
    has_true_column = true_column >= 0
    true_score = scores[true_column, rows]
    top_score = scores.max(axis=0)

    # The top column is the predicted one, unless another has a higher score.
    top_column = schema.score_column_by_class.take(predicted)
    disagreeing = np.flatnonzero((scores[top_column, rows] < top_score) | (top_column < 0))
    top_column[disagreeing] = scores[:, disagreeing].argmax(axis=0)
    disagreement_count = np.count_nonzero(predicted[disagreeing] < schema.n_classes)
    agreement = np.array([len(rows) - len(disagreeing), disagreement_count], dtype=np.float64)

    means = chunk.compute_means(
        _compute_top_k_terms(scores, true_score, has_true_column, schema.n_classes)
    )
    if not chunk.has_probabilities:
        return ScoreSums(means, None, agreement)
    probabilities = to_probability(scores, 0, schema)
    p_true = to_probability(true_score, 0, schema) * has_true_column
    squared_norms = np.einsum("ij,ij->j", probabilities, probabilities)
    brier = np.maximum(squared_norms - 2 * p_true + 1, 0)
    means |= chunk.compute_means({"log_loss": compute_log_losses(p_true), "brier": brier})
    p_top = to_probability(top_score, 0, schema)
    top_is_correct = top_column == true_column
    means |= chunk.compute_residual_mean(p_top, top_is_correct)
    saturated_error_count = 0
    if chunk.can_saturate:
        excludes_truth = (p_true == 0) & has_true_column
        is_certain_of_other = (top_score >= 1) & (true_score < top_score)
        saturated_error_count = int((excludes_truth | is_certain_of_other).sum())
    calibration = chunk.sum_calibration(p_top, top_is_correct)
    return ScoreSums(means, calibration, agreement, saturated_error_count)


def _compute_top_k_terms(
    scores: Array, true_score: Array, has_true_column: Array, n_classes: int
) -> dict[str, Array]:
    """Return each row's probability that its true class is in the top k, if ties are random.

    Only each k of `TOP_K` below `n_classes` has a key. A true class with no column gives 0.
    """
    dtype = np.min_scalar_type(len(scores))
    higher_count = (scores > true_score).view(np.uint8).sum(axis=0, dtype=dtype)
    tied_count = (scores == true_score).view(np.uint8).sum(axis=0, dtype=dtype)
    terms = {}
    for k in TOP_K:
        if k < n_classes:
            free_ranks = float(k) - higher_count.astype(np.float64)
            terms[f"top_{k}_accuracy"] = np.clip(free_ranks / tied_count, 0, 1) * has_true_column
    return terms
