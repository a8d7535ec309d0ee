"""The page's layout on wide and narrow screens, and in print."""

from itertools import pairwise

import numpy as np
import pytest

from evalreport import evaluate
from tests import data_generators
from tests.rendering.pages import PAGE_NAMES

# The left edge of each visible child of the header and of the sections.
LIST_LEFT_EDGES_SCRIPT = """() => [...document.querySelectorAll("main > :is(header, section) > *")]
  .filter(element => element.checkVisibility())
  .map(element => Math.round(element.getBoundingClientRect().left))"""


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGE_NAMES)
def test_content_starts_at_the_left_edge_of_a_column(open_page, pages, name):
    page = open_page(pages[name])
    assert set(page.evaluate(LIST_LEFT_EDGES_SCRIPT)) == {20}
    page.set_viewport_size({"width": 1280, "height": 800})
    assert set(page.evaluate(LIST_LEFT_EDGES_SCRIPT)) - {1280 // 2 + 16} == {24}


@pytest.mark.slow
@pytest.mark.parametrize("width", [1100, 1440])
@pytest.mark.parametrize(
    ("name", "selector", "figure_count"),
    [
        ("busy", "#confusion-matrix, #curves", 3),
        ("many", "#confusion-matrix, #curves", 3),
        ("sets", "#confusion-matrix, #curves", 3),
        ("regression", "#prediction-error, #residuals", 2),
        ("board", "#curves", 2),
    ],
)
def test_related_figures_are_side_by_side(open_page, pages, name, selector, figure_count, width):
    page = open_page(pages[name], viewport={"width": width, "height": 800})
    figures = page.locator(selector).locator("figure > svg:visible").all()[:figure_count]
    boxes = [figure.bounding_box() for figure in figures]
    assert len(boxes) == figure_count
    for left, right in pairwise(boxes):
        assert left["x"] + left["width"] <= right["x"]
        assert abs(left["y"] - right["y"]) < min(left["height"], right["height"])


@pytest.mark.parametrize(("name", "metric"), [("many", "F1"), ("sets", "F1"), ("masks", "IoU")])
def test_sort_key_is_plotted_named_and_visible_on_a_phone(open_page, pages, name, metric):
    page = open_page(pages[name], viewport={"width": 390, "height": 800})
    assert f"Sorted by {metric}, lowest first" in page.inner_text("#per-class-metrics")
    table = page.locator(".class-table")
    header = table.locator("th.interval-plot")
    assert header.inner_text().startswith(f"{metric},\xa095%\xa0CI")
    box = header.bounding_box()
    assert box["x"] + box["width"] <= 390
    values = list(
        map(
            float,
            table.locator("tbody td:nth-child(3)").evaluate_all(
                "cells => cells.map(cell => cell.firstChild.textContent)"
            ),
        )
    )
    positions = table.locator("tbody i").evaluate_all(
        "points => points.map(point => parseFloat(point.style.getPropertyValue('--at')))"
    )
    assert values == sorted(values) and positions == sorted(positions) and len(set(positions)) > 1


def test_mask_panels_are_legible_on_a_phone(open_page):
    y, y_pred = data_generators.generate_masks(4, 3, np.random.default_rng(0))
    html = evaluate(y, y_pred, task="segmentation", examples=y).html()
    page = open_page(html, viewport={"width": 390, "height": 800})
    assert page.locator(".masks img").first.bounding_box()["width"] >= 160


@pytest.mark.parametrize("media", ["screen", "print"])
def test_slider_marker_is_in_each_legend(open_page, pages, media):
    page = open_page(pages["frame"])
    page.emulate_media(media=media)
    assert page.locator(".legend-entry:visible", has_text="Slider threshold").count() == 3
    assert page.locator("figure:visible .threshold-marker").count() == 3


def test_sort_column_is_printed(open_page, pages):
    page = open_page(pages["many"])
    table = page.locator(".class-table")
    for name in ("FP", "TN"):
        table.get_by_role("button", name=name, exact=True).click()
    page.emulate_media(media="print")
    headers = table.locator("thead th:visible").all_inner_texts()
    assert headers[-1] == "TN" and "FP" not in headers
    assert table.locator("tbody tr").first.locator("> :visible").count() == len(headers)


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGE_NAMES)
def test_printed_page_fits_a4_without_controls(open_page, pages, name):
    a4_content_width = 688
    page = open_page(pages[name], viewport={"width": a4_content_width, "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") <= a4_content_width
    assert not page.locator("nav:visible, input:visible, p.requires-script:visible").count()
    assert page.locator("figure > svg:visible").count() == page.locator("figure").count()


def test_collapsed_content_is_printed_without_javascript(open_page, pages):
    page = open_page(pages["busy"], java_script_enabled=False)
    table = page.get_by_label("Gains by decile")
    assert not table.is_visible()
    page.emulate_media(media="print")
    assert table.evaluate("table => table.checkVisibility()")
