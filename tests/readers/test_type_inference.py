"""The command infers the same labels and slice values as `evaluate`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalreport import evaluate
from evalreport.readers import evaluate as file_evaluation
from evalreport.readers.formats import delimited
from tests.data_generators import generate_predictions
from tests.support import assert_same_metrics, get_finding_codes

TEXTS = [
    ["428", "428.0", "250"],
    ["250.0", "250.00", "V45"],
    ["3.1", "3.10", "3.2"],
    ["007", "07", "7"],
    ["1", "2", "10"],
    ["1e5", "100000", "NA"],
    ["2024-01-05", "2024-01-06", "2024-02-01"],
    ["2024-01-05T10:00:00", "2024-03-05 10:00:00", "soon"],
    ["1234567890123456789", "1234567890123456788", "9999999999999999999"],
]
VALUES = st.sampled_from([*TEXTS, [1, 2, 10], [-1, 0, 2**53 + 1], [0.5, 1.0, 1.5]])
WRITERS = {
    "p.csv": lambda frame, path: frame.to_csv(path, index=False),
    "p.parquet": pd.DataFrame.to_parquet,
    "p.jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, double_precision=15
    ),
}


@pytest.mark.slow
@settings(max_examples=40)
@given(labels=VALUES, values=VALUES | st.just([True, False, True]), seed=st.integers(0, 99))
def test_command_matches_evaluate_for_any_value_type(command, labels, values, seed):
    y, y_pred, scores = generate_predictions(90, 3, seed=seed)
    frame = pd.DataFrame(
        {
            "label": [labels[index] for index in y],
            "prediction": [labels[index] for index in y_pred],
            "confidence": scores.max(axis=1),
            "kind": [values[index] for index in np.random.default_rng(seed).integers(3, size=90)],
        }
    )
    api_report = evaluate(*(frame[name] for name in frame.columns[:3]), slices=frame[["kind"]])
    for name, write in WRITERS.items():
        write(frame, name)
        report = command(name, "--slice", "kind").report
        assert_same_metrics(report, api_report)
        for attribute in ("per_class", "slices"):
            actual, expected = getattr(report, attribute), getattr(api_report, attribute)
            # A CSV file has no types, so there 1 and "1" are alike.
            format_key = (lambda key: repr(key).replace("'", "")) if name == "p.csv" else repr
            assert list(map(format_key, actual.index)) == list(map(format_key, expected.index))
            np.testing.assert_allclose(actual, expected)


def test_two_spellings_in_one_column_are_never_merged_silently(command):
    Path("p.csv").write_text("y,pred\n428,428.0\n428.0,428.0\n250,250\n")
    assert "similar_labels" in get_finding_codes(command("p.csv").report)
    assert command("p.csv", "--labels", "428,428.0,250").report.metrics["accuracy"] == 2 / 3
    assert command("p.csv", "--labels", "428,250").report.metrics["accuracy"] == 1
    Path("p.csv").write_text("y,pred\n1,1\n2,2\n1.0,1.0\n2.0,2.0\n")
    assert "has two spellings" in command("p.csv", status=2).output
    Path("p.csv").write_text("y,pred\n1,1\n0,0\n1.0,1\n")
    result = command("p.csv")
    assert result.report.metrics["accuracy"] == 1 and "Parsed '1' and '1.0'" in result.output


@pytest.mark.parametrize("max_buffered_bytes", [2**27, 2**12])
def test_slice_type_is_inferred_from_all_cells(command, monkeypatch, max_buffered_bytes):
    monkeypatch.setattr(delimited, "_BLOCK", 2**12)
    monkeypatch.setattr(file_evaluation, "MAX_BUFFERED_BYTES", max_buffered_bytes)
    zip_codes, ages = ["10115"] * 2999 + ["01067"], [None] * 1500 + list(range(1500))
    frame = pd.DataFrame({"y": [0, 1] * 1500, "pred": 1, "zip": zip_codes, "age": ages})
    frame.to_csv("p.csv", index=False)
    actual = command("p.csv", "--slice", "zip,age").report.slices["support"]
    expected = evaluate(frame["y"], frame["pred"], slices=frame[["zip", "age"]]).slices["support"]
    assert actual.to_dict() == expected.to_dict() and actual["zip", "01067"] == 1


def test_predictions_outside_labels_are_unanswered(command):
    Path("p.csv").write_text('y,pred\n1,1\n0,"Well, no"\n0,0.0\n1,\n1,0\n')
    report = command("p.csv", "--labels", "0,1").report
    assert list(report.per_class.index) == [0, 1]
    assert (report.metrics["answer_rate"], report.metrics["accuracy"]) == (0.6, 0.4)
    Path("p.jsonl").write_text('{"y": 1, "pred": 1}\n{"y": 0, "pred": "unsure"}\n')
    assert command("p.jsonl", "--labels", "0,1").report.metrics["answer_rate"] == 0.5
    assert "list the classes in --labels" in command("p.csv", status=2).output
