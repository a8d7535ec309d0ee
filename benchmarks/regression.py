"""Coverage, false verdicts, false findings and speed of the regression task.

Run one of them as `python -m benchmarks.regression coverage`, `verdicts`, `spots` or `speed`.
"""

import argparse
import logging
import tempfile
import time
from collections import Counter

import numpy as np
import pandas as pd

import evalreport
from evalreport.uncertainty.intervals import IntervalCalculator

INTERVAL_KEYS = ("rmse", "mae", "r2", "mape", "median_absolute_error", "mean_error")
POPULATION_SIZE = 2_000_000
GROUP_SIZE = 10
# Each takes a generator and the feature, and returns one error for each row.
ERROR_DISTRIBUTIONS = {
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "skewed (exponential)": lambda rng, x: rng.exponential(size=len(x)) - 1,
    "skewed (lognormal)": lambda rng, x: rng.lognormal(size=len(x)) - np.exp(0.5),
    "heteroscedastic": lambda rng, x: np.exp(0.5 * x) * rng.normal(size=len(x)),
    "heavy-tailed (t, 5)": lambda rng, x: rng.standard_t(5, len(x)),
    "heavy-tailed (t, 3)": lambda rng, x: rng.standard_t(3, len(x)),
}
# The error distribution, the sampling design and the row counts.
SETTINGS = [
    *((name, "rows", (30, 200, 2000)) for name in ERROR_DISTRIBUTIONS),
    ("heavy-tailed (t, 5)", "weights", (200,)),
    ("heavy-tailed (t, 5)", "groups", (100, 500)),
]


