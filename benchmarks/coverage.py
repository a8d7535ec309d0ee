"""Coverage and width of each metric's confidence interval.

Samples are drawn with replacement from a large population, whose metrics are the true values.
Coverage is over the samples that have an interval. Width is relative to the ideal width, which is
that of the central 95% of the estimates.
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalreport import evaluate
from evalreport.metrics.metric_set import CLASS_METRICS
from tests import data_generators


@dataclass(frozen=True)
class Scenario:
    task: str
    size: int
    classes: int
    rare: float | None
    accuracy: float
    weights: str
    mislabelled: bool = False
    """Whether half of the errors are label noise, on which the model is confident."""
    has_scores: bool = False
    """Whether segmentation has scores. The other tasks always have them."""


def iterate_scenarios():
    grid = [None, 0.02], [0.7, 0.99], ["none", "independent", "on errors"]
    for size, *parameters in itertools.product([100, 1000, 10_000], *grid):
        for classes in (2, 6):
            yield Scenario("classification", size, classes, *parameters)
            if 0.99 in parameters:
                yield Scenario("classification", size, classes, *parameters, mislabelled=True)
        yield Scenario("multilabel", size, 8, *parameters)
    for size, classes, accuracy, weights in itertools.product(
        [10, 40, 200], [3, 11], [0.7, 0.97], ["none", "independent"]
    ):
        yield Scenario("segmentation", size, classes, None, accuracy, weights)
    for size, classes, accuracy in itertools.product([10, 40, 200], [2, 6], [0.7, 0.97]):
        weights = "none" if (classes == 2) == (accuracy == 0.7) else "independent"
        yield Scenario("segmentation", size, classes, None, accuracy, weights, has_scores=True)
    for accuracy in (0.1, 0.7):  # Over many classes, errors average out and biases do not.
        yield Scenario("classification", 3000, 60, None, accuracy, "none")
    yield Scenario("multilabel", 300, 60, 0.1, 0.7, "none")
    for size, classes in itertools.product([10, 40, 200], [2, 6]):
        options = {"mislabelled": True, "has_scores": True}
        yield Scenario("segmentation", size, classes, None, 0.97, "none", **options)


def generate_population(scenario, rng, rows):
    """Return `y`, `y_pred`, `scores` and `sample_weight` of the scenario's population."""
    label_noise_rate = (1 - scenario.accuracy) / 2 * scenario.mislabelled
    if scenario.task == "segmentation":
        y, y_pred = data_generators.generate_masks(
            rows // 50, scenario.classes, rng, scenario.accuracy, side=16
        )
        scores = None
        if scenario.has_scores:
            scores = data_generators.generate_mask_scores(
                y, scenario.classes, rng, scenario.accuracy + label_noise_rate
            )
            y_pred = scores.argmax(axis=1)
        if label_noise_rate:  # Whole images have the wrong mask.
            y = np.where(
                rng.random((len(y), 1, 1)) < label_noise_rate, (y + 1) % scenario.classes, y
            )
    elif scenario.task == "multilabel":
        y, scores = data_generators.generate_label_sets(
            rows, scenario.classes, rng, scenario.accuracy, scenario.rare
        )
        y_pred = scores >= 0.5
    else:
        y, y_pred, scores = data_generators.generate_predictions(
            rows, scenario.classes, scenario.accuracy + label_noise_rate, scenario.rare, rng
        )
        other_class = (y + rng.integers(1, scenario.classes, rows)) % scenario.classes
        y = np.where(rng.random(rows) < label_noise_rate, other_class, y)
    is_misclassified = (y != y_pred).reshape(len(y), -1).any(axis=1)
    weights = {
        "none": None,
        "independent": rng.lognormal(0, 0.5, len(y)),
        "on errors": 1 + 2.0 * is_misclassified,
    }
    return {"y": y, "y_pred": y_pred, "scores": scores, "sample_weight": weights[scenario.weights]}


