import numpy as np
import pytest

from evalreport import evaluate


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_score", [0.3, 0.999, 1.0, 40.0])
@pytest.mark.parametrize(("fp_cost", "fn_cost"), [(5000, 10), (10, 5000), (1, 3)])
def test_lowest_cost_is_minimum_over_all_thresholds(fp_cost, fn_cost, max_score, dtype):
    rng = np.random.default_rng(0)
    scores = np.append(rng.random(199), 1).astype(dtype) * dtype(max_score)
    y = np.append(rng.random(199) < 0.5 * scores[:-1] / max_score, False)
    options = {"scores": scores, "costs": {"fp": fp_cost, "fn": fn_cost}}
    lowest = evaluate(y, threshold=0.2, **options).thresholds.loc["Lowest cost"]
    expected = min(
        np.mean(np.where(y, fn_cost * (scores < threshold), fp_cost * (scores >= threshold)))
        for threshold in [*scores, np.inf]
    )
    assert lowest["cost"] == pytest.approx(expected)
    report = evaluate(y, threshold=lowest["threshold"], **options)
    assert report.metrics["cost"] == pytest.approx(expected)
