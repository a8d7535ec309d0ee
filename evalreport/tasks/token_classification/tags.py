"""Parsing of BIO tags, and extraction of entities from them by the rules of conlleval."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalreport.schema.input_schema import InputSchema
from evalreport.utils.types import Array

OUTSIDE_TAG = "O"
_TAG_PATTERN = re.compile(r"(?P<prefix>[BIESLU])(?:[-_](?P<type>.+))?", re.DOTALL)
_UNNAMED_TYPE = "_"
_NO_TYPE = -1


class Entities(NamedTuple):
    """The entities in a sequence of tokens, in order. They do not overlap."""

    starts: Array
    stops: Array
    """The index after each entity's last token."""
    token_types: Array
    """The entity type index of each token, which is -1 outside entities."""

    @property
    def types(self) -> Array:
        """The type index of each entity."""
        return self.token_types[self.starts]


@dataclass(frozen=True)
class TagScheme:
    """What each class means for entities. The arrays have a last element for "no class"."""

    types: tuple[str, ...]
    type_indices: Array
    opens_entity: Array
    """Whether the tag has the prefix B, S or U."""
    closes_entity: Array
    """Whether the tag has the prefix E, L, S or U."""

    @staticmethod
    def from_tags(tags: Sequence[object]) -> "TagScheme | None":
        """Parse BIO, IO, BIOES or BILOU `tags`. Return None if they are none of those.

        Other tags, such as "[PAD]", are outside entities, if "O" is a tag and they are a minority.
        If no tag has an entity type, the result is None unless "B" is a tag.
        """
        invalid_count = len(find_invalid_tags(tags))
        if invalid_count and (OUTSIDE_TAG not in tags or 2 * invalid_count >= len(tags) - 1):
            return None
        matches = [_TAG_PATTERN.fullmatch(str(tag)) for tag in (*tags, OUTSIDE_TAG)]
        # Letters alone, as in the grades E and S, are prefixes only if B is among them.
        if "B" not in tags and not any(match and match["type"] for match in matches):
            return None
        prefixes = [match["prefix"] if match else OUTSIDE_TAG for match in matches]
        names = [match and (match["type"] or _UNNAMED_TYPE) for match in matches]
        types = tuple(sorted({name for name in names if name}))
        index_by_type = {name: index for index, name in enumerate(types)}
        return TagScheme(
            types,
            np.array(
                [index_by_type[name] if name else _NO_TYPE for name in names],
                np.min_scalar_type(-len(types) - 1),
            ),
            np.isin(prefixes, list("BSU")),
            np.isin(prefixes, list("ELSU")),
        )

    @staticmethod
    def from_schema(schema: InputSchema) -> "TagScheme | None":
        """Parse the labels or else their display names. Return None if neither are BIO tags."""
        return TagScheme.from_tags(schema.labels) or TagScheme.from_tags(schema.class_names)

    def extract_entities(self, class_indices: Array, sentence_starts: Array) -> Entities:
        """Return the entities of concatenated sentences that begin at `sentence_starts`.

        As in conlleval, an I or E tag that cannot continue an entity starts one.

        References
        ----------
        Tjong Kim Sang and De Meulder (2003), Introduction to the CoNLL-2003 Shared Task.
        """
        types = self.type_indices.take(class_indices)
        # Element i is whether an entity cannot extend from token i - 1 to token i.
        is_boundary = np.append(self.opens_entity.take(class_indices), True)
        is_boundary[1:] |= self.closes_entity.take(class_indices)
        is_boundary[1:-1] |= types[1:] != types[:-1]
        is_boundary[sentence_starts] = True
        is_inside = types != _NO_TYPE
        starts = np.flatnonzero(is_inside & is_boundary[:-1])
        return Entities(starts, np.flatnonzero(is_inside & is_boundary[1:]) + 1, types)


def find_invalid_tags(tags: Sequence[object]) -> list[object]:
    """Return the `tags` that are neither "O" nor a prefix with an optional entity type."""
    return [tag for tag in tags if tag != OUTSIDE_TAG and not _TAG_PATTERN.fullmatch(str(tag))]
