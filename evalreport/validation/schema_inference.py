"""Inference of the schema of single-label rows or pixels from the options and the data."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from evalreport.schema.input_schema import InputSchema, ScoreFormat
from evalreport.schema.options import Options
from evalreport.schema.task import Task
from evalreport.utils import formatting
from evalreport.utils.errors import LABELS, Y_PRED, InputError, Y, mark_argument, render_message
from evalreport.utils.types import Label
from evalreport.validation.classes import (
    ExplicitLabels,
    get_ignored_labels,
    parse_explicit_labels,
    resolve_classes,
)
from evalreport.validation.encoder import get_encoder
from evalreport.validation.labels import INVALID_PREDICTION, check_uniform_label_type, sort_labels
from evalreport.validation.raw_rows import RawRows
from evalreport.validation.resolver.resolve import ResolvedScoreFormat, resolve_score_format
from evalreport.validation.resolver.selection import AmbiguousScoresError


def infer_schema(rows: RawRows, options: Options, task: Task, *, streamed: bool) -> InputSchema:
    """Infer the classes, the score format and the threshold of `rows`.

    If `streamed`, the classes and the score format depend on `options` alone. Ambiguous scores are
    excluded, with the reason in `scores_excluded_reason`.
    """
    explicit_labels = parse_explicit_labels(options, rows.truth.values)
    if explicit_labels is not None and explicit_labels.aliases is not None:
        predicted = rows.predicted and rows.predicted.rename(explicit_labels.label_by_alias)
        rows = replace(
            rows, truth=rows.truth.rename(explicit_labels.label_by_alias), predicted=predicted
        )
    observed_labels = (
        [] if streamed else _collect_observed_labels(rows, explicit_labels, options, task)
    )
    if explicit_labels is None and rows.one_hot_labels is not None:
        explicit_labels = ExplicitLabels(rows.one_hot_labels)
    class_order = explicit_labels or ExplicitLabels(sort_labels(observed_labels))
    if rows.scores is None:
        return resolve_threshold(
            resolve_classes(class_order, observed_labels, options, task), options, from_scores=False
        )
    try:
        provisional_schema = _resolve_provisional_classes(
            class_order, observed_labels, options, task
        )
        resolution = resolve_score_format(
            rows,
            provisional_schema,
            explicit_labels.labels if explicit_labels else None,
            options,
            streamed=streamed,
        )
    except AmbiguousScoresError as error:
        schema = replace(
            resolve_classes(class_order, observed_labels, options, task),
            scores_excluded_reason=render_message(str(error)),
        )
    else:
        schema = _build_schema_with_scores(
            resolution, rows, explicit_labels, observed_labels, options, task
        )
    return resolve_threshold(schema, options, from_scores=rows.predicted is None)


def _resolve_provisional_classes(
    class_order: ExplicitLabels, observed_labels: list[Label], options: Options, task: Task
) -> InputSchema:
    """Return a schema of the classes that are known before the score columns are resolved.

    If that raises `InputError`, it is retried without `pos_label` and `class_names`.
    """
    try:
        return resolve_classes(class_order, observed_labels, options, task)
    except InputError:
        # These two options may refer to a class that only the score columns introduce.
        return resolve_classes(
            class_order, observed_labels, {**options, "pos_label": None, "class_names": None}, task
        )


def _collect_observed_labels(
    rows: RawRows, explicit_labels: ExplicitLabels | None, options: Options, task: Task
) -> list[Label]:
    """Return the validated distinct labels. With `explicit_labels`, only those of `y` count."""
    ignored_labels = get_ignored_labels(options)
    observed_labels = rows.truth.values
    if explicit_labels is None and rows.predicted is not None:
        observed_labels = observed_labels + [
            label for label in rows.predicted.values if label not in ignored_labels
        ]
    observed_labels = list(dict.fromkeys(observed_labels))
    check_uniform_label_type(observed_labels, f"{Y} and {Y_PRED}")
    if explicit_labels is not None and _are_labels_unrelated(explicit_labels.labels, rows):
        raise InputError(
            f"{LABELS} has {formatting.join_reprs(explicit_labels.labels)}, but {Y} has "
            f"{formatting.join_reprs(sort_labels(observed_labels))}. List the values of {Y} in "
            f"{LABELS}, and display names in {mark_argument('class_names')}."
        )
    if rows.predicted is not None:
        rows = replace(
            rows, predicted=rows.predicted.rename(dict.fromkeys(ignored_labels, INVALID_PREDICTION))
        )
    declared_labels = explicit_labels.labels if explicit_labels else rows.one_hot_labels or []
    get_encoder(task).validate_label_encoding(rows, declared_labels)
    return observed_labels


def _are_labels_unrelated(labels: list[Label], rows: RawRows) -> bool:
    """Return whether `labels` have another type than `y`, or none of them occurs in `rows`.

    The lists [0] and [1] need not occur, because they imply a binary task.
    """
    predicted = [] if rows.predicted is None else rows.predicted.values
    has_different_type = isinstance(labels[0], str) != isinstance(rows.truth.values[0], str)
    are_unused = set(labels).isdisjoint([*rows.truth.values, *predicted])
    return has_different_type or (are_unused and labels not in ([0], [1]))


def _build_schema_with_scores(
    resolution: ResolvedScoreFormat,
    rows: RawRows,
    explicit_labels: ExplicitLabels | None,
    observed_labels: list[Label],
    options: Options,
    task: Task,
) -> InputSchema:
    """Return the schema with the score format of `resolution` and any classes that it adds."""
    scored_labels = [label for label in resolution.columns if label is not None]
    if explicit_labels is None:
        # Classes are shown in the order of their columns, unless that is merely sorted.
        has_custom_order = len(scored_labels) > 1 and scored_labels != sorted(scored_labels)
        explicit_labels = ExplicitLabels(
            scored_labels if has_custom_order else sort_labels({*scored_labels, *observed_labels})
        )
    schema = resolve_classes(explicit_labels, [*observed_labels, *scored_labels], options, task)
    index_by_label: dict[Any, int] = schema.class_index_by_label
    names = tuple(map(str, rows.score_names or ())) if resolution.is_matched_by_name else None
    columns = tuple(index_by_label.get(label, schema.n_classes) for label in resolution.columns)
    return replace(
        schema, score_format=ScoreFormat(resolution.kind, columns, names, resolution.reason)
    )


def has_label_thresholds(threshold: Any) -> bool:
    """Return whether the `threshold` option is a sequence or a mapping, and not one value."""
    return isinstance(threshold, Mapping | list | tuple) or getattr(threshold, "ndim", 0) > 0


def list_thresholds(threshold: Any) -> list[Any]:
    """Return the values of the `threshold` option, in the order of its labels if it has keys."""
    if hasattr(threshold, "items"):
        return [value for _, value in sorted(threshold.items(), key=lambda item: str(item[0]))]
    return list(threshold) if has_label_thresholds(threshold) else [threshold]


def resolve_threshold(schema: InputSchema, options: Options, *, from_scores: bool) -> InputSchema:
    """Validate the `threshold` option and record it, or the default threshold, in `schema`.

    `from_scores` is whether the predictions are derived from the scores. The default is 0.5 for
    probabilities and 0 for other scores.
    There is no default if the task supports no threshold. Setting one raises then, and also unless
    `from_scores`.
    """
    threshold: Any = options.get("threshold")
    threshold = threshold.item() if getattr(threshold, "ndim", None) == 0 else threshold
    if not from_scores or schema.score_format is None:
        if threshold is not None:
            raise InputError(
                f"{mark_argument('threshold')} makes predictions from scores, but {Y_PRED} is "
                "given too. Pass only one."
            )
        return schema
    are_probabilities = schema.score_format.kind in ("probability", "log_probability")
    supports_threshold = get_encoder(schema.task).supports_threshold(schema)
    is_explicit = threshold is not None
    is_of_unknown_scale = (
        schema.has_binary_scores
        and len(schema.score_format.columns) == 1
        and schema.score_format.kind == "decision"
        and options.get("score_kind") in (None, "auto")
    )
    if threshold is None:
        if supports_threshold:
            threshold = 0.5 if are_probabilities else 0.0
    elif not supports_threshold:
        raise InputError(
            f"{mark_argument('threshold')} needs a positive class among two, but the labels are "
            f"{formatting.join_reprs(schema.labels)}. "
            + (f"Pass {mark_argument('pos_label')}." if schema.is_binary else "Omit it.")
        )
    elif not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise InputError(
            f"{mark_argument('threshold')} must be one finite number, not "
            f"{formatting.join_reprs([threshold])}."
        )
    elif are_probabilities and not -0.01 <= float(threshold) <= 1.01:
        raise InputError(
            f"{mark_argument('threshold', threshold)} is outside 0 to 1, and the scores are "
            "probabilities. Pass a probability, such as 0.3."
        )
    return replace(
        schema,
        predicts_from_scores=True,
        threshold_is_explicit=is_explicit,
        threshold_is_provisional=is_of_unknown_scale and not is_explicit,
        threshold=None if threshold is None else float(threshold),
    )
