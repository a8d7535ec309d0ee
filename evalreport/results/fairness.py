"""The rates of each group of a sensitive feature. The gaps are among the metric values."""

from dataclasses import dataclass

from evalreport.utils.types import FloatArray

MIN_JUDGED_UNITS = 30
"""By convention, a rate with fewer units in its denominator is too uncertain to judge."""
CALIBRATION_ERROR = "calibration_error"
"""The key of the mean predicted probability minus the prevalence."""


@dataclass(frozen=True)
class SensitiveFeature:
    """The groups of one column of `sensitive_features`, in display order."""

    name: str
    group_names: tuple[str, ...]
    """Empty if every value is withheld as a possible identifier."""
    row_counts: FloatArray
    rates: dict[str, FloatArray]
    """By rate: the values, lower bounds and upper bounds, of shape (3, n_groups)."""
    unit_counts: dict[str, FloatArray]
    """By rate: the effective number of rows, or of clusters, in each group's denominator."""
    pooled_value_count: int = 0
    """The number of values that are not shown separately. The gaps still compare each."""
