"""List the candidate formats of scores with a single column."""

import numpy as np

from evalreport.schema.input_schema import InputSchema, ResolvedScoreKind
from evalreport.schema.options import Options
from evalreport.utils import formatting
from evalreport.utils.errors import LABELS, Y_PRED, InputError, mark_argument, mark_choice
from evalreport.utils.types import Label
from evalreport.validation.raw_rows import RawRows
from evalreport.validation.resolver import candidates
from evalreport.validation.resolver.candidates import CandidateSet
from evalreport.validation.resolver.sampling import list_observed_labels
from evalreport.validation.resolver.selection import (
    MIN_AGREEMENT_RATE,
    AmbiguousScoresError,
    ScoreSample,
)


def list_single_column_candidates(
    raw_rows: RawRows,
    sample: ScoreSample | None,
    kind: ResolvedScoreKind,
    schema: InputSchema,
    named_classes: list[Label] | None,
    options: Options,
) -> CandidateSet:
    """Return the candidates for one column: a class's score if binary, else the confidence.

    Raise `AmbiguousScoresError` if no name, positive class or prediction identifies a binary
    column's class.
    """
    labels = list(schema.labels)
    is_kind_explicit = options.get("score_kind") not in (None, "auto")
    if kind == "confidence" or not schema.is_binary:
        return _list_confidence_candidates(
            raw_rows, sample, kind, schema, named_classes, is_kind_explicit
        )
    if named_classes is not None:
        class_index, reason = schema.class_index_by_label[named_classes[0]], ", as its name says"
    elif schema.pos_label_index is not None:
        class_index, reason = schema.pos_label_index, ", the positive class"
    elif sample is not None and sample.predicted_codes is not None:
        class_index, reason = 1, ", the second class"
    else:
        raise AmbiguousScoresError(
            "There is one score column, and nothing shows which of "
            f"{formatting.join_reprs(labels)} it is for. Pass that class as "
            f"{mark_argument('pos_label')}."
        )
    column_class, other_class = labels[class_index], labels[1 - class_index]
    default = candidates.make_single_column_candidate(column_class, other_class, kind, reason)
    alternatives = []
    if is_kind_explicit and options.get("pos_label") is not None and named_classes is None:
        return CandidateSet(default)
    has_predictions = raw_rows.predicted is not None
    if named_classes is not None:
        fix = "Rename the column."
        alternatives.append(
            candidates.make_single_column_candidate(
                other_class, column_class, kind, "", "raise", fix
            )
        )
    elif schema.pos_label_index is None:
        fix = f"Pass its class as {mark_argument('pos_label')}."
        alternatives.append(
            candidates.make_single_column_candidate(
                other_class, column_class, kind, "", "accept", fix
            )
        )
    elif has_predictions and options.get("labels") is None:
        fix = (
            f"Pass {mark_argument('pos_label', other_class)}, or the scores of {column_class!r}. "
            f"If they are right as they are, pass both {mark_argument('pos_label')} and "
            f"{mark_argument('score_kind')}."
        )
        alternatives.append(
            candidates.make_single_column_candidate(
                other_class, column_class, kind, "", "raise", fix
            )
        )
    if has_predictions and kind == "probability" and not is_kind_explicit:
        alternatives.append(candidates.make_confidence_candidate(labels, "raise"))
    is_implied = options.get("labels") is None and list_observed_labels(raw_rows, schema) == [1]
    return CandidateSet(default, alternatives, requires_evidence=is_implied)


def _list_confidence_candidates(
    raw_rows: RawRows,
    sample: ScoreSample | None,
    kind: ResolvedScoreKind,
    schema: InputSchema,
    named_classes: list[Label] | None,
    is_kind_explicit: bool,
) -> CandidateSet:
    """Return the candidates for a single column that is the predicted class's probability.

    Raise without `y_pred`, or if the column's kind, name or values rule out a confidence.
    `is_kind_explicit` is whether `score_kind` was set to other than "auto".
    """
    labels = list(schema.labels)
    class_summary = (
        f"{formatting.format_quantity(schema.n_classes, 'class')} ({formatting.join_reprs(labels)})"
    )
    count_summary = f"There is one score column for {class_summary}"
    fix = (
        f"Pass a column for each class or, if it is the probability of the predicted class, "
        f"{mark_choice('score_kind', 'confidence')} and {Y_PRED}. For a binary task, list the two "
        f"classes in {LABELS}."
    )
    if raw_rows.predicted is None or (
        kind != "confidence" and is_kind_explicit and schema.n_classes > 2
    ):
        raise InputError(f"{count_summary}. {fix}")
    if kind != "confidence":
        if named_classes is not None and schema.n_classes > 2:
            raise AmbiguousScoresError(f"{count_summary}, named for {named_classes[0]!r}. {fix}")
        if kind != "probability" or schema.n_classes < 2:
            raise AmbiguousScoresError(f"{count_summary}. {fix}")
        # A top probability is at least 1 / n_classes. Lower values suggest a binary task that a
        # misspelled label has given a third class.
        if sample and np.mean(sample.scores < 0.9 / schema.n_classes) > 1 - MIN_AGREEMENT_RATE:
            raise AmbiguousScoresError(
                f"{count_summary}, and it is too low to be the predicted class's. {fix}"
            )
    if not schema.is_binary:
        return CandidateSet(candidates.make_confidence_candidate(labels))
    class_indices = [0, 1] if schema.pos_label_index is None else [schema.pos_label_index]
    fix = f"Pass {mark_choice('score_kind', 'probability')}."
    alternatives = [
        candidates.make_single_column_candidate(
            labels[code], labels[1 - code], "probability", "", "raise", fix
        )
        for code in class_indices
    ]
    return CandidateSet(candidates.make_confidence_candidate(labels), alternatives)
