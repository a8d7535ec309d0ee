"""Paired tests against brute-force versions of the published tests."""

import itertools

import numpy as np
import pytest
from scipy import stats

from evalreport import evaluate
from evalreport.stats.inference import simulate_max_z


def compare_models(y, candidate, baseline, argument, **options):
    baseline_report = evaluate(y, **{argument: baseline}, **options)
    return evaluate(y, **{argument: candidate}, baseline=baseline_report, **options).comparison


@pytest.mark.parametrize(("newly_correct", "newly_wrong"), [(8, 2), (5, 5), (0, 7)])
def test_accuracy_p_value_matches_all_sign_flips(newly_correct, newly_wrong):
    rows = np.arange(60)
    y, is_newly_wrong = rows % 2, (rows >= newly_correct) & (rows < newly_correct + newly_wrong)
    comparison = compare_models(y, y ^ is_newly_wrong, y ^ (rows < newly_correct), "y_pred")
    sums = np.sum(list(itertools.product([-1, 1], repeat=newly_correct + newly_wrong)), axis=1)
    expected = np.mean(np.abs(sums) >= abs(newly_correct - newly_wrong))
    assert comparison.loc["accuracy", "p_value"] == pytest.approx(expected)


@pytest.mark.parametrize("positive_share", [0.4, 0.08])
@pytest.mark.parametrize("decimals", [1, 12])
def test_auc_p_value_matches_delongs_test_on_all_pairs(decimals, positive_share):
    rng = np.random.default_rng(0)
    y = rng.random(150) < positive_share
    scores = (rng.normal(size=150) + rng.normal(0, 0.5, (2, 150)) + np.outer([1.2, 1], y)).round(
        decimals
    )
    wins = (np.sign(scores[:, y, None] - scores[:, None, ~y]) + 1) / 2
    differences = wins[0] - wins[1]
    error = np.hypot(stats.sem(differences.mean(axis=0)), stats.sem(differences.mean(axis=1)))
    distribution = stats.norm if y.sum() >= 20 else stats.t(y.sum() - 1)
    expected = 2 * distribution.sf(abs(differences.mean()) / error)
    comparison = compare_models(y, *scores, "scores", score_kind="decision")
    assert comparison.loc["roc_auc", "p_value"] == pytest.approx(expected)


@pytest.mark.parametrize("key", ["accuracy", "f1_macro", "precision_by_class/1"])
def test_grouped_interval_matches_leaving_out_each_group(key):
    rng, groups = np.random.default_rng(0), np.arange(240) // 12
    y = rng.integers(3, size=240)
    predictions = np.where(rng.random((2, 240)) < 0.7, y, rng.integers(3, size=(2, 240)))

    def compute_difference(mask):
        return np.subtract(
            *(evaluate(y[mask], y_pred[mask]).metrics[key] for y_pred in predictions)
        )

    reduced = np.array([compute_difference(groups != group) for group in range(20)])
    influences = np.abs(compute_difference(groups >= 0) - reduced)
    correction = 0.8 * np.average(influences, weights=influences**2)
    expected = stats.t.ppf(0.975, 19) * np.sqrt(19 * reduced.var()) + correction
    result = compare_models(y, *predictions, "y_pred", groups=groups).loc[key]
    assert (result["high"] - result["low"]) / 2 == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("covariance", "test_count"), [(np.eye(4), 4), (np.ones((4, 4)), 1)])
def test_max_z_matches_sidaks_formula(covariance, test_count):
    (actual,) = simulate_max_z(covariance, lambda draws: [draws.max(axis=0)], 0.05, 50_000)
    assert actual == pytest.approx(stats.norm.ppf(0.95 ** (1 / test_count)), abs=0.02)
