import pickle
from pathlib import Path

import pytest

from evalreport import Accumulator, InputError, Report, evaluate
from tests.support import assert_input_error

Y, Y_PRED = [0, 1, 1, 0] * 30, [0, 1, 0, 0] * 30
OPTIONS = {"notes": "\n    Uses **new** <b>data</b>.\n", "metadata": {"<i>Version": 3, "x": None}}


def evaluate_stream(**options):
    accumulator = Accumulator(labels=[0, 1], **options)
    accumulator.update(Y, Y_PRED)
    return pickle.loads(pickle.dumps(accumulator)).report()


@pytest.mark.parametrize(
    "build_report",
    [
        lambda **options: evaluate(Y, Y_PRED, **options),
        lambda **options: Report.from_confusion_matrix([[60, 0], [30, 30]], **options),
        evaluate_stream,
    ],
)
def test_notes_and_metadata_are_stored_and_follow_the_verdict(build_report, tmp_path):
    build_report(**OPTIONS).save(tmp_path / "report.json")
    report = Report.load(tmp_path / "report.json")
    assert report.notes == "Uses **new** <b>data</b>." and report.metadata == {"<i>Version": "3"}
    page, summary = report.html().partition("<body>")[2], report.markdown()
    notes_index = page.index("Uses <strong>new</strong> &lt;b&gt;data")
    assert page.index('class="verdict') < page.index("&lt;i&gt;Version") < notes_index
    assert notes_index < page.index("<table")
    assert "\n\n- **\\<i\\>Version:** 3\n\n> Uses **new** \\<b\\>data\\</b\\>.\n\n|" in summary


def test_long_notes_follow_the_headline_metrics():
    page = evaluate(Y, Y_PRED, notes="Long notes. " * 100).html()
    assert page.index("<table") < page.index("Long notes.") < page.index("</header>")


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"notes": Path("notes.md")}, "notes must be a string.*read_text"),
        ({"notes": "x" * 100_001}, "notes has 100,001 characters"),
        ({"metadata": ["author"]}, "metadata must be a mapping"),
        ({"metadata": {"log": "x" * 3000}}, "metadata holds a text of 3,000"),
        ({"template_directory": "."}, "parameter of log_evaluation"),
    ],
)
def test_invalid_options(options, pattern):
    assert_input_error(pattern, Y, Y_PRED, **options)


def test_merge_rejects_different_notes():
    with pytest.raises(InputError, match="differ in notes"):
        Accumulator(labels=[0, 1], notes="a").merge(Accumulator(labels=[0, 1], notes="b"))
