"""Gives each model and data set that the plug-in evaluates in a run a report name of its own."""

import hashlib
import re
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient

from evalreport.tracking.mlflow import legacy
from evalreport.tracking.mlflow.index import ReportIndex
from evalreport.tracking.mlflow.models import (
    ModelReference,
    find_logged_model,
    is_logged_model_id,
    resolve_model,
)
from evalreport.tracking.mlflow.run import MlflowRun
from evalreport.tracking.mlflow.transaction import Subject

_MAX_MODEL_NAME_LENGTH = 40


def identify_model(
    model: Any, model_id: Any, run_id: str, dataset: Any, output: Any, client: MlflowClient
) -> ModelReference:
    """Return the identity of `model`, or else of `model_id`, or else of the predictions."""
    metadata: Any = getattr(model, "metadata", None)
    # MLflow passes the active model's id as `model_id` unless the URI itself contains an id.
    if logged := find_logged_model(getattr(metadata, "model_id", None) or "", client):
        return ModelReference(logged.model_id, logged.name, logged.source_run_id)
    if getattr(metadata, "model_uuid", None) and (metadata.run_id or model_id is None):
        name = str(metadata.artifact_path or "model").rpartition("/")[2]
        return ModelReference(metadata.model_uuid, name, metadata.run_id)
    if model_id is not None:
        return resolve_model(model_id, client)
    name = "function" if model is not None else str(dataset.predictions_name)
    return ModelReference(compute_digest(name, output), name, run_id)


def describe_input(model: ModelReference, dataset: Any, predictions: Any) -> Subject:
    """Return the data set's identity. `predictions` distinguishes tables with equal labels."""
    # The first part is constant over the steps of one model on one data set.
    series_digest = compute_digest(model.name, dataset.labels_data)
    dataset_digest = getattr(dataset, "digest", None) or ""  # MLflow 3 or later.
    content_digest = compute_digest(f"{model.id} {dataset_digest} {dataset.hash}", predictions)
    digest = f"{series_digest}-{content_digest}"
    has_fields = is_logged_model_id(model.id) and dataset_digest
    fields = {"dataset_name": dataset.name, "dataset_digest": dataset_digest} if has_fields else {}
    return Subject(model.id, digest, fields)


def select_report_name(
    base_name: str, model: ModelReference, subject: Subject, step: int | None, run: MlflowRun
) -> str:
    """Return `base_name`, with a suffix if that would replace a report of other input.

    If the existing report is of another `step`, only the model name and the labels must match.
    """
    index = ReportIndex(run.tags)
    current = index.get_current(base_name) or next(reversed(index.list_pending(base_name)), None)
    if current is None:
        is_free = not legacy.has_report(run, base_name)
    else:
        digests = [str(current.input_digest), str(subject.input_digest)]
        is_other_step = None not in (step, current.step) and step != current.step
        is_free = len({one.partition("-")[0] if is_other_step else one for one in digests}) == 1
    if is_free:
        return base_name
    model_name = re.sub(r"[^a-zA-Z0-9_-]+", "_", model.name)[:_MAX_MODEL_NAME_LENGTH]
    name = f"{base_name}-{model_name}-{model.id[-8:]}"
    other = index.get_current(name)
    is_other_input = other is not None and other.input_digest != subject.input_digest
    if is_other_input or (current is not None and current.model_id == model.id):
        return f"{base_name}-{model_name}-{str(subject.input_digest)[-8:]}"
    return name


def compute_digest(text: str, values: Any) -> str:
    """Return 16 hexadecimal digits of a SHA-256 of `text` and the rows of `values`."""
    digest = hashlib.sha256(text.encode())
    if values is not None:
        array = np.asarray(values)
        frame = pd.DataFrame(array.reshape(len(array), -1))
        if array.size and pd.api.types.is_list_like(array.flat[0]):  # Lists cannot be hashed.
            frame = frame.map(lambda items: " ".join(map(str, items)))
        digest.update(pd.util.hash_pandas_object(frame, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]
