"""List the candidate formats of scores with several columns."""

from dataclasses import replace

import numpy as np

from evalreport.schema.input_schema import InputSchema, ResolvedScoreKind
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.types import Label
from evalreport.validation.encoder import get_encoder
from evalreport.validation.labels import sort_labels
from evalreport.validation.raw_rows import RawRows
from evalreport.validation.resolver import candidates
from evalreport.validation.resolver.candidates import LABELS_HINT, Candidate, CandidateSet
from evalreport.validation.resolver.sampling import list_observed_labels, sample_rows
from evalreport.validation.resolver.selection import (
    MIN_AGREEMENT_RATE,
    AmbiguousScoresError,
    CandidateEvaluation,
    ScoreSample,
)

# Tuned: the rows needed to infer the column order from `y_pred`, in total and per class.
_MIN_INFERENCE_ROWS = 30
_MIN_INFERENCE_ROWS_PER_CLASS = 2


def list_matrix_candidates(
    raw_rows: RawRows,
    sample: ScoreSample | None,
    kind: ResolvedScoreKind,
    schema: InputSchema,
    named_classes: list[Label] | None,
    explicit_labels: list[Label] | None,
) -> CandidateSet:
    """Return the candidates for scores with several columns.

    The default order is `named_classes`, else `explicit_labels`, else inferred. Raise if the number
    of columns fits none. `sample` is None if there are no rows to test against.
    """
    assert raw_rows.scores is not None
    column_count = raw_rows.scores.shape[1]
    pairwise_candidates = candidates.list_one_vs_one_candidates(
        explicit_labels or sorted(schema.labels), column_count, kind
    )
    if "one_vs_one" not in get_encoder(schema.task).score_layouts:
        pairwise_candidates = []
    if named_classes is not None:
        candidate_set = CandidateSet(
            candidates.make_ordered_candidate(named_classes, kind, "named after their classes")
        )
    elif explicit_labels is not None:
        if len(explicit_labels) != column_count:
            raise InputError(
                _format_count_mismatch(column_count, explicit_labels, pairwise_candidates)
            )
        candidate_set = CandidateSet(
            candidates.make_ordered_candidate(
                explicit_labels, kind, "in the stated order of the classes"
            )
        )
    else:
        candidate_set = _list_order_candidates(raw_rows, sample, kind, schema, pairwise_candidates)
    alternatives = [*pairwise_candidates, *candidate_set.alternatives]
    if (
        sample
        and sample.predicted_codes is not None
        and not (schema.is_binary and sample.has_threshold())
    ):
        alternatives = [
            *candidates.list_top_k_candidates(candidate_set.default, sample.scores),
            *alternatives,
        ]
    return replace(candidate_set, alternatives=alternatives)


def _list_order_candidates(
    raw_rows: RawRows,
    sample: ScoreSample | None,
    kind: ResolvedScoreKind,
    schema: InputSchema,
    pairwise_candidates: list[Candidate],
) -> CandidateSet:
    """Return the candidate column orders when neither names nor options specify one.

    Raise if no order fits the number of columns, or if numeric and text order differ and `sample`
    has no predictions.
    """
    assert raw_rows.scores is not None
    column_count = raw_rows.scores.shape[1]
    observed_labels = list_observed_labels(raw_rows, schema)
    ignore_label = schema.ignore_label
    if ignore_label is not None and column_count == len(observed_labels) + 1 > 2:
        # The extra column belongs to `ignore_label`, unless it can belong to an absent class.
        has_same_type = isinstance(ignore_label, str) == isinstance(observed_labels[0], str)
        if has_same_type and (
            ignore_label in range(column_count)
            or not set(observed_labels) <= set(range(column_count))
        ):
            observed_labels.append(ignore_label)
    candidate_set = candidates.list_unnamed_candidates(
        column_count, kind, observed_labels, raw_rows.categories
    )
    if candidate_set is None:
        order = _infer_order_from_predictions(raw_rows, schema)
        if order is None:
            message = _format_count_mismatch(column_count, observed_labels, pairwise_candidates)
            if (
                pairwise_candidates
                and sample
                and _votes_match_predictions(pairwise_candidates[0], sample)
            ):
                raise InputError(message)
            raise AmbiguousScoresError(message)
        description = "in sorted order, each for the class that is predicted where it is highest"
        return CandidateSet(Candidate(tuple(order), kind, f"the columns are {description}"))
    if sample is None:
        return candidate_set
    if sample.predicted_codes is None:
        if sorted(observed_labels) != sort_labels(observed_labels):
            raise InputError(
                "The score columns could be in numeric order "
                f"({formatting.join_reprs(sort_labels(observed_labels), 4)}) or in text order "
                f"({formatting.join_reprs(sorted(observed_labels), 4)}). {LABELS_HINT}"
            )
        return candidate_set
    if column_count == 2:
        order = list(candidate_set.default.classes[::-1])
    else:
        top_columns = sample.scores.argmax(axis=1)
        order = candidates.fit_column_order(
            top_columns, sample.predicted_codes, sample.classes, column_count
        )
    return replace(
        candidate_set,
        alternatives=[*candidate_set.alternatives, candidates.make_permuted_candidate(order, kind)],
    )


def _votes_match_predictions(candidate: Candidate, sample: ScoreSample) -> bool:
    """Return whether the one-vs-one votes reproduce the predictions, if there are any.

    True without predictions. Otherwise the agreement must be at least `MIN_AGREEMENT_RATE`.
    """
    return (
        sample.predicted_codes is None
        or CandidateEvaluation(candidate, sample).matches_predicted.mean() >= MIN_AGREEMENT_RATE
    )


def _infer_order_from_predictions(
    raw_rows: RawRows, schema: InputSchema
) -> list[Label | None] | None:
    """Return the column order that reproduces `y_pred` exactly, or None.

    This supports a model that has more or fewer classes than the data.
    It requires `_MIN_INFERENCE_ROWS` rows, a sorted order, and `_MIN_INFERENCE_ROWS_PER_CLASS` rows
    for each column that is ever the highest.
    """
    sample = sample_rows(raw_rows, schema, all_rows=True)
    if (
        sample is None
        or sample.predicted_codes is None
        or len(sample.predicted_codes) < _MIN_INFERENCE_ROWS
    ):
        return None
    top_columns = sample.scores.argmax(axis=1)
    column_count = sample.scores.shape[1]
    order = candidates.fit_column_order(
        top_columns, sample.predicted_codes, sample.classes, column_count
    )
    assigned_labels = [label for label in order if label is not None]
    codes = np.array(
        [-1 if label is None else schema.class_index_by_label[label] for label in order]
    )
    is_certain = (
        1 < len(assigned_labels) == min(column_count, schema.n_classes)
        and assigned_labels == sorted(assigned_labels)
        and (codes[top_columns] == sample.predicted_codes).all()
        and np.unique(top_columns, return_counts=True)[1].min() >= _MIN_INFERENCE_ROWS_PER_CLASS
    )
    return order if is_certain else None


def _format_count_mismatch(
    column_count: int, labels: list[Label], pairwise_candidates: list[Candidate]
) -> str:
    """Return the error message for a number of columns that differs from that of `labels`."""
    count_summary = (
        f"There are {column_count} score columns, but "
        f"{formatting.format_quantity(len(labels), 'class')} ({formatting.join_reprs(labels)})."
    )
    if pairwise_candidates:
        candidate = pairwise_candidates[0]
        return f"{count_summary} It may be that {candidate.claim}. {candidate.fix}"
    return f"{count_summary} {LABELS_HINT}"
