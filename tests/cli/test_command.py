import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalreport import Report
from tests.data_generators import generate_predictions


def write_predictions(name, accuracy=0.85):
    y, y_pred, scores = generate_predictions(400, 2, accuracy)
    pd.DataFrame({"y_true": y, "y_pred": y_pred, "y_score": scores[:, 1]}).to_csv(name, index=False)
    return name


def test_default_invocation_prints_table_and_writes_html(command, tmp_path):
    process = subprocess.run(
        [sys.executable, "-m", "evalreport", write_predictions("p.csv")],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Recall" in process.stdout and "<h1>p.csv</h1>" in (tmp_path / "report.html").read_text(
        "utf-8"
    )
    assert (
        process.stderr
        == "Columns: label 'y_true'; prediction 'y_pred'; scores 'y_score'.\nWrote report.html.\n"
    )


def test_help_shows_examples_without_importing_numpy():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "evalreport", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "evalreport predictions.csv" in process.stdout and "numpy" not in process.stderr


def test_gate_against_baseline_file_sets_exit_status(command):
    write_predictions("old.csv", 0.6)
    write_predictions("new.csv")
    result = command(
        "new.csv",
        "--baseline",
        "old.csv",
        "--require",
        "f1 >= baseline",
        "-o",
        "new.json",
        "-o",
        "new.md",
    )
    assert result.report.comparison.loc["accuracy", ["paired", "verdict"]].tolist() == [
        True,
        "better",
    ]
    assert "Better than the baseline" in Path("new.md").read_text("utf-8")
    assert not command(
        "old.csv", "--baseline", "new.json", "--require", "f1 >= baseline", status=1
    ).report.passed


def test_run_id_logs_metrics_and_predictions(command, client, run):
    run_id = run.info.run_id
    command(write_predictions("p.csv"), "--run-id", run_id, "--name", "test", "--log-predictions")
    assert "test/accuracy" in client.get_run(run_id).data.metrics
    assert command("p.csv", "--baseline", run_id, "--name", "test").report.comparison.loc[
        "accuracy", "paired"
    ]


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--pos-label", "y"], "--pos-label 'y' is not one of the labels"),
        (["--threshold", "0.3", "--prediction", "y_pred"], "the prediction column is given too"),
        (["--label", "nope"], "The columns are 'y_true', 'y_pred' and 'y_score'"),
        (["--require", "acuracy > 0"], "Did you mean 'accuracy'"),
        (["-o", "report.pdf"], ".html, .json, .md"),
        (["-o", "p.csv/report.html"], "Cannot write"),
        (["--encoding", "klingon"], "klingon"),
    ],
)
def test_invalid_input_prints_one_error_and_writes_nothing(
    command, tmp_path, flags, expected_message
):
    output = command(write_predictions("p.csv"), *flags, status=2).output
    assert expected_message in output and output.count("Error") == 1 and "Traceback" not in output
    assert [path.name for path in tmp_path.iterdir()] == ["p.csv"]


def test_threshold_overrides_inferred_prediction_column(command, tmp_path):
    (tmp_path / "p.csv").write_text("y,y_pred,score\n0,0,0.1\n1,0,0.4\n1,1,0.8\n")
    assert command("p.csv", "--threshold", 0.3).report.metrics["recall"] == 1
    assert (
        "only one"
        in command("p.csv", "--threshold", 0.3, "--prediction", "y_pred", status=2).output
    )


def test_dates_are_sliced_by_month(command, tmp_path):
    rows = "0,0,2024-04-18,a\n1,0,2024-04-02,a\n1,1,2024-05-01 10:00,a\n"
    (tmp_path / "p.csv").write_text("y,y_pred,day,site\n" + rows)
    support = command("p.csv", "--slice", "day,site").report.slices["support"]
    assert support.to_dict() == {("day", "2024-04"): 2, ("day", "2024-05"): 1, ("site", "a"): 3}


def test_spreadsheet_error_cell_is_rejected(command, tmp_path):
    (tmp_path / "p.csv").write_text("y,y_pred\nNo,No\n#N/A,No\nYes,Yes\n")
    assert "spreadsheet's error" in command("p.csv", status=2).output


def test_errors_name_flags_and_preserve_user_text(command):
    np.savez("p.npz", y=np.zeros((4, 3)), y_pred=np.zeros(4))
    output = command("p.npz", status=2).output
    assert "the label column has shape (4, 3)" in output and "--task multilabel" in output
    assert "ravel" not in output
    Path("p.csv").write_text("y,y_pred\ny,y\nscores=,y\n")
    output = command("p.csv", "--pos-label", "pos_label", status=2).output
    assert "--pos-label 'pos_label' is not one of the labels, which are 'scores=' and 'y'" in output


