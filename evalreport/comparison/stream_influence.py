"""The influence of blocks on the metrics of a stream that kept no rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from evalreport.aggregation.statistics import BucketStatistics, SufficientStatistics
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import compute_metrics
from evalreport.stats.influence import Influence
from evalreport.utils.types import Array
from evalreport.variance.sample import Sample

_ROUNDING_ERROR = 1e-12


def compute_stream_influences(
    buckets: BucketStatistics,
    block_by_bucket: Array,
    sample: Sample,
    metric_set: MetricSet,
    keys: Sequence[str],
) -> dict[str, Influence]:
    """Return the blocks' influence on each metric in `keys`, from the positive jackknife.

    Statistics can be merged but not subtracted, so each block is added a second time. With the
    share s of the weight, its influence is (1 + s) times the change in the metric, which is exact
    for a mean. A metric that no block changes is left out: it is a maximum, or it depends on
    statistics that the buckets lack.

    Parameters
    ----------
    buckets : BucketStatistics
        The mergeable statistics of each bucket.
    block_by_bucket : ndarray of shape (BUCKET_COUNT,)
        The block index of each bucket.
    sample : Sample
        The statistics of the whole stream.
    metric_set : MetricSet
    keys : sequence of str

    References
    ----------
    Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapter 21.
    """
    schema, overall = sample.schema, sample.state
    # The metrics are computed once for each block, so the others are left out.
    metrics = (metric for key, metric in metric_set.metrics.items() if key in keys)
    selected_set = MetricSet(metrics, metric_set.columns.values())

    def compute_values(statistics: SufficientStatistics, multiplicities: Array) -> list[float]:
        """Return the value of each of `keys`, for buckets that count `multiplicities` times."""
        score_sums = statistics.score_sums or overall.score_sums
        state = replace(overall, counts=statistics.counts, score_sums=score_sums, groups=None)
        metric_values = compute_metrics(state, schema, selected_set)
        table = buckets.scores.build_table(multiplicities) if buckets.scores else None

        def compute_value(key: str) -> float:
            """Return one value. Of the ranking metrics, only the positive class's are defined."""
            column = metric_set.columns.get(metric_set.catalog.get_column(key) or "")
            if column is None or column.statistic is None:
                return metric_values.get_value(key, schema)
            class_key = metric_set.catalog.find_class_key(key, schema)
            if (
                table is None
                or class_key is None
                or class_key.class_index != schema.positive_class_index
            ):
                return np.nan
            return column.statistic.compute_value(table)

        return [compute_value(key) for key in keys]

    parts_by_block: dict[int, list[SufficientStatistics]] = {}
    for bucket, statistics in sorted(buckets.by_bucket.items()):
        parts_by_block.setdefault(block_by_bucket[bucket], []).append(statistics)
    blocks = [reduce(SufficientStatistics.merge, parts) for parts in parts_by_block.values()]
    total = reduce(SufficientStatistics.merge, blocks)
    changes = np.array(
        [
            compute_values(total.merge(block), 1.0 + (block_by_bucket == index))
            for index, block in enumerate(blocks)
        ]
    )
    values = compute_values(total, np.ones(len(block_by_bucket)))
    weights = np.array([block.counts.totals.weight_sum for block in blocks])
    influences = (changes - values).T * (1 + weights / weights.sum())
    return {
        key: Influence.from_rows(row)
        for key, value, row in zip(keys, values, influences, strict=True)
        if np.abs(row).max() > _ROUNDING_ERROR * abs(value)
    }
