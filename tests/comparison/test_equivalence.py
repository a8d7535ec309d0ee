import numpy as np
import pytest
from click.testing import CliRunner

from evalreport import Report, evaluate
from evalreport.cli.command import main
from tests.support import assert_input_error


def generate_predictions(row_count, newly_correct, newly_wrong, seed=0):
    """Return y, and the predictions of a baseline with accuracy 0.8 and of a candidate."""
    rng = np.random.default_rng(seed)
    y, order = rng.integers(2, size=row_count), rng.permutation(row_count)
    old = np.where(order < row_count // 5, 1 - y, y)
    is_changed = (order < newly_correct) | (order >= row_count - newly_wrong)
    return y, old, np.where(is_changed, 1 - old, old)


@pytest.mark.parametrize(
    ("newly_correct", "newly_wrong", "margin", "expected"),
    [
        (100, 20, None, "better"),
        (100, 20, 0.02, "equivalent"),
        (100, 20, 0.009, "unclear"),
        (100, 20, 0.005, "better"),
        (20, 100, 0.009, "unclear"),
        (20, 100, 0.005, "worse"),
        (300, 300, 0.002, "unclear"),
    ],
)
@pytest.mark.parametrize("is_saved", [False, True])
def test_margin_decides_verdict(newly_correct, newly_wrong, margin, expected, is_saved, tmp_path):
    y, old, new = generate_predictions(10_000, newly_correct, newly_wrong)
    baseline = evaluate(y, old, primary_metric="accuracy")
    if is_saved:
        baseline.save(tmp_path / "report.json")
        baseline = tmp_path / "report.json"
    report = evaluate(
        y, new, baseline=baseline, primary_metric="accuracy", equivalence_margin=margin
    )
    assert report.verdict == report.comparison.loc["accuracy", "verdict"] == expected
    assert report.passed == (expected != "worse")


def test_margin_applies_to_default_primary_metric_and_survives_saving(tmp_path):
    y, old, new = generate_predictions(10_000, 100, 20)
    report = evaluate(y, new, baseline=evaluate(y, old), equivalence_margin=0.02)
    report.save(tmp_path / "report.json")
    loaded = Report.load(tmp_path / "report.json")
    assert loaded.verdict == "equivalent"
    assert loaded.detectable_difference == report.detectable_difference > 0.02
    assert "Equivalent to the baseline" in loaded.html()
    assert "The equivalence margin is ±0.02." in loaded.html()


def test_significant_difference_within_default_margin_is_equivalent():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, 200_000)
    y = rng.random(len(logits)) < 1 / (1 + np.exp(-logits))
    old, new = (1 / (1 + np.exp(-(logits + shift))) for shift in (0.5, 0.5005))
    report = evaluate(y, scores=new, baseline=evaluate(y, scores=old))
    assert report.comparison.loc["brier", "p_value"] < 1e-6
    assert report.verdict == "equivalent"
    options = {"primary_metric": "brier", "equivalence_margin": 0}
    assert evaluate(y, scores=old, baseline=report, **options).verdict == "better"


def test_detectable_difference_matches_power_formula_for_discordant_rows():
    y, old, new = generate_predictions(10_000, 400, 400)
    report = evaluate(y, new, baseline=evaluate(y, old), primary_metric="accuracy")
    expected = (1.960 + 0.842) * np.sqrt(800) / 10_000
    assert report.verdict == "unclear"
    assert report.detectable_difference == pytest.approx(expected, rel=0.03)
    assert "The minimum detectable change in accuracy is 0.008 (80% power)." in report.html()
    assert evaluate(y, new).detectable_difference is None


@pytest.mark.parametrize("margin", [-0.01, float("nan"), float("inf"), "1%", True, [0.01]])
def test_invalid_margin_raises(margin):
    assert_input_error("equivalence_margin", [0, 1], [0, 1], equivalence_margin=margin)


def test_command_takes_margin(tmp_path):
    y, old, new = generate_predictions(2000, 30, 5)
    for name, predicted in (("old.csv", old), ("new.csv", new)):
        rows = np.column_stack([y, predicted])
        np.savetxt(tmp_path / name, rows, "%d", ",", header="label,prediction", comments="")
    arguments = [
        tmp_path / "new.csv",
        "--baseline",
        tmp_path / "old.csv",
        "-o",
        tmp_path / "r.json",
    ]
    result = CliRunner().invoke(main, [*map(str, arguments), "--equivalence-margin", "0.05"])
    assert result.exit_code == 0, result.output
    assert Report.load(tmp_path / "r.json").verdict == "equivalent"
