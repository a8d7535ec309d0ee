"""Formats numbers, lists and user text for messages and the report."""

import difflib
import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

_MAX_INTERVAL_DECIMALS = 8


def truncate(text: str, max_length: int) -> str:
    """Replace the middle of `text` by "…" if it is longer than `max_length`.

    Both ends are kept, since long names often share a prefix.
    """
    if len(text) <= max_length:
        return text
    tail_length = max_length // 3
    return f"{text[: max_length - tail_length - 1]}…{text[-tail_length:]}"


def join_items(items: Sequence[str], max_items: int = 5, conjunction: str = "and") -> str:
    """Join `items` as "a, b and c", or as "a, b and 7 more" beyond `max_items`."""
    displayed = list(items[:max_items])
    if len(items) > max_items:
        displayed.append(f"{len(items) - max_items:,} more")
    leading_items = ", ".join(displayed[:-1])
    return f" {conjunction} ".join(filter(None, [leading_items, *displayed[-1:]]))


def join_reprs(values: Iterable[Any], max_items: int = 8) -> str:
    """Join the truncated reprs of up to `max_items` values, for an error message."""
    items = list(values)
    python_values = [
        item.item() if hasattr(item, "dtype") and not item.ndim else item
        for item in items[:max_items]
    ]
    reprs = [truncate(repr(item), 60) for item in python_values]
    placeholders = [""] * len(items[max_items:])  # Only counted, never displayed.
    return join_items(reprs + placeholders, max_items)


def to_sentence_case(title: str) -> str:
    """Lowercase the first letter of a metric's title, unless it starts with a name or acronym."""
    keeps_capital = not title.split(" ")[0][1:].islower() or title.startswith(
        ("Brier", "Cohen", "Dice", "Hamming", "IoU")
    )
    return title if keeps_capital else title[0].lower() + title[1:]


def format_quoted(name: object) -> str:
    """Return `name` in typographic quotes, truncated and with control characters escaped."""
    return f"“{escape_control_characters(truncate(str(name), 60))}”"


def suggest_closest(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the choice most similar to `word`, or "" if none is."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def format_count(value: float) -> str:
    """Format a count as an integer with thousands separators.

    A fractional count below 100, or any count from 1e15, gets 3 significant digits instead.
    """
    if value == round(value) or value >= 100:
        return f"{value:,.0f}" if value < 1e15 else f"{value:.3g}"
    return f"{value:.3g}"


def format_compact(value: float) -> str:
    """Format a count in at most four characters, such as "12k"."""
    for magnitude, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= 0.9995 * magnitude:
            decimals = 1 if value < 9.95 * magnitude else 0
            return f"{value / magnitude:.{decimals}f}{suffix}"
    return format_count(value)


def format_quantity(value: float, noun: str) -> str:
    """Format a count with its noun, pluralized as needed, such as "3 classes"."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{format_count(value)} {noun if value == 1 else plural}"


def format_number(value: float, digits: int = 3, *, signed: bool = False) -> str:
    """Format a metric value with `digits` decimals, or as a dash if it is NaN.

    A value of 10 or more gets fewer decimals. Decimals are added where rounding would make the
    value look like exactly 0 or 1. With `signed`, a positive value gets a plus sign.
    """
    return _format_decimals(value, _extend_decimals(value, _scale_decimals(value, digits)), signed)


def format_estimate(
    value: float, low: float, high: float, digits: int = 3, *, signed: bool = False
) -> tuple[str, str]:
    """Format a value and its interval with the same number of decimals.

    Decimals are added while the bounds look equal. With `signed`, the value is a difference: its
    largest bound sets the scale, and a bound near 0 keeps its sign.

    Returns
    -------
    value_text, interval_text : str
    """
    numbers = (value, low, high) if signed else (value,)
    scaled_decimals = _scale_decimals(max(map(abs, numbers)), digits)
    decimals = max(_extend_decimals(number, scaled_decimals) for number in numbers)
    while (
        low < high
        and decimals < _MAX_INTERVAL_DECIMALS
        and round(low, decimals) == round(high, decimals)
    ):
        decimals += 1
    value_text, *bounds = (
        _format_decimals(number, decimals, signed) for number in (value, low, high)
    )
    return value_text, (" to " if signed or low < 0 else "–").join(bounds)


def format_amounts(amounts: Sequence[float]) -> list[str]:
    """Format `amounts` with the same number of decimals.

    The largest gets 5 significant digits, less any trailing decimals that are 0 in all amounts.
    """
    largest = max(map(abs, amounts))
    decimals = max(4 - math.floor(math.log10(largest)), 0) if largest else 0
    while decimals and all(round(x, decimals) == round(x, decimals - 1) for x in amounts):
        decimals -= 1
    return [_format_decimals(amount, decimals) for amount in amounts]


def _scale_decimals(value: float, digits: int) -> int:
    """Return `digits` minus one for each power of 10 in `value`, and at least 1 below 1,000."""
    if not 10 <= abs(value) < math.inf:
        return digits
    return max(digits - int(math.log10(abs(value))), min(digits, 1) if abs(value) < 1000 else 0)


def _extend_decimals(value: float, decimals: int) -> int:
    """Return `decimals`, increased if rounding would make `value` look like exactly 0 or 1.

    Near 1 it grows up to 6, unless it is 0. Near 0 it grows by 1, only if that shows a digit.
    """
    while 0 < decimals < 6 and round(value, decimals) == 1 and abs(value - 1) > 1e-12:
        decimals += 1
    if round(value, decimals) == 0 and round(value, decimals + 1) != 0:
        decimals += 1
    return decimals


def _format_decimals(value: float, decimals: int, signed: bool = False) -> str:
    """Format `value` with exactly `decimals` decimals and a typographic minus sign.

    NaN gives a dash, and a value that rounds to 0 has no sign. With `signed`, a positive value gets
    a plus sign.
    """
    if math.isnan(value):
        return "–"
    text = f"{abs(value):,.{decimals}f}"
    if round(value, decimals) == 0:
        return text
    if value < 0:
        return f"−{text}"
    return f"+{text}" if signed else text


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage, with decimals only below 9.5% or between 99% and 100%.

    Exactly 0 gives "0%".
    """
    if 0.99 < fraction < 1:
        return f"{fraction:.{_extend_decimals(fraction, 3) - 2}%}"
    if fraction >= 0.095 or fraction == 0:
        return f"{fraction:,.0%}"
    return f"{format_number(fraction * 100, 1)}%"


def escape_control_characters(text: str) -> str:
    """Return `text` with its control characters, including line breaks, as backslash escapes."""
    if text.isprintable():
        return text
    return "".join(repr(char)[1:-1] if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    """Return whether `char` is a control, surrogate, line separator or bidirectional control."""
    bidirectional_controls = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
    return (
        unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(char) in bidirectional_controls
    )


def get_display_width(text: str) -> int:
    """Return the width of `text` in terminal columns, where a CJK character takes two."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth  # Its tables take a while to load.

    return int(wcswidth(escape_control_characters(text)))
