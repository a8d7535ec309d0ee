"""ROC and precision-recall curves, and operating points."""

from dataclasses import dataclass

from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import FloatArray


@dataclass(frozen=True)
class Curve:
    """The counts of rows with a score at or above each threshold, by decreasing threshold."""

    threshold: FloatArray
    tp: FloatArray
    fp: FloatArray

    def compute_tpr(self) -> FloatArray:
        """Return the true positive rate (recall) at each threshold."""
        return safe_divide(self.tp, self.tp[-1])

    def compute_fpr(self) -> FloatArray:
        """Return the false positive rate at each threshold."""
        return safe_divide(self.fp, self.fp[-1])

    def compute_precision(self) -> FloatArray:
        """Return the precision at each threshold, or 1 where nothing is predicted positive."""
        return safe_divide(self.tp, self.tp + self.fp, 1)

    def has_negatives(self) -> bool:
        """Return whether any row is negative, which the ROC curve requires."""
        return bool(self.fp[-1] > 0)


@dataclass(frozen=True)
class Curves:
    """The one-vs-rest curves and their micro-average."""

    by_class: dict[int, Curve]
    """By class index, for the classes that have scores and occur in `y`."""
    micro_average: Curve | None


@dataclass(frozen=True)
class OperatingPoints:
    """The counts at increasing thresholds, each equal to those of `evaluate(threshold=...)`."""

    thresholds: FloatArray
    tp: FloatArray
    fp: FloatArray
    index_by_objective: dict[str, int]
    """The index of the best threshold for each objective, such as "Best F1"."""
    initial_index: int
    """The index of the threshold that best matches the reported predictions."""
    costs: FloatArray | None = None
    """The mean cost per row at each threshold."""
    all_negative_cost: float | None = None
    """The mean cost of predicting all negative. The first threshold predicts all positive."""
