"""Assigns units to blocks that depend on neither the model nor, given keys, the row order.

A unit's key is hashed to one of `BUCKET_COUNT` buckets. Adjacent buckets are then joined until each
block is large enough not to reveal a single row. Bucket sizes can be merged between batches.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from evalreport.aggregation.id_checksum import hash_ids
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.types import Array

BUCKET_COUNT = 128
MIN_BLOCK_COUNT = 10
MIN_BLOCK_CLUSTERS = 3
MIN_BLOCK_ROWS = 18
"""The last bucket of a block overshoots this, so that a block has about 20 rows or more."""


class UnitKeys(NamedTuple):
    """The keys that determine the rows' buckets."""

    kind: Literal["group", "id", "index"]
    hashes: Array
    """The uint64 hash of each row's key."""

    @staticmethod
    def from_batch(batch: Batch, schema: InputSchema, id_hashes: Array | None = None) -> "UnitKeys":
        """Hash each row's group, or else its id, or else its index.

        Groups count only if `schema.grouped_by` is set and is not "ids". `id_hashes` is
        `hash_ids(batch.ids)`, if the caller has it already.
        """
        if batch.groups is not None and schema.grouped_by not in (None, "ids"):
            return UnitKeys("group", hash_ids(batch.groups))
        if batch.ids is not None:
            return UnitKeys("id", hash_ids(batch.ids) if id_hashes is None else id_hashes)
        return UnitKeys("index", hash_ids(np.arange(len(batch))))

    def compute_buckets(self) -> Array:
        """Return each row's bucket index."""
        return (self.hashes & np.uint64(BUCKET_COUNT - 1)).astype(np.intp)


@dataclass(frozen=True)
class BucketSizes:
    """The number of rows in each bucket, and a checksum of their keys."""

    row_counts: Array
    """Of shape (BUCKET_COUNT,). Rows of weight 0 hide no other row, and are not counted."""
    key_sum: int
    """The sum of the hashes, modulo 2⁶⁴."""

    @staticmethod
    def from_keys(keys: UnitKeys, weights: Array | None) -> "BucketSizes":
        """Count each bucket's rows of positive weight, and sum the hashes of all `keys`."""
        buckets = keys.compute_buckets()
        counted = buckets if weights is None else buckets[weights > 0]
        return BucketSizes(np.bincount(counted, minlength=BUCKET_COUNT), int(keys.hashes.sum()))

    def merge(self, other: "BucketSizes") -> "BucketSizes":
        """Return the sizes for the rows of both."""
        key_sum = (self.key_sum + other.key_sum) % 2**64
        return BucketSizes(self.row_counts + other.row_counts, key_sum)


def join_buckets(row_counts: Array, cluster_counts: Array | None, min_rows: int) -> Array | None:
    """Return the block index of each bucket, or None if there are under `MIN_BLOCK_COUNT` blocks.

    Parameters
    ----------
    row_counts : ndarray of shape (BUCKET_COUNT,)
        The rows in each bucket.
    cluster_counts : ndarray of shape (BUCKET_COUNT,) or None
        The groups in each bucket, of which a block needs `MIN_BLOCK_CLUSTERS`. None with no groups.
    min_rows : int
        The rows that a block needs.
    """
    clusters = row_counts if cluster_counts is None else cluster_counts
    block_by_bucket = np.empty(BUCKET_COUNT, dtype=np.intp)
    block_count = block_rows = block_clusters = 0
    for bucket in range(BUCKET_COUNT):
        block_by_bucket[bucket] = block_count
        block_rows += row_counts[bucket]
        block_clusters += clusters[bucket]
        if block_rows >= min_rows and block_clusters >= MIN_BLOCK_CLUSTERS:
            block_count, block_rows, block_clusters = block_count + 1, 0, 0
    if block_count < MIN_BLOCK_COUNT:
        return None
    return np.minimum(block_by_bucket, block_count - 1)  # The remainder joins the last block.
