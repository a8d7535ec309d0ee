"""The headline, findings, gate results and verdict of a report."""

from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["warning", "info"]


@dataclass(frozen=True)
class Finding:
    """A condition that a finding rule detected, with the rule's documented code."""

    code: str
    message: str
    severity: Severity = "warning"
    """"warning" is evidence of a fault in the model, the data or the call. "info" is also true
    of sound models."""


@dataclass(frozen=True)
class GateResult:
    """The outcome of one gate of the `require` option."""

    gate: str
    value: float | None
    limit: float | None
    passed: bool
    is_uncertain: bool
    """Whether the outcome is within sampling error."""
    reason: str
    key: str | None = None
    """Format version 1 did not store it."""


@dataclass(frozen=True)
class OutcomeCost:
    """The weighted count and the total cost of one outcome, such as "false positive"."""

    outcome: str
    count: float
    total: float


@dataclass(frozen=True)
class Headline:
    """The metrics that lead the report, with their reference values."""

    keys: tuple[str, ...]
    """The primary metric comes first."""
    constant_predictor_values: dict[str, float]
    """Each metric's value for its best constant predictor."""
    constant_class_index: int | None = None
    """Format versions 1 and 2 have one constant predictor. This is its class, if it has one."""
    primary_is_explicit: bool = False
    chance_levels: dict[str, float] = field(default_factory=dict)
    """The best expected value by chance of each skill metric, most suitable metric first."""
    requested_keys: tuple[str, ...] = ()
    """The keys that the call named, which are logged even if they are one class's."""
    constant_rules: dict[str, str] = field(default_factory=dict)
    """What each headline metric's best constant predictor outputs."""
    outcome_costs: tuple[OutcomeCost, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """The report's overall conclusion, with its supporting statements."""

    tone: str
    """"good", "bad" or "unclear"."""
    summary: str
    details: tuple[str, ...]
