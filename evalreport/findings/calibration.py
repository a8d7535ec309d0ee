"""Findings about the calibration of the probabilities."""

from functools import partial

import numpy as np

from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.results.calibration import Calibration
from evalreport.utils import formatting
from evalreport.utils.arrays import compute_dot_product

# Tuned: the smallest reported ECE, which is lowered to a fraction of a rare class's prevalence.
_MIN_ECE = 0.02
_MIN_ECE_PER_PREVALENCE = 0.2
_MIN_BIAS_SHARE = 0.6
"""The fraction of the ECE from which it is described as a shift of the mean (tuned)."""
_ADVICE = "Recalibrate it on held-out data, for example with temperature or Platt scaling."


def check_calibration(
    context: FindingContext, *, bins_top_class: bool, min_ece: float | None, tests_slope: bool
) -> str | None:
    """Report an ECE above its noise limit and `min_ece`, or else a slope that differs from 1.

    See make_calibration_rule for the parameters. The slope must differ significantly, and is
    reported only if `tests_slope`.
    """
    results = context.results
    calibration = results.calibration
    if calibration is None:
        return None
    ece = results.metric_values.values["ece"]
    mean_predicted = compute_dot_product(calibration.weight_shares, calibration.predicted)
    mean_observed = compute_dot_product(calibration.weight_shares, calibration.observed)
    is_top_class = bins_top_class and results.schema.pos_label_index is None
    if min_ece is None:
        min_ece = _MIN_ECE
        minority_share = min(mean_observed, 1 - mean_observed)
        if minority_share and not is_top_class:
            min_ece = min(_MIN_ECE, _MIN_ECE_PER_PREVALENCE * minority_share)
    if ece <= max(min_ece, calibration.noise_limit):
        return _describe_slope(calibration) if tests_slope else None

    detail = f"ECE {context.format_number(ece)}"
    if abs(mean_predicted - mean_observed) > _MIN_BIAS_SHARE * ece:
        return _describe_bias(mean_predicted, mean_observed, detail, is_top_class=is_top_class)
    center = 0 if is_top_class else 0.5
    overconfidence = compute_dot_product(
        calibration.weight_shares * np.sign(calibration.predicted - center),
        calibration.predicted - calibration.observed,
    )
    return _describe_confidence(detail, is_overconfident=overconfidence > 0)


def _describe_slope(calibration: Calibration) -> str | None:
    """Describe `calibration.notable_slope`, or return None if there is none."""
    slope = calibration.notable_slope
    if slope is None:
        return None
    detail = f"calibration slope {formatting.format_number(slope, 2)}"
    return _describe_confidence(detail, is_overconfident=slope < 1)


def _describe_confidence(detail: str, *, is_overconfident: bool) -> str:
    """Describe probabilities that are too extreme or too moderate."""
    direction = "overconfident" if is_overconfident else "underconfident"
    return f"The model is {direction} ({detail}). {_ADVICE}"


def _describe_bias(predicted: float, observed: float, detail: str, *, is_top_class: bool) -> str:
    """Describe a mean probability that differs from the observed frequency.

    If `is_top_class`, `predicted` is the mean confidence and `observed` is the accuracy.
    """
    predicted_text = formatting.format_percent(predicted)
    observed_text = formatting.format_percent(observed)
    if is_top_class:
        detail = f"mean confidence {predicted_text}, accuracy {observed_text}, {detail}"
        return _describe_confidence(detail, is_overconfident=predicted > observed)
    return (
        f"The predicted probabilities are too {'high' if predicted > observed else 'low'}: their "
        f"mean is {predicted_text} and the observed frequency is {observed_text} ({detail}). "
        "Class weights, resampling or a shift in prevalence cause this: recalibrate on "
        "held-out data."
    )


def make_calibration_rule(
    *, bins_top_class: bool = True, min_ece: float | None = None, tests_slope: bool = True
) -> FindingRule:
    """Build the "miscalibrated" rule.

    Parameters
    ----------
    bins_top_class : bool
        Whether the bins hold the top class's probability when there is no positive class.
    min_ece : float, optional
        The smallest ECE to report. The default depends on the prevalence.
    tests_slope : bool
        Whether to report the calibration slope when the ECE is small.
    """
    check = partial(
        check_calibration, bins_top_class=bins_top_class, min_ece=min_ece, tests_slope=tests_slope
    )
    return FindingRule("miscalibrated", check, rank=180)
