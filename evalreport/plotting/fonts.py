"""Finds installed fonts that have a text's glyphs."""

from functools import cache, lru_cache
from pathlib import Path

from matplotlib import font_manager, ft2font

_DEFAULT_FAMILY = "DejaVu Sans"  # matplotlib ships it.


@lru_cache(maxsize=4096)
def resolve_fonts(text: str) -> tuple[str, tuple[str, ...]]:
    """Return `text` with a box for each glyph that no font has, and the font families it needs."""
    if text.isascii():
        return text, (_DEFAULT_FAMILY,)
    families = [_find_font_family(char) for char in text]
    drawable_text = "".join(
        char if family else "□" for char, family in zip(text, families, strict=True)
    )
    return drawable_text, tuple(dict.fromkeys([_DEFAULT_FAMILY, *filter(None, families)]))


_loaded_fonts: list[ft2font.FT2Font] = []


@cache
def _find_font_family(char: str) -> str | None:
    """Return the family of an installed font that has a glyph for `char`, or None."""
    if not _loaded_fonts:
        _loaded_fonts.append(ft2font.FT2Font(font_manager.findfont(_DEFAULT_FAMILY)))
    for font in _loaded_fonts:
        if font.get_char_index(ord(char)):
            return font.family_name
    for path in _list_system_fonts():
        try:
            font = ft2font.FT2Font(path)
            if font.scalable and font.get_char_index(ord(char)):
                # matplotlib's own list is a cache, which may be older than the font.
                font_manager.fontManager.addfont(path)
                _loaded_fonts.append(font)
                return font.family_name
        except (OSError, RuntimeError):
            continue  # Not a font that matplotlib can draw with, such as colour emoji.
    return None


@cache
def _list_system_fonts() -> list[str]:
    """Return the paths of the installed fonts, with regular sans-serif faces first."""

    def get_sort_key(path: str) -> tuple[bool, bool, str]:
        """Order regular before styled faces, then sans-serif before others, then by name."""
        name = Path(path).name.lower()
        return (
            any(word in name for word in ("bold", "italic", "oblique", "light")),
            "sans" not in name,
            name,
        )

    return sorted(font_manager.findSystemFonts(), key=get_sort_key)
