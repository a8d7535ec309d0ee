"""Finds the metric that a key such as "recall_at_specificity/0.95" names."""

import contextlib
from collections.abc import Callable
from functools import partial

from evalreport.metrics.base import Metric
from evalreport.metrics.named.binary_rates import BINARY_RATES
from evalreport.metrics.named.costs import COST, KAPPA_QUADRATIC, MAE, build_net_benefit
from evalreport.metrics.named.gains import GINI, build_lift
from evalreport.metrics.named.gaps import GAP_DEFINITIONS, build_gap_metric
from evalreport.metrics.named.operating_points import (
    build_constrained_metric,
    build_top_fraction_metric,
)
from evalreport.metrics.named.recalibration import INTERCEPT, SLOPE
from evalreport.utils.errors import InputError, mark_argument

_METRICS_BY_KEY = {
    metric.description.key: metric
    for metric in (COST, KAPPA_QUADRATIC, MAE, SLOPE, INTERCEPT, GINI, *BINARY_RATES)
}
_PARAMETRIC_FACTORIES: dict[str, Callable[[float], Metric]] = {
    "recall_at_specificity": partial(build_constrained_metric, "recall", "specificity"),
    "specificity_at_recall": partial(build_constrained_metric, "specificity", "recall"),
    "precision_at_recall": partial(build_constrained_metric, "precision", "recall"),
    "recall_at_precision": partial(build_constrained_metric, "recall", "precision"),
    "precision_at_top": partial(build_top_fraction_metric, "precision"),
    "recall_at_top": partial(build_top_fraction_metric, "recall"),
    "lift_at_top": build_lift,
    "net_benefit": build_net_benefit,
}


def find_named_metric(key: object, argument: str) -> Metric | None:
    """Return the on-request metric that `key` names, or None for any other key.

    The key may start with a run's prefix, such as "eval/". If its parameter is missing or out of
    range, raise an `InputError` that names `argument`.
    """
    if not isinstance(key, str) or "_by_class/" in key:
        return None
    *prefix_segments, last_segment = key.split("/")
    if gap := _find_gap_metric(key, argument):
        return gap
    if last_segment in _METRICS_BY_KEY:
        return _METRICS_BY_KEY[last_segment]
    if last_segment in _PARAMETRIC_FACTORIES:  # The parameter is missing.
        family, level_text = last_segment, ""
    else:
        family, level_text = "".join(prefix_segments[-1:]), last_segment
    if family not in _PARAMETRIC_FACTORIES:
        return None
    level = 0.0
    with contextlib.suppress(ValueError):
        level = float(level_text.removesuffix("%"))
    if 0 < level <= 1 and not level_text.endswith("%") and (level < 1 or family != "net_benefit"):
        return _PARAMETRIC_FACTORIES[family](level)
    example = level / 100 if 0 < level < 100 and level != 1 else 0.9
    raise InputError(
        f"{argument} names {key!r}, which needs a number in (0, 1). Write it like "
        f"'{family}/{example:g}'."
    )


def _find_gap_metric(key: str, argument: str) -> Metric | None:
    """Return the gap that `key` names, or None. The feature's name may contain slashes.

    If `key` has a gap family but no feature name, raise an `InputError` that names `argument`.
    """
    segments = key.split("/")
    index = next((index for index, part in enumerate(segments) if part in GAP_DEFINITIONS), None)
    if index is None:
        return None
    if index == len(segments) - 1:
        raise InputError(
            f"{argument} names {key!r}, which needs a column of "
            f"{mark_argument('sensitive_features')}. Write it like '{segments[index]}/sex'."
        )
    return build_gap_metric(segments[index], "/".join(segments[index + 1 :]))
