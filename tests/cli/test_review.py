from pathlib import Path

import pytest
from click.testing import CliRunner

from evalreport import Report
from evalreport.cli.command import main

TEMPLATE = """{% extends "evalreport/report.html.j2" %}
{% block footer %}By {{ report.metadata.Team }}{% endblock %}"""


@pytest.fixture(autouse=True)
def input_files(command):
    Path("may.csv").write_text("y,y_pred\n" + "0,0\n1,1\n1,0\n0,0\n" * 30)
    Path("notes.md").write_text("Uses **new** data.")
    Path("report.html.j2").write_text(TEMPLATE)


def test_review_flags(command, run):
    flags = ["--notes-file=notes.md", "--metadata=Team=a=b", "--template-directory=."]
    report = command("may.csv", *flags, "-o", "page.html", "--run-id", run.info.run_id).report
    assert (report.notes, report.dataset_name) == ("Uses **new** data.", "may.csv")
    assert Report.load(run).metadata == {"Team": "a=b"}
    assert "By a=b" in Path("page.html").read_text("utf-8")


def test_template_error_keeps_the_outputs():
    result = CliRunner().invoke(main, ["may.csv", "--template-directory=.", "-o", "page.html"])
    assert result.exit_code == 2 and "report.html.j2, line 2" in result.output
    assert "0.750" in result.output and "0.750" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--metadata=Team"], "must be NAME=VALUE"),
        (["--metadata=a=1", "--metadata=a=2"], "distinct names"),
        (["--notes=a", "--notes-file=notes.md"], "not both"),
        (["--notes-file=notes.md", "-o", "notes.md"], "is the notes file"),
    ],
)
def test_invalid_flags(command, flags, message):
    assert message in command("may.csv", *flags, status=2).output
