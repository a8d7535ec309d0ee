"""The per-row losses in which weak spots are searched, and when a spot is worth reporting."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.metrics.base import Metric, PerClassMetric
from evalreport.results.slices import CHANGE_METRIC_KEY, SpotKind
from evalreport.schema.input_schema import InputSchema
from evalreport.uncertainty.excess_loss import ExcessLosses, StratifiedLosses
from evalreport.utils.arrays import compute_dot_product
from evalreport.utils.types import Array, FloatArray

# Tuned: a spot's loss relative to the other rows', and its degradation in standard errors.
MIN_LOSS_RATIO = 1.1
_MIN_DEGRADATION_Z = 3
_MAX_CLASS_COUNT_STRATUM = 5


class Contrast(NamedTuple):
    """The value of a metric in a subset of the rows, and in the other rows."""

    value: float
    complement_value: float
    expected_value: float | None = None
    """For a systematic error: the value that the model predicts for the subset."""


class SearchTarget(NamedTuple):
    """A metric whose weak spots are searched for."""

    metric_key: str
    metric_title: str
    losses: ExcessLosses
    compute_contrast: Callable[[Array], Contrast | None]
    """Takes indices into `losses`, and returns None if the difference is too small to report."""
    rows: Array | slice = slice(None)
    """The rows of the record that `losses` covers."""
    kind: SpotKind = "high_error"
    is_reference: Callable[[Array], bool] = lambda _: False
    """Whether a subset only mirrors a bias of the other rows, which should be named instead."""


def is_judged_by_ranking(primary_metric: Metric | PerClassMetric, schema: InputSchema) -> bool:
    """Return whether `primary_metric` needs scores, which are binary with a default threshold."""
    return (
        primary_metric.needs == "scores"
        and schema.has_binary_scores
        and schema.has_default_threshold
    )


def build_mean_target(
    key: str, title: str, losses: StratifiedLosses, *, is_loss: bool = False
) -> SearchTarget:
    """Build the target of a metric that is the mean loss if `is_loss`, else 1 minus that mean."""

    def compute_contrast(subset: Array) -> Contrast | None:
        """Return the contrast if the loss exceeds both the complement's and the strata's mean."""
        loss, complement_loss, _ = compute_mean_contrast(losses.values, losses.weights, subset)
        expected_loss = loss - np.average(losses.residuals[subset], weights=losses.weights[subset])
        if loss <= MIN_LOSS_RATIO * max(expected_loss, complement_loss):
            return None
        if is_loss:
            return Contrast(loss, complement_loss)
        return Contrast(1 - loss, 1 - complement_loss)

    return SearchTarget(key, title, losses, compute_contrast)


def build_unit_score_target(
    rows: RowData, unit_scores: FloatArray, class_counts: Array
) -> SearchTarget:
    """Build the target of the task's per-unit score, stratified by the number of true classes."""
    key, title = rows.schema.task.slice_means[0]
    strata = np.minimum(class_counts.astype(np.intp), _MAX_CLASS_COUNT_STRATUM)
    losses = StratifiedLosses(1 - unit_scores, strata, rows.record.weights, rows.record.groups)
    return build_mean_target(key, title, losses)


def build_change_target(rows: RowData, gains: FloatArray, strata: Array) -> SearchTarget:
    """Build the target of `gains`, each row's improvement on a paired baseline."""
    losses = StratifiedLosses(
        -gains, strata, rows.record.weights, rows.record.groups, are_changes=True
    )

    def compute_contrast(subset: Array) -> Contrast | None:
        """Return the contrast if the subset's total gain is significantly negative."""
        weighted_gains = gains[subset] * rows.weights[subset]
        variance = compute_dot_product(
            weighted_gains, weighted_gains
        ) * losses.compute_design_effect(subset)
        if -weighted_gains.sum() > _MIN_DEGRADATION_Z * np.sqrt(variance):
            return compute_mean_contrast(gains, rows.weights, subset)
        return None

    return SearchTarget(CHANGE_METRIC_KEY, "the change from the baseline", losses, compute_contrast)


def compute_mean_contrast(values: FloatArray, weights: FloatArray, subset: Array) -> Contrast:
    """Return the weighted mean of `values` inside and outside the indices `subset`."""
    subset_weight = weights[subset].sum()
    subset_total = compute_dot_product(weights[subset], values[subset])
    complement_weight = max(weights.sum() - subset_weight, 1e-300)
    complement_total = compute_dot_product(weights, values) - subset_total
    return Contrast(
        float(subset_total / subset_weight), float(complement_total / complement_weight)
    )
