"""Maintains one paragraph for each report in a run's description, and preserves the user's text."""

import hashlib
import re

from evalreport.tracking.location import ArtifactLocation

DESCRIPTION_TAG = "mlflow.note.content"
# The second line is a link definition, which Markdown does not render.
_PARAGRAPH = re.compile(r"^(.+)\n\n\[//\]: # \(evalreport (.+) ([0-9a-f]{8})\)$", re.MULTILINE)


def update_description(description: str, name: str, line: str, max_length: int) -> str:
    """Return `description` with `line` as the first paragraph, that of the report `name`.

    If the description contains text of the user's, only an existing paragraph is replaced. Without
    such text, trailing paragraphs are dropped to fit `max_length`. With it, an update that would
    grow beyond `max_length` is skipped.
    """
    paragraph = f"{line}\n\n[//]: # (evalreport {name} {_compute_checksum(line)})"
    generated = {
        match[2]: match[0]
        for match in _PARAGRAPH.finditer(description)
        if _compute_checksum(match[1]) == match[3]
    }
    if generated.get(name) == paragraph:
        return description
    user_text = _PARAGRAPH.sub(
        lambda match: "" if match[0] in generated.values() else match[0], description
    )
    if user_text.strip():
        updated = description.replace(generated[name], paragraph) if name in generated else ""
        is_valid = updated and len(updated) <= max(max_length, len(description))
        return updated if is_valid else description
    paragraphs = [paragraph, *(text for other, text in generated.items() if other != name)]
    while len("\n\n".join(paragraphs)) > max_length:
        paragraphs.pop()
    return "\n\n".join(paragraphs)


def _compute_checksum(line: str) -> str:
    """Return the first 8 hexadecimal digits of the SHA-256 of `line`."""
    return hashlib.sha256(line.encode()).hexdigest()[:8]


def format_report_line(headline: str, location: ArtifactLocation, url: str) -> str:
    """Return a report's line of Markdown: its headline and a link to its page."""
    qualifiers = [] if location.name == "eval" else [location.name.replace("_", "&#95;")]
    qualifiers += [] if location.step is None else [f"step {location.step}"]
    title = "Open the report" + (f" ({', '.join(qualifiers)})" if qualifiers else "")
    return f"{headline} [{title}]({url})"
