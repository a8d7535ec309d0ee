"""The metrics that lead the report, and the constant predictor's values for them."""

from collections.abc import Sequence

import numpy as np

from evalreport.diagnostics.constant_predictors import compute_constant_references
from evalreport.diagnostics.outcome_costs import compute_outcome_costs
from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues, find_rare_classes
from evalreport.results.verdict import Headline
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.task import ClassProfile
from evalreport.utils.types import Array
from evalreport.variance.sample import Sample

MIN_CLASS_ROWS = 10
"""The class size below which per-class metrics are too noisy to interpret (tuned)."""
_MAX_STRAY_SHARE = 0.05
"""The largest fraction of the rows in such classes that the default metrics ignore (tuned)."""
_DEFAULT_KEY_COUNT = 5
_MAX_KEY_COUNT = 8
# Accuracy is included so that the headline shows why it is undefined.
_KEYS_WITHOUT_PREDICTIONS = ("roc_auc", "average_precision", "ks", "accuracy")


def get_default_primary_metric(metric_values: MetricValues, schema: InputSchema) -> str:
    """Return the key of the primary metric to use if the user sets none."""
    if not schema.has_predictions:
        return _KEYS_WITHOUT_PREDICTIONS[0]
    return schema.task.get_default_primary_metric(_build_class_profile(metric_values, schema))


def build_headline(request: ReportRequest, design: Sample, metric_values: MetricValues) -> Headline:
    """Select the headline metrics, and compute their constant predictor and chance values."""
    schema = design.schema
    metric_set = request.metric_set
    default_key = get_default_primary_metric(metric_values, schema)
    primary_key = request.primary_metric or default_key
    requested_keys = tuple(dict.fromkeys([primary_key, *request.requested_keys, *metric_set.named]))
    keys = _select_keys(requested_keys, metric_values, schema, metric_set)

    skill_keys = _select_skill_keys(design, primary_key, default_key)
    references = compute_constant_references([*keys, default_key, *skill_keys], design, metric_set)
    has_binary_costs = schema.pos_label_index is not None and "cost" in metric_values.values
    return Headline(
        keys=keys,
        constant_predictor_values={key: value for key, (value, _) in references.items()},
        constant_rules={key: references[key].rule for key in keys if key in references},
        primary_is_explicit=request.primary_metric is not None,
        chance_levels={key: references[key].value for key in skill_keys if key in references},
        requested_keys=requested_keys,
        outcome_costs=compute_outcome_costs(design) if has_binary_costs else (),
    )


def _build_class_profile(metric_values: MetricValues, schema: InputSchema) -> ClassProfile:
    """Summarize the properties of the classes that determine the default metrics."""
    has_positive_class = schema.pos_label_index is not None
    support = metric_values.per_class["support"]
    if schema.prevalence is None:  # A reweighted class can have many rows and little support.
        support = support * ~_find_stray_classes(metric_values)
    is_imbalanced = len(find_rare_classes(support)) > 0
    is_only_ranked = schema.has_default_threshold and "roc_auc" in metric_values.values
    return ClassProfile(
        schema.is_binary,
        has_positive_class,
        is_imbalanced,
        is_only_ranked,
        metric_values.values.keys(),
    )


def _find_stray_classes(metric_values: MetricValues) -> Array:
    """Return a mask of the classes that are too small to decide the choice of default metrics.

    They have too few rows for a stable recall. None is stray unless two other classes remain and
    hold almost all rows.
    """
    support = metric_values.per_class["support"]
    is_small = support < MIN_CLASS_ROWS * metric_values.mean_weight
    is_negligible = support[is_small].sum() <= _MAX_STRAY_SHARE * support.sum()
    is_stray: Array = is_small & is_negligible & (np.count_nonzero(~is_small) >= 2)
    return is_stray


def list_default_keys(metric_values: MetricValues, schema: InputSchema) -> Sequence[str]:
    """Return the keys of the task's headline metrics in order of priority, defined or not."""
    if not schema.has_predictions:
        return _KEYS_WITHOUT_PREDICTIONS
    return schema.task.get_headline_keys(_build_class_profile(metric_values, schema))


def _select_keys(
    requested_keys: tuple[str, ...],
    metric_values: MetricValues,
    schema: InputSchema,
    metric_set: MetricSet,
) -> tuple[str, ...]:
    """Return `requested_keys`, padded to `_DEFAULT_KEY_COUNT` with the task's default keys.

    The result is truncated to `_MAX_KEY_COUNT` keys. Undefined defaults that need scores are
    skipped.
    """
    # A metric that needs no scores is kept even if it is undefined, since that is informative.
    default_keys = [
        key
        for key in list_default_keys(metric_values, schema)
        if key in metric_values.values or metric_set.metrics[key].needs == "predictions"
    ]
    key_count = min(max(_DEFAULT_KEY_COUNT, len(requested_keys)), _MAX_KEY_COUNT)
    return tuple(dict.fromkeys([*requested_keys, *default_keys]))[:key_count]


def _select_skill_keys(design: Sample, primary_key: str, default_key: str) -> list[str]:
    """Return the metrics to compare with the constant predictor, most suitable first."""
    schema = design.schema
    keys = ["cost"] if primary_key == "cost" else []
    if schema.is_ordinal:
        keys.append("kappa_quadratic")
    if schema.is_binary and schema.has_default_threshold:
        keys.append("roc_auc")
    if schema.background_index is not None:  # Mean recall then ignores most false positives.
        return [*keys, default_key]
    keys.append(schema.task.chance_comparison_key or default_key)
    # One small class leaves balanced accuracy without an interval.
    if keys[-1] == "balanced_accuracy" and (design.class_sizes >= MIN_CLASS_ROWS).sum() >= 2:
        keys.append("accuracy")
    return keys
