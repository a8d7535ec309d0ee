"""The command on multilabel tables: a column for each label, or a column of label sets."""

import json

import numpy as np
import pandas as pd
import pytest

from evalreport import evaluate

LABELS = ["billing", "bug", "credit card"]
RANDOM = np.random.default_rng(0)
Y = (RANDOM.random((80, 3)) < 0.3).astype(int)
SCORES = 0.4 * Y + 0.6 * RANDOM.random(Y.shape)
Y[-1], SCORES[-1] = 0, 0.1  # The last row has only empty label sets.
Y_PRED = (SCORES >= 0.5).astype(int)
TASK = ("--task", "multilabel")


def create_columns(matrix, pattern):
    return pd.DataFrame(matrix, columns=[pattern.format(label) for label in LABELS])


def create_label_sets(format_cell):
    return pd.DataFrame(
        {
            name: [format_cell(np.compress(row, LABELS).tolist()) for row in matrix]
            for name, matrix in (("label", Y), ("prediction", Y_PRED))
        }
    )


def assert_matches_call(report, y=Y, **arguments):
    expected = evaluate(y, task="multilabel", labels=LABELS, **arguments)
    assert report.metrics == pytest.approx(expected.metrics)
    pd.testing.assert_frame_equal(report.per_class, expected.per_class)


@pytest.mark.parametrize(
    ("label", "score", "flags"),
    [
        ("{}", "p_{}", ()),
        ("true_{}", "{}_prob", ()),
        ("y_true_{}", "y_score_{}", ()),
        (
            "{}",
            "m1_{}",
            ("--label", ",".join(LABELS), "--scores", "m1_bug,m1_billing,m1_credit card"),
        ),
    ],
)
def test_score_columns_are_matched_by_label(label, score, flags, command):
    frame = create_columns(Y, label).join(create_columns(SCORES, score).iloc[:, ::-1])
    frame.assign(site=["a", "b"] * 40).to_csv("table.csv", index=False)
    report = command("table.csv", *TASK, *flags, "--slice", "site").report
    assert_matches_call(report, scores=SCORES)
    assert len(report.slices) == 2


def test_boolean_and_blank_cells(command):
    y = np.where(np.eye(*Y.shape), np.nan, Y)
    frame = create_columns(y, "y_{}").join(create_columns(Y_PRED.astype(bool), "y_pred_{}"))
    frame.to_csv("table.csv", index=False)
    assert_matches_call(command("table.csv", *TASK).report, y, y_pred=Y_PRED)


@pytest.mark.parametrize("format_cell", ["|".join, "; ".join, ",".join, repr, json.dumps])
def test_label_sets_in_csv(format_cell, command):
    create_label_sets(format_cell).to_csv("table.csv", index=False)
    assert_matches_call(command("table.csv", *TASK).report, y_pred=Y_PRED)


def test_label_sets_in_parquet_with_scores_and_baseline(command):
    create_label_sets(list).join(create_columns(SCORES, "score_{}")).to_parquet("table.parquet")
    report = command("table.parquet", *TASK, "--baseline", "table.parquet").report
    assert_matches_call(report, y_pred=Y_PRED, scores=SCORES)
    assert report.comparison.loc["f1_micro", "difference"] == 0


def test_blank_lines_are_not_rows(command, tmp_path):
    text = create_label_sets("|".join).to_csv(index_label="id")
    (tmp_path / "table.csv").write_text(f"{text}\n,,\n")
    assert_matches_call(command("table.csv", *TASK).report, y_pred=Y_PRED)


def test_numeric_list_columns(command):
    pd.DataFrame({"label": list(Y), "scores": list(SCORES)}).to_parquet("table.parquet")
    report = command("table.parquet", *TASK, "--labels", ",".join(LABELS)).report
    assert_matches_call(report, scores=SCORES)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,0\n", "needs true labels, and predictions or scores"),
        ("true_a,true_b,p_a,p_c\n1,0,0.5,0.5\n", "have none for 'b'"),
        ("a,b,p_a,p_b,p_c\n1,0,0.5,0.5,0.5\n", "'c'"),
        ("a,b,p_a,p_b\n1,0,0.5,0.5\n1,0,0.5,high\n", "line 3"),
        ("label,p_a,p_b\na|c,0.5,0.5\n", "The label sets contain 'c'"),
        ("label,prediction\na b,a\nb,b\n", "'a b' may be one label or 2"),
        ('label,prediction\n"[0, 1, 0]","[0, 1, 1]"\n', "0/1 vectors as text"),
        ("id,label,prediction\n1,,\n2,,\n", "--labels"),
    ],
)
def test_invalid_table_is_an_error(text, message, command, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    assert message in command("table.csv", *TASK, status=2).output
