"""The confidence intervals of a report."""

import math
from dataclasses import dataclass, field

from evalreport.metrics.catalog import ClassMetricKey
from evalreport.utils.types import FloatArray

Interval = tuple[float, float]


@dataclass(frozen=True)
class Uncertainty:
    """The confidence intervals of the overall and the per-class metrics."""

    intervals: dict[str, Interval]
    missing_reasons: dict[str, str]
    """By metric key, the reason that a metric has no interval."""
    by_class: dict[str, FloatArray]
    """By column of the per-class table, the lower and upper bounds, of shape (2, class_count)."""
    standard_errors: dict[str, float]
    """Format version 1 had standard errors in place of some intervals, to compare models by."""
    class_missing_reasons: dict[str, str] = field(default_factory=dict)
    """For each column, why a class may have no interval."""

    def get_class_interval(self, class_key: ClassMetricKey) -> Interval | None:
        """Return the interval of one per-class metric, or None if it has none."""
        if class_key.column not in self.by_class:
            return None
        low, high = self.by_class[class_key.column][:, class_key.class_index].tolist()
        return None if math.isnan(low) else (low, high)
