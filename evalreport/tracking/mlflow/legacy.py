"""Reads the runs that releases 0.1 and 0.2 logged, which have no index."""

from evalreport.rendering.markdown import render_headline
from evalreport.serialization.bundle import REPORT_FILE
from evalreport.tracking.location import STEP_DIRECTORY, ArtifactLocation
from evalreport.tracking.mlflow import artifacts
from evalreport.tracking.mlflow.description import format_report_line
from evalreport.tracking.mlflow.index import IndexEntry, LoggedValues, ReportIndex
from evalreport.tracking.mlflow.links import build_relative_url
from evalreport.tracking.mlflow.run import MlflowRun
from evalreport.utils.errors import InputError


def list_steps(run: MlflowRun, name: str) -> list[int]:
    """Return the sorted steps that have an artifact directory under `name`."""
    matches = map(STEP_DIRECTORY.fullmatch, run.list_files(name))
    return sorted(int(match[1]) for match in matches if match)


def has_report(run: MlflowRun, name: str) -> bool:
    """Return whether the artifact directory `name` has a report.json or a step directory."""
    return any(
        file == REPORT_FILE or STEP_DIRECTORY.fullmatch(file) for file in run.list_files(name)
    )


def find_current_report(
    run: MlflowRun, name: str
) -> tuple[ArtifactLocation, artifacts.StoredReport] | None:
    """Return the location and content of the report that an unindexed name displays."""

    def read_first(*steps: int | None) -> tuple[ArtifactLocation, artifacts.StoredReport] | None:
        """Read the report of the first of `steps` that has a report.json, or return None."""
        for location in (ArtifactLocation(name, step) for step in steps):
            if REPORT_FILE in (files := run.list_files(location.directory)):
                return location, artifacts.read_report(run, location.directory, files, None)
        return None

    final_location = ArtifactLocation(name, None)
    page = run.tags.get(final_location.get_tag_key("report"))
    tagged = read_first(final_location.with_step_of_page(page).step) if page else None
    # Release 0.2 ordered steps by f1_macro, so without that metric its tag names the last upload.
    if tagged and (tagged[0].step is None or f"{name}/f1_macro" in run.latest_metrics):
        return tagged
    # Release 0.1 set no tag, and logged the metrics of a report with no step at step 0.
    return read_first(*filter(None, reversed(list_steps(run, name)))) or max(
        filter(None, [read_first(0), read_first(None)]),
        key=lambda found: artifacts.get_logged_time(found[1].evaluation),
        default=None,
    )


def list_model_report_names(run: MlflowRun, index: ReportIndex, model_id: str) -> list[str]:
    """Return the unindexed names under which the plug-in evaluated `model_id`."""
    tags = (key for key, value in run.tags.items() if key.endswith(".model") and value == model_id)
    names = (key.removesuffix(".model") for key in tags)
    return [name for name in names if f"{name}.report" in run.tags and not index.get_current(name)]


def create_entry(run: MlflowRun, index: ReportIndex, name: str) -> IndexEntry | None:
    """Return an index entry for the unindexed report `name`, if the run has a readable one.

    Return None if `name` is already in `index`, or if the run has no metric under it.
    """
    from evalreport.tracking import plan  # It imports matplotlib, which loading does not need.

    latest = run.latest_metrics
    if index.list_entries(name) or not any(key.startswith(f"{name}/") for key in latest):
        return None
    try:
        found = find_current_report(run, name)
    except InputError:
        return None
    if found is None:
        return None
    location, (evaluation, digest) = found
    results = evaluation.results
    metrics = plan.collect_metrics(results, name)
    displayed = [latest[k] for k in metrics.keys() & latest.keys() if latest[k].value == metrics[k]]
    url = build_relative_url(run.client.tracking_uri, run.experiment_id, run.id, location.page_path)
    model_id = run.tags.get(location.get_tag_key("model"))
    return IndexEntry(
        id=digest,
        name=name,
        step=location.step,
        metric_step=location.step or max((metric.step for metric in displayed), default=0),
        sequence=int(1000 * artifacts.get_logged_time(evaluation)),
        is_committed=True,
        report_digest=digest,
        model_id=model_id,
        metric_timestamps=tuple({metric.timestamp for metric in displayed}),
        values=LoggedValues(
            metrics,
            plan.build_tags(results, location) | {location.get_tag_key("model"): model_id},
            format_report_line(render_headline(results), location, url),
        ),
    )
