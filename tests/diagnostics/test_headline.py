import itertools

import numpy as np
import pytest

from evalreport import evaluate
from tests.data_generators import generate_predictions
from tests.support import get_finding_codes, render_report


@pytest.mark.parametrize(("rare", "primary"), [(None, "accuracy"), (0.1, "balanced_accuracy")])
def test_default_primary_metric_depends_on_class_balance(rare, primary):
    assert evaluate(*generate_predictions(1000, 3, rare=rare))._results.primary_metric == primary


@pytest.mark.parametrize(
    "key",
    [
        "accuracy",
        "f1_macro",
        "log_loss",
        "brier",
        "top_2_accuracy",
        "average_precision_macro",
        "roc_auc_macro",
    ],
)
def test_constant_predictor_values_match_explicit_evaluation(key):
    y, y_pred, scores = generate_predictions(500, 3, rare=0.1)
    constant_report = evaluate(y, scores=np.tile(np.bincount(y) / 500, (500, 1)))
    assert evaluate(
        y, y_pred, scores, primary_metric=key
    )._results.headline.constant_predictor_values[key] == pytest.approx(
        constant_report.metrics[key]
    )


def test_confident_mistakes_are_named_by_id_or_position():
    y, scores = [0, -100, 0, 1, 1], [0.6, 0.5, 0.99, 0.2, 0.9]
    assert [
        mistake.row for mistake in evaluate(y, scores=scores, ignore_label=-100)._results.mistakes
    ] == [
        2,
        3,
        0,
    ]
    assert ">third<" in render_report(
        evaluate(y, scores=scores, ignore_label=-100, ids=["a", "b", "third", "d", "e"])
    )


def get_references(report):
    return report._results.headline.constant_predictor_values


@pytest.mark.parametrize(
    ("class_count", "options", "keys"),
    [
        (2, {}, ["precision", "recall", "specificity", "f1", "accuracy", "npv"]),
        (4, {"ordinal": True}, ["mae", "f1_macro", "specificity_weighted", "f1_by_class/2"]),
        (4, {"costs": [[0, 1, 1, 1], [1, 0, 1, 1], [9, 9, 0, 9], [1, 1, 1, 0]]}, ["cost"]),
    ],
)
def test_reference_is_best_over_all_constant_predictions(class_count, options, keys):
    rng = np.random.default_rng(0)
    shares = [0.7, 0.3] if class_count == 2 else [0.35, 0.3, 0.2, 0.15]
    y, y_pred = rng.choice(class_count, (2, 400), p=shares)
    for key in keys:
        values = [
            evaluate(y, np.full(400, index), require=f"{key} >= 0", **options).gates["value"][0]
            for index in range(class_count)
        ]
        values = np.array(values, dtype=float)
        expected = np.nanmin(values) if key in ("mae", "cost") else np.nanmax(values)
        report = evaluate(y, y_pred, primary_metric=key, **options)
        assert get_references(report)[key] == pytest.approx(expected), key


@pytest.mark.parametrize("level", [0.2, 0.8])
def test_net_benefit_reference_is_best_of_treating_all_and_none(level):
    y, _, scores = generate_predictions(500, 2, rare=0.4)
    key = f"net_benefit/{level}"
    treat_all = y.mean() - (1 - y.mean()) * level / (1 - level)
    report = evaluate(y, scores=scores, metrics=[key])
    assert get_references(report)[key] == pytest.approx(max(treat_all, 0))


def test_footnote_names_constant_predictor_of_each_metric():
    y, y_pred, scores = generate_predictions(500, 2, rare=0.3)
    summary = evaluate(y, y_pred, scores, metrics=["brier"]).markdown()
    assert "the majority class “0” for accuracy" in summary
    assert "the class frequencies for Brier score" in summary
    assert "“1” for precision, recall and F1" in summary


def test_multilabel_f1_has_one_reference():
    y = np.random.default_rng(0).random((400, 4)) < [0.4, 0.3, 0.05, 0.02]
    report = evaluate(y, y[::-1], task="multilabel")
    expected = max(
        2 * (y & mask).sum() / (y.sum() + 400 * sum(mask))
        for mask in itertools.product([False, True], repeat=4)
    )
    assert get_references(report)["f1_micro"] == pytest.approx(expected)
    assert f"against {expected:.3f} for" in report._results.verdict.details[0]


@pytest.mark.parametrize("weight", [None, 1e-4, 50.0])
@pytest.mark.parametrize("stray_count", [2, 7])
def test_stray_class_does_not_replace_accuracy(stray_count, weight):
    y, y_pred, _ = generate_predictions(2000, 5)
    weights = weight and np.full(2000 + stray_count, weight)
    report = evaluate(
        [*y, *[9] * stray_count], [*y_pred, *[0] * stray_count], sample_weight=weights
    )
    assert report._results.primary_metric == "accuracy"
    assert report._results.verdict.summary == "Better than a constant predictor"
    assert "small_class" in get_finding_codes(report)
    assert {finding.severity for finding in report.findings} == {"info"}


def test_imbalanced_classes_with_stray_class_get_a_verdict():
    y, y_pred, _ = generate_predictions(2000, 3, rare=0.1)
    report = evaluate([*y, 9, 9], [*y_pred, 0, 0])
    assert report._results.verdict.summary == "Better than a constant predictor"


def test_few_positives_do_not_make_accuracy_primary():
    y = np.arange(1000) < 3
    assert evaluate(y, y)._results.primary_metric == "balanced_accuracy"


def test_outcome_costs_sum_to_total():
    y, y_pred, _ = generate_predictions(300, 2)
    amounts = np.random.default_rng(0).integers(100, 9000, 300)
    is_false_negative = (y == 1) & (y_pred == 0)
    fp_count = np.sum((y == 0) & (y_pred == 1))
    fn_total = amounts[is_false_negative].sum()
    assert (
        f"The total is {50 * fp_count + fn_total:,}: {50 * fp_count:,} for {fp_count} false "
        f"positives and {fn_total:,} for {is_false_negative.sum()} false negatives."
    ) in evaluate(y, y_pred, costs={"fp": 50, "fn": amounts}).markdown()
