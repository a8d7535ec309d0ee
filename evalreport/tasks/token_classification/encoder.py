"""How token classification validates and encodes input."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evalreport.schema.batch import Batch, Pixels, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.schema.tag_sequences import RaggedArray, TagSequences
from evalreport.tasks.token_classification.matching import match_entities
from evalreport.tasks.token_classification.sentences import read_sentences, validate_lengths
from evalreport.tasks.token_classification.tags import OUTSIDE_TAG, TagScheme
from evalreport.utils.errors import SCORES, Y_PRED, InputError, Y, mark_argument
from evalreport.utils.types import Array
from evalreport.validation.arrays import EmptyInputError, RowError
from evalreport.validation.classes import get_ignored_labels
from evalreport.validation.encoder import EncodedRows, ModelOutputs, TaskEncoder
from evalreport.validation.labels import factorize, read_labels
from evalreport.validation.raw_rows import RawRows, read_score_matrix
from evalreport.validation.row_encoding import encode_rows
from evalreport.validation.schema_inference import infer_schema

PADDING_LABEL = -100


class TokenEncoder(TaskEncoder):
    """The encoder of sentences, which have one tag per token."""

    outcomes_type = TagSequences
    input_sources = frozenset({"logged_rows", "sequence_table"})
    score_layouts = frozenset({"confidence"})

    def encode(
        self, outputs: ModelOutputs, options: Options, schema: InputSchema | None, *, streamed: bool
    ) -> EncodedRows:
        """Encode the labeled tokens and their entities, and drop sentences that have no token."""
        true_tokens = read_sentences(outputs.y, Y)
        true_tags, is_labeled = _drop_padding(true_tokens.values, options)
        labeled_mask = RaggedArray(is_labeled, true_tokens.lengths)
        lengths = labeled_mask.filter_values(is_labeled).lengths
        ignored_count = len(is_labeled) - len(true_tags)

        def read_labeled_tokens(value: Any, argument: str) -> Array:
            """Return the entries of `value` for the tokens that have a true tag."""
            tokens = read_sentences(value, argument, has_vectors=argument == SCORES)
            validate_lengths(tokens.lengths, true_tokens.lengths, argument)
            return tokens.values[is_labeled] if ignored_count else tokens.values

        predicted_tags, scores = (
            None if value is None else read_labeled_tokens(value, argument)
            for value, argument in ((outputs.y_pred, Y_PRED), (outputs.scores, SCORES))
        )
        if not len(true_tags):
            raise EmptyInputError(f"{Y} has no labeled token. Pass at least one.", ignored_count)
        has_schema = schema is not None
        try:
            rows = _parse_tokens(true_tags, predicted_tags, scores, options)
            schema = schema or infer_schema(rows, options, self, streamed=streamed)
            tokens = encode_rows(rows, schema, validate_scores=has_schema)
        except RowError as error:
            raise error.map_row_indices(np.repeat(np.arange(len(lengths)), lengths)) from None

        if not has_schema and schema.ignore_label is not None:
            _reject_ignored_outside_tag(schema, options)
        outcomes = _build_outcomes(tokens, lengths, schema)
        if ignored_count and options.get("examples") is not None:
            outcomes = replace(outcomes, is_labeled=labeled_mask)
        scored_tokens = None if tokens.scores is None else Pixels(tokens, lengths)
        batch = Batch(outcomes, pixels=scored_tokens, ignored_count=ignored_count)
        if not lengths.all():
            sentence_indices = np.flatnonzero(lengths)
            batch = replace(take_rows(batch, sentence_indices), input_indices=sentence_indices)
        return EncodedRows(schema, batch, len(lengths), rows)


def _drop_padding(tags: Array, options: Options) -> tuple[Any, Array]:
    """Return the `tags` that are not missing, -100 or `ignore_label`, and the mask of those."""
    ignored_labels = get_ignored_labels(options)
    codes, values = factorize(tags, Y)
    is_kept = np.array([value not in (PADDING_LABEL, *ignored_labels) for value in values], bool)
    is_labeled = np.append(is_kept, False)[codes]
    return pd.Categorical.from_codes(codes[is_labeled], values), is_labeled


def _reject_ignored_outside_tag(schema: InputSchema, options: Options) -> None:
    """Raise if `ignore_label` removes the tag "O" from BIO tags, as a label or a display name."""
    class_names: Any = options.get("class_names")
    names = class_names.values() if isinstance(class_names, Mapping) else class_names
    is_named = names is not None and OUTSIDE_TAG in list(names)
    is_ignored = OUTSIDE_TAG in get_ignored_labels(options) or (
        is_named and OUTSIDE_TAG not in schema.class_names
    )
    if is_ignored and TagScheme.from_schema(schema):
        raise InputError(
            f"{mark_argument('ignore_label')} names the tag 'O', which would hide every spurious "
            "entity. Omit it: entity metrics already give no credit for 'O'."
        )


def _parse_tokens(
    true_tags: Any, predicted_tags: Array | None, scores: Array | None, options: Options
) -> RawRows:
    """Validate the labeled tokens as single-label rows."""
    predicted = None
    if predicted_tags is not None:
        has_labels = options.get("labels") is not None
        predicted = read_labels(predicted_tags, Y_PRED, allow_invalid=has_labels)
    matrix = None if scores is None else read_score_matrix(scores, len(true_tags))
    return RawRows(read_labels(true_tags, Y), predicted, matrix)


def _build_outcomes(tokens: Batch, lengths: Array, schema: InputSchema) -> TagSequences:
    """Split the encoded `tokens` into sentences of `lengths`, and match any entities."""
    truth = RaggedArray(tokens.class_pairs.truth, lengths)
    predicted = RaggedArray(tokens.class_pairs.predicted, lengths)
    scheme = TagScheme.from_schema(schema)
    return TagSequences(
        truth, predicted, match_entities(truth, predicted, scheme) if scheme else None
    )
