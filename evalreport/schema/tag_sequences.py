"""The encoded outcomes of token classification, stored as ragged arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evalreport.utils.types import Array


@dataclass(frozen=True)
class RaggedArray:
    """Rows of different lengths, concatenated along the first axis of `values`."""

    values: Array
    lengths: Array

    def get_row(self, row: int) -> Array:
        """Return the values of one row."""
        start = self.lengths[:row].sum()
        return self.values[start : start + self.lengths[row]]

    def compute_row_indices(self) -> Array:
        """Return the row index of each value."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def filter_values(self, mask: Array) -> RaggedArray:
        """Return every row, with only the values at which `mask` is True."""
        indices = np.flatnonzero(mask)
        lengths = np.diff(indices.searchsorted(self.lengths.cumsum()), prepend=0)
        return RaggedArray(self.values.take(indices, axis=0), lengths)

    def select_rows(self, rows: Array | slice) -> RaggedArray:
        """Return the rows at `rows`, which are integer indices or a slice."""
        lengths = self.lengths[rows]
        shifts = self.lengths.cumsum()[rows] - lengths.cumsum()
        indices = np.repeat(shifts, lengths) + np.arange(lengths.sum())
        return RaggedArray(self.values.take(indices, axis=0), lengths)


@dataclass(frozen=True)
class TagSequences:
    """The labeled tokens and the entities of each sentence."""

    truth: RaggedArray
    """The true class index of each token."""
    predicted: RaggedArray
    entities: RaggedArray | None = None
    """A code for the type and outcome of each true and predicted entity. None without BIO tags."""
    is_labeled: RaggedArray | None = None
    """Whether each input token is in `truth`. Set only if examples need it, and never stored."""

    def __len__(self) -> int:
        """Return the number of sentences."""
        return len(self.truth.lengths)

    @property
    def stored_value_count(self) -> int:
        """The number of stored outcomes: one pair per token."""
        return len(self.truth.values)

    def select_rows(self, rows: Array | slice) -> TagSequences:
        """Return the sentences at `rows`, which are integer indices or a slice."""
        return TagSequences(*(field and field.select_rows(rows) for field in vars(self).values()))

    @classmethod
    def concatenate(cls, parts: Sequence[TagSequences]) -> TagSequences:
        """Return the sentences of `parts`, in order."""
        return cls(
            **{
                name: RaggedArray(
                    np.concatenate([getattr(part, name).values for part in parts]),
                    np.concatenate([getattr(part, name).lengths for part in parts]),
                )
                for name, field in vars(parts[0]).items()
                if field is not None
            }
        )

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays to store, by their keys in predictions.npz."""
        arrays = {
            "y": self.truth.values,
            "y_pred": self.predicted.values,
            "token_counts": self.truth.lengths,
        }
        if self.entities is not None:
            arrays |= {"entities": self.entities.values, "entity_counts": self.entities.lengths}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> TagSequences:
        """Return the outcomes that `to_arrays` stored in `arrays`."""
        lengths = arrays["token_counts"]
        entities = None
        if "entities" in arrays:
            entities = RaggedArray(arrays["entities"], arrays["entity_counts"])
        return cls(
            RaggedArray(arrays["y"], lengths), RaggedArray(arrays["y_pred"], lengths), entities
        )
