import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import median_absolute_error

from evalreport import Report
from tests.support import get_finding_codes, render_report
from tests.tasks.regression.support import evaluate_regression, generate_targets

Y, Y_PRED = generate_targets(4000)
FEATURES = pd.DataFrame(np.random.default_rng(9).random((4000, 3)), columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("y_pred", "expected"),
    [
        (Y_PRED, []),
        (Y, ["too_perfect"]),
        (Y_PRED[::-1], ["no_better_than_trivial"]),
        (Y_PRED + 0.5, ["biased_predictions"]),
        (np.append(Y_PRED[:-1], 150), ["dominant_errors"]),
    ],
)
def test_findings(y_pred, expected):
    assert get_finding_codes(evaluate_regression(Y, y_pred, slices=FEATURES)) == expected


def test_biased_segment_is_a_systematic_spot():
    y_pred = Y_PRED + ((FEATURES["a"] > 0.7) & (FEATURES["b"] < 0.3))
    report = evaluate_regression(Y, y_pred, slices=FEATURES)
    spot = report.weak_spots.iloc[0]
    assert (spot["kind"], set(spot["columns"])) == ("systematic", {"a", "b"})
    assert "weak_slice" in get_finding_codes(report)


def test_noisy_segment_is_a_high_error_spot_and_no_warning():
    y_pred = Y + (Y_PRED - Y) * np.where(FEATURES["a"] > 0.7, 3, 1)
    report = evaluate_regression(Y, y_pred, slices=FEATURES)
    assert report.weak_spots["kind"].tolist() == ["high_error"]
    assert [(item.code, item.severity) for item in report.findings] == [("hard_slice", "info")]


def test_slices_of_the_target_are_not_reported_as_bias():
    report = evaluate_regression(Y + 3 * (Y_PRED - Y), Y, slices={"price": Y + 3 * (Y_PRED - Y)})
    assert "weak_slice" not in get_finding_codes(report)


def test_slices_have_every_metric():
    site = np.arange(4000) % 2 == 0
    slices = evaluate_regression(Y, Y_PRED, slices={"site": site}).slices
    expected = median_absolute_error(Y[site], Y_PRED[site])
    assert slices.loc[("site", True), "median_absolute_error"] == expected
    assert slices.notna().all(axis=None)


def test_largest_errors_lead_the_mistakes_and_show_their_examples():
    report = evaluate_regression(Y, Y_PRED, examples=lambda row: f"<b>house {row}</b>")
    expected = np.argsort(-np.abs(Y_PRED - Y))
    assert report.mistakes["position"].tolist() == expected.tolist()
    assert f"&lt;b&gt;house {expected[0]}&lt;" in report.html()


def test_binned_mean_follows_a_nonlinear_bias():
    y = Y + np.where(Y > 50, 2, 0)
    bins = evaluate_regression(y, Y)._results.residuals.binned_errors
    assert bins.mean_errors[bins.predicted > 51] == pytest.approx(-2)
    assert bins.mean_errors[bins.predicted < 49] == pytest.approx(0)


def test_outlier_is_counted_beyond_the_axes():
    grid = evaluate_regression(Y, np.append(Y_PRED[:-1], 1e9))._results.residuals.prediction_grid
    assert (grid.outside_count, grid.row_counts.sum()) == (1, 3999)
    assert grid.y_limits[1] < 100


def test_page_is_small_for_many_rows():
    page = evaluate_regression(*generate_targets(300_000)).html()
    assert len(page) < 150_000
    assert "class" not in page[page.index('<section id="method">') :].split("<script")[0].replace(
        "class=", ""
    )


@pytest.mark.parametrize(
    ("y", "y_pred", "options"),
    [
        (Y, Y_PRED, {"slices": FEATURES, "examples": FEATURES, "groups": np.arange(4000) // 7}),
        ([3], [4], {}),
        ([0] * 50, [0] * 50, {}),
        (Y, np.full(4000, 50), {}),
        (Y * 1e-9, Y_PRED * 1e-9, {}),
        (Y + 1e12, Y_PRED + 1e12, {}),
        (Y, Y_PRED, {"sample_weight": FEATURES["a"] > 0.5, "slices": {"a": FEATURES["a"] > 0.5}}),
    ],
)
def test_every_output_renders_and_reloads(y, y_pred, options, tmp_path):
    baseline = evaluate_regression(y, y, **options)
    report = evaluate_regression(y, y_pred, baseline=baseline, **options)
    report.save(tmp_path / "report.json")
    loaded = Report.load(tmp_path / "report.json")
    for suffix in (".html", ".md"):
        assert render_report(loaded, suffix) == render_report(report, suffix)
    assert str(loaded).startswith("Regression")
    assert loaded.figure("prediction_error").axes[0].get_xlabel() == "True value"
    assert loaded.figure("residuals").axes[0].get_xlabel() == "Predicted value"
