import doctest

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from benchmarks import datasets as simulation
from evalreport import InputError, compare_datasets, evaluate, log_evaluation
from evalreport.api import datasets
from evalreport.cli.command import main
from tests.data_generators import generate_scores


def evaluate_sample(seed, row_count=3000, separation=2.0, prevalence=0.5, **options):
    y, scores = simulation.generate_dataset(
        np.random.default_rng(seed), row_count, separation, prevalence
    )
    return evaluate(y, scores >= 0.5, scores, **options)


def compute_psi(scores, reference_scores):
    edges = np.unique(np.quantile(reference_scores, np.arange(1, 10) / 10))
    actual, expected = (
        np.bincount(np.searchsorted(edges, values, side="right")) / len(values)
        for values in (scores, reference_scores)
    )
    actual, expected = actual[expected > 0], expected[expected > 0]
    return (actual - expected) @ np.log(actual / expected)


@pytest.mark.parametrize(
    ("model", "expected_values", "verdict"),
    [("champion", [0.839382, 0.833955], "unclear"), ("challenger", [0.974470, 0.810565], "worse")],
)
def test_only_the_churn_challenger_overfits(reference, model, expected_values, verdict):
    splits = dict(list(pd.read_csv(reference / "data" / "churn.csv").groupby("split")))
    reports = {
        name: evaluate(splits[name]["churn"], scores=splits[name][model])
        for name in ("train", "test")
    }
    assert compare_datasets(reports).table["verdict"].tolist() == ["reference", verdict]
    comparison = compare_datasets(reports, metric="roc_auc")
    table = comparison.table
    assert table["value"].tolist() == pytest.approx(expected_values, abs=1e-6)
    assert table["rows"].tolist() == [len(splits["train"]), len(splits["test"])]
    assert table.loc["test", "difference"] == pytest.approx(np.diff(expected_values)[0], abs=2e-6)
    assert table.loc["test", "verdict"] == verdict
    for text in (comparison.html(), comparison.markdown(), str(comparison)):
        assert ("overfitting" in text) == (verdict == "worse")


def test_summary_names_the_first_and_the_largest_drop():
    separations = [2, 2, 2, 1.4, 0.8, 1.3]
    comparison = compare_datasets(
        {
            f"2026-0{month}": evaluate_sample(month, separation=x)
            for month, x in enumerate(separations, 1)
        }
    )
    assert comparison.table["verdict"].tolist() == ["reference", *["unclear"] * 2, *["worse"] * 3]
    assert "significantly worse on “2026-05” than on “2026-01”" in repr(comparison)
    assert "the first is on “2026-04”" in comparison.html()


@pytest.mark.slow
def test_equal_data_sets_rarely_get_a_verdict():
    assert simulation.simulate(40, dataset_count=4, row_count=300)["any verdict"] <= 0.1


def test_class_share_shift_is_not_reported_as_a_drop():
    reports = {"a": evaluate_sample(0, prevalence=0.2), "b": evaluate_sample(1, prevalence=0.05)}
    comparison = compare_datasets(reports)
    assert comparison.metric == "balanced_accuracy"
    assert comparison.table.loc["b", "verdict"] == "unclear"
    explicit = compare_datasets(reports, metric="precision")
    assert explicit.table.loc["b", "difference"] < -0.1
    assert explicit.table.loc["b", "verdict"] == "unclear"
    assert "could not be tested" in repr(explicit)


def test_lower_is_better_metric_is_worse_when_it_rises():
    reports = {"a": evaluate_sample(0), "b": evaluate_sample(1, separation=1)}
    row = compare_datasets(reports, metric="log_loss").table.loc["b"]
    assert (row["difference"] > 0, row["verdict"]) == (True, "worse")


@pytest.mark.parametrize(("row_count", "prevalence"), [(1500, 0.3), (20_000, 0.01)])
@pytest.mark.parametrize("decimals", [1, 2, 8])
@pytest.mark.parametrize("exponent", [1, 1.3, 2])
def test_psi_matches_the_value_from_the_rows(exponent, decimals, row_count, prevalence):
    rng = np.random.default_rng(0)
    (y, scores), (other_y, other_scores) = (
        simulation.generate_dataset(rng, row_count, prevalence=prevalence) for _ in "ab"
    )
    scores, other_scores = scores.round(decimals), (other_scores**exponent).round(decimals)
    reports = {"a": evaluate(y, scores=scores), "b": evaluate(other_y, scores=other_scores)}
    expected = compute_psi(other_scores, scores)
    assert compare_datasets(reports).table.loc["b", "psi"] == pytest.approx(expected, 0.15, 0.01)


