"""Time a small report in a new process: the first logged call, and the command."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks import compared_tools
from benchmarks.measure import in_process, measure, sqlite_store

# (title, the module that the script has already imported, compared tools)
CASES = [
    ("with scikit-learn imported", "sklearn.linear_model", ("mlflow", "manual")),
    ("with no scikit-learn", "numpy", ("manual",)),
]


def measure_first_call(name, imported_module, data_path):
    """Time the first report of the tool `name`, with `imported_module` loaded and a run open."""
    import mlflow

    __import__(imported_module)
    prepare_call = getattr(compared_tools, f"prepare_{name}_report")
    data = list(np.load(data_path).values())
    with tempfile.TemporaryDirectory() as directory:
        sqlite_store(directory)
        with mlflow.start_run():
            # Logging the model is not timed. The other tools' imports are.
            call = prepare_call(*data) if name == "mlflow" else lambda: prepare_call(*data)()
            return measure(call, max_calls=1)["seconds"]


def measure_command(csv_path, checkout):
    """Return the seconds that the command of the clone `checkout` takes on `csv_path`."""
    command = [sys.executable, "-m", "evalreport", csv_path, "-o", csv_path.with_suffix(".html")]
    start = time.perf_counter()
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)
    return time.perf_counter() - start


def print_medians(title, names, measure_seconds, process_count):
    """Print each of `names`' median time and its ratio to the first's, measured in alternation."""
    rounds = [list(map(measure_seconds, names)) for _ in range(process_count)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    cells = (
        f"{name} {seconds:.3g} s ({seconds / medians[0]:.2f}×)"
        for name, seconds in zip(names, medians, strict=True)
    )
    print(f"{title}: {', '.join(cells)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=5, help="The number in each median.")
    parser.add_argument("--checkout", type=Path, help="Another version's clone, for the command.")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        warnings.simplefilter("ignore")
        print(json.dumps(measure_first_call(*arguments.worker)))
        return
    # These import SciPy, which a worker must not have loaded.
    from benchmarks.entry_points import write_csv
    from tests.data_generators import generate_predictions

    with tempfile.TemporaryDirectory() as directory:
        data_path, csv_path = Path(directory, "data.npz"), Path(directory, "predictions.csv")
        np.savez(data_path, *generate_predictions(10_000, 10))
        for title, module, tools in CASES:
            print_medians(
                f"The first call, 10,000 × 10, {title}",
                ("evalreport", *tools),
                lambda name, module=module: in_process(
                    "benchmarks.first_call", "--worker", name, module, data_path
                ),
                arguments.processes,
            )
        write_csv(csv_path, 0.3)
        print_medians(
            f"The command on {csv_path.stat().st_size / 1e6:.1f} MB of CSV",
            [Path(__file__).parent.parent, *filter(None, [arguments.checkout])],
            lambda checkout: measure_command(csv_path, checkout),
            arguments.processes,
        )


if __name__ == "__main__":
    main()
