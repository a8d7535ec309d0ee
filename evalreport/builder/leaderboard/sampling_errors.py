"""The standard errors of the gaps between entries, from the test set and the seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalreport.builder.leaderboard.entries import SeedEstimates
from evalreport.builder.leaderboard.influences import PairedInfluence
from evalreport.results.report import Results
from evalreport.stats.comparison_with_best import GapErrors
from evalreport.stats.cross_validation import compute_variance_correction
from evalreport.stats.differences import estimate_block_error
from evalreport.utils.arrays import Z_CRITICAL, safe_divide
from evalreport.utils.types import Array, FloatArray

_NORMAL_DEGREES_OF_FREEDOM = 1e6
"""Degrees of freedom with which Student's t distribution is effectively normal."""
_SEED_DEGREES_OF_FREEDOM_FACTOR = 3
"""Tuned: pooling multiplies the degrees of freedom of an entry's seeds by at most this."""


class SeedVariances(NamedTuple):
    """The variance between seeds of each entry's mean. Both arrays have shape (n_entries,)."""

    variances: FloatArray
    degrees_of_freedom: FloatArray


class EntryErrors(NamedTuple):
    """The sampling errors of the entries' signed values. Matrices are (n_entries, n_entries)."""

    covariance: FloatArray
    """From the test set, the folds and the seeds together."""
    gap_errors: GapErrors
    test_set_covariance: FloatArray
    is_paired: Array
    """Of shape (n_entries,)."""


def estimate_seed_variances(entries: Sequence[SeedEstimates]) -> SeedVariances:
    """Estimate the variance of each entry's mean that is due to the training seed.

    A few seeds can agree by chance, so the variance pooled over all entries is a lower bound for
    each of them. An entry with a single run gets the pooled variance. If no entry has several runs,
    all variances are 0.
    """
    seed_counts = np.array([len(entry.estimates) for entry in entries], dtype=np.float64)
    sums_of_squares = np.array([entry.values.var() for entry in entries]) * seed_counts
    pooled_degrees = (seed_counts - 1).sum()
    if not pooled_degrees:
        count = len(entries)
        return SeedVariances(np.zeros(count), np.full(count, _NORMAL_DEGREES_OF_FREEDOM))
    entry_variances = safe_divide(sums_of_squares, seed_counts - 1, 0)
    pooled_variance = sums_of_squares.sum() / pooled_degrees
    max_degrees = _SEED_DEGREES_OF_FREEDOM_FACTOR * np.maximum(seed_counts - 1, 2)
    return SeedVariances(
        np.maximum(entry_variances, pooled_variance) / seed_counts,
        np.minimum(pooled_degrees, max_degrees),
    )


def estimate_entry_errors(
    entries: Sequence[SeedEstimates],
    signs: FloatArray,
    all_results: Sequence[Results],
    *,
    uses_blocks: bool,
) -> EntryErrors:
    """Estimate the covariance of the entries' values and the error of each pairwise gap.

    A gap's variance is the sum of a test set term and a seed term. Its degrees of freedom are
    (sum of v)² / sum(v² / df) over those terms.

    Parameters
    ----------
    entries : sequence of SeedEstimates
        One metric of each entry. Unpaired ones count as independent.
    signs : ndarray of shape (n_entries,)
        The factor on each value, which is -1 for a value above the metric's target.
    all_results : sequence of Results
        Those of the entries' runs, which determine the numbers of units and folds.
    uses_blocks : bool
        Whether the influences are stored block sums.

    References
    ----------
    Satterthwaite (1946), Biometrics Bulletin 2(6), 110-114.
    """
    covariance = np.diag([(entry.margins.max() / Z_CRITICAL) ** 2 for entry in entries])
    test_set_variances = _compute_difference_variances(covariance)
    corrections = np.zeros_like(covariance)
    unit_count = min(results.independent_unit_count for results in all_results)
    test_set_degrees = np.full_like(covariance, max(unit_count - 1, 1))
    mean_influences = [entry.compute_mean_influence() for entry in entries]
    is_paired = np.array([influence is not None for influence in mean_influences])
    if is_paired.sum() > 1:
        paired = np.ix_(is_paired, is_paired)
        influences = [influence for influence in mean_influences if influence is not None]
        covariance[paired], errors = _estimate_paired_errors(
            influences, signs[is_paired, None], uses_blocks
        )
        test_set_variances = _compute_difference_variances(covariance)
        test_set_variances[paired], test_set_degrees[paired], corrections[paired] = errors

    fold_count = max(results.folds.count if results.folds else 0 for results in all_results)
    fold_correction = compute_variance_correction(fold_count)
    test_set_variances *= fold_correction
    seeds = estimate_seed_variances(entries)
    # The two seed variances may be the same pooled estimate, so they count as one term.
    seed_variances = seeds.variances[:, None] + seeds.variances
    seed_degrees = np.minimum.outer(seeds.degrees_of_freedom, seeds.degrees_of_freedom)
    gap_variances = test_set_variances + seed_variances
    denominators = test_set_variances**2 / test_set_degrees + seed_variances**2 / seed_degrees
    degrees_of_freedom = safe_divide(gap_variances**2, denominators, _NORMAL_DEGREES_OF_FREEDOM)
    corrections = np.minimum(corrections, np.sqrt(test_set_variances))
    return EntryErrors(
        np.nan_to_num(covariance * fold_correction) + np.diag(seeds.variances),
        GapErrors(gap_variances, degrees_of_freedom, corrections),
        covariance,
        is_paired,
    )


def _estimate_paired_errors(
    influences: list[PairedInfluence], signs: FloatArray, uses_blocks: bool
) -> tuple[FloatArray, GapErrors]:
    """Return the covariance of the paired entries, and the test set's error of each gap.

    `uses_blocks` means that the influences are block sums. If all have fold sums, a gap's variance
    is at least its between-fold variance.
    """
    values = signs * np.array([influence.values for influence in influences])
    covariance = values @ values.T
    entry_corrections = [influence.continuity_correction for influence in influences]
    corrections = np.maximum.outer(entry_corrections, entry_corrections)
    variances = _compute_difference_variances(covariance)
    if uses_blocks:
        for index, block_sums in enumerate(values):
            variances[index], corrections[index] = estimate_block_error(
                block_sums - values, corrections[index]
            )
    if all(influence.fold_sums is not None for influence in influences):
        # Folds may differ more than their rows explain, where training is unstable.
        fold_sums = signs * np.array([influence.fold_sums for influence in influences])
        variances = np.maximum(variances, _compute_difference_variances(fold_sums @ fold_sums.T))
    degrees = [influence.degrees_of_freedom for influence in influences]
    return covariance, GapErrors(variances, np.minimum.outer(degrees, degrees), corrections)


def _compute_difference_variances(covariance: FloatArray) -> FloatArray:
    """Return the matrix of Var(X_i - X_j), given the covariance matrix of X."""
    diagonal = covariance.diagonal()
    variances: FloatArray = np.maximum(diagonal[:, None] + diagonal - 2 * covariance, 0)
    return variances
