"""Implement the command and its compare subcommand."""

import csv
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

from evalreport.api.loading import is_path
from evalreport.api.report import Report, build_formats, build_request, log_report
from evalreport.api.saving import REPORT_FORMATS, save_all, validate_suffix
from evalreport.cli.values import (
    parse_columns_and_costs,
    parse_metadata,
    parse_prevalence,
    parse_spacing,
    read_notes,
)
from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.gate_syntax import parse_gate
from evalreport.metrics.task_metrics import get_task_metrics
from evalreport.readers.evaluate import evaluate_file
from evalreport.readers.flags import Flags
from evalreport.readers.formats.records import read_document
from evalreport.schema.options import Options
from evalreport.schema.row_columns import PER_ROW_OPTIONS
from evalreport.tasks import get_task
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.models import bind_model
from evalreport.tracking.registry import create_tracker
from evalreport.utils.errors import InputError, TemplateError


def run(parameters: dict[str, Any]) -> bool:
    """Evaluate, log and save the report, and return whether its gates passed."""
    source, masks, run_id = (
        parameters["source"],
        parameters["predicted_masks"],
        parameters["run_id"],
    )
    location = ArtifactLocation(parameters["name"], parameters["step"])
    outputs = parameters["outputs"] or ([] if run_id else [Path("report.html")])
    for output in outputs:
        validate_suffix(output, REPORT_FORMATS)
        _validate_output_path(output, _get_input_paths(parameters))
    if not run_id and (
        parameters["log_predictions"] or parameters["model_id"] or parameters["step"] is not None
    ):
        raise InputError(
            "--model-id, --step and --log-predictions require a run. Pass --run-id too."
        )
    if masks is not None and (
        any(parameters[flag] for flag in ("truth", "count", "matrix", "example"))
    ):
        raise InputError(
            "--truth, --count, --matrix and --example require a table, not two directories. "
            "Omit them."
        )
    flags, options = _parse_parameters(parameters)
    if masks is not None:
        options["task"] = options["task"] or "segmentation"

    def evaluate_predictions(predictions: Path, request: ReportRequest, prefix: str) -> Report:
        """Evaluate a file or mask directory. A non-empty `prefix` denotes the baseline."""
        if masks is None:
            return _evaluate_path(
                predictions,
                replace(flags, example=None, is_baseline=True) if prefix else flags,
                options,
                request,
                prefix,
            )
        from evalreport.readers.mask_directories import evaluate_mask_directories

        return evaluate_mask_directories(source, predictions, options, request)

    if _is_predictions_path(options["baseline"], "--baseline "):
        path = Path(options["baseline"])
        options["baseline"] = evaluate_predictions(
            path, _create_comparison_request(options, path.name), "Baseline. "
        )
    options["title"] = options["title"] or (
        None if run_id or str(source) == "-" else (masks or source).resolve().name
    )
    if options["dataset_name"] is None and str(label_path := parameters["truth"] or source) != "-":
        options["dataset_name"] = label_path.resolve().name
    request = replace(
        build_request(options, name=location.name), logs_predictions=parameters["log_predictions"]
    )
    report = evaluate_predictions(masks or source, request, "")
    template_directory, template_error = parameters["template_directory"], None
    try:
        if run_id:
            tracker = bind_model(create_tracker(run_id, None), parameters["model_id"])
            report = log_report(
                report, tracker, location, parameters["log_predictions"], template_directory
            )
        save_all(report._results, outputs, build_formats(report, template_directory))
    except TemplateError as error:
        report, template_error = error.report or report, error
        save_all(report._results, outputs, REPORT_FORMATS)
    qualifier = "" if template_error is None else " with the built-in templates"
    for output in outputs:
        click.echo(f"Wrote {output}{qualifier}.", err=True)
    click.echo(f"{report}")
    if template_error is not None:
        raise template_error
    return report.passed


def run_compare(parameters: dict[str, Any]) -> bool:
    """Build, log and save a leaderboard or a data set comparison, and always return True."""
    from evalreport.api.comparison_outputs import COMPARISON_FORMATS
    from evalreport.api.datasets import compare_datasets
    from evalreport.api.leaderboard import compare

    default_output = Path("datasets.html" if parameters["datasets"] else "leaderboard.html")
    outputs = list(parameters["outputs"] or ([] if parameters["run_id"] else [default_output]))
    metric, *metrics = parameters["compared_keys"] or [None]
    overrides = {"exact": True, "example": None}  # Pairing needs the rows.
    flags, options = _parse_parameters(
        parameters | overrides | {"primary_metric": metric, "metrics": metrics or None}
    )

    def load_source(source: str) -> Any:
        """Return the report of a predictions file, or any other `source` unchanged."""
        if not _is_predictions_path(source, ""):
            return source
        return _evaluate_path(
            Path(source), flags, options, _create_comparison_request(options, source), f"{source}: "
        )

    entries = [_parse_model_argument(text) for text in parameters["models"]]
    names = [name or sources[0] for name, sources in entries]
    for output in outputs:
        validate_suffix(output, COMPARISON_FORMATS)
    arguments = {"metric": metric, "metrics": metrics, "name": parameters["name"]}
    result: Any
    if parameters["datasets"]:
        source_count = sum(len(sources) for _, sources in entries)
        if parameters["group_by"] or source_count != len(set(names)):
            raise InputError(
                "--datasets takes one source for each distinct name, as in train=a.csv "
                "test=b.csv, and no --group-by."
            )
        reports = [load_source(sources[0]) for _, sources in entries]
        result = compare_datasets(dict(zip(names, reports, strict=True)), **arguments)
    else:
        models: Any = [list(map(load_source, sources)) for _, sources in entries]
        if any(name for name, _ in entries):
            models = dict(zip(names, models, strict=True))
        result = compare(models, group_by=list(parameters["group_by"]), **arguments)
    if parameters["run_id"]:
        result.log(parameters["run_id"])
    save_all(result, outputs, COMPARISON_FORMATS)
    for output in outputs:
        click.echo(f"Wrote {output}.", err=True)
    click.echo(f"{result}")
    return True


