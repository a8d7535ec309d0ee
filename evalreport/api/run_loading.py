"""Loading and naming of the reports that `compare` and `compare_datasets` take."""

from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from tqdm import tqdm

from evalreport.api import loading
from evalreport.api.report import Report
from evalreport.builder.leaderboard.test_sets import LeaderboardRun
from evalreport.builder.loaded_report import LoadedReport
from evalreport.results.leaderboard import ExcludedRun
from evalreport.results.report import Evaluation
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.parameter_masking import ParameterMasker
from evalreport.utils import formatting
from evalreport.utils.errors import InputError, ReportNotFoundError, mark_argument

_MAX_CONCURRENT_DOWNLOADS = 8
_RUN_NAME_COLUMN = "tags.mlflow.runName"
_PARAMETER_PREFIX = "params."
_GROUP_BY = mark_argument("group_by")


class LoadedRuns(NamedTuple):
    """The runs whose report was loaded, and those whose report could not be."""

    loaded: list[LeaderboardRun]
    excluded: list[ExcludedRun]


class _Entry(NamedTuple):
    """One item of the `models` argument."""

    sources: list[Any]
    """The report, run or path of each seed."""
    group_name: str | None = None
    """From a mapping key or `group_by`. Entries with the same one are seeds of one model."""
    run_name: str | None = None
    """The name in a `search_runs` frame."""


def load_runs(models: Any, group_by: Any, location: ArtifactLocation, client: Any) -> LoadedRuns:
    """Load the report at `location` of every run in `models`, and name its leaderboard entry."""
    columns = [group_by] if isinstance(group_by, str) else list(group_by or ())
    masker = ParameterMasker()
    entries = _parse_entries(models, columns, masker)
    sources = [source for entry in entries for source in entry.sources]
    remaining = iter(_load_concurrently(sources, location, client))
    reports = [[next(remaining) for _ in entry.sources] for entry in entries]
    first_seeds = [seeds[0] for seeds in reports]
    if columns and not isinstance(models, pd.DataFrame):
        entries = [
            entry._replace(
                group_name=_format_group_name(_get_parameter_columns(seed), columns, masker)
            )
            for entry, seed in zip(entries, first_seeds, strict=True)
        ]
    if columns and not any(entry.group_name for entry in entries):
        raise InputError(
            f"No run has {formatting.join_reprs(columns)}. "
            f"Pass {_GROUP_BY} such as 'params.model_type'."
        )
    runs = LoadedRuns([], [])
    names = _assign_names(entries, first_seeds)
    for name, entry, seeds in zip(names, entries, reports, strict=True):
        for source, report in zip(entry.sources, seeds, strict=True):
            if isinstance(report, InputError):
                runs.excluded.append(_exclude_run(name, source, report, location))
                continue
            params = {key: masker.mask_value(key, value) for key, value in report.params.items()}
            runs.loaded.append(LeaderboardRun(name, replace(report, params=params)))
    return runs


def load_datasets(
    datasets: Any, location: ArtifactLocation, client: Any
) -> dict[str, LoadedReport]:
    """Load the report at `location` of each value of the mapping `datasets`, by its key as text."""
    if not isinstance(datasets, Mapping) or len(datasets) < 2:
        raise InputError(
            "compare_datasets takes a mapping with two or more reports, such as "
            "{'train': train_report, 'test': test_report}."
        )
    names = list(map(str, datasets))
    if len(set(names)) < len(names):
        raise InputError(
            f"Data set names must differ as text; got {formatting.join_reprs(datasets)}."
        )
    reports = {}
    outcomes = _load_concurrently(list(datasets.values()), location, client)
    for name, report in zip(names, outcomes, strict=True):
        if isinstance(report, InputError):
            quoted_name = formatting.format_quoted(name)
            raise InputError(f"Cannot load the data set {quoted_name}. {report.message}")
        reports[name] = replace(report, params={})
    return reports


def _exclude_run(
    entry_name: str, source: Any, error: InputError, location: ArtifactLocation
) -> ExcludedRun:
    """Return the exclusion of a run whose report raised `error` on loading."""
    reason = f"its report cannot be read. {error}".rstrip(".")
    if isinstance(error, ReportNotFoundError):  # Runs with equal reasons are listed together.
        reason = f"no report named {location.name!r} was logged"
    return ExcludedRun(entry_name, _describe_source(source), reason)


def _load_concurrently(
    sources: list[Any], location: ArtifactLocation, client: Any
) -> list[LoadedReport | InputError]:
    """Return the report of each source without its rows, or the error that loading it raised."""

    def load_evaluation(source: Any) -> Evaluation:
        """Return the evaluation of `source`, with any rows."""
        if isinstance(source, Report):
            return source._evaluation
        return loading.load_report(source, client, location)

    def load_source(source: Any) -> LoadedReport | InputError:
        """Return the report of `source`, or the error that loading it raised."""
        try:
            evaluation = load_evaluation(source)
        except InputError as error:
            return error.with_traceback(None)  # Its frames may hold the rows.
        name = _describe_source(source, evaluation)
        return LoadedReport.from_evaluation(name, evaluation, partial(load_evaluation, source))

    for source in sources:
        if not isinstance(source, Report):
            loading.validate_source(source)
    with ThreadPoolExecutor(_MAX_CONCURRENT_DOWNLOADS) as pool:
        progress = tqdm(
            pool.map(load_source, sources),
            total=len(sources),
            desc="Reading",
            unit=" runs",
            disable=None,  # Show the progress bar on a terminal only.
            delay=0.5,
            leave=False,
        )
        return list(progress)


