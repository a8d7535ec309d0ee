import numpy as np
import pytest
from scipy.stats import binomtest

from evalreport import evaluate
from tests.data_generators import generate_predictions
from tests.support import assert_input_error

Y = [">50K"] * 10 + ["low pay"] * 10
Y_PRED = [">50K"] * 7 + ["low pay"] * 13


@pytest.mark.parametrize(
    ("gate", "passed"),
    [
        ("accuracy >= 0.85", True),
        ("accuracy>0.85", False),
        ("accuracy <= 85e-2", True),
        ("accuracy < .9", True),
        ('recall_by_class/">50K" >= 0.8', False),
        ("recall_by_class/low pay >= 1", True),
        ("accuracy >= baseline - 0.15", True),
        ("accuracy >= baseline", False),
        ("accuracy >= baseline * 0.85", True),
        ("accuracy>=0.86*baseline", False),
        ("accuracy >= baseline * 0.9 - 0.05", True),
        ("roc_auc >= 0", False),
    ],
)
def test_gate_passes_only_if_condition_holds(gate, passed):
    report = evaluate(Y, Y_PRED, require=[gate], baseline=evaluate(Y, Y))
    assert report.passed is passed and report.gates["passed"].tolist() == [passed]
    assert ("Do not ship" in str(report)) is not passed


def test_reason_reports_uncertainty_and_missing_scores():
    reasons = evaluate(
        Y, Y_PRED, require=["accuracy >= 0.8", "accuracy >= 0.1", "log_loss < 9"]
    ).gates["reason"]
    assert ["includes the limit" in reason for reason in reasons] == [True, False, False]
    assert "no scores" in reasons[2]


def test_baseline_with_different_pos_label_is_matched_by_label():
    baseline = evaluate(Y, Y_PRED, pos_label="low pay")
    assert (
        evaluate(Y, Y, pos_label=">50K", baseline=baseline, require="recall > baseline").gates[
            "limit"
        ][0]
        == 0.7
    )


@pytest.mark.parametrize(
    ("gate", "expected_message"),
    [
        ("f1_marco >= 0.8", "Did you mean 'f1_macro'"),
        ("recall_by_class/low_pay >= 0.8", "Did you mean 'low pay'"),
        ("accuracy == 1", "not a gate"),
        ("accuracy >= __import__('os').getpid()", "not a gate"),
        ("accuracy >= baseline", "Pass baseline"),
    ],
)
def test_invalid_gate_raises_input_error(gate, expected_message):
    assert_input_error(expected_message, Y, Y_PRED, require=[gate])


def test_low_and_high_use_interval_bounds():
    y, y_pred, _ = generate_predictions(200, 2, 0.9)
    low, high = binomtest(int((y == y_pred).sum()), 200).proportion_ci()
    gates = [f"low(accuracy) >= {low + offset}" for offset in (-1e-4, 1e-4)]
    gates += [f"high(accuracy) <= {high + offset}" for offset in (1e-4, -1e-4)]
    assert evaluate(y, y_pred, require=gates).gates["passed"].tolist() == [True, False, True, False]


def test_relative_gate_uses_interval_of_difference():
    y, y_pred, _ = generate_predictions(1000, 2, 0.8)
    gates = ["accuracy >= baseline - 0.01", "low(accuracy) >= baseline - 0.01"]
    report = evaluate(y, y_pred, baseline=evaluate(y, y_pred), require=gates)
    assert report.passed and "too little data" not in str(report)
    unpaired = evaluate(y[::-1], y_pred[::-1], baseline=evaluate(y, y_pred), require=gates)
    assert unpaired.gates["passed"].tolist() == [True, False]


def test_factor_raises_a_negative_baseline_value():
    baseline = evaluate([0, 0, 0, 0, 1, 1, 1, 1], [0, 1, 1, 1, 0, 0, 0, 1])
    report = evaluate(
        [0, 0, 0, 0, 1, 1, 1, 1],
        [0, 1, 1, 1, 0, 0, 0, 1],
        baseline=baseline,
        require="mcc >= baseline * 1.1",
    )
    assert report.gates["limit"].tolist() == pytest.approx([-0.45]) and not report.passed


