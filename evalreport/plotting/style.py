"""Sizes and colours. One unit is a point in the figure, and a pixel in MLflow's artifact pane."""

from collections.abc import Sequence
from os.path import commonprefix

from evalreport.utils import formatting

POINTS_PER_INCH = 72
FULL_WIDTH = 580
NARROW_WIDTH = 348
LEGEND_WIDTH = FULL_WIDTH - NARROW_WIDTH
FONT_SIZE = 12
BASELINE_OFFSET = 0.35  # Of the font size, from the baseline to the middle of a digit.
MARKER_SIZE = 7
MARKER_EDGE_WIDTH = 1
TEXT_COLOUR = "#1c2128"
MUTED_COLOUR = "#59636e"
GRID_COLOUR = "#e3e7eb"
ACCENT_COLOUR = "#1f5fa8"
BAND_COLOUR = "#d9e5f3"
BASELINE_COLOUR = "#9aa3ad"
HEATMAP_COLOUR_MAP = "Blues"
# Okabe and Ito's colour-blind-safe set, less yellow and black. Dashes tell lines apart too.
SERIES_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
SOLID: tuple[float, ...] = ()
DASH_PATTERNS = (SOLID, (4, 1.5), (1.2, 1.2), (5, 1.5, 1, 1.5))


def estimate_text_width(text: str) -> float:
    """Estimate the width of `text` as a multiple of the font size."""
    extra_width = sum(0.4 if char in "MWmw@%" else 0.13 * char.isupper() for char in text)
    return 0.6 * formatting.get_display_width(text) + extra_width


def truncate_names(names: Sequence[str], max_width: int) -> list[str]:
    """Truncate `names` to the width of `max_width` digits, keeping them distinct.

    Names that collide are shown from just before their first difference. Those that still collide
    get their 1-based index as a suffix.
    """
    escaped = list(map(formatting.escape_control_characters, names))
    truncated = [_truncate_to_width(name, max_width) for name in escaped]
    for duplicate in {name for name in truncated if truncated.count(name) > 1}:
        indices = [index for index, name in enumerate(truncated) if name == duplicate]
        prefix = commonprefix([escaped[index] for index in indices])  # noqa: RUF071
        start = max(len(prefix) - max_width // 4, 0)
        for index in indices:
            suffix = escaped[index][start:]
            if len(suffix) > max_width - 2:
                suffix = suffix[: max_width - 2] + "…"
            truncated[index] = ("…" if start else "") + _truncate_to_width(suffix, max_width - 1)
    return [
        f"{_truncate_to_width(name, max_width - 4)} #{number}"
        if truncated.count(name) > 1
        else name
        for number, name in enumerate(truncated, 1)
    ]


def _truncate_to_width(text: str, max_width: int) -> str:
    """Truncate `text` to about the width of `max_width` digits."""
    length = min(len(text), 2 * max_width)
    while (
        length > 4
        and estimate_text_width(formatting.truncate(text, length)) > 0.6 * max_width + 0.5
    ):
        length -= 1
    return formatting.truncate(text, length)
