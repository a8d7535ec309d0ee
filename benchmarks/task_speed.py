"""Time regression, entities, per-image metrics, fairness and ids through each entry point.

The times are CPU seconds, after a warm-up. A report includes its page.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

from evalreport import Accumulator, evaluate
from evalreport.cli.command import main as command
from tests import data_generators

BATCH_COUNT = 200
SENTENCE_LENGTH = 20
IMAGE_SIDE = 64
BINARY = {"labels": [0, 1]}
TAGS = np.array(["O", "B-PER", "I-PER", "B-LOC", "I-LOC"])


def generate_binary(size, rng):
    y, y_pred, scores = data_generators.generate_predictions(size, 2, seed=rng.integers(100))
    return {"y": y, "y_pred": y_pred, "scores": scores[:, 1]}


def generate_regression(size, rng):
    y = rng.lognormal(size=size)
    return {"y": y, "y_pred": y + rng.normal(size=size)}


def generate_entities(size, rng):
    shape = size // SENTENCE_LENGTH, SENTENCE_LENGTH
    y, noise = rng.choice(TAGS, (2, *shape), p=[0.8, 0.06, 0.04, 0.06, 0.04])
    return {"y": y.tolist(), "y_pred": np.where(rng.random(shape) < 0.9, y, noise).tolist()}


def generate_masks(size, rng):
    y, y_pred = data_generators.generate_masks(size // 500, 3, rng, side=IMAGE_SIDE)
    return {"y": y, "y_pred": y_pred}


def generate_features(size, rng):
    return pd.DataFrame({"region": rng.choice(list("abcde"), size)})


def add_column(option, generate_column):
    """Return a generator of binary predictions with the per-row `option`."""
    return lambda size, rng: generate_binary(size, rng) | {option: generate_column(size, rng)}


# By title: the generator of the per-row arguments, the other options, and the command's flags.
CASES = {
    "binary": (generate_binary, BINARY, ["--scores", "scores"]),
    "binary with ids": (
        add_column("ids", lambda size, rng: rng.permutation(size)),
        BINARY,
        ["--scores", "scores", "--id", "ids"],
    ),
    "fairness": (
        add_column("sensitive_features", generate_features),
        BINARY,
        ["--scores", "scores", "--sensitive-feature", "region"],
    ),
    "regression": (generate_regression, {"task": "regression"}, ["--task", "regression"]),
    "entities": (
        generate_entities,
        {"task": "token_classification", "labels": TAGS.tolist()},
        ["--task", "token_classification"],
    ),
    "per-image metrics": (
        generate_masks,
        {"task": "segmentation", "labels": [0, 1, 2], "metrics": ["image_dice", "hausdorff_95"]},
        None,
    ),
}


def stream_report(columns, options):
    """Return the page of an `Accumulator` that gets `columns` in `BATCH_COUNT` batches."""
    accumulator, row_count = Accumulator(**options), len(columns["y"])
    batch_size = -(-row_count // BATCH_COUNT)
    for start in range(0, row_count, batch_size):
        accumulator.update(
            **{name: values[start : start + batch_size] for name, values in columns.items()}
        )
    return accumulator.report().html()


def prepare_calls(case, size, directory):
    """Return the call of each entry point on `size` rows or tokens, by name."""
    generate_columns, options, flags = CASES[case]
    columns = generate_columns(size, np.random.default_rng(0))
    calls = {
        "metrics": lambda: dict(evaluate(**columns, **options).metrics),
        "report": lambda: evaluate(**columns, **options).html(),
        "stream": lambda: stream_report(columns, options),
    }
    if flags is not None:
        path = Path(directory, "predictions.parquet")
        table = dict(columns)
        features = table.pop("sensitive_features", {})
        pd.DataFrame(table | dict(features)).to_parquet(path)

        def run_command():
            result = CliRunner().invoke(command, [str(path), "-o", f"{path}.html", *flags])
            assert result.exit_code == 0, result.output

        calls["command"] = run_command
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--only", choices=list(CASES))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for case in [arguments.only] if arguments.only else CASES:
            for call in prepare_calls(case, 2000, directory).values():
                call()
            for size in arguments.sizes:
                cells = []
                for name, call in prepare_calls(case, size, directory).items():
                    start = time.process_time()
                    call()
                    cells.append(f"{name} {time.process_time() - start:.3g} s")
                print(f"{case}, size {size:,}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
