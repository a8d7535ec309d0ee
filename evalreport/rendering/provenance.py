"""The phrases that identify a report: its model, data set, run, baseline and date."""

from datetime import datetime, timezone

from evalreport.results.report import Results
from evalreport.results.run import RunName
from evalreport.utils import formatting

_MAX_NAME_LENGTH = 60
_RUN_ID_PREFIX_LENGTH = 8


def list_provenance(results: Results) -> list[str]:
    """Return a phrase for each of the model, data set, run and date that is known.

    The data set is omitted if its name is the report's heading.
    """
    run, dataset_name = results.run, results.review.dataset_name
    phrases = []
    if run and run.model_description:
        phrases.append(f"model {_truncate_name(run.model_description)}")
    if dataset_name and dataset_name != results.heading:
        phrases.append(f"data set {_truncate_name(dataset_name)}")
    if run:
        phrases.append(_describe_run(run))
        if run.step is not None:
            phrases.append(f"step {run.step}")
        if run.report_name:
            phrases.append(f"logged as {formatting.format_quoted(_truncate_name(run.report_name))}")
    if results.evaluation_date:
        phrases.append(f"evaluated {results.evaluation_date}")
    elif run and run.logged_at:
        phrases.append(f"logged {datetime.fromtimestamp(run.logged_at, timezone.utc).date()}")
    return phrases


def list_baseline_provenance(results: Results) -> list[str]:
    """Return one phrase that names the baseline, or none if it is absent or has no name."""
    if (comparison := results.comparison) is None:
        return []
    name, run = comparison.baseline_name, comparison.baseline_run
    parts = [formatting.format_quoted(_truncate_name(name))] if name else []
    if run and run.model_description:
        parts.append(f"model {_truncate_name(run.model_description)}")
    if run:
        parts.append(f"run {run.id[:_RUN_ID_PREFIX_LENGTH]}")
        if run.step is not None:
            parts.append(f"step {run.step}")
    return [f"baseline {', '.join(parts)}"] if parts else []


def _describe_run(run: RunName) -> str:
    """Return the name of `run` with a prefix of its id, since names can repeat.

    A run without a name of its own is described by its id alone.
    """
    if run.name in ("", run.id):
        return f"run {_truncate_name(run.id)}"
    return f"run {_truncate_name(run.name)} ({run.id[:_RUN_ID_PREFIX_LENGTH]})"


def _truncate_name(name: str) -> str:
    """Return `name` with at most `_MAX_NAME_LENGTH` characters."""
    return formatting.truncate(name, _MAX_NAME_LENGTH)
