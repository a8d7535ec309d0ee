"""The interface through which a task lists its sections, figures and wording."""

from typing import NamedTuple

from evalreport.results.examples import ErrorGroup
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.task import Task
from evalreport.utils import formatting
from evalreport.utils.types import Array, FloatArray


class ConfusionWording(NamedTuple):
    """The axis titles and the accessible description of the confusion matrix figure."""

    x_title: str
    y_title: str
    description: str


class PairedChangeWording(NamedTuple):
    """The phrases that precede the counts of improved and degraded units, and a final note."""

    improved: str
    degraded: str
    note: str = ""


class MistakeRows(NamedTuple):
    """The indices of the mispredicted rows of a record, with their true and predicted labels."""

    row_indices: Array
    true_labels: Array
    predicted_labels: Array
    scores: FloatArray | None = None
    """What the rows are sorted by, if that is not the confidence of the prediction."""


class ImageTable(NamedTuple):
    """The per-image metrics, with one entry for each (image, class) pair."""

    image_names: Array
    class_indices: Array
    values: dict[str, FloatArray]


class TaskPresentation(Task):
    """The part of a task that lists its sections, figures and wording.

    The defaults suit a task with one true and one predicted class per item. They are read only by
    the sections and figures that the task lists.
    """

    headline_note = ""
    """A sentence under the headline table, for a metric whose title does not define it."""
    section_names: tuple[str, ...]
    """The sections in order, as keys of `rendering.sections.registry.SECTIONS`."""
    figure_names: tuple[str, ...]
    """The figures in order, as keys of the registry in `plotting.registry`."""

    class_section_title = "Per-class metrics"
    class_sort_key = "f1"
    """The metric that the class table sorts by and plots, if there are predictions."""
    averages_note = ""
    """A sentence that the definition of the averages ends with."""
    confusion_wording = ConfusionWording(
        "Predicted class",
        "True class",
        "Confusion matrix, with true classes as rows and predicted classes as columns",
    )
    paired_change_wording = PairedChangeWording(
        "this model corrects the baseline's errors in", "makes new errors in"
    )
    constant_prediction_text = "each label's majority value"
    """What the constant predictor predicts, if that is not one class."""
    interval_method_text = ""
    """The method section's sentences on intervals, in place of those for class metrics."""
    paired_test_text = ""
    """The method section's sentence on paired tests, in place of that for class metrics."""
    shows_calibration_noise_limit = True
    """Whether to show the ECE that sampling alone can cause, which assumes independent items."""
    shows_classes_in_example_captions = False
    """Whether an example has classes that the title of its error group does not name."""

    def tabulates_confusion(self, schema: InputSchema) -> bool:
        """Return whether the confusion cells are a table of items by true and predicted class."""
        return schema.has_predictions

    def list_mistakes(self, record: Batch, labels: Array) -> MistakeRows | None:
        """Return the mispredicted rows of `record`, or None if units are not right or wrong.

        `labels` is an object array of the label of each class index, then None for "no answer".
        """
        return None

    def tabulate_images(self, images: Batch, schema: InputSchema) -> ImageTable | None:
        """Return the per-image metrics of `images`, or None if the units are not images."""
        return None

    def list_size_facts(self, schema: InputSchema, support: FloatArray) -> list[str]:
        """Return phrases on the size of the data, to follow the number of units."""
        return []

    def describe_confusion_matrix(self, class_count: int) -> str:
        """Return the sentence above the confusion matrix, or "" if it needs none."""
        return "The most frequently confused classes." if class_count > 25 else ""

    def get_heatmap_maximum(self, proportions: FloatArray) -> float:
        """Return the proportion of a class's support that gets the heatmap's darkest colour."""
        return 1

    def get_confused_pair_headers(self) -> list[str]:
        """Return the five column headers of the table of most confused pairs."""
        count_header = f"{self.item_noun.capitalize()}s"
        return ["True class", "Predicted class", count_header, "% of true class", "% of all errors"]

    def count_reference_errors(self, false_negatives: FloatArray, class_index: int) -> float:
        """Return the error count that a confused pair with true class `class_index` is part of."""
        return float(false_negatives.sum())

    def describe_error_group(self, group: ErrorGroup, schema: InputSchema) -> str:
        """Return the title of the examples that share a true and a predicted class."""
        true_name = formatting.format_quoted(schema.class_names[group.truth])
        if group.predicted >= schema.n_classes:
            return f"True {true_name}, no answer"
        predicted_name = formatting.format_quoted(schema.class_names[group.predicted])
        return f"True {true_name}, predicted {predicted_name}"

    def plots_top_class_confidence(self, schema: InputSchema) -> bool:
        """Return whether the reliability diagram bins the probability of the predicted class."""
        return schema.pos_label_index is None


def get_task_presentation(task: Task) -> TaskPresentation:
    """Return `task` as a `TaskPresentation`, which every task is."""
    assert isinstance(task, TaskPresentation)
    return task
