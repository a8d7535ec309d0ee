import csv
import io

from evalreport import evaluate
from evalreport.rendering.class_csv import render_csv
from tests.support import MARKUP_LABELS, make_labeled_arguments


def test_csv_escapes_formulas():
    rows = list(
        csv.DictReader(
            io.StringIO(
                render_csv(
                    evaluate(**make_labeled_arguments([*MARKUP_LABELS, "@x", "-1"]))._results
                )
            )
        )
    )
    assert [row["label"] for row in rows] == [
        *MARKUP_LABELS[:3],
        "'=1+1",
        *MARKUP_LABELS[4:],
        "'@x",
        "-1",
    ]
    assert sum(int(row["support"]) for row in rows) == 480
