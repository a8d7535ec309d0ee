"""Predictions outside the classes: a different encoding raises, and others are unanswered."""

import numpy as np
import pytest
from sklearn import metrics as sk

from evalreport import Accumulator, InputError, Report, evaluate
from tests.data_generators import generate_predictions
from tests.support import assert_input_error, assert_same_metrics, get_finding_codes, render_report

Y, Y_PRED, SCORES = generate_predictions(400, 2)
STRING_LABELS = np.array(["neg", "pos"], dtype=object)
IS_UNANSWERED = np.arange(400) % 10 == 0


def evaluate_stream(y, y_pred, **options):
    accumulator = Accumulator(**options)
    for start in range(0, len(y), 3):
        accumulator.update(y[start : start + 3], y_pred[start : start + 3])
    return accumulator.report()


@pytest.mark.parametrize("y_pred", [2 * Y_PRED - 1, 1 - 2 * Y_PRED, Y_PRED + 1, 255 * Y_PRED])
def test_mismatched_numeric_encoding_raises(y_pred):
    assert_input_error("Map one to the other", Y, y_pred)
    y_pred = np.array(["?", *y_pred[1:]], dtype=object)
    assert_input_error("Map one to the other", Y, y_pred, SCORES, labels=[0, 1])
    with pytest.raises(InputError, match="Map one to the other"):
        evaluate_stream(Y, y_pred, labels=[0, 1])


def test_mismatched_string_encoding_raises():
    assert_input_error("letter case", ["oak", "elm"], ["OAK", "ELM"])
    assert_input_error(
        "no label in common",
        STRING_LABELS[Y],
        np.char.add("LABEL_", Y_PRED.astype(str)),
        labels=STRING_LABELS,
    )
    assert_input_error("no label in common", STRING_LABELS[Y], Y_PRED, labels=STRING_LABELS)


def test_disjoint_labels_in_small_sample_give_finding():
    assert "labels_differ" in get_finding_codes(evaluate([3, 17, 40, 95], [8, 8, 61, 2]))


@pytest.mark.parametrize(
    "invalid_prediction", [None, np.nan, "I cannot say", "", "x" * 5000, 7, 0.5]
)
def test_unanswered_rows_are_errors_and_add_no_class(invalid_prediction):
    y_pred = np.where(
        IS_UNANSWERED, np.array(invalid_prediction, dtype=object), STRING_LABELS[Y_PRED]
    )
    report = evaluate(
        STRING_LABELS[Y],
        y_pred,
        labels=STRING_LABELS,
        pos_label="pos",
        require="answer_rate > 0.95",
    )
    three_class_pred = np.where(IS_UNANSWERED, 2, Y_PRED)
    assert list(report.per_class.index) == ["neg", "pos"] and not report.passed
    expected = {
        "answer_rate": 0.9,
        "accuracy": np.mean(three_class_pred == Y),
        "f1_macro": sk.f1_score(Y, three_class_pred, labels=[0, 1], average="macro"),
        "specificity": np.mean(three_class_pred[Y == 0] == 0),
        "ovr_accuracy_macro": np.mean(three_class_pred == Y),
        "mcc": sk.matthews_corrcoef(Y, three_class_pred),
        "kappa": sk.cohen_kappa_score(Y, three_class_pred),
    }
    assert {key: report.metrics[key] for key in expected} == pytest.approx(expected)
    assert report.per_class.loc["pos", "tn"] == np.sum((Y == 0) & (three_class_pred == 0))
    assert_same_metrics(evaluate_stream(STRING_LABELS[Y], y_pred, labels=STRING_LABELS), report)


def test_page_shows_unanswered_rows(tmp_path):
    evaluate(Y, np.where(IS_UNANSWERED, -1, Y_PRED), labels=[0, 1]).save(tmp_path / "r.json")
    page = render_report(Report.load(tmp_path / "r.json"))
    assert "10% unanswered" in page.split("</header>")[0]
    assert ">(no answer)</text>" in page and f">{np.sum(IS_UNANSWERED & (Y == 1))}</text>" in page


def test_predicted_ignore_label_is_unanswered():
    assert_same_metrics(
        evaluate(Y, np.where(IS_UNANSWERED, -100, Y_PRED), SCORES, ignore_label=-100),
        evaluate(Y, np.where(IS_UNANSWERED, None, Y_PRED), SCORES, labels=[0, 1]),
    )


def test_answer_rate_of_one_can_be_gated_and_compared():
    baseline = evaluate(Y, np.where(IS_UNANSWERED, None, Y_PRED), labels=[0, 1])
    report = evaluate(Y, Y_PRED, baseline=baseline, require="answer_rate >= 0.99")
    assert report.passed and "answer_rate" not in list(report.metrics)
    assert report.comparison.loc["answer_rate", "verdict"] == "better"


def test_all_unanswered_rows_give_answer_rate_zero():
    report = evaluate(STRING_LABELS[Y], [None] * 400, labels=STRING_LABELS)
    assert report.metrics["answer_rate"] == report.metrics["specificity"] == 0
    assert "100% unanswered" in render_report(report)


@pytest.mark.parametrize("scores", [SCORES, np.log(SCORES), SCORES[:, 1]])
def test_unanswered_row_may_have_nan_scores(scores):
    scores = np.where(IS_UNANSWERED.reshape(-1, *[1] * (scores.ndim - 1)), np.nan, scores)
    report = evaluate(Y, np.where(IS_UNANSWERED, None, Y_PRED), scores, labels=[0, 1])
    filled_scores = np.where(IS_UNANSWERED, 0.5, SCORES[:, 1])
    assert report.metrics["log_loss"] == pytest.approx(sk.log_loss(Y, filled_scores))
    assert "predictions_disagree" not in get_finding_codes(report)


def test_missing_prediction_error_does_not_suggest_dropping_rows():
    with pytest.raises(InputError, match="list the classes in labels") as error:
        evaluate(["a", "b"], ["a", None])
    assert "drop" not in str(error.value).lower()
    assert_input_error("scores=", Y, SCORES[:, 1], labels=[0, 1])
