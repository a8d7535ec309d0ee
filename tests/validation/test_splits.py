import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

from evalreport import InputError, Report, evaluate
from tests.data_generators import generate_predictions
from tests.support import assert_same_metrics

Y, Y_PRED, SCORES = generate_predictions(300, 3, 0.8)
REPEATED = RepeatedKFold(n_splits=5, n_repeats=4, random_state=0)


def make_splits(splitter):
    splits = list(splitter.split(Y))
    return splits, np.concatenate([test for _, test in splits])


@pytest.mark.parametrize(
    "splitter", [REPEATED, ShuffleSplit(5, test_size=0.2, random_state=0), TimeSeriesSplit(4)]
)
def test_concatenated_test_sets_are_grouped_by_source_row(splitter):
    splits, rows = make_splits(splitter)
    report = evaluate(Y[rows], Y_PRED[rows], folds=splitter.split(Y))
    expected = evaluate(Y[rows], Y_PRED[rows], ids=rows)
    assert report.intervals["accuracy"] == pytest.approx(expected.intervals["accuracy"])
    assert list(report.folds["accuracy"]) == pytest.approx(
        [np.mean(Y[test] == Y_PRED[test]) for _, test in splits]
    )


def test_repeats_do_not_narrow_interval(tmp_path):
    splits, rows = make_splits(REPEATED)
    baseline = evaluate(Y[rows], np.roll(Y_PRED, 1)[rows], folds=splits)
    evaluate(Y[rows], Y_PRED[rows], folds=splits, baseline=baseline).save(tmp_path / "r.json")
    report = Report.load(tmp_path / "r.json")
    expected = evaluate(Y, Y_PRED).intervals["accuracy"]
    assert report.intervals["accuracy"] == pytest.approx(expected, abs=0.005)
    assert report.comparison.loc["accuracy", "verdict"] == "better"


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, list])
def test_untested_rows_are_excluded(container):
    splits, rows = make_splits(TimeSeriesSplit(4))
    scores, weights = SCORES.copy(), np.arange(300.0)
    scores[: rows[0]] = np.nan
    report = evaluate(Y, scores=container(scores), folds=splits, sample_weight=weights)
    assert_same_metrics(report, evaluate(Y[rows], scores=SCORES[rows], sample_weight=weights[rows]))
    scores[100] = np.nan
    with pytest.raises(InputError, match="in row 100"):
        evaluate(Y, scores=scores, folds=splits)


@pytest.mark.parametrize("splitter", [KFold(5, shuffle=True, random_state=0), REPEATED])
def test_rows_in_original_order_get_first_fold(splitter):
    splits, _ = make_splits(splitter)
    assert list(evaluate(Y, Y_PRED, folds=splits).folds["accuracy"]) == pytest.approx(
        [np.mean(Y[test] == Y_PRED[test]) for _, test in splits[:5]]
    )
