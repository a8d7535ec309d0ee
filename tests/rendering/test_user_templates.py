from pathlib import Path

import pytest
from PIL import Image

from evalreport import Report, TemplateError, evaluate, log_evaluation

Y, Y_PRED = ["<u>a", "b", "b", "<u>a"] * 30, ["<u>a", "b", "<u>a", "<u>a"] * 30
EXTENDS = '{% extends "evalreport/report.html.j2" %}\n'
BLOCKS = """{% block style %}#logo { height: 20px; }{% endblock %}
{% block header %}<img id="logo" alt="Logo" src="{{ 'logo.png'|data_uri }}">{% endblock %}
{% block extra_sections %}{% include "extra.html" %}{% endblock %}
{% block footer %}<footer>{{ report.title }}: {{ report.mistakes|length }}</footer>{% endblock %}
"""
SECTION_TEMPLATE = """<section><h2>Approval</h2><p id="extra">{{ report.notes }}
{{ report.metadata.Author }} {{ report.per_class.index[0] }} {{ report.metrics.accuracy }}</section>
"""


@pytest.fixture
def template_directory(tmp_path):
    directory = tmp_path / "brand"
    directory.mkdir()
    (directory / "report.html.j2").write_text(EXTENDS + BLOCKS)
    (directory / "extra.html").write_text(SECTION_TEMPLATE)
    Image.new("RGB", (8, 4)).save(directory / "logo.png")
    return directory


def read_artifact(client, run, name, directory):
    path = client.download_artifacts(run.info.run_id, f"eval/{name}", str(directory))
    return Path(path).read_text("utf-8")


def test_page_has_logo_and_section_and_makes_no_request(browser, template_directory, tmp_path):
    notes = "<b>{{ 1 + 1 }}</b> ![plot](plot.png)"
    report = evaluate(Y, Y_PRED, notes=notes, metadata={"Author": "<i>Risk"})
    report.save(tmp_path / "page.html", template_directory=template_directory)
    with browser.new_page() as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        assert page.inner_text("#extra") == f"{notes} <i>Risk <u>a 0.75"
        assert page.eval_on_selector("#logo", "x => [x.naturalWidth, x.height]") == [8, 20]
        assert "Approval" in page.inner_text("nav") and page.locator("img").count() == 1
        assert requests == [page.url]


def test_logged_page_uses_templates_that_the_report_does_not_name(
    client, run, template_directory, tmp_path
):
    log_evaluation(run, Y, Y_PRED, metadata={"Author": "x"}, template_directory=template_directory)
    assert "<footer>candidate: 30</footer>" in read_artifact(client, run, "report.html", tmp_path)
    assert "brand" not in read_artifact(client, run, "report.json", tmp_path)
    assert "Approval" not in Report.load(run).html()


def test_sections_and_summary_can_be_overridden_and_edited(tmp_path):
    report = evaluate(Y, Y_PRED, title="*Title*")
    (tmp_path / "summary.md.j2").write_text("# {{ report.title|markdown }}")
    assert report.markdown(template_directory=tmp_path) == r"# \*Title\*"
    for text in ("First version", "Second version"):
        (tmp_path / "method.html.j2").write_text(text)
        assert text in report.html(template_directory=tmp_path)
    assert "Second version" not in report.html()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"{% if %}", "TemplateSyntaxError"),
        (b"{{ report.missing }}", "UndefinedError.*missing"),
        (b"{{ 1 / 0 }}", "ZeroDivisionError"),
        (b"{{ report.figure('roc') }}", "InputError"),
        (b"{{ 1|unknown }}", "No filter named 'unknown'"),
        (b"{% include 'absent.html' %}", "TemplateNotFound.*absent.html"),
        (b"{{ 'absent.png'|data_uri }}", "FileNotFoundError.*absent.png"),
        (b"caf\xe9", "not UTF-8"),
    ],
)
def test_error_names_file_and_line(source, cause, template_directory, tmp_path):
    (template_directory / "extra.html").write_bytes(b"\n\n" + source)
    with pytest.raises(TemplateError, match=f"extra.html, line 3: .*{cause}"):
        evaluate(Y, Y_PRED).save(tmp_path / "page.html", template_directory=template_directory)
    assert not (tmp_path / "page.html").exists()


@pytest.mark.parametrize(
    ("name", "pattern"), [("brand", "report.html.j2, line 2"), ("absent", "not a directory")]
)
def test_error_does_not_lose_the_metrics(name, pattern, client, run, template_directory, tmp_path):
    (template_directory / "report.html.j2").write_text(EXTENDS + "{% block %}")
    with pytest.raises(TemplateError, match=f"(?s){pattern}.*were logged") as raised:
        log_evaluation(run, Y, Y_PRED, template_directory=tmp_path / name)
    assert client.get_run(run.info.run_id).data.metrics["eval/accuracy"] == 0.75
    assert read_artifact(client, run, "report.html", tmp_path) == raised.value.report.html()


def test_directory_that_overrides_nothing_logs_a_warning(tmp_path, caplog):
    (tmp_path / "report.html").write_text(EXTENDS + BLOCKS)
    report = evaluate(Y, Y_PRED)
    assert report.html(template_directory=tmp_path) == report.html()
    assert "such as report.html.j2" in caplog.text
