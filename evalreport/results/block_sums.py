"""The block sums of influence values, which pair two reports that store no rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from evalreport.utils.types import FloatArray

BlockKey = Literal["group", "id", "index"]


@dataclass(frozen=True)
class MetricBlockSums:
    """The influence of each block of units on one metric."""

    sums: FloatArray
    """Centered, of shape (n_blocks,). A user's metric pools the blocks into at most 30."""
    degrees_of_freedom: float
    """Those of the variance: n_blocks - 1, or fewer if a small class or few groups dominate it."""
    padding: float = 0.0
    """How far one more row could move a metric of counts. See `run_block_t_test`."""


@dataclass(frozen=True)
class BlockSums:
    """The influence of fixed blocks of units on the metrics that a comparison may test."""

    block_key: BlockKey
    """What determines a unit's block."""
    digest: str
    """A one-way digest of the keys and the block sizes. Equal digests mean equal blocks."""
    metrics: dict[str, MetricBlockSums]
    """By portable metric key. See `MetricCatalog.to_portable_key`."""

    def drop_metrics(self, keys: Collection[str]) -> "BlockSums":
        """Return the block sums without those of the metrics `keys`."""
        metrics = {key: sums for key, sums in self.metrics.items() if key not in keys}
        return replace(self, metrics=metrics)