def draw_sample(rng, distribution, design, row_count, model_count=1):
    """Return positive targets, the predictions of equally good models, and the options."""
    x = rng.normal(size=row_count)
    y = 20 * np.exp(0.15 * x)
    draw_errors = ERROR_DISTRIBUTIONS[distribution]
    shared_errors = draw_errors(rng, x)
    options = {"task": "regression"}
    if design == "weights":
        options["sample_weight"] = rng.lognormal(sigma=0.8, size=row_count)
    if design == "groups":
        options["groups"] = np.arange(row_count) // GROUP_SIZE
    predictions = []
    for _ in range(model_count):
        errors = shared_errors if model_count == 1 else 0.7 * (shared_errors + draw_errors(rng, x))
        if design == "groups":
            errors = errors + rng.normal(size=row_count // GROUP_SIZE).repeat(GROUP_SIZE)
        predictions.append(y + errors)
    return y, predictions, options


def compute_intervals(report):
    """Return the intervals of `report`, without the time that its other analyses take."""
    source = report._source
    sample = source.build_sampling_design()
    calculator = IntervalCalculator(sample, source.metric_values, source.request.metric_set)
    return calculator.compute_all().intervals


def measure_coverage(trial_count):
    """Print how often each interval holds the metric's value on a large population."""
    table = {}
    for distribution, design, row_counts in SETTINGS:
        rng = np.random.default_rng(0)
        y, (y_pred,), _ = draw_sample(rng, distribution, design, POPULATION_SIZE)
        expected = evalreport.evaluate(y, y_pred, task="regression").metrics
        for row_count in row_counts:
            hits = Counter()
            for _ in range(trial_count):
                y, (y_pred,), options = draw_sample(rng, distribution, design, row_count)
                intervals = compute_intervals(evalreport.evaluate(y, y_pred, **options))
                for key in INTERVAL_KEYS:
                    hits[key] += intervals[key][0] <= expected[key] <= intervals[key][1]
            table[distribution, design, row_count] = hits
    print((100 * pd.DataFrame(table).T / trial_count).round(1).to_string())


def measure_verdicts(trial_count):
    """Print how often two equally good models differ, and how often one gets a warning."""
    table = {}
    for distribution, design, row_counts in SETTINGS:
        rng = np.random.default_rng(1)
        for row_count in row_counts[:2]:
            counts = Counter()
            for _ in range(trial_count):
                y, (first, second), options = draw_sample(rng, distribution, design, row_count, 2)
                baseline = evalreport.evaluate(y, first, **options)
                report = evalreport.evaluate(y, second, baseline=baseline, **options)
                counts["verdict"] += report.verdict in ("better", "worse", "mixed")
                counts["warning"] += any(item.severity == "warning" for item in baseline.findings)
                verdicts = report.comparison["verdict"]
                for key in INTERVAL_KEYS:
                    counts[key] += verdicts[key] in ("better", "worse")
            table[distribution, design, row_count] = counts
    print((100 * pd.DataFrame(table).T / trial_count).round(1).to_string())


def measure_spots(trial_count):
    """Print how often a sound model gets `weak_slice`, and how often a planted bias is found."""
    row_count, table = 2000, {}
    for distribution in ERROR_DISTRIBUTIONS:
        rng, counts = np.random.default_rng(2), Counter()
        for _ in range(trial_count):
            x = rng.normal(size=row_count)
            slices = {"x": x, "a": rng.random(row_count), "b": rng.random(row_count)}
            errors = ERROR_DISTRIBUTIONS[distribution](rng, x)
            options = {"task": "regression", "slices": slices}
            sound = evalreport.evaluate(5 * x - errors, 5 * x, **options)
            counts["false weak_slice"] += "weak_slice" in [item.code for item in sound.findings]
            bias = 0.6 * errors.std() * ((slices["a"] > 0.7) & (slices["b"] < 0.33))
            spots = evalreport.evaluate(5 * x - errors + bias, 5 * x, **options).weak_spots[:1]
            counts["bias found first"] += any(
                spot.kind == "systematic" and set(spot.columns) == {"a", "b"}
                for spot in spots.itertuples()
            )
        table[distribution] = counts
    print((100 * pd.DataFrame(table).T / trial_count).round(1).to_string())


def measure_speed(trial_count):
    """Print the seconds to log a report on a million rows, beside MLflow's default evaluator."""
    import mlflow

    logging.disable(logging.WARNING)
    y, (y_pred,), options = draw_sample(np.random.default_rng(0), "normal", "rows", 1_000_000)
    frame = pd.DataFrame({"y": y, "y_pred": y_pred})
    calls = {
        "evalreport": lambda run: evalreport.log_evaluation(run, y, y_pred, **options),
        "mlflow.models.evaluate": lambda run: mlflow.models.evaluate(
            data=frame, targets="y", predictions="y_pred", model_type="regressor"
        ),
    }
    seconds = {name: [] for name in calls}
    with tempfile.TemporaryDirectory() as directory:
        mlflow.set_tracking_uri(f"sqlite:///{directory}/mlflow.db")
        experiment_id = mlflow.create_experiment("speed", f"{directory}/artifacts")
        for _ in range(trial_count + 1):  # The first round imports modules.
            for name, call in calls.items():
                with mlflow.start_run(experiment_id=experiment_id) as run:
                    start = np.array([time.perf_counter(), time.process_time()])
                    call(run)
                    seconds[name].append([time.perf_counter(), time.process_time()] - start)
    for name, timings in seconds.items():
        elapsed, cpu = np.median(timings[1:], axis=0)
        print(f"{name}: {elapsed:.2f} s, {cpu:.2f} s of CPU time (medians of {trial_count})")


def main():
    """Run the measurement that the command line names."""
    measurements = {
        "coverage": (measure_coverage, 1000),
        "verdicts": (measure_verdicts, 500),
        "spots": (measure_spots, 100),
        "speed": (measure_speed, 5),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--trials", type=int)
    arguments = parser.parse_args()
    measure, default_trial_count = measurements[arguments.measurement]
    measure(arguments.trials or default_trial_count)


if __name__ == "__main__":
    main()
