"""The verdict against the baseline."""

import math
from collections.abc import Sequence

from evalreport.results.comparison import (
    DECISIONS_ASPECT,
    DEFAULT_MARGIN_FRACTION,
    POWER,
    Aspect,
    Comparison,
    Degradation,
    MetricChange,
)
from evalreport.results.report import Results
from evalreport.results.verdict import Verdict
from evalreport.utils import formatting
from evalreport.utils.arrays import ALPHA

_TONE_AND_SUMMARY_BY_OUTCOME = {
    "better": ("good", "Better than the baseline"),
    "worse": ("bad", "Worse than the baseline"),
    "equivalent": ("good", "Equivalent to the baseline"),
    "mixed": ("unclear", "Mixed results against the baseline"),
    "unclear": ("unclear", "Inconclusive against the baseline"),
}
_MAX_DIGITS = 8
_MIN_HEADLINE_DEGRADATION = 0.05
"""Tuned: the smallest loss in one class or slice that the summary mentions."""
IMPLIED_GATE = "same test set, and not worse than the baseline (implied)"
"""The text of the gate that a baseline implies where `require` is empty."""


def get_metric_change(key: str, results: Results) -> MetricChange | None:
    """Return the change in the metric `key` from the baseline, or None if it was not compared."""
    changes = results.comparison.changes if results.comparison else {}
    if key not in changes:
        key = results.metric_values.catalog.to_portable_key(key, results.schema)
    return changes.get(key)


def get_comparison_outcome(results: Results) -> str | None:
    """Return "better", "worse", "mixed", "equivalent" or "unclear", or None with no baseline.

    The aspects decide, or the primary metric if it is explicit or has an equivalence margin. The
    outcome is "unclear" if the class shares differ and the deciding metrics depend on them.
    """
    comparison = results.comparison
    if comparison is None:
        return None
    if comparison.class_share_difference and not comparison.has_share_independent_verdict:
        return "unclear"
    if not _get_deciding_aspects(results):
        change = get_metric_change(results.primary_metric, results)
        return change.verdict if change else "unclear"
    verdicts = {aspect.verdict for aspect in comparison.aspects}
    if verdicts == {"equivalent"}:
        return "equivalent"
    significant_verdicts = verdicts & {"better", "worse"}
    if len(significant_verdicts) > 1:
        return "mixed"
    return significant_verdicts.pop() if significant_verdicts else "unclear"


def _get_deciding_aspects(results: Results) -> tuple[Aspect, ...]:
    """Return the aspects that decide the verdict, or none if the primary metric does.

    Reports of format version 1 have no aspects, and were judged by their primary metric. It also
    decides if the user chose it or set an equivalence margin.
    """
    comparison = results.comparison
    if comparison is None or comparison.equivalence_margin is not None:
        return ()
    return () if results.headline.primary_is_explicit else comparison.aspects


def get_deciding_keys(results: Results) -> list[str]:
    """Return the keys of the metrics that decide the verdict, with those that got worse first.

    Of the deciding aspects, only the "worse" and "better" ones are returned, or else the first.
    Without deciding aspects, the only key is the primary metric's.
    """
    aspects = _get_deciding_aspects(results)
    if not aspects:
        return [results.primary_metric]
    keys = [aspect.key for aspect in _select_aspects(aspects, "worse", "better")]
    return keys or [aspects[0].key]


def uses_decision_metrics(results: Results) -> bool:
    """Return whether changes in the metrics of thresholded predictions should be reported.

    They should not if they only show the effect of a default threshold on the candidate. Return
    False without a baseline.
    """
    comparison = results.comparison
    return comparison is not None and (
        comparison.includes_decisions or not results.schema.has_default_threshold
    )


def get_relevant_degradations(results: Results, min_loss: float) -> list[Degradation]:
    """Return the degraded slices, then the degraded classes, that lost at least `min_loss`.

    For a primary metric that is a loss, `min_loss` is relative to the baseline's overall value.
    Classes are left out if a default threshold may explain them, or if costs price their errors.
    """
    comparison = results.comparison
    if comparison is None:
        return []
    key = results.primary_metric
    change = get_metric_change(key, results)
    is_loss = not results.metric_values.catalog.get_description(key).higher_is_better
    min_slice_loss = min_loss * abs(change.baseline) if change and is_loss else min_loss
    degradations = [
        item for item in comparison.degraded_slices if abs(item.difference) >= min_slice_loss
    ]
    is_priced = key == "cost" and change is not None and change.verdict != "worse"
    if uses_decision_metrics(results) and not is_priced:
        degradations += [
            item for item in comparison.degraded_classes if abs(item.difference) >= min_loss
        ]
    return degradations


def downgrade_tone(tone: str) -> str:
    """Return "unclear" in place of "good", and any other tone unchanged."""
    return "unclear" if tone == "good" else tone


def _select_aspects(aspects: tuple[Aspect, ...], *verdicts: str) -> list[Aspect]:
    """Return the aspects that have one of `verdicts`, in the order of `verdicts`."""
    return [aspect for verdict in verdicts for aspect in aspects if aspect.verdict == verdict]


