from pathlib import Path

import pandas as pd
import pytest

from evalreport import Report, evaluate
from tests.support import assert_same_metrics

EXPECTED = Report.from_confusion_matrix([[900, 20], [30, 50]])


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("label,prediction,count\n0,0,900\n0,1,20\n1,0,30\n1,1,50\n", []),
        ("label,prediction,cases\n0,0,900\n0,1,20\n1,0,30\n1,1,50\n", ["--count", "cases"]),
        (
            "site,y,pred,n\na,0,0,400\nb,0,0,500\na,0,1,20\nb,1,0,30\na,1,1,50\nb,1,1,0\n",
            ["--count", "n"],
        ),
        ("y,pred,size\n0,0,900\n0,1,20\n1,0,30\n1,1,50\n", []),
        ("y,pred,n\nno,no,900\nno,yes,20\nno,All,920\nyes,no,30\nyes,yes,50\nyes,All,80\n", []),
        (",0,1,Total\n0,900,20,920\n1,30,50,80\nTotal,930,70,1000\n", ["--matrix"]),
        (",0,1,support\n0,900,20,920\n1,30,50,80\n", ["--matrix"]),
        ("predicted\\actual,0,1\n0,900,30\n1,20,50\n", ["--matrix"]),
        (",0,1\n0,900,20\n1,30,50\n", ["--matrix"]),
        ("true/predicted;yes;no\nno;20;900\nyes;50;30\n", ["--matrix"]),
        ("no,yes\n900,20\n30,50\n", ["--matrix"]),
    ],
)
def test_counted_table_equals_confusion_matrix(command, text, flags):
    Path("p.csv").write_text(text)
    report = command("p.csv", *flags, "--baseline", "p.csv").report
    assert_same_metrics(report, EXPECTED)
    assert report.intervals["accuracy"] == EXPECTED.intervals["accuracy"]
    assert not report.comparison["paired"].any()


def test_counts_with_scores_and_slices_equal_repeated_rows(command):
    frame = pd.DataFrame(
        {
            "y": [0, 1, 0, 1],
            "score": [0.2, 0.2, 0.7, 0.7],
            "site": list("aabb"),
            "n": [90, 9, 20, 60],
        }
    )
    frame.to_csv("p.csv", index=False)
    rows = frame.loc[frame.index.repeat(frame["n"])]
    expected = evaluate(rows["y"], scores=rows["score"], slices=rows[["site"]])
    report = command("p.csv", "--count", "n", "--slice", "site").report
    assert dict(report.intervals) == dict(expected.intervals)
    pd.testing.assert_frame_equal(report.slices, expected.slices)


def test_feature_named_count_is_not_row_count(command):
    Path("p.csv").write_text("text,y,pred,count\na,0,0,5\nb,0,0,2\nc,1,0,9\nd,1,1,9\n")
    result = command("p.csv")
    assert result.report.metrics["accuracy"] == 0.75 and "--count 'count'" in result.output


@pytest.mark.parametrize(
    ("text", "flags", "expected_message"),
    [
        ("site,y,pred,n\na,0,0,4\nb,0,0,5\na,1,1,2\nb,1,0,3\n", [], "--count 'n'"),
        ("y;pred;count\na;a;2.000\na;b;10\nb;b;45\n", [], "thousands"),
        (",a,b\na,4,1\nb,2.000,5\n", ["--matrix"], "thousands"),
    ],
)
def test_ambiguous_counts_are_rejected(command, text, flags, expected_message):
    Path("p.csv").write_text(text)
    assert expected_message in command("p.csv", *flags, status=2).output


def test_fractional_count_is_rejected(command):
    Path("p.csv").write_text("y,pred,count\n0,0,5\n1,1,0.5\n")
    assert "not a count of rows in line 3" in command("p.csv", status=2).output
    assert command("p.csv", "--count", "").report.per_class["support"].sum() == 2
