"""What the author of a report tells its reviewers, and the date of a result."""

from dataclasses import dataclass, field
from datetime import datetime, timezone


@dataclass(frozen=True)
class ReviewDetails:
    """The options that describe a report and affect none of its numbers."""

    notes: str | None = None
    """Markdown source, which is not sanitized until it is rendered."""
    metadata: dict[str, str] = field(default_factory=dict)
    dataset_name: str | None = None


def get_current_date() -> str:
    """Return the date in UTC, as YYYY-MM-DD."""
    return datetime.now(timezone.utc).date().isoformat()
