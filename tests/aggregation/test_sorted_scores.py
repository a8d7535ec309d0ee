import numpy as np
import pytest

from evalreport.aggregation.sorted_scores import ThresholdTableBuilder, split_and_sort


@pytest.mark.parametrize("thresholds", [None, np.array([-9, -0.5, 0, 0.25, 9])])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("decimals", [1, 12])
def test_table_matches_counting_at_each_threshold(thresholds, is_weighted, decimals):
    rng = np.random.default_rng(0)
    scores, is_positive = rng.normal(size=200).round(decimals), rng.random(200) < 0.3
    weights = rng.random(200) if is_weighted else np.ones(200)
    positives, negatives = split_and_sort(
        scores.copy(),
        np.flatnonzero(is_positive),
        weights if is_weighted else None,
        keeps_rows=False,
    )
    table, _ = ThresholdTableBuilder(positives, thresholds).build_table(negatives)
    for power, both in ((1, (table.positives, table.negatives)), (2, table.squared_counts)):
        for counts, mask in zip(both, (is_positive, ~is_positive), strict=True):
            row_weights = weights**power * mask
            assert counts.at_least == pytest.approx((scores >= table.low[:, None]) @ row_weights)
            assert counts.above == pytest.approx((scores > table.low[:, None]) @ row_weights)
            assert counts.total == pytest.approx(row_weights.sum())
