"""Finds the reports that are about a model."""

import re
from dataclasses import dataclass

import mlflow

from evalreport.serialization.bundle import REPORT_FILE
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.mlflow import artifacts, legacy
from evalreport.tracking.mlflow.index import IndexEntry, ReportIndex
from evalreport.tracking.mlflow.models import ModelReference, list_report_runs
from evalreport.tracking.mlflow.run import MlflowRun


@dataclass(frozen=True)
class ModelReport:
    """The run and location of a model's report, which has not been read yet."""

    run: MlflowRun
    location: ArtifactLocation
    logged_time: float = 0
    """In seconds since 1970."""
    digest: str | None = None
    test_set: str | None = None

    @classmethod
    def from_entry(cls, run: MlflowRun, entry: IndexEntry) -> "ModelReport":
        """Create the reference to the report that an index `entry` of `run` records."""
        return cls(run, entry.location, entry.sequence / 1000, entry.report_digest, entry.test_set)


def find_model_reports(
    model: ModelReference, client: mlflow.MlflowClient, location: ArtifactLocation
) -> list[ModelReport]:
    """Return the model's own reports, latest first, then the one that its run implies, if any.

    Of the steps of one name and test set, only the current one or `location.step` is returned.
    """
    runs = list_report_runs(model, client)
    reports = [report for run in runs for report in _list_own_reports(run, model, location.step)]
    reports.sort(key=lambda report: report.logged_time, reverse=True)
    if model.run_id and (report := _find_implied_report(runs[0], model, location)):
        reports.append(report)
    return reports


def _list_own_reports(run: MlflowRun, model: ModelReference, step: int | None) -> list[ModelReport]:
    """List the reports in `run` that are linked to `model`: one per name and test set."""
    index, reports = ReportIndex(run.tags), []
    for name in index.names:
        entries = [
            entry
            for entry in sorted(index.list_stored(name), key=lambda entry: entry.precedence)
            if entry.model_id == model.id and step in (None, entry.step)
        ]
        by_test_set = {entry.test_set: entry for entry in entries}
        reports += [ModelReport.from_entry(run, entry) for entry in by_test_set.values()]
    for name in legacy.list_model_report_names(run, index, model.id):
        if (report := _find_legacy_report(run, name)) and step in (None, report.location.step):
            reports.append(report)
    return reports


def _find_legacy_report(run: MlflowRun, name: str) -> ModelReport | None:
    """Return the current unindexed report of `name`, or None."""
    if found := legacy.find_current_report(run, name):
        return ModelReport(run, found[0], artifacts.get_logged_time(found[1].evaluation))
    return None


def _find_implied_report(
    run: MlflowRun, model: ModelReference, location: ArtifactLocation
) -> ModelReport | None:
    """Return the run's report that is linked to no model, if it can only be about `model`."""
    index, model_step = ReportIndex(run.tags), run.model_steps.get(model.id, 0)
    is_checkpoint = model_step > 0 and list(run.model_steps.values()).count(model_step) == 1
    if is_checkpoint and location.step in (None, model_step):
        report = _find_unlinked_report(run, index, ArtifactLocation(location.name, model_step))
        if report:
            return report
    report = _find_unlinked_report(run, index, location)
    if report is None or _has_other_model(run, index, model, report.location.step):
        return None
    is_other_step = model_step > 0 and report.location.step not in (None, model_step)
    return None if is_other_step else report


def _find_unlinked_report(
    run: MlflowRun, index: ReportIndex, location: ArtifactLocation
) -> ModelReport | None:
    """Return the report at `location` if it is linked to no model, else None."""
    has_step = location.step is not None
    if entry := index.get_stored(location) if has_step else index.get_current(location.name):
        return None if entry.model_id else ModelReport.from_entry(run, entry)
    if location.get_tag_key("model") in run.tags and not index.get_current(location.name):
        return None
    if not has_step:
        return _find_legacy_report(run, location.name)
    return ModelReport(run, location) if REPORT_FILE in run.list_files(location.directory) else None


def _has_other_model(
    run: MlflowRun, index: ReportIndex, model: ModelReference, report_step: int | None
) -> bool:
    """Return whether the run's logged models or artifacts suggest a model other than `model`.

    If the artifact path of `model` resembles a checkpoint's, a sibling artifact or a `report_step`
    counts as evidence of another model.
    """
    # An external source may be a copy of the run's only model.
    if len(set(run.model_ids) - {model.id}) > model.is_external:
        return True
    if model.artifact_path is None:
        return False
    parent, _, name = model.artifact_path.rpartition("/")
    siblings = {other: size for other, size in run.list_files(parent).items() if other != name}
    if parent or re.search(r"\d", name):  # Such as "checkpoints/best" or "checkpoint-500".
        return report_step is not None or bool(siblings.keys() - set(index.names))
    directories = (other for other, size in siblings.items() if size is None)
    return any("MLmodel" in run.list_files(directory) for directory in directories)
