"""Every unit's influence on every class's rate, in a factored form that stays sparse."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from evalreport.utils.arrays import safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.unique_patterns import UniquePatterns


@dataclass(frozen=True)
class ClassIncidence:
    """Which classes each unit has entries for."""

    patterns: UniquePatterns
    class_indices: Array
    """Each pattern's class index."""
    background: FloatArray
    """Each unit's contribution to a class that it has no entry for."""
    multiplicities: FloatArray
    """The number of identical units that each unit stands for."""

    def compute_linear_terms(self, slopes: FloatArray) -> FloatArray:
        """Return each pattern's influence on its class if its unit had no entry for it."""
        terms: FloatArray = np.einsum(
            "ik,ik->k", self._background_by_pattern, slopes.take(self.class_indices, axis=1)
        )
        return terms

    def sum_by_class(self, values: Array, class_count: int) -> FloatArray:
        """Sum one value for each pattern over all units, by class."""
        return sum_by_group(
            self.class_indices, values * self._multiplicities_by_pattern, class_count
        )

    @cached_property
    def background_products(self) -> FloatArray:
        """The sum over units of the outer product of `background` with itself."""
        products: FloatArray = np.einsum(
            "iu,ju->ij", self.background * self.multiplicities, self.background
        )
        return products

    @cached_property
    def background_cubes(self) -> FloatArray:
        """The sum over units of the absolute cubes of `background`."""
        cubes: FloatArray = (_compute_absolute_cubes(self.background) * self.multiplicities).sum(
            axis=1
        )
        return cubes

    @cached_property
    def _background_by_pattern(self) -> FloatArray:
        """The columns of `background` for one representative unit of each pattern."""
        return self.background.take(self.patterns.representative_units, axis=1)

    @cached_property
    def _multiplicities_by_pattern(self) -> FloatArray:
        """The sum of the units' multiplicities in each pattern."""
        return self.patterns.sum_by_pattern(self.multiplicities)


@dataclass(frozen=True)
class ClassInfluences:
    """Every unit's influence on every class's rate, without a table of units × classes.

    Unit u's influence on class k is ``background[:, u] @ slopes[:, k]``, plus the `corrections`
    of its pattern if it has an entry for k.
    """

    incidence: ClassIncidence
    slopes: FloatArray
    corrections: FloatArray

    @cached_property
    def _linear_terms(self) -> FloatArray:
        """The result of `ClassIncidence.compute_linear_terms` for `slopes`."""
        return self.incidence.compute_linear_terms(self.slopes)

    def compute_class_values(self, class_index: int) -> FloatArray:
        """Return each unit's influence on the class with index `class_index`."""
        incidence = self.incidence
        values: FloatArray = self.slopes[:, class_index] @ incidence.background
        return values + incidence.patterns.sum_by_unit(
            self.corrections * (incidence.class_indices == class_index)
        )

    def compute_variances(self) -> FloatArray:
        """Return each class's sum of squared influences."""
        background_sums = np.einsum(
            "ik,ij,jk->k", self.slopes, self.incidence.background_products, self.slopes
        )
        entry_sums = self.incidence.sum_by_class(
            self.corrections * (2 * self._linear_terms + self.corrections), len(background_sums)
        )
        variances: FloatArray = np.maximum(background_sums + entry_sums, 0)
        return variances

    def compute_typical_magnitudes(self, variances: FloatArray) -> FloatArray:
        """Return each class's Σ|I|³ / ΣI², where `variances` is ΣI²."""
        background_sums, linear_terms = (
            self.incidence.background_cubes @ _compute_absolute_cubes(self.slopes),
            self._linear_terms,
        )
        entry_sums = self.incidence.sum_by_class(
            _compute_absolute_cubes(linear_terms + self.corrections)
            - _compute_absolute_cubes(linear_terms),
            len(background_sums),
        )
        return safe_divide(np.maximum(background_sums + entry_sums, 0), variances, 0)


class JointIncidence:
    """Two models' incidence on the same units, by the candidate's classes."""

    def __init__(
        self,
        candidate: ClassIncidence,
        baseline: ClassIncidence,
        class_index_map: Array,
        baseline_class_count: int,
    ) -> None:
        """`class_index_map` has the baseline's index of each candidate class, or -1."""
        class_count, self._class_index_map = len(class_index_map), class_index_map
        inverse_map = np.full(baseline_class_count, class_count)
        inverse_map[class_index_map[class_index_map >= 0]] = np.flatnonzero(class_index_map >= 0)
        unit, class_indices, (candidate_patterns, baseline_patterns) = _merge_entries(
            (candidate.patterns, candidate.class_indices),
            (baseline.patterns, inverse_map.take(baseline.class_indices)),
            class_count,
        )
        # With no unanswered rows, both models remove the same: the units' sizes.
        self._has_shared_background = len(candidate.background) == len(baseline.background) == 1
        background = (
            candidate.background
            if self._has_shared_background
            else np.vstack([candidate.background, baseline.background])
        )
        features = chain(
            [candidate_patterns, baseline_patterns], (row.take(unit) for row in background)
        )
        patterns = UniquePatterns.from_entries(unit, len(candidate.multiplicities), features)
        self._candidate_patterns, self._baseline_patterns = (
            candidate_patterns.take(patterns.representatives),
            baseline_patterns.take(patterns.representatives),
        )
        self._incidence = ClassIncidence(
            patterns,
            class_indices.take(patterns.representatives),
            background,
            candidate.multiplicities,
        )

    def subtract(self, candidate: ClassInfluences, baseline: ClassInfluences) -> ClassInfluences:
        """Return the influences on the candidate's rates minus the baseline's."""
        slopes = candidate.slopes, -baseline.slopes[:, self._class_index_map]
        return ClassInfluences(
            self._incidence,
            np.add(*slopes) if self._has_shared_background else np.vstack(slopes),
            np.append(0, candidate.corrections).take(self._candidate_patterns)
            - np.append(0, baseline.corrections).take(self._baseline_patterns),
        )


def _merge_entries(
    candidate: tuple[UniquePatterns, Array],
    baseline: tuple[UniquePatterns, Array],
    class_count: int,
) -> tuple[Array, Array, tuple[Array, Array]]:
    """Return the unit, class and both patterns of each entry that either model has.

    Patterns are numbered from 1, and 0 means that the model has no such entry.
    """
    from scipy import sparse

    def build_matrix(
        patterns: UniquePatterns, class_indices: Array, shift: int
    ) -> "sparse.csr_array[np.int64]":
        """Return the units × classes matrix of pattern numbers, shifted left by `shift` bits."""
        cells = patterns.unit, class_indices.astype(np.int32).take(patterns.pattern)
        numbers = np.add(patterns.pattern, 1, dtype=np.int64) << shift
        return sparse.csr_array((numbers, cells), shape=(patterns.unit_count, class_count + 1))[
            :, :class_count
        ]

    merged = (build_matrix(*candidate, 0) + build_matrix(*baseline, 32)).tocoo()
    return (
        merged.row,
        merged.col,
        (merged.data.astype(np.uint32), (merged.data >> 32).astype(np.uint32)),
    )


def _compute_absolute_cubes(values: FloatArray) -> FloatArray:
    """Return |values|³, with a single allocation."""
    cubes: FloatArray = np.abs(values)
    cubes *= values
    cubes *= values
    return cubes
