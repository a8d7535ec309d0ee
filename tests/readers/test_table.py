import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalreport import evaluate
from evalreport.readers import evaluate as file_evaluation
from evalreport.readers.formats import delimited
from tests.data_generators import generate_predictions
from tests.support import assert_same_metrics

Y, Y_PRED, SCORES = generate_predictions(200, 3)
NAMES = np.array(["NA", "None", "007"])
FRAME = pd.DataFrame(
    {
        "actual": NAMES[Y],
        "predicted": NAMES[Y_PRED],
        **{f"p_{name}": SCORES[:, index] for index, name in enumerate(NAMES)},
    }
)
CLEAN_CSV = FRAME.to_csv(index=False, lineterminator="\n")
EXPECTED = evaluate(NAMES[Y], NAMES[Y_PRED], SCORES, labels=NAMES)
HEADER, BODY = CLEAN_CSV.split("\n", 1)

CSV_VARIANTS = {
    "clean": CLEAN_CSV,
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "mixed line ends": CLEAN_CSV.replace("\n", "\r\n", 90),
    "empty rows": CLEAN_CSV.replace("\n", "\n\n,,,,\n  \n", 9),
    "title": "Scores of 2026, by row\n\n" + CLEAN_CSV,
    "spaces": CLEAN_CSV.replace(",", " , "),
    "capitals": HEADER.upper() + "\n" + BODY,
    "index": FRAME.to_csv(),
    "two files joined": HEADER + "\n" + BODY.replace("\n", "\n" + HEADER + "\n", 1),
    "units": HEADER + "\n-,-,%,(share),-\n" + BODY,
    "fence": "```csv\n" + CLEAN_CSV + "```\n",
    "totals": CLEAN_CSV + "Total,,66.1,67,66.9\n",
    "bare totals": CLEAN_CSV + ",,66.1,67,66.9\n",
    "no last line end": CLEAN_CSV.rstrip(),
}


@pytest.mark.parametrize("form", CSV_VARIANTS)
def test_csv_variant_gives_same_metrics(command, form):
    Path("p[1].csv").write_bytes(CSV_VARIANTS[form].encode())
    report = command("p[1].csv").report
    assert_same_metrics(report, EXPECTED)
    assert set(report.per_class.index) == set(NAMES)


WRITERS = {
    "p.parquet": FRAME.to_parquet,
    "p.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, double_precision=15),
    "p.xlsx": lambda path: FRAME.to_excel(path, startrow=2),
    "p.csv.gz": lambda path: Path(path).write_bytes(gzip.compress(CLEAN_CSV.encode())),
    "p.npz": lambda path: np.savez(
        path, y=NAMES[Y], y_pred=NAMES[Y_PRED], scores=SCORES, labels=NAMES
    ),
    "lists.parquet": pd.DataFrame({"label": Y * 1.0, "probability": list(SCORES)}).to_parquet,
    "records.jsonl": lambda path: pd.DataFrame(
        {"label": NAMES[Y], "scores": [dict(zip(NAMES, row, strict=True)) for row in SCORES]}
    ).to_json(path, orient="records", lines=True, double_precision=15),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_is_read_and_truncated_file_is_rejected(command, name):
    WRITERS[name](name)
    assert_same_metrics(command(name).report, EXPECTED, 1e-7)
    Path(name).write_bytes(Path(name).read_bytes()[:70])
    assert re.search(r"Error: '.*': The file", command(name, status=2).output)


@pytest.mark.parametrize("name", ["plain", "typed", "h2o", "tidymodels", "pycaret", "knime"])
def test_exports_of_other_tools_match_reference_metrics(command, reference, name):
    report = command(
        reference / "files" / f"{name}.csv",
        *(["--label", "Churn"] if name in ("pycaret", "knime") else []),
    ).report
    actual = [report.metrics[key] for key in ("accuracy", "f1", "roc_auc", "log_loss")]
    assert actual == pytest.approx([0.85, 0.8125, 0.909333, 0.396876], abs=1e-6)


def test_public_datasets_match_reference_metrics(command, reference):
    assert command(reference / "data" / "two_class_example.csv").report.metrics[
        "roc_auc"
    ] == pytest.approx(0.9393138574)
    report = command(reference / "data" / "hpc_cv.csv", "--slice", "Resample").report
    actual = [
        *(report.metrics[key] for key in ("accuracy", "kappa", "f1_macro", "roc_auc_macro")),
        report.slices.loc[("Resample", "Fold01"), "accuracy"],
    ]
    assert actual == pytest.approx(
        [0.7086818575, 0.5082484284, 0.570451, 0.869264, 0.726225], abs=1e-6
    )
    assert report.intervals["accuracy"] == pytest.approx((0.69324, 0.72377), abs=1e-5)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("y,pred\n1,1.0\n0,0.0\n", [0, 1]),
        ("y,pred\nTRUE,1\nfalse,0\n", [False, True]),
        ("y,pred\nYes,yes\nNO,No\n", ["No", "Yes"]),
        ("y,pred\n#b,#b\nTotal,Total\nTotal,Total\n", ["#b", "Total"]),
    ],
)
def test_equivalent_spellings_are_one_class(command, text, labels):
    Path("p.csv").write_text(text)
    report = command("p.csv").report
    assert list(report.per_class.index) == labels and report.metrics["accuracy"] == 1