def simulate(scenario, repeats, rows=200_000, seed=0):
    """Return the scenario with each result of `measure_coverage`, over `repeats` samples."""
    rng = np.random.default_rng(seed)
    population = generate_population(scenario, rng, rows)
    options = {"task": scenario.task, "labels": range(scenario.classes)}
    population_report = evaluate(**population, **options)

    def evaluate_sample():
        row_indices = rng.integers(len(population["y"]), size=scenario.size)
        arguments = {
            name: None if column is None else column[row_indices]
            for name, column in population.items()
        }
        return evaluate(**arguments, **options)

    keys = list_interval_keys(population_report, scenario.classes)
    coverage_rows = measure_coverage(
        population_report, keys, (evaluate_sample() for _ in range(repeats))
    )
    return [{**vars(scenario), **row} for row in coverage_rows]


def list_interval_keys(population_report, classes):
    """List the overall keys with intervals, and the per-class keys of the last, rarest class."""
    keys = [key for key in population_report.intervals if key not in CLASS_METRICS.columns]
    return keys + [f"{column}_by_class/{classes - 1}" for column in CLASS_METRICS.columns]


def measure_coverage(population_report, keys, reports):
    """Yield each key's coverage and relative width over the samples' `reports`.

    A key is skipped if fewer than 20% of the reports have an interval for it.
    """
    estimates = []
    for report in reports:
        metrics, intervals = report.metrics, report.intervals
        estimates.append(
            [(metrics.get(key, np.nan), *intervals.get(key, (np.nan, np.nan))) for key in keys]
        )
    for key, (values, low, high) in zip(keys, np.transpose(estimates, (1, 2, 0)), strict=True):
        has_interval = ~np.isnan(low)
        if has_interval.mean() >= 0.2:
            true_value, ideal_width = (
                population_report.metrics[key],
                np.ptp(np.percentile(values[has_interval], [2.5, 97.5])),
            )
            yield {
                "key": key.partition("_by_class/")[0],
                "shown": has_interval.sum() / np.count_nonzero(~np.isnan(values)),
                "coverage": (
                    (low[has_interval] <= true_value) & (true_value <= high[has_interval])
                ).mean(),
                "width": np.median((high - low)[has_interval]) / ideal_width
                if ideal_width
                else np.nan,
            }


def summarize_results(results):
    """Return the minimum coverage and the median width by task and key."""
    frame = pd.DataFrame(results)
    has_weighted_errors = frame["weights"] == "on errors"
    # With no wrong labels, such a model's AUC exceeds 0.9995 and barely varies, and 100 rows hold
    # one error. A valid interval is then much wider than ideal, so it is reported separately.
    has_few_errors = (frame["accuracy"] == 0.99) & (~frame["mislabelled"] | (frame["size"] == 100))
    # A sample often contains no mislabeled image, and so no evidence that they exist.
    has_mislabeled_masks = frame["mislabelled"] & (frame["task"] == "segmentation")
    columns = {
        "minimum coverage": (~has_weighted_errors & ~has_mislabeled_masks, "coverage", "min"),
        "with weights on errors": (has_weighted_errors, "coverage", "min"),
        "with wrong masks": (has_mislabeled_masks, "coverage", "min"),
        "median width": (~has_few_errors & ~has_mislabeled_masks, "width", "median"),
        "with few errors": (has_few_errors, "width", "median"),
    }
    return pd.DataFrame(
        {
            name: frame[mask].groupby(["task", "key"])[column].agg(aggregation)
            for name, (mask, column, aggregation) in columns.items()
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--csv", help="Also write every scenario's results to this file.")
    parser.add_argument("--task", help="Run only this task's scenarios.")
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        futures = [
            pool.submit(simulate, scenario, arguments.repeats, seed=seed)
            for seed, scenario in enumerate(iterate_scenarios())
            if arguments.task in (None, scenario.task)
        ]
        results = [row for future in futures for row in future.result()]
    if arguments.csv:
        pd.DataFrame(results).to_csv(arguments.csv, index=False)
    print(summarize_results(results).round(3).to_string())


if __name__ == "__main__":
    main()
