"""The command's flags that control how a file is read."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Flags:
    """An empty column name, as in `--scores ''`, means that no column has that role."""

    label: str | None = None
    prediction: str | None = None
    scores: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    """The column name for each option of `ROW_COLUMNS` whose flag was passed."""
    slices: tuple[str, ...] = ()
    sensitive_features: tuple[str, ...] = ()
    example: str | None = None
    count: str | None = None
    truth: Path | None = None
    matrix: bool = False
    sheet: str | None = None
    encoding: str = "utf-8"
    exact: bool = False
    is_baseline: bool = False
    """If true, flags that name a missing column are ignored: they describe the candidate."""
    score_kind: str | None = None
    threshold: float | None = None
    """If set, predictions are derived from the scores, and no prediction column is detected."""
