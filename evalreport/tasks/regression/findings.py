"""Findings about the errors of a regression model."""

import math

from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.utils import formatting

# Tuned: on this many rows, an RMSE below this fraction of the target's spread suggests leakage.
_MIN_LEAKAGE_ROWS = 30
_MAX_LEAKAGE_ERROR_RATIO = 1e-3
# Tuned: the R² that is negligible.
_MAX_NEGLIGIBLE_R_SQUARED = 0.1
# Tuned: the least bias to report, as the near bound of its interval over the RMSE.
_MIN_BIAS_RATIO = 0.1
# Tuned: the share of the squared error that the largest errors must have, and on how many rows.
_MIN_DOMINANT_SHARE = 0.5
_MIN_ROWS_PER_OUTLIER = 100


def check_leakage(context: FindingContext) -> str | None:
    """Report an RMSE of at most 0.1% of the target's standard deviation, on 30 or more rows."""
    results = context.results
    r_squared = results.metric_values.values.get("r2", 0)
    if results.unit_count < _MIN_LEAKAGE_ROWS or 1 - r_squared > _MAX_LEAKAGE_ERROR_RATIO**2:
        return None
    rows = formatting.format_quantity(results.unit_count, "row")
    return (
        f"The RMSE on {rows} is under {_MAX_LEAKAGE_ERROR_RATIO:.1%} of the target's standard "
        "deviation, which suggests leakage. Check for features derived from the target, and for "
        "test data in the training set."
    )


def check_constant_predictor_margin(context: FindingContext) -> str | None:
    """Report a model whose RMSE is not significantly better than that of predicting the mean.

    Return None if R² has no interval, or if it is positive with an upper bound above 0.1. Also
    return None if the primary metric is MAE, MAPE or the median absolute error, and is
    significantly better than its constant predictor's.
    """
    results = context.results
    values, constants = results.metric_values.values, results.headline.constant_predictor_values
    interval = results.get_interval("r2")
    if interval is None or interval[0] > 0:
        return None
    if values["r2"] > 0 and interval[1] > _MAX_NEGLIGIBLE_R_SQUARED:
        return None  # The sample is too small to tell.
    key = results.primary_metric
    if key in ("mae", "mape", "median_absolute_error") and key in constants:
        # A model that is fitted for one of these can lose in RMSE to a few outliers.
        primary_interval = results.get_interval(key)
        if primary_interval and primary_interval[1] < constants[key]:
            return None
    return (
        f"RMSE is {context.format_number(values['rmse'])}, "
        f"{'not significantly' if values['r2'] > 0 else 'no'} better than the "
        f"{context.format_number(constants['rmse'])} of predicting the mean. Check that the "
        "predictions align with y, and that both are on the same scale."
    )


def check_bias(context: FindingContext) -> str | None:
    """Report a mean error that is significantly more than a tenth of the RMSE."""
    results = context.results
    values, interval = results.metric_values.values, results.get_interval("mean_error")
    if interval is None or max(interval[0], -interval[1]) <= _MIN_BIAS_RATIO * values["rmse"]:
        return None
    bias = values["mean_error"]
    corrected_rmse = math.sqrt(max(values["rmse"] ** 2 - bias**2, 0))
    return (
        f"The predictions are too {'high' if bias > 0 else 'low'} by "
        f"{context.format_number(abs(bias))} on average. Removing that bias would lower RMSE from "
        f"{context.format_number(values['rmse'])} to {context.format_number(corrected_rmse)}."
    )


def check_dominant_errors(context: FindingContext) -> str | None:
    """Report that at most 1% of the rows hold half of the squared error.

    Only the stored largest errors are counted. Return None for weighted rows.
    """
    results = context.results
    if results.residuals is None or results.schema.is_weighted:
        return None
    total = results.metric_values.values["rmse"] ** 2 * results.unit_count
    max_row_count = results.unit_count // _MIN_ROWS_PER_OUTLIER
    share = 0.0
    for row_count, row in enumerate(results.residuals.largest_errors[:max_row_count], 1):
        share += (row.predicted - row.truth) ** 2 / (total or math.inf)
        if share >= _MIN_DOMINANT_SHARE:
            subject = "error accounts" if row_count == 1 else f"{row_count} errors account"
            return (
                f"The largest {subject} for {formatting.format_percent(min(share, 1))} of the "
                "squared error, so RMSE and R² are unstable. Check for outliers, or compare models "
                "by MAE."
            )
    return None


RULES = (
    FindingRule("no_better_than_trivial", check_constant_predictor_margin, rank=80),
    FindingRule("too_perfect", check_leakage, rank=90),
    FindingRule("biased_predictions", check_bias, rank=100, suppressed_by=("too_perfect",)),
    FindingRule(
        "dominant_errors",
        check_dominant_errors,
        rank=160,
        severity="info",
        suppressed_by=("too_perfect",),
    ),
)
