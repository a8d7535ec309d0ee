"""How token classification lists its sections, figures and wording."""

import numpy as np

from evalreport.results.task_presentation import MistakeRows, PairedChangeWording, TaskPresentation
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.tasks.token_classification.metrics import decode_tags
from evalreport.tasks.token_classification.sentence_scores import get_sentences
from evalreport.utils import formatting
from evalreport.utils.types import Array, FloatArray


class TokenPresentation(TaskPresentation):
    """The `TaskPresentation` of token classification."""

    section_names = (
        "first_screen",
        "entities",
        "confusion_matrix",
        "curves",
        "baseline",
        "folds",
        "weak_spots",
        "classes",
        "slices",
        "calibration",
        "method",
    )
    figure_names = ("confusion_matrix", "roc", "pr", "calibration", "months")

    class_section_title = "Token-level metrics by tag"
    paired_change_wording = PairedChangeWording(
        "the score rose in",
        "fell in",
        "A sentence's score is its entity F1 or, without BIO tags, its token accuracy.",
    )
    shows_calibration_noise_limit = False

    def list_size_facts(self, schema: InputSchema, support: FloatArray) -> list[str]:
        """Return the number of labeled tokens, unless `support` is a sum of weights."""
        return [] if schema.is_weighted else [formatting.format_quantity(support.sum(), "token")]

    def list_mistakes(self, record: Batch, labels: Array) -> MistakeRows:
        """Return the sentences that have a wrong tag, with lists of their tags."""
        sentences = get_sentences(record)
        is_wrong = sentences.truth.values != sentences.predicted.values
        row_indices = np.flatnonzero(sentences.truth.filter_values(is_wrong).lengths)
        wrong = sentences.select_rows(row_indices)
        return MistakeRows(
            row_indices, decode_tags(wrong.truth, labels), decode_tags(wrong.predicted, labels)
        )
