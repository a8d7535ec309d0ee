"""The conditions that a rule can place on one column.

Each has a prior, and a column's priors sum to at most 1. A rule's p-value is divided by its prior,
which corrects for the whole search and lets a simple rule pass with less evidence.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evalreport.results.slices import format_slice_name
from evalreport.schema.batch import SliceColumn
from evalreport.utils.arrays import safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.slices import SliceBinning, format_slice_value, is_month

# Tuned limits on the number of conditions.
_MAX_SET_SIZE = 6
_MAX_EXHAUSTIVE_SETS = 60
_MAX_ORDERED_VALUES = 60


@dataclass(frozen=True)
class ColumnConditions:
    """Every condition on one column, each of which is a set of the column's value codes."""

    name: str
    codes: Array
    """The value code of each row."""
    membership: FloatArray
    """Shape (condition_count, code_count): 1 if the condition includes the code, else 0."""
    log_priors: FloatArray
    format_codes: Callable[[Array], str]
    """Returns the text of a condition from the codes that it includes."""

    def compute_row_mask(self, condition_index: int) -> Array:
        """Return a boolean mask of the rows that satisfy one condition."""
        mask: Array = self.membership[condition_index].astype(bool).take(self.codes)
        return mask

    def describe(self, condition_index: int) -> str:
        """Return one condition as text, such as "age ≥ 80"."""
        return self.format_codes(np.flatnonzero(self.membership[condition_index]))


def build_conditions(
    name: str, column: SliceColumn, binning: SliceBinning, rows: Array | slice, moments: FloatArray
) -> ColumnConditions:
    """Build range conditions for an ordered column, and set conditions for a categorical one.

    `moments` holds the excess loss and the variance of each of `rows`. They determine which sets
    are tried when there are too many to enumerate.
    """
    if column.fine_codes is not None:
        return _build_range_conditions(
            name,
            column.fine_codes[rows],
            len(binning.fine_edges) + 1,
            lambda first, last: _format_bin_range(name, binning, first, last),
        )
    values = column.values
    codes = column.codes[rows]
    present_values = [value for value in values if value is not None]
    are_ordered = all(map(is_month, present_values)) or all(
        type(value) in (int, float) for value in present_values
    )
    if are_ordered and 2 < len(present_values) <= _MAX_ORDERED_VALUES:
        order = binning.sort_values(present_values)
        ranks = np.array([len(order) if value is None else order.index(value) for value in values])
        return _build_range_conditions(
            name,
            ranks.take(codes),
            len(order),
            lambda first, last: _format_value_range(
                name, [format_slice_value(value) for value in order], first, last
            ),
        )
    sums = [sum_by_group(codes, moment, len(values)) for moment in moments[:2]]
    occurring_codes = np.flatnonzero(np.bincount(codes)).tolist()
    worst_first = np.argsort(-safe_divide(sums[0], sums[1] + sums[1].mean() / 10, 0)).tolist()
    sets, priors = _enumerate_value_sets([code for code in worst_first if code in occurring_codes])

    def format_codes(selected_codes: Array) -> str:
        """Format a set of codes as an equality, an inequality or a list of values."""
        excluded_codes = np.setdiff1d(occurring_codes, selected_codes)
        if len(excluded_codes) == 1 < len(selected_codes):
            return f"{name} ≠ {format_slice_value(values[excluded_codes[0]])}"
        names = [
            format_slice_value(value)
            for value in binning.sort_values({values[code] for code in selected_codes})
        ]
        if len(names) == 1:
            return format_slice_name(name, names[0])
        return f"{name} is one of {', '.join(names)}"

    return _build_column_conditions(name, codes, len(values), sets, priors, format_codes)


def _enumerate_value_sets(worst_first: list[int]) -> tuple[list[list[int]], list[float]]:
    """Return the sets of codes to try, and the prior of each.

    If there are too many sets of a size, only those of the worst codes are tried, but the prior
    is still divided among all of them. The priors by size are tuned.
    """
    value_count = len(worst_first)
    prior_by_size = {
        1: 0.7,
        **{size: 0.3 / 2 ** (size - 1) for size in range(2, min(value_count, _MAX_SET_SIZE + 1))},
    }
    sets: list[list[int]] = []
    priors: list[float] = []
    for size, size_prior in prior_by_size.items():
        set_count = math.comb(value_count, size)
        candidate_codes = (
            worst_first
            if set_count <= _MAX_EXHAUSTIVE_SETS or size == 1
            else worst_first[: size + 1]
        )
        new_sets = list(map(list, itertools.combinations(candidate_codes, size)))
        sets += new_sets
        priors += [size_prior / sum(prior_by_size.values()) / set_count] * len(new_sets)
    return sets, priors


def _build_range_conditions(
    name: str, codes: Array, value_count: int, format_range: Callable[[int, int], str]
) -> ColumnConditions:
    """Build every range of the ordered codes, plus the missing value, coded as `value_count`.

    The priors of one-sided ranges, two-sided ranges and the missing value are tuned.
    """
    open_ranges = [(0, last) for last in range(value_count - 1)] + [
        (first, value_count - 1) for first in range(1, value_count)
    ]
    closed_ranges = list(itertools.combinations_with_replacement(range(1, value_count - 1), 2))
    sets = [
        *(list(range(first, last + 1)) for first, last in open_ranges + closed_ranges),
        [value_count],
    ]
    priors = (
        [0.72 / max(len(open_ranges), 1)] * len(open_ranges)
        + [0.25 / max(len(closed_ranges), 1)] * len(closed_ranges)
        + [0.03]
    )

    def format_range_codes(selected_codes: Array) -> str:
        """Format a range of codes, or the missing value."""
        return (
            f"{name} is missing"
            if selected_codes[0] == value_count
            else format_range(selected_codes[0], selected_codes[-1])
        )

    return _build_column_conditions(name, codes, value_count + 1, sets, priors, format_range_codes)


def _build_column_conditions(
    name: str,
    codes: Array,
    size: int,
    sets: list[list[int]],
    priors: list[float],
    format_codes: Callable[[Array], str],
) -> ColumnConditions:
    """Convert sets of codes below `size`, with their priors, to `ColumnConditions`."""
    membership = np.zeros((len(sets), size))
    for row, selected_codes in zip(membership, sets, strict=True):
        row[selected_codes] = 1
    return ColumnConditions(name, codes.astype(np.uint16), membership, np.log(priors), format_codes)


def _format_bin_range(name: str, binning: SliceBinning, first: int, last: int) -> str:
    """Format the inclusive range of fine bins from `first` to `last` as an inequality."""
    edges = [f"{edge:.15g}" for edge in binning.fine_edges]
    if last == len(edges):
        return f"{name} ≥ {edges[first - 1]}"
    lower_bound = f"{edges[first - 1]} ≤ " if first else ""
    return f"{lower_bound}{name} < {edges[last]}"


def _format_value_range(name: str, values: list[str], first: int, last: int) -> str:
    """Format the inclusive range from `values[first]` to `values[last]` as an inequality."""
    if first == last:
        return f"{name} = {values[first]}"
    if last == len(values) - 1:
        return f"{name} ≥ {values[first]}"
    lower_bound = f"{values[first]} ≤ " if first else ""
    return f"{lower_bound}{name} ≤ {values[last]}"
