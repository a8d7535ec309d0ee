import pytest
from markdown_it import MarkdownIt

from evalreport.rendering.environment import escape_markdown


@pytest.mark.parametrize("use_entities", [False, True])
@pytest.mark.parametrize("text", ["[a](b)", "*x* `c`", "<b>&amp;", "a\\_b", "http://www.x.org"])
def test_escaped_markdown_parses_to_the_original_text(text, use_entities):
    [inline] = MarkdownIt().parseInline(escape_markdown(text, use_entities=use_entities))
    assert [(token.type, token.content) for token in inline.children] == [("text", text)]


def test_mentions_are_escaped():
    assert escape_markdown("@a_b") == "@\u2060a\\_b"
    assert escape_markdown("@a_b", use_entities=True) == "&#64;a&#95;b"