def summarize_comparison(results: Results, comparison: Comparison) -> Verdict:
    """Return the verdict against the baseline alone, without the gates."""
    outcome = get_comparison_outcome(results) or "unclear"
    tone, summary = _TONE_AND_SUMMARY_BY_OUTCOME[outcome]
    aspects = comparison.aspects
    keys = get_deciding_keys(results)
    is_decided_by_aspects = bool(_get_deciding_aspects(results))
    if is_decided_by_aspects:
        if outcome == "mixed":
            significant_aspects = _select_aspects(aspects, "better", "worse")
            summary += f": {_describe_aspects(significant_aspects, results)}"
    elif conflicts := _find_conflicting_aspects(aspects, outcome, results.primary_metric):
        keys += [aspect.key for aspect in conflicts]
        summary += f", but {_describe_aspects(conflicts, results)}"
        tone = downgrade_tone(tone)
    if outcome != "worse" and (degraded_names := _list_large_degradations(results)):
        tone = "unclear"
        conjunction = "and" if ", but " in summary else "but"
        summary += f", {conjunction} worse on {degraded_names}"

    details = [_describe_change(key, results) for key in keys[:3]]
    details += _describe_sensitivity(results, comparison, outcome)
    if is_decided_by_aspects:
        correction = ", corrected for multiple comparisons" if len(aspects) > 1 else ""
        titles = _list_metric_titles(aspects, results)
        details.append(f"Better or worse than the baseline is decided by {titles}{correction}.")
    if comparison.class_share_difference:
        details.append(comparison.class_share_difference)
        if comparison.has_share_independent_verdict:
            details.append(
                "The verdict uses only metrics that do not depend on the class distribution."
            )
        else:
            title = results.get_metric_title(keys[0])
            details.append(
                f"{title} depends on the class distribution, so it cannot decide the verdict."
            )
    if comparison.unpaired_reason:
        details.append(f"The comparison is unpaired, because {comparison.unpaired_reason}.")
    if comparison.test_set_warning:
        details.append(comparison.test_set_warning)
    return Verdict(tone, summary, tuple(details))


def _describe_sensitivity(results: Results, comparison: Comparison, outcome: str) -> list[str]:
    """Return sentences on the equivalence margin and, if "unclear", the detectable difference."""
    sentences = []
    if comparison.equivalence_margin is not None:
        sentences.append(f"The equivalence margin is ±{comparison.equivalence_margin:g}.")
    elif outcome == "equivalent" or any(
        change and change.verdict == "unclear" and _is_significant(change)
        for change in (get_metric_change(key, results) for key in get_deciding_keys(results))
    ):
        sentences.append(
            f"The equivalence margin is the default, {DEFAULT_MARGIN_FRACTION:.1%} of the "
            "gap between the baseline's value and a perfect one."
        )
    if outcome == "unclear" and (difference := comparison.detectable_difference):
        title = formatting.to_sentence_case(results.get_metric_title(results.primary_metric))
        text = formatting.format_number(difference, _choose_digits(difference, results))
        sentences.append(f"The minimum detectable change in {title} is {text} ({POWER:.0%} power).")
    return sentences


def _is_significant(change: MetricChange) -> bool:
    """Return whether `change` is statistically significant, whatever its size."""
    return change.p_value is not None and change.p_value < ALPHA


def _choose_digits(magnitude: float, results: Results) -> int:
    """Return the report's decimal places, or as many as show two digits of a tiny `magnitude`."""
    if not 0 < magnitude < 10**-results.digits:
        return results.digits
    return min(1 - math.floor(math.log10(magnitude)), _MAX_DIGITS)


def _find_conflicting_aspects(
    aspects: tuple[Aspect, ...], outcome: str, primary_key: str
) -> list[Aspect]:
    """Return the significant aspects that disagree with the `outcome` of the primary metric.

    The decisions aspect is ignored if `primary_key` is "cost".
    """
    other_verdicts = [verdict for verdict in ("worse", "better") if verdict != outcome]
    # Costs define what a good decision is, so accuracy cannot contradict them.
    ignored_name = DECISIONS_ASPECT if primary_key == "cost" else None
    return [
        aspect
        for aspect in _select_aspects(aspects, *other_verdicts)
        if aspect.key != primary_key and aspect.name != ignored_name
    ]


def _describe_aspects(aspects: list[Aspect], results: Results) -> str:
    """Return a phrase such as "better in accuracy; worse in ROC AUC and Brier score"."""
    aspects_by_verdict: dict[str, list[Aspect]] = {}
    for aspect in aspects:
        aspects_by_verdict.setdefault(aspect.verdict, []).append(aspect)
    return "; ".join(
        f"{verdict} in {_list_metric_titles(group, results)}"
        for verdict, group in aspects_by_verdict.items()
    )


def _list_metric_titles(aspects: Sequence[Aspect], results: Results) -> str:
    """List the titles of the metrics that `aspects` test, as written within a sentence."""
    return formatting.join_items(
        [formatting.to_sentence_case(results.get_metric_title(aspect.key)) for aspect in aspects]
    )


def _list_large_degradations(results: Results) -> str:
    """List the classes and slices that lost at least `_MIN_HEADLINE_DEGRADATION`, or return ""."""
    names = [
        formatting.format_quoted(formatting.truncate(degradation.name, 60))
        for degradation in get_relevant_degradations(results, _MIN_HEADLINE_DEGRADATION)
    ]
    return formatting.join_items(names, 2)


def _describe_change(key: str, results: Results) -> str:
    """Return a sentence with the change in the metric `key` and its confidence interval."""
    title = results.get_metric_title(key)
    change = get_metric_change(key, results)
    if change is None:
        return f"{title} is not defined in the same way for both models."
    digits = _choose_digits(max(abs(change.low or 0), abs(change.high or 0)), results)
    if change.low is None or change.high is None:
        difference = formatting.format_number(change.difference, digits, signed=True)
        return f"{title} changed by {difference}, with no significance test available."
    difference, interval = formatting.format_estimate(
        change.difference, change.low, change.high, digits, signed=True
    )
    return f"{title} changed by {difference} (95% interval {interval})."
