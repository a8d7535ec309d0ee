"""Loads a stored report from a file or from MLflow."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalreport.results.report import Evaluation
from evalreport.tracking.location import ArtifactLocation
from evalreport.utils.errors import InputError


def is_path(source: object) -> bool:
    """Return whether `source` is a file system path. A run id has no dot or slash."""
    if isinstance(source, str) and source.startswith(("runs:/", "models:/")):
        return False
    return isinstance(source, os.PathLike) or (
        isinstance(source, str) and any(char in source for char in "./\\")
    )


def validate_source(source: Any) -> None:
    """Raise `InputError` unless `source` is a string, a path or an MLflow run."""
    if not isinstance(source, str | os.PathLike) and not hasattr(
        getattr(source, "info", None), "run_id"
    ):
        raise InputError(
            f"Cannot read a report from a {type(source).__name__}. Pass a Report, an MLflow "
            "run, a run id, a URI such as models:/churn@champion, or the path of a report.json."
        )


def load_report(
    source: Any, client: Any, location: ArtifactLocation, *, is_baseline: bool = False
) -> Evaluation:
    """Load the report at a path, or the one at `location` in a run or of a model."""
    validate_source(source)
    if is_path(source):
        return _load_file(Path(source))
    from evalreport.tracking.mlflow.loading import load_logged_report

    return load_logged_report(source, client, location, is_baseline=is_baseline)


def load_baseline(source: Any, client: Any, name: str) -> Evaluation:
    """Load a baseline unless `source` is one. A model's other reports become `alternatives`."""
    if isinstance(source, Evaluation):
        return source
    baseline = load_report(source, client, ArtifactLocation(name, None), is_baseline=True)
    if is_path(source) and not baseline.results.title and baseline.results.run is None:
        baseline = replace(baseline, results=replace(baseline.results, title=Path(source).name))
    # The run's parameters may hold credentials, and a baseline is pickled with its request.
    alternatives = tuple(replace(alternative, params={}) for alternative in baseline.alternatives)
    return replace(baseline, params={}, alternatives=alternatives)


def _load_file(path: Path) -> Evaluation:
    """Load the report.json at or in `path`, with the predictions.npz next to it."""
    from evalreport.serialization.bundle import PREDICTIONS_FILE, REPORT_FILE, decode_bundle

    path = path / REPORT_FILE if path.is_dir() else path
    predictions_path = path.with_name(PREDICTIONS_FILE)
    try:
        return decode_bundle(
            path.read_bytes(),
            lambda: predictions_path.read_bytes() if predictions_path.exists() else None,
            str(path),
        )
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Pass the path of a saved report.json."
        ) from None
