"""Time small batches, option overhead and multilabel input, and measure memory."""

import argparse
import json
import statistics
import tempfile
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measure import in_process, measure, sqlite_store
from tests import data_generators


def measure_batch_loop(name, classes):
    """Time the tool `name` on 50,000 rows in batches of 32."""
    import torch

    y, _, scores = data_generators.generate_predictions(50_000, int(classes))
    batches = list(
        zip(torch.tensor(y).split(32), torch.tensor(scores).float().split(32), strict=True)
    )
    del scores

    def run_evalreport():
        from evalreport import Accumulator

        accumulator = Accumulator(labels=range(int(classes)))
        for y, scores in batches:
            accumulator.update(y, scores=scores)
        return accumulator.report().metrics

    def run_torchmetrics():
        from torchmetrics import classification

        metric_names = (
            "Accuracy",
            "F1Score",
            "ConfusionMatrix",
            "AUROC",
            "AveragePrecision",
            "CalibrationError",
        )
        metrics = [
            getattr(classification, f"Multiclass{metric_name}")(int(classes), validate_args=False)
            for metric_name in metric_names
        ]
        for y, scores in batches:
            for metric in metrics:
                metric.update(scores, y)
        return [metric.compute() for metric in metrics]

    return measure(
        {"evalreport": run_evalreport, "torchmetrics": run_torchmetrics}[name],
        time_budget=4,
        max_calls=7,
    )


def measure_slices(name):
    """Time a logged call on 1M binary rows, with 200 slices if `name` is "evalreport"."""
    import mlflow

    from evalreport import log_evaluation

    rng, data = np.random.default_rng(0), data_generators.generate_predictions(1_000_000, 2)
    slices = {
        f"s{index}": rng.choice(np.arange(50).astype(str).astype(object), 1_000_000)
        for index in range(4)
    }
    options = {"slices": slices} if name == "evalreport" else {}
    with tempfile.TemporaryDirectory() as directory:
        sqlite_store(directory)
        with mlflow.start_run():
            log_evaluation(None, *data_generators.generate_predictions(500, 2))
            return measure(lambda: log_evaluation(None, *data, **options), min_calls=3)


def measure_option_overhead(case):
    """Return the median seconds without and with an option, alternating to equalize load."""
    import mlflow

    from benchmarks.named_metrics import NAMED_METRIC_KEYS
    from evalreport import evaluate, log_evaluation

    classes, option, is_logged, has_scores = OVERHEAD_CASES[case]
    data = data_generators.generate_predictions(1_000_000, classes)[: 3 if has_scores else 2]
    groups = np.random.default_rng(0).integers(100_000, size=1_000_000)
    options = {
        "groups": {"groups": groups},
        "names": {"groups": pd.Series(groups).map("patient-{:06}".format)},
        "keys": {"metrics": NAMED_METRIC_KEYS, "costs": {"fp": 1, "fn": 5}, "ordinal": True},
    }[option]

    def call(call_options):
        if not is_logged:
            return evaluate(*data, **call_options).metrics
        with mlflow.start_run():
            return log_evaluation(None, *data, **call_options)

    with tempfile.TemporaryDirectory() as directory:
        sqlite_store(directory)
        times = [
            [
                measure(partial(call, call_options), max_calls=1)["seconds"]
                for call_options in ({}, options)
            ]
            for _ in range(12)
        ]
    return np.median(times[1:], axis=0).tolist()


def measure_multilabel(name):
    """Time the metrics of the tool `name` on 1M rows of 20 labels."""
    from sklearn import metrics

    from evalreport import evaluate

    y, scores = data_generators.generate_label_sets(1_000_000, 20, np.random.default_rng(0))

    def run_sklearn():
        """Compute the rates, Hamming loss, and per-label and micro ROC AUC and AP."""
        y_pred = scores >= 0.5
        metrics.precision_recall_fscore_support(y, y_pred)
        metrics.hamming_loss(y, y_pred)
        for average in (None, "micro"):
            metrics.roc_auc_score(y, scores, average=average)
            metrics.average_precision_score(y, scores, average=average)

    def run_evalreport():
        return evaluate(y, scores=scores, task="multilabel").metrics

    return measure(run_evalreport if name == "evalreport" else run_sklearn)


