"""Corrects the value of the best of several models for its selection on the same rows."""

import numpy as np

from evalreport.stats.inference import draw_normal_samples
from evalreport.utils.types import FloatArray

_DRAW_COUNT = 2000


def estimate_selection_bias(values: FloatArray, covariance: FloatArray) -> float:
    """Return by how much the largest of `values` exceeds its model's expected value on new rows.

    Bootstrap bias correction selects the best model on each bootstrap sample, and averages the
    value of that model on the rows that the sample omits. This is its normal limit, which needs
    no rows. If a sample moves the values by e ~ N(0, `covariance`), the omitted rows move them
    by -e in expectation. So the corrected value is the mean of (values - e)[argmax(values + e)].

    References
    ----------
    Tsamardinos, Greasidou and Borboudakis (2018), Machine Learning 107(12), 1895-1922.
    """
    best = values.argmax()
    draws = draw_normal_samples(covariance, _DRAW_COUNT)
    # The best model's own draw has mean 0, so subtracting it only removes simulation noise.
    draws -= draws[best].copy()
    selected = (values[:, None] + draws).argmax(axis=0)
    return float(np.mean(values[best] - values[selected] + draws[selected, np.arange(_DRAW_COUNT)]))
