"""Resolves every form of model reference to one identity."""

import re
from dataclasses import dataclass, replace
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException

from evalreport.tracking.mlflow.errors import is_not_found
from evalreport.tracking.mlflow.index import TAG_PREFIX
from evalreport.tracking.mlflow.run import MlflowRun
from evalreport.utils.errors import InputError, mark_argument

_LOGGED_MODEL_ID = re.compile(r"\bm-[0-9a-f]{32}\b")
_REPORT_RUN_PREFIX = f"{TAG_PREFIX}report_run."


@dataclass(frozen=True)
class ModelReference:
    """The identity and origin of a model that reports can be linked to."""

    id: str
    """A logged model's id, an MLflow 2 model's UUID, or else the model's URI."""
    name: str
    run_id: str | None
    """The run that produced the model."""
    artifact_path: str | None = None
    """For artifacts of that run which were not logged as a model."""
    is_external: bool = False
    """Whether it is a registered version whose source lies outside its run."""
    registered_model: str | None = None
    """Such as "churn@champion, version 3"."""


def is_logged_model_id(model_id: str | None) -> bool:
    """Return whether `model_id` has the "m-" prefix of an MLflow 3 logged model."""
    return model_id is not None and model_id.startswith("m-")


def resolve_model(reference: Any, client: mlflow.MlflowClient) -> ModelReference:
    """Return the model that `reference` identifies: an id, a `ModelInfo` or a model URI."""
    uri = reference
    if not isinstance(reference, str):
        uri = getattr(reference, "model_id", None) or getattr(reference, "model_uri", None)
    if not isinstance(uri, str) or not uri:
        raise InputError(
            f"{mark_argument('model_id')} must be a logged model's id, a ModelInfo or a "
            f"model URI such as models:/churn@champion; got {reference!r}."
        )
    if uri.startswith("runs:/"):
        run_id, _, path = uri.removeprefix("runs:/").strip("/").partition("/")
        return resolve_run_path(MlflowRun(run_id, client), path)
    path = uri.removeprefix("models:/").strip("/")
    if uri.startswith("models:/") and ("/" in path or "@" in path):
        return _resolve_registered_model(path, client)
    match = _LOGGED_MODEL_ID.search(path)  # Also in the URI of a model's artifact location.
    if model := find_logged_model(match[0] if match else path, client):
        return ModelReference(model.model_id, model.name, model.source_run_id)
    raise InputError(
        f"There is no logged model {path!r} in the MLflow store. Pass a model's id, "
        "runs:/<run id>/<name>, models:/<name>/<version> or models:/<name>@<alias>."
    )


def find_logged_model(model_id: str, client: mlflow.MlflowClient) -> Any:
    """Return the `LoggedModel`, or None if it is deleted or does not exist."""
    if not is_logged_model_id(model_id) or not hasattr(client, "get_logged_model"):
        return None
    try:
        return client.get_logged_model(model_id)
    except MlflowException as error:
        if not is_not_found(error):
            raise
    return None


def find_run_model(run: MlflowRun, model_id: str) -> ModelReference | None:
    """Return one of `run.model_ids` as a reference, or None if the model is deleted."""
    if model_id in run.artifact_models:
        return ModelReference(model_id, run.artifact_models[model_id], run.id)
    model = find_logged_model(model_id, run.client)
    return None if model is None else ModelReference(model_id, model.name, run.id)


def resolve_run_path(run: MlflowRun, path: str) -> ModelReference:
    """Return the model that MLflow loads from `runs:/<run.id>/<path>`: the latest of that name.

    If no model matches, return a reference to the artifact `path`, which need not exist.
    """
    if not path:
        raise InputError(f"runs:/{run.id} is a run, not a model. Pass runs:/{run.id}/<model name>.")
    for model_id, model_path in reversed(run.artifact_models.items()):
        if f"{path}/".startswith(f"{model_path}/"):
            return ModelReference(model_id, model_path, run.id)
    models = (find_logged_model(model_id, run.client) for model_id in run.model_steps)
    if matches := [model for model in models if model and model.name == path.partition("/")[0]]:
        latest = max(matches, key=lambda model: model.creation_timestamp)
        return ModelReference(latest.model_id, latest.name, run.id)
    return ModelReference(f"runs:/{run.id}/{path}", path, run.id, artifact_path=path)


