import numpy as np
import pytest
from scipy import stats

from benchmarks import calibration
from evalreport import evaluate
from evalreport.metrics.calibration_error import _remove_folding_bias


@pytest.mark.parametrize("negative_weight", [1, 50])
def test_large_ece_has_the_normal_interval_of_a_mean(negative_weight):
    rng = np.random.default_rng(0)
    y = rng.random(100_000) < 0.3
    scores, weights = rng.uniform(0.7, 0.9, len(y)), np.where(y, 1, negative_weight)
    gap = np.average(scores - y, weights=weights)
    error = np.linalg.norm(weights * (scores - y - gap)) / weights.sum()
    actual = evaluate(y, scores=scores, sample_weight=weights).intervals["ece"]
    assert actual == pytest.approx(stats.norm.interval(0.95, gap, error), abs=0.1 * error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scores", "truth", "max_width"),
    [
        ("logistic", "calibrated", 2),
        ("two values", "overconfident", 1.3),
        ("rare events", "shifted", 1.5),
    ],
)
def test_interval_coverage_and_width_in_simulation(scores, truth, max_width):
    actual = calibration.simulate(scores, truth, 1000, 1, repeats=300, population_size=500_000)
    assert actual["coverage"] >= 0.92 and actual["width"] <= max_width


@pytest.mark.parametrize("gap", [0.3, 1, 2.5, 40])
def test_remove_folding_bias_inverts_the_folded_normal_mean(gap):
    mean = stats.foldnorm.mean(gap, scale=0.01)
    assert _remove_folding_bias(mean, 0.01) == pytest.approx(0.01 * gap, rel=0.01)


def test_zero_ece_in_one_bin_has_an_upper_bound_of_two_standard_errors():
    y = np.arange(1000) < 300
    error = (0.3 * 0.7 / 1000) ** 0.5
    actual = evaluate(y, scores=np.full(1000, 0.3), score_kind="probability").intervals["ece"]
    assert actual == pytest.approx((0, 1.96 * error), rel=0.05)


def test_in_sample_calibration_has_an_upper_bound_above_the_standard_error():
    scores = np.repeat([0.1, 0.3, 0.5, 0.7, 0.9], 100)
    y = np.arange(500) % 100 < np.rint(100 * scores)
    assert evaluate(y, scores=scores).intervals["ece"][1] > stats.sem(y - scores)
