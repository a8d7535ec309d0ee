"""The count jackknife against recounting without each unit."""

import numpy as np
import pytest

from evalreport import evaluate
from evalreport.metrics.metric_set import CLASS_METRICS
from evalreport.variance.aligned import align_single

ROW_COUNT = 45


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("unanswered_rate", [0, 0.15])
def test_influence_equals_the_leave_one_out_difference(is_grouped, unanswered_rate):
    rng = np.random.default_rng(0)
    y = np.arange(ROW_COUNT) % 3
    y_pred = np.where(rng.random(ROW_COUNT) < 0.6, y, rng.integers(3, size=ROW_COUNT))
    y_pred[rng.random(ROW_COUNT) < unanswered_rate] = 9
    unit_codes = np.arange(ROW_COUNT) // (5 if is_grouped else 1)
    weights = rng.uniform(1, 3, ROW_COUNT) if is_grouped else np.ones(ROW_COUNT)

    def evaluate_rows(mask, **options):
        return evaluate(
            y[mask], y_pred[mask], labels=range(3), sample_weight=weights[mask], **options
        )

    report = evaluate_rows(unit_codes >= 0, groups=unit_codes if is_grouped else None)
    model = align_single(report._record, report._schema)
    reduced = [evaluate_rows(unit_codes != unit).metrics for unit in np.unique(unit_codes)]
    keys = [key for key in report.metrics if key != "accuracy"]  # Its influence is first-order.
    keys += ["precision_by_class/0", "f1_by_class/1", "recall_by_class/2"]
    for key in keys:
        expected = [report.metrics[key] - metrics[key] for metrics in reduced]
        # The effect on a class that the unit does not contain is linearized.
        is_linearized = key.startswith(("specificity", "npv", "ovr_accuracy"))
        tolerance = 0.25 * np.abs(expected).max() if is_linearized else 1e-7
        actual = CLASS_METRICS.compute_influence(key, model).expand_values()
        assert actual == pytest.approx(expected, abs=tolerance), key