def _resolve_registered_model(path: str, client: mlflow.MlflowClient) -> ModelReference:
    """Resolve a registry `path`, such as "name/3" or "name@alias", to its source model."""
    name, separator, selector = path.partition("/") if "/" in path else path.rpartition("@")
    if separator == "@":
        version = client.get_model_version_by_alias(name, selector)
    else:
        number = selector if selector.isdigit() else _find_latest_version(name, selector, client)
        version = client.get_model_version(name, number)
    model = _resolve_version_source(version, client)
    label = name if separator == "/" and selector.isdigit() else path
    return replace(
        model,
        run_id=model.run_id or version.run_id or None,
        registered_model=f"{label}, version {version.version}",
    )


def _resolve_version_source(version: Any, client: mlflow.MlflowClient) -> ModelReference:
    """Return the model that the registered model `version` was created from."""
    source = version.source or ""
    match = _LOGGED_MODEL_ID.search(source)
    if model_id := getattr(version, "model_id", None) or (match and match[0]):
        model = find_logged_model(model_id, client)  # A version outlives its logged model.
        return ModelReference(model_id, version.name, model.source_run_id if model else None)
    if source.startswith(("runs:/", "models:/")):
        return resolve_model(source, client)
    if version.run_id:
        run = MlflowRun(version.run_id, client)
        if source.startswith(f"{run.artifact_uri}/"):
            return resolve_run_path(run, source.removeprefix(run.artifact_uri).strip("/"))
    uri = f"models:/{version.name}/{version.version}"
    return ModelReference(uri, version.name, None, is_external=True)


def _find_latest_version(name: str, stage: str, client: mlflow.MlflowClient) -> str:
    """Return the number of the latest version in `stage`, or in any stage for "latest"."""
    versions = list(client.get_registered_model(name).latest_versions or ())
    if not versions:  # Unity Catalog has no latest_versions.
        page = client.search_model_versions(f"name = {name!r}")
        versions += page
        while page.token:
            page = client.search_model_versions(f"name = {name!r}", page_token=page.token)
            versions += page
    numbers = [
        int(version.version)
        for version in versions
        if stage.lower() in ("latest", (version.current_stage or "").lower())
    ]
    if not numbers:
        raise InputError(f"The model {name!r} has no version at {stage!r}. Pass its number.")
    return str(max(numbers))


def record_report_run(model: ModelReference, run_id: str, client: mlflow.MlflowClient) -> None:
    """Tag the model, or else its source run, with another run that holds a report about it.

    A logged model is tagged itself. Any other model with no source run is skipped.
    """
    key = _REPORT_RUN_PREFIX + run_id
    if is_logged_model_id(model.id):
        client.set_logged_model_tags(model.id, {key: run_id})
    elif model.run_id:
        client.set_tag(model.run_id, key, run_id)


def list_report_runs(model: ModelReference, client: mlflow.MlflowClient) -> list[MlflowRun]:
    """Return the model's source run, then the other runs that may hold a report about it.

    Of the other runs, deleted ones are omitted.
    """
    runs = [MlflowRun(model.run_id, client)] if model.run_id else []
    logged_model = find_logged_model(model.id, client)
    tags = logged_model.tags if logged_model else runs[0].tags if runs else {}
    run_ids = {run_id for key, run_id in tags.items() if key.startswith(_REPORT_RUN_PREFIX)}
    # Release 0.2 set no tag, and a user may lack the permission to tag the model.
    run_ids |= {metric.run_id for metric in getattr(logged_model, "metrics", None) or ()}
    for run_id in sorted(run_ids - {model.run_id, None, ""}):
        try:
            run = MlflowRun(run_id, client)
        except InputError:
            continue  # The run is permanently deleted.
        if not run.is_deleted:
            runs.append(run)
    return runs
