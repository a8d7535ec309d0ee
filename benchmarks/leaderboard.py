"""The error rates, power, bias correction, time and memory of a leaderboard."""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from evalreport import Report, compare, evaluate, log_evaluation
from evalreport.api.report import wrap_results
from tests import data_generators

BASE_ACCURACY = 0.85
SEED_SETTINGS = [(2, 3, 0.5), (2, 3, 2), (2, 5, 1), (8, 3, 2), (5, 5, 2)]
# With no lead, the first entry ties with the best, which is the hardest case for retaining it.
RANKING_SETTINGS = [
    *({"entry_count": count} for count in (2, 3, 10, 50)),
    {"entry_count": 10, "lead": 0.003},
    *(
        {"entry_count": entry_count, "seed_count": seed_count, "seed_deviation": deviation}
        for entry_count, seed_count, deviation in SEED_SETTINGS
    ),
    {"entry_count": 10, "lead": 0.015, "row_count": 10_000},
]
SELECTION_SETTINGS = [
    {"entry_count": 40, "accuracy_deviation": 0.0},
    {"entry_count": 40, "accuracy_deviation": 0.01},
    {"entry_count": 5, "accuracy_deviation": 0.03},
]


def generate_reports(accuracies, row_count, rng, pairing="blocks"):
    """Yield the reports of models with the true `accuracies`, whose noise has correlation 0.8.

    With `pairing="blocks"` a report has no rows, as after a default `log_evaluation`.
    """
    y, noise = rng.integers(2, size=row_count), rng.standard_normal((row_count, 2))
    for accuracy in accuracies:
        y_pred = data_generators.generate_scores(y, 2, accuracy, rng, noise).argmax(axis=1)
        if pairing == "none":
            counts = np.bincount(2 * y + y_pred, minlength=4).reshape(2, 2)
            yield Report.from_confusion_matrix(counts)
        else:
            report = evaluate(y, y_pred)
            yield report if pairing == "rows" else wrap_results(report._results, None)


def simulate_ranking(
    repeat_count,
    entry_count,
    lead=0.0,
    seed_count=1,
    seed_deviation=0.0,
    row_count=2000,
    pairing="blocks",
    seed=0,
):
    """Return how often there is a single contender, and how often the first entry is one.

    The first entry's accuracy is higher by `lead`. `seed_deviation` is the standard deviation
    between seeds, in multiples of the test set's standard error.
    """
    rng = np.random.default_rng(seed)
    means = np.repeat(BASE_ACCURACY + lead * (np.arange(entry_count) == 0), seed_count)
    deviation = seed_deviation * np.sqrt(BASE_ACCURACY * (1 - BASE_ACCURACY) / row_count)
    outcomes = []
    for _ in range(repeat_count):
        accuracies = rng.normal(means, deviation).round(4)
        reports = list(generate_reports(accuracies, row_count, rng, pairing))
        starts = range(0, len(reports), seed_count)
        contenders = compare({i: reports[i : i + seed_count] for i in starts}).contenders
        outcomes.append(
            {"single contender": len(contenders) == 1, "first is a contender": "0" in contenders}
        )
    return pd.DataFrame(outcomes).mean().to_dict()


def simulate_selection(repeat_count, entry_count, accuracy_deviation, row_count=1000, seed=0):
    """Return the mean error of the winner's value and of its corrected value, in points."""
    rng = np.random.default_rng(seed)
    errors = []
    for _ in range(repeat_count):
        accuracies = rng.normal(BASE_ACCURACY, accuracy_deviation, entry_count).round(3)
        board = compare(dict(enumerate(generate_reports(accuracies, row_count, rng))))
        estimates = np.array([board.table["value"].iloc[0], board.bias_corrected_value])
        errors.append(100 * (estimates - accuracies[int(board.best)]))
    bias, corrected_bias = np.mean(errors, axis=0).tolist()
    standard_error = float(np.std(errors, axis=0, ddof=1)[1] / np.sqrt(repeat_count))
    return {"bias": bias, "corrected bias": corrected_bias, "standard error": standard_error}


