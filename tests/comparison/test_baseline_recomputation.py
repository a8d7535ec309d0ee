import numpy as np
import pandas as pd
import pytest

from evalreport import Metric, Report, evaluate
from tests.data_generators import generate_predictions, generate_scores


def generate_model_pair(class_count):
    """Return the true labels, the candidate's scores and the baseline's scores."""
    y, _, scores = generate_predictions(1500, class_count)
    return y, scores, generate_scores(y, class_count, 0.8, np.random.default_rng(1))


AMOUNTS = np.random.default_rng(2).lognormal(2, 1, 1500)


@pytest.mark.parametrize(
    ("class_count", "candidate_options", "baseline_options", "keys"),
    [
        (2, {"prevalence": 0.02}, {}, ["precision", "brier", "average_precision"]),
        (2, {}, {"prevalence": 0.02}, ["precision", "log_loss"]),
        (2, {"costs": {"fp": 1, "fn": AMOUNTS}}, {"costs": {"fp": 9, "fn": 1}}, ["cost"]),
        (
            2,
            {"costs": {"fp": 1, "fn": 4}, "prevalence": 0.1},
            {"pos_label": 0},
            ["cost", "roc_auc"],
        ),
        (3, {"prevalence": {0: 0.8, 1: 0.1, 2: 0.1}}, {}, ["accuracy", "brier"]),
        (3, {"ordinal": True, "labels": [0, 1, 2]}, {}, ["kappa_quadratic", "mae"]),
    ],
)
def test_baseline_is_recomputed_with_candidate_options(
    class_count, candidate_options, baseline_options, keys, tmp_path
):
    y, candidate_scores, baseline_scores = generate_model_pair(class_count)
    baseline, matching_baseline = (
        evaluate(y, scores=baseline_scores, **options)
        for options in (baseline_options, candidate_options)
    )
    table, expected = (
        evaluate(y, scores=candidate_scores, baseline=report, **candidate_options).comparison.loc[
            keys
        ]
        for report in (baseline, matching_baseline)
    )
    assert table["baseline"].tolist() == pytest.approx(
        [matching_baseline.metrics[key] for key in keys]
    )
    assert table["low"].tolist() == pytest.approx(expected["low"].tolist(), rel=1e-4)
    assert table["paired"].all()

    baseline.save(tmp_path / "r.json")
    stored, gate = Report.load(tmp_path / "r.json"), f"{keys[0]} >= baseline - 1000"
    without_rows = evaluate(
        y, scores=candidate_scores, baseline=stored, require=gate, **candidate_options
    )
    assert keys[0] not in without_rows.comparison.index
    assert "balanced_accuracy" in without_rows.comparison.index
    assert not without_rows.passed


def test_ordinal_metric_uses_candidate_class_order():
    y, candidate_scores, baseline_scores = generate_model_pair(3)
    baseline_pred = baseline_scores.argmax(axis=1)
    baseline = evaluate(y, baseline_pred, ordinal=True, labels=[1, 0, 2])
    report = evaluate(y, candidate_scores.argmax(axis=1), ordinal=True, baseline=baseline)
    assert report.comparison.loc["mae", "baseline"] == pytest.approx(
        np.abs(y - baseline_pred).mean()
    )


@pytest.mark.parametrize("key", ["recall", "precision", "cost", "roc_auc", "f1_by_class/0"])
def test_slice_gate_recomputes_limit_from_baseline_rows(key):
    y, candidate_scores, baseline_scores = generate_model_pair(2)
    options = {
        "slices": {"half": np.arange(1500) % 2},
        "prevalence": 0.1,
        "costs": {"fp": 1, "fn": AMOUNTS},
    }
    gate = f"{key}[half=1] >= baseline"
    report = evaluate(
        y,
        scores=candidate_scores,
        baseline=evaluate(y, scores=baseline_scores),
        require=gate,
        **options,
    )
    expected = evaluate(y, scores=baseline_scores, primary_metric=key, **options).slices.loc[
        ("half", 1), key
    ]
    assert report.gates.loc[0, "limit"] == pytest.approx(expected)


def generate_binary_predictions():
    """Return the true labels, predictions with 15% errors, and a cost for each row."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    return y, y ^ (rng.random(600) < 0.15), rng.uniform(1, 60, 600)


def test_candidate_costs_replace_baseline_row_costs():
    y, predicted, amounts = generate_binary_predictions()
    baseline = evaluate(y, predicted, costs={"fp": 1, "fn": amounts})
    gate = "cost <= baseline - 1"
    report = evaluate(y, predicted, costs={"fp": 1, "fn": 2}, baseline=baseline, require=gate)
    assert report.verdict == "equivalent"
    assert not report.passed


def test_removing_prevalence_leaves_custom_metric_unweighted():
    y, predicted, _ = generate_binary_predictions()
    custom_metric = Metric("right", lambda y, y_pred: (y == y_pred).mean())
    baseline = evaluate(y, predicted, prevalence=0.1)
    assert evaluate(
        y, predicted, metrics=[custom_metric], baseline=baseline, require="right >= baseline"
    ).passed


def test_custom_metric_decides_between_out_of_fold_predictions():
    y, predicted, _ = generate_binary_predictions()
    custom_metric = Metric("right", lambda y, y_pred: (y == y_pred).mean())
    baseline = evaluate(y, np.where(np.arange(600) % 2, predicted, 1 - predicted))
    report = evaluate(
        y,
        predicted,
        metrics=[custom_metric],
        primary_metric="right",
        folds=np.arange(600) % 5,
        baseline=baseline,
    )
    assert report.verdict == "better"


@pytest.mark.parametrize("named_metric_options", [{"ordinal": True}, {"costs": 1 - np.eye(3)}])
def test_reordering_classes_keeps_baseline_ranking_and_slices(named_metric_options):
    y, candidate_scores, baseline_scores = generate_model_pair(3)
    order, slices = [1, 0, 2], {"site": np.arange(len(y)) % 3}
    baseline = evaluate(
        y,
        scores=baseline_scores[:, order],
        labels=order,
        slices=slices,
        primary_metric="roc_auc_macro",
    )
    gates = ["roc_auc_macro >= baseline", "roc_auc_macro[site] >= baseline - 0.1"]
    options = {
        "scores": candidate_scores,
        "slices": slices,
        "require": gates,
        "primary_metric": "accuracy",
    }
    expected, report = (
        evaluate(y, baseline=baseline, **options, **extra_options)
        for extra_options in ({}, named_metric_options)
    )
    assert report.passed
    assert "roc_auc_by_class/0" in expected.comparison.index
    pd.testing.assert_frame_equal(
        report.comparison.loc[expected.comparison.index], expected.comparison
    )


def test_row_costs_are_not_compared_with_equal_mean_cost(tmp_path):
    y, candidate_scores, baseline_scores = generate_model_pair(2)
    costs = {"fp": 1, "fn": float(AMOUNTS[y == 1].mean())}
    evaluate(y, scores=baseline_scores, costs=costs).save(tmp_path / "r.json")
    report = evaluate(
        y, scores=candidate_scores, costs=costs | {"fn": AMOUNTS}, baseline=tmp_path / "r.json"
    )
    assert "cost" not in report.comparison.index
