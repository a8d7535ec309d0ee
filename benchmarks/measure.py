"""Measurement of time and peak memory. The memory measurement requires Linux."""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="1", MLFLOW_LOGGING_LEVEL="ERROR")


def read_memory_megabytes(field):
    """Return a `field` of /proc/self/status, such as "VmRSS", in megabytes."""
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(call, time_budget=4.0, max_calls=25, min_calls=1):
    """Return the median seconds of `call`, and the peak megabytes that its first call adds.

    After `min_calls` calls, it stops at `time_budget` seconds or at `max_calls` calls.
    """
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    initial_megabytes, times, peak = read_memory_megabytes("VmRSS"), [], None
    while len(times) < min_calls or (sum(times) < time_budget and len(times) < max_calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        peak = read_memory_megabytes("VmHWM") - initial_megabytes if peak is None else peak
    return {"seconds": statistics.median(times), "megabytes": peak}


def in_process(module, *arguments, python=sys.executable):
    """Run `module` in a new process, to isolate its memory, and parse its last line as JSON."""
    process = subprocess.run(
        [python, "-m", module, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parent.parent,
    )
    if process.returncode:
        raise RuntimeError(process.stderr[-3000:])
    return json.loads(process.stdout.splitlines()[-1])


def sqlite_store(directory):
    """Point MLflow at a new SQLite store and experiment in `directory`."""
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{directory}/mlflow.db")
    mlflow.set_experiment(
        experiment_id=mlflow.create_experiment("benchmark", Path(directory, "artifacts").as_uri())
    )
