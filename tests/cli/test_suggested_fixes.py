"""Applies the fix that each error of the command suggests, until a report or another cause."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from evalreport.cli.command import main

PARAMETERS = {name: parameter for parameter in main.params for name in parameter.opts}
SUGGESTION = re.compile(
    r"(?P<omit>\b(?:[Oo]mit|[Ll]eave out) )?(?P<flag>--[a-z-]+)"
    r"(?: (?P<value>'[^']*'|(?!(?:and|or|if|too|to|for|is)\b)[a-z][\w-]*))?"
)
VALID = "y,pred\n0,0\n1,1\n1,0\n"
PERCENT = "label,prediction,confidence\n" + "fir,fir,91.5\nelm,elm,80\nash,fir,44\nash,ash,67\n" * 5
BINARY_PERCENT = "y,pred,score\n" + "0,0,12\n1,1,80\n1,0,44\n0,0,7\n" * 5
UNSUMMED = "y,pred,p0,p1,p2\n" + "0,0,.9,.5,.1\n1,1,.2,.9,.4\n2,2,.1,.3,.9\n" * 5


def run_command(arguments):
    """Return the error message, or None if a report was produced."""
    words = [
        word for flag, value in arguments.items() for word in (flag, value) if word is not None
    ]
    result = CliRunner().invoke(main, ["p.csv", *words, "-o", "r.json"], catch_exceptions=False)
    if result.exit_code == 0:
        return None
    message = result.output[result.output.index("Error: ") + len("Error: ") :]
    assert not re.match(r"\w+Error: ", message), message
    return message


def parse_suggestions(message, arguments, values):
    """Return the arguments after each fix. `values` completes a flag that has no literal value."""
    fix_text = re.split(r"(?<=\.) (?=[A-Z])", message, maxsplit=1)[-1]
    fixes, previous_end, is_omission = [], 0, False
    for match in SUGGESTION.finditer(fix_text):
        flag, gap = match["flag"], fix_text[previous_end : match.start()]
        assert flag in PARAMETERS, message
        if not fixes or gap not in (" ", " and "):  # Adjacent flags are one fix.
            fixes.append(dict(arguments))
            is_omission = bool(match["omit"])
        previous_end = match.end()
        if is_omission:
            fixes[-1].pop(flag, None)
        elif match["value"] and not PARAMETERS[flag].is_flag:
            fixes[-1][flag] = match["value"].strip("'")
        elif flag in values:
            fixes[-1][flag] = values[flag]
    return [fixed for fixed in fixes if fixed != arguments]


def count_reports(arguments, values, earlier_messages=()):
    """Follow every suggestion, and fail if a message recurs on any path."""
    message = run_command(arguments)
    if message is None:
        return 1
    assert message not in earlier_messages, (arguments, earlier_messages)
    return sum(
        count_reports(fixed, values, (*earlier_messages, message))
        for fixed in parse_suggestions(message, arguments, values)
    )


def parse_arguments(text):
    words = shlex.split(text)
    return {
        word: None if PARAMETERS[word].is_flag else words[index + 1]
        for index, word in enumerate(words)
        if word in PARAMETERS
    }


def write_files(content):
    files = content if isinstance(content, dict) else {"p.csv": content}
    for name, data in files.items():
        Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("content", "flags", "values"),
    [
        (PERCENT, "--scores confidence", ""),
        (PERCENT, "--score-kind confidence", ""),
        (PERCENT, "--score-kind logit", ""),
        (PERCENT, "--score-kind probability", ""),
        (BINARY_PERCENT, "--score-kind probability", ""),
        (BINARY_PERCENT, "--score-kind confidence", ""),
        (UNSUMMED, "--scores p0,p1,p2 --score-kind probability", ""),
        (UNSUMMED, "--scores p0,p1,p2 --score-kind confidence", ""),
        ("y,pred,score\n0,0,.1\n1,1,\n1,0,.3\n", "", ""),
        ("y,pred,score\n0,0,.1\n1,1,high\n1,0,.3\n", "", ""),
        ("y,score\n0,.1\n1,.8\n", "--scores ''", "--scores score"),
        ("a,b\n0,0\n1,1\n", "", "--label a --prediction b"),
        ("Results\na,b,c\n0,0,1\n1,1,1\n", "", "--label a --prediction b"),
        ("y,label,pred\n0,0,0\n1,1,1\n", "", "--label y"),
        ("y,pred\n1,.9\n0,.2\n", "", ""),
        ("y,pred\n1,.9\n0,.2\n", "--prediction pred", ""),
        ("y,pred\n.5,.5\n1.5,2.5\n", "", "--labels .5,1.5,2.5"),
        ("y,p0,p1,logit0,logit1\n1,.2,.8,1,2\n0,.8,.2,2,1\n", "", ""),
        ("y,score\ncat,.9\ndog,.2\n", "", "--pos-label cat"),
        ("y,pred\n2,2\n2.0,3\n3,3\n3.0,2\n", "", "--labels 2,3"),
        ("y,pred\nlo,lo\nhi,mid\nmid,mid\n", "--ordinal", "--labels lo,mid,hi"),
        ("y,pred\ncat,cat\ndog,cat\n", "--fp-cost 1 --fn-cost 2", "--pos-label cat"),
        ("y,pred\ncat,cat\ndog,cat\n", "--prevalence 0.1", "--pos-label cat"),
        ("site,y,pred,n\na,0,0,4\nb,0,0,5\na,1,1,2\nb,1,0,3\n", "", ""),
        ("y,pred,count\n0,0,5\n1,1,0.5\n", "", "--weight count"),
        (",oak,elm\noak,40,10\nelm,5,45\n", "", "--matrix"),
        ("y,pred\n0,0\n1,1\n1,0\n", "--matrix", ""),
        ("y,pred\ncafé,thé\nthé,thé\n".encode("cp1252"), "", ""),
        (VALID.encode("utf-16"), "", ""),
        (VALID.encode("utf-16"), "--encoding cp1252", ""),
        (VALID, "--sheet results", ""),
        ({"p.csv": "pred\n0\n1\n", "t.csv": "y\n0\n1\n"}, "", "--truth t.csv"),
        ({"p.csv": "pred\n0\n1\n", "t.csv": "ripe\n0\n1\n"}, "--truth t.csv", "--label ripe"),
        ({"p.csv": "id,y\n1,.2\n2,.9\n", "t.csv": "id,y\n1,0\n2,1\n"}, "--truth t.csv", ""),
        ({"p.csv": "a,pred\n1,0\n2,1\n", "t.csv": "b,y\n2,0\n1,1\n"}, "--truth t.csv", ""),
        (
            {"p.csv": "a,b,pred\n1,x,0\n2,x,1\n", "t.csv": "a,b,y\n2,x,0\n1,x,1\n"},
            "--truth t.csv",
            "--id a",
        ),
        (
            {"p.csv": VALID, "c.csv": ",0,1\n0,0,1\n1,5,0\n"},
            "--costs c.csv --fp-cost 1 --fn-cost 2",
            "",
        ),
    ],
)
def test_suggested_flags_lead_to_a_report(content, flags, values):
    write_files(content)
    arguments = parse_arguments(flags)
    assert run_command(arguments) is not None
    assert count_reports(arguments, parse_arguments(values)) > 0


@pytest.mark.parametrize(
    ("content", "flags", "suggestion", "fixed_content"),
    [
        ("", "", "with a header and a row", VALID),
        ("y,pred\n", "", "a row for each prediction", VALID),
        ("0,0\n1,1\n1,0\n", "", "add a header", VALID),
        (VALID + "0,0,7\n", "", "Remove that line", VALID),
        (VALID + ",0\n0,0\n", "", "Drop those rows", VALID + "0,0\n"),
        (VALID + "#N/A,0\n", "", "remove such rows", VALID),
        (VALID + "pred,y\n0,1\n", "", "the same order", VALID + "y,pred\n1,0\n"),
        ('y,pred,t\n0,0,"a\n1,1,b\n1,1,b\n', "", "Remove it", "y,pred,t\n0,0,a\n1,1,b\n1,1,b\n"),
        (
            'y,pred,w\n0,0,"1,234"\n1,1,5\n',
            "--weight w",
            "without a thousands separator",
            "y,pred,w\n0,0,1234\n1,1,5\n",
        ),
        (
            PERCENT,
            "--scores confidence",
            "divide them by 100",
            re.sub(r"[\d.]+", lambda match: str(float(match[0]) / 100), PERCENT),
        ),
        (",a,b\n", "--matrix", "Add a row", ",a,b\na,4,1\nb,2,5\n"),
        (",a,b\na,4,x\nb,2,5\n", "--matrix", "plain number", ",a,b\na,4,1\nb,2,5\n"),
        (
            {"p.csv": "pred\n0\n", "t.csv": "y\n0\n1\n"},
            "--truth t.csv",
            "the same rows",
            "pred\n0\n1\n",
        ),
        (
            {"p.csv": "id,pred\n1,0\n02,1\n", "t.csv": "id,y\n1,0\n2,1\n"},
            "--truth t.csv",
            "in the same format",
            "id,pred\n1,0\n2,1\n",
        ),
    ],
)
def test_suggested_edits_lead_to_a_report(content, flags, suggestion, fixed_content):
    write_files(content)
    assert suggestion in (run_command(parse_arguments(flags)) or "")
    write_files(fixed_content)
    assert run_command(parse_arguments(flags)) is None
