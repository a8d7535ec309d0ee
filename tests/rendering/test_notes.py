from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evalreport.rendering.notes import render_notes_html, render_notes_markdown

# A renderer of pull requests, which passes raw HTML and images through.
PERMISSIVE_PARSER = MarkdownIt("js-default", {"html": True})
TEXT_TAGS = {"p", "em", "strong", "s", "code", "pre", "br", "hr", "a", "blockquote", "ul", "ol"}
TEXT_TAGS |= {"li", "table", "thead", "tbody", "tr", "th", "td"}
FRAGMENTS = [
    *"\n\\`*_[]()<>!|#-~ ",
    *["\n\n", "```", "    ", "> ", "1. ", "- ", "text", "&lt;", "&#10;", "a|b\n-|-\n", "<b>"],
    *["[a]", "<img src=x>", "<!--", "![a](https://example.com/a.png)", "[a](file:a)", "`<i>`"],
    *["(https://example.com)", "\n[a]: https://example.com\n", "<https://example.com>"],
]


def list_elements(html):
    elements, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    parser.feed(html)
    return elements


@settings(max_examples=400)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join))
def test_notes_produce_only_text_elements(notes):
    for html in (render_notes_html(notes), PERMISSIVE_PARSER.render(render_notes_markdown(notes))):
        assert "<!--" not in html
        for tag, attributes in list_elements(html):
            assert tag in TEXT_TAGS
            assert attributes.get("href", "https://").startswith("https://")


@pytest.mark.parametrize(
    "notes",
    [
        "**Bold**, *emphasis*, ~~deleted~~, `a < b`, `` ` `` and [link](https://example.com/?a&b)",
        "- one\n  - nested\n- two\n\n3. three\n4. four",
        "```\nif a < b:\n\n    print('```')\n```",
        "| a | b |\n|---|---:|\n| `x\\|y` | 2 \\| 3 |",
        "> quoted\n\n---\n\nfirst\\\nsecond",
        "\\- no list\n\n2024\\. no number\n\nList<int> & <b>tags</b>, $5 and $6",
    ],
)
def test_summary_preserves_the_formatting(notes):
    expected = MarkdownIt("js-default").render(notes)
    assert render_notes_html(notes) == expected
    summary = PERMISSIVE_PARSER.render(render_notes_markdown(notes))
    assert summary == f"<blockquote>\n{expected}</blockquote>\n"


def test_image_becomes_a_link_and_heading_a_paragraph():
    notes = "# Scope\n![plot](https://example.com/a.png) ![local](a.png)"
    assert render_notes_html(notes) == (
        '<p class="heading">Scope</p>\n'
        '<p><a href="https://example.com/a.png">plot</a> ![local](a.png)</p>\n'
    )
    assert render_notes_markdown(notes).startswith("> **Scope**\n>\n> [plot](https://")
