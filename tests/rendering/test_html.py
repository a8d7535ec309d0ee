import os
import re
from pathlib import Path

import numpy as np
import pytest

from evalreport import evaluate
from tests import data_generators
from tests.rendering.pages import ARTIFACT_PANE_SIZE, PAGE_NAMES, PROBABILITIES, Y
from tests.support import MARKUP_LABELS, make_labeled_arguments, render_report, skip_unless


def test_the_first_screen_fits_the_pane(open_page, pages):
    page = open_page(pages["busy"])
    assert (
        page.locator("header .findings li").count() == 3
        and page.locator(".headline tbody tr").count() == 5
    )
    box = page.locator("header").bounding_box()
    assert box["y"] + box["height"] <= ARTIFACT_PANE_SIZE["height"]
    assert page.eval_on_selector(".headline", "box => box.scrollWidth <= box.clientWidth")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["busy", "examples", "board"])
def test_text_is_identical_without_javascript(open_page, pages, name):
    def get_section_words(page):
        return [section.inner_text().split() for section in page.locator("header, section").all()]

    static_page = open_page(pages[name], java_script_enabled=False)
    assert not static_page.locator("input:visible, button, .requires-script:visible").count()
    assert not static_page.locator(".heatmap-cell[tabindex]").count()
    scripted_page = open_page(pages[name])
    scripted_page.add_style_tag(content=".requires-script { display: none !important; }")
    assert get_section_words(static_page) == get_section_words(scripted_page)


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGE_NAMES)
def test_page_is_self_contained_without_horizontal_overflow(open_page, pages, name):
    page = open_page(pages[name])
    for width in (360, 625, 1440):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert len(page.requested_urls) == 1 and page.console_messages == []
    ids = re.findall(r' id="([^"]+)"', pages[name])
    assert len(ids) == len(set(ids)) and not re.search(r"\bnan\b", page.inner_text("main"))


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGE_NAMES)
def test_page_has_no_accessibility_violations(open_page, pages, name):
    script = os.environ.get("EVALREPORT_TEST_AXE")
    skip_unless(script, "EVALREPORT_TEST_AXE does not name axe.min.js")
    page = open_page(pages[name])
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    page.evaluate(Path(script).read_text("utf-8"))
    result = page.evaluate("axe.run()")
    assert result["passes"]
    assert [(item["id"], item["nodes"][0]["html"]) for item in result["violations"]] == []


def test_the_slider_shows_the_counts_of_its_threshold(open_page, pages):
    page = open_page(pages["busy"])
    slider, slider_states = page.locator(".slider input"), set()
    for index in np.linspace(0, int(slider.get_attribute("max")), 12).astype(int):
        slider.fill(str(index))
        threshold, *counts = page.locator(".slider dd").all_inner_texts()[:5]
        expected = evaluate(Y, scores=PROBABILITIES, threshold=float(threshold)).per_class.loc[
            1, ["tp", "fp", "fn", "tn"]
        ]
        assert counts == [f"{count:,.0f}" for count in expected]
        transforms = page.eval_on_selector_all(
            ".threshold-marker", "all => all.map(x => x.getAttribute('transform'))"
        )
        slider_states.add((threshold, transforms[0]))
    assert len(slider_states) == 12
    assert len({transform for _, transform in slider_states}) > 6 and len(transforms) == 3


def test_sorting_filtering_and_navigation(open_page, pages):
    page = open_page(pages["many"])
    table = page.locator("#per-class-metrics .sortable")
    table.get_by_role("button", name="Support").click()
    support = list(map(int, table.locator("tbody td:nth-child(2)").all_inner_texts()))
    assert support == sorted(support) and len(support) == 100
    page.locator("#per-class-metrics input").fill("77")
    assert table.locator("tbody tr:visible th").all_inner_texts() == ["77"]
    page.locator("nav").get_by_role("button", name="ROC and").click()
    assert abs(page.locator("#curves h2").bounding_box()["y"]) < 2


