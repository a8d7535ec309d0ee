"""Recognition of a token classifier's outputs, and their regrouping into sentences."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from evalreport.integrations.outputs import ModelOutputs
from evalreport.schema.batch import take_rows
from evalreport.schema.row_columns import get_row_columns
from evalreport.tasks.token_classification import TOKEN_CLASSIFICATION
from evalreport.tasks.token_classification.tags import TagScheme
from evalreport.utils.arrays import find_run_starts
from evalreport.utils.errors import InputError
from evalreport.utils.types import Array
from evalreport.validation.classes import parse_explicit_labels, resolve_classes
from evalreport.validation.slices import parse_slice_columns

_ENTITY_KEY_PATTERN = re.compile(r"\bentity_(f1|precision|recall)")
_TOKEN_ARGUMENTS = ("y", "y_pred", "scores")
# With any of these options, the tokens stay the rows of a classification report.
_TOKEN_ROW_OPTIONS = ("costs", "prevalence", "ordinal", "threshold", "pos_label")


def names_entity_metric(options: Mapping[str, Any]) -> bool:
    """Return whether a gate or a key in `options` is an entity metric, and not a user's own.

    Any user-defined metric in `options` gives False.
    """
    keys = repr([options.get(name) for name in ("require", "metrics", "primary_metric")])
    return bool(_ENTITY_KEY_PATTERN.search(keys)) and not _has_user_metric(options)


def _has_user_metric(options: Mapping[str, Any]) -> bool:
    """Return whether the `metrics` option holds anything but keys."""
    metrics = options.get("metrics") or []
    return not all(isinstance(key, str) for key in (metrics if np.iterable(metrics) else [metrics]))


def has_entity_tags(outputs: ModelOutputs, options: Any) -> bool:
    """Return whether `outputs` are tokens with BIO tags, and `options` can apply to sentences.

    A user-defined metric, a per-token column, a baseline of another task or any of
    `_TOKEN_ROW_OPTIONS` gives False.
    """
    starts = find_run_starts(outputs.row_indices)
    token_count = len(outputs.row_indices)
    labels = parse_explicit_labels(options)
    if labels is None or len(starts) == token_count:
        return False
    schema = resolve_classes(labels, [], options, TOKEN_CLASSIFICATION)
    columns = get_row_columns(options) | parse_slice_columns(options.get("slices"))
    baseline = options.get("baseline")
    return (
        TagScheme.from_schema(schema) is not None
        and schema.n_classes == len(labels.labels)
        and (baseline is None or baseline.results.schema.task is TOKEN_CLASSIFICATION)
        and options.keys().isdisjoint(_TOKEN_ROW_OPTIONS)
        and not _has_user_metric(options)
        and not any(
            hasattr(column, "__len__") and len(column) == token_count
            for column in (*columns.values(), options.get("examples"))
        )
        and _is_constant_in_sentences(_get_sentence_columns(outputs), outputs.row_indices)
    )


def _get_sentence_columns(outputs: ModelOutputs) -> dict[str, Any]:
    """Return the per-row options that the steps returned, with one entry for each token."""
    columns = {name: x for name, x in outputs.arguments.items() if name not in _TOKEN_ARGUMENTS}
    if np.array_equal(columns.get("groups", ()), outputs.row_indices):
        del columns["groups"]
    return columns


def _is_constant_in_sentences(columns: Any, row_indices: Array) -> bool:
    """Return whether an array, or each one in a mapping, is equal where `row_indices` are."""
    if isinstance(columns, Mapping):
        return all(_is_constant_in_sentences(column, row_indices) for column in columns.values())
    first_values = columns[row_indices.searchsorted(row_indices)]
    return np.array_equal(columns, first_values, equal_nan=columns.dtype.kind == "f")


def group_sentences(outputs: ModelOutputs) -> ModelOutputs:
    """Return `outputs` with one row for each sentence, where they have one for each token.

    Raise `InputError` if a per-row column varies within a sentence.
    """
    if outputs.arguments["y"].ndim > 1:
        return outputs
    columns = _get_sentence_columns(outputs)
    if not _is_constant_in_sentences(columns, outputs.row_indices):
        raise InputError(
            f"With task='token_classification', {', '.join(columns)} must have one value for each "
            "sentence. Use task='classification' for a value for each token."
        )
    starts = find_run_starts(outputs.row_indices)
    sentences = {
        name: np.split(values, starts[1:])
        for name, values in outputs.arguments.items()
        if name in _TOKEN_ARGUMENTS
    }
    return ModelOutputs(
        take_rows(columns, starts) | sentences, outputs.row_indices[starts], outputs.are_logits
    )