def test_control_characters_are_escaped_in_any_terminal_encoding(command):
    pd.DataFrame({"y": ["猫", "a\u202eb"] * 3, "y_pred": ["a\u202eb", "猫"] * 3}).to_csv("p.csv")
    for encoding in ("cp1252", "utf-8"):
        process = subprocess.run(
            [sys.executable, "-m", "evalreport", "p.csv", "--title", b"caf\xe9"],
            env={**os.environ, "PYTHONIOENCODING": encoding, "MPLBACKEND": "not installed"},
            capture_output=True,
        )
        assert process.returncode == 0, process.stderr
        assert rb"a\u202eb" in process.stdout and "\u202e".encode() not in process.stdout


def test_the_baseline_is_never_overwritten(command):
    command(write_predictions("p.csv"), "-o", "base.json")
    original_bytes = Path("base.json").read_bytes()
    Path("link.json").symlink_to("base.json")
    for output in ("base.json", "link.json"):
        assert (
            "is the baseline"
            in command("p.csv", "--baseline", "base.json", "-o", output, status=2).output
        )
    assert Path("base.json").read_bytes() == original_bytes


def test_overwriting_output_preserves_permissions(command):
    Path("private.html").touch(0o600)
    command(write_predictions("p.csv"), "-o", "private.html")
    assert (
        Path("private.html").stat().st_mode & 0o777 == 0o600 < Path("private.html").stat().st_size
    )


def test_baseline_file_may_have_different_columns(command):
    y, _, scores = generate_predictions(400, 2)
    candidate_columns = {
        "Churn": y,
        "Churn Probability": scores[:, 1],
        "Region": np.arange(400) % 2,
    }
    pd.DataFrame(candidate_columns).to_csv("new.csv", index=False)
    pd.DataFrame({"label": y, "score": scores[:, 1] ** 2}).to_csv("old.csv", index=False)
    flags = "--label Churn --slice Region --baseline old.csv"
    brier = command("new.csv", *flags.split()).report.comparison.loc["brier"]
    assert brier["paired"]
    assert brier["baseline"] == pytest.approx(np.mean((scores[:, 1] ** 2 - y) ** 2))


def test_cost_matrix_header_is_not_split_at_spaces(command):
    pd.DataFrame({"label": ["true cat", "true dog"], "prediction": "true dog"}).to_csv("p.csv")
    Path("costs.csv").write_text(",true cat,true dog\ntrue cat,0,20\ntrue dog,200,4\n")
    assert command("p.csv", "--costs", "costs.csv").report.metrics["cost"] == 12


@pytest.mark.parametrize(
    "matrix",
    [
        "true,a,b\na,,20\nb,200,4\n",
        "predicted,a,b\na,,200\nb,20,4\n",
        "Predicted \\ Actual;b;a\na;200,0;0\nb;4;20\n",
    ],
)
def test_corner_cell_orients_the_cost_matrix(command, matrix):
    Path("p.csv").write_text("label,prediction\na,b\nb,b\n")
    Path("costs.csv").write_text(matrix)
    assert command("p.csv", "--costs", "costs.csv").report.metrics["cost"] == 12


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_baseline_report_with_sorted_keys_or_a_byte_order_mark(command, encoding):
    original = command(write_predictions("p.csv"), "-o", "base.json").report
    document = json.loads(Path("base.json").read_bytes())
    document = json.loads(json.dumps(document, sort_keys=True))
    Path("base.json").write_text(json.dumps(dict(reversed(document.items())), indent=2), encoding)
    loaded = Report.load("base.json")
    assert dict(loaded.metrics) == dict(original.metrics) and str(loaded) == str(original)
    comparison = command("p.csv", "--baseline", "base.json").report.comparison
    assert comparison.loc["accuracy", "baseline"] == original.metrics["accuracy"]


def test_empty_column_name_omits_the_column(command):
    Path("p.csv").write_text("id,y,pred,score,sample_weight\n1,0,1,.2,3\n1,1,1,.8,1\n")
    flags = "--id", "", "--weight", "", "--baseline", "p.csv"
    result = command("p.csv", *flags, "--scores", "")
    assert result.output.count("Columns: label 'y'; prediction 'pred'.") == 2
    assert result.report.metrics["accuracy"] == 0.5
    assert command("p.csv", *flags, "--prediction", "").report.metrics["accuracy"] == 1


@pytest.mark.parametrize("path", ["p.csv", "p.npz"])
@pytest.mark.parametrize("third_class", ["ash", "elm"])
def test_confidence_in_percent_is_omitted(command, path, third_class):
    columns = {
        "label": ["fir", "elm", third_class, third_class],
        "prediction": ["fir", "elm", "fir", third_class],
        "confidence": [91.5, 80.25, 44.5, 67.0],
    }
    pd.DataFrame(columns).to_csv("p.csv")
    np.savez("p.npz", **columns)
    result = command(path)
    assert result.report.metrics["accuracy"] == 0.75 and "roc_auc" not in result.report.metrics
    assert "Omitted the column 'confidence'" in result.output
