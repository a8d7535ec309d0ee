"""Deduplicates (unit, class) entries, a million of which often have a few thousand patterns."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evalreport.aggregation.groups import factorize_groups
from evalreport.utils.arrays import find_representative_indices, sum_by_group
from evalreport.utils.types import Array, FloatArray

_MIN_ENTRIES_TO_DEDUPLICATE = 1000


@dataclass(frozen=True)
class UniquePatterns:
    """The distinct patterns among entries, and which units have them."""

    unit: Array
    """Each entry's unit index."""
    pattern: Array
    """Each entry's pattern index."""
    representatives: Array
    """The index of one entry with each pattern."""
    unit_count: int

    @staticmethod
    def from_entries(unit: Array, unit_count: int, features: Iterable[Array]) -> "UniquePatterns":
        """Give entries one pattern if all their non-negative `features` are equal.

        Each entry is its own pattern if there are fewer than `_MIN_ENTRIES_TO_DEDUPLICATE`, or if
        the features that vary are fractional or too large to pack.
        """
        keys = (
            _encode_features(features, len(unit))
            if len(unit) >= _MIN_ENTRIES_TO_DEDUPLICATE
            else None
        )
        if keys is None:
            indices = np.arange(len(unit), dtype=unit.dtype)
            return UniquePatterns(unit, indices, indices, unit_count)
        pattern, distinct = factorize_groups(keys)
        return UniquePatterns(
            unit,
            pattern.astype(unit.dtype),
            find_representative_indices(pattern, len(distinct)),
            unit_count,
        )

    @cached_property
    def representative_units(self) -> Array:
        """The unit index of each pattern's representative entry."""
        return self.unit.take(self.representatives)

    def sum_by_unit(self, values: FloatArray) -> FloatArray:
        """Sum one value for each pattern over each unit's entries."""
        sums: FloatArray = np.atleast_1d(self._incidence @ values)
        return sums

    def sum_by_pattern(self, values: FloatArray) -> FloatArray:
        """Sum one value for each unit over each pattern's entries."""
        return sum_by_group(self.pattern, values.take(self.unit), len(self.representatives))

    @cached_property
    def _incidence(self) -> Any:
        """The sparse matrix that counts each unit's entries with each pattern."""
        from scipy import sparse  # It takes a while to load, and the metrics alone do not need it.

        cells, shape = (self.unit, self.pattern), (self.unit_count, len(self.representatives))
        return sparse.csr_array((np.ones(len(self.unit)), cells), shape=shape)


def _encode_features(features: Iterable[Array], size: int) -> Array | None:
    """Pack `features` into one int64, or return None if they are fractional or too large."""
    keys, key_range = np.zeros(size, dtype=np.int64), 1
    for feature in features:
        minimum, maximum = float(feature.min()), float(feature.max())
        if minimum == maximum:
            continue
        key_range *= int(maximum) + 1
        if key_range >= 2**62 or ((digits := feature.astype(np.int64)) != feature).any():
            return None
        keys *= int(maximum) + 1
        keys += digits
    return keys