def _parse_entries(models: Any, group_by: list[str], masker: ParameterMasker) -> list[_Entry]:
    """Return the entries of `models`, which is a frame, a mapping or another iterable."""
    if isinstance(models, pd.DataFrame):
        return _parse_search_frame(models, group_by, masker)
    if isinstance(models, Mapping):
        if group_by:
            raise InputError(f"A mapping names its entries, so leave {_GROUP_BY} out.")
        return [_Entry(_list_seeds(item), str(name)) for name, item in models.items()]
    if isinstance(models, str) or not isinstance(models, Iterable):
        raise InputError(
            "compare takes a mapping, a list, or the frame from mlflow.search_runs(), and not a "
            f"{type(models).__name__}."
        )
    return [_Entry(_list_seeds(item)) for item in models]


def _parse_search_frame(
    frame: pd.DataFrame, group_by: list[str], masker: ParameterMasker
) -> list[_Entry]:
    """Return an entry for each row of the result of `mlflow.search_runs`."""
    if missing := [name for name in ("run_id", *group_by) if name not in frame]:
        suggestion = formatting.suggest_closest(missing[0], map(str, frame.columns))
        raise InputError(
            f"The frame has no column {formatting.join_reprs(missing)}. Pass what "
            f"mlflow.search_runs() returns.{suggestion}"
        )
    columns = frame.columns.intersection(["run_id", _RUN_NAME_COLUMN, *group_by])
    entries = []
    for row in frame[columns].to_dict("records"):
        values = {str(column): value for column, value in row.items() if pd.notna(value)}
        group_name = _format_group_name(values, group_by, masker)
        entries.append(_Entry([values["run_id"]], group_name, values.get(_RUN_NAME_COLUMN)))
    return entries


def _list_seeds(item: Any) -> list[Any]:
    """Return the sources in an item of `models`, which is one source or a sequence of them."""
    seeds = list(item) if isinstance(item, list | tuple | pd.Series) else [item]
    if not seeds:
        raise InputError("An entry is an empty list. Give each at least one run.")
    return seeds


def _get_parameter_columns(report: LoadedReport | InputError) -> dict[str, str]:
    """Return the run's parameters by their `search_runs` column name, or none after an error."""
    params = {} if isinstance(report, InputError) else report.params
    return {_PARAMETER_PREFIX + name: value for name, value in params.items()}


def _format_group_name(
    values: Mapping[str, str], columns: list[str], masker: ParameterMasker
) -> str | None:
    """Return a run's masked `values` in `columns` as one name, or None if it has none of them."""
    masked = {}
    for column in columns:
        if column in values:
            name = column.partition(".")[2] or column
            masked[name] = masker.mask_value(name, values[column])
    if len(columns) == 1:
        return next(iter(masked.values()), None)
    return ", ".join(f"{name}={value}" for name, value in masked.items()) or None


def _assign_names(entries: list[_Entry], first_seeds: list[LoadedReport | InputError]) -> list[str]:
    """Return each entry's group name, or else a default name that a number makes unique."""
    names = [
        entry.group_name or entry.run_name or _get_default_name(entry.sources[0], seed, index)
        for index, (entry, seed) in enumerate(zip(entries, first_seeds, strict=True))
    ]
    ungrouped = [index for index, entry in enumerate(entries) if not entry.group_name]
    name_counts = Counter(names[index] for index in ungrouped)
    name_counts.update({entry.group_name for entry in entries if entry.group_name})
    for index in ungrouped:
        if name_counts[names[index]] > 1:
            names[index] += f" ({index + 1})"
    return names


def _get_default_name(source: Any, report: LoadedReport | InputError, index: int) -> str:
    """Return the first that exists of the run name, the title, the source and "model <n>"."""
    if isinstance(report, LoadedReport):
        if report.results.run:
            return report.results.run.name
        if report.results.title:
            return str(report.results.title)
    run_name = getattr(getattr(source, "info", None), "run_name", None)
    return run_name or _describe_source(source) or f"model {index + 1}"


def _describe_source(source: Any, evaluation: Evaluation | None = None) -> str:
    """Return the run, title, path or run id that identifies `source` to a reader."""
    if evaluation and (run := evaluation.results.run):
        return f"{run.name}, run {run.id}"
    if isinstance(source, Report):
        return source._results.title or ""
    if loading.is_path(source):
        return str(Path(source))
    return str(getattr(getattr(source, "info", None), "run_id", source))
