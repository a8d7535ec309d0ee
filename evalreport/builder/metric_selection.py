"""Resolves the `metric` and `metrics` arguments of the calls that compare several reports."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from evalreport.comparison.comparability import get_incomparability_reason
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.task_metrics import get_task_metrics
from evalreport.results.report import Results
from evalreport.utils.errors import InputError, mark_argument


class MetricSelection(NamedTuple):
    """The metrics of a comparison, and the definitions that compute them."""

    key: str
    """The metric that is tested."""
    requested_keys: tuple[str, ...]
    """The further metrics that the `metrics` argument names."""
    metric_set: MetricSet

    def list_other_keys(self, reference: Results) -> list[str]:
        """Return the requested and the headline keys."""
        return list(dict.fromkeys([*self.requested_keys, *reference.headline.keys]))

    def get_settings(self, results: Results) -> Hashable:
        """Return the settings that the metrics depend on: the prevalence and any costs.

        The costs are included only if "cost" is a selected metric.
        """
        uses_costs = "cost" in (self.key, *self.requested_keys)
        return results.schema.prevalence, results.schema.costs if uses_costs else None

    def needs_recomputation(self, results: Results, reference: Results) -> bool:
        """Return whether `results` lacks a named metric, or the settings of `reference`.

        A named metric also needs it if its positive class or its definition differs.
        """
        if self.get_settings(results) != self.get_settings(reference):
            return True
        schema, reference_schema = results.schema, reference.schema
        return any(
            math.isnan(results.metric_values.get_value(key, schema))
            or schema.pos_label_index != reference_schema.pos_label_index
            or get_incomparability_reason(key, reference, results, self.metric_set)
            for key in self.metric_set.named
        )

    def add_descriptions(self, results: Results, all_results: Sequence[Results]) -> Results:
        """Return `results` with a catalog that describes each selected metric."""
        catalog = results.metric_values.catalog
        catalogs = [self.metric_set.catalog, *(item.metric_values.catalog for item in all_results)]
        missing = {
            key: other.metrics[key]
            for key in (self.key, *self.requested_keys)
            for other in catalogs
            if key not in catalog.metrics and key in other.metrics
        }
        catalog = replace(catalog, metrics=catalog.metrics | missing)
        return replace(results, metric_values=replace(results.metric_values, catalog=catalog))

    def get_comparable_value(self, key: str, results: Results, reference: Results) -> float:
        """Return the metric `key`, or NaN if `results` defines it differently from `reference`."""
        portable_key = reference.metric_values.catalog.to_portable_key(key, reference.schema)
        if get_incomparability_reason(portable_key, reference, results, self.metric_set):
            return math.nan
        return results.metric_values.get_value(portable_key, results.schema)


def select_metrics(
    metric: str | None, metrics: str | Sequence[str] | None, all_results: Sequence[Results]
) -> MetricSelection:
    """Validate `metric` and `metrics`. `metric` defaults to the most common primary metric."""
    if metric is None:
        metric = Counter(results.primary_metric for results in all_results).most_common(1)[0][0]
    if not isinstance(metrics, str | Sequence | None):
        raise InputError(f"{mark_argument('metrics')} must be a list of keys; got {metrics!r}.")
    schema = all_results[0].schema
    task = get_task_metrics(schema.task)
    descriptions = {}
    for results in all_results:
        descriptions.update(results.metric_values.catalog.metrics)
    catalog = replace(task.metric_set.catalog, metrics=descriptions)
    named_metrics = []

    def resolve_key(key: object, argument: str) -> str:
        """Return the canonical form of `key`, and collect its definition if it is a named one."""
        if isinstance(key, str):
            key = catalog.strip_prefix(key)
        if named := task.resolve_named_key(key, mark_argument(argument)):
            key, definition = named
            named_metrics.append(definition)
            return task.metric_set.with_named([definition]).catalog.validate_key(
                key, schema, mark_argument(argument)
            )
        return catalog.validate_key(key, schema, mark_argument(argument))

    tested_key = resolve_key(metric, "metric")
    requested = [metrics] if isinstance(metrics, str) else metrics or ()
    requested_keys = tuple(dict.fromkeys(resolve_key(key, "metrics") for key in requested))
    return MetricSelection(tested_key, requested_keys, task.metric_set.with_named(named_metrics))
