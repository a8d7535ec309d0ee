import json
from pathlib import Path

import pytest

from evalreport.readers.formats import records

LINES = [json.dumps({"label": "é", "prediction": value}, ensure_ascii=False) for value in "éééb"]


@pytest.mark.parametrize("block_bytes", [2**24, 1])
@pytest.mark.parametrize(
    "text",
    [
        "\n\n".join(LINES),
        "\n \n" + "\n".join(LINES) + "\n\n\n\n",
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
    ],
)
def test_blank_json_lines_are_skipped(command, monkeypatch, text, block_bytes):
    monkeypatch.setattr(records, "_BLOCK_BYTES", block_bytes)
    Path("p.jsonl").write_bytes(text.encode())
    assert command("p.jsonl").report.metrics["accuracy"] == 0.75


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_json_lines_are_decoded_with_encoding_flag(command, encoding):
    Path("p.jsonl").write_text("\n".join(LINES), encoding)
    assert list(command("p.jsonl", "--encoding", encoding).report.per_class.index) == ["b", "é"]


@pytest.mark.parametrize(
    ("flag", "column"),
    [
        *((flag, "responses") for flag in ("--label", "--prediction", "--scores")),
        *((flag, "tags") for flag in ("--slice", "--id", "--weight", "--group", "--count")),
        ("--scores", "records"),
    ],
)
def test_nested_column_is_an_input_error(command, flag, column):
    nested = {"responses": [["-1.0", "False"]] * 3, "tags": [1, 2], "records": [{"p": 1}]}
    rows = [{"target": label, "pred": "0", **nested} for label in "0122"]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    output = command("p.jsonl", flag, column, status=2).output
    assert f"The column {column!r} has the nested type" in output
