"""Interval coverage with downsampled, weighted negatives and few false positives."""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy import special

from evalreport import evaluate

POSITIVE_COUNT, NEGATIVE_COUNT = 500, 2000
KEYS = (
    "accuracy",
    "balanced_accuracy",
    "precision",
    "recall",
    "specificity",
    "npv",
    "f1",
    "mcc",
    "kappa",
    "f1_macro",
    "roc_auc",
    "average_precision",
    "ks",
)


def simulate(negative_weight, expected_false_positives, shift, is_stratified, repeats, seed=0):
    """Return each key's coverage and relative width over `repeats` samples.

    The number of positives is binomial unless `is_stratified`. The intervals always assume that it
    is random.
    """
    rng = np.random.default_rng(seed)
    threshold = special.ndtri(1 - expected_false_positives / NEGATIVE_COUNT)

    def evaluate_sample(noise, positive_count):
        y = (np.arange(len(noise)) < positive_count).astype(int)
        weights = np.where(y, 1, negative_weight)
        return evaluate(y, scores=noise + shift * y, threshold=threshold, sample_weight=weights)

    sizes = POSITIVE_COUNT * 500, NEGATIVE_COUNT * 500
    quantiles = np.concatenate([special.ndtri((np.arange(size) + 0.5) / size) for size in sizes])
    true_values = np.array(_get_metric_values(evaluate_sample(quantiles, sizes[0])))
    row_count = POSITIVE_COUNT + NEGATIVE_COUNT
    positive_counts = (
        [POSITIVE_COUNT] * repeats
        if is_stratified
        else rng.binomial(row_count, POSITIVE_COUNT / row_count, repeats)
    )
    samples = [
        evaluate_sample(rng.standard_normal(row_count), positive_count)
        for positive_count in positive_counts
    ]
    low, high = np.array([[report.intervals[key] for key in KEYS] for report in samples]).T
    ideal_widths = np.ptp(
        np.percentile(list(map(_get_metric_values, samples)), [2.5, 97.5], axis=0), axis=0
    )
    is_covered = (low <= true_values[:, None]) & (true_values[:, None] <= high)
    widths = np.median(high - low, axis=1) / ideal_widths
    columns = {"stratified": is_stratified, "coverage": is_covered.mean(axis=1), "width": widths}
    return pd.DataFrame({"key": KEYS, **columns})


def _get_metric_values(evaluate_sample):
    return [evaluate_sample.metrics[key] for key in KEYS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats = parser.parse_args().repeats
    settings = itertools.product([10, 50, 200], [0.5, 2, 5], [2, 3.5], [False, True])
    with ProcessPoolExecutor() as pool:
        futures = [
            pool.submit(simulate, *setting, repeats, seed) for seed, setting in enumerate(settings)
        ]
        by_key = pd.concat(future.result() for future in futures).groupby(["key", "stratified"])
    print(by_key.agg({"coverage": "min", "width": "median"}).unstack().round(3).to_string())


if __name__ == "__main__":
    main()
