"""Evaluates one frame through each entry point, both with its rows kept and with them reduced."""

import numpy as np
import pytest

from evalreport import Accumulator, evaluate
from evalreport.readers import evaluate as file_evaluation
from evalreport.utils import limits

ENTRY_POINTS = [
    "call",
    "accumulator",
    "reduced accumulator",
    "command",
    "streamed command",
    "reduced command",
]
_FLAGS = {"groups": "--group", "ids": "--id"}


@pytest.fixture(params=ENTRY_POINTS)
def evaluate_frame(request, monkeypatch, command):
    """A function of a frame with `y` and `y_pred`, whose other arguments name its columns."""
    if request.param.startswith("reduced"):
        monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 10)
        monkeypatch.setattr(limits, "GATED_EXACT_SCORES", 10)
    if request.param.endswith(" command"):
        monkeypatch.setattr(file_evaluation, "MAX_BUFFERED_BYTES", 0)

    def get_arguments(frame, slices, keys):
        columns = {option: frame[name] for option, name in keys.items()}
        return {"y": frame["y"], "y_pred": frame["y_pred"], "slices": frame[slices], **columns}

    def evaluate_with_call(frame, slices, require=(), *, passed=True, **keys):
        return evaluate(**get_arguments(frame, slices, keys), require=require)

    def evaluate_with_accumulator(frame, slices, require=(), *, passed=True, **keys):
        workers = [Accumulator(labels=[0, 1], require=require) for _ in range(2)]
        for index, rows in enumerate(np.array_split(np.arange(len(frame)), 5)):
            workers[index % 2].update(**get_arguments(frame.iloc[rows], slices, keys))
        workers[0]._builder.compress()
        workers[0].merge(workers[1])
        return workers[0].report()

    def evaluate_with_command(frame, slices, require=(), *, passed=True, **keys):
        frame.to_csv("predictions.csv", index=False)
        flags = [f"--require={gate}" for gate in require]
        flags += [f"{_FLAGS[option]}={name}" for option, name in keys.items()]
        flags += ["--slice", ",".join(slices)]
        return command("predictions.csv", *flags, status=0 if passed else 1).report

    functions = {
        "call": evaluate_with_call,
        "accumulator": evaluate_with_accumulator,
        "command": evaluate_with_command,
    }

    def evaluate_and_check(*arguments, passed=True, **keys):
        report = functions[request.param.split()[-1]](*arguments, passed=passed, **keys)
        assert report.passed is passed
        return report

    return evaluate_and_check
