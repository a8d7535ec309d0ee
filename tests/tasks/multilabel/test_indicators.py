import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from evalreport import evaluate
from tests.data_generators import generate_label_sets
from tests.support import assert_input_error, assert_same_metrics, render_report

Y, SCORES = generate_label_sets(200, 4, np.random.default_rng(0))


def test_dense_sparse_and_frame_inputs_agree():
    expected = evaluate(Y, SCORES >= 0.5, SCORES, task="multilabel")
    assert_same_metrics(
        evaluate(sparse.coo_matrix(Y), sparse.csc_array(SCORES >= 0.5), SCORES, task="multilabel"),
        expected,
    )
    y, scores = pd.DataFrame(Y, columns=list("abcd")), pd.DataFrame(SCORES, columns=list("abcd"))
    named = evaluate(y, scores=scores[list("dbca")], task="multilabel")
    assert_same_metrics(named, expected)
    assert list(named.per_class.index) == list("abcd") and named.confusion_matrix.empty


def test_absent_label_has_undefined_recall_and_empty_row_is_correct():
    y = [[1, 0], [0, 0]]
    report = evaluate(y, y, task="multilabel")
    assert np.isnan(report.per_class.loc[1, "recall"]) and report.metrics["subset_accuracy"] == 1


def test_confused_label_pairs_are_listed():
    report = evaluate(
        [[1, 0, 0]] * 7 + [[0, 1, 0]],
        [[0, 0, 1]] * 7 + [[0, 1, 0]],
        task="multilabel",
        labels=["cat", "dog", "lynx"],
    )
    assert 'cat<td class=" text">lynx<td>7<' in render_report(report)


def test_invalid_indicator_matrices_are_rejected():
    assert_input_error("scores=", Y, SCORES, task="multilabel")
    assert_input_error("shape", Y, Y[:, :3], task="multilabel")
    assert_input_error("0/1 matrix", [0, 1], [0, 1], task="multilabel")


@pytest.mark.parametrize(
    ("true_pattern", "predicted_pattern"), [("true_{}", "pred_{}"), ("{} (true)", "{}")]
)
def test_columns_are_matched_despite_affixes(true_pattern, predicted_pattern):
    y = pd.DataFrame({"red": [1, 0, 1, 0], "green": [0, 1, 0, 1]})
    y_pred = y[["green", "red"]].rename(columns=predicted_pattern.format)
    report = evaluate(
        y.rename(columns=true_pattern.format), y_pred, y_pred * 0.9, task="multilabel"
    )
    assert report.metrics["f1_micro"] == report.metrics["roc_auc_macro"] == 1


def test_per_label_probability_list_matches_matrix():
    y, scores = np.array([[1, 0], [0, 1], [1, 1]]), np.array([[0.9, 0.2], [0.4, 0.6], [0.3, 0.8]])
    per_label_scores = [np.column_stack([1 - column, column]) for column in scores.T]
    actual, expected = (
        evaluate(y, scores=value, task="multilabel") for value in (per_label_scores, scores)
    )
    assert dict(actual.metrics) == dict(expected.metrics)


def test_frames_are_aligned_by_names_that_differ_from_labels():
    y = pd.DataFrame(Y, columns=list("abcd"))
    scores = pd.DataFrame(SCORES, columns=list("abcd"))[list("cadb")]
    assert_same_metrics(
        evaluate(y, scores=scores, labels=range(4), task="multilabel"),
        evaluate(Y, scores=SCORES, task="multilabel"),
    )


@pytest.mark.parametrize("y", [[[0]] * 6, [[0], [1]] * 20])
def test_single_label_is_compared_with_a_baseline(y):
    arguments = {"y": y, "scores": np.linspace(0, 1, len(y)), "task": "multilabel"}
    report = evaluate(**arguments, baseline=evaluate(**arguments))
    assert set(report.comparison["verdict"]) <= {"equivalent", "unclear"}
    assert "Comparison with the baseline" in render_report(report)
