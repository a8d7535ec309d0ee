"""The entity errors of a token classifier, and the sentences that show them."""

from dataclasses import dataclass
from enum import IntEnum

from evalreport.utils.types import FloatArray


class EntityOutcome(IntEnum):
    """How a true entity relates to the predicted ones, or a predicted entity to the true ones."""

    CORRECT = 0
    """One has the same span and type."""
    BOUNDARY_ERROR = 1
    """One of the same type overlaps it, with another span."""
    TYPE_ERROR = 2
    """One has the same span, with another type."""
    TYPE_AND_BOUNDARY_ERROR = 3
    """Only entities with other types and spans overlap it."""
    UNMATCHED = 4
    """None overlaps it: a true entity is missed, and a predicted one is spurious."""


@dataclass(frozen=True)
class EntitySummary:
    """The weight of the entities by type and `EntityOutcome`, each of shape (n_types, 5)."""

    types: tuple[str, ...]
    true_counts: FloatArray
    predicted_counts: FloatArray


@dataclass(frozen=True)
class EntitySpan:
    """An entity that covers the tokens from `start` up to, but not including, `stop`."""

    start: int
    stop: int
    entity_type: str
    outcome: EntityOutcome


@dataclass(frozen=True)
class SentenceExample:
    """A sentence with its true and predicted entities."""

    row: int | str
    """The sentence's id, or its input position if there are no ids."""
    tokens: tuple[str, ...]
    """The displayed tokens. They are placeholders if the example does not align with the tags."""
    true_spans: tuple[EntitySpan, ...]
    predicted_spans: tuple[EntitySpan, ...]
    unaligned_text: str | None = None
    """The example's text or read error, if `tokens` are placeholders."""


@dataclass(frozen=True)
class SentenceGroup:
    """Examples of the sentences that have one kind of error."""

    title: str
    sentence_count: int
    examples: tuple[SentenceExample, ...]
