"""Tests the difference in each overall and per-class metric, paired where the rows allow it."""

import math
from typing import NamedTuple

import numpy as np

from evalreport.comparison.block_pairing import BlockComparison
from evalreport.comparison.comparability import build_class_index_map, get_incomparability_reason
from evalreport.comparison.equivalence import compute_default_margin, decide_verdict
from evalreport.comparison.paired_subsets import SubsetComparison
from evalreport.metrics.catalog import make_class_key
from evalreport.metrics.metric_set import MetricSet
from evalreport.results.comparison import MetricChange
from evalreport.results.report import Results
from evalreport.stats.cross_validation import compute_variance_correction, sum_by_fold
from evalreport.stats.differences import DifferenceTest, compare_independent_intervals
from evalreport.utils.arrays import Z_CRITICAL, safe_divide
from evalreport.utils.types import FloatArray


class Pairing(NamedTuple):
    """How two evaluations are paired. A metric is tested by rows if possible, else by blocks."""

    rows: SubsetComparison | None
    blocks: BlockComparison | None
    unpaired_reason: str | None
    """Set if there are neither."""


class MetricComparator:
    """Compares the metrics of a candidate with those of its baseline.

    Parameters
    ----------
    candidate, baseline : Results
        The two evaluations.
    pairing : Pairing
        Their aligned rows or block sums. With neither, all tests are unpaired.
    metric_set : MetricSet
        The metric definitions. A metric that it lacks is compared unpaired.
    equivalence_margin : float or None
        The margin of the primary metric. Other metrics have the default margin.
    """

    def __init__(
        self,
        candidate: Results,
        baseline: Results,
        pairing: Pairing,
        metric_set: MetricSet,
        equivalence_margin: float | None,
    ) -> None:
        self._candidate = candidate
        self._baseline = baseline
        self._paired, self._blocks = pairing.rows, pairing.blocks
        self._metric_set = metric_set
        self._explicit_margins = {}
        if equivalence_margin is not None:
            catalog = candidate.metric_values.catalog
            primary_key = catalog.to_portable_key(candidate.primary_metric, candidate.schema)
            self._explicit_margins[primary_key] = equivalence_margin
        self.error_inflation = self._compute_error_inflation()

    def compare_all_metrics(self) -> dict[str, MetricChange]:
        """Return the change in each comparable metric by key, with the per-class ones last."""
        schema, metric_values = self._candidate.schema, self._candidate.metric_values
        catalog = metric_values.catalog
        class_changes: dict[str, MetricChange] = {}
        for column_key in metric_values.columns:
            if column_key in self._baseline.metric_values.per_class:
                class_changes |= self._compare_class_metric(column_key)
        changes = {}
        for key in dict.fromkeys([*metric_values.values, *self._baseline.metric_values.values]):
            if catalog.find_class_key(key, schema):
                change = class_changes.get(catalog.to_portable_key(key, schema))
            else:
                change = self._compare_overall_metric(key)
            if change is not None:
                changes[key] = change
        return changes | class_changes

    def compute_margin(self, portable_key: str, baseline_value: float) -> float:
        """Return the smallest difference that matters in the metric `portable_key`."""
        if portable_key in self._explicit_margins:
            return self._explicit_margins[portable_key]
        description = self._candidate.metric_values.catalog.get_description(portable_key)
        return compute_default_margin(baseline_value, description, self._get_range(portable_key))

    def compute_difference_influence(self, key: str) -> FloatArray | None:
        """Return each unit's or else each block's influence on the difference, or None."""
        if self._paired:
            return self._paired.compute_difference_influence(key, self._metric_set)
        return self._blocks.compute_difference_influence(key) if self._blocks else None

    def _get_range(self, portable_key: str) -> tuple[float, float]:
        """Return the smallest and the largest possible value of the metric `portable_key`."""
        if metric := self._metric_set.metrics.get(portable_key):
            return metric.get_range(self._candidate.schema)
        catalog = self._candidate.metric_values.catalog
        return (-math.inf, math.inf) if portable_key in catalog.metrics else (0, 1)

    def _compute_error_inflation(self) -> float:
        """Return the factor on every standard error, which exceeds 1 for cross-validation."""
        candidate, baseline = self._candidate, self._baseline
        fold_count = max(side.folds.count if side.folds else 0 for side in (candidate, baseline))
        between_fold_ratio = 1.0
        if fold_count:
            # Folds may differ more than their rows explain, where training is unstable.
            common_keys = candidate.metric_values.values.keys() & baseline.metric_values.values
            for key in common_keys & {candidate.primary_metric, "brier"}:
                between_fold_ratio = max(between_fold_ratio, self._compute_between_fold_ratio(key))
        return math.sqrt(compute_variance_correction(fold_count) * between_fold_ratio)

    def _compute_between_fold_ratio(self, key: str) -> float:
        """Return the difference's variance between folds over that between units, or 1."""
        influence = self.compute_difference_influence(key)
        if influence is None:
            return 1.0
        if self._paired is None:
            fold_variance = _estimate_fold_variance(key, self._candidate, self._baseline)
        elif self._paired.fold_indices is None:
            return 1.0
        elif self._candidate.metric_values.catalog.get_description(key).is_approximate:
            return 1.0  # Its influences belong to blocks of rows, which span the folds.
        else:
            fold_variance = np.square(sum_by_fold(influence, self._paired.fold_indices)).sum()
        return float(safe_divide(fold_variance, len(influence) * influence.var(), 1))

    def _run_paired_test(
        self, key: str, difference: float, *, is_mirrored: bool = False
    ) -> DifferenceTest | None:
        """Test the `difference` in an overall metric by rows or else by blocks, or return None.

        `is_mirrored` says that the baseline's value was reflected about the metric's target.
        """
        test = None
        if self._paired and (metric := self._metric_set.metrics.get(key)):
            test = self._paired.compare_metric(metric, difference, is_mirrored=is_mirrored)
        if test is None and self._blocks:
            test = self._blocks.compare_metric(key, difference, is_mirrored=is_mirrored)
        return test

    def _build_change(
        self, key: str, value: float, baseline_value: float, test: DifferenceTest, is_paired: bool
    ) -> MetricChange:
        """Convert the scalar `test` of the metric with the portable `key` to a `MetricChange`.

        If `test` has a NaN bound or p-value, the change has no interval and is "unclear".
        """
        low, high, p_value = float(test.low), float(test.high), float(test.p_value)
        if math.isnan(low + high + p_value):
            return MetricChange(value, baseline_value, None, None, None, is_paired, "unclear")
        to_utility = self._candidate.metric_values.catalog.to_higher_is_better
        gain = to_utility(key, value) - to_utility(key, baseline_value)
        verdict = decide_verdict(test, gain, self.compute_margin(key, baseline_value))
        return MetricChange(value, baseline_value, low, high, p_value, is_paired, verdict)

    def _compare_overall_metric(self, key: str) -> MetricChange | None:
        """Return the change in the metric `key`, or None if it is undefined or incomparable.

        If the two values are on opposite sides of the metric's target, the p-value tests their
        distances from it.
        """
        candidate, baseline = self._candidate, self._baseline
        value = candidate.metric_values.get_value(key, candidate.schema)
        baseline_value = baseline.metric_values.get_value(key, baseline.schema)
        if math.isnan(value + baseline_value):
            return None
        if get_incomparability_reason(key, candidate, baseline, self._metric_set):
            return None
        bounds = _get_bounds(key, candidate)
        baseline_low, baseline_high = _get_bounds(key, baseline)
        test = self._run_paired_test(key, value - baseline_value)
        is_paired = test is not None
        if test is None:
            test = compare_independent_intervals(
                value, bounds, baseline_value, (baseline_low, baseline_high)
            )

        catalog = candidate.metric_values.catalog
        target = catalog.get_description(key).target
        if target is not None and (value - target) * (baseline_value - target) < 0:
            # The distance from the target decides, so reflect the baseline about the target.
            mirrored_value = 2 * target - baseline_value
            distance_test = self._run_paired_test(key, value - mirrored_value, is_mirrored=True)
            if distance_test is None:
                mirrored_bounds = 2 * target - baseline_high, 2 * target - baseline_low
                distance_test = compare_independent_intervals(
                    value, bounds, mirrored_value, mirrored_bounds
                )
            test = test._replace(p_value=distance_test.p_value)

        minimum, maximum = self._get_range(key)
        test = test.inflate_error(self.error_inflation).clip_interval(maximum - minimum)
        return self._build_change(key, value, baseline_value, test, is_paired)

    def _compare_class_metric(self, column_key: str) -> dict[str, MetricChange]:
        """Return the change in one per-class metric for each class where it is defined.

        The result is empty if the metric is incomparable between the two evaluations.
        """
        candidate, baseline, paired = self._candidate, self._baseline, self._paired
        labels = candidate.schema.labels
        first_key = make_class_key(column_key, labels[0])
        if get_incomparability_reason(first_key, candidate, baseline, self._metric_set):
            return {}
        class_index_map = build_class_index_map(candidate.schema, baseline.schema)
        values = candidate.metric_values.per_class[column_key]
        baseline_values = baseline.metric_values.per_class[column_key][class_index_map]
        baseline_values = np.where(class_index_map < 0, np.nan, baseline_values)
        tests = compare_independent_intervals(
            values,
            candidate.uncertainty.by_class[column_key],
            baseline_values,
            baseline.uncertainty.by_class[column_key][:, class_index_map],
        )
        paired_mask = np.zeros(len(values), bool)
        column = self._metric_set.columns.get(column_key)
        span = column.range[1] - column.range[0] if column else math.inf
        if paired and column:
            class_tests = paired.compare_class_metric(column, values - baseline_values)
            if class_tests is not None:
                paired_mask = class_tests.is_tested
                tests = DifferenceTest(*np.where(paired_mask, class_tests.tests, tests))

        changes = {}
        for label, value, baseline_value, test, is_paired in zip(
            labels,
            values.tolist(),
            baseline_values.tolist(),
            tests.inflate_error(self.error_inflation).clip_interval(span).split_elements(),
            paired_mask.tolist(),
            strict=True,
        ):
            if math.isnan(value + baseline_value):
                continue
            key = make_class_key(column_key, label)
            block_test = None
            if self._blocks and not is_paired:
                block_test = self._blocks.compare_metric(key, value - baseline_value)
            if block_test is not None:
                test = block_test.inflate_error(self.error_inflation).clip_interval(span)
            changes[key] = self._build_change(
                key, value, baseline_value, test, is_paired or block_test is not None
            )
        return changes


def _get_bounds(key: str, results: Results) -> tuple[float, float]:
    """Return the metric's confidence interval, or else a Wald interval from its standard error."""
    value = results.metric_values.get_value(key, results.schema)
    margin = Z_CRITICAL * results.uncertainty.standard_errors.get(key, math.nan)
    return results.uncertainty.intervals.get(key, (value - margin, value + margin))


def _estimate_fold_variance(key: str, candidate: Results, baseline: Results) -> float:
    """Return the variance of the mean difference over the folds, or 0 if they do not match."""
    folds, baseline_folds = candidate.folds, baseline.folds
    if folds is None or baseline_folds is None or folds.names != baseline_folds.names:
        return 0.0
    if key not in folds.metrics.keys() & baseline_folds.metrics.keys():
        return 0.0
    differences = folds.metrics[key] - baseline_folds.metrics[key]
    differences = differences[np.isfinite(differences)]
    return float(differences.var(ddof=1) / len(differences)) if len(differences) > 1 else 0.0