def test_multiclass_psi_detects_a_change_in_confidence():
    reports = {}
    for seed, exponent in enumerate([1, 1, 3]):
        rng = np.random.default_rng(seed)
        y = rng.integers(4, size=3000)
        scores = generate_scores(y, 4, 0.8, rng) ** exponent
        reports[seed] = evaluate(y, scores=scores / scores.sum(axis=1, keepdims=True))
    _, unchanged, changed = compare_datasets(reports).table["psi"]
    assert unchanged < 0.02 < 0.25 < changed


def test_requested_metrics_are_columns_and_named_ones_are_computed():
    key = "recall_at_specificity/0.9"
    reports = {name: evaluate_sample(name) for name in (0, 1)}
    comparison = compare_datasets(reports, metrics=["mcc", key])
    expected = evaluate_sample(1, metrics=[key]).metrics
    assert comparison.table.loc["1", ["mcc", key]].tolist() == [expected["mcc"], expected[key]]
    assert compare_datasets(reports, metric=key).table.loc["1", "value"] == expected[key]


def test_data_set_with_undefined_metric_is_listed_as_untested():
    one_class = evaluate([0] * 50, scores=np.linspace(0.1, 0.9, 50), labels=[0, 1])
    reports = {"a": evaluate_sample(0), "b": one_class, "c": evaluate_sample(1)}
    comparison = compare_datasets(reports, metric="roc_auc")
    assert "not significantly worse on “c” than" in repr(comparison)
    assert "There is no test for “b”" in comparison.markdown()
    with pytest.raises(InputError, match="first data set, “b”, has no roc_auc"):
        compare_datasets({"b": one_class, "a": reports["a"]}, metric="roc_auc")


def test_invalid_input_is_rejected(tmp_path):
    report, label_sets = evaluate_sample(0), np.eye(3, dtype=bool)
    for invalid, message in [
        ([report, report], "takes a mapping"),
        ({"a": report}, "two or more"),
        ({1: report, "1": report}, "must differ"),
        ({"a": report, "b": tmp_path / "missing.json"}, "Cannot load the data set “b”"),
        (
            {"a": report, "b": evaluate(label_sets, label_sets, task="multilabel")},
            "different tasks",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            compare_datasets(invalid)


def test_logged_reports_are_compared_and_the_result_is_logged(client, run):
    run_id, rng = run.info.run_id, np.random.default_rng(0)
    for name, separation in (("train", 3), ("test", 1.5)):
        y, scores = simulation.generate_dataset(rng, 1000, separation)
        log_evaluation(run, y, scores=scores, name=name)
    comparison = compare_datasets({"train": f"runs:/{run_id}/train", "<b>": f"runs:/{run_id}/test"})
    assert "<b>" not in comparison.html() and "<b>" not in comparison.markdown()
    comparison.log(run)
    data = client.get_run(run_id).data
    assert (data.tags["datasets.largest_drop"], data.metrics["datasets/worse_count"]) == ("<b>", 1)
    assert len(client.list_artifacts(run_id, "datasets")) == 2


def test_docstring_examples_pass():
    assert doctest.testmod(datasets).failed == 0


def test_regression_reports_are_compared():
    rng = np.random.default_rng(0)
    reports = {}
    for name, deviation in {"train": 1, "test": 1.5}.items():
        y = rng.normal(100, 20, 500)
        reports[name] = evaluate(y, y + rng.normal(0, deviation, 500), task="regression")
    comparison = compare_datasets(reports)
    assert (comparison.metric, comparison.table.loc["test", "verdict"]) == ("rmse", "worse")
    assert "Distribution shift" not in comparison.html()


def test_command_compares_prediction_files(tmp_path, monkeypatch):
    def run_command(*sources):
        return CliRunner().invoke(main, ["compare", "--datasets", *sources]).exit_code

    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, separation in (("a", 3), ("b", 1.5)):
        y, scores = simulation.generate_dataset(rng, 1000, separation)
        pd.DataFrame({"y": y, "score": scores}).to_csv(f"{name}.csv", index=False)
    assert run_command("train=a.csv", "test=b.csv") == 0
    assert "worse on “test” than on “train”" in (tmp_path / "datasets.html").read_text("utf-8")
    assert run_command("train=a.csv,b.csv", "test=b.csv") == 2
