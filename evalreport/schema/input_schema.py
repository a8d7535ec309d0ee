"""The schema of the input, which is inferred once and then applied to every batch."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from evalreport.schema.task import Task
from evalreport.utils.types import Array, Label

ResolvedScoreKind = Literal["probability", "log_probability", "logit", "decision", "confidence"]


@dataclass(frozen=True)
class ScoreFormat:
    """The kind of the scores and the class of each of their columns."""

    kind: ResolvedScoreKind
    columns: tuple[int, ...]
    """The class index of each input column, which may be "no class". Empty for confidence."""
    names: tuple[str, ...] | None = None
    """The column names, if they identified the classes."""
    reason: str = field(default="", compare=False)
    """A sentence that explains how the columns were matched to the classes."""

    @property
    def is_probabilistic(self) -> bool:
        """Whether the scores can be converted to probabilities."""
        return self.kind != "decision"


@dataclass(frozen=True)
class Costs:
    """The misclassification costs."""

    matrix: tuple[tuple[float, ...], ...]
    """True × predicted classes. A per-row cost is represented by its mean."""
    by_row: tuple[str, ...] = ()
    """Which of "fp" and "fn" are per-row columns."""


@dataclass(frozen=True)
class InputSchema:
    """The classes, score format and decision options of an evaluation.

    The class index of `labels[k]` is k. The index `len(labels)` means "no class": an ignored label
    or an unanswered row.
    """

    task: Task
    labels: tuple[Label, ...]
    class_names: tuple[str, ...]
    pos_label_index: int | None = None
    score_format: ScoreFormat | None = None
    predicts_from_scores: bool = False
    threshold: float | None = None
    is_weighted: bool = False
    ignore_label: Label | None = None
    aliases: tuple[Label, ...] = ()
    """The alternative labels of the leading classes, if `labels` was a mapping."""
    threshold_is_explicit: bool = False
    threshold_is_provisional: bool = False
    """Whether a single score column of unknown scale has the arbitrary default threshold 0."""
    has_predictions: bool = True
    """False if the provisional threshold assigns all rows to the same class."""
    scores_excluded_reason: str | None = None
    """Why the scores that were passed have no `score_format`, and how to fix that."""
    grouped_by: Literal["groups", "ids", "folds"] | None = None
    """The option that defines the groups of dependent rows."""
    costs: Costs | None = None
    is_ordinal: bool = False
    prevalence: tuple[float, ...] | None = None
    """The proportion of each class in deployment."""
    class_weights: tuple[float, ...] | None = None
    """The weight factor of each class that reweights the rows to `prevalence`."""
    ordinal_values: tuple[int, ...] | None = None
    """Each class's distance from the first on an ordinal scale, if the spacing is uneven."""
    label_thresholds: tuple[float, ...] | None = None
    """Each label's own threshold, in place of `threshold`."""
    background_index: int | None = None
    """The class that every average over classes leaves out."""
    spacing: tuple[float, ...] | None = None
    """The pixel size, for each axis if those differ. Empty if given by image, and None if 1."""
    mean_spacing: tuple[float, ...] = field(default=(), compare=False)
    """For a `spacing` given by image: each axis's mean over the images."""

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.labels)

    @property
    def has_classes(self) -> bool:
        """Whether the outcomes are classes. If not, every per-class array has length 0."""
        return bool(self.labels)

    @property
    def is_binary(self) -> bool:
        """Whether each item has one of exactly two classes."""
        return self.task.is_binary(self.n_classes)

    @property
    def sampling_unit_noun(self) -> str:
        """The noun for the independent sampling unit.

        It is "group" if `grouped_by` is set, and otherwise the task's `unit_noun`.
        """
        return "group" if self.grouped_by else self.task.unit_noun

    @property
    def has_default_threshold(self) -> bool:
        """Whether the predictions come from a threshold that the user did not set.

        False if `y_pred` was passed, and for the argmax over more than two classes.
        """
        is_arg_max = self.threshold is None and self.n_classes > 2
        return self.predicts_from_scores and not self.threshold_is_explicit and not is_arg_max

    @property
    def positive_class_index(self) -> int:
        """The class whose score represents a binary task: `pos_label_index`, or else 1."""
        return 1 if self.pos_label_index is None else self.pos_label_index

    @cached_property
    def ordinal_scale(self) -> Array:
        """Each class's distance from the first, in ordinal steps."""
        return np.array(self.ordinal_values or range(self.n_classes), dtype=np.float64)

    @cached_property
    def class_index_by_label(self) -> dict[Label, int]:
        """The class index of each label and alias."""
        return {
            label: index
            for labels in (self.aliases, self.labels)
            for index, label in enumerate(labels)
        }

    @cached_property
    def class_index_by_text(self) -> dict[str, int]:
        """The class index of each label as text, where "0" and "1" also match "False" and "True".

        It resolves classes in metric keys, and matches classes between evaluations.
        """
        indices = {str(label): index for label, index in self.class_index_by_label.items()}
        equivalent_texts = {"0": "False", "1": "True", "False": "0", "True": "1"}
        return {
            equivalent_texts[text]: index
            for text, index in indices.items()
            if text in equivalent_texts
        } | indices

    @cached_property
    def has_binary_scores(self) -> bool:
        """Whether the encoded scores have one column for each class of a binary task.

        It holds for a single input column too, but not if an input column belongs to "no class".
        """
        return (
            self.is_binary
            and self.score_format is not None
            and self.n_classes not in self.score_format.columns
        )

    @cached_property
    def scored_classes(self) -> tuple[int, ...]:
        """The class index of each column of the encoded scores."""
        if self.score_format is None:
            return ()
        return (0, 1) if self.has_binary_scores else self.score_format.columns

    @cached_property
    def score_column_by_class(self) -> Array:
        """The column of the encoded scores for each class index, or -1 if it has none."""
        columns = np.full(self.n_classes + 1, -1)
        columns[list(self.scored_classes)] = np.arange(len(self.scored_classes))
        columns[self.n_classes] = -1
        return columns

    @cached_property
    def negated_score_column(self) -> int | None:
        """The column that holds -p in place of 1 - p, which would round small values away.

        None unless the task is binary and the input is one column of probabilities or confidences.
        """
        if self.score_format is None or not self.has_binary_scores:
            return None
        if self.score_format.kind == "confidence":
            return 1 - self.positive_class_index
        if self.score_format.kind == "probability" and len(self.score_format.columns) == 1:
            return 1 - self.score_format.columns[0]
        return None
