"""Sound models get no warning, and the same symptom with evidence of a fault gets one."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

from evalreport import evaluate
from tests.data_generators import generate_predictions
from tests.support import get_finding_codes, render_report


def get_severities(report):
    return {finding.code: finding.severity for finding in report.findings}


def generate_calibrated(intercept, slope=1.0, row_count=5000):
    rng = np.random.default_rng(0)
    probabilities = special.expit(intercept + slope * rng.standard_normal(row_count))
    return (rng.random(row_count) < probabilities).astype(int), probabilities


def sample_classes(probabilities):
    draws = np.random.default_rng(1).random((len(probabilities), 1))
    return (probabilities.cumsum(axis=1) < draws).sum(axis=1)


def test_lending_champion_ranks_well_with_zero_recall(reference):
    frame = pd.read_csv(reference / "data" / "lending.csv")
    scores = np.column_stack([1 - frame["champion"], frame["champion"]])
    report = evaluate(frame["bad"], scores.argmax(axis=1), scores, labels=[0, 1])
    verdict = report._results.verdict
    assert verdict.tone != "bad"
    assert verdict.summary.startswith("The scores rank better than chance, but the threshold gives")
    assert "recall 0.00" in verdict.summary
    assert get_severities(report)["poor_threshold"] == "info"
    assert "warning" not in get_severities(report).values()


@pytest.mark.parametrize(("intercept", "rate"), [(-3.5, "recall"), (3.5, "specificity")])
def test_default_threshold_on_calibrated_scores_is_an_info(intercept, rate):
    y, probabilities = generate_calibrated(intercept, 0.7)
    report = evaluate(y, (probabilities > 0.5).astype(int), probabilities)
    assert report._results.verdict.summary.endswith(f"the threshold gives {rate} 0.000")
    assert set(get_severities(report).values()) == {"info"}
    assert f"{rate} 0.000" in report.findings[0].message


def test_argmax_that_always_predicts_majority_class_is_an_info():
    logits = np.random.default_rng(0).normal([3, 0, 0], 0.4, (5000, 3))
    probabilities = special.softmax(logits, axis=1)
    report = evaluate(sample_classes(probabilities), probabilities.argmax(axis=1), probabilities)
    assert report._results.verdict.summary.startswith("The scores rank better than chance, but")
    assert get_severities(report)["never_predicted"] == "info"
    assert "warning" not in get_severities(report).values()


def test_multilabel_default_threshold_is_an_info():
    y, probabilities = (array.reshape(-1, 4) for array in generate_calibrated(-2.5, 0.8, 8000))
    report = evaluate(y, scores=probabilities, task="multilabel")
    assert report._results.verdict.tone != "bad"
    assert "warning" not in get_severities(report).values()


@pytest.mark.parametrize("width", [0.4, 1.2])
def test_narrow_middle_grade_is_an_info(width):
    latent = np.random.default_rng(0).normal(0, 2, (4000, 1))
    cumulative = special.expit(np.array([-np.inf, -width / 2, width / 2, np.inf]) - latent)
    probabilities = np.diff(cumulative)
    report = evaluate(sample_classes(probabilities), scores=probabilities, ordinal=True)
    assert set(get_severities(report).values()) == {"info"}


@pytest.mark.parametrize("passes_threshold", [True, False])
def test_threshold_chosen_for_high_recall_is_respected(passes_threshold):
    y, probabilities = generate_calibrated(-1)
    threshold = np.quantile(probabilities[y == 1], 0.1)
    options = (
        {"threshold": threshold} if passes_threshold else {"y_pred": probabilities >= threshold}
    )
    report = evaluate(y == 1, scores=probabilities, **options)
    assert report.metrics["specificity"] < 0.5
    assert not report.findings
    assert report._results.verdict.summary == "Better than a constant predictor"


def test_uninformative_scores_get_warnings():
    y, probabilities = generate_calibrated(-3.5, 0.7)
    report = evaluate(y, 0 * y, probabilities[::-1])
    assert report._results.verdict.tone == "bad"
    severities = get_severities(report)
    assert severities["no_better_than_trivial"] == severities["never_predicted"] == "warning"


def test_inverted_predictions_are_not_excused_by_good_scores():
    y, y_pred, scores = generate_predictions(1000, 2)
    report = evaluate(y, 1 - y_pred, scores, labels=[0, 1], pos_label=1)
    assert report._results.verdict.summary == "Worse than a constant predictor"


def test_insignificant_margin_on_few_rows_is_an_info():
    report = evaluate([0, 1] * 10, [0, 1] * 7 + [1, 0] * 3)
    assert get_severities(report) == {"no_better_than_trivial": "info"}


@pytest.mark.parametrize("false_negative_count", [34, 17])
def test_leakage_is_relative_to_errors_of_constant_predictor(false_negative_count):
    y = np.arange(500_000) < 34
    y_pred = y & (np.arange(500_000) >= false_negative_count)
    assert "too_perfect" not in get_finding_codes(evaluate(y, y_pred))


def test_one_error_in_balanced_classes_suggests_leakage():
    y = np.arange(50_000) % 2
    assert "too_perfect" in get_finding_codes(evaluate(y, np.append(1, y[1:])))


def test_predicting_all_negative_is_reported_as_lowest_cost():
    y, probabilities = generate_calibrated(-3)
    report = evaluate(y, scores=probabilities, threshold=0.1, costs={"fp": 5000, "fn": 10})
    assert report.findings[0].message.startswith(
        f"Predicting all negative would cost {10 * y.mean():.3f} per row"
    )


def test_outputs_show_severity_with_warnings_first():
    y, y_pred, _ = generate_predictions(1000, 4)
    report = evaluate(y, y_pred % 3)
    severities = [finding.severity for finding in report.findings]
    assert severities[0] == "warning" and severities == sorted(severities, reverse=True)
    assert '<li data-code="never_predicted" class="warning"><b>Warning:' in render_report(report)
    assert "- **Info:** Averages" in report.markdown()
    assert "- Warning: The model never" in str(report) and "- Info: Averages" in str(report)
