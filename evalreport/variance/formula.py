"""Count metrics as functions of sums over the classes.

In this form, leaving out one unit changes only the terms of the classes that it touches, so one
formula gives both the value and its jackknife.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array, FloatArray

Average = Literal["macro", "micro", "weighted"]


@dataclass(frozen=True)
class Formula:
    """A metric as `combine` of the sums of `terms` over the classes."""

    terms: Callable[[ConfusionCounts], tuple[Array, ...]]
    combine: Callable[..., FloatArray] = safe_divide
    """Takes the sum of each term, and returns NaN where the metric is undefined."""
    average: Average | None = None
    """How it weights the classes, which determines the pseudo-observations."""
    is_proportion: bool = False
    """Whether it is a binomial proportion of the items."""

    def evaluate(self, confusion_counts: ConfusionCounts) -> float:
        """Return the metric's value on `confusion_counts`."""
        return float(self.combine(*[term.sum() for term in self.terms(confusion_counts)]))


@dataclass(frozen=True, eq=False)
class Ratio:
    """A per-class rate, such as precision."""

    get_terms: Callable[[ConfusionCounts], tuple[FloatArray, FloatArray]]
    """The numerator and the denominator. Both are linear in the confusion counts."""
    max_row_increment: int = 1
    """The maximum that one row adds to the numerator."""

    def evaluate(
        self, confusion_counts: ConfusionCounts, otherwise: float = float("nan")
    ) -> FloatArray:
        """Return each class's rate, or `otherwise` where its denominator is 0."""
        return safe_divide(*self.get_terms(confusion_counts), otherwise)

    def build_average(self, average: Average) -> Formula:
        """Return the formula of this rate's `average`, in which an undefined rate counts as 0.

        Classes that are not `is_present` are excluded.
        """

        def compute_terms(confusion_counts: ConfusionCounts) -> tuple[Array, ...]:
            """Return each class's terms of the average's numerator and denominator."""
            if average == "micro":
                # The unmasked arrays let the jackknife reuse sums between formulas.
                parts = self.get_terms(confusion_counts)
                return (
                    parts
                    if confusion_counts.is_present.all()
                    else tuple(part * confusion_counts.is_present for part in parts)
                )
            class_weights = confusion_counts.average_mask
            if average == "weighted":
                support, is_present = confusion_counts.support, confusion_counts.is_present
                class_weights = support if is_present.all() else support * is_present
            return self.evaluate(confusion_counts, 0) * class_weights, class_weights

        combine = partial(safe_divide, default=0) if average == "micro" else safe_divide
        return Formula(compute_terms, combine, average)
