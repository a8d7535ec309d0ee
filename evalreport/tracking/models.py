"""Associates a report with a logged model, on the trackers that have models."""

import sys
from contextvars import ContextVar
from typing import Any, Protocol, runtime_checkable

from evalreport.tracking.tracker import Tracker
from evalreport.utils.errors import InputError, mark_argument

_INHERITED_MODEL_ID: ContextVar[str | None] = ContextVar("inherited_model_id", default=None)


@runtime_checkable
class ModelTracker(Protocol):
    """A tracker that can record which logged model a report is about."""

    def with_model(self, model_id: Any) -> Tracker:
        """Return a tracker of the same run whose reports are about `model_id`."""


def bind_model(tracker: Tracker, model_id: Any) -> Tracker:
    """Return a tracker whose reports are about `model_id`, or `tracker` if that is None.

    Raises
    ------
    InputError
        If `model_id` is given and the tracker has no logged models.
    """
    if model_id is None:
        return tracker
    if not isinstance(tracker, ModelTracker):
        raise InputError(
            f"{mark_argument('model_id')} identifies a model in MLflow, but run is not an "
            f"MLflow run. Omit {mark_argument('model_id')}."
        )
    return tracker.with_model(model_id)


def get_active_model_id() -> str | None:
    """Return the id of the calling thread's active MLflow model, without importing MLflow.

    An id from `inherit_active_model` takes precedence. With no active model, return None.
    """
    get_id = getattr(sys.modules.get("mlflow"), "get_active_model_id", None)  # MLflow 3 or later.
    return _INHERITED_MODEL_ID.get() or (get_id() if get_id else None)


def inherit_active_model(model_id: str | None) -> None:
    """Make `get_active_model_id` return a parent thread's `model_id` in this worker thread."""
    _INHERITED_MODEL_ID.set(model_id)
