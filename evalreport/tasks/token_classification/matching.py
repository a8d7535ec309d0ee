"""Matching of true and predicted entities, and the integer codes that store the result."""

from typing import NamedTuple

import numpy as np

from evalreport.results.entities import EntityOutcome
from evalreport.schema.tag_sequences import RaggedArray
from evalreport.tasks.token_classification.tags import Entities, TagScheme
from evalreport.utils.types import Array

CODES_PER_TYPE = 2 * len(EntityOutcome)


class EntityCodes(NamedTuple):
    """The fields of the codes in `TagSequences.entities`. A correct entity occurs on both sides."""

    types: Array
    is_predicted: Array
    outcomes: Array

    def encode(self) -> Array:
        """Return the flat indices into an array of shape (n_types, 2, n_outcomes)."""
        sides = self.types.astype(np.int32) * 2 + self.is_predicted
        codes: Array = sides * len(EntityOutcome) + self.outcomes
        return codes

    @classmethod
    def decode(cls, codes: Array) -> "EntityCodes":
        """Split the result of `encode` into its fields."""
        sides, outcomes = np.divmod(codes, len(EntityOutcome))
        return cls(sides // 2, sides % 2 == 1, outcomes)


def classify_entities(entities: Entities, others: Entities) -> Array:
    """Return the `EntityOutcome` of each of `entities`, given `others` on the same tokens."""
    if not len(others.starts):
        return np.full(len(entities.starts), EntityOutcome.UNMATCHED, np.int8)
    # The first of `others` that ends after the entity's start, or else the last of them.
    nearest = np.minimum(others.stops.searchsorted(entities.starts, "right"), len(others.stops) - 1)
    starts, stops = others.starts[nearest], others.stops[nearest]
    overlaps = (starts < entities.stops) & (stops > entities.starts)
    has_same_span = (starts == entities.starts) & (stops == entities.stops)
    # Tokens between entities never count, so each reduction may run up to the next entity.
    is_same_type = (entities.token_types == others.token_types) & (entities.token_types >= 0)
    has_same_type = np.logical_or.reduceat(is_same_type, entities.starts)
    outcomes = np.select(
        [has_same_span & has_same_type, has_same_type, has_same_span, overlaps],
        [
            EntityOutcome.CORRECT,
            EntityOutcome.BOUNDARY_ERROR,
            EntityOutcome.TYPE_ERROR,
            EntityOutcome.TYPE_AND_BOUNDARY_ERROR,
        ],
        EntityOutcome.UNMATCHED,
    )
    return outcomes.astype(np.int8)


def match_entities(truth: RaggedArray, predicted: RaggedArray, scheme: TagScheme) -> RaggedArray:
    """Return the codes of each sentence's true and predicted entities."""
    sentence_starts = truth.lengths.cumsum() - truth.lengths
    true_entities = scheme.extract_entities(truth.values, sentence_starts)
    predicted_entities = scheme.extract_entities(predicted.values, sentence_starts)
    starts = np.append(true_entities.starts, predicted_entities.starts)
    codes = EntityCodes(
        np.append(true_entities.types, predicted_entities.types),
        np.arange(len(starts)) >= len(true_entities.starts),
        np.append(
            classify_entities(true_entities, predicted_entities),
            classify_entities(predicted_entities, true_entities),
        ),
    ).encode()
    order = np.argsort(starts, kind="stable")
    lengths = np.diff(starts[order].searchsorted(sentence_starts), append=len(starts))
    return RaggedArray(codes[order], lengths)
