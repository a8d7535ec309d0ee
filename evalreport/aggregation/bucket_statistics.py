"""The mergeable statistics of each hash bucket, from which a long stream gets its block sums."""

from dataclasses import replace

from evalreport.aggregation.blocks import BUCKET_COUNT, BucketSizes, UnitKeys
from evalreport.aggregation.bucket_histogram import BucketHistogram
from evalreport.aggregation.statistics import (
    BucketStatistics,
    compute_mergeable_statistics,
)
from evalreport.schema.batch import Batch, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.arrays import split_indices_by_group
from evalreport.utils.types import Array


def summarize_buckets(
    batch: Batch, schema: InputSchema, id_hashes: Array | None
) -> BucketStatistics | None:
    """Summarize each bucket of `batch`, or return None if it has neither ids nor groups.

    Empty buckets are omitted. `id_hashes` is `hash_ids(batch.ids)`, or None to compute it.
    """
    if batch.ids is None and batch.groups is None:
        return None
    keys = UnitKeys.from_batch(batch, schema, id_hashes)
    rows = replace(
        batch,
        ids=None,
        groups=None,
        slices=None,
        gate_slices=None,
        sensitive_features=None,
        pixels=None,
    )
    buckets = keys.compute_buckets()
    indices_by_bucket = split_indices_by_group(buckets, BUCKET_COUNT)
    by_bucket = {
        bucket: compute_mergeable_statistics(take_rows(rows, indices), schema)
        for bucket, indices in enumerate(indices_by_bucket)
        if len(indices)
    }
    scores = BucketHistogram.from_batch(rows, buckets, schema)
    return BucketStatistics(BucketSizes.from_keys(keys, batch.weights), by_bucket, scores)
