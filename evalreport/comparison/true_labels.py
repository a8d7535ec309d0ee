"""The true labels of consecutive units, as the ordered label fingerprint hashes them."""

from typing import NamedTuple

import numpy as np

from evalreport.aggregation.unit_counts import count_by_unit_and_class
from evalreport.schema.batch import Outcomes
from evalreport.utils.types import Array


class TrueLabels(NamedTuple):
    """The true labels of consecutive units. The dtypes of the counts are part of the hash."""

    class_indices: Array
    """The true classes of the first unit, then those of the second, and so on."""
    classes_per_unit: Array | None = None
    """The number of true classes of each unit. None if each unit has exactly one."""
    item_counts: Array | None = None
    """The number of items, such as pixels, for each element of `class_indices`."""

    @classmethod
    def from_unit_counts(cls, outcomes: Outcomes, class_count: int) -> "TrueLabels":
        """Return the classes with nonzero support in each unit, and that support."""
        counts = count_by_unit_and_class(outcomes, class_count)
        support = counts.tp + counts.fn
        nonzero = np.flatnonzero(support > 0)
        return cls(
            counts.label.take(nonzero).astype(np.min_scalar_type(class_count)),
            np.bincount(counts.unit.take(nonzero), minlength=len(counts.size)).astype("<u4"),
            support.take(nonzero).astype("<i8"),
        )

    def sort_within_units(self) -> "TrueLabels":
        """Return a copy in which the class indices of each unit ascend."""
        if self.classes_per_unit is None:
            return self
        unit_indices = np.repeat(np.arange(len(self.classes_per_unit)), self.classes_per_unit)
        order = np.argsort(unit_indices << 32 | self.class_indices, kind="stable")
        item_counts = None if self.item_counts is None else self.item_counts.take(order)
        return TrueLabels(self.class_indices.take(order), self.classes_per_unit, item_counts)
