"""The significance test for preferring an unconventional interpretation of the input."""

import numpy as np

from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array

# The one-sided normal quantile at a significance level of 0.001.
_CRITICAL_Z = 3.1
# Tuned, in macro recall. A constant or untrained model can match sorted data by accident over many
# consecutive rows, but not by this margin across all classes.
_MIN_RECALL_GAIN = 0.1


def compute_advantage_z_score(
    alternative_correct: Array, default_correct: Array, row_counts: Array | None = None
) -> float:
    """Return McNemar's z statistic, (wins - losses) / sqrt(wins + losses).

    Parameters
    ----------
    alternative_correct, default_correct : bool array of shape (n_rows,)
        The rows that each interpretation gets right. A win is a row where only the alternative is
        correct, and a loss is the reverse.
    row_counts : array of shape (n_rows,), optional
        The number of times that each row occurs.
    """
    wins, losses = (
        float(np.sum(mask if row_counts is None else mask * row_counts))
        for mask in (alternative_correct & ~default_correct, default_correct & ~alternative_correct)
    )
    return float((wins - losses) / np.sqrt(max(wins + losses, 1)))


def is_significantly_better(
    alternative_correct: Array, default_correct: Array, row_counts: Array | None = None
) -> bool:
    """Return whether the alternative is more often correct, by a one-sided McNemar test."""
    return compute_advantage_z_score(alternative_correct, default_correct, row_counts) > _CRITICAL_Z


def is_more_accurate(
    alternative_correct: Array,
    default_correct: Array,
    class_codes: Array,
    row_counts: Array | None = None,
) -> bool:
    """Return whether the alternative is significantly better and has a higher macro recall.

    Its macro recall over `class_codes` must exceed both the default's and chance by
    `_MIN_RECALL_GAIN`. See `compute_advantage_z_score` for the other parameters.
    """
    class_count = int(class_codes.max()) + 1
    class_sizes = sum_by_group(class_codes, row_counts, class_count)
    is_present = class_sizes > 0
    alternative_recall, default_recall = (
        np.mean(
            sum_by_group(
                class_codes,
                is_correct if row_counts is None else is_correct * row_counts,
                class_count,
            )[is_present]
            / class_sizes[is_present]
        )
        for is_correct in (alternative_correct, default_correct)
    )
    chance_recall = 1 / np.count_nonzero(is_present)
    has_margin = alternative_recall > max(default_recall, chance_recall) + _MIN_RECALL_GAIN
    return bool(has_margin) and is_significantly_better(
        alternative_correct, default_correct, row_counts
    )