def test_factor_acts_as_an_offset_at_an_interval_end():
    y, y_pred, _ = generate_predictions(1000, 2, 0.8)
    baseline = evaluate(y, np.where(np.arange(1000) % 9, y_pred, 1 - y))
    offset = 0.05 * baseline.metrics["accuracy"]
    gates = ["low(accuracy) >= baseline * 1.05", f"low(accuracy) >= baseline + {offset}"]
    table = evaluate(y, y_pred, baseline=baseline, require=gates).gates
    relative, absolute = table[["value", "limit"]].to_numpy()
    assert relative == pytest.approx(absolute)


def test_slice_gate_applies_to_one_value_or_all():
    y, y_pred, sex = [1, 1, 1, 1, 0, 0], [1, 0, 1, 1, 0, 0], list("FFMMFX")
    gates = [
        "recall[sex=M] >= 0.8",
        "recall[sex=F] >= 0.8",
        "recall[sex] >= 0.5",
        "recall[sex] > 0.5",
    ]
    report = evaluate(y, y_pred, slices={"sex": sex}, require=gates)
    assert report.gates["passed"].tolist() == [True, False, True, False]
    assert report.gates["reason"].iloc[2].endswith("It is undefined for “X”.")


def test_reason_names_report_that_lacks_metric():
    y, y_pred, scores = generate_predictions(200, 2)
    report = evaluate(
        y, y_pred, baseline=evaluate(y, y_pred, scores), require="roc_auc >= baseline"
    )
    assert "no scores were given" in report.gates["reason"].iloc[0].lower()


def test_limit_that_looks_like_percentage_gets_hint():
    y, y_pred, scores = generate_predictions(200, 2)
    gates = ["accuracy > 80", "ece < 5", "log_loss < 5", "accuracy > 0.8"]
    reasons = evaluate(y, y_pred, scores, require=gates).gates["reason"].tolist()
    assert reasons[0].endswith("For 80%, write 0.8.") and reasons[1].endswith("write 0.05.")
    assert "write" not in reasons[2] + reasons[3]


def test_calibrated_model_fails_ece_gate_within_sampling_error():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        scores = rng.beta(2, 2, 1000)
        report = evaluate(rng.random(1000) < scores, scores=scores, require="ece <= 0.02")
        assert report.passed or "failed, but within sampling error" in str(report)
    report = evaluate(rng.random(1000) < scores, scores=scores**2, require="ece <= 0.02")
    assert "Do not ship: the gate failed. " in str(report)


def evaluate_site_gate(seed, recalls):
    rng = np.random.default_rng(seed)
    sites = rng.integers(len(recalls), size=2000)
    y = rng.random(2000) < 0.3
    y_pred = y & (rng.random(2000) < np.take(recalls, sites))
    return evaluate(y, y_pred, slices={"site": sites}, require="recall[site] >= 0.8")


def test_slice_gate_failure_is_corrected_for_slice_count():
    reports = [evaluate_site_gate(seed, [0.8] * 20) for seed in range(20)]
    assert not any(report.passed for report in reports)
    assert sum("but within sampling error" in str(report) for report in reports) >= 19


def test_one_significant_slice_failure_is_not_within_sampling_error():
    report = evaluate_site_gate(0, [0.3] + [0.8] * 19)
    assert "Do not ship: the gate failed. " in str(report)


def test_headline_separates_significant_failure_from_sampling_error():
    y, y_pred = [0, 0, 1, 1] * 25, [0, 0, 1, 0] * 25
    report = evaluate(y, y_pred, require=["accuracy >= 0.99", "low(accuracy) >= 0.7"])
    assert report._results.verdict.summary == "Do not ship: 2 of 2 gates failed"
    assert "For low(accuracy) >= 0.7, the failure is within" in report._results.verdict.details[0]


@pytest.mark.parametrize("unit", [1e-15, 1, 1e15])
@pytest.mark.parametrize(("error_ratio", "passed"), [(1 + 1e-14, True), (1.001, False)])
def test_rounding_tolerance_scales_with_target_unit(unit, error_ratio, passed):
    y = np.linspace(-1, 1, 40) * unit
    arguments = {"task": "regression", "slices": {"site": ["a", "b"] * 20}}
    report = evaluate(
        y,
        y + error_ratio * unit,
        **arguments,
        baseline=evaluate(y, y + unit, **arguments),
        require=["rmse <= baseline", "rmse[site] <= baseline", f"mae <= {unit}"],
    )
    assert report.gates["passed"].tolist() == [passed] * 3
