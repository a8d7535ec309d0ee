"""The rules that every task with classes shares, and the evaluation of a task's rules."""

from collections.abc import Iterable

from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.findings import (
    baseline,
    class_recall,
    labels,
    performance,
    sampling,
    scores,
    slices,
    thresholds,
)
from evalreport.results.verdict import Finding

COMMON_CLASS_RULES = (
    *baseline.COMMON_RULES,
    *class_recall.COMMON_RULES,
    *labels.COMMON_RULES,
    *performance.COMMON_RULES,
    *sampling.COMMON_RULES,
    *scores.COMMON_RULES,
    *slices.COMMON_RULES,
    *thresholds.COMMON_RULES,
)


def collect_findings(rules: Iterable[FindingRule], context: FindingContext) -> tuple[Finding, ...]:
    """Run `rules`, and return the findings that no other finding suppresses, warnings first.

    Each code is reported once. Without predictions, rules with `needs_predictions` are skipped.
    """
    has_predictions = context.results.schema.has_predictions
    applicable_rules = [rule for rule in rules if has_predictions or not rule.needs_predictions]
    applicable_rules.sort(key=lambda rule: (rule.severity != "warning", rule.rank))
    matches: dict[str, tuple[FindingRule, str]] = {}
    for rule in applicable_rules:
        if rule.code not in matches and (message := rule.check(context)):
            matches[rule.code] = rule, message
    return tuple(
        Finding(rule.code, message, rule.severity)
        for rule, message in matches.values()
        if matches.keys().isdisjoint(rule.suppressed_by)
    )
