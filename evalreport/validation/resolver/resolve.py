"""List the score formats that the options and column names allow, and select one."""

import re
from dataclasses import dataclass

import numpy as np

from evalreport.schema.input_schema import InputSchema, ResolvedScoreKind
from evalreport.schema.options import Options
from evalreport.utils import formatting
from evalreport.utils.errors import SCORES, InputError
from evalreport.utils.types import Array, Label
from evalreport.validation.labels import sort_labels
from evalreport.validation.raw_rows import RawRows
from evalreport.validation.resolver.column_names import match_columns_to_classes
from evalreport.validation.resolver.matrix_scores import list_matrix_candidates
from evalreport.validation.resolver.sampling import (
    MIN_SAMPLE_ROWS,
    sample_rows,
)
from evalreport.validation.resolver.score_kinds import infer_score_kind, is_probability_array
from evalreport.validation.resolver.selection import (
    AmbiguousScoresError,
    select_candidate,
)
from evalreport.validation.resolver.single_column_scores import list_single_column_candidates

_RANK_PATTERN = re.compile(r"(?<![a-z])(top|rank|#)[ _]?\d", re.IGNORECASE)
_REASON_BY_KIND = {
    "probability": "Their values are consistent with that",
    "log_probability": "Their exponentials sum to 1",
    "decision": "Their values are not valid probabilities",
}


@dataclass(frozen=True)
class ResolvedScoreFormat:
    """The selected score format, and the reason for it."""

    kind: ResolvedScoreKind
    columns: tuple[Label | None, ...]
    """The class of each input column. Empty if `kind` is "confidence"."""
    reason: str
    is_matched_by_name: bool = False
    """Whether the column names determined the classes."""


def resolve_score_format(
    raw_rows: RawRows,
    schema: InputSchema,
    explicit_labels: list[Label] | None,
    options: Options,
    *,
    streamed: bool,
) -> ResolvedScoreFormat:
    """Determine the kind of the scores and the class of each score column.

    Parameters
    ----------
    raw_rows : RawRows
        The labels, predictions and scores.
    schema : InputSchema
        The classes from the options and the data.
    explicit_labels : list or None
        The column order that the options specify, if any.
    options : Options
        The options of the evaluation.
    streamed : bool
        Whether the rows are one batch of a stream. A batch is not used as evidence, because the
        result must not depend on batching.

    Raises
    ------
    AmbiguousScoresError
        If the format is ambiguous and the report can be computed from `y_pred` alone.
    InputError
        If the scores are invalid, or ambiguous and required.
    """
    scores = _fill_unanswered_scores(raw_rows, schema)
    kind = infer_score_kind(scores, options.get("score_kind"), exclusive=True)
    is_kind_explicit = options.get("score_kind") not in (None, "auto")
    sample = None if streamed else sample_rows(raw_rows, schema)
    try:
        named_classes = _match_score_names(raw_rows, schema, explicit_labels)
        if scores.shape[1] == 1:
            candidate_set = list_single_column_candidates(
                raw_rows, sample, kind, schema, named_classes, options
            )
        else:
            candidate_set = list_matrix_candidates(
                raw_rows, sample, kind, schema, named_classes, explicit_labels
            )
    except AmbiguousScoresError as error:
        if raw_rows.predicted is None or streamed:
            raise InputError(str(error)) from None
        raise
    selected, evidence = candidate_set.default, ""
    if sample is not None and candidate_set.alternatives:
        selected, evidence = select_candidate(candidate_set, sample)
    if scores.shape[1] > 1:
        columns = selected.classes
    else:
        columns = () if selected.column_class is None else (selected.column_class,)
    kind_reason = "score_kind was set" if is_kind_explicit else _REASON_BY_KIND[kind]
    reason = f"{kind_reason}, and {selected.claim}{evidence}."
    return ResolvedScoreFormat(selected.kind, columns, reason, named_classes is not None)


def _fill_unanswered_scores(raw_rows: RawRows, schema: InputSchema) -> Array:
    """Return the scores with placeholders in rows that have no valid prediction and no scores."""
    assert raw_rows.scores is not None
    if raw_rows.predicted is None or schema.class_index_by_label.keys() >= set(
        raw_rows.predicted.values
    ):
        return raw_rows.scores
    has_no_scores = np.isnan(raw_rows.scores).all(axis=1)
    is_unanswered = has_no_scores & ~raw_rows.predicted.find_rows(schema.labels)
    answered_indices = np.flatnonzero(~is_unanswered)
    if not len(answered_indices):
        return np.full_like(raw_rows.scores, 1 / max(raw_rows.scores.shape[1], 2))
    # Filling instead of dropping these rows keeps the row indices in error messages correct.
    return np.where(is_unanswered[:, None], raw_rows.scores[answered_indices[0]], raw_rows.scores)


def _match_score_names(
    raw_rows: RawRows, schema: InputSchema, explicit_labels: list[Label] | None
) -> list[Label] | None:
    """Return the classes that the score columns name, or None to match columns by position.

    Raise if the names denote ranks, or if a name that is not a class suggests a misnamed or extra
    column.
    """
    names = raw_rows.score_names
    if names is None:
        return None
    are_ranks = len(names) > 1 and all(_RANK_PATTERN.search(str(name)) for name in names)
    if are_ranks and not any(
        _RANK_PATTERN.search(name) for name in (*map(str, schema.labels), *schema.class_names)
    ):
        raise AmbiguousScoresError(
            f"The score columns {formatting.join_reprs(names)} are ranked, best first, and not "
            "listed by class. Pass a column for each class."
        )
    classes = match_columns_to_classes(names, schema.labels, [schema.class_names, schema.aliases])
    if classes is None or len(classes) == 1:
        return classes
    unknown_classes = [
        label
        for label in classes
        if label not in schema.class_index_by_label and label != schema.ignore_label
    ]
    unnamed_classes = set(explicit_labels or schema.labels).difference(
        classes, [schema.ignore_label]
    )
    if unknown_classes and unnamed_classes:
        if classes == list(range(1, len(names) + 1)) and len(names) == schema.n_classes:
            return None  # R numbers its columns as V1, V2 and so on.
        # A class that the model never saw may lack a column, but then it is never predicted.
        if (
            explicit_labels
            or raw_rows.predicted is None
            or unnamed_classes & set(raw_rows.predicted.values)
        ):
            raise InputError(
                f"The score columns {formatting.join_reprs(names)} name "
                f"{formatting.join_reprs(unknown_classes)}, which is not among the classes, and "
                f"none names {formatting.join_reprs(sort_labels(unnamed_classes))}. Name each "
                "column after its class."
            )
    class_columns = [column for column, label in enumerate(classes) if label not in unknown_classes]
    assert raw_rows.scores is not None
    leading_scores = raw_rows.scores[:MIN_SAMPLE_ROWS]
    if (
        unknown_classes
        and len(class_columns) > 1
        and is_probability_array(leading_scores[:, class_columns])
        > is_probability_array(leading_scores)
    ):
        raise InputError(
            f"{SCORES} has the columns {formatting.join_reprs(unknown_classes)}, which name no "
            "class, and the others are probabilities without them. Leave them out."
        )
    return classes
