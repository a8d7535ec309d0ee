import pytest

ROWS = "label,prediction,text\n1,1,ok\n0,0,{}\n1,0,ok\n0,1,{}\n1,1,ok\n"


@pytest.mark.parametrize("texts", [('"Great', "ok"), ('"Great', 'a 5" disk')])
def test_unclosed_quote_is_rejected(command, tmp_path, texts):
    (tmp_path / "p.csv").write_text(ROWS.format(*texts))
    assert "quote before 'Great'" in command("p.csv", status=2).output


def test_quoted_multiline_text_is_one_cell(command, tmp_path):
    (tmp_path / "p.csv").write_text(ROWS.format('"Well,\nI think, so, yes\n1"', '"a\r\nb"'))
    assert command("p.csv").report.metrics["accuracy"] == 3 / 5


@pytest.mark.parametrize(
    "content",
    [
        b'id,text,label,prediction\n1,"Paid too much:\n1,200 dollars",a,a\n2,ok,b,b\n3,ok,b,a\n',
        b'"obs"\t"pred"\n"1"\t"a"\t"a"\n"2"\t"b"\t"b"\n"3"\t"b"\t"a"\n',
        b'"obs" "pred"\n"1" "a" "a"\n"2" "b" "b"\n"3" "b" "a"\n',
        b"| label | prediction |\n|:---|---|\n| a | a |\n| b | b |\n| b | a |\n",
        b"label,prediction\na,a,\nb,b,\nb,a,\n",
        b"label,prediction,\na,a\nb,b\nb,a\n",
        b"note,label,prediction\ncaf\xe9,a,a\n\xff\xd8,b,b\n,b,a\n",
    ],
)
def test_unusual_valid_dialects_are_parsed(command, tmp_path, content):
    (tmp_path / "p.txt").write_bytes(content)
    assert command("p.txt").report.confusion_matrix.to_numpy().tolist() == [[1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("0.7\t0.3\n0.2\t0.8\n", "add a header"),
        ("label,prediction\noak,OAK\nelm,ELM\nelm,OAK\n", "letter case"),
        ("label,prediction\na,a,ok\nb,b,ok\n", "Line 2 has 3 values"),
        ("y,top1_prob,top2_prob\n1,.9,.1\n2,.8,.2\n", "ranked"),
        (",oak,elm\noak,40,10\nelm,5,45\n", "--matrix"),
    ],
)
def test_error_names_root_cause(command, tmp_path, text, expected_message):
    (tmp_path / "p.tsv").write_text(text)
    assert expected_message in command("p.tsv", status=2).output


@pytest.mark.parametrize("cell", ["x" * 200_000, '"' + "x y\n" * 50_000 + '"'], ids=["one", "many"])
def test_cell_longer_than_csv_field_limit_is_parsed(command, tmp_path, cell):
    (tmp_path / "p.csv").write_text(ROWS.format(cell, "ok"))
    assert command("p.csv").report.metrics["accuracy"] == 3 / 5
