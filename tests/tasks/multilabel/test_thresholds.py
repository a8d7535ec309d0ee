"""A threshold for each label, and each label's best threshold."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from evalreport import Accumulator, InputError, Report, evaluate
from evalreport.aggregation import ranking
from tests.tasks.multilabel.test_unmeasured import make_partial_labels

LABELS = ["a", "b", "c", "d"]
OPTIONS = {"task": "multilabel", "labels": LABELS}
THRESHOLDS = [0.2, 0.5, 0.35, 0.6]


@pytest.mark.parametrize(
    "threshold",
    [
        THRESHOLDS,
        np.array(THRESHOLDS),
        pd.Series(THRESHOLDS),
        pd.Series(THRESHOLDS, LABELS)[::-1],
        {"d": 0.6, "a": 0.2, "c": 0.35},
    ],
)
def test_each_label_has_its_threshold(threshold):
    y, scores = make_partial_labels()
    expected = evaluate(y, scores >= THRESHOLDS, scores, **OPTIONS).metrics
    assert evaluate(y, scores=scores, threshold=threshold, **OPTIONS).metrics == expected
    first, second = (Accumulator(threshold=threshold, **OPTIONS) for _ in range(2))
    first.update(y[:100], scores=scores[:100])
    second.update(y[100:], scores=scores[100:])
    first.merge(second)
    assert first.report().metrics == pytest.approx(expected)


@pytest.mark.parametrize("is_downsampled", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_best_thresholds_reach_the_highest_f1(dtype, is_downsampled, monkeypatch):
    if is_downsampled:
        monkeypatch.setattr(ranking, "_THRESHOLD_BUDGET", 0)
    y, scores = make_partial_labels(row_count=4000)
    scores, weights = scores.astype(dtype), np.random.default_rng(0).uniform(1, 2, len(y))
    options = {"scores": scores, "sample_weight": weights, **OPTIONS}
    best = evaluate(y, **options).thresholds
    for column, label in enumerate(LABELS):
        rows = ~np.isnan(y[:, column])
        precision, recall, _ = metrics.precision_recall_curve(
            y[rows, column], scores[rows, column], sample_weight=weights[rows]
        )
        expected = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-300))
        assert best.loc[label, "f1"] == pytest.approx(expected)
    tuned = evaluate(y, threshold=best["threshold"], **options)
    np.testing.assert_allclose(tuned.per_class["f1"], best["f1"])


def test_thresholds_are_shown_and_stored(tmp_path):
    y, scores = make_partial_labels()
    y[:, 1] = 0
    report = evaluate(y, scores=scores, threshold=THRESHOLDS, **OPTIONS)
    assert list(report.thresholds.index) == ["a", "c", "d"]
    report.save(tmp_path / "report.json")
    loaded = Report.load(tmp_path / "report.json")
    pd.testing.assert_frame_equal(loaded.thresholds, report.thresholds)
    assert "threshold by label (0.2 to 0.6)" in loaded.html()
    assert "Best threshold" in loaded.html()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": [0.5]}, "has 1 value, but there are 4 labels"),
        ({"threshold": {"e": 0.5}}, "names 'e'"),
        ({"threshold": {"a": 30}}, "outside 0 to 1"),
        ({"threshold": {"a": np.nan}}, "finite number"),
        ({"threshold": THRESHOLDS, "y_pred": np.zeros((400, 4))}, "Pass only one"),
    ],
)
def test_invalid_thresholds_are_rejected(options, message):
    y, scores = make_partial_labels()
    with pytest.raises(InputError, match=message):
        evaluate(y, scores=scores, **OPTIONS, **options)