def simulate_cross_validation(repeat_count, estimator, row_count=400, fold_count=5, seed=0):
    """Return the false verdict rates between two fits of `estimator` on equivalent features."""
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    rng = np.random.default_rng(seed)
    folds = np.arange(row_count) % fold_count
    outcomes = []
    for _ in range(repeat_count):
        y = rng.integers(2, size=row_count)
        features = rng.standard_normal((2, row_count, 8)) + 0.25 * y[:, None]
        first, second = (
            cross_val_predict(estimator, x, y, cv=PredefinedSplit(folds), method="predict_proba")[
                :, 1
            ]
            for x in features
        )
        outcome = {}
        for name, options in {"with folds": {"folds": folds}, "without folds": {}}.items():
            options = {"score_kind": "probability", **options}
            baseline = evaluate(y, second >= 0.5, second, **options)
            report = evaluate(y, first >= 0.5, first, baseline=baseline, **options)
            outcome[name] = report.verdict in ("better", "worse", "mixed")
        board = compare([evaluate(y, scores >= 0.5, folds=folds) for scores in (first, second)])
        outcomes.append(outcome | {"single contender": len(board.contenders) == 1})
    return pd.DataFrame(outcomes).mean().to_dict()


def print_ranking_rates(arguments):
    for seed, setting in enumerate(RANKING_SETTINGS):
        rates = simulate_ranking(arguments.repeats, **setting, pairing=arguments.pairing, seed=seed)
        print(setting, rates, flush=True)


def print_selection_bias(arguments):
    for seed, setting in enumerate(SELECTION_SETTINGS):
        print(setting, simulate_selection(arguments.repeats, **setting, seed=seed), flush=True)


def print_cross_validation_rates(arguments):
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.tree import DecisionTreeClassifier

    for estimator in (LogisticRegression(), DecisionTreeClassifier(), KNeighborsClassifier()):
        print(estimator, simulate_cross_validation(arguments.repeats, estimator), flush=True)


def log_runs(directory, run_count, log_predictions, row_count=100_000, class_count=10):
    """Log `run_count` models to a new SQLite store in `directory`, and return the run ids."""
    import mlflow

    from benchmarks.measure import sqlite_store

    sqlite_store(directory)
    rng = np.random.default_rng(0)
    y = rng.integers(class_count, size=row_count)
    noise = rng.standard_normal((row_count, class_count))
    run_ids = []
    for index in range(run_count):
        scores = data_generators.generate_scores(y, class_count, BASE_ACCURACY, rng, noise)
        with mlflow.start_run() as run:
            mlflow.log_param("trial", index)
            log_evaluation(run, y, scores=scores, log_predictions=log_predictions)
        run_ids.append(run.info.run_id)
    return run_ids


def measure_comparison(tracking_uri, run_ids):
    """Return the seconds and the peak megabytes of comparing `run_ids`, with the page."""
    import mlflow

    from benchmarks.measure import measure

    client = mlflow.MlflowClient(tracking_uri)
    client.get_run(run_ids[0])  # Imports the store, which the measurement should not include.
    return measure(lambda: compare(dict(enumerate(run_ids)), client=client).html(), 0)


def print_time_and_memory(arguments):
    """Compare `arguments.runs` runs in a new process. Each stored run is loaded several times."""
    for log_predictions in (False, True):
        with tempfile.TemporaryDirectory() as directory:
            run_ids = log_runs(directory, arguments.stored_runs, log_predictions)
            sources = np.resize(run_ids, arguments.runs).tolist()
            tracking_uri = f"sqlite:///{Path(directory, 'mlflow.db')}"
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                result = pool.apply(measure_comparison, (tracking_uri, sources))
            print(f"{log_predictions=}", result, flush=True)


def main():
    commands = {
        "ranking": print_ranking_rates,
        "selection": print_selection_bias,
        "folds": print_cross_validation_rates,
        "memory": print_time_and_memory,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--pairing", choices=["blocks", "rows", "none"], default="blocks")
    parser.add_argument("--runs", type=int, default=500, help="The runs to compare, for memory.")
    parser.add_argument("--stored-runs", type=int, default=20, help="The distinct ones of those.")
    arguments = parser.parse_args()
    commands[arguments.command](arguments)


if __name__ == "__main__":
    main()
