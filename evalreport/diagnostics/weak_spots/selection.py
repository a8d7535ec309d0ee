"""Selects distinct spots greedily: it takes out each spot's rows, and searches again."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evalreport.diagnostics.search_targets import SearchTarget
from evalreport.diagnostics.weak_spots.conditions import build_conditions
from evalreport.diagnostics.weak_spots.search import Rule, search_rules
from evalreport.results.slices import WeakSpot
from evalreport.schema.batch import SliceColumn
from evalreport.utils.types import Array
from evalreport.validation.slices import SliceBinning

_ALPHA = 0.08
"""Tuned: the rules overlap so much that their union bound is about three times too strict."""
_MAX_SPOTS = 4
_MAX_SEARCHES = 8


class SpotMatch(NamedTuple):
    """A spot, with the indices of its rows in the record."""

    spot: WeakSpot
    rows: Array


class _Candidate(NamedTuple):
    """A significant rule of one target."""

    target: SearchTarget
    rule: Rule
    log_p: float


def select_spots(
    targets: list[SearchTarget],
    columns: Mapping[str, SliceColumn],
    binnings: Mapping[str, SliceBinning],
    row_count: int,
    earlier_matches: Sequence[SpotMatch] = (),
) -> list[SpotMatch]:
    """Return the spots of `targets`, which share one significance level, in the order found.

    The rows of `earlier_matches` are left out of the search. There are at most `_MAX_SPOTS`, and a
    spot that only widens an earlier one is omitted.
    """
    matches: list[SpotMatch] = []
    is_remaining = mask_rows_outside(earlier_matches, row_count)
    alpha = _ALPHA / max(len(targets), 1)
    for _ in range(_MAX_SEARCHES):
        candidates: list[_Candidate] = []
        promising_targets = []
        for target in targets:
            if rules := _search_target(target, columns, binnings, is_remaining, alpha):
                promising_targets.append(target)
                candidates += [
                    _Candidate(target, rule, log_p)
                    for rule, log_p in rules
                    if log_p < math.log(alpha)
                ]
        targets = promising_targets
        candidates.sort(key=lambda candidate: candidate.log_p)
        match = _select_best_match(candidates, row_count, alpha)
        if match is None:
            break
        if not any(_extends_boundary(match, earlier) for earlier in (*earlier_matches, *matches)):
            matches.append(match)
        is_remaining[match.rows] = False
        if len(matches) == _MAX_SPOTS:
            break
    return matches


def mask_rows_outside(matches: Sequence[SpotMatch], row_count: int) -> Array:
    """Return a mask of the rows that are in none of `matches`."""
    mask = np.ones(row_count, dtype=bool)
    for match in matches:
        mask[match.rows] = False
    return mask


def _search_target(
    target: SearchTarget,
    columns: Mapping[str, SliceColumn],
    binnings: Mapping[str, SliceBinning],
    is_remaining: Array,
    alpha: float,
) -> list[tuple[Rule, float]]:
    """Return the result of `search_rules` on the remaining rows of one target."""
    mask = is_remaining[target.rows]
    if not columns or not mask.any():
        return []
    losses = target.losses.restrict_to_rows(mask)
    conditions = [
        build_conditions(name, column, binnings[name], target.rows, losses.moments)
        for name, column in columns.items()
    ]
    return search_rules(conditions, losses, mask, alpha)


def _select_best_match(
    candidates: list[_Candidate], row_count: int, alpha: float
) -> SpotMatch | None:
    """Return the first of `candidates` whose `compute_contrast` is not None, or else None.

    If it only mirrors the bias of another candidate on the same columns, return that one.
    """

    def iterate_matches() -> Iterator[tuple[SpotMatch, bool]]:
        """Yield each candidate that has a contrast, and whether it is the reference."""
        for target, rule, log_p in candidates:
            subset = rule.find_rows()
            if (contrast := target.compute_contrast(subset)) is None:
                continue
            spot = WeakSpot(
                rule.describe(),
                rule.column_names,
                len(subset),
                target.metric_key,
                target.metric_title,
                contrast.value,
                contrast.complement_value,
                log_p < math.log(alpha / 2),
                target.kind,
                contrast.expected_value,
            )
            rows = np.arange(row_count)[target.rows][subset]
            yield SpotMatch(spot, rows), target.is_reference(subset)

    matches = iterate_matches()
    best, is_reference = next(matches, (None, False))
    if best is None or not is_reference:
        return best
    opposite_matches = (
        match
        for match, is_also_reference in matches
        if not is_also_reference
        and match.spot.columns == best.spot.columns
        and not _count_shared_rows(match, best)
    )
    return next(opposite_matches, best)


def _extends_boundary(match: SpotMatch, earlier: SpotMatch) -> bool:
    """Return whether `match` is the spot `earlier` with a wider boundary.

    With equal columns, one shared row suffices. With only some columns in common, more than half of
    the rows of `match` must be shared.
    """
    columns, earlier_columns = set(match.spot.columns), set(earlier.spot.columns)
    if columns.isdisjoint(earlier_columns):
        return False
    shared_count = _count_shared_rows(match, earlier)
    return shared_count > (0 if columns == earlier_columns else len(match.rows) / 2)


def _count_shared_rows(first: SpotMatch, second: SpotMatch) -> int:
    """Return the number of rows that are in both spots."""
    return len(np.intersect1d(first.rows, second.rows, assume_unique=True))
