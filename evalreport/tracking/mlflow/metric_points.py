"""Computes the points to log so that MLflow displays the metrics of the current report only.

For each key, MLflow displays the point with the greatest step, and the latest of those. It cannot
delete a point, but it hides NaN.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from mlflow.entities import Metric

from evalreport.tracking.location import GATES_PASSED, ArtifactLocation
from evalreport.tracking.mlflow.index import ReportIndex


class MetricPoint(NamedTuple):
    """One metric value to log, with its step and its model."""

    key: str
    value: float
    step: int
    model_id: str | None = None


def get_gates_key(name: str) -> str:
    """Return the key of the metric that records whether the report `name` passed its gates."""
    return f"{name}/{GATES_PASSED}"


def find_owned_keys(name: str, index: ReportIndex, latest: Mapping[str, Metric]) -> set[str]:
    """Return the keys whose displayed point the index records as logged for a report of `name`.

    The "gates_passed" key is included whenever `latest` has it.
    """
    entries = index.list_entries(name)
    timestamps = {timestamp for entry in entries for timestamp in entry.metric_timestamps}
    keys = {key for entry in entries if entry.values for key in entry.values.metrics}
    owned_keys = {key for key in keys & latest.keys() if latest[key].timestamp in timestamps}
    return owned_keys | (latest.keys() & {get_gates_key(name)})


def compute_metric_step(
    location: ArtifactLocation,
    keys: Collection[str],
    index: ReportIndex,
    latest: Mapping[str, Metric],
) -> int:
    """Return `location.step`, or for a final report one more than the highest step so far.

    A final report reuses an earlier final report's step if no later step has been logged. With no
    earlier steps, it is 0.
    """
    if location.step is not None:
        return location.step
    entries = index.list_entries(location.name)
    keys = {*keys, *find_owned_keys(location.name, index, latest)}
    steps = [entry.metric_step + (entry.step is not None) for entry in entries]
    final_step = max((entry.metric_step for entry in entries if entry.step is None), default=0)
    steps += [latest[k].step + 1 for k in keys if k in latest and latest[k].step > final_step]
    return int(max(steps, default=0))


def revoke_gates_passed(name: str, latest: Mapping[str, Metric]) -> list[MetricPoint]:
    """Return a NaN point that hides "gates_passed" if the run displays it as 1, else []."""
    metric = latest.get(get_gates_key(name))
    return [MetricPoint(metric.key, math.nan, metric.step)] if metric and metric.value == 1 else []


def compute_corrections(
    name: str, new_points: Collection[MetricPoint], index: ReportIndex, latest: Mapping[str, Metric]
) -> list[MetricPoint]:
    """Return the points that restore the current report's values once `new_points` are logged.

    A key that the current report lacks gets NaN. A key whose displayed point is the user's is left
    unchanged. While an upload is incomplete, a "gates_passed" of 1 also gets NaN.
    """
    current = index.get_current(name)
    if current is None or current.values is None:
        return []
    expected = dict(current.values.metrics)
    if index.is_incomplete(name) and expected.get(get_gates_key(name)) == 1:
        del expected[get_gates_key(name)]
    displayed = {key: MetricPoint(key, math.nan, 0) for key in expected.keys() - latest.keys()}
    for key in find_owned_keys(name, index, latest):
        displayed[key] = MetricPoint(key, latest[key].value, latest[key].step)
    for point in new_points:
        if point.key not in latest or point.step >= latest[point.key].step:
            displayed[point.key] = point
    # A model displays its own metrics, so a key of its earlier report is retired there too.
    model_keys = {
        key
        for entry in index.list_entries(name)
        if entry.values and entry.model_id == current.model_id
        for key in entry.values.metrics
    }
    corrections = []
    for key, point in displayed.items():
        value = expected.get(key, math.nan)
        if value != point.value and not (math.isnan(value) and math.isnan(point.value)):
            model_id = current.model_id if key in model_keys else None
            step = max(point.step, current.metric_step)
            corrections.append(MetricPoint(key, value, step, model_id))
    return corrections
