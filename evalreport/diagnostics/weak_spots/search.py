"""Finds the rules of one or two conditions whose rows have a significant excess loss."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evalreport.diagnostics.weak_spots.conditions import ColumnConditions
from evalreport.uncertainty.excess_loss import ExcessLosses
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array, FloatArray

# All of these constants are tuned.
_SINGLE_CONDITION_PRIOR = 0.25
"""The total prior of the rules with one condition. The rules with two share the remainder."""
_MAX_TESTED_RULES = 120
_SCREENING_MARGIN = 4.5
"""How far below -log(alpha) a rule's screening score may be for the rule to be tested."""
_MIN_ROWS = 10
_PAIR_BUDGET = 6e7
"""The limit on column pairs × rows, above which only the best-scoring columns are paired."""
_PAIRED_COLUMN_RANGE = (12, 50)


class Rule(NamedTuple):
    """A conjunction of conditions on different columns."""

    conditions: tuple[tuple[ColumnConditions, int], ...]
    """Each column with the index of its condition."""
    log_prior: float
    screening_score: float
    """An approximation of -log(p-value) + `log_prior`."""

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names of the columns that the rule restricts."""
        return tuple(column.name for column, _ in self.conditions)

    def find_rows(self) -> Array:
        """Return the indices of the rows that satisfy every condition."""
        masks = [column.compute_row_mask(index) for column, index in self.conditions]
        return np.flatnonzero(np.logical_and.reduce(masks))

    def describe(self) -> str:
        """Return the rule as text, such as "channel = web and age ≥ 80"."""
        return " and ".join(column.describe(index) for column, index in self.conditions)


def count_paired_columns(column_count: int, row_count: int) -> int:
    """Return how many columns are searched in pairs.

    The count follows from `_PAIR_BUDGET`, clipped to `_PAIRED_COLUMN_RANGE` and `column_count`.
    """
    affordable_count = math.sqrt(2 * _PAIR_BUDGET / row_count)
    return min(column_count, int(np.clip(affordable_count, *_PAIRED_COLUMN_RANGE)))


def search_rules(
    columns: list[ColumnConditions], losses: ExcessLosses, is_remaining: Array, alpha: float
) -> list[tuple[Rule, float]]:
    """Return the rules that may be significant at level `alpha`, each with log(p-value / prior).

    Dividing by the prior is a weighted Bonferroni correction. `losses` must be restricted to the
    mask `is_remaining`. At most `_MAX_TESTED_RULES` are tested, and a rule needs `_MIN_ROWS`
    remaining rows both inside and outside it.
    """
    rules = [
        rule
        for rule in _screen_rules(columns, losses)
        if rule.screening_score > -math.log(alpha) - _SCREENING_MARGIN
    ]
    rules.sort(key=lambda rule: -rule.screening_score)
    remaining_count = np.count_nonzero(is_remaining)
    tested_rules = []
    for rule in rules[:_MAX_TESTED_RULES]:
        rows = rule.find_rows()
        rows = np.compress(is_remaining.take(rows), rows)
        if _MIN_ROWS <= len(rows) <= remaining_count - _MIN_ROWS:
            tested_rules.append((rule, _compute_adjusted_log_p(rule, rows, losses)))
    return tested_rules


def _compute_adjusted_log_p(rule: Rule, rows: Array, losses: ExcessLosses) -> float:
    """Return log(p-value / prior) of the excess loss at the indices `rows`."""
    moment_sums = losses.moments.take(rows, axis=1).sum(axis=1)
    p_value = float(losses.compute_p_values(moment_sums, losses.compute_design_effect(rows)))
    # P-values that underflow are ordered by the screening score, below log(1e-300).
    if p_value <= 1e-300:
        return -690 - rule.screening_score
    return math.log(p_value) - rule.log_prior


def _screen_rules(columns: list[ColumnConditions], losses: ExcessLosses) -> Iterator[Rule]:
    """Yield the best rule of each column and each column pair, by a fast bound on its p-value.

    References
    ----------
    Bennett (1962). Probability inequalities for the sum of independent random variables.
    Journal of the American Statistical Association 57(297).
    """
    excess, variance, third_moment = losses.moments
    total_variance = float(variance.sum())
    if not total_variance:
        return
    term_bound = max(
        float(third_moment.sum()) / total_variance, 0.02 * math.sqrt(total_variance / len(excess))
    )

    def compute_bennett_exponent(excess_sums: FloatArray, variances: FloatArray) -> FloatArray:
        """Return v / b² × h(b × excess / v), with h(u) = (1 + u) log(1 + u) - u, b = term_bound."""
        variances = np.maximum(variances * (1 - variances / total_variance), 1e-9 * total_variance)
        scaled = np.maximum(excess_sums, 0) * term_bound / variances
        exponent: FloatArray = (
            variances / term_bound**2 * ((1 + scaled) * np.log1p(scaled) - scaled)
        )
        return exponent

    single_rules = []
    for column in columns:
        sums = (
            column.membership @ sum_by_group(column.codes, moment, column.membership.shape[1])
            for moment in (excess, variance)
        )
        log_priors = column.log_priors + math.log(_SINGLE_CONDITION_PRIOR / len(columns))
        scores = compute_bennett_exponent(*sums) + log_priors
        best_index = int(scores.argmax())
        single_rules.append(
            Rule(((column, best_index),), log_priors[best_index], scores[best_index])
        )
    yield from single_rules

    best_first = np.argsort([-rule.screening_score for rule in single_rules])
    paired_indices = sorted(best_first[: count_paired_columns(len(columns), len(excess))])
    # The prior is divided among all pairs, including those that are not searched.
    pair_log_prior = math.log((1 - _SINGLE_CONDITION_PRIOR) / max(math.comb(len(columns), 2), 1))
    # The variance is the imaginary part, so that one pass sums both moments.
    packed_moments = excess + 1j * variance
    for first, second in itertools.combinations((columns[index] for index in paired_indices), 2):
        shape = first.membership.shape[1], second.membership.shape[1]
        cell_indices = (first.codes * np.uint16(shape[1]) + second.codes).astype(np.intp)
        cell_sums = np.zeros(shape[0] * shape[1], dtype=complex)
        np.add.at(cell_sums, cell_indices, packed_moments)
        sums = (
            first.membership @ moment.reshape(shape) @ second.membership.T
            for moment in (cell_sums.real, cell_sums.imag)
        )
        log_priors = first.log_priors[:, None] + second.log_priors + pair_log_prior
        scores = compute_bennett_exponent(*sums) + log_priors
        first_index, second_index = map(int, np.unravel_index(scores.argmax(), scores.shape))
        yield Rule(
            ((first, first_index), (second, second_index)),
            log_priors[first_index, second_index],
            scores[first_index, second_index],
        )
