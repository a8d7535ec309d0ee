"""Equivalence margins, the verdict on one metric, and the detectable difference."""

import math
from statistics import NormalDist

from evalreport.metrics.catalog import MetricDescription
from evalreport.results.comparison import DEFAULT_MARGIN_FRACTION, POWER, MetricChange
from evalreport.stats.differences import DifferenceTest
from evalreport.utils.arrays import ALPHA, Z_CRITICAL


def compute_default_margin(
    baseline_value: float, description: MetricDescription, value_range: tuple[float, float]
) -> float:
    """Return the default equivalence margin, or 0 if the metric has no finite perfect value.

    It is `DEFAULT_MARGIN_FRACTION` of the distance from `baseline_value` to the perfect value.
    """
    perfect_value = description.target
    if perfect_value is None:
        perfect_value = value_range[1] if description.higher_is_better else value_range[0]
    distance = abs(perfect_value - baseline_value)
    return DEFAULT_MARGIN_FRACTION * distance if math.isfinite(distance) else 0.0


def decide_verdict(test: DifferenceTest, gain: float, margin: float) -> str:
    """Return "better", "worse", "equivalent" or "unclear" for one metric.

    "equivalent" takes precedence, and needs the interval within ±`margin`. "better" and "worse"
    need both a p-value below `ALPHA` and an absolute `gain` of at least `margin`.

    Parameters
    ----------
    test : DifferenceTest
        The scalar test of the metric's difference.
    gain : float
        The improvement over the baseline, which is positive if the candidate is better.
    margin : float
        The smallest difference that matters. A 95% interval within ±`margin` amounts to two
        one-sided tests at the 2.5% level.

    References
    ----------
    Schuirmann (1987), Journal of Pharmacokinetics and Biopharmaceutics 15(6), 657-680.
    """
    if -margin < test.low and test.high < margin:
        return "equivalent"
    if test.p_value < ALPHA and abs(gain) >= margin:
        return "better" if gain > 0 else "worse"
    return "unclear"


def compute_detectable_difference(change: MetricChange, margin: float) -> float | None:
    """Return the true difference that the test behind `change` finds with 80% power, or None.

    A measured difference is found if it exceeds both `margin` and the interval's half-width h. So
    the true one must be max(h, `margin`) + z(0.8) × SE, where SE = h / z(0.975).
    """
    if change.low is None or change.high is None:
        return None
    half_width = (change.high - change.low) / 2
    return float(max(half_width, margin) + NormalDist().inv_cdf(POWER) * half_width / Z_CRITICAL)
