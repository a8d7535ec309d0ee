"""Time evalreport and other tools on the same seeded data, each in its own process."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measure import in_process
from tests.data_generators import generate_predictions

# (row count, class count, compared tools, reference tool of the ratio)
REPORT_CASES = [
    (10_000, 2, ("mlflow", "evidently", "manual"), "mlflow"),
    (10_000, 10, ("mlflow", "evidently", "manual"), "evidently"),
    (10_000, 100, ("mlflow", "evidently", "manual"), "evidently"),
    (1_000_000, 2, ("mlflow", "evidently", "manual"), "mlflow"),
    (1_000_000, 10, ("mlflow", "evidently", "manual"), "mlflow"),
    (50_000, 1000, ("manual",), "manual"),
]
METRIC_CASES = [
    (rows, classes, ("sklearn", "rapidstats"), None) for rows, classes, *_ in REPORT_CASES
]


def prepare_evidently_environment(directory):
    """Return the Python of a separate environment for Evidently, which requires pandas < 3."""
    python = directory / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "evidently", "mlflow", "pandas<3"], check=True
        )
    return python


def print_timing_table(kind, cases, arguments):
    """Print each tool's time and memory as a Markdown table. `kind` is "metrics" or "report"."""
    names = list(dict.fromkeys(tool for case in cases for tool in case[2]))
    print(f"\n| Rows × classes | Input | evalreport | {' | '.join(names)} | Ratio |")
    print("|---" * (len(names) + 4) + "|")
    for rows, classes, tools, reference_tool in cases:
        measurements = {}
        with tempfile.TemporaryDirectory() as directory:
            for purpose, size, seed in (("warm", 10 * classes + 500, 1), ("timed", rows, 0)):
                data = generate_predictions(size, classes, seed=seed)
                for index, array in enumerate(data):
                    np.save(f"{directory}/{purpose}-{index}.npy", array)
            for name in ("evalreport", *(() if arguments.only_evalreport else tools)):
                python = (
                    prepare_evidently_environment(arguments.evidently_env)
                    if name == "evidently"
                    else sys.executable
                )
                measurements[name] = in_process(
                    "benchmarks.compared_tools", f"{name}_{kind}", directory, python=python
                )
        cells = [
            f"{measurements[name]['seconds']:.3g} s, {measurements[name]['megabytes']:.0f} MB"
            if name in measurements
            else ""
            for name in ("evalreport", *names)
        ]
        ratio = ""
        if not arguments.only_evalreport:
            reference_tool = reference_tool or min(
                tools, key=lambda name: measurements[name]["seconds"]
            )
            speedup = (
                measurements[reference_tool]["seconds"] / measurements["evalreport"]["seconds"]
            )
            ratio = f"{speedup:.1f}× {reference_tool}"
        input_megabytes = sum(array.nbytes for array in data) / 2**20
        print(
            f"| {rows:,} × {classes:,} | {input_megabytes:.0f} MB |",
            f"{' | '.join(cells)} | {ratio} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["metrics", "report"])
    parser.add_argument(
        "--case",
        action="append",
        metavar="ROWS,CLASSES,TOOL",
        help="With --only, time this case against one tool in place of the table. Repeatable.",
    )
    parser.add_argument("--only-evalreport", action="store_true", help="Skip other tools.")
    parser.add_argument("--evidently-env", type=Path, default=Path(".venv-evidently").absolute())
    arguments = parser.parse_args()
    if arguments.case and not arguments.only:
        parser.error("--case requires --only.")
    selected_cases = [
        (int(rows), int(classes), (tool,), tool)
        for rows, classes, tool in (case.split(",") for case in arguments.case or ())
    ]
    for kind, cases in (("metrics", METRIC_CASES), ("report", REPORT_CASES)):
        if arguments.only in (None, kind):
            print_timing_table(kind, selected_cases or cases, arguments)


if __name__ == "__main__":
    main()
