import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from evalreport import Metric
from tests.tasks.regression.support import KEYS, evaluate_regression, generate_targets


def compute_expected(y, y_pred, weights):
    """Return scikit-learn's values on rows that are repeated by their integer `weights`."""
    y, y_pred = y.repeat(weights), y_pred.repeat(weights)
    return {
        "rmse": metrics.mean_squared_error(y, y_pred) ** 0.5,
        "mae": metrics.mean_absolute_error(y, y_pred),
        "r2": metrics.r2_score(y, y_pred),
        "mape": metrics.mean_absolute_percentage_error(y, y_pred),
        "median_absolute_error": metrics.median_absolute_error(y, y_pred),
        "max_error": metrics.max_error(y, y_pred),
        "mean_error": np.mean(y_pred - y),
    }


@pytest.mark.parametrize("seed", range(40))
def test_values_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.choice([3, 10, 101, 20_000])
    scale, offset = 10.0 ** rng.integers(-6, 9), rng.choice([0, -3, 1e6])
    y = (rng.standard_t(3, row_count) + offset) * scale
    y_pred = y + (rng.standard_t(3, row_count) + 0.1).round(rng.choice([0, 9])) * scale
    weights = np.append([1, 2], rng.integers(0, 4, row_count - 2)) if seed % 2 else 1
    options = {"sample_weight": weights * 0.1} if seed % 2 else {}
    actual = evaluate_regression(y, y_pred, **options).metrics
    assert list(actual) == KEYS
    assert dict(actual) == pytest.approx(compute_expected(y, y_pred, weights), rel=1e-8)


def test_houses_have_their_reference_values(reference):
    houses = pd.read_csv(reference / "data" / "houses.csv")
    champion = evaluate_regression(houses["sale_price"], houses["champion"])
    expected = [42022.5039, 26466.3105, 0.719393, 0.153699, 18023, 609545, -1377.1046]
    assert list(champion.metrics.values()) == pytest.approx(expected, rel=5e-6)
    challenger = evaluate_regression(houses["sale_price"], houses["challenger"], baseline=champion)
    assert challenger.metrics["rmse"] == pytest.approx(28728.4365)
    assert challenger.verdict == challenger.comparison.loc["rmse", "verdict"] == "better"


def test_undefined_metrics_give_their_reason():
    with pytest.raises(KeyError, match="y, which is 0 in 2 rows"):
        evaluate_regression([0, 0, 3], [1, 2, 3]).metrics["mape"]
    with pytest.raises(KeyError, match="y is constant"):
        evaluate_regression([0.1] * 7, range(7)).metrics["r2"]
    assert evaluate_regression([0, 2], [1, 3], sample_weight=[0, 1]).metrics["mape"] == 0.5


@pytest.mark.parametrize("key", KEYS)
def test_reference_is_the_best_constant(key):
    rng = np.random.default_rng(0)
    y, weights = rng.lognormal(size=41), rng.integers(1, 4, 41)
    report = evaluate_regression(y, y + 1, sample_weight=weights, primary_metric=key)
    midpoints = np.unique(np.add.outer(y, y) / 2)
    constants = np.append(midpoints, np.average(y, weights=weights))
    repeated = y.repeat(weights)
    errors = constants[:, None] - repeated
    expected = {
        "rmse": np.sqrt((errors**2).mean(axis=1)).min(),
        "mae": np.abs(errors).mean(axis=1).min(),
        "r2": 0,
        "mape": np.abs(errors / repeated).mean(axis=1).min(),
        "median_absolute_error": np.median(np.abs(errors), axis=1).min(),
        "max_error": np.abs(errors).max(axis=1).min(),
        "mean_error": 0,
    }
    assert report._results.headline.constant_predictor_values[key] == pytest.approx(expected[key])


def test_intervals_are_near_the_bootstrap_on_normal_errors():
    y, y_pred = generate_targets(5000)
    report = evaluate_regression(y, y_pred)
    rng = np.random.default_rng(1)
    samples = rng.integers(0, len(y), (300, len(y)))
    resampled = pd.DataFrame(
        [evaluate_regression(y[rows], y_pred[rows]).metrics for rows in samples]
    )
    assert set(report.intervals) == set(KEYS) - {"max_error"}
    for key, (low, high) in report.intervals.items():
        assert (high - low) / (2 * 1.96 * resampled[key].std()) == pytest.approx(1.05, abs=0.2)


def test_copies_within_a_group_do_not_narrow_the_intervals():
    y, y_pred = generate_targets(400)
    single = evaluate_regression(y, y_pred)
    grouped = evaluate_regression(y.repeat(9), y_pred.repeat(9), groups=np.arange(400).repeat(9))
    for key, interval in single.intervals.items():
        assert np.ptp(grouped.intervals[key]) == pytest.approx(np.ptp(interval), rel=0.15)


def test_user_metric_gets_numbers_an_interval_and_a_paired_test():
    y, y_pred = generate_targets()
    spearman = Metric("spearman", lambda y, y_pred: stats.spearmanr(y, y_pred)[0])
    baseline = evaluate_regression(*generate_targets(noise=3))
    report = evaluate_regression(y, y_pred, metrics=[spearman], baseline=baseline)
    low, high = report.intervals["spearman"]
    assert low < report.metrics["spearman"] == stats.spearmanr(y, y_pred)[0] < high
    assert report.comparison.loc["spearman", ["paired", "verdict"]].tolist() == [True, "better"]
