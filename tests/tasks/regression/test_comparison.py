import numpy as np
import pytest
from scipy import stats

from evalreport import compare, evaluate
from tests.support import assert_input_error
from tests.tasks.regression.support import evaluate_regression, generate_targets

Y, Y_PRED = generate_targets()
IDS = np.arange(len(Y))
ORDER = np.random.default_rng(0).permutation(len(Y))


def test_paired_test_of_mae_is_near_the_paired_t_test():
    y, y_pred = generate_targets(5000)
    other = y_pred + np.random.default_rng(5).normal(0, 0.1, len(y))
    change = evaluate_regression(y, other, baseline=evaluate_regression(y, y_pred)).comparison
    expected = stats.ttest_rel(np.abs(other - y), np.abs(y_pred - y)).confidence_interval()
    assert change.loc["mae", ["low", "high"]].tolist() == pytest.approx(expected, abs=1e-4)


def test_stored_report_pairs_by_blocks_and_ids(tmp_path):
    evaluate_regression(Y, Y_PRED, ids=IDS).save(tmp_path / "baseline.json")
    shrunk = Y + 0.97 * (Y_PRED - Y)
    report = evaluate_regression(
        Y[ORDER].astype(np.float32), shrunk[ORDER], ids=ORDER, baseline=tmp_path / "baseline.json"
    )
    assert report.comparison.loc["rmse", "paired"]
    assert (report.verdict, report.passed) == ("better", True)


@pytest.mark.parametrize(
    ("y", "options", "expected"),
    [
        (Y[ORDER], {}, None),
        (Y[:-1], {}, "599 rows here and 600"),
        (np.append(Y[:-1], 0), {}, "different true values"),
        (Y[ORDER], {"ids": IDS}, "same ids on both sides, but with different true labels"),
        (Y, {"sample_weight": IDS + 1}, "different weights"),
    ],
)
def test_gate_requires_the_same_test_set(y, options, expected):
    baseline = evaluate_regression(Y, Y_PRED, ids=IDS)
    report = evaluate_regression(
        y, y + 0.1, baseline=baseline, require="rmse <= baseline", **options
    )
    assert report.passed == (expected is None)
    assert (expected or "is below") in report.gates["reason"][0]


@pytest.mark.parametrize("scale", [1e-5, 1, 1e5])
def test_degraded_slice_is_reported_at_any_scale(scale):
    y, y_pred = generate_targets(3000)
    site = np.arange(3000) % 10
    candidate = y + (y_pred - y) * np.where(site == 7, 1.5, 0.5)
    options = {"slices": {"site": site.astype(str)}}
    baseline = evaluate_regression(y * scale, y_pred * scale, **options)
    report = evaluate_regression(y * scale, candidate * scale, baseline=baseline, **options)
    assert "site = 7" in report._results.verdict.summary
    message = {finding.code: finding.message for finding in report.findings}["regressions"]
    assert "site = 7" in message
    assert "RMSE +" in message
    expected = report.slices["rmse"] - baseline.slices["rmse"]
    assert report._results.comparison.degraded_slices[0].difference == pytest.approx(expected.max())


def test_slice_gate_skips_only_what_the_targets_leave_undefined():
    slices = {"site": np.where(IDS < 300, "a", "b")}
    y = np.where(IDS == 0, 0, Y)
    report = evaluate_regression(
        y, y + (IDS >= 300), slices=slices, require=["mape[site] < 0.1", "mae[site] < 0.5"]
    )
    assert report.gates["passed"].tolist() == [True, False]


def test_folds_get_their_own_metrics_and_widen_the_comparison():
    baseline = evaluate_regression(*generate_targets(seed=1))
    plain = evaluate_regression(Y, Y_PRED, baseline=baseline).comparison.loc["mae"]
    report = evaluate_regression(Y, Y_PRED, baseline=baseline, folds=IDS % 5)
    assert report.folds.loc[2, "mae"] == pytest.approx(np.abs(Y_PRED - Y)[2::5].mean())
    assert report.comparison.loc["mae", "high"] > plain["high"]


def test_baseline_of_another_task_raises():
    baseline = evaluate([0, 1], [0, 1])
    assert_input_error(
        "is a classification report", Y, Y_PRED, task="regression", baseline=baseline
    )


@pytest.mark.parametrize("metric", [None, "mae", "r2", "median_absolute_error", "max_error"])
def test_leaderboard_ranks_the_smallest_error_first(metric):
    slices = {"site": IDS % 3}
    reports = {
        f"noise {noise}": evaluate_regression(*generate_targets(600, noise, noise), slices=slices)
        for noise in (2, 1, 4)
    }
    board = compare(reports, metric=metric)
    assert board.table.index.tolist() == ["noise 1", "noise 2", "noise 4"]
    assert "noise 1" in board.html()