def test_feature_columns_are_not_inferred_as_scores(command):
    Path("p.csv").write_text("x0,x1,weight,y,pred\n0.3,0.9,70,0,0\n0.1,0.2,80,1,0\n")
    assert "Columns: label 'y'; prediction 'pred'." in command("p.csv").output


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "empty"),
        ("y,pred\n", "no rows"),
        ("a,b\n1,1\n", "'a' and 'b'. Pass --label"),
        ("y,label,pred\n1,1,1\n", "Pass --label"),
        ("y,pred,pred\n1,1,0\n", "Pass --prediction"),
        ("y,p0,p1,logit0,logit1\n1,.2,.8,1,2\n0,.8,.2,2,1\n", "--scores 'p0,p1' or"),
        ("y,pred\n1,1\n0,0,7\n", "Line 3 has 3 values"),
        ("y,pred\n1,1\n\n,0\n0,0\n", "missing label in line 4"),
        ("y,score\n1,.5\n0,high\n", "'high', which is not a number, in line 3"),
        ("y,score\n1,.5\n0,\n1,.2\n", "missing or infinite in line 3"),
        ("y,pred\n1,.9\n0,.2\n", "--scores 'pred'"),
        ('y,pred,sample_weight\n1,1,"1,234"\n0,0,5\n', "thousands"),
        ("y,pred\ncafé,thé\n", "--encoding"),
    ],
)
def test_invalid_file_error_names_cause(command, text, expected_message):
    Path("p.csv").write_bytes(text.encode("cp1252"))
    assert expected_message in command("p.csv", status=2).output


def test_encoding_flag_decodes_labels(command):
    for encoding in ("cp1252", "utf-16"):
        Path("p.csv").write_bytes("y,pred\ncafé,thé\nthé,thé\n".encode(encoding))
        assert list(command("p.csv", "--encoding", encoding).report.per_class.index) == [
            "café",
            "thé",
        ]


def test_streamed_file_equals_in_memory_result(command, monkeypatch):
    """Sorted by class, so that the first batch shows only one of the score columns' names."""
    y, _, scores = generate_predictions(3000, 3)
    names = np.array(["1", "2", "x"])
    frame = pd.DataFrame(
        {
            "truth": names[y],
            **dict(zip(names, scores.T, strict=True)),
            "age": np.random.default_rng(0).normal(40, 9, 3000),
        }
    )
    frame["prediction"] = frame["truth"]
    frame.sort_values("truth").to_csv("p.csv", index=False)
    in_memory = command("p.csv", "--slice", "age").report
    monkeypatch.setattr(delimited, "_BLOCK", 2**13)
    monkeypatch.setattr(file_evaluation, "MAX_BUFFERED_BYTES", 2**14)
    streamed = command("p.csv", "--slice", "age").report
    assert streamed._results.fingerprint is None and "roc_auc_macro" in in_memory.metrics
    assert_same_metrics(streamed, in_memory)
    pd.testing.assert_frame_equal(streamed.slices, in_memory.slices)
    assert command("p.csv", "--exact").report._results.fingerprint == in_memory._results.fingerprint
    with Path("p.csv").open("a") as file:
        file.write("x,0.2,,0.8,30,x\n")
    assert "line 3002" in command("p.csv", status=2).output
