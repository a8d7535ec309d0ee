"""The reliability curve, with the calibration slope and intercept."""

from typing import Any

from evalreport.results.report import Results
from evalreport.utils import formatting
from evalreport.utils.arrays import Z_CRITICAL


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the formatted slope and intercept, with their intervals."""
    calibration = results.calibration
    formatted_fits = {}
    fits = (
        {"slope": calibration.fitted_slope, "intercept": calibration.fitted_intercept}
        if calibration
        else {}
    )
    for name, fit in fits.items():
        key = f"calibration_{name}"
        if fit is not None:
            interval = results.get_interval(key) or (
                fit.value - Z_CRITICAL * fit.standard_error,
                fit.value + Z_CRITICAL * fit.standard_error,
            )
            value = results.metric_values.values.get(key, fit.value)
            estimate, bounds = formatting.format_estimate(value, *interval, digits=2)
            formatted_fits[name] = f"{estimate} (95% interval {bounds})"
    return {"fits": formatted_fits}
