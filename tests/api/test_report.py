import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from evalreport import InputError, Report, evaluate
from tests.data_generators import generate_predictions
from tests.support import assert_same_metrics, render_report


def test_report_is_immutable_and_copies_its_inputs():
    y, y_pred, scores = generate_predictions(200, 2)
    inputs = {
        "y": y.astype(np.uint8),
        "y_pred": y_pred,
        "scores": scores,
        "sample_weight": np.ones(200),
        "ids": np.arange(200),
    }
    copies = {name: value.copy() for name, value in inputs.items()}
    report = evaluate(**inputs)
    for name, value in inputs.items():
        np.testing.assert_array_equal(value, copies[name])
        value[:] = 0
    for frame in (report.per_class, report.confusion_matrix, report.curve("roc")):
        frame.iloc[0, 0] = -1
    with pytest.raises(AttributeError):
        report.metrics = {}
    report.metrics["accuracy"] = -1
    assert report.metrics["accuracy"] > 0
    assert render_report(report, ".json") == render_report(evaluate(**copies), ".json")


def test_pickle_excludes_score_matrix():
    y, y_pred, scores = generate_predictions(200_000, 20)
    report = evaluate(y, y_pred, scores)
    pickled = pickle.dumps(report)
    assert len(pickled) < 32 * len(y) < scores.nbytes / 4
    assert render_report(pickle.loads(pickled)) == render_report(report)


def test_frames_that_do_not_apply_are_empty():
    report = evaluate([0, 1], [0, 1])
    assert all(
        frame.empty
        for frame in (
            report.slices,
            report.comparison,
            report.gates,
            report.curve("roc"),
            report.curve("calibration"),
        )
    )
    assert report.passed
    with pytest.raises(InputError, match="no scores were given"):
        report.figure("roc")


def test_metric_lookup_resolves_class_keys_and_explains_missing_keys():
    report = evaluate(["cat", "dog", "hen"], ["cat", "cat", "hen"])
    assert report.metrics["precision_by_class/cat"] == 0.5
    for key, message in [
        ("precision_by_class/dog", "never predicted"),
        ("log_loss", "no scores"),
        ("acuracy", "accuracy"),
    ]:
        with pytest.raises(KeyError, match=message):
            report.metrics[key]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [50, 20_000])
def test_curve_points_match_rates_at_their_thresholds(rows, dtype):
    y, _, scores = generate_predictions(rows, 3)
    scores = scores.astype(dtype)
    curve = evaluate(y, scores=scores).curve("roc", 2)
    assert len(curve) < 700
    for threshold, fpr, tpr in curve.to_numpy().tolist():
        is_predicted_positive = scores[:, 2] >= threshold
        assert (
            is_predicted_positive[y != 2].mean(),
            is_predicted_positive[y == 2].mean(),
        ) == pytest.approx((fpr, tpr))
    area = (np.diff(curve["fpr"]) * curve["tpr"].rolling(2).mean()[1:]).sum()
    assert area == pytest.approx(roc_auc_score(y == 2, scores[:, 2]), abs=2e-3)


@pytest.mark.parametrize("weights", [None, np.full(2100, 0.5)])
def test_the_confusion_matrix_is_sparse_above_2000_classes(weights):
    matrix = evaluate(np.arange(2100), np.arange(2100), sample_weight=weights).confusion_matrix
    assert matrix.sparse.density < 0.001 and (matrix.loc[5, 5] > 0, matrix.loc[5, 6]) == (True, 0)


def test_from_confusion_matrix_matches_evaluate():
    y, y_pred, _ = generate_predictions(300, 3)
    y_pred[y_pred == 1] = 0
    expected = evaluate(y, y_pred)
    for counts in (
        expected.confusion_matrix.to_numpy(),
        pd.crosstab(y, y_pred),
        expected.confusion_matrix.iloc[::-1],
    ):
        assert_same_metrics(Report.from_confusion_matrix(counts), expected)
        intervals = Report.from_confusion_matrix(counts).intervals
        assert list(intervals) == list(expected.intervals)
        np.testing.assert_allclose(list(intervals.values()), list(expected.intervals.values()))
    for counts, options, message in [
        ([[1, 2]], {}, "square"),
        ([[0.5]], {}, "integers"),
        ([[0]], {}, "no rows"),
        ([[1]], {"ids": [1]}, "needs the rows"),
    ]:
        with pytest.raises(InputError, match=message):
            Report.from_confusion_matrix(counts, **options)


def test_failed_save_leaves_no_file(tmp_path):
    report = evaluate([0, 1], [0, 1])
    (tmp_path / "taken.html").mkdir()
    for name, message in [("report.pdf", r"\.html, \.json, \.md"), ("taken.html", "directory")]:
        with pytest.raises(InputError, match=message):
            report.save(tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["taken.html"]


def test_notebook_repr_is_an_escaped_iframe():
    html = evaluate([0, 1], [0, 1])._repr_html_()
    assert html.startswith("<iframe") and "<style>" not in html and "&lt;style&gt;" in html


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys, evalreport
assert "numpy" not in sys.modules
report = evalreport.evaluate([0, 1], scores=[0.2, 0.7])
report.metrics, report.per_class, report.confusion_matrix
assert not {"scipy", "matplotlib", "seaborn", "mlflow"} & set(sys.modules)
report._repr_html_()
assert "mlflow" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_from_confusion_matrix_aligns_reversed_axes_and_rejects_totals():
    counts = pd.DataFrame([[90, 10], [5, 20]])
    for flipped in (counts.iloc[::-1, ::-1], counts.iloc[::-1], counts.iloc[:, ::-1]):
        assert Report.from_confusion_matrix(flipped).metrics["precision"] == 20 / 30
    with pytest.raises(InputError, match="totals"):
        Report.from_confusion_matrix([[90, 10, 100], [5, 20, 25], [95, 30, 125]])


@pytest.mark.parametrize("axis", ["index", "columns"])
@pytest.mark.parametrize("labels", [[1, 2, 3], ["a", "b", "c"]])
def test_from_confusion_matrix_reads_labels_from_either_axis(axis, labels):
    report = Report.from_confusion_matrix(pd.DataFrame(np.diag([5, 6, 7]), **{axis: labels}))
    assert report.per_class["tp"].to_dict() == dict(zip(labels, [5, 6, 7], strict=True))
