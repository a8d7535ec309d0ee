"""Tests of a difference between two models on the same units."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evalreport.aggregation.sparse_counts import sum_by_key
from evalreport.comparison.comparability import build_class_index_map
from evalreport.comparison.task_comparison import get_task_comparison
from evalreport.metrics.base import Metric, PerClassMetric
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.rankings import RocAuc
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.cross_validation import assign_units_to_folds
from evalreport.stats.differences import DifferenceTest, run_cluster_t_test, run_t_test
from evalreport.stats.inference import compute_mcnemar_p_value
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import compute_clopper_pearson
from evalreport.utils.arrays import (
    Z_CRITICAL,
    compute_effective_sample_size,
    safe_divide,
    sum_by_group,
)
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.aligned import align_pair
from evalreport.variance.class_influence import JointIncidence
from evalreport.variance.formula import Ratio
from evalreport.variance.sample import Sample

_MIN_DELONG_CLASS_SIZE = 20
"""With a smaller class, the z test rejects too often, and Student's t replaces it."""


class ClassTests(NamedTuple):
    """The paired tests of a per-class metric. Each array has shape (n_classes,)."""

    tests: DifferenceTest
    is_tested: Array
    """Whether the element of `tests` applies to that class."""


class PairedComparison:
    """Paired tests between two models that were evaluated on the same rows.

    Parameters
    ----------
    candidate, baseline : Batch
        The rows of the two models, in the same order.
    units : Units
        The candidate's sampling units.
    baseline_schema : InputSchema
        The schema of `baseline`.
    """

    def __init__(
        self, candidate: Batch, units: Sample, baseline: Batch, baseline_schema: InputSchema
    ) -> None:
        self._class_index_map = build_class_index_map(units.schema, baseline_schema)
        self._candidate, self._baseline = align_pair(
            candidate, units, baseline, baseline_schema, self._class_index_map
        )
        self._units = self._candidate.units
        self._groups = self._candidate.groups
        self._weights = np.ones(len(candidate)) if candidate.weights is None else candidate.weights
        task = get_task_comparison(units.schema.task)
        self._true_classes = task.get_unit_classes(self._candidate.record)
        folds = baseline.folds if candidate.folds is None else candidate.folds
        self.fold_indices = None if folds is None else assign_units_to_folds(folds, self._groups)

    @cached_property
    def unit_gains(self) -> FloatArray:
        """Each unit's score minus the baseline's, or 0 if its weight is 0.

        This is 1 for a newly correct row and -1 for a newly wrong one, or an image's change in IoU.
        """
        differences = self._candidate.unit_scores - self._baseline.unit_scores
        gains: FloatArray = differences * (self._weights > 0)
        return gains

    def compare_metric(
        self, metric: Metric, difference: float, *, is_mirrored: bool = False
    ) -> DifferenceTest | None:
        """Test the `difference` in `metric`, or return None if the rows do not allow it.

        `is_mirrored` says that the baseline's value was reflected about the metric's target.
        """
        candidate_scores = metric.get_unit_scores(self._candidate)
        baseline_scores = metric.get_unit_scores(self._baseline)
        if candidate_scores is not None and baseline_scores is not None:
            gains = (candidate_scores - baseline_scores) * (self._weights > 0)
            single_subset = np.zeros(len(gains), dtype=np.intp)
            return self._test_mean_gains(gains, single_subset, 1).split_elements()[0]

        candidate_influence = metric.compute_influence(self._candidate)
        baseline_influence = metric.compute_influence(self._baseline)
        if candidate_influence is None or baseline_influence is None:
            return None
        if is_mirrored:
            baseline_influence = -baseline_influence
        influence = candidate_influence - baseline_influence
        padding = 0.0
        if metric.formula is not None:
            padding = max(
                model.units.count_model.compute_paired_padding(metric.formula)
                for model in (self._candidate, self._baseline)
            )
        if self._allows_delong_test(metric.description.column, influence):
            return self._run_delong_test(difference, influence)
        return self._test_influence(difference, influence, padding, metric.is_discrete)

    def compare_class_metric(
        self, column: PerClassMetric, differences: FloatArray
    ) -> ClassTests | None:
        """Test each class's difference in `column`, or return None if the rows do not allow it."""
        schema = self._units.schema
        all_classes = np.ones(schema.n_classes, dtype=bool)
        if column.is_recall and self._true_classes is not None:
            return ClassTests(
                self.compare_subsets(self._true_classes, schema.n_classes), all_classes
            )
        if column.ratio is not None:
            return ClassTests(self._test_class_rates(column.ratio, differences), all_classes)
        if column.is_unit_mean:
            return self._test_class_means(column, differences)

        # The remaining columns need scores, which rows keep only for one of two classes.
        candidate_influence = column.compute_influence(
            self._candidate, self._candidate.ranked_class
        )
        baseline_influence = column.compute_influence(self._baseline, self._baseline.ranked_class)
        if candidate_influence is None or baseline_influence is None:
            return None
        difference = differences[schema.positive_class_index]
        is_tested = np.arange(2) == schema.positive_class_index
        if column.description.is_symmetric:
            # Both classes have the same value, unless their probabilities were rounded apart.
            is_tested = np.isclose(differences, difference, rtol=0, atol=1e-12)
        influence = candidate_influence - baseline_influence
        if self._allows_delong_test(column.description.key, influence):
            return ClassTests(self._run_delong_test(np.full(2, difference), influence), is_tested)
        tests = self._test_influence(np.full(2, difference), influence, 0, schema.is_weighted)
        return ClassTests(tests, is_tested)

    def compare_subsets(
        self, subset_indices: Array, subset_count: int, true_class: int | None = None
    ) -> DifferenceTest:
        """Test the mean of `unit_gains` in each subset of the units.

        Parameters
        ----------
        subset_indices : ndarray of shape (n_units,)
            The subset of each unit, in [0, subset_count).
        subset_count : int
            The length of the result's arrays.
        true_class : int, optional
            Use only the units of this class, which tests the difference in its recall.
        """
        if true_class is not None and self._true_classes is not None:
            # The units of other classes go to an extra subset, whose test is dropped.
            is_selected = self._true_classes == true_class
            subset_indices = np.where(is_selected, subset_indices.astype(np.intp), subset_count)
        tests = self._test_mean_gains(self.unit_gains, subset_indices, subset_count + 1)
        return DifferenceTest(*(field[:subset_count] for field in tests))

    def compute_difference_influence(self, key: str, metric_set: MetricSet) -> FloatArray | None:
        """Return each unit's influence on the difference in the metric `key`, or None."""
        portable_key = metric_set.catalog.to_portable_key(key, self._units.schema)
        candidate_influence = metric_set.compute_influence(portable_key, self._candidate)
        baseline_influence = metric_set.compute_influence(portable_key, self._baseline)
        if candidate_influence is None or baseline_influence is None:
            return None
        return candidate_influence.expand_values() - baseline_influence.expand_values()

    def _allows_delong_test(self, column_key: str | None, influence: Influence) -> bool:
        """Return whether `influence` is a binary AUC's, on enough independent, unweighted rows."""
        if column_key != RocAuc.key or not influence.strata or self._units.schema.is_weighted:
            return False
        return min(stratum.effective_size for stratum in influence.strata) >= _MIN_DELONG_CLASS_SIZE

    def _run_delong_test(self, difference: Any, influence: Influence) -> DifferenceTest:
        """Run DeLong's z test of the `difference` between two correlated AUCs.

        References
        ----------
        DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44(3), 837-845.
        """
        standard_error = np.sqrt(self._units.design.compute_variance(influence))
        return run_t_test(difference, standard_error, 0, None)

    def _test_influence(
        self, difference: Any, influence: Influence, padding: float, is_discrete: bool
    ) -> DifferenceTest:
        """Run a t test of `difference`, whose variance is that of `influence` plus `padding`².

        Discrete metrics and grouped rows get a continuity correction.
        """
        standard_error = np.sqrt(self._units.design.compute_variance(influence) + padding**2)
        degrees_of_freedom = influence.degrees_of_freedom
        if self._groups is not None:
            group_count = min(
                self._units.effective_size,
                len(influence.multiplicities),
                (degrees_of_freedom or np.inf) + 1,
            )
            magnitude = influence.compute_typical_magnitude()
            return run_cluster_t_test(difference, standard_error, magnitude, group_count)
        if is_discrete:
            continuity_correction = max(influence.compute_typical_magnitude(), padding)
            sample_size = min(self._units.effective_size, influence.multiplicities.sum())
            return run_t_test(difference, standard_error, continuity_correction, sample_size - 1)
        if not degrees_of_freedom:
            class_sizes = self._units.class_sizes
            degrees_of_freedom = max(class_sizes[class_sizes > 0].min() - 1, 1)
        return run_t_test(difference, standard_error, 0, degrees_of_freedom)

    def _test_mean_gains(
        self, gains: FloatArray, subset_indices: Array, subset_count: int
    ) -> DifferenceTest:
        """Test whether the weighted mean of `gains` is 0 in each subset.

        Gains of 0 and ±1 with equal weights get McNemar's exact test. Other gains g with weights w
        get a z test of sum(wg) / sqrt(sum((wg)²)), in which the continuity correction of the
        numerator is sum(|wg|³) / sum((wg)²). Grouped rows get the jackknife test of
        `_test_grouped_mean_gains` instead.
        """
        weights = self._weights
        total_weights = sum_by_group(subset_indices, weights, subset_count)
        if self._groups is not None:
            return self._test_grouped_mean_gains(gains, subset_indices, total_weights)
        changed_rows = np.flatnonzero(gains)
        changed_subsets = subset_indices[changed_rows]
        weighted_gains = gains[changed_rows] * weights[changed_rows]
        gain_sums = sum_by_group(changed_subsets, weighted_gains, subset_count)
        square_sums = sum_by_group(changed_subsets, weighted_gains**2, subset_count)
        differences = safe_divide(gain_sums, total_weights)
        standard_errors = safe_divide(np.sqrt(square_sums), total_weights)
        if (np.abs(gains[changed_rows]) == 1).all() and np.ptp(weights) == 0:
            return _run_mcnemar_test(
                differences,
                standard_errors,
                sum_by_group(changed_subsets, weighted_gains > 0, subset_count),
                sum_by_group(changed_subsets, weighted_gains < 0, subset_count),
                sum_by_group(subset_indices, None, subset_count),
            )
        cube_sums = sum_by_group(changed_subsets, np.abs(weighted_gains) ** 3, subset_count)
        continuity_corrections = safe_divide(safe_divide(cube_sums, square_sums, 0), total_weights)
        return run_t_test(differences, standard_errors, continuity_corrections, None)

    def _test_grouped_mean_gains(
        self, gains: FloatArray, subset_indices: Array, total_weights: FloatArray
    ) -> DifferenceTest:
        """Test the mean of `gains` in each subset with the leave-one-group-out jackknife."""
        assert self._groups is not None
        subset_count = len(total_weights)
        # A cell is the intersection of one group and one subset.
        cell_keys, (cell_weights, cell_gains) = sum_by_key(
            self._groups * subset_count + subset_indices, [self._weights, gains * self._weights]
        )
        cell_subsets = cell_keys % subset_count
        gain_sums = sum_by_group(cell_subsets, cell_gains, subset_count)
        differences = safe_divide(gain_sums, total_weights)
        residuals = cell_gains - cell_weights * differences[cell_subsets]
        influences = np.abs(safe_divide(residuals, total_weights[cell_subsets] - cell_weights, 0))
        variances = sum_by_group(cell_subsets, influences**2, subset_count)
        cube_sums = sum_by_group(cell_subsets, influences**3, subset_count)
        group_counts = compute_effective_sample_size(
            total_weights, sum_by_group(cell_subsets, cell_weights**2, subset_count)
        )
        magnitudes = safe_divide(cube_sums, variances, 0)
        return run_cluster_t_test(differences, np.sqrt(variances), magnitudes, group_counts)

    def _test_class_means(self, column: PerClassMetric, differences: FloatArray) -> ClassTests:
        """Run a t test of each class's difference, on the units that have a value for the class."""
        errors, magnitudes, unit_counts = np.full((3, len(differences)), np.nan)
        for index in np.flatnonzero(~np.isnan(differences)).tolist():
            candidate = column.compute_influence(self._candidate, index)
            baseline = column.compute_influence(self._baseline, int(self._class_index_map[index]))
            if candidate is None or baseline is None:
                continue
            influence = candidate - baseline
            errors[index] = np.sqrt(self._units.design.compute_variance(influence))
            magnitudes[index] = influence.compute_typical_magnitude()
            unit_counts[index] = 1 + min(
                side.degrees_of_freedom or 0 for side in (candidate, baseline)
            )
        tests = run_cluster_t_test(differences, errors, magnitudes, unit_counts)
        return ClassTests(tests, ~np.isnan(errors))

    @cached_property
    def _joint_incidence(self) -> JointIncidence:
        """The pairs of a unit and a class that contribute to the counts of either model."""
        return JointIncidence(
            self._candidate.get_jackknife().incidence,
            self._baseline.get_jackknife().incidence,
            self._class_index_map,
            self._baseline.schema.n_classes,
        )

    def _test_class_rates(self, rate: Ratio, differences: FloatArray) -> DifferenceTest:
        """Test the `differences` in each class's `rate` with the jackknife variance."""
        influences = self._joint_incidence.subtract(
            self._candidate.get_jackknife().compute_class_influences(rate),
            self._baseline.get_jackknife().compute_class_influences(rate),
        )
        variances = influences.compute_variances()
        # The smaller denominator of the two models sets the sample size, so the test is symmetric.
        count_model = self._units.count_model
        sample_sizes = np.minimum(
            count_model.count_rate_units(rate),
            self._baseline.units.count_model.count_rate_units(rate)[self._class_index_map],
        )
        if self._groups is not None:
            magnitudes = influences.compute_typical_magnitudes(variances)
            return run_cluster_t_test(differences, np.sqrt(variances), magnitudes, sample_sizes)
        corrections = count_model.compute_continuity_correction(rate, variances, sample_sizes)
        standard_errors = np.sqrt(variances + safe_divide(differences**2, sample_sizes))
        return run_t_test(
            differences, standard_errors, corrections, np.maximum(sample_sizes - 1, 1)
        )


