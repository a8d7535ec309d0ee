"""The selection of mistaken sentences, and the alignment of their text with their entities."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from evalreport.diagnostics.examples import get_counted_rows, get_input_positions, get_row_names
from evalreport.results.entities import EntityOutcome, EntitySpan, SentenceExample, SentenceGroup
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.tag_sequences import TagSequences
from evalreport.tasks.token_classification.matching import EntityCodes, classify_entities
from evalreport.tasks.token_classification.sentence_scores import get_sentences
from evalreport.tasks.token_classification.tags import Entities, TagScheme
from evalreport.utils import formatting
from evalreport.utils.types import Array
from evalreport.validation.examples import get_item, read_example
from evalreport.validation.labels import as_text

# Limits on the size of the page.
_EXAMPLES_PER_GROUP = 5
_MAX_TOKENS = 60
_MAX_TOKEN_LENGTH = 40
_LEADING_TOKEN_COUNT = 15

_ELLIPSIS = "…"
_TOKEN_FIELDS = ("tokens", "words")
_ERROR_KINDS = (
    ("Boundary errors", EntityOutcome.BOUNDARY_ERROR, False),
    ("Type errors", EntityOutcome.TYPE_ERROR, False),
    ("Type and boundary errors", EntityOutcome.TYPE_AND_BOUNDARY_ERROR, False),
    ("Missed entities", EntityOutcome.UNMATCHED, False),
    ("Spurious entities", EntityOutcome.UNMATCHED, True),
)
"""The title and outcome of each group, and whether the outcome is of a predicted entity."""


def collect_sentence_groups(
    examples: Any, record: Batch, schema: InputSchema
) -> tuple[SentenceGroup, ...]:
    """Read evenly spaced sentences with each kind of error from the `examples` option.

    Sentences with weight 0 are skipped, and a kind of error with no sentence has no group.
    """
    sentences, scheme = get_sentences(record), TagScheme.from_schema(schema)
    names, positions = get_row_names(record), get_input_positions(record)
    groups = []
    for title, has_error, focus in _find_errors(record):
        rows = np.flatnonzero(has_error & get_counted_rows(record))
        selected_rows = rows[:: max(len(rows) // _EXAMPLES_PER_GROUP, 1)][:_EXAMPLES_PER_GROUP]
        group_examples = []
        for row in selected_rows:
            sentence = sentences.select_rows(np.array([row]))
            tokens, text = _read_tokens(examples, int(positions[row]), sentence)
            true_spans, predicted_spans = _find_spans(sentence, scheme, schema)
            example = SentenceExample(
                names[[row]].tolist()[0], tokens, true_spans, predicted_spans, text
            )
            group_examples.append(_crop_sentence(example, focus))
        if group_examples:
            groups.append(SentenceGroup(title, len(rows), tuple(group_examples)))
    return tuple(groups)


def _find_errors(record: Batch) -> Iterator[tuple[str, Array, EntityOutcome | None]]:
    """Yield each group's title, the mask of its sentences, and the outcome that it shows."""
    sentences = get_sentences(record)
    if (entities := sentences.entities) is None:
        is_wrong = sentences.truth.values != sentences.predicted.values
        yield "Wrong tags", sentences.truth.filter_values(is_wrong).lengths > 0, None
    else:
        codes = EntityCodes.decode(entities.values)
        for title, outcome, is_predicted in _ERROR_KINDS:
            is_error = (codes.outcomes == outcome) & (codes.is_predicted == is_predicted)
            yield title, entities.filter_values(is_error).lengths > 0, outcome
    if record.is_newly_wrong is not None:
        yield "Worse than in the baseline", record.is_newly_wrong, None


def _read_tokens(
    examples: Any, position: int, sentence: TagSequences
) -> tuple[tuple[str, ...], str | None]:
    """Return a text for each labeled token, or else token numbers and the example's whole text.

    The example aligns if it has as many tokens as the input sentence has, with or without its
    unlabeled ones.
    """
    token_count = sentence.stored_value_count
    try:
        item = get_item(examples, position)
        if isinstance(item, Mapping):
            item = next(item[name] for name in _TOKEN_FIELDS if name in item)
        words = np.array(item.split() if isinstance(item, str) else list(item), dtype=object)
    except Exception:  # `read_example` describes the item or the error.
        words = np.zeros(0)
    if sentence.is_labeled is not None and len(words) == len(sentence.is_labeled.values):
        words = words[sentence.is_labeled.values]
    if len(words) == token_count:
        texts = (formatting.truncate(str(word), _MAX_TOKEN_LENGTH) for word in words)
        return tuple(as_text(text, "examples") for text in texts), None
    content = read_example(examples, position)
    text = content.text or content.problem or "; ".join(map(": ".join, content.fields))
    return tuple(f"#{index}" for index in range(token_count)), text


def _find_spans(
    sentence: TagSequences, scheme: TagScheme | None, schema: InputSchema
) -> tuple[tuple[EntitySpan, ...], tuple[EntitySpan, ...]]:
    """Return the true and the predicted spans. Without a `scheme`, each wrong token is one."""
    truth, predicted = sentence.truth.values, sentence.predicted.values
    if scheme is None:
        wrong, type_names = np.flatnonzero(truth != predicted), (*schema.class_names, "no answer")
        true_entities = Entities(
            wrong, wrong + 1, np.where(truth != predicted, truth.astype(int), -1)
        )
        predicted_entities = Entities(wrong, wrong + 1, predicted)
    else:
        type_names, sentence_starts = scheme.types, np.zeros(1, np.intp)
        true_entities = scheme.extract_entities(truth, sentence_starts)
        predicted_entities = scheme.extract_entities(predicted, sentence_starts)

    def list_spans(entities: Entities, others: Entities) -> tuple[EntitySpan, ...]:
        """Return `entities` with their outcomes against `others`."""
        columns = (
            entities.starts,
            entities.stops,
            entities.types,
            classify_entities(entities, others),
        )
        return tuple(
            EntitySpan(start, stop, type_names[type_index], EntityOutcome(outcome))
            for start, stop, type_index, outcome in np.column_stack(columns).tolist()
        )

    return list_spans(true_entities, predicted_entities), list_spans(
        predicted_entities, true_entities
    )


def _crop_sentence(example: SentenceExample, focus: EntityOutcome | None) -> SentenceExample:
    """Keep at most `_MAX_TOKENS` tokens, around the first error with the outcome `focus`.

    If no span has that outcome, the first error of any kind is used. An ellipsis token is added at
    each cropped end.
    """
    if len(example.tokens) <= _MAX_TOKENS:
        return example
    spans = (*example.true_spans, *example.predicted_spans)
    first = min(
        spans,
        key=lambda span: (span.outcome != focus, span.outcome == EntityOutcome.CORRECT, span.start),
    )
    start = max(first.start - _LEADING_TOKEN_COUNT, 0)
    stop = start + _MAX_TOKENS
    prefix = (_ELLIPSIS,) if start else ()
    suffix = (_ELLIPSIS,) if stop < len(example.tokens) else ()
    offset = start - len(prefix)

    def crop_spans(spans: tuple[EntitySpan, ...]) -> tuple[EntitySpan, ...]:
        """Return the visible parts of `spans`, indexed in the cropped tokens."""
        return tuple(
            replace(span, start=max(span.start, start) - offset, stop=min(span.stop, stop) - offset)
            for span in spans
            if span.start < stop and span.stop > start
        )

    return replace(
        example,
        tokens=prefix + example.tokens[start:stop] + suffix,
        true_spans=crop_spans(example.true_spans),
        predicted_spans=crop_spans(example.predicted_spans),
    )
