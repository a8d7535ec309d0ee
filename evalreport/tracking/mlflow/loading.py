"""Loads a logged report from a run, or from the model that it is about."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import mlflow

from evalreport.results.report import Evaluation
from evalreport.results.run import RunName
from evalreport.serialization.bundle import REPORT_FILE
from evalreport.tracking.location import PAGE_FILE, STEP_DIRECTORY, ArtifactLocation
from evalreport.tracking.mlflow import artifacts, legacy
from evalreport.tracking.mlflow.errors import LOGGER, translate_errors
from evalreport.tracking.mlflow.index import ReportIndex
from evalreport.tracking.mlflow.model_reports import ModelReport, find_model_reports
from evalreport.tracking.mlflow.models import ModelReference, resolve_model, resolve_run_path
from evalreport.tracking.mlflow.run import MlflowRun, get_run_id
from evalreport.tracking.mlflow.status_tags import INCOMPLETE, get_status_tag
from evalreport.utils import formatting
from evalreport.utils.errors import InputError, ReportNotFoundError


def load_logged_report(
    source: Any, client: Any, location: ArtifactLocation, *, is_baseline: bool = False
) -> Evaluation:
    """Load the report of a run, a `runs:/` URI or a `models:/` URI.

    Parameters
    ----------
    source : Run or str
    client : MlflowClient or None
    location : ArtifactLocation
        With no step, the current report of that name.
    is_baseline : bool
        For a model, consider every name, and load its reports on other test sets as the
        result's `alternatives`.
    """
    load = partial(_load_source, source, client, location, is_baseline)
    return translate_errors(load, client, InputError)


def _load_source(
    source: Any, client: Any, location: ArtifactLocation, is_baseline: bool
) -> Evaluation:
    """Load the evaluation of a run, a run id, a runs:/ URI or a models:/ URI.

    `is_baseline` is as in `load_logged_report`.
    """
    client = client or mlflow.MlflowClient()
    if not isinstance(source, str) or not source.startswith(("runs:/", "models:/")):
        return _load_from_run(MlflowRun(get_run_id(source), client), location)
    if source.startswith("models:/"):
        model = resolve_model(source, client)
    else:
        run_id, _, path = source.removeprefix("runs:/").strip("/").partition("/")
        run = MlflowRun(get_run_id(run_id), client)
        if not path:
            return _load_from_run(run, location)
        if evaluation := _load_from_path(run, path, location.step):
            return evaluation
        model = resolve_run_path(run, path)
    return _load_from_model(source, model, client, location, is_baseline)


def _load_from_path(run: MlflowRun, path: str, step: int | None) -> Evaluation | None:
    """Load the report at an artifact path. Return None if the path may be a model's."""
    directory = path.removesuffix(f"/{REPORT_FILE}").removesuffix(f"/{PAGE_FILE}")
    name, _, last_segment = directory.rpartition("/")
    if name and (match := STEP_DIRECTORY.fullmatch(last_segment)):
        if evaluation := _read_report(run, ArtifactLocation(name, int(match[1]))):
            return evaluation
    elif directory != path:
        if evaluation := _read_report(run, ArtifactLocation(directory, None)):
            return evaluation
    elif f"{path}.report" in run.tags or REPORT_FILE in run.list_files(path):
        return _load_from_run(run, ArtifactLocation(path, step))
    if directory != path:
        raise InputError(f"The run {run.id} has no report at {path}. Pass runs:/{run.id} alone.")
    return None


