"""How classification lists its sections, figures and wording."""

import numpy as np

from evalreport.results.task_presentation import MistakeRows, TaskPresentation
from evalreport.schema.batch import Batch
from evalreport.utils.types import Array


class ClassificationPresentation(TaskPresentation):
    """The `TaskPresentation` of classification."""

    section_names = (
        "first_screen",
        "confusion_matrix",
        "curves",
        "baseline",
        "folds",
        "weak_spots",
        "examples",
        "classes",
        "slices",
        "fairness",
        "calibration",
        "mistakes",
        "method",
    )
    figure_names = ("confusion_matrix", "roc", "pr", "decision", "gains", "calibration", "months")

    def list_mistakes(self, record: Batch, labels: Array) -> MistakeRows:
        """Return the rows whose predicted class is not the true class."""
        pairs = record.class_pairs
        row_indices = np.flatnonzero(pairs.truth != pairs.predicted)
        return MistakeRows(
            row_indices, labels[pairs.truth[row_indices]], labels[pairs.predicted[row_indices]]
        )
