"""Candidate score formats: the conventional interpretation of `scores`, and its alternatives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal

import numpy as np

from evalreport.schema.input_schema import ResolvedScoreKind
from evalreport.utils import formatting
from evalreport.utils.errors import LABELS, mark_argument, mark_choice, mark_python_only
from evalreport.utils.types import Array, Label
from evalreport.validation.labels import sort_labels

LABELS_HINT = (
    f"Pass the class of each column as {LABELS}"
    f"{mark_python_only(', such as labels=model.classes_')}."
)

_CONFIDENCE_OPTION = mark_choice("score_kind", "confidence")

ScoreTransform = Callable[[Array, Array | None], Array]
"""Maps the scores and each row's predicted column to one score per class of a candidate."""

Action = Literal["accept", "raise", "omit"]
"""The response to evidence for a candidate: select it, raise `InputError`, or omit the scores."""


@dataclass(frozen=True)
class Candidate:
    """One interpretation of the score columns."""

    classes: tuple[Label | None, ...]
    """The class of each column after `transform`, or None for a class absent from the data."""
    kind: ResolvedScoreKind
    claim: str
    """A clause that describes the interpretation in messages."""
    action: Action = "accept"
    fix: str = LABELS_HINT
    """The instruction that ends an error message."""
    transform: ScoreTransform | None = None
    column_class: Label | None = None
    """The class that a single score column belongs to."""
    is_pairwise: bool = False
    """Whether each column is for a pair of classes."""
    requires_true_labels: bool = False
    """Whether only `y` is evidence for the candidate, because it fits any `y_pred`."""


@dataclass(frozen=True)
class CandidateSet:
    """The candidates for one `scores` argument."""

    default: Candidate
    alternatives: list[Candidate] = field(default_factory=list)
    requires_evidence: bool = False
    """Whether `default` is valid only if `y_pred` supports it over the alternatives."""


def make_ordered_candidate(classes: list[Label], kind: ResolvedScoreKind, order: str) -> Candidate:
    """Return the candidate whose columns are `classes`. `order` describes them in messages."""
    return Candidate(tuple(classes), kind, f"the columns are {order}")


def list_unnamed_candidates(
    column_count: int,
    kind: ResolvedScoreKind,
    observed_labels: list[Label],
    categories: list[Any] | None,
) -> CandidateSet | None:
    """Return the conventional orders of unnamed columns, or None if no convention applies.

    Parameters
    ----------
    column_count : int
        The number of score columns.
    kind : str
        The kind of the scores.
    observed_labels : list
        The classes that occur in `y` or `y_pred`.
    categories : list or None
        The categories of a categorical `y`.
    """
    orders: list[tuple[list[Label], str]] = []
    if column_count == len(observed_labels):
        # scikit-learn, Keras and torchvision all sort strings of digits as text.
        orders.append((sorted(observed_labels), "in the sorted order of the classes"))
        orders.append((sort_labels(observed_labels), "in the numeric order of the classes"))
    for first_label in (0, 1):
        consecutive_labels: list[Label] = list(range(first_label, first_label + column_count))
        if column_count > len(observed_labels) and set(observed_labels) <= set(consecutive_labels):
            is_boolean = column_count == 2 and isinstance(observed_labels[0], bool)
            description = f"for the classes {first_label} to {first_label + column_count - 1}"
            orders.append(([False, True] if is_boolean else consecutive_labels, description))
            if is_boolean:
                break
    if (
        categories is not None
        and len(categories) == column_count
        and set(observed_labels) <= set(categories)
    ):
        if column_count > len(observed_labels):
            orders.append((sorted(categories), "in the sorted order of the categories"))
        orders.append((categories, "in the order of the categories"))
    first_descriptions = {tuple(classes): description for classes, description in reversed(orders)}
    candidates = [
        make_ordered_candidate(classes, kind, description)
        for classes, description in orders
        if first_descriptions[tuple(classes)] == description
    ]
    if not candidates:
        return None
    return CandidateSet(
        candidates[0],
        candidates[1:],
        requires_evidence=column_count > len(observed_labels) and len(candidates) > 1,
    )


