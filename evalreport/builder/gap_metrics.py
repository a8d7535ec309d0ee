"""Adds the gaps of each sensitive feature to a request, once the features' names are known."""

from collections.abc import Collection
from dataclasses import replace

from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.named.gaps import GAP_DEFINITIONS, GapMetric, build_gap_metric
from evalreport.utils import formatting
from evalreport.utils.errors import InputError, mark_argument


def add_gap_metrics(request: ReportRequest, feature_names: Collection[str]) -> ReportRequest:
    """Return `request` with every gap of `feature_names`.

    Raise `InputError` if it names the gap of another feature.
    """
    for key, metric in request.metric_set.named.items():
        if isinstance(metric, GapMetric) and metric.feature_name not in feature_names:
            raise InputError(
                f"The key {key!r} names the column {metric.feature_name!r}, but "
                f"{mark_argument('sensitive_features')} has "
                f"{formatting.join_reprs(feature_names) or 'none'}. Pass it there."
            )
    if not feature_names:
        return request
    gaps = [build_gap_metric(family, name) for name in feature_names for family in GAP_DEFINITIONS]
    return replace(request, metric_set=request.metric_set.extend(gaps))
