"""Findings about the comparison with a baseline."""

from evalreport.comparison.verdict import get_relevant_degradations
from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.utils import formatting

MIN_DEGRADATION = 0.01
"""The smallest significant decrease from the baseline that a finding reports (tuned)."""


def check_degradations(context: FindingContext) -> str | None:
    """Report the rules, slices and classes that are significantly worse than in the baseline.

    Only those from `get_relevant_degradations` with `MIN_DEGRADATION` count.
    """
    descriptions = [
        f"{formatting.format_quoted(formatting.truncate(degradation.name, 120))} "
        f"({degradation.metric_title} "
        f"{context.format_number(degradation.difference, signed=True)})"
        for degradation in get_relevant_degradations(context.results, MIN_DEGRADATION)
    ]
    if not descriptions:
        return None
    return f"Significantly worse than in the baseline: {formatting.join_items(descriptions, 2)}."


COMMON_RULES = (FindingRule("regressions", check_degradations, rank=120),)
