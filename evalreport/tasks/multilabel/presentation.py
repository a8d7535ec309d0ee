"""How multilabel lists its sections, figures and wording."""

from itertools import pairwise

import numpy as np

from evalreport.aggregation.unit_counts import get_row_indices
from evalreport.results.examples import ErrorGroup
from evalreport.results.task_presentation import (
    ConfusionWording,
    MistakeRows,
    TaskPresentation,
)
from evalreport.schema.batch import FALSE_NEGATIVE, TRUE_POSITIVE, Batch, LabelSets
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import formatting
from evalreport.utils.types import Array, FloatArray


class MultilabelPresentation(TaskPresentation):
    """The `TaskPresentation` of multilabel."""

    section_names = (
        "first_screen",
        "confusion_matrix",
        "curves",
        "baseline",
        "folds",
        "weak_spots",
        "examples",
        "classes",
        "label_thresholds",
        "slices",
        "calibration",
        "mistakes",
        "method",
    )
    figure_names = ("confusion_matrix", "roc", "pr", "decision", "calibration", "months")

    class_section_title = "Per-label metrics"
    confusion_wording = ConfusionWording(
        "False positive label",
        "False negative label",
        "Heatmap of false negative labels against false positive labels",
    )
    paired_change_wording = TaskPresentation.paired_change_wording._replace(
        note="A row is correct only if all its labels are."
    )
    shows_classes_in_example_captions = True

    def describe_confusion_matrix(self, class_count: int) -> str:
        """Return a sentence that defines a confusion between two labels."""
        return (
            "Each cell counts the rows in which one label is a false negative and another is a "
            "false positive."
        )

    def get_heatmap_maximum(self, proportions: FloatArray) -> float:
        """Return the largest proportion, at least 0.01, since no diagonal sets the scale."""
        return max(float(proportions.max()), 0.01)

    def get_confused_pair_headers(self) -> list[str]:
        """Return the headers for pairs of a false negative and a false positive label."""
        return ["FN label", "FP label", "Rows", "% of its support", "% of its FN"]

    def count_reference_errors(self, false_negatives: FloatArray, class_index: int) -> float:
        """Return the false negatives of the label `class_index`."""
        return float(false_negatives[class_index])

    def describe_error_group(self, group: ErrorGroup, schema: InputSchema) -> str:
        """Name the false negative and the false positive label, omitting a negative index."""
        errors = (group.truth, "false negative"), (group.predicted, "false positive")
        return ", ".join(
            f"{formatting.format_quoted(schema.class_names[class_index])} is a {error}"
            for class_index, error in errors
            if class_index >= 0
        )

    def plots_top_class_confidence(self, schema: InputSchema) -> bool:
        """Return False: the probabilities of all labels are pooled."""
        return False

    def tabulates_confusion(self, schema: InputSchema) -> bool:
        """Return False, because a row can contribute to any number of confusion cells."""
        return False

    def list_mistakes(self, record: Batch, labels: Array) -> MistakeRows:
        """Return the rows with a false positive or false negative, with tuples of labels."""
        outcomes = record.outcomes
        assert isinstance(outcomes, LabelSets)
        row_indices = np.unique(get_row_indices(outcomes)[outcomes.table.data != TRUE_POSITIVE])
        table = outcomes.table[row_indices]

        def collect_labels(is_selected: Array) -> Array:
            """Return a tuple for each row, of the labels of its selected entries in `table`."""
            label_tuples = np.empty(len(row_indices), dtype=object)
            for index, (start, stop) in enumerate(pairwise(table.indptr)):
                label_tuples[index] = tuple(
                    labels[table.indices[start:stop][is_selected[start:stop]]]
                )
            return label_tuples

        # An outcome code is 2 × true + predicted.
        is_true = table.data >= FALSE_NEGATIVE
        is_predicted = table.data % 2 == 1
        return MistakeRows(row_indices, collect_labels(is_true), collect_labels(is_predicted))
