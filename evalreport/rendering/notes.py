"""Rendering of the `notes` option, for the page and for the Markdown summary.

Both outputs are generated from one syntax tree, so neither copies the source. Raw HTML is text, an
image is a link, and a heading is a bold paragraph, which keeps the report's outline intact.
"""

import re
import textwrap
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from markupsafe import Markup

from evalreport.rendering.environment import escape_markdown
from evalreport.utils import formatting

_LINK_PREFIXES = ("https://", "http://", "mailto:")
# The position before a character that would start a list, a rule or a heading's underline.
_BLOCK_MARKER = re.compile(r"^(\d+(?=[.)])|(?=[-+=]))", re.MULTILINE)
_DELIMITER_BY_TYPE = {"em": "*", "strong": "**", "s": "~~"}
_RULE_BY_STYLE = {"text-align:right": "---:", "text-align:center": ":---:"}


class _NotesParser(MarkdownIt):
    """CommonMark with tables and strikethrough, and without raw HTML."""

    def __init__(self) -> None:
        """Select the preset that has those rules."""
        super().__init__("js-default")

    def validateLink(self, url: str) -> bool:
        """Return whether `url` has the scheme https, http or mailto. Other links remain text."""
        return url.lower().startswith(_LINK_PREFIXES)


def render_notes_html(notes: str) -> Markup:
    """Return `notes` as HTML that runs no script and requests no resource."""
    parser = _NotesParser()
    return Markup(parser.renderer.render(_parse_notes(notes), parser.options, {}))


def render_notes_markdown(notes: str) -> str:
    """Return `notes` as a Markdown block quote that contains neither HTML nor an image."""
    return _quote_lines(_render_blocks(SyntaxTreeNode(_parse_notes(notes))))


def _parse_notes(notes: str) -> list[Token]:
    """Return the tokens of `notes`, with headings, images and control characters replaced."""
    lines = notes.expandtabs(4).splitlines()
    tokens = _NotesParser().parse("\n".join(map(formatting.escape_control_characters, lines)))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = "p"
        if token.type == "heading_open":
            token.attrSet("class", "heading")
        if token.children:
            token.children = list(_replace_images(token.children))
    return tokens


def _replace_images(tokens: list[Token]) -> Iterator[Token]:
    """Yield the inline `tokens`, with each image as a link, or as text inside another link."""
    link_depth = 0
    for token in tokens:
        if token.type in ("link_open", "link_close"):
            link_depth += token.nesting
        if token.type != "image":
            yield token
            continue
        url = str(token.attrs["src"])
        text = Token("text", "", 0, content=token.content or url)
        if link_depth or not url:
            yield text
        else:
            yield from (
                Token("link_open", "a", 1, {"href": url}),
                text,
                Token("link_close", "a", -1),
            )


def _quote_lines(text: str) -> str:
    """Return `text` as a block quote."""
    return "\n".join(f"> {line}".rstrip() for line in text.split("\n"))


def _render_blocks(parent: SyntaxTreeNode) -> str:
    """Return the Markdown of the block nodes in `parent`."""
    is_tight = any(child.type == "paragraph" and child.hidden for child in parent.children)
    return ("\n" if is_tight else "\n\n").join(map(_render_block, parent.children))


def _render_block(node: SyntaxTreeNode) -> str:
    """Return the Markdown of the block `node`."""
    match node.type:
        case "paragraph":
            return _BLOCK_MARKER.sub(r"\1\\", _render_inline(node).strip())
        case "heading":
            text = _render_inline(node).strip()
            return text and f"**{text}**"
        case "blockquote":
            return _quote_lines(_render_blocks(node))
        case "bullet_list" | "ordered_list":
            return "\n".join(map(_render_list_item, node.children))
        case "fence" | "code_block":
            fence = _make_fence(node.content, 3)
            return f"{fence}\n{node.content.rstrip()}\n{fence}"
        case "table":
            return _render_table(node)
        case _:
            return "___"


def _render_list_item(item: SyntaxTreeNode) -> str:
    """Return the Markdown of `item`, with its bullet or number."""
    marker = f"{item.info}{item.markup} "
    return marker + textwrap.indent(_render_blocks(item), " " * len(marker)).lstrip()


def _render_table(table: SyntaxTreeNode) -> str:
    """Return the Markdown of `table`."""
    rows = [row.children for section in table.children for row in section.children]
    cells = [[_render_inline(cell, is_cell=True) for cell in row] for row in rows]
    cells.insert(1, [_RULE_BY_STYLE.get(str(cell.attrs.get("style")), "---") for cell in rows[0]])
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _render_inline(node: SyntaxTreeNode, *, is_cell: bool = False) -> str:
    """Return the Markdown of the inline content of `node`, which is in a table if `is_cell`."""
    content = "".join(_render_inline(child, is_cell=is_cell) for child in node.children)
    match node.type:
        case "text":
            return escape_markdown(node.content)
        case "code_inline":
            fence = _make_fence(node.content, 1)
            padding = " " if "`" in node.content else ""
            code = node.content.replace("|", r"\|") if is_cell else node.content
            return f"{fence}{padding}{code}{padding}{fence}"
        case "softbreak":
            return " "
        case "hardbreak":
            return "\\\n"
        case "link":
            url = str(node.attrs["href"]).replace("(", "%28").replace(")", "%29")
            return f"[{content}]({url})"
        case _:
            delimiter = _DELIMITER_BY_TYPE.get(node.type, "")
            return f"{delimiter}{content}{delimiter}"


def _make_fence(code: str, min_length: int) -> str:
    """Return at least `min_length` backticks, and more than any sequence of them in `code`."""
    return "`" * max([min_length, *(len(backticks) + 1 for backticks in re.findall("`+", code))])
