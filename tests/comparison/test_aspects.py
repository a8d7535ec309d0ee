import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evalreport import Report, evaluate
from evalreport.stats.inference import compute_per_test_alpha
from tests import data_generators
from tests.support import get_finding_codes

MIRRORED = {"better": "worse", "worse": "better"}


def generate_risk_scores(row_count, prevalence, rng):
    """Return labels, calibrated scores, and scores that rank worse and are biased upwards."""
    signal = rng.standard_normal(row_count)
    y = (rng.random(row_count) < prevalence).astype(int)
    signal += y
    calibrated = 1 / (1 + (1 - prevalence) / prevalence * np.exp(0.5 - signal))
    return y, calibrated, 1 / (1 + np.exp(0.5 - signal - rng.standard_normal(row_count)))


@pytest.mark.parametrize("prevalence", [0.05, 0.24, 0.26])
def test_default_threshold_does_not_decide_verdict(prevalence):
    y, calibrated, miscalibrated = generate_risk_scores(6000, prevalence, np.random.default_rng(0))
    baseline = evaluate(y, scores=calibrated)
    assert baseline.verdict is None
    assert evaluate(y, scores=miscalibrated, baseline=baseline).verdict == "worse"


def test_lending_challenger_is_never_better(reference):
    data = pd.read_csv(reference / "data" / "lending.csv")
    y, baseline_scores, candidate_scores = data["bad"], data["champion"], data["challenger"]
    champion = evaluate(y, scores=baseline_scores)
    assert evaluate(y, scores=candidate_scores, baseline=champion).verdict == "worse"
    thresholded = evaluate(
        y,
        candidate_scores >= 0.5,
        candidate_scores,
        baseline=evaluate(y, baseline_scores >= 0.5, baseline_scores),
    )
    assert thresholded.verdict == "mixed"
    assert "poor_threshold" in get_finding_codes(champion)
    assert not {"failing_class", "no_better_than_trivial"} & set(get_finding_codes(champion))


@pytest.mark.parametrize("seed", range(24))
def test_swapping_models_mirrors_every_result(seed):
    rng = np.random.default_rng(seed)
    row_count, class_count = rng.choice([40, 600]), rng.choice([2, 4])
    y = rng.integers(class_count, size=row_count)
    models = [
        {
            "y": y,
            "scores": data_generators.generate_scores(y, class_count, rng.uniform(0.6, 0.9), rng),
            "ids": np.arange(row_count) + (side * row_count if seed % 2 else 0),
            "sample_weight": 1 + y * (seed % 3),
        }
        for side in (0, 1)
    ]
    if class_count == 2:
        # The first model predicts almost no positives.
        models[0]["threshold"], models[1]["threshold"] = 0.97, 0.5
    forward, backward = (
        evaluate(**candidate, baseline=evaluate(**baseline))
        for candidate, baseline in (models, models[::-1])
    )
    assert backward.verdict == MIRRORED.get(forward.verdict, forward.verdict)
    forward_table, backward_table = (
        forward.comparison,
        backward.comparison.loc[forward.comparison.index],
    )
    np.testing.assert_allclose(forward_table["p_value"], backward_table["p_value"], atol=1e-6)
    np.testing.assert_allclose(
        forward_table[["low", "high"]], -backward_table[["high", "low"]], atol=1e-6
    )
    assert (
        not (forward_table.loc[["accuracy", "precision_macro"], ["low", "high"]].abs() > 1)
        .any()
        .any()
    )


def test_losses_are_paired_with_logged_baseline(run):
    rng = np.random.default_rng(0)
    y, noise = rng.integers(3, size=3000), rng.standard_normal((3000, 3))
    baseline_scores, candidate_scores = (
        data_generators.generate_scores(y, 3, quality, rng, noise) for quality in (0.8, 0.82)
    )
    evaluate(y, scores=baseline_scores).log(run, log_predictions=True)
    row = evaluate(y, scores=candidate_scores, baseline=Report.load(run)).comparison.loc["brier"]
    losses = [
        ((scores - np.eye(3)[y]) ** 2).sum(axis=1) for scores in (candidate_scores, baseline_scores)
    ]
    expected = stats.ttest_rel(*losses).confidence_interval()
    assert row["paired"] and row["low"] <= expected.low < expected.high <= row["high"]
    assert row["high"] - row["low"] < 1.15 * (expected.high - expected.low)


@pytest.mark.parametrize(("correlation", "expected_alpha"), [(0, 1 - 0.95**0.5), (1, 0.05)])
def test_adjusted_alpha_controls_familywise_error(correlation, expected_alpha):
    matrix = np.array([[1, correlation], [correlation, 1.0]])
    assert compute_per_test_alpha(matrix) == pytest.approx(expected_alpha, abs=0.002)


def test_explicit_threshold_that_loses_to_default_decides_verdict():
    y, _, scores = data_generators.generate_predictions(2000, 2)
    default, extreme = (
        {"scores": scores[:, 1] * 0.99, "threshold": threshold} for threshold in (None, 0.999)
    )
    assert evaluate(y, **extreme, baseline=evaluate(y, **default)).verdict == "worse"
    assert evaluate(y, **default, baseline=evaluate(y, **extreme)).verdict == "better"
