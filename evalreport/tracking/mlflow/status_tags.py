"""Derives a run's searchable tags and its description from the index."""

from evalreport.tracking.location import GATES_PASSED, ArtifactLocation
from evalreport.tracking.mlflow.description import DESCRIPTION_TAG, update_description
from evalreport.tracking.mlflow.index import ReportIndex
from evalreport.tracking.mlflow.run import MlflowRun

RUN_GATES_TAG = "evalreport.gates"
COMPLETE, INCOMPLETE = "complete", "incomplete"
_INCOMPLETE_DESCRIPTION = "**Incomplete.** The last report has not finished logging."


def get_status_tag(name: str) -> str:
    """Return the key of the tag that holds the upload status of the report `name`."""
    return ArtifactLocation(name, None).get_tag_key("status")


def compute_tags(
    run: MlflowRun, index: ReportIndex, name: str, *, is_complete: bool, max_length: int
) -> dict[str, str | None]:
    """Return the tags of the report `name` and of the whole run. None marks a tag to delete.

    If `is_complete` is False, `name` is marked incomplete and an existing gates tag becomes
    "unknown". `max_length` limits the run's description.
    """
    tags: dict[str, str | None] = {}
    current, gates_tag = index.get_current(name), ArtifactLocation(name, None).get_tag_key("gates")
    if is_complete and current and current.values:
        tags |= current.values.tags
    elif gates_tag in run.tags:
        tags[gates_tag] = "unknown"
    tags[get_status_tag(name)] = COMPLETE if is_complete else INCOMPLETE
    incomplete_names = {
        other
        for other in index.names
        if index.is_incomplete(other) or run.tags.get(get_status_tag(other)) == INCOMPLETE
    } - {name} | (set() if is_complete else {name})
    if any(entry.report_digest for entry in index.entries):
        tags[RUN_GATES_TAG] = _compute_run_gates(run, index, bool(incomplete_names))

    # Every paragraph is rewritten, since concurrent writers overwrite each other's description.
    description = run.tags.get(DESCRIPTION_TAG, "")
    for other in sorted(index.names, key=lambda other: other == name):
        if other in incomplete_names:
            description = update_description(
                description, other, _INCOMPLETE_DESCRIPTION, max_length
            )
        elif (entry := index.get_current(other)) and entry.values:
            line = entry.values.description
            description = update_description(description, other, line, max_length)
    if description != run.tags.get(DESCRIPTION_TAG, ""):
        tags[DESCRIPTION_TAG] = description
    return tags


def _compute_run_gates(run: MlflowRun, index: ReportIndex, is_any_incomplete: bool) -> str:
    """Return "failed", "unknown" or "passed" for all current reports, including unindexed ones.

    Any failed gate gives "failed". Otherwise any incomplete upload gives "unknown", and a run with
    no gates is "passed".
    """
    for entry in filter(None, map(index.get_current, index.names)):
        if entry.values and entry.values.tags.get(entry.location.get_tag_key("gates")) == "failed":
            return "failed"
    for key, metric in run.latest_metrics.items():
        name, _, metric_name = key.rpartition("/")
        if metric_name == GATES_PASSED and name not in index.names:
            if metric.value == 0:
                return "failed"
            is_any_incomplete |= run.tags.get(f"{name}.status") == INCOMPLETE
    return "unknown" if is_any_incomplete else "passed"
