"""The search targets for systematic errors: subsets whose mean error differs from the rest's."""

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.diagnostics.search_targets import Contrast, SearchTarget, compute_mean_contrast
from evalreport.uncertainty.excess_loss import StratifiedLosses
from evalreport.utils.arrays import compute_dot_product
from evalreport.utils.types import Array

# Tuned: the least gap to report, in standard deviations of all
# errors, and in standard errors from that pooled deviation.
_MIN_STANDARDIZED_GAP = 0.15
_MIN_POOLED_Z = 3.5
# Tuned: a side is unbiased if its mean error is within this many standard errors of 0.
_MAX_UNBIASED_Z = 3


def build_bias_targets(rows: RowData) -> list[SearchTarget]:
    """Return the targets of predictions that are too high, and of those that are too low.

    The search takes a subset's variance from its own errors, so that a noisy subset does not pass
    for a biased one. With skewed errors that variance can be far too small, so a subset must also
    be significant with the variance of all errors. Return no target if all errors are equal up to
    rounding.
    """
    record = rows.record
    errors, weights = record.numeric_pairs.compute_errors(), rows.weights
    strata = np.zeros(len(errors), dtype=np.intp)
    overestimates, underestimates = (
        StratifiedLosses(values, strata, record.weights, record.groups, are_changes=True)
        for values in (errors, -errors)
    )
    deviation = np.sqrt(np.average(overestimates.residuals**2, weights=weights))
    # Errors that are equal but for rounding have no structure to find.
    if deviation <= 1e-12 * np.abs(record.numeric_pairs.truth).max():
        return []

    def compute_contrast(subset: Array) -> Contrast | None:
        """Return the mean errors inside and outside `subset`, if they differ enough.

        Return None unless the gap exceeds both `_MIN_STANDARDIZED_GAP` standard deviations and
        `_MIN_POOLED_Z` standard errors.
        """
        contrast = compute_mean_contrast(errors, weights, subset)
        subset_weight = weights[subset].sum()
        complement_share = 1 - subset_weight / rows.weight_sum
        relative_variance = rows.squared_weights[subset].sum() / subset_weight**2
        relative_variance *= overestimates.compute_design_effect(subset)
        gap = abs(contrast.value - contrast.complement_value) / deviation
        is_significant = gap**2 * complement_share > _MIN_POOLED_Z**2 * relative_variance
        return contrast if is_significant and gap > _MIN_STANDARDIZED_GAP else None

    def is_reference(subset: Array) -> bool:
        """Return whether `subset` is the only unbiased side, or else the larger one.

        The sides are `subset` and its complement. If both or neither are unbiased, the result is
        whether `subset` has more than half of the weight.
        """
        inside = np.zeros(len(errors))
        inside[subset] = weights[subset]
        is_unbiased, is_complement_unbiased = (
            compute_dot_product(side, errors) ** 2
            < _MAX_UNBIASED_Z**2 * compute_dot_product(side**2, errors**2)
            for side in (inside, weights - inside)
        )
        if is_unbiased != is_complement_unbiased:
            return is_unbiased
        return bool(inside.sum() > rows.weight_sum / 2)

    return [
        SearchTarget(
            "mean_error",
            "the mean error",
            losses,
            compute_contrast,
            kind="systematic",
            is_reference=is_reference,
        )
        for losses in (overestimates, underestimates)
    ]
