"""The one-shot calls."""

from __future__ import annotations

from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

from typing_extensions import Unpack

from evalreport.api.report import Report, build_request, log_report
from evalreport.builder.pipeline import build_source_from_arguments
from evalreport.diagnostics.request import ReportRequest
from evalreport.schema.options import Options, add_options_to_signature
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.models import bind_model
from evalreport.tracking.registry import create_tracker
from evalreport.tracking.tracker import Tracker
from evalreport.validation.prepare import RawArguments

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from mlflow.models.model import ModelInfo


@add_options_to_signature
def evaluate(y: Any, y_pred: Any = None, scores: Any = None, **options: Unpack[Options]) -> Report:
    """Evaluate predictions against the true labels, with no tracker.

    Parameters
    ----------
    y : shape (rows,), or (rows, labels) for multilabel, or (images, H, W) for segmentation
        The true classes.
    y_pred : the same shape, optional
        The predicted classes. With scores too, every count comes from these.
    scores : shape (rows,), (rows, classes) or (images, classes, H, W), optional
        Probabilities, logits or any other scores. One of `y_pred` and `scores` is enough.
    {options}

    Raises
    ------
    InputError
        For bad input. It names the cause and the fix. The caller's arrays are never changed.

    Examples
    --------
    >>> report = evaluate([0, 0, 1, 1], scores=[0.1, 0.6, 0.7, 0.9], require="recall >= 0.9")
    >>> report.metrics["accuracy"], report.metrics["roc_auc"], report.passed
    (0.75, 1.0, True)
    """
    return _build_report(y, y_pred, scores, options, build_request(options))


@add_options_to_signature
def log_evaluation(
    run: Run | Tracker | str | Any,
    y: Any,
    y_pred: Any = None,
    scores: Any = None,
    *,
    name: str = "eval",
    step: int | None = None,
    client: MlflowClient | None = None,
    log_predictions: bool = False,
    model_id: str | ModelInfo | None = None,
    template_directory: str | PathLike[str] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Evaluate as `evaluate` does, and log the metrics and the report to a run.

    Parameters
    ----------
    run : an MLflow run, its id, or None for the active one
        Or a Weights & Biases or Trackio run, a TensorBoard `SummaryWriter`, or any `Tracker`.
    y : shape (rows,), or (rows, labels) for multilabel, or (images, H, W) for segmentation
        The true classes.
    y_pred : the same shape, optional
        The predicted classes. With scores too, every count comes from these.
    scores : shape (rows,), (rows, classes) or (images, classes, H, W), optional
        Probabilities, logits or any other scores. One of `y_pred` and `scores` is enough.
    name : str
        The prefix of the metric keys and the tags, and the directory of the files.
    step : int, optional
        With one, the files go in `<name>/step-<step>`. A report without is the final one.
    client : MlflowClient, optional
        For a store other than the global one.
    log_predictions : bool
        Whether to log the rows too, for a later paired comparison with this run.
    model_id : str or ModelInfo, optional
        The logged MLflow model that the report is about, as an id, a `ModelInfo` or a model URI.
        The default is the active model, or else the run's only logged model.
    template_directory : path, optional
        Jinja2 templates that override the built-in ones. Its report.html.j2 can extend
        "evalreport/report.html.j2", and fill the blocks `style`, `header`, `extra_sections` and
        `footer` from the variable `report`.
    {options}

    Raises
    ------
    InputError
        For bad input, before anything is logged.
    TemplateError
        If a template fails, after the report is logged with the built-in ones.
    UploadError
        If the tracker fails. It names a local directory that holds the whole report.

    Examples
    --------
    >>> import mlflow
    >>> with mlflow.start_run() as run:
    ...     report = log_evaluation(run, ["cat", "dog", "dog", "dog"], ["cat", "dog", "cat", "dog"])
    >>> mlflow.get_run(run.info.run_id).data.metrics["eval/accuracy"]
    0.75
    """
    tracker = bind_model(create_tracker(run, client), model_id)
    location = ArtifactLocation(name, step)
    request = replace(build_request(options, client, name), logs_predictions=log_predictions)
    report = _build_report(y, y_pred, scores, options, request)
    return log_report(report, tracker, location, log_predictions, template_directory)


def _build_report(
    y: Any, y_pred: Any, scores: Any, options: Options, request: ReportRequest
) -> Report:
    """Validate the arguments of a one-shot call, and return their report."""
    arguments = RawArguments.from_options(y, y_pred, scores, options)
    return Report(build_source_from_arguments(arguments, options, request))
