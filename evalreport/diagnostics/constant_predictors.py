"""The reference value of each metric: that of its best constant predictor."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.diagnostics.task_diagnostics import ConstantPrediction, get_task_diagnostics
from evalreport.metrics.base import ConstantPredictor
from evalreport.metrics.metric_set import MetricSet
from evalreport.variance.sample import Sample

_CONSTANT_SCORES_RULE = "the class frequencies"


class ConstantReference(NamedTuple):
    """A metric's value for its best constant predictor, and what that predictor outputs."""

    value: float
    rule: str


def compute_constant_references(
    keys: Iterable[str], design: Sample, metric_set: MetricSet
) -> dict[str, ConstantReference]:
    """Return the reference of each of `keys` that has one. Ties go to the task's first choice."""
    schema = design.schema
    catalog = metric_set.catalog
    references = {}
    for key in dict.fromkeys(keys):
        if key in metric_set.named and metric_set.named[key].get_unsupported_reason(schema):
            continue
        class_key = catalog.find_class_key(key, schema)
        predictions = get_task_diagnostics(schema.task).list_constant_predictions(
            design, class_key.class_index if class_key else None
        )
        candidates = [
            ConstantReference(value, prediction.rule)
            for prediction in predictions
            if not math.isnan(value := _compute_value(key, prediction, design, metric_set))
        ]
        if not candidates:
            continue
        # Rounding keeps floating-point noise from breaking a tie.
        utilities = [round(catalog.to_higher_is_better(key, value), 12) for value, _ in candidates]
        best = candidates[utilities.index(max(utilities))]
        uses_scores = metric_set.get_definition(key).needs in ("scores", "probabilities")
        if uses_scores and len(set(utilities)) == 1:
            best = best._replace(rule=_CONSTANT_SCORES_RULE)
        references[key] = best
    return references


def _compute_value(
    key: str, prediction: ConstantPrediction, design: Sample, metric_set: MetricSet
) -> float:
    """Return the metric `key` for a model that outputs `prediction` for every item, or NaN."""
    positives = design.confusion_counts.support
    negatives = design.confusion_counts.negatives
    is_predicted = prediction.is_predicted
    counts = ConfusionCounts(
        positives * is_predicted,
        negatives * is_predicted,
        positives * ~is_predicted,
        negatives * ~is_predicted,
        prediction.is_averaged,
    )
    predictor = ConstantPredictor(counts, design.state, design.schema)
    if class_key := metric_set.catalog.find_class_key(key, design.schema):
        per_class = metric_set.columns[class_key.column].compute_constant_values(predictor)
        return float(per_class[class_key.class_index])
    return metric_set.metrics[key].compute_constant_value(predictor)
