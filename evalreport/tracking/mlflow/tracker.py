"""The `Tracker` of an MLflow run."""

from dataclasses import replace
from functools import partial
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException

from evalreport.serialization.bundle import REPORT_FILE
from evalreport.tracking.credentials import format_redacted_error, redact_credentials
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.mlflow import default_model, links
from evalreport.tracking.mlflow.description import format_report_line
from evalreport.tracking.mlflow.errors import LOGGER, is_not_found, translate_errors
from evalreport.tracking.mlflow.index import LoggedValues
from evalreport.tracking.mlflow.limits import apply_limits, get_store_limits
from evalreport.tracking.mlflow.models import (
    ModelReference,
    find_logged_model,
    record_report_run,
    resolve_model,
)
from evalreport.tracking.mlflow.run import MlflowRun
from evalreport.tracking.mlflow.transaction import ReportTransaction, Subject
from evalreport.tracking.models import get_active_model_id
from evalreport.tracking.tracker import Destination, Upload
from evalreport.utils.errors import InputError, UploadError, mark_argument


class MlflowTracker:
    """Logs reports to the run `run_id`.

    Parameters
    ----------
    run_id : str
    client : MlflowClient or None
        None means the global tracking URI.
    model : str, ModelInfo or ModelReference, optional
        The model that the reports are about. The default is the active model, or else the run's.
    subject : Subject, optional
        What the plug-in knows about the data.
    """

    def __init__(
        self,
        run_id: str,
        client: mlflow.MlflowClient | None,
        model: Any = None,
        subject: Subject | None = None,
    ) -> None:
        self._run_id, self._client, self._requested_model = run_id, client, model
        self._subject = subject or Subject()
        model_uri = model if isinstance(model, str) else getattr(model, "model_uri", None)
        self.as_argument = repr(run_id) + (f", model_id={model_uri!r}" if model_uri else "")
        """The arguments of `Report.log` that select this run and model."""

    def with_model(self, model_id: Any) -> "MlflowTracker":
        """Return a tracker for the same run that links its reports to `model_id`."""
        return MlflowTracker(self._run_id, self._client, model_id, self._subject)

    def describe(self, name: str, step: int | None) -> Destination:
        """Fetch the run, select the report's model, and return their names and the page's URL."""
        open_run = partial(self._open_run, ArtifactLocation(name, step))
        return translate_errors(open_run, self._client, UploadError)

    def log(self, upload: Upload) -> None:
        """Log `upload` to the run that `describe` fetched, or raise `UploadError`."""
        translate_errors(partial(self._log_upload, upload), self._client, UploadError)

    def _open_run(self, location: ArtifactLocation) -> Destination:
        """Fetch the run, and store it with the model and URLs of the report at `location`."""
        self._run = run = MlflowRun(self._run_id, self._client)
        if run.is_deleted:
            raise InputError(f"The run {run.id} is deleted. Restore it, or log to another run.")
        self._model = model = self._select_model(location.step)
        uri = run.client.tracking_uri
        self._relative_url = links.build_relative_url(
            uri, run.experiment_id, run.id, location.page_path
        )
        self._url = links.build_absolute_url(uri, self._relative_url)
        return Destination(run.id, run.name, self._url, model.name if model else None)

    def _select_model(self, step: int | None) -> ModelReference | None:
        """Resolve the requested model, or select the default one for a report at `step`.

        The default is the active model if the store has it, else that of `select_default_model`.
        """
        requested, client = self._requested_model, self._run.client
        if isinstance(requested, ModelReference):
            return requested
        if requested is not None:
            try:
                model = resolve_model(requested, client)
            except MlflowException as error:
                if not is_not_found(error) and error.error_code != "INVALID_PARAMETER_VALUE":
                    raise
                cause = format_redacted_error(error, client.tracking_uri)
                raise InputError(
                    f"{mark_argument('model_id', requested)} is no model. {cause}"
                ) from None
            if (path := model.artifact_path) and not _has_artifact(model, client):
                raise InputError(
                    f"The run {model.run_id} has no model or artifact {path!r}. Pass the id or "
                    "URI that log_model returned."
                )
            return model
        # The active model may be deleted, or belong to another store.
        if active := find_logged_model(get_active_model_id() or "", client):
            return ModelReference(active.model_id, active.name, active.source_run_id)
        return default_model.select_default_model(self._run, step)

    def _log_upload(self, upload: Upload) -> None:
        """Apply the store's limits to `upload`, and log it in a `ReportTransaction`."""
        run, location = self._run, ArtifactLocation(upload.name, upload.step)
        is_report = REPORT_FILE in upload.files
        model = self._model if is_report else None
        model_id = model.id if model else None
        limits = get_store_limits(run.client.tracking_uri)
        upload = apply_limits(upload, limits, run.latest_metrics)
        values = LoggedValues(
            upload.metrics,
            upload.tags | {location.get_tag_key("model"): model_id},
            format_report_line(upload.headline, location, self._relative_url),
        )
        subject = replace(self._subject, model_id=model_id)
        order_tags = default_model.get_order_tags(run, upload.step) if is_report else {}
        ReportTransaction(run, upload, values, subject, limits).execute(order_tags)
        if model and model.run_id != run.id:
            try:
                record_report_run(model, run.id, run.client)
            except Exception as error:
                cause = format_redacted_error(error, run.client.tracking_uri)
                LOGGER.warning(
                    "Could not tag the model %s with run %s: %s", model.id, run.id, cause
                )
        url = self._url or redact_credentials(f"{run.artifact_uri}/{location.page_path}")
        is_ambiguous = is_report and model is None and bool(run.model_ids)
        advice = " (No logged model has its metrics. Pass model_id to select one.)" * is_ambiguous
        LOGGER.info("Logged the evaluation report: %s%s", url, advice)


def _has_artifact(model: ModelReference, client: mlflow.MlflowClient) -> bool:
    """Return whether the artifact path of `model` exists in its run."""
    parent, _, name = str(model.artifact_path).rpartition("/")
    return name in MlflowRun(str(model.run_id), client).list_files(parent)
