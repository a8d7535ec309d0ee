"""The requests on one MLflow run. They use the client, since fluent calls change a run's status."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import mlflow
from mlflow.entities import Metric, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.mlflow_artifacts_repo import MlflowArtifactsRepository
from mlflow.utils.uri import add_databricks_profile_info_to_artifact_uri

from evalreport.tracking.credentials import redact_credentials
from evalreport.tracking.mlflow.errors import is_not_found, is_write_conflict
from evalreport.utils.errors import InputError
from evalreport.utils.temporary import TemporaryDirectory

_MAX_WRITE_ATTEMPTS = 3

FileSizes = Mapping[str, int | None]
"""A directory listing: the size of each entry by name, or None for a directory."""


def get_run_id(run: Any) -> str:
    """Return the id of `run`, which is a `Run`, an id, or None for the active run."""
    if run is None:
        run = mlflow.active_run()
        if run is None:
            raise InputError(
                "run is None and no MLflow run is active. Call this inside `with "
                "mlflow.start_run():`, or pass a run or its id."
            )
    if isinstance(run, Run):
        return str(run.info.run_id)
    if not isinstance(run, str) or not run:
        raise InputError(
            "run must be a run of MLflow, W&B or Trackio, a TensorBoard writer, an MLflow run "
            f"id, or None for the active run, but is of type {type(run).__name__}. The order is "
            "log_evaluation(run, y, y_pred, scores)."
        )
    return run


class MlflowRun:
    """A snapshot of a run, and the requests that read and modify it.

    Attributes
    ----------
    latest_metrics : dict of str to Metric
        For each key, the point that MLflow displays: the greatest by step, then by timestamp.
    model_steps : dict of str to int
        The step of each logged model in the run's outputs, including deleted models.
    artifact_models : dict of str to str
        The artifact path of each model that MLflow 2 logged, by its UUID, oldest first.
    """

    def __init__(self, run_id: str, client: mlflow.MlflowClient | None) -> None:
        """Fetch the run `run_id`, or raise `InputError` if it does not exist."""
        self.id, self.client = run_id, client or mlflow.MlflowClient()
        self.refresh()
        self._artifacts = self._create_artifact_repository()

    def refresh(self) -> None:
        """Replace the snapshot with the run's state in the store."""
        run = self._fetch_run()
        self.name: str = run.info.run_name or self.id
        self.experiment_id: str = run.info.experiment_id
        self.artifact_uri: str = run.info.artifact_uri
        self.is_deleted: bool = run.info.lifecycle_stage == "deleted"
        self.tags: dict[str, str] = dict(run.data.tags)
        self.params: dict[str, str] = dict(run.data.params)
        self.latest_metrics: dict[str, Metric] = {
            metric.key: Metric.from_proto(metric) for metric in run.data.to_proto().metrics
        }
        outputs = getattr(run, "outputs", None)  # MLflow 3 or later.
        self.model_steps: dict[str, int] = {
            model.model_id: model.step for model in (outputs.model_outputs if outputs else ())
        }
        self.artifact_models: dict[str, str] = {
            model.get("model_uuid") or model["artifact_path"]: model["artifact_path"]
            for model in json.loads(self.tags.get("mlflow.log-model.history", "[]"))
            if model.get("model_id") not in self.model_steps
        }

    @property
    def model_ids(self) -> list[str]:
        """The ids of the run's artifact models, followed by those of its logged models."""
        return [*self.artifact_models, *self.model_steps]

    def _fetch_run(self) -> Run:
        """Fetch the run from the store, and raise `InputError` if it does not exist."""
        try:
            return self.client.get_run(self.id)
        except MlflowException as error:
            if not is_not_found(error) and error.error_code != "INVALID_PARAMETER_VALUE":
                raise
        store_uri = redact_credentials(self.client.tracking_uri, self.client.tracking_uri)
        raise InputError(
            f"There is no run {self.id!r} in the MLflow store at {store_uri}. Check the id, and "
            "set the tracking URI or pass client=MlflowClient(uri)."
        )

    def _create_artifact_repository(self) -> ArtifactRepository:
        """Create the run's artifact repository, resolved against the client's tracking URI."""
        uri, tracking_uri = self.artifact_uri, self.client.tracking_uri
        if uri.startswith("mlflow-artifacts:"):
            # Older releases resolve this against the global tracking URI, not the client's.
            uri = MlflowArtifactsRepository.resolve_uri(uri, tracking_uri)
        return get_artifact_repository(
            add_databricks_profile_info_to_artifact_uri(uri, tracking_uri)
        )

    def list_files(self, directory: str) -> FileSizes:
        """Return the size of each artifact in `directory` by name, or None for a directory."""
        items = self._artifacts.list_artifacts(directory or None)
        return {PurePosixPath(item.path).name: item.file_size for item in items}

    def read_file(self, path: str) -> bytes:
        """Download the artifact at `path` and return its content."""
        with TemporaryDirectory() as temporary_directory:
            local_path = Path(temporary_directory, "file")
            # Every repository implements this method. The public one draws a progress bar.
            self._artifacts._download_file(path, str(local_path))
            return local_path.read_bytes()

    def upload_file(self, local_path: Path, directory: str) -> None:
        """Upload the file at `local_path` into the artifact `directory`."""
        self._artifacts.log_artifact(str(local_path), directory)

    def delete_file(self, path: str) -> None:
        """Delete the artifact at `path`."""
        self._artifacts.delete_artifacts(path)

    def log_batch(self, metrics: Sequence[Metric], tags: Mapping[str, str]) -> None:
        """Log `metrics` and `tags` to the run synchronously.

        The request is idempotent, and is repeated if another process deletes a tag during it.
        """
        run_tags = [RunTag(key, value) for key, value in tags.items()]
        for remaining_attempts in reversed(range(_MAX_WRITE_ATTEMPTS)):
            try:
                self.client.log_batch(
                    self.id, metrics=list(metrics), tags=run_tags, synchronous=True
                )
                return
            except MlflowException as error:
                if not (remaining_attempts and is_write_conflict(error)):
                    raise

    def delete_tag(self, key: str) -> None:
        """Delete a tag, unless a retry or another process has deleted it already."""
        try:
            self.client.delete_tag(self.id, key)
        except MlflowException as error:
            if not is_not_found(error):
                raise
