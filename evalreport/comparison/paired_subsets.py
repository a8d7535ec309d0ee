"""Paired tests of one metric within subsets of the units."""

from dataclasses import replace

import numpy as np

from evalreport.comparison.paired import PairedComparison
from evalreport.metrics.base import Metric, MetricInputs, UndefinedMetric
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.ranking_column import RankingAverage, RankingColumn
from evalreport.metrics.values import compute_metric_value, compute_metrics
from evalreport.schema.batch import take_rows
from evalreport.stats.differences import DifferenceTest
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.sample import Sample

NO_TEST = DifferenceTest(np.nan, np.nan, np.nan, np.nan)


class SubsetComparison(PairedComparison):
    """A paired comparison that also computes a metric's values, so that it works on any subset."""

    def compare_subset(self, rows: Array, key: str, metric_set: MetricSet) -> DifferenceTest:
        """Test the difference in the metric `key` at the indices `rows`, or return `NO_TEST`."""
        if not self._weights[rows].any():
            return NO_TEST
        candidate, baseline = (
            take_rows(replace(model.record, ids=None, slices=None, gate_slices=None), rows)
            for model in (self._candidate, self._baseline)
        )
        units = Sample.from_record(candidate, self._candidate.schema)
        subset = SubsetComparison(candidate, units, baseline, self._baseline.schema)
        return subset.compare_all_rows(key, metric_set)

    def compare_all_rows(self, key: str, metric_set: MetricSet) -> DifferenceTest:
        """Test the difference in the metric `key`, or return `NO_TEST` if that is impossible."""
        schema = self._candidate.schema
        key = metric_set.catalog.to_portable_key(key, schema)
        value, baseline_value = (
            _compute_value(model, key, metric_set) for model in (self._candidate, self._baseline)
        )
        difference = value - baseline_value
        if np.isnan(difference):
            return NO_TEST
        class_key = metric_set.catalog.find_class_key(key, schema)
        if class_key is None:
            return self.compare_metric(metric_set.metrics[key], difference) or NO_TEST
        result = self.compare_class_metric(
            metric_set.columns[class_key.column], np.full(schema.n_classes, difference)
        )
        if result is None or not result.is_tested[class_key.class_index]:
            return NO_TEST
        return result.tests.split_elements()[class_key.class_index]

    def compute_loss_reductions(self, metric: Metric) -> FloatArray | None:
        """Return each unit's loss in the baseline minus the candidate's, or None without them."""
        losses, baseline_losses = (
            _compute_row_losses(model, metric) for model in (self._candidate, self._baseline)
        )
        if losses is None or baseline_losses is None:
            return None
        return np.subtract(baseline_losses, losses, dtype=np.float64)


def _compute_row_losses(model: AlignedModel, metric: Metric) -> FloatArray | None:
    """Return each row's loss if `metric` is a mean loss that the model's rows determine."""
    if metric.get_unsupported_reason(model.schema):
        return None
    return metric.compute_row_losses(model.units.rows)


def _compute_value(model: AlignedModel, key: str, metric_set: MetricSet) -> float:
    """Return the metric `key` of the model's rows, or NaN if they do not determine it."""
    metric = metric_set.get_definition(key)
    if isinstance(metric, RankingAverage) and metric.is_single_ranking(model.schema):
        metric = metric.column
    if isinstance(metric, RankingColumn):
        if model.get_ranked_rows is None:
            return np.nan
        return metric.statistic.compute_value(model.get_ranked_rows().table)
    if isinstance(metric, Metric) and (losses := _compute_row_losses(model, metric)) is not None:
        return float(np.average(losses, weights=model.units.rows.weights))
    state, schema = model.units.state, model.schema
    if key in metric_set.named:
        inputs = MetricInputs(state, schema, model.units.confusion_counts)
        try:
            return compute_metric_value(metric_set.named[key], inputs).value
        except UndefinedMetric:
            return np.nan
    # The other metrics of scores need more than the one score that a row keeps.
    schema = replace(schema, score_format=None)
    return compute_metrics(state, schema, metric_set, is_slice=True).get_value(key, schema)
