"""A row's numbers of each outcome, packed into one integer so that equal rows can be merged."""

from typing import NamedTuple

import numpy as np

from evalreport.utils.types import Array

_COUNT_BITS = 17  # Holds any count up to `limits.MAX_CLASSES`.
_UNMEASURED_BITS = 63 - 3 * _COUNT_BITS


class RowProfiles(NamedTuple):
    """Each row's number of true positive, false positive, false negative and unmeasured labels."""

    tp: Array
    fp: Array
    fn: Array
    unmeasured: Array

    def to_keys(self, label_count: int) -> Array:
        """Pack each row's counts into a non-negative int64."""
        keys = self.unmeasured.astype(np.int64) // _compute_unmeasured_resolution(label_count)
        for counts in (self.tp, self.fp, self.fn):
            keys = keys << _COUNT_BITS | counts.astype(np.int64)
        return keys

    @classmethod
    def from_keys(cls, keys: Array, label_count: int) -> "RowProfiles":
        """Unpack the result of `to_keys`."""
        keys, fn = np.divmod(keys, 2**_COUNT_BITS)
        keys, fp = np.divmod(keys, 2**_COUNT_BITS)
        keys, tp = np.divmod(keys, 2**_COUNT_BITS)
        return cls(tp, fp, fn, keys * _compute_unmeasured_resolution(label_count))


def _compute_unmeasured_resolution(label_count: int) -> int:
    """Return the multiple that unmeasured counts are rounded down to: 1 up to 4,095 labels.

    Profiles determine only variances, so the rounding changes no metric value.
    """
    return (label_count >> _UNMEASURED_BITS) + 1
