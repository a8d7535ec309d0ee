from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.metrics import fbeta_score

from evalreport import InputError, Metric, Report, evaluate, log_evaluation
from tests.data_generators import generate_label_sets, generate_predictions
from tests.support import assert_input_error, render_report

Y, Y_PRED, SCORES = generate_predictions(2000, 2)
compute_f2 = partial(fbeta_score, beta=2, zero_division=0)


def test_user_metric_supports_comparison_gates_and_storage(run):
    calls = []

    def compute_f2_and_record_call(y, y_pred):
        calls.append(len(y))
        return compute_f2(y, y_pred)

    options = {"metrics": [Metric("f2", compute_f2_and_record_call)], "primary_metric": "f2"}
    baseline = evaluate(Y, SCORES[:, 1] > 0.9)
    report = log_evaluation(run, Y, Y_PRED, baseline=baseline, require="f2 >= baseline", **options)
    assert len(calls) == 2 * 61  # For each model.
    assert (report.verdict, report.passed) == ("better", True)
    assert report.comparison.loc["f2", "baseline"] == pytest.approx(
        compute_f2(Y, SCORES[:, 1] > 0.9)
    )
    calls.clear()
    stored = Report.load(run)
    assert stored.metrics["f2"] == pytest.approx(compute_f2(Y, Y_PRED))
    assert "Approximate" in render_report(stored)
    assert not calls


def test_user_metric_interval_approximates_the_built_in_interval():
    report = evaluate(Y, Y_PRED, metrics=[Metric("right", sk.accuracy_score)])
    assert report.intervals["right"] == pytest.approx(report.intervals["accuracy"], abs=0.008)


def test_function_receives_labels_scores_and_weights():
    y, _, scores = generate_predictions(300, 3)
    names, weights = np.array(["c", "a", "b"]), np.random.default_rng(0).random(300)

    def compute_log_loss(y, scores, sample_weight):
        true = scores[np.arange(len(y)), [list(names).index(label) for label in y]]
        return np.average(-np.log(true), weights=sample_weight)

    user_metric = Metric("loss", compute_log_loss, needs="scores", higher_is_better=False)
    options = {
        "labels": names,
        "sample_weight": weights,
        "score_kind": "logit",
        "metrics": user_metric,
    }
    actual = evaluate(names[y], scores=np.log(scores) + 3, **options).metrics
    assert actual["loss"] == pytest.approx(actual["log_loss"])
    sets, set_scores = generate_label_sets(200, 4, np.random.default_rng(0))
    user_metric = Metric("wrong", sk.hamming_loss)
    actual = evaluate(sets, scores=set_scores, task="multilabel", metrics=user_metric).metrics
    assert actual["wrong"] == pytest.approx(actual["hamming_loss"])


def test_user_metric_is_undefined_where_its_function_fails():
    def compute_inverse_positive_count(y, y_pred):
        return 1 / int(y.sum()) if y.min() == 0 else np.nan

    options = {"slices": {"y": Y}, "require": "inverse_count[y] >= 0"}
    report = evaluate(
        Y, Y_PRED, metrics=[Metric("inverse_count", compute_inverse_positive_count)], **options
    )
    assert report.slices["inverse_count"].isna().all()
    assert not report.passed
    with pytest.raises(KeyError, match="raised ZeroDivisionError"):
        evaluate(
            0 * Y, Y_PRED, metrics=[Metric("inverse_count", compute_inverse_positive_count)]
        ).metrics["inverse_count"]


def test_reserved_and_malformed_keys_are_rejected():
    assert_input_error("another key", Y, Y_PRED, metrics=[Metric("accuracy", compute_f2)])
    with pytest.raises(InputError, match="letters"):
        Metric("a b/c", compute_f2)


def test_failing_primary_metric_raises_input_error():
    user_metric = Metric("plain", lambda y, y_pred: 0.5)
    assert_input_error(
        "sample_weight", Y, Y_PRED, metrics=user_metric, primary_metric="plain", prevalence=0.1
    )


def test_exception_message_is_logged_but_not_stored(caplog):
    def raise_connection_error(y, y_pred):
        raise ConnectionError("api_key=hunter2")

    report = evaluate([0, 1, 1], [0, 1, 0], metrics=[Metric("remote", raise_connection_error)])
    assert "hunter2" not in report.html()
    assert "hunter2" in caplog.text