def _load_from_model(
    uri: str,
    model: ModelReference,
    client: mlflow.MlflowClient,
    location: ArtifactLocation,
    is_baseline: bool,
) -> Evaluation:
    """Load the report of `model` that matches `location`, or raise `InputError`.

    If `is_baseline`, reports of any name qualify, and one per test set is loaded into
    `alternatives`. Otherwise the name must match, except that "eval" falls back to any name.
    """
    reports = find_model_reports(model, client, location)
    # The plug-in appends a suffix to the name where a run holds several models or data sets.
    name_pattern = re.compile(rf"{re.escape(location.name)}(-.*-[0-9a-f]{{8}})?")
    if not is_baseline:
        matching = [report for report in reports if name_pattern.fullmatch(report.location.name)]
        reports = (matching or (reports if location.name == "eval" else []))[:1]
    if not reports:
        step_text = "" if location.step is None else f" at step {location.step}"
        advice = f", or pass its run, runs:/{model.run_id}" if model.run_id else ""
        raise InputError(
            f"{uri} has no report named {location.name!r}{step_text}. Any report in its run may "
            f"be of another model. Evaluate it with model_id={uri!r}{advice}."
        )
    # Of several reports on one test set, one with the requested name is preferred.
    by_test_set: dict[object, ModelReport] = {}
    for report in sorted(reports, key=lambda report: report.location.name != location.name):
        by_test_set.setdefault(report.test_set or report, report)
    evaluations = {
        report: _load_model_report(uri, model, report)
        for report in dict.fromkeys([reports[0], *by_test_set.values()])
    }
    alternatives = tuple(evaluations[report] for report in by_test_set.values())
    return replace(evaluations[reports[0]], alternatives=alternatives if is_baseline else ())


def _load_model_report(uri: str, model: ModelReference, report: ModelReport) -> Evaluation:
    """Read `report` from its run, and raise `InputError` if it is missing or was replaced."""
    run, directory = report.run, report.location.directory
    if REPORT_FILE not in (files := run.list_files(directory)):
        raise InputError(
            f"The run {run.id} has no report at {directory}/{REPORT_FILE}. Evaluate {uri}."
        )
    evaluation, digest = artifacts.read_report(run, directory, files, report.digest)
    if report.digest not in (None, digest):
        raise InputError(
            f"The report of {uri} in run {run.id} was replaced by an incomplete upload. Evaluate "
            f"it again with model_id={uri!r}."
        )
    return _attach_run(evaluation, run, report.location, model)


def _load_from_run(run: MlflowRun, location: ArtifactLocation) -> Evaluation:
    """Load the report at `location`, or the current one of its name if it has no step."""
    if run.tags.get(get_status_tag(location.name)) == INCOMPLETE:
        LOGGER.warning("The last report of run %s has not finished logging.", run.id)
    current = ReportIndex(run.tags).get_current(location.name)
    if location.step is None and current is None:
        if found := legacy.find_current_report(run, location.name):
            return _attach_run(found[1].evaluation, run, found[0])
    else:
        location = current.location if current and location.step is None else location
        if evaluation := _read_report(run, location):
            return evaluation
    advice = "Log one there first, or pass the name it was logged under."
    if steps := legacy.list_steps(run, location.name):
        advice = f"Its steps are {formatting.join_reprs(steps)}."
    raise ReportNotFoundError(
        f"The run {run.id} has no report at {location.directory}/{REPORT_FILE}. {advice}"
    )


def _read_report(run: MlflowRun, location: ArtifactLocation) -> Evaluation | None:
    """Return the evaluation that is stored at exactly `location`, or None."""
    if REPORT_FILE not in (files := run.list_files(location.directory)):
        return None
    entry = ReportIndex(run.tags).get_stored(location)
    digest = entry.report_digest if entry else None
    report = artifacts.read_report(run, location.directory, files, digest)
    return _attach_run(report.evaluation, run, location)


def _attach_run(
    evaluation: Evaluation,
    run: MlflowRun,
    location: ArtifactLocation,
    model: ModelReference | None = None,
) -> Evaluation:
    """Record where `evaluation` was loaded from. A run copied from another store has a new id."""
    name = replace(evaluation.results.run or RunName(run.id, run.name), id=run.id)
    name = replace(name, step=location.step)
    if model:
        name = replace(
            name, model=name.model or model.name, registered_model=model.registered_model
        )
    return replace(evaluation, results=replace(evaluation.results, run=name), params=run.params)
