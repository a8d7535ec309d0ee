"""Keyboard control of the confusion matrix."""

import pytest


def get_focused_cell(page):
    return page.evaluate("document.activeElement.dataset.cell")


@pytest.fixture(params=[390, 1280])
def page(request, open_page, pages):
    """The page with examples, after tabbing from the navigation into the heatmap."""
    page = open_page(pages["examples"], viewport={"width": request.param, "height": 800})
    page.locator("nav button").last.focus()
    page.keyboard.press("Tab")
    return page


@pytest.mark.slow
def test_arrow_keys_reach_every_cell_in_row_and_column_order(page):
    names = page.locator("svg:visible .heatmap-cell").evaluate_all(
        "cells => cells.map(cell => cell.dataset.cell)"
    )
    assert len(names) == page.locator("#examples details[id]").count() > 20
    for key, expected in [
        ("ArrowRight", sorted(names)),
        ("ArrowLeft", sorted(names, reverse=True)),
    ]:
        visited = []
        for _ in names:
            visited.append(get_focused_cell(page))
            page.keyboard.press(key)
        assert visited == expected
    column_major = sorted(names, key=lambda name: name[::-1])
    start_index = column_major.index(get_focused_cell(page))
    page.keyboard.press("ArrowDown")
    assert get_focused_cell(page) == column_major[start_index + 1]
    assert page.evaluate("getComputedStyle(document.activeElement).stroke") != "none"
    page.keyboard.press("Tab")
    assert get_focused_cell(page) is None


@pytest.mark.parametrize("key", ["Enter", "Space"])
def test_key_opens_the_examples_and_escape_returns(page, key):
    page.keyboard.press("ArrowRight")
    name = get_focused_cell(page)
    label = page.locator(":focus").get_attribute("aria-label")
    assert label.startswith("True “{}”, predicted “{}”".format(*name.split("-")))
    page.keyboard.press(key)
    assert page.locator(f"#cell-{name} summary:focus").count() == 1
    assert page.locator(f"#cell-{name} img").first.is_visible()
    page.keyboard.press("Escape")
    assert get_focused_cell(page) == name and not page.console_messages
