"""Adapts text to the encoding of standard output."""

import sys

_ASCII_EQUIVALENTS = {
    "−": "-",
    "–": "-",
    "≥": ">=",
    "≤": "<=",
    "×": "x",
    "±": "+/-",
    "…": "...",
    "→": "->",
    "“": '"',
    "”": '"',
}


def make_printable(text: str) -> str:
    """Return `text` with only characters that `sys.stdout` can encode.

    Any other character becomes its ASCII equivalent or a backslash escape. Redirected output on
    Windows is cp1252, which has no minus sign.
    """
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    replacements = {
        ord(character): equivalent
        for character, equivalent in _ASCII_EQUIVALENTS.items()
        if not character.encode(encoding, "ignore")
    }
    return text.translate(replacements).encode(encoding, "backslashreplace").decode(encoding)
