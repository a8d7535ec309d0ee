"""How regression lists its sections, figures and wording."""

import numpy as np

from evalreport.results.task_presentation import MistakeRows, PairedChangeWording, TaskPresentation
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.types import Array


class RegressionPresentation(TaskPresentation):
    """The `TaskPresentation` of regression."""

    section_names = (
        "first_screen",
        "residuals",
        "baseline",
        "folds",
        "weak_spots",
        "slices",
        "largest_errors",
        "method",
    )
    figure_names = ("prediction_error", "residuals", "error_distribution", "months")
    paired_change_wording = PairedChangeWording("the absolute error fell in", "rose in")
    constant_prediction_text = (
        "the mean of y for RMSE, R² and mean error; its median for MAE; and its median weighted by "
        "1/|y| for MAPE"
    )
    interval_method_text = (
        "They are t intervals with the linearized variance over rows, or over groups if there are "
        "any, widened by the effect of one additional extreme row. The median has Woodruff's "
        "interval. They do not cover rare errors that are far larger than any in this test set."
    )
    paired_test_text = "Paired: a t test on each row's influence on the difference."

    def tabulates_confusion(self, schema: InputSchema) -> bool:
        """Return False, since numbers have no confusion matrix."""
        return False

    def list_mistakes(self, record: Batch, labels: Array) -> MistakeRows:
        """Return the rows whose error is not 0, with the absolute error as their score."""
        pairs = record.numeric_pairs
        errors = pairs.compute_errors()
        rows = np.flatnonzero(errors)
        return MistakeRows(rows, pairs.truth[rows], pairs.predicted[rows], np.abs(errors[rows]))
