import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from evalreport import evaluate
from tests.data_generators import generate_features
from tests.support import get_finding_codes

RNG = np.random.default_rng(0)
ROW_COUNT = 12_000
FEATURES = generate_features(RNG, ROW_COUNT, 6)
LOG_ODDS = (1.5 * FEATURES["x0"] + FEATURES["x1"]).to_numpy()
PROBABILITIES = special.expit(LOG_ODDS)
Y = (RNG.random(ROW_COUNT) < PROBABILITIES).astype(int)
Y_PRED = (LOG_ODDS > 0).astype(int)
UNIFORMS = RNG.random(ROW_COUNT)


def get_degraded_slices(report):
    return report._results.comparison.degraded_slices


def test_degraded_spot_has_one_answer_in_headline_finding_and_section():
    in_segment = ((FEATURES["c0"] == "a") & (FEATURES["c2"] == "b")).to_numpy()
    # The other rows improve, so that the overall accuracy rises.
    is_wrong = Y_PRED != Y
    y_pred = np.where(in_segment, np.where(UNIFORMS < 0.28, 1 - Y, Y_PRED), Y_PRED)
    y_pred = np.where(~in_segment & is_wrong & (UNIFORMS < 0.45), Y, y_pred)
    report = evaluate(Y, y_pred, slices=FEATURES, baseline=evaluate(Y, Y_PRED))
    rule = "c0 = a and c2 = b"
    degradation = get_degraded_slices(report)[0]
    expected = np.mean((y_pred == Y)[in_segment]) - np.mean(~is_wrong[in_segment])
    assert (degradation.name, degradation.difference) == (rule, pytest.approx(expected))
    assert rule in report._results.verdict.summary
    assert rule in {finding.code: finding.message for finding in report.findings}["regressions"]
    section = report.html().split('id="baseline"')[1].split("</section>")[0]
    assert rule in section and "No slice" not in section


def test_cost_optimal_threshold_is_no_degradation():
    options = {"scores": PROBABILITIES, "slices": FEATURES, "costs": {"fp": 1, "fn": 9}}
    baseline = evaluate(Y, threshold=0.5, **options)
    report = evaluate(Y, threshold=0.1, baseline=baseline, **options)
    assert "regressions" not in get_finding_codes(report)
    assert "worse" not in report._results.verdict.summary
    assert get_degraded_slices(report) == ()


def test_threshold_shift_is_reported_once():
    options = {"scores": PROBABILITIES, "slices": FEATURES}
    report = evaluate(Y, threshold=0.1, baseline=evaluate(Y, threshold=0.5, **options), **options)
    assert report.comparison.loc["accuracy", "verdict"] == "worse"
    assert get_degraded_slices(report) == ()


def test_uniform_loss_lists_only_the_slice_that_lost_more():
    flip_rates = np.where(FEATURES["c1"] == "d", 0.35, 0.1)
    baseline = evaluate(Y, Y ^ (UNIFORMS < 0.05))
    report = evaluate(Y, Y ^ (flip_rates > UNIFORMS), slices=FEATURES, baseline=baseline)
    assert [degradation.name for degradation in get_degraded_slices(report)] == ["c1 = d"]


@pytest.mark.parametrize(
    ("key", "compute_metric"),
    [
        ("roc_auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
        ("log_loss", metrics.log_loss),
        ("recall", lambda y, scores: metrics.recall_score(y, scores >= 0.5)),
        ("f1", lambda y, scores: metrics.f1_score(y, scores >= 0.5)),
        ("balanced_accuracy", lambda y, scores: metrics.balanced_accuracy_score(y, scores >= 0.5)),
    ],
)
def test_slice_is_tested_on_primary_metric(key, compute_metric):
    in_slice = (FEATURES["c1"] == "d").to_numpy()
    scores = np.where(in_slice & (UNIFORMS < 0.5), 1 - PROBABILITIES, PROBABILITIES)
    baseline = evaluate(Y, scores=PROBABILITIES, primary_metric=key)
    report = evaluate(
        Y, scores=scores, slices=FEATURES[["c0", "c1"]], primary_metric=key, baseline=baseline
    )
    (degradation,) = get_degraded_slices(report)
    expected = compute_metric(Y[in_slice], scores[in_slice]) - compute_metric(
        Y[in_slice], PROBABILITIES[in_slice]
    )
    assert (degradation.name, degradation.difference) == ("c1 = d", pytest.approx(expected, 1e-5))
