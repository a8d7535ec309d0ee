"""The leave-one-out jackknife of count metrics.

Identical rows are one unit with a multiplicity, so the cost follows the number of occupied
confusion cells and not that of rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.groups import GroupStatistics
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.unit_counts import UnitClassCounts, count_by_unit_and_class
from evalreport.schema.batch import ClassPairs, Outcomes
from evalreport.stats.influence import Influence
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.class_influence import ClassIncidence, ClassInfluences
from evalreport.variance.formula import Formula, Ratio
from evalreport.variance.unique_patterns import UniquePatterns


@dataclass(frozen=True)
class CountJackknife:
    """The units' contributions to the overall confusion counts.

    Unit u stands for ``multiplicities[u]`` rows or images of weight ``weights[u]``. Removing a
    unit is exact for the classes that it has entries for, and linearized for the others.

    References
    ----------
    Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapter 11.
    """

    entries: UnitClassCounts
    weights: FloatArray
    multiplicities: FloatArray
    confusion_counts: ConfusionCounts
    counts_in_all_classes: bool = True
    """Whether a unit is a true negative of the classes that it has no entry for."""

    @staticmethod
    def from_cells(
        entries: UnitClassCounts, cells: SparseCounts, confusion_counts: ConfusionCounts
    ) -> "CountJackknife":
        """Create the jackknife whose units are the rows of `cells`."""
        if cells.squared_weight_sum is cells.weight_sum:  # No weights.
            return CountJackknife(
                entries,
                np.broadcast_to(1.0, len(cells.row_count)),
                cells.row_count,
                confusion_counts,
            )
        # This weight and multiplicity reproduce the cell's Σw and Σw².
        weight = safe_divide(cells.squared_weight_sum, cells.weight_sum, 0)
        return CountJackknife(
            entries, weight, safe_divide(cells.weight_sum, weight, 0), confusion_counts
        )

    @staticmethod
    def from_units(
        outcomes: Outcomes, weights: FloatArray | None, confusion_counts: ConfusionCounts
    ) -> "CountJackknife":
        """Create the jackknife with one unit for each row or image in `outcomes`."""
        entries = count_by_unit_and_class(outcomes, len(confusion_counts.tp))
        weight = np.ones(len(entries.size)) if weights is None else weights
        return CountJackknife(entries, weight, (weight > 0).astype(np.float64), confusion_counts)

    @staticmethod
    def from_groups(groups: GroupStatistics, confusion_counts: ConfusionCounts) -> "CountJackknife":
        """Create the jackknife with one unit for each group."""
        is_counted = (groups.weight > 0).astype(np.float64)
        return CountJackknife(groups.class_counts, is_counted, is_counted, confusion_counts)

    @staticmethod
    def from_pairs(
        pairs: ClassPairs, cells: SparseCounts, confusion_counts: ConfusionCounts
    ) -> "CountJackknife":
        """Create the jackknife of `cells`, whose true and predicted classes are `pairs`."""
        return CountJackknife.from_cells(
            count_by_unit_and_class(pairs, len(confusion_counts.tp)), cells, confusion_counts
        )

    @cached_property
    def background(self) -> FloatArray:
        """Each unit's contribution to a class that it has no entry for.

        The first row is true negatives. A second row has the unanswered weight, if there is any.
        """
        entries = self.entries
        if entries.unpredicted is None:
            return (self.weights * entries.size * self.counts_in_all_classes)[None]
        contributions: FloatArray = np.stack([entries.size - self._unanswered, self._unanswered])
        return self.weights * contributions

    @cached_property
    def patterns(self) -> UniquePatterns:
        """The distinct entries, for each of which the leave-one-out counts are computed once."""
        entries = self.entries
        entry_values = [entries.label, entries.tp, entries.fp, entries.fn]
        unit_features = [self.weights, entries.size]
        if entries.unpredicted is not None:
            entry_values, unit_features = (
                [*entry_values, entries.unpredicted],
                [*unit_features, self._unanswered],
            )
        if entries.unmeasured is not None:
            entry_values.append(entries.unmeasured)
        features = chain(entry_values, (feature.take(entries.unit) for feature in unit_features))
        return UniquePatterns.from_entries(entries.unit, len(self.weights), features)

    @cached_property
    def incidence(self) -> ClassIncidence:
        """The classes that each unit has entries for."""
        return ClassIncidence(
            self.patterns,
            self.entries.label.take(self.patterns.representatives),
            self.background,
            self.multiplicities,
        )

    @cached_property
    def _unanswered(self) -> FloatArray:
        """Each unit's number of items with no predicted class."""
        return self.entries.sum_by_unit(self.entries.unpredicted)

    @cached_property
    def _leave_one_out_counts(self) -> ConfusionCounts:
        """For each pattern, the counts of its class without its unit."""
        entries, confusion_counts, representatives = (
            self.entries,
            self.confusion_counts,
            self.patterns.representatives,
        )
        unit, class_indices = self.patterns.representative_units, self.incidence.class_indices
        weight = self.weights.take(unit)

        def subtract(totals: FloatArray | float, entry_values: Array) -> FloatArray:
            """Return the class `totals` minus each pattern's weighted values, without residue."""
            removed = weight * entry_values
            remainder: FloatArray = (
                np.broadcast_to(totals, confusion_counts.tp.shape).take(class_indices) - removed
            )
            remainder[remainder <= 1e-9 * removed] = 0
            return remainder

        entry_values = [
            pattern.take(representatives) for pattern in (entries.tp, entries.fp, entries.fn)
        ]
        entry_tn = entries.size.take(unit) - entry_values[0] - entry_values[1] - entry_values[2]
        if entries.unmeasured is not None:
            entry_tn = entry_tn - entries.unmeasured.take(representatives)
        unanswered: FloatArray | float = 0.0
        if entries.unpredicted is not None:
            other_unanswered = self._unanswered.take(unit) - entries.unpredicted.take(
                representatives
            )
            entry_tn, unanswered = (
                entry_tn - other_unanswered,
                subtract(confusion_counts.unpredicted_negatives, other_unanswered),
            )
        tp, fp, fn = map(
            subtract, (confusion_counts.tp, confusion_counts.fp, confusion_counts.fn), entry_values
        )
        is_present = confusion_counts.is_present[class_indices] & (tp + fp + fn > 0)
        return ConfusionCounts(
            tp, fp, fn, subtract(confusion_counts.tn, entry_tn), is_present, unanswered
        )

    @cached_property
    def _perturbed_counts(self) -> tuple[list[ConfusionCounts], float]:
        """The counts with epsilon added for each row of `background`, and epsilon."""
        confusion_counts = self.confusion_counts
        epsilon = 1e-6 * float(confusion_counts.total.max())
        perturbed = [
            replace(confusion_counts, tn=confusion_counts.tn + epsilon),
            replace(
                confusion_counts,
                unpredicted_negatives=confusion_counts.unpredicted_negatives + epsilon,
            ),
        ]
        return perturbed[: len(self.background)], epsilon

    @property
    def _count_variants(self) -> tuple[ConfusionCounts, ...]:
        """The full, leave-one-out and perturbed counts, as `_sum_leave_one_out` orders them."""
        return self.confusion_counts, self._leave_one_out_counts, *self._perturbed_counts[0]

    @cached_property
    def _common_sums(self) -> list[tuple[Array, FloatArray]]:
        """The terms that most formulas share, each with its `_sum_leave_one_out`."""
        common = (
            (counts.tp, counts.support, counts.predicted, counts.average_mask)
            for counts in self._count_variants
        )
        return [(term[0], self._sum_leave_one_out(*term)) for term in zip(*common, strict=True)]

    def compute_influence(self, formula: Formula) -> Influence:
        """Return, for each unit, the metric minus the metric without it."""
        sums = []
        for term in zip(*map(formula.terms, self._count_variants), strict=True):
            cached_sums = [result for common, result in self._common_sums if common is term[0]]
            sums.append(cached_sums[0] if cached_sums else self._sum_leave_one_out(*term))
        values = formula.evaluate(self.confusion_counts) - formula.combine(*sums)
        return Influence(np.where(self.multiplicities > 0, values, 0), self.multiplicities)

    def _sum_leave_one_out(self, term: Array, reduced: Array, *shifted: Array) -> FloatArray:
        """Return, for each unit, the sum of `term` over the classes without that unit.

        `reduced` is the term on `_leave_one_out_counts`, and `shifted` on `_perturbed_counts`.
        """
        slopes = (np.array(shifted) - term) / self._perturbed_counts[1]
        entry_values = reduced - term.take(self.incidence.class_indices)
        base_sum = term.sum()
        if slopes.any():
            entry_values += self.incidence.compute_linear_terms(slopes)
            base_sum = base_sum - np.einsum("i,iu->u", slopes.sum(axis=1), self.background)
        sums = self.patterns.sum_by_unit(entry_values)
        sums += base_sum
        return sums

    def compute_class_influences(self, rate: Ratio) -> ClassInfluences:
        """Return every unit's influence on each class's `rate`, in factored form."""
        incidence, (perturbed, epsilon) = self.incidence, self._perturbed_counts
        values = rate.evaluate(self.confusion_counts, 0)
        slopes = (
            np.array(
                [rate.evaluate(confusion_counts, 0) - values for confusion_counts in perturbed]
            )
            / epsilon
        )
        exact = values.take(incidence.class_indices) - rate.evaluate(self._leave_one_out_counts)
        exact[np.isnan(exact)] = 0
        return ClassInfluences(incidence, slopes, exact - incidence.compute_linear_terms(slopes))
