"""Inference of the class of each score column when the options do not specify it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from benchmarks import valid_inputs
from evalreport import Accumulator, evaluate
from tests.data_generators import generate_predictions
from tests.support import (
    assert_input_error,
    assert_same_metrics,
    assert_scores_excluded,
    get_finding_codes,
    render_report,
)

Y, Y_PRED, SCORES = generate_predictions(600, 5, 0.93)
BINARY_Y, BINARY_PRED, BINARY_SCORES = generate_predictions(600, 2, 0.9)
STRING_LABELS = np.array(["ant", "bee", "cat", "dog", "eel"])


def test_one_based_labels_with_absent_last_class_require_y_pred():
    y, y_pred, scores = (array[(Y < 4) & (Y_PRED < 4)] for array in (Y + 1, Y_PRED + 1, SCORES))
    assert_input_error("classes 1 to 5.*labels=", y, scores=scores)
    assert_same_metrics(
        evaluate(y, y_pred, scores), evaluate(y, y_pred, scores, labels=range(1, 6))
    )


def test_category_order_is_accepted_only_with_y_pred():
    order = ["eel", "ant", "dog", "bee", "cat"]
    y, y_pred = (pd.Categorical.from_codes(array, order, ordered=True) for array in (Y, Y_PRED))
    assert_input_error("order of the categories.*labels=", y, scores=SCORES)
    report = evaluate(y, y_pred, SCORES)
    assert_same_metrics(report, evaluate(Y, Y_PRED, SCORES))
    assert "in the order of the categories, as the predictions show" in render_report(report)
    # scikit-learn sorts the classes, whatever the categories say.
    assert_same_metrics(evaluate(y, scores=SCORES[:, np.argsort(order)]), report)


@pytest.mark.parametrize("has_explicit_labels", [False, True])
@pytest.mark.parametrize("classes", [3, 4])
def test_one_vs_one_scores_are_rejected(classes, has_explicit_labels):
    features, y = make_blobs(300, centers=classes, cluster_std=1.5, random_state=1)
    model = SVC(decision_function_shape="ovo").fit(features, y)
    labels = model.classes_ if has_explicit_labels else None
    for y_pred in (model.predict(features), None):
        assert_input_error("'ovr'", y, y_pred, model.decision_function(features), labels=labels)
    scores = model.set_params(decision_function_shape="ovr").decision_function(features)
    assert evaluate(y, model.predict(features), scores).metrics["roc_auc_macro"] > 0.9


@pytest.mark.parametrize("name", ["score_0", "class_0", "p_0", "P(y=0)", "prob_negative"])
@pytest.mark.parametrize("form", [pd.Series, lambda values, name: pd.DataFrame({name: values})])
def test_single_column_named_for_class_zero_scores_that_class(name, form):
    for y_pred in (BINARY_PRED, None):
        report = evaluate(BINARY_Y, y_pred, form(BINARY_SCORES[:, 0], name=name))
        assert report.metrics["roc_auc"] == pytest.approx(
            roc_auc_score(BINARY_Y, BINARY_SCORES[:, 1])
        )
        assert_input_error("Rename", BINARY_Y, y_pred, form(BINARY_SCORES[:, 1], name=name))


@pytest.mark.parametrize("name", ["model_0", "score", 0])
def test_column_name_without_class_scores_positive_class(name):
    assert (
        evaluate(BINARY_Y, scores=pd.Series(BINARY_SCORES[:, 1], name=name)).metrics["roc_auc"]
        > 0.9
    )


@pytest.mark.parametrize("batch", [1, 7, 600])
def test_confidence_column_is_detected_in_memory_and_in_stream(batch):
    def evaluate_stream(scores, **options):
        accumulator = Accumulator(labels=[0, 1], **options)
        for start in range(0, 600, batch):
            accumulator.update(
                *(array[start : start + batch] for array in (BINARY_Y, BINARY_PRED, scores))
            )
        return accumulator.report()

    confidence = BINARY_SCORES.max(axis=1)
    assert_input_error('score_kind="confidence"', BINARY_Y, BINARY_PRED, confidence, labels=[0, 1])
    with pytest.raises(ValueError, match='score_kind="confidence"'):
        evaluate_stream(confidence)
    assert_same_metrics(
        evaluate_stream(confidence, score_kind="confidence"), evaluate_stream(BINARY_SCORES[:, 1])
    )


def test_stream_omits_ambiguous_scores():
    accumulator = Accumulator(labels=[0, 1])
    accumulator.update([0, 0, 1, 1], [0, 0, 1, 1], [0.95, 0.6, 0.7, 0.9])
    report = accumulator.report()
    assert "roc_auc" not in report.metrics and "scores_left_out" in get_finding_codes(report)


def test_top_k_scores_are_omitted():
    assert_scores_excluded("ranked", Y, Y_PRED, -np.sort(-SCORES, axis=1))


def test_column_order_is_inferred_from_y_pred_if_class_is_absent():
    row_mask = (Y != 2) & (Y_PRED != 2)
    y, y_pred, scores = (
        STRING_LABELS[Y][row_mask],
        STRING_LABELS[Y_PRED][row_mask],
        SCORES[row_mask],
    )
    report = evaluate(y, y_pred, scores)
    assert_same_metrics(report, evaluate(y, y_pred, scores, labels=STRING_LABELS))
    assert list(report.per_class.index) == ["ant", "bee", "dog", "eel"]
    assert_scores_excluded("labels=model.classes_", y[:9], y_pred[:9], scores[:9])
    assert_scores_excluded("labels=model.classes_", y, y_pred, scores[:, ::-1])


def test_true_class_without_score_column_is_accepted():
    y = np.where(np.arange(600) < 5, "bat", STRING_LABELS[Y])
    expected = evaluate(y, STRING_LABELS[Y_PRED], SCORES, labels=STRING_LABELS)
    assert_same_metrics(evaluate(y, STRING_LABELS[Y_PRED], SCORES), expected)


def test_omitted_scores_fail_gate_without_raising():
    report = evaluate(
        STRING_LABELS[:2],
        STRING_LABELS[:2],
        SCORES[:2],
        primary_metric="log_loss",
        require="brier < 1",
    )
    assert not report.passed and "The scores were excluded" in render_report(report)


@pytest.mark.parametrize("labels", [[0, 1], ["cat", "dog"]])
@pytest.mark.parametrize(
    ("score", "threshold"),
    [
        (np.full(600, 0.5), 0.6),
        (0.5 + BINARY_SCORES[:, 1] / 4, 0.7),
        (0.5 + BINARY_SCORES[:, 1] / 9, 0.7),
    ],
)
def test_probabilities_above_half_are_not_parsed_as_confidence(labels, score, threshold):
    names = np.array(labels)
    report = evaluate(names[BINARY_Y], names[(score >= threshold) * 1], score)
    assert report.metrics["brier"] == pytest.approx(np.mean((score - BINARY_Y) ** 2))


@pytest.mark.slow
@pytest.mark.parametrize("model", valid_inputs.MODELS)
def test_valid_model_output_is_never_rejected_or_misread(model):
    shapes = [
        (2, "words", "uneven"),
        (3, "from 1", "sorted"),
        (10, "words", "uneven"),
        (100, "from 0", "even"),
    ]
    calls = pd.concat(
        valid_inputs.simulate(valid_inputs.Setting(model, *shape), 1) for shape in shapes
    )
    assert set(calls["outcome"]) <= {"right", "left out"}
    assert (calls["outcome"][calls["labels"] & (calls["form"] == "matrix")] == "right").all()
    if model == "good":
        assert calls["caught"].dropna().all()


@pytest.mark.parametrize("name", ["no_show_prob", "prob_false_alarm", "pred_fold_0"])
def test_class_inside_longer_column_name_is_ignored(name):
    report = evaluate(BINARY_Y, scores=pd.Series(BINARY_SCORES[:, 1], name=name))
    assert_same_metrics(report, evaluate(BINARY_Y, scores=BINARY_SCORES[:, 1]))


def test_per_class_scores_that_resemble_top_k_are_kept():
    rng = np.random.default_rng(0)
    second, third = rng.uniform(0.1, 0.3, 600), rng.uniform(0, 0.09, 600)
    scores = np.column_stack([1 - second - third, second, third])
    y = (rng.random((600, 1)) > scores.cumsum(axis=1)).sum(axis=1)
    expected = pytest.approx(roc_auc_score(y, scores, multi_class="ovr"))
    balanced = (scores / scores.mean(axis=0)).argmax(axis=1)
    assert evaluate(y, balanced, scores, labels=[0, 1, 2]).metrics["roc_auc_macro"] == expected
    names = np.array(["rank_1", "rank_2", "rank_3"])
    named = evaluate(names[y], scores=pd.DataFrame(scores, columns=names))
    assert named.metrics["roc_auc_macro"] == expected


@pytest.mark.parametrize(
    "labels", [None, range(5), dict(zip(STRING_LABELS, range(5), strict=True))]
)
@pytest.mark.parametrize("transform", [np.asarray, np.log, pd.DataFrame])
def test_row_sorted_scores_are_omitted_for_any_labels_option(labels, transform):
    assert_scores_excluded("ranked", Y, Y_PRED, transform(-np.sort(-SCORES, axis=1)), labels=labels)


@pytest.mark.parametrize("source", ["noise", "network"])
@pytest.mark.parametrize("shape", [(1000,), (2, 32, 32)])
def test_untrained_logits_keep_default_score_format(source, shape):
    calls = valid_inputs.simulate_logits(3, shape, source, 15)
    assert set(calls["outcome"]) == {"right"}


def test_chance_agreement_with_predictions_does_not_reorder_columns():
    y, y_pred, scores = [1, 1, 2, 1], [1, 2, 0, 1], np.eye(3)[[2, 0, 1, 2]] * 0.7 + 0.1
    assert_same_metrics(evaluate(y, y_pred, scores), evaluate(y, y_pred, scores, labels=range(3)))
