"""Findings about slices, weak spots and date columns."""

from typing import NamedTuple

from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.results.report import Results
from evalreport.results.slices import CHANGE_METRIC_KEY, SpotKind, WeakSlice, WeakSpot
from evalreport.utils import formatting

_MAX_CONDITION_LENGTH = 120


class _WeakSubset(NamedTuple):
    """A weak spot or a weak slice, with the text of its condition."""

    condition: str
    result: WeakSpot | WeakSlice


def check_weak_slices(context: FindingContext) -> str | None:
    """Report the systematic errors or, where those cannot be tested, the high errors."""
    results = context.results
    kind: SpotKind = "systematic" if _has_systematic_tests(results) else "high_error"
    subsets = _list_weak_subsets(results, kind)
    if not subsets:
        return None
    return _describe_subsets(
        subsets, context, " Check the labels there, or add features or training data for it."
    )


def check_hard_slices(context: FindingContext) -> str | None:
    """Report the high errors that are not systematic, which the best possible model has too.

    Return None if no systematic tests ran, since `check_weak_slices` then reports them.
    """
    results = context.results
    subsets = _list_weak_subsets(results, "high_error") if _has_systematic_tests(results) else []
    if not subsets:
        return None
    return _describe_subsets(
        subsets, context, " The best possible model also has subsets that are harder to predict."
    )


def check_dependent_rows(context: FindingContext) -> str | None:
    """Report losses that are correlated within or between the days of a date column."""
    weak_spots = context.results.weak_spots
    if weak_spots is None or (correlation := weak_spots.day_correlation) is None:
        return None
    extent, remedy = "within", "the day"
    if correlation.spans_days:
        extent, remedy = "between", "a period longer than the correlation, such as the month"
    return (
        f"Losses are correlated {extent} the days of {formatting.format_quoted(correlation.column)}"
        f" (design effect {correlation.design_effect:.1f}), so the confidence intervals are too "
        f"narrow and the tests, also of slices, find too much. Set groups= to {remedy}."
    )


def _has_systematic_tests(results: Results) -> bool:
    """Return whether the slices or the search were tested for systematic errors."""
    return any(part and part.has_systematic_tests for part in (results.slices, results.weak_spots))


def _describe_subsets(subsets: list[_WeakSubset], context: FindingContext, remark: str = "") -> str:
    """Describe the first of `subsets`, append `remark`, and count the others."""
    (condition, result), *others = subsets
    comparison = f"against {context.format_number(result.complement_value)} elsewhere"
    if result.expected_value is not None:
        expected = context.format_number(result.expected_value)
        comparison = f"but its scores imply {expected} even after an overall recalibration"
    message = (
        f"Where {formatting.truncate(condition, _MAX_CONDITION_LENGTH)}, {result.metric_title} is "
        f"{context.format_number(result.value)}, {comparison}.{remark}"
    )
    if others:
        message += f" The report lists {formatting.format_quantity(len(others), 'more subset')}."
    return message


def _list_weak_subsets(results: Results, kind: SpotKind) -> list[_WeakSubset]:
    """List the spots of one kind, which are more specific, then the slices of other columns.

    Spots without `is_finding`, and those of the change from the baseline, are omitted.
    """
    slices = results.slices
    weak_slices = {slices.format_name(weak.index): weak for weak in slices.weak} if slices else {}
    spots = [
        spot
        for spot in (results.weak_spots.spots if results.weak_spots else ())
        if spot.is_finding and spot.metric != CHANGE_METRIC_KEY
    ]
    # A spot that equals a weak slice is reported as the slice, as in a stream that keeps no rows.
    subsets = [
        _WeakSubset(spot.rule, weak)
        if (weak := weak_slices.get(spot.rule)) and weak.kind == kind
        else _WeakSubset(spot.rule, spot)
        for spot in spots
        if spot.kind == kind
    ]
    if slices is not None:
        # A spot also shows in the slices of its columns, and a systematic one as high error too.
        covered_columns = {
            column
            for spot in spots
            if spot.kind in (kind, "systematic")
            and (spot.kind != kind or spot.rule not in weak_slices)
            for column in spot.columns
        }
        listed_conditions = {subset.condition for subset in subsets}
        subsets += [
            _WeakSubset(name, weak)
            for name, weak in weak_slices.items()
            if weak.kind == kind
            and slices.columns[weak.index] not in covered_columns
            and name not in listed_conditions
        ]
    return subsets


COMMON_RULES = (
    FindingRule("dependent_rows", check_dependent_rows, rank=115, needs_predictions=False),
    FindingRule("weak_slice", check_weak_slices, rank=130, needs_predictions=False),
    FindingRule(
        "hard_slice", check_hard_slices, rank=131, needs_predictions=False, severity="info"
    ),
)
