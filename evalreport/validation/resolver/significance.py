"""Statistical tests of whether a candidate score format predicts the true classes."""

from itertools import combinations

import numpy as np

from evalreport.utils.types import Array

# The one-sided normal quantile at 5%.
_CRITICAL_Z = 1.645
# Tuned: the fraction of a least-squares fit's gain over chance that a trained model's votes reach.
_MIN_RELATIVE_GAIN = 0.9
# Tuned: a trained column's minimum separation of its pair, relative to the best column's.
_MIN_RELATIVE_SEPARATION = 0.6
_MIN_CLASS_SIZE = 2


def is_better_than_chance(true_codes: Array, predicted_codes: Array) -> bool:
    """Test at 5% that Cohen's kappa exceeds 0, with its variance under independence."""
    class_count = int(max(true_codes.max(), predicted_codes.max())) + 1
    true_frequencies, predicted_frequencies = (
        np.bincount(codes, minlength=class_count) / len(codes)
        for codes in (true_codes, predicted_codes)
    )
    products = true_frequencies * predicted_frequencies
    chance_accuracy = products.sum()
    variance = (
        chance_accuracy + chance_accuracy**2 - products @ (true_frequencies + predicted_frequencies)
    ) / len(true_codes)
    excess = np.mean(true_codes == predicted_codes) - chance_accuracy
    return bool(variance > 1e-15 and excess > _CRITICAL_Z * np.sqrt(variance))


def are_pairwise_classifiers(scores: Array, true_codes: Array, votes: Array) -> bool:
    """Return whether each column behaves as a classifier that was trained on its pair of classes.

    An untrained network's logits depend on the class too, so their votes can be better than chance
    by accident. A trained column also separates its own pair, and its zero is a good threshold.

    Parameters
    ----------
    scores : shape (rows, pairs)
        In the order of `itertools.combinations`, and positive for the first class of the pair.
    true_codes : shape (rows,)
        Column indices of `votes`.
    votes : shape (rows, classes)
    """
    scores = np.nan_to_num(scores.astype(np.float64), neginf=-1e6).clip(-1e6, 1e6)
    indicators = true_codes[:, None] == np.arange(votes.shape[1])
    class_sizes = indicators.sum(axis=0)
    for column, (first, second) in enumerate(combinations(range(votes.shape[1]), 2)):
        if min(class_sizes[first], class_sizes[second]) < _MIN_CLASS_SIZE:
            continue
        first_scores, second_scores = scores[indicators[:, first]], scores[indicators[:, second]]
        mean_differences = first_scores.mean(axis=0) - second_scores.mean(axis=0)
        separations = mean_differences / np.sqrt(
            first_scores.var(axis=0) + second_scores.var(axis=0) + 1e-12
        )
        if separations[column] < _MIN_RELATIVE_SEPARATION * np.abs(separations).max():
            return False
    design = np.column_stack([np.ones(len(scores)), scores])
    fitted = design @ np.linalg.lstsq(design, indicators, rcond=None)[0]
    chance_accuracy = np.square(class_sizes / len(scores)).sum()
    vote_gain, fitted_gain = (
        np.mean(class_scores.argmax(axis=1) == true_codes) - chance_accuracy
        for class_scores in (votes, fitted)
    )
    return bool(vote_gain >= _MIN_RELATIVE_GAIN * fitted_gain)