# Each figure's text that is cut off or too small to read, and the figures that are cut off.
FIND_CLIPPED_TEXT_SCRIPT = """() => [...document.querySelectorAll("figure > svg")].flatMap(svg => {
  if (!svg.checkVisibility()) return [];
  const box = svg.getBoundingClientRect(), scale = box.width / svg.viewBox.baseVal.width;
  const flawed = [...svg.querySelectorAll("text")].filter(text => {
    const own = text.getBoundingClientRect();
    const isCut = own.left < box.left - 1 || own.right > box.right + 1
      || own.top < box.top - 2 || own.bottom > box.bottom + 2;
    return text.textContent.trim() && (isCut || text.getAttribute("font-size") * scale < 7);
  }).map(text => text.textContent);
  return box.left < 0 || box.right > innerWidth ? [svg.getAttribute("aria-label")] : flawed;
})"""


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGE_NAMES)
def test_figures_are_legible_and_not_clipped(open_page, pages, name):
    page = open_page(pages[name])
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    for width in (360, 625, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator("figure > svg:visible").count() == page.locator("figure").count() > 0
        assert page.evaluate(FIND_CLIPPED_TEXT_SCRIPT) == [], width
    assert page.evaluate(
        "[...document.querySelectorAll('.table-container')]"
        ".every(container => container.scrollWidth <= container.clientWidth)"
    )


def test_truncated_names_are_distinct(open_page, pages):
    page = open_page(pages["capitals"])
    names = page.locator("#confusion-matrix svg:visible text").all_text_contents()
    assert len({name for name in names if "…" in name}) == 25


@pytest.mark.slow
def test_printed_table_states_its_filter_and_order(open_page, pages):
    page = open_page(pages["many"])
    section, rows = (
        page.locator("#per-class-metrics"),
        page.locator("#per-class-metrics .sortable tbody tr:visible"),
    )
    last = rows.last.locator("th").inner_text()
    page.locator("#per-class-metrics .sortable").evaluate("box => box.scrollTop = 900")
    for query, expected_message, count in [
        ("zzz", "None of the 100", 0),
        (f"{last} ", f"“{last}” in the name", sum(last in str(k) for k in range(100))),
    ]:
        page.emulate_media(media="screen")
        section.locator("input").fill(query)
        page.emulate_media(media="print")
        assert (
            expected_message in section.inner_text(),
            "The first 60" in section.inner_text(),
            rows.count(),
        ) == (True, False, count)
    page.emulate_media(media="screen")
    section.locator("input").fill("")
    section.get_by_role("button", name="Support").click()
    assert page.locator("#per-class-metrics .sortable").evaluate("box => box.scrollTop") == 0
    page.emulate_media(media="print")
    text = section.inner_text()
    assert ("Sorted by Support, ascending" in text, "lowest first" in text, rows.count()) == (
        True,
        False,
        60,
    )
    assert "The first 60 of 100" in text
    sizes = section.locator("td, small").evaluate_all(
        "all => all.map(x => parseFloat(getComputedStyle(x).fontSize))"
    )
    assert min(sizes) >= 9


def test_clicking_a_cell_opens_its_examples(open_page, pages):
    page = open_page(pages["examples"])
    name = page.locator("#examples details details").last.get_attribute("id")
    page.locator(f"svg:visible .heatmap-cell[data-cell='{name.removeprefix('cell-')}']").click()
    assert page.locator(f"#{name} img").first.is_visible()
    assert page.locator(f"#{name} img").first.evaluate("image => image.naturalWidth") == 8
    assert not page.console_messages


def test_month_slices_are_chronological(open_page, pages):
    page = open_page(pages["months"])
    names = [name.split()[2] for name in page.locator("#slices tbody th").all_text_contents()]
    assert names == sorted(names) and len(names) == 14


def test_markup_in_labels_is_escaped(open_page):
    arguments = make_labeled_arguments(MARKUP_LABELS, title=MARKUP_LABELS[4])
    report = evaluate(
        **arguments,
        ids=arguments["y"],
        slices={MARKUP_LABELS[0]: arguments["y"]},
        baseline=evaluate(**arguments),
        require='f1_by_class/"</script>" > 0',
    )
    page = open_page(render_report(report))
    assert sorted(page.locator("#per-class-metrics .wide tbody th").all_inner_texts()) == sorted(
        MARKUP_LABELS
    )
    assert page.inner_text("h1") == page.title() == MARKUP_LABELS[4]
    assert "<b>x</b>" in page.locator("#confusion-matrix svg text").all_text_contents()
    assert page.locator("img, b:not(.findings li > b:first-child)").count() == 0
    assert page.locator("script").count() == 1 and not page.console_messages


@pytest.mark.parametrize(
    ("name", "max_bytes"), [("cifar10", 500_000), ("20news", 500_000), ("imagenet", 1_000_000)]
)
def test_page_size_is_bounded_on_real_data(real, name, max_bytes):
    assert len(render_report(evaluate(**real(name))).encode()) < max_bytes


def test_page_size_is_bounded_for_a_million_rows():
    assert (
        len(render_report(evaluate(*data_generators.generate_predictions(1_000_000, 2))).encode())
        < 500_000
    )


def test_single_class_report_renders():
    assert "1 class" in evaluate(["a"] * 50, ["a"] * 50).html()
