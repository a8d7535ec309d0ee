"""The gains table and its chart."""

import re

import numpy as np
import pandas as pd
import pytest

from evalreport import Accumulator, InputError, Report, evaluate
from evalreport.utils import limits
from tests.data_generators import generate_predictions

Y, _, SCORES = generate_predictions(1000, 2, accuracy=0.75)


def test_churn_gives_its_reference_lift(reference):
    data = pd.read_csv(reference / "data" / "churn.csv").query("split == 'test'")
    report = evaluate(data["churn"], scores=data["champion"])
    assert report.metrics["lift_at_top/0.1"] == pytest.approx(2.753994, abs=1e-6)
    assert report.gains.loc[1, "lift"] == pytest.approx(2.753994, abs=1e-6)


def test_deciles_match_sorted_rows_and_survive_storage(tmp_path):
    positives = Y[np.argsort(-SCORES[:, 1])].reshape(10, 100).sum(axis=1)
    expected = {
        "rows": 100.0,
        "positives": positives * 1.0,
        "lift": positives / 100 / Y.mean(),
        "cumulative_lift": positives.cumsum() / np.arange(100, 1001, 100) / Y.mean(),
        "cumulative_recall": positives.cumsum() / Y.sum(),
    }
    evaluate(Y, scores=SCORES).save(tmp_path / "report.json")
    gains = Report.load(tmp_path / "report.json").gains
    pd.testing.assert_frame_equal(
        gains, pd.DataFrame(expected, pd.RangeIndex(1, 11, name="decile"))
    )


def test_weighted_ties_are_divided_in_proportion():
    report = evaluate([1, 0, 1, 0], scores=[0.9, 0.9, 0.2, 0.2], sample_weight=[20, 5, 15, 60])
    assert report.gains["positives"].tolist() == pytest.approx([8, 8, 5, *[2] * 7])


def test_binned_stream_matches_one_call(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 10)
    accumulator = Accumulator(labels=[0, 1])
    accumulator.update(Y, scores=SCORES)
    expected = evaluate(Y, scores=SCORES).gains["positives"]
    np.testing.assert_allclose(accumulator.report().gains["positives"], expected, atol=1)


def test_page_has_gains_in_a_closed_fold():
    folds = re.findall(r"<details>.*?</details>", evaluate(Y, scores=SCORES).html(), re.DOTALL)
    assert sum("Cumulative lift" in fold and "<svg" in fold for fold in folds) == 1


def test_report_without_scores_has_no_gains():
    report = evaluate(Y, Y)
    assert report.gains.empty
    with pytest.raises(InputError, match="no scores were given"):
        report.figure("gains")
