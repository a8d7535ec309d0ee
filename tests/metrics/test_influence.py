"""First-order influences against finite differences in each row's weight."""

import numpy as np
import pytest
from scipy import special

from evalreport import evaluate
from evalreport.metrics.metric_set import CLASS_METRICS
from evalreport.metrics.named.keys import find_named_metric
from evalreport.variance.aligned import align_single

NAMED_KEYS = ["cost", "mae", "kappa_quadratic", "net_benefit/0.3", "calibration_slope"]
BUILT_IN_KEYS = ["accuracy", "brier", "log_loss", "roc_auc", "average_precision", "ks"]


@pytest.mark.parametrize("rows_per_unit", [1, 4])
def test_influence_is_the_derivative_by_the_log_weight(rows_per_unit):
    rng, step = np.random.default_rng(0), 1e-4
    y, weights = rng.integers(2, size=80), rng.uniform(1, 2, 80)
    scores = special.expit(rng.normal(size=80) + y - 0.5)
    unit_codes = np.arange(80) // rows_per_unit
    options = {"labels": [0, 1], "costs": {"fp": 1, "fn": 3}, "ordinal": True}
    options |= {"scores": scores, "metrics": NAMED_KEYS}
    groups = unit_codes if rows_per_unit > 1 else None
    report = evaluate(y, sample_weight=weights, groups=groups, **options)
    metric_set = CLASS_METRICS.with_named(find_named_metric(key, "metrics") for key in NAMED_KEYS)
    model = align_single(report._record, report._schema)
    reduced = [
        evaluate(y, sample_weight=weights * (1 - step * (unit_codes == unit)), **options).metrics
        for unit in range(8)
    ]
    for key in NAMED_KEYS + BUILT_IN_KEYS:
        expected = [(report.metrics[key] - metrics[key]) / step for metrics in reduced]
        actual = metric_set.compute_influence(key, model).expand_values()[:8]
        assert actual == pytest.approx(expected, rel=2e-3, abs=1e-6), key