def _run_mcnemar_test(
    differences: FloatArray,
    null_standard_errors: FloatArray,
    newly_correct_counts: FloatArray,
    newly_wrong_counts: FloatArray,
    row_counts: FloatArray,
) -> DifferenceTest:
    """Run McNemar's exact test of the difference in accuracy in each subset.

    The interval is the union of two. The Clopper-Pearson interval, conditional on the number of
    discordant rows, agrees with the test about zero. The Wald interval also covers the variation
    in that number. `null_standard_errors` are the standard errors if the true difference is 0.

    References
    ----------
    McNemar (1947), Psychometrika 12(2), 153-157.
    """
    discordant_counts = newly_correct_counts + newly_wrong_counts
    correct_shares = safe_divide(newly_correct_counts, discordant_counts, 0.5)
    share_bounds = compute_clopper_pearson(correct_shares, discordant_counts)
    exact_low, exact_high = (2 * share_bounds - 1) * safe_divide(discordant_counts, row_counts)
    variances = safe_divide(null_standard_errors**2 * row_counts - differences**2, row_counts)
    wald_margins = Z_CRITICAL * np.sqrt(variances.clip(0))
    max_unseen_shares = compute_clopper_pearson(0, row_counts)[1]
    margins = np.where(discordant_counts > 0, wald_margins, max_unseen_shares)
    return DifferenceTest(
        differences,
        np.minimum(exact_low, differences - margins),
        np.maximum(exact_high, differences + margins),
        np.where(
            row_counts > 0,
            compute_mcnemar_p_value(newly_correct_counts, newly_wrong_counts),
            np.nan,
        ),
    )
