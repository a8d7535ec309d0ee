"""Per-row options in the training hooks."""

import numpy as np

from tests.integrations.test_evaluator import evaluate_outputs


def test_sensitive_features_apply_only_to_the_validation_set():
    y, key = np.arange(40) % 2, "demographic_parity_difference/half"
    options = {
        "sensitive_features": {"half": np.arange(40) < 20},
        "require": f"{key} < 0.1",
        "metrics": key,
    }
    arguments = {"y": y, "y_pred": y * (np.arange(40) < 20)}
    report = evaluate_outputs(options, **arguments)
    assert report.metrics[key] == 0.5 and not report.passed
    assert key not in evaluate_outputs(options, "test", **arguments).metrics
