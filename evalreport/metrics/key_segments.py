"""Encodes class labels as metric key segments that every tracker's store accepts."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from evalreport.utils.types import Label

SEGMENT_PATTERN = r"[\w-](?:[\w .-]*[\w-])?"
MAX_SEGMENT_BYTES = 100
_MAX_PREFIX_LENGTH = 22  # At 4 bytes per character, the hashed segment fits the byte limit.
HASHED_SEGMENT = re.compile(r".*-[0-9a-f]{8}")


def make_key_segments(labels: Sequence[Label]) -> list[str]:
    """Return a distinct key segment for each label: its text if safe, else a hashed form.

    Labels that differ only in case or accents are hashed too, except the normalized spelling.
    """
    texts = list(map(str, labels))
    # MySQL and some file systems ignore letter case and accents.
    folded_counts = Counter(map(_normalize_text, texts))
    segments = []
    for text in texts:
        folded = _normalize_text(text)
        has_collision = folded_counts[folded] > 1 and text != folded
        segments.append(
            text if _is_safe_segment(text) and not has_collision else make_hashed_segment(text)
        )
    return segments


def _normalize_text(text: str) -> str:
    """Return `text` case-folded and without accents."""
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def _is_safe_segment(text: str) -> bool:
    """Return whether `text` is valid in a key as it is, and cannot be taken for a hashed label."""
    return (
        bool(re.fullmatch(SEGMENT_PATTERN, text))
        and len(text.encode()) <= MAX_SEGMENT_BYTES
        and not HASHED_SEGMENT.fullmatch(text)
    )


def make_hashed_segment(text: str) -> str:
    """Return a sanitized prefix of `text`, "-" and 8 hexadecimal digits of its SHA-256 hash."""
    prefix = re.sub(r"[^\w-]+", "_", text)[:_MAX_PREFIX_LENGTH]
    return f"{prefix}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
