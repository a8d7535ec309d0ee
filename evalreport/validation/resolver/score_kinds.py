"""Infer and validate the kind of the scores, with a tolerance for rounding."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from evalreport.schema.input_schema import ResolvedScoreKind
from evalreport.schema.options import ScoreKind
from evalreport.utils.errors import SCORES, InputError, mark_choice
from evalreport.utils.parallel import CACHE_CHUNK_SIZE, Result, parallel_map, split_rows_for_cache
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.arrays import reject_rows

# These cover the rounding error of float16, and of a softmax that was computed in it.
_RANGE_TOLERANCE = 2e-3
_SUM_TOLERANCE = 1e-2
_BFLOAT16_SUM_TOLERANCE = 2e-2
_SCORE_KIND_HINT = (
    f"If they are not probabilities, pass {mark_choice('score_kind', 'logit')} or "
    f"{mark_choice('score_kind', 'decision')}."
)


def infer_score_kind(
    scores: Array, explicit_kind: ScoreKind | None, *, exclusive: bool
) -> ResolvedScoreKind:
    """Validate `scores` and return `explicit_kind`, or else the kind that the values imply.

    `scores` has shape (n_rows, n_columns). `exclusive` is whether the classes are mutually
    exclusive, so that each row's probabilities sum to 1.
    """
    if explicit_kind is not None and explicit_kind != "auto":
        check_scores(scores, explicit_kind, exclusive=exclusive)
        return explicit_kind
    minimum, maximum = _validate_range(scores)
    must_sum_to_one = exclusive and scores.shape[1] > 1
    in_range = minimum >= -_RANGE_TOLERANCE and maximum <= 1 + _RANGE_TOLERANCE
    if in_range and not (must_sum_to_one and _find_unnormalized_rows(scores, is_log=False).any()):
        return "probability"
    if (
        must_sum_to_one
        and maximum <= _RANGE_TOLERANCE
        and not _find_unnormalized_rows(scores, is_log=True).any()
    ):
        return "log_probability"
    return "decision"


def is_probability_array(scores: Array) -> bool:
    """Return whether the finite rows are probabilities, which sum to 1 across several columns.

    False if no row is finite.
    """
    finite_rows = scores[np.isfinite(scores).all(axis=1)]
    return (
        bool(len(finite_rows))
        and infer_score_kind(finite_rows, None, exclusive=True) == "probability"
    )


def check_scores(scores: Array, kind: ResolvedScoreKind, *, exclusive: bool) -> None:
    """Raise `InputError` unless `scores` has a valid range, shape and row sums for `kind`.

    `exclusive` is whether the classes are mutually exclusive. Only then are row sums checked, and
    "confidence" allowed.
    """
    minimum, maximum = _validate_range(scores)
    if kind in ("probability", "confidence") and (
        minimum < -_RANGE_TOLERANCE or maximum > 1 + _RANGE_TOLERANCE
    ):
        problem = f"lies outside 0 to 1 (it runs from {minimum:.4g} to {maximum:.4g})"
        fix = "If they are percentages, divide them by 100."
        if kind == "probability":
            fix += f" {_SCORE_KIND_HINT}"
        reject_rows(
            (scores < -_RANGE_TOLERANCE) | (scores > 1 + _RANGE_TOLERANCE), SCORES, problem, fix
        )
    if kind == "confidence" and (scores.shape[1] > 1 or not exclusive):
        raise InputError(
            f"{mark_choice('score_kind', 'confidence')} is one column: the probability of the one "
            "predicted class. For a column for each class, pass "
            f"{mark_choice('score_kind', 'probability')}."
        )
    if kind == "probability" and exclusive and scores.shape[1] > 1:
        reject_rows(
            _find_unnormalized_rows(scores, is_log=False),
            SCORES,
            "does not sum to 1",
            _SCORE_KIND_HINT,
        )


def _validate_range(scores: Array) -> tuple[float, float]:
    """Return the minimum and maximum score, or raise for NaN, +inf or a row of only -inf.

    A single column may hold -inf.
    """
    extremes = np.array(_map_row_chunks(lambda chunk: (chunk.min(), chunk.max()), scores))
    minimum, maximum = float(extremes.min()), float(extremes.max())
    if not maximum < np.inf:
        fix = "Drop those rows, or find out why the model gave no score."
        reject_rows(~(scores < np.inf), SCORES, "is NaN, missing or infinite", fix)
    if minimum == -np.inf and scores.shape[1] > 1:
        fix = "Some class must have a finite score."
        reject_rows(scores.max(axis=1) == -np.inf, SCORES, "is -inf for every class", fix)
    return minimum, maximum


def _map_row_chunks(function: Callable[[Array], Result], scores: Array) -> list[Result]:
    """Apply `function` to cache-sized chunks of rows, in parallel if `scores` is large."""
    if scores.size <= CACHE_CHUNK_SIZE:
        return [function(scores)]
    return parallel_map(
        lambda rows: function(scores[rows]), split_rows_for_cache(*scores.shape), scores.size
    )


def compute_row_sum_errors(scores: Array, *, is_log: bool) -> FloatArray:
    """Return |sum(p) - 1| for each row, where p is `exp(scores)` if `is_log`, else `scores`."""
    probabilities = np.exp(scores) if is_log else scores
    if probabilities.shape[1] <= 4:  # NumPy is slow to sum along a very short axis.
        sums = reduce(np.add, probabilities.T[1:], probabilities[:, 0].astype(np.float64))
    else:
        sums = np.einsum("ij->i", probabilities, dtype=np.float64)
    errors: FloatArray = np.abs(sums - 1)
    return errors


def _find_unnormalized_rows(scores: Array, *, is_log: bool) -> Array:
    """Return a mask of rows whose sum differs from 1 by more than their rounding explains.

    Each row has its own tolerance, so that whether any row is marked does not depend on batching.
    The search stops after the first chunk with such a row.
    """
    chunk_masks = _map_row_chunks(
        lambda chunk: compute_row_sum_errors(chunk, is_log=is_log) > _SUM_TOLERANCE, scores
    )
    is_unnormalized = np.concatenate(chunk_masks)
    row_indices = is_unnormalized.nonzero()[0]
    term_count = 1 if is_log else scores.shape[1]
    for chunk in split_rows_for_cache(len(row_indices), scores.shape[1]):
        rows = row_indices[chunk]
        chunk_scores = scores[rows]
        tolerance = _compute_sum_tolerance(chunk_scores, term_count)
        is_unnormalized[rows] = compute_row_sum_errors(chunk_scores, is_log=is_log) > tolerance
        if is_unnormalized[rows].any():
            is_unnormalized[row_indices[chunk.stop :]] = False
            break
    return is_unnormalized


def _compute_sum_tolerance(scores: Array, term_count: int) -> Array:
    """Return each row's tolerance for a sum of `term_count` values at the row's precision."""
    clipped = np.clip(scores, -1e4, 1e4)
    is_bfloat16 = (clipped.astype(np.float32).view(np.uint32) & 0xFFFF == 0).all(axis=1)
    tolerance = np.where(is_bfloat16, _BFLOAT16_SUM_TOLERANCE, _SUM_TOLERANCE)
    for decimals in range(1, 7):
        is_rounded = np.isclose(clipped, clipped.round(decimals), rtol=2e-7, atol=0).all(axis=1)
        rounding_error = min(term_count * 0.51 * 10.0**-decimals, 0.25)
        tolerance = np.where(is_rounded, np.maximum(tolerance, rounding_error), tolerance)
    return tolerance
