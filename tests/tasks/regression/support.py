"""Data and calls that the regression tests share."""

import numpy as np

from evalreport import evaluate

KEYS = ["rmse", "mae", "r2", "mape", "median_absolute_error", "max_error", "mean_error"]


def generate_targets(row_count=600, noise=1.0, seed=0):
    """Return targets that depend only on `row_count`, and predictions with normal errors."""
    y = np.random.default_rng(row_count).normal(50, 5, row_count)
    return y, y + np.random.default_rng(seed).normal(0, noise, row_count)


def evaluate_regression(y, y_pred, **options):
    return evaluate(y, y_pred, task="regression", **options)
