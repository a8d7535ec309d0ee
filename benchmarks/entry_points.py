"""Time each feature through each entry point, at three input sizes."""

import argparse
import contextlib
import os
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from benchmarks.measure import measure, sqlite_store
from benchmarks.named_metrics import NAMED_METRIC_KEYS
from evalreport import Accumulator, evaluate, log_evaluation
from tests import data_generators
from tests.servers import run_mlflow_server


def build_arguments_by_feature(row_count):
    """Return the arguments of `evaluate` that exercise each feature, by feature name."""
    y, y_pred, scores = data_generators.generate_predictions(row_count, 7)
    rng, names = np.random.default_rng(1), np.array([f"class {index}" for index in range(7)])
    multiclass = {"y": y, "y_pred": y_pred, "scores": scores}
    label_sets, set_scores = data_generators.generate_label_sets(row_count, 20, rng)
    baseline_scores = data_generators.generate_scores(y, 7, 0.8, rng)
    binary = dict(zip(multiclass, data_generators.generate_predictions(row_count, 2), strict=True))
    groups = {"groups": rng.integers(row_count // 10, size=row_count)}
    return {
        "integers": multiclass,
        "NumPy strings": multiclass | {"y": names[y], "y_pred": names[y_pred]},
        "pandas strings": multiclass
        | {"y": pd.Series(names[y]), "y_pred": pd.Series(names[y_pred])},
        "categoricals": multiclass
        | {"y": pd.Categorical(names[y]), "y_pred": pd.Categorical(names[y_pred])},
        "lists": {name: array.tolist() for name, array in multiclass.items()},
        "a frame of scores": multiclass | {"scores": pd.DataFrame(scores, columns=list("0123456"))},
        "float32": multiclass | {"scores": scores.astype(np.float32)},
        "logits": multiclass | {"scores": np.log(scores) + 1, "score_kind": "logit"},
        "heavy ties": multiclass | {"scores": scores.round(2)},
        "weights": multiclass | {"sample_weight": rng.random(row_count)},
        "200 slices": multiclass
        | {
            "slices": {
                f"s{index}": rng.integers(50, size=row_count).astype(str) for index in range(4)
            }
        },
        "a baseline": multiclass | {"baseline": evaluate(y, scores=baseline_scores)},
        "groups of 10 rows": multiclass | groups,
        "binary": binary,
        "binary, every named key": binary
        | {"metrics": NAMED_METRIC_KEYS, "costs": {"fp": 1, "fn": 5}, "ordinal": True},
        "binary, groups of 10 rows": binary | groups,
        "a binary baseline": binary
        | {
            "baseline": evaluate(
                binary["y"], scores=data_generators.generate_scores(binary["y"], 2, 0.8, rng)
            )
        },
        "20 labels, multilabel": {"y": label_sets, "scores": set_scores, "task": "multilabel"},
    }


def evaluate_in_batches(y, y_pred, scores):
    """Return the report of an `Accumulator` that is updated with 32 rows at a time."""
    accumulator = Accumulator(labels=range(7))
    for start in range(0, len(y), 32):
        accumulator.update(*(array[start : start + 32] for array in (y, y_pred, scores)))
    return accumulator.report()


def evaluate_with_plugin(y, y_pred, scores):
    import mlflow

    table = pd.DataFrame(scores, columns=list("0123456")).assign(y=y, y_pred=y_pred)
    config = {"scores": list("0123456")}
    mlflow.models.evaluate(
        data=table,
        targets="y",
        predictions="y_pred",
        model_type="classifier",
        evaluators="evalreport",
        evaluator_config=config,
    )


def benchmark_features(sizes):
    """Print a Markdown table of the seconds per feature, entry point and row count."""
    import mlflow

    print(
        "| Input | "
        + " | ".join(
            f"{entry_point}, {row_count:,}"
            for entry_point in ("Metrics", "Logged")
            for row_count in sizes
        )
        + " |"
    )
    print("|---" * (2 * len(sizes) + 1) + "|")
    arguments_by_size = [build_arguments_by_feature(row_count) for row_count in sizes]

    def print_row(name, entry_points, feature):
        entry_points[-1](**arguments_by_size[0][feature])
        times = [
            measure(
                lambda entry_point=entry_point, arguments=arguments: entry_point(
                    **arguments[feature]
                ),
                1,
                5,
                3,
            )["seconds"]
            if entry_point
            else None
            for entry_point in entry_points
            for arguments in arguments_by_size
        ]
        print(
            f"| {name} | "
            + " | ".join(f"{seconds:.2g} s" if seconds else "" for seconds in times)
            + " |",
            flush=True,
        )

    with tempfile.TemporaryDirectory() as directory:
        sqlite_store(directory)
        with mlflow.start_run():
            for feature in arguments_by_size[0]:
                print_row(
                    feature,
                    [
                        lambda **arguments: dict(evaluate(**arguments).metrics),
                        lambda **arguments: log_evaluation(None, **arguments),
                    ],
                    feature,
                )
            print_row(
                "batches of 32",
                [
                    evaluate_in_batches,
                    lambda **arguments: evaluate_in_batches(**arguments).log(None),
                ],
                "integers",
            )
            print_row("the plug-in", [None, evaluate_with_plugin], "integers")


def measure_cold_start(*arguments, repeats=15):
    """Return the minimum seconds and the peak megabytes of a new Python process."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - start)
        assert status == 0, arguments
    return min(times), usage.ru_maxrss / 1024


def write_csv(path, megabytes):
    """Write a CSV file of three-class predictions that has at least `megabytes` MB."""
    with path.open("wb") as file:
        seed = 0
        while file.tell() < megabytes * 1e6:
            y, y_pred, scores = data_generators.generate_predictions(
                min(int(megabytes * 1e4), 200_000), 3, seed=seed
            )
            table = pyarrow.table(
                {"y": y, "y_pred": y_pred, **{f"p{index}": scores[:, index] for index in range(3)}}
            )
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=not seed))
            seed += 1


def benchmark_cold_starts():
    for code in (
        "import numpy, pandas",
        "import evalreport",
        "from evalreport import evaluate, log_evaluation",
    ):
        print(f"{code}: {measure_cold_start('-c', code)[0]:.2f} s")
    print(f"evalreport --help: {measure_cold_start('-m', 'evalreport', '--help')[0]:.2f} s")
    with tempfile.TemporaryDirectory() as directory:
        for megabytes in (0.5, 100, 1000):
            write_csv(Path(directory, "p.csv"), megabytes)
            command = "-m", "evalreport", f"{directory}/p.csv", "-o", f"{directory}/r.html"
            seconds, peak = measure_cold_start(*command, repeats=2)
            print(
                f"evalreport on {megabytes} MB of CSV: {seconds:.1f} s, {peak:.0f} MB", flush=True
            )
        y, random_labels, random_integers = np.random.default_rng(0).integers(
            21_841, size=(3, 1_000_000)
        )
        np.savez(f"{directory}/p.npz", y=y, y_pred=np.where(random_integers % 2, y, random_labels))
        seconds, peak = measure_cold_start(
            "-m", "evalreport", f"{directory}/p.npz", *command[-2:], repeats=2
        )
        print(f"evalreport on 1M rows of 21,841 classes: {seconds:.1f} s, {peak:.0f} MB")


@contextlib.contextmanager
def run_latency_proxy(port, seconds):
    """Yield the URL of a loopback proxy to `port` that delays each request by `seconds`."""

    class RelayHandler(socketserver.BaseRequestHandler):
        def handle(self):
            response_received = threading.Event()
            response_received.set()
            with (
                socket.create_connection(("127.0.0.1", port)) as upstream,
                contextlib.suppress(OSError),
            ):
                for connection in (upstream, self.request):
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

                def forward_responses():
                    with contextlib.suppress(OSError):
                        while data := upstream.recv(2**16):
                            response_received.set()
                            self.request.sendall(data)
                        self.request.shutdown(socket.SHUT_RDWR)

                threading.Thread(target=forward_responses, daemon=True).start()
                while data := self.request.recv(2**16):
                    if response_received.is_set():
                        response_received.clear()
                        time.sleep(seconds)
                    upstream.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), RelayHandler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()


def benchmark_server_latency():
    import mlflow

    data = data_generators.generate_predictions(10_000, 7)
    with tempfile.TemporaryDirectory() as directory, run_mlflow_server(Path(directory)) as url:
        for delay in (0, 0.05):
            with run_latency_proxy(int(url.rpartition(":")[2]), delay) as address:
                client = mlflow.MlflowClient(address)
                run = client.create_run("0")
                seconds = measure(
                    lambda run=run, client=client: log_evaluation(run, *data, client=client), 6, 7
                )["seconds"]
                print(
                    f"10,000 × 7 to a server with {delay * 1000:.0f} ms of latency: {seconds:.2f} s"
                )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # MLflow's evaluate warns on each call.
    benchmarks = {
        "cold": benchmark_cold_starts,
        "server": benchmark_server_latency,
        "features": lambda: benchmark_features((10_000, 100_000, 1_000_000)),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(benchmarks))
    selected_name = parser.parse_args().only
    for name in [selected_name] if selected_name else benchmarks:
        benchmarks[name]()
