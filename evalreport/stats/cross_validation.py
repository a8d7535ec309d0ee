"""Corrects variances for the overlap between the training sets of cross-validation folds."""

import numpy as np
import pandas as pd

from evalreport.utils.types import Array, FloatArray


def compute_variance_correction(fold_count: int) -> float:
    """Return the factor 1 + k × n_test / n_train by which k-fold variance is inflated.

    For k = `fold_count`, that is 1 + k / (k - 1), or 1 for a single fold.

    References
    ----------
    Nadeau and Bengio (2003), Machine Learning 52(3), 239-281.
    """
    return 1 + fold_count / (fold_count - 1) if fold_count > 1 else 1.0


def assign_units_to_folds(folds: Array, groups: Array | None) -> Array:
    """Return the fold index, counted from 0, of each row or, given `groups`, of each group.

    A group that spans folds is assigned to that of its last row. With repeated splits, only the
    folds of the last repeat therefore remain.
    """
    codes = pd.factorize(folds)[0]
    if groups is None:
        return codes
    fold_by_group = np.zeros(int(groups.max()) + 1, dtype=np.intp)
    fold_by_group[groups] = codes
    return pd.factorize(fold_by_group)[0]


def sum_by_fold(deltas: FloatArray, fold_indices: Array) -> FloatArray:
    """Return each fold's sum of the centered per-unit `deltas`.

    The sums are scaled by √(k / (k - 1)) for k folds, so that their squares add up to a variance.
    """
    fold_count = int(fold_indices.max()) + 1
    sums: FloatArray = np.bincount(fold_indices, deltas - deltas.mean(), fold_count).astype(
        np.float64
    )
    return sums * float(np.sqrt(fold_count / max(fold_count - 1, 1)))
