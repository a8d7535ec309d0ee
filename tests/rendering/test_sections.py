import re

from evalreport import evaluate
from evalreport.tasks.classification import Classification

Y_TRUE, Y_PRED = [0, 1, 2, 1] * 10, [0, 1, 1, 1] * 10


def test_page_has_the_sections_that_the_task_lists_in_order(monkeypatch):
    monkeypatch.setattr(Classification, "section_names", ("method", "classes"))
    html = evaluate(Y_TRUE, Y_PRED).html()
    assert re.findall(r'<section id="([^"]+)"', html) == ["method", "per-class-metrics"]


def test_page_omits_a_figure_that_the_task_does_not_list(monkeypatch):
    assert "<figure>" in evaluate(Y_TRUE, Y_PRED).html()
    monkeypatch.setattr(Classification, "figure_names", ("roc",))
    assert "<figure>" not in evaluate(Y_TRUE, Y_PRED).html()
