"""Reports MLflow's failures without the credentials that their messages may contain."""

import logging
from collections.abc import Callable
from typing import TypeVar

import mlflow

from evalreport.tracking.credentials import format_redacted_error, redact_credentials
from evalreport.utils.errors import InputError

# A child of MLflow's logger prints at INFO without configuration, and obeys MLflow's log level.
LOGGER = logging.getLogger("mlflow.evalreport")
Result = TypeVar("Result")


def translate_errors(
    operation: Callable[[], Result],
    client: mlflow.MlflowClient | None,
    error_type: type[Exception],
) -> Result:
    """Return `operation()`. Raise `error_type`, with no chained cause, if the store fails.

    An `InputError` propagates unchanged. The message of any other exception is redacted.
    """
    uri = client.tracking_uri if client else mlflow.get_tracking_uri()
    try:
        return operation()
    except InputError:
        raise
    except Exception as error:
        description = format_redacted_error(error, uri)
    raise error_type(f"In the MLflow store at {redact_credentials(uri, uri)}: {description}")


def is_not_found(error: Exception) -> bool:
    """Return whether `error` says that a run, model or tag does not exist."""
    return getattr(error, "error_code", None) == "RESOURCE_DOES_NOT_EXIST"


def is_write_conflict(error: Exception) -> bool:
    """Return whether a SQL store failed to update a row that another process had just deleted.

    MLflow passes on only the message of SQLAlchemy's `StaleDataError`.
    """
    return "expected to update" in str(error)
