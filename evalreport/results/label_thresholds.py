"""The threshold that maximizes each label's F1 in a multilabel task."""

from dataclasses import dataclass

from evalreport.utils.types import FloatArray, IntArray


@dataclass(frozen=True)
class LabelThresholds:
    """Each array has one element for each label that has a positive row."""

    label_indices: IntArray
    thresholds: FloatArray
    tp: FloatArray
    fp: FloatArray
    fn: FloatArray

    def compute_rates(self) -> dict[str, FloatArray]:
        """Return the precision, recall and F1 at each label's threshold, by key."""
        tp, fp, fn = self.tp, self.fp, self.fn
        return {
            "precision": tp / (tp + fp),
            "recall": tp / (tp + fn),
            "f1": 2 * tp / (2 * tp + fp + fn),
        }
