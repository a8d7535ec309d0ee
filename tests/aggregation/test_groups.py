import numpy as np

from evalreport import evaluate
from evalreport.aggregation.groups import factorize_groups


def test_group_indices_do_not_overflow_when_multiplied_by_class_count():
    group_indices, _ = factorize_groups(np.arange(100_000, dtype=np.int32))
    assert (group_indices * 100_000).max() == 99_999 * 100_000


def test_groups_never_narrow_interval_of_perfect_top_precision():
    key = "precision_at_top/0.05"
    for rng in map(np.random.default_rng, range(6)):
        y, groups = rng.integers(2, size=1500), rng.integers(250, size=1500)
        ungrouped, grouped = (
            evaluate(y, scores=y * 0.8 + 0.1, groups=row_groups).intervals[key]
            for row_groups in (None, groups)
        )
        assert grouped[0] < ungrouped[0]
