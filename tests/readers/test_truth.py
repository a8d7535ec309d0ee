from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TRUTH = "PassengerId,Survived,deck\n1,0,a\n2,1,a\n3,1,b\n\n04,0,b\n"


@pytest.mark.parametrize("column", ["Survived", "prediction"])
def test_labels_are_joined_by_id(command, column):
    Path("truth.csv").write_text(TRUTH)
    Path("p.csv").write_text(f"PassengerId,{column}\n04,0\n3,1\n1,1\n2,1\n")
    flags = "--truth", "truth.csv", "--label", "Survived", "--slice", "deck"
    report = command("p.csv", *flags, "--baseline", "p.csv").report
    assert report.slices.loc["deck", "accuracy"].to_dict() == {"a": 0.5, "b": 1}
    assert report.comparison.loc["accuracy", "paired"]


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("1,0\n2,1\n3,1\n4,0\n", "--truth lacks the ids '4'"),
        ("1,0\n2,1\n3,1\n", "predictions lack the ids '04'"),
        ("1,0\n2,1\n3,1\n04,0\n1,0\n", "'1' more than once"),
    ],
)
def test_an_unmatched_id_is_an_error(command, rows, expected_message):
    Path("truth.csv").write_text(TRUTH)
    Path("p.csv").write_text("PassengerId,pred\n" + rows)
    assert (
        expected_message
        in command("p.csv", "--truth", "truth.csv", "--label", "Survived", status=2).output
    )


PREDICTIONS_WITHOUT_ID = (
    "ripe_predictions,ripe_probabilities_False,ripe_probabilities_True\n"
    "True,0.2,0.8\nFalse,0.7,0.3\nTrue,0.4,0.6\nFalse,0.9,0.1\n"
)


@pytest.mark.parametrize(
    ("predictions", "truth"),
    [
        (PREDICTIONS_WITHOUT_ID, "colour,ripe\nred,1\ngreen,0\ngreen,0\ngreen,0\n"),
        (PREDICTIONS_WITHOUT_ID, "id,ripe\n9,1\n\n7,0\n8,0\n6,0\n\n"),
        ("id,pred\n4,1\n3,0\n2,1\n1,0\n", "ripe\n1\n0\n0\n0\n"),
        ("ripe\n1\n0\n1\n0\n", "ripe\n1\n0\n0\n0\n"),
        ("age,pred\n5.0,1\n5.0,0\n6.0,1\n6.0,0\n", "age,ripe\n5,1\n5,0\n6,0\n6,0\n"),
        (",pred\n0,1\n1,0\n2,1\n3,0\n", ",ripe\n17,1\n3,0\n0,0\n9,0\n"),
    ],
)
def test_rows_without_id_are_matched_by_order(command, predictions, truth):
    Path("p.csv").write_text(predictions)
    Path("truth.csv").write_text(truth)
    result = command("p.csv", "--truth", "truth.csv", "--label", "ripe")
    assert result.report.metrics["accuracy"] == 0.75 and "by order" in result.output
    assert ("roc_auc" in result.report.metrics) == (predictions == PREDICTIONS_WITHOUT_ID)


@pytest.mark.parametrize(
    ("predictions", "truth", "message"),
    [
        ("pred\n1\n0\n", "y\n1\n0\n0\n", "2 rows and --truth has 3"),
        ("pred\n1\n0\n0\n", "y\n1\n0\n", "3 rows and --truth has 2"),
        ("id,pred\nb,1\na,0\n", "image,y\na,0\nb,1\n", "in another order"),
        (",pred\n1,1\n0,0\n", ",y\n0,0\n1,1\n", "in another order"),
        ("site,pred\na,1\na,0\nb,0\n", "site,y\nb,0\na,1\na,0\n", "'site' differs"),
    ],
)
def test_evidence_against_row_order_is_an_error(command, predictions, truth, message):
    Path("p.csv").write_text(predictions)
    Path("truth.csv").write_text(truth)
    assert message in command("p.csv", "--truth", "truth.csv", status=2).output


def test_directory_of_several_files_is_not_matched_by_order(command):
    pd.DataFrame({"pred": [1, 0], "part": [2, 1]}).to_parquet("p", partition_cols=["part"])
    Path("truth.csv").write_text("y\n1\n0\n")
    assert "no row order" in command("p", "--truth", "truth.csv", status=2).output


@pytest.mark.parametrize("id_column", ["id", "image"])
@pytest.mark.parametrize("peak", [1, 0.8])
def test_one_hot_truth_with_a_score_column_for_each_class(command, id_column, peak):
    classes, y = ["fir", "elm", "ash"], np.arange(12) % 3
    y_pred = np.r_[1, 2, 0, y[3:]]
    solution = pd.DataFrame(np.eye(3, dtype=int)[y], columns=classes).assign(Usage="Public")
    solution.to_csv("truth.csv", index_label=id_column)
    scores = pd.DataFrame(np.where(np.eye(3)[y_pred], peak, (1 - peak) / 2), columns=classes)
    scores.iloc[::-1, ::-1].to_csv("p.csv", index_label=id_column)
    report = command("p.csv", "--truth", "truth.csv", "--slice", "Usage").report
    assert report.metrics["accuracy"] == 0.75 and set(report.per_class.index) == set(classes)


@pytest.mark.parametrize(
    ("predictions", "truth", "message"),
    [
        ("id,a,b\n1,1,0\n2,0,1\n", "id,a,b\n1,1,1\n2,0,1\n", "not one-hot in 1 row"),
        ("m,f,pred\n1,0,1\n0,1,0\n", "m,f,ripe\n1,0,1\n0,1,1\n", "--label COLUMN"),
    ],
)
def test_other_indicator_columns_are_not_labels(command, predictions, truth, message):
    Path("p.csv").write_text(predictions)
    Path("truth.csv").write_text(truth)
    assert message in command("p.csv", "--truth", "truth.csv", status=2).output
