"""The command gives the same result with and without --exact."""

import numpy as np
import pandas as pd
import pytest

from evalreport.readers import evaluate as file_evaluation
from evalreport.readers.formats import delimited
from evalreport.utils import limits

ROW_COUNT = 4000


@pytest.fixture
def predictions(command, monkeypatch):
    """A table of 40 users whose accuracies differ, with limits that make it a long stream."""
    monkeypatch.setattr(delimited, "_BLOCK", 2**13)
    monkeypatch.setattr(file_evaluation, "MAX_BUFFERED_BYTES", 2**15)
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 100)
    indices = np.arange(ROW_COUNT)
    y, user = indices % 2, indices // 100
    return pd.DataFrame({"id": user, "y": y, "y_pred": np.where(user < 4, 1 - y, y)})


@pytest.mark.parametrize(("are_unique", "status"), [(False, 1), (True, 0)])
def test_repeated_ids_decide_an_interval_gate(command, predictions, are_unique, status):
    if are_unique:
        predictions["id"] = predictions.index
    predictions.to_csv("p.csv", index=False)
    arguments = "p.csv", "--require", "low(accuracy) >= 0.85"
    streamed = command(*arguments, status=status)
    exact = command(*arguments, "--exact", status=status)
    assert "Streaming 4,000 rows" in streamed.output and "Streaming" not in exact.output
    assert streamed.report.intervals["accuracy"] == pytest.approx(
        exact.report.intervals["accuracy"]
    )


def test_a_baseline_file_is_paired_as_with_exact(command, predictions):
    predictions = predictions.drop(columns="id")
    predictions.to_csv("p.csv", index=False)
    predictions.loc[1000:1029, "y_pred"] = 0
    predictions.to_csv("baseline.csv", index=False)
    assert "Streaming" in command("p.csv").output
    result = command("p.csv", "--baseline", "baseline.csv", "--require", "low(accuracy) > baseline")
    assert result.report.comparison.loc["accuracy", "paired"]


def test_id_of_counted_line_does_not_group_its_rows(command):
    lines = {"id": range(4), "y": [0, 0, 1, 1], "score": [0.1, 0.7, 0.4, 0.9], "n": [90, 9, 8, 80]}
    pd.DataFrame(lines).to_csv("p.csv", index=False)
    assert command("p.csv", "--count", "n").report.intervals["accuracy"][0] > 0.8
