import numpy as np
import pytest

from evalreport.utils.sorting import sort_with_indices


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_order_is_exact_with_near_ties_zeros_and_infinities(dtype):
    rng = np.random.default_rng(0)
    special_values = [0.0, -0.0, np.inf, -np.inf, 5e-324, -5e-324] * 50
    near_ties = 1 + rng.integers(99, size=900) * 2e-16
    scores = rng.permutation(
        np.concatenate([special_values, near_ties, -near_ties, rng.normal(size=900)])
    ).astype(dtype)
    order, ascending = sort_with_indices(scores)
    assert np.array_equal(np.sort(order), np.arange(len(scores)))
    assert np.array_equal(ascending, np.sort(scores))
    assert np.array_equal(ascending, scores[order])