def _parse_model_argument(text: str) -> tuple[str | None, list[str]]:
    """Split NAME=A,B,C into a name and its seeds, unless it is a path that contains "="."""
    name, is_named, seeds = text.partition("=")
    return (name, seeds.split(",")) if is_named and not Path(text).exists() else (None, [text])


def _parse_parameters(parameters: dict[str, Any]) -> tuple[Flags, Any]:
    """Split click's `parameters` into the file-reading flags and the evaluation options."""
    parameters = {**parameters, "is_baseline": False}
    parameters["columns"], parameters["costs"] = parse_columns_and_costs(parameters)
    parameters["prevalence"] = parse_prevalence(parameters["prevalence"])
    parameters["spacing"] = parse_spacing(parameters.get("spacing"))
    parameters["notes"] = read_notes(parameters.get("notes"), parameters.get("notes_file"))
    parameters["metadata"] = parse_metadata(parameters.get("metadata", ()))
    options = {
        name: parameters.get(name)
        for name in Options.__annotations__
        if name not in PER_ROW_OPTIONS
    }
    for option in ("labels", "class_names"):
        options[option] = [
            item.strip()
            for row in csv.reader(parameters[option], skipinitialspace=True)
            for item in row
        ] or None
    return Flags(**{field.name: parameters[field.name] for field in fields(Flags)}), options


def _create_comparison_request(options: Any, title: str) -> ReportRequest:
    """Return the request for a file that is evaluated only to be compared with another."""
    keys = "task", "primary_metric", "metrics", "costs", "prevalence", "ordinal"
    shared_options: Any = {"title": title, **{key: options[key] for key in keys}}
    request = build_request(shared_options)
    # A gate's surface distance cannot be computed later, from the counts that a report keeps.
    gate_keys = [
        parse_gate(text, request.metric_set.catalog).key for text in options["require"] or ()
    ]
    task = get_task_metrics(get_task(options["task"]))
    named = filter(None, (task.resolve_named_key(key, "--require") for key in gate_keys))
    metric_set = request.metric_set.with_named(metric for _, metric in named)
    return replace(request, metric_set=metric_set, logs_predictions=True)


def _evaluate_path(
    path: Path, flags: Flags, options: Options, request: ReportRequest, prefix: str
) -> Report:
    """Evaluate one file. Print notices after `prefix`, and name `path` in any error."""
    try:
        return evaluate_file(
            path, flags, options, request, lambda line: click.echo(prefix + line, err=True)
        )
    except InputError as error:
        raise InputError(f"{str(path)!r}: {error.message}") from None


def _validate_output_path(output: Path, inputs: dict[str, Path]) -> None:
    """Raise `InputError` if `output` is the same file as one of `inputs`."""
    for role, path in inputs.items():
        if output.exists() and path.exists() and output.samefile(path):
            raise InputError(
                f"The output {str(output)!r} is {role}, which would be lost. Choose another path."
            )


def _get_input_paths(parameters: dict[str, Any]) -> dict[str, Path]:
    """Return the path of each input, keyed by its description in error messages."""
    paths = {"the input": parameters["source"], "the file of true labels": parameters["truth"]}
    paths["the notes file"] = parameters["notes_file"]
    if parameters["baseline"] is not None:
        baseline = Path(parameters["baseline"])
        paths["the baseline"] = baseline / "report.json" if baseline.is_dir() else baseline
    return {role: path for role, path in paths.items() if path is not None}


def _is_predictions_path(source: str | None, flag: str) -> bool:
    """Return whether `source` is a path to predictions, and not a report or a run.

    Raise `InputError`, prefixed with `flag`, for an .html or .md file or a missing path.
    """
    if source is None or source.startswith(("runs:/", "models:/")):
        return False
    path = Path(source)
    if path.suffix.lower() in (".html", ".md") or (is_path(source) and not path.exists()):
        problem = "contains no predictions" if path.exists() else "does not exist"
        raise InputError(
            f"{flag}{source!r} {problem}. Pass predictions, a report.json or a run id."
        )
    if path.suffix.lower() == ".json" and path.is_file():
        try:
            document = read_document(path, "utf-8")
        except ValueError:
            return True  # The table reader reports the cause.
        return not (isinstance(document, dict) and "format_version" in document)
    return path.exists() and not (path / "report.json").exists()
