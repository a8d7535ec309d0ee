"""Mergeable checksums of the ids, true labels and weights, independent of the row order.

Stored reports are compared by these values, so the hash functions must never change.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evalreport.aggregation.aggregator import get_aggregator
from evalreport.aggregation.counts import WeightTotals
from evalreport.schema.batch import Batch, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.parallel import split_for_cache
from evalreport.utils.types import Array, FloatArray

PROJECTION_COUNT = 4
"""One for each 16-bit word of an id's hash."""
_HASH_OFFSET = np.uint64(0x9E3779B97F4A7C15)
_INTEGER_PATTERN = r"^(0|-?[1-9][0-9]{0,18})$"


@dataclass(frozen=True)
class IdChecksum:
    """Sums over rows or images. They can identify a row, so they are never stored."""

    id_sum: int
    """The sum of the ids' hashes, modulo 2⁶⁴."""
    class_sums: Array
    """The same sum for each true class. An image counts once for each pixel of the class."""
    coefficient_sums: FloatArray
    """Σu for each projection, where u in [-1, 1) is derived from the id's hash."""
    weighted_sums: FloatArray
    """Σwu for each projection. Unlike a hash, it can be compared within a tolerance."""
    totals: WeightTotals

    def merge(self, other: "IdChecksum") -> "IdChecksum":
        """Return the checksum of the rows of both."""
        return IdChecksum(
            (self.id_sum + other.id_sum) % 2**64,
            self.class_sums + other.class_sums,
            self.coefficient_sums + other.coefficient_sums,
            self.weighted_sums + other.weighted_sums,
            self.totals.merge(other.totals),
        )

    @property
    def weight_projections(self) -> FloatArray:
        """Σ(w - mean(w))u / √Σw², which is 0 for equal weights and ignores their scale."""
        mean_weight = self.totals.weight_sum / self.totals.unit_count
        centered_sums = self.weighted_sums - mean_weight * self.coefficient_sums
        projections: FloatArray = centered_sums / np.sqrt(self.totals.squared_weight_sum)
        return projections


def compute_id_checksum(
    batch: Batch, schema: InputSchema, id_hashes: Array | None = None
) -> IdChecksum | None:
    """Return the checksum of `batch`, or None if it has no ids.

    Reweighting to `schema.prevalence` is undone, since it is no property of the test set.
    `id_hashes` is `hash_ids(batch.ids)`, if the caller has it already.
    """
    if batch.ids is None:
        return None
    hashes = hash_ids(batch.ids) if id_hashes is None else id_hashes
    rows = Batch(batch.outcomes, weights=batch.weights)
    checksums = (
        _compute_chunk_checksum(take_rows(rows, chunk), hashes[chunk], schema)
        for chunk in split_for_cache(len(rows))
    )
    return reduce(IdChecksum.merge, checksums)


def _compute_chunk_checksum(batch: Batch, hashes: Array, schema: InputSchema) -> IdChecksum:
    """Return the checksum of a batch that fits in the CPU cache, given its ids' `hashes`."""
    weights = batch.weights
    class_sums = get_aggregator(schema.task).sum_hashes_by_class(batch, hashes, schema)
    if weights is not None and schema.class_weights is not None:
        weights = weights / np.take(schema.class_weights, batch.class_pairs.truth)
    coefficient_sums = weighted_sums = np.zeros(PROJECTION_COUNT)
    if weights is not None:
        coefficients = hashes.astype("<u8").view("<i2").reshape(-1, PROJECTION_COUNT) / 2**15
        coefficient_sums, weighted_sums = coefficients.sum(axis=0), weights @ coefficients
    totals = WeightTotals.from_weights(len(batch), weights)
    return IdChecksum(int(hashes.sum()), class_sums, coefficient_sums, weighted_sums, totals)


def hash_ids(ids: Array) -> Array:
    """Return a uint64 hash of each id. The integer 7 and the text "7" are the same id."""
    if ids.dtype.kind == "i":
        return _hash_integers(ids)
    encoded = [str(item).encode("utf-8", "surrogatepass") for item in ids.tolist()]
    texts = pa.array(encoded, pa.large_binary())
    is_integer = np.array(pc.match_substring_regex(texts, _INTEGER_PATTERN))
    # 19 digits can overflow int64, and such an id is hashed as text.
    decimals = texts.filter(pa.array(is_integer)).cast(pa.large_string()).cast(pa.decimal128(19))
    lowest, highest = (pa.scalar(bound, decimals.type) for bound in (-(2**63), 2**63 - 1))
    fits_int64 = pc.and_(pc.greater_equal(decimals, lowest), pc.less_equal(decimals, highest))
    is_integer[is_integer] = np.array(fits_int64)
    hashes = np.empty(len(ids), dtype=np.uint64)
    hashes[is_integer] = _hash_integers(decimals.filter(fits_int64).cast(pa.int64()).to_numpy())
    other_texts = np.array(encoded, dtype=object)[~is_integer]
    hashes[~is_integer] = pd.util.hash_array(other_texts, categorize=False)
    return hashes


def _hash_integers(integers: Array) -> Array:
    """Return a uint64 hash of each integer."""
    hashes = np.empty(len(integers), dtype=np.uint64)
    for chunk in split_for_cache(len(integers)):
        # pandas maps 0 to 0, which would add nothing to a sum, so the ids are offset first.
        offset_ids = integers[chunk].astype(np.int64).view(np.uint64) + _HASH_OFFSET
        hashes[chunk] = pd.util.hash_array(offset_ids)
    return hashes