def measure_memory(case):
    """Return the time and peak megabytes of a full report, and the megabytes of its inputs."""
    from evalreport import evaluate

    rng, options = np.random.default_rng(0), {}
    evaluate(*data_generators.generate_predictions(500, 3)).html()
    if case == "5M binary rows":
        data = data_generators.generate_predictions(5_000_000, 2)
    elif case == "1M × 10 with weights":
        data, options = (
            data_generators.generate_predictions(1_000_000, 10),
            {"sample_weight": rng.random(1_000_000)},
        )
    elif case == "1M × 20 label sets":
        y, scores = data_generators.generate_label_sets(1_000_000, 20, rng)
        data, options = (y, None, scores), {"task": "multilabel"}
    elif case == "masks with scores":
        y = rng.integers(5, size=(16, 512, 512), dtype=np.uint8)
        data = y, None, rng.standard_normal((16, 5, 512, 512), dtype=np.float32)
        options = {"task": "segmentation", "score_kind": "logit"}
    else:
        y, random_labels, random_integers = rng.integers(21_841, size=(3, 1_000_000))
        data, options = (
            (y, np.where(random_integers % 2, y, random_labels)),
            {"baseline": evaluate(y, np.where(random_integers % 3, y, random_labels))},
        )
    input_megabytes = (
        sum(getattr(array, "nbytes", 0) for array in (*data, *options.values())) / 2**20
    )
    return measure(lambda: evaluate(*data, **options).html(), max_calls=1) | {
        "inputs": input_megabytes
    }


# (title, function name and arguments, compared tools, number of processes in the median)
TIMING_CASES = [
    ("Batches of 32, 10 classes", ["measure_batch_loop", 10], ["torchmetrics"], 1),
    ("Batches of 32, 1,000 classes", ["measure_batch_loop", 1000], ["torchmetrics"], 1),
    ("200 slices on 1M binary rows, logged", ["measure_slices"], ["no slices"], 1),
    ("Label sets, 1M × 20", ["measure_multilabel"], ["sklearn"], 1),
]


class OverheadCase(NamedTuple):
    classes: int
    option: str
    is_logged: bool = True
    has_scores: bool = True


OVERHEAD_CASES = {
    "100,000 groups, 2 classes, logged": OverheadCase(2, "groups"),
    "100,000 groups, 7 classes, logged": OverheadCase(7, "groups"),
    "100,000 groups named by text, 2 classes, logged": OverheadCase(2, "names"),
    "100,000 groups named by text, 7 classes, logged": OverheadCase(7, "names"),
    "100,000 groups, 7 classes and no scores, logged": OverheadCase(7, "groups", has_scores=False),
    "Every named key, logged": OverheadCase(2, "keys"),
    "Every named key, metrics alone": OverheadCase(2, "keys", is_logged=False),
}
MEMORY_CASES = [
    "5M binary rows",
    "1M × 10 with weights",
    "1M × 20 label sets",
    "masks with scores",
    "21,841 classes with a baseline",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", help="A part of a case's name, 'overhead' or 'memory'.")
    parser.add_argument("--only-evalreport", action="store_true", help="Skip other tools.")
    parser.add_argument("--worker", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        warnings.simplefilter("ignore")
        print(json.dumps(globals()[arguments.worker[0]](*arguments.worker[1:])))
        return
    for title, (function, *extra_arguments), tools, process_count in TIMING_CASES:
        if (arguments.only or "") in title:
            seconds = {
                name: statistics.median(
                    in_process(
                        "benchmarks.workloads", "--worker", function, name, *extra_arguments
                    )["seconds"]
                    for _ in range(process_count)
                )
                for name in ("evalreport", *(() if arguments.only_evalreport else tools))
            }
            ratios = (
                f"{name} {duration:.3g} s ({duration / seconds['evalreport']:.2f}×)"
                for name, duration in seconds.items()
            )
            print(f"{title}: {', '.join(ratios)}", flush=True)
    for case in OVERHEAD_CASES if arguments.only in (None, "overhead") else ():
        without_option, with_option = in_process(
            "benchmarks.workloads", "--worker", "measure_option_overhead", case
        )
        ratio = with_option / without_option
        print(
            f"{case}: {with_option:.3g} s against {without_option:.3g} s ({ratio:.2f}×)", flush=True
        )
    for case in MEMORY_CASES if arguments.only in (None, "memory") else ():
        result = in_process("benchmarks.workloads", "--worker", "measure_memory", case)
        print(
            f"{case}: {result['megabytes']:.0f} MB beyond {result['inputs']:.0f} MB, in "
            f"{result['seconds']:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
