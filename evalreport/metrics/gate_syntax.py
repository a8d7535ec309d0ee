"""Parses a gate, such as "accuracy >= baseline - 0.01"."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from evalreport.metrics.catalog import MetricCatalog
from evalreport.utils.errors import InputError, mark_argument

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_GATE = re.compile(
    rf"""(?P<subject>.*?)\s*(?P<operator><=|>=|<|>)\s*
    (?:(?P<baseline>baseline(?:\s*\*\s*(?P<factor>{_NUMBER}))?
        |(?P<leading_factor>{_NUMBER})\s*\*\s*baseline)\s*(?P<offset>[+-]\s*{_NUMBER})?
    |(?P<number>[+-]?{_NUMBER}))""",
    re.VERBOSE | re.DOTALL,
)
_INTERVAL_BOUND = re.compile(r"(?P<end>low|high)\(\s*(?P<inner>.*?)\s*\)", re.DOTALL)
_SUBJECT = re.compile(
    r"""(?:(?:metrics\.)?`(?P<backquoted>[^`]*)`  # The quoting of MLflow's search syntax.
    |(?P<key>[\w.-]+(?:/[^<>="]*?[^<>="\s]|/(?="))??)(?P<quoted>(?<=/)"(?:[^"\\]|\\.)*")?)
    (?:\[\s*(?P<column>[^=\]]+?)\s*(?:=\s*(?P<value>.*?)\s*)?\])?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Gate:
    """A parsed condition on a metric, from the `require` option."""

    text: str
    key: str
    operator: str
    number: float
    """The limit, or its offset from the baseline's value."""
    is_relative: bool
    interval_bound: str | None = None
    """The interval bound that is tested in place of the value: "low", "high" or None."""
    slice_column: str | None = None
    """The slice column in whose slices the gate must pass."""
    slice_value: str | None = None
    """The value that selects one slice of `column`, or None for all of its slices."""
    factor: float = 1.0
    """The multiplier in "baseline * 1.05"."""

    def compute_limit(self, baseline_value: float) -> float:
        """Return the limit of a relative gate: baseline + (`factor` - 1) |baseline| + `number`.

        A `factor` above 1 raises the limit even where `baseline_value` is negative.
        """
        return baseline_value + (self.factor - 1) * abs(baseline_value) + self.number


def get_slice_columns(gates: Iterable[Gate]) -> frozenset[str]:
    """Return the slice columns that `gates` name."""
    return frozenset(gate.slice_column for gate in gates if gate.slice_column is not None)


def parse_gate(text: object, catalog: MetricCatalog) -> Gate:
    """Parse `text` into a gate, or raise `InputError`.

    `catalog` serves to strip a run's prefix from the key. The key itself is not validated. A gate
    relative to the baseline cannot have both a slice and low() or high().
    """
    try:
        gate = _match_gate(text.strip() if isinstance(text, str) else "", catalog)
    except ValueError:
        raise InputError(
            f"{mark_argument('require')} holds {text!r}, which is not a gate. Write a key, one of "
            "< <= > >=, and a number or baseline, such as 'f1_macro >= 0.8', "
            "'low(accuracy) >= baseline - 0.01', 'log_loss <= baseline * 1.05', "
            """'recall[sex=F] >= 0.8' or 'recall_by_class/">50K" >= 0.9'."""
        ) from None
    if gate.interval_bound and gate.slice_column and gate.is_relative:
        raise InputError(
            f"The gate {text!r} needs the interval of a slice's difference from the baseline, "
            f"which is not available. Remove {gate.interval_bound}(), or give a number."
        )
    return gate


def _match_gate(text: str, catalog: MetricCatalog) -> Gate:
    """Return the gate that `text` specifies, or raise `ValueError` if its syntax is invalid."""
    comparison = _GATE.fullmatch(text)
    if comparison is None:
        raise ValueError(text)
    bound = _INTERVAL_BOUND.fullmatch(comparison["subject"])
    subject = _SUBJECT.fullmatch(bound["inner"] if bound else comparison["subject"])
    if subject is None:
        raise ValueError(text)
    key = catalog.strip_prefix(subject["backquoted"] or subject["key"] or "")
    key += json.loads(subject["quoted"] or '""', strict=False)
    number_text = comparison["number"] or comparison["offset"] or "0"
    number = float("".join(number_text.split()))  # An offset may have a space after its sign.
    factor = float(comparison["factor"] or comparison["leading_factor"] or 1)
    if not math.isfinite(number) or not math.isfinite(factor):
        raise ValueError(text)
    return Gate(
        text=text,
        key=key,
        operator=comparison["operator"],
        number=number,
        is_relative=bool(comparison["baseline"]),
        interval_bound=bound["end"] if bound else None,
        slice_column=subject["column"],
        slice_value=subject["value"] and subject["value"].strip("\"'"),
        factor=factor,
    )
