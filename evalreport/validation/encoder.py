"""The interface through which a task validates and encodes input."""

from abc import abstractmethod
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from evalreport.schema.batch import Batch, Outcomes
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.schema.task import Task
from evalreport.utils.errors import InputError, mark_argument, mark_choice
from evalreport.utils.types import Label
from evalreport.validation.label_encoding import check_label_encoding
from evalreport.validation.raw_rows import RawRows

InputSource = Literal[
    "confusion_matrix",
    "chunked_table",
    "multilabel_table",
    "spark",
    "buffered_arrays",
    "logged_rows",
    "sequence_table",
]
"""The input paths besides `TaskEncoder.encode`, which every task supports."""

ScoreLayout = Literal["confidence", "one_vs_one"]
"""The layouts of scores other than one column per class."""


class ModelOutputs(NamedTuple):
    """The ground truth and the model's outputs, unwrapped but not yet validated."""

    y: Any
    y_pred: Any
    scores: Any


class EncodedRows(NamedTuple):
    """The result of `TaskEncoder.encode`."""

    schema: InputSchema
    batch: Batch
    row_count: int
    """The number of input rows or images, including the ignored ones."""
    raw_rows: RawRows | None
    """The labeled rows or pixels before encoding, if a stream has to sample and validate them."""


class TaskEncoder(Task):
    """The part of a task that validates and encodes input."""

    outcomes_type: type[Outcomes]
    """The class of `Batch.outcomes`, which also decodes them from stored predictions."""
    input_sources: frozenset[InputSource] = frozenset()
    """The additional input paths that the task supports."""
    decision_options: frozenset[str] = frozenset()
    """The supported options among `costs`, `prevalence` and `ordinal`."""
    score_layouts: frozenset[ScoreLayout] = frozenset()
    """The additional layouts of scores that the task supports."""
    logit_activation: Literal["softmax", "sigmoid"] = "softmax"
    """The function that maps a row of logits to probabilities."""

    @abstractmethod
    def encode(
        self, outputs: ModelOutputs, options: Options, schema: InputSchema | None, *, streamed: bool
    ) -> EncodedRows:
        """Validate `outputs` and encode them as a batch.

        Parameters
        ----------
        outputs : ModelOutputs
            `y`, and at least one of `y_pred` and `scores`.
        options : Options
            The options of the call.
        schema : InputSchema or None
            The schema to validate against. None infers it from `outputs` and `options`.
        streamed : bool
            Whether more batches may follow, so that inference must not depend on these rows.

        Raises
        ------
        InputError
            If `outputs` is invalid for the task or does not match `schema`.
        """

    def resolve_mask_options(self, schema: InputSchema, options: Options) -> InputSchema:
        """Record `background_label` and `spacing` in `schema`. By default, either is an error."""
        for option in ("background_label", "spacing"):
            if options.get(option) is not None:
                raise InputError(
                    f"{mark_argument(option)} is for masks. Remove it, or pass "
                    f"{mark_choice('task', 'segmentation')}."
                )
        return schema

    def build_fixed_schema(self, options: Options) -> InputSchema | None:
        """Return the schema if `options` alone determine it, or None if it needs the classes."""
        return None

    def supports_threshold(self, schema: InputSchema) -> bool:
        """Return whether predictions can be made by comparing the scores with a threshold.

        By default, this requires binary scores and a positive class.
        """
        return schema.has_binary_scores and schema.pos_label_index is not None

    def validate_label_encoding(self, rows: RawRows, labels: Collection[Label]) -> None:
        """Raise if `y` and `y_pred` encode the classes differently. `labels` may be empty."""
        check_label_encoding(rows, labels)


def get_encoder(task: Task) -> TaskEncoder:
    """Return `task` as a `TaskEncoder`, which every task is."""
    assert isinstance(task, TaskEncoder)
    return task