def fit_column_order(
    top_columns: Array, predicted_codes: Array, classes: list[Label], column_count: int
) -> list[Label | None]:
    """Return the class of each column by greedy matching, or None for an unmatched column.

    Pairs of a row's predicted class and its highest-scoring column are matched in descending order
    of frequency. `top_columns` and `predicted_codes` have shape (n_rows,).
    """
    pair_codes, row_counts = np.unique(
        predicted_codes.astype(np.int64) * column_count + top_columns, return_counts=True
    )
    order: list[Label | None] = [None] * column_count
    assigned_codes = set()
    for pair_code in pair_codes[np.argsort(-row_counts, kind="stable")].tolist():
        code, column = divmod(pair_code, column_count)
        if code not in assigned_codes and order[column] is None:
            order[column] = classes[code]
            assigned_codes.add(code)
    return order


def make_permuted_candidate(order: list[Label | None], kind: ResolvedScoreKind) -> Candidate:
    """Return the candidate whose columns are in the unconventional `order`.

    Its action is "raise", so it is never selected.
    """
    return Candidate(tuple(order), kind, "the columns are in another order", "raise")


def list_one_vs_one_candidates(
    classes: list[Label], column_count: int, kind: ResolvedScoreKind
) -> list[Candidate]:
    """Return the candidate with a column per pair of classes, as an SVC's, if the shape fits.

    The list is empty unless `kind` is "decision" and there are at least three classes.
    """
    if (
        kind != "decision"
        or len(classes) < 3
        or column_count != len(classes) * (len(classes) - 1) // 2
    ):
        return []

    def count_votes(scores: Array, _: Array | None) -> Array:
        """Return the number of pairwise comparisons that each class wins."""
        class_scores = np.zeros((len(scores), len(classes)))
        for column, (first, second) in enumerate(combinations(range(len(classes)), 2)):
            class_scores[:, first] += scores[:, column] >= 0
            class_scores[:, second] += scores[:, column] < 0
        return class_scores

    claim = "the columns are one-vs-one scores"
    fix = (
        "Pass a score for each class, as an SVC with decision_function_shape='ovr' gives. If they "
        f"are one logit for each class, pass {mark_choice('score_kind', 'logit')}."
    )
    return [Candidate(tuple(classes), kind, claim, "raise", fix, count_votes, is_pairwise=True)]


def list_top_k_candidates(default: Candidate, scores: Array) -> list[Candidate]:
    """Return the candidate for top-k output, if every row of `scores` is in descending order."""
    if not (scores[:, :-1] >= scores[:, 1:]).all():
        return []

    def swap_first_with_predicted(scores: Array, predicted_codes: Array | None) -> Array:
        """Move each row's highest score to the column of its predicted class."""
        assert predicted_codes is not None
        rows = np.arange(len(scores))
        class_scores = scores.copy()
        class_scores[:, 0] = scores[rows, predicted_codes]
        class_scores[rows, predicted_codes] = scores[:, 0]
        return class_scores

    claim = "each row's scores are ranked, best first, and not listed by class"
    fix = f"Pass a column for each class, or the first alone with {_CONFIDENCE_OPTION}."
    return [
        Candidate(
            default.classes,
            default.kind,
            claim,
            "omit",
            fix,
            swap_first_with_predicted,
            requires_true_labels=True,
        )
    ]


def make_single_column_candidate(
    column_class: Label,
    other_class: Label,
    kind: ResolvedScoreKind,
    reason: str,
    action: Action = "accept",
    fix: str = "",
) -> Candidate:
    """Return the candidate whose single column scores `column_class` in a binary task."""

    def expand_to_two_columns(scores: Array, _: Array | None) -> Array:
        """Return the scores of `other_class` and of `column_class`."""
        return np.column_stack([1 - scores if kind == "probability" else -scores, scores])

    claim = f"the column is for {formatting.format_quoted(column_class)}{reason}"
    return Candidate(
        (other_class, column_class), kind, claim, action, fix, expand_to_two_columns, column_class
    )


def make_confidence_candidate(classes: list[Label], action: Action = "accept") -> Candidate:
    """Return the candidate whose single column is the probability of the predicted class."""

    def expand_to_two_columns(scores: Array, predicted_codes: Array | None) -> Array:
        """Return the probabilities of both classes of a binary task."""
        second_probability = np.where(predicted_codes == 1, scores[:, 0], 1 - scores[:, 0])
        return np.column_stack([1 - second_probability, second_probability])

    claim = "the column is the probability of the predicted class"
    fix = (
        f"Pass {_CONFIDENCE_OPTION}. If it is one class's probability after all, pass "
        f"{mark_choice('score_kind', 'probability')} and {mark_argument('pos_label')}."
    )
    return Candidate(tuple(classes), "confidence", claim, action, fix, expand_to_two_columns)
