"""Redaction of credentials in error messages and links."""

import os
import re
from urllib.parse import quote, unquote

from evalreport.utils.errors import UploadError

_SECRET_ENVIRONMENT_VARIABLES = (
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
    "DATABRICKS_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_STORAGE_ACCESS_KEY",
    "WANDB_API_KEY",
)
_URI_USERINFO = re.compile(r"(?<=://)[^\s/]*@")
_SECRET_QUERY_PARAMETER = re.compile(
    r"([?&;][\w.-]*(?:sig|token|key|password|pwd|secret|credential|odbc)[\w.-]*=)[^\s&;'\"]+", re.I
)
_MIN_SECRET_LENGTH = 4  # A shorter secret would also match parts of ordinary words.


def redact_credentials(text: str, *uris: str) -> str:
    """Return `text` without secret environment values, URI userinfo and secret query values.

    The passwords in `uris` are also redacted where `text` repeats them outside a URI. Outside a
    URI, a secret shorter than `_MIN_SECRET_LENGTH` is not redacted.
    """
    secrets = [os.environ.get(name, "").strip() for name in _SECRET_ENVIRONMENT_VARIABLES]
    for uri in uris:
        userinfo = uri.partition("://")[2].rpartition("@")[0]
        password = userinfo.partition(":")[2] or userinfo
        secrets += [password, unquote(password), quote(password, safe="")]
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "***")
    return _SECRET_QUERY_PARAMETER.sub(r"\1***", strip_userinfo(text))


def strip_userinfo(text: str) -> str:
    """Return `text` with "user:password@" removed from every URI in it."""
    return _URI_USERINFO.sub("", text)


def format_redacted_error(error: BaseException, *uris: str) -> str:
    """Return the type and message of `error`, redacted as by `redact_credentials`.

    The type is omitted for an `UploadError`.
    """
    prefix = "" if isinstance(error, UploadError) else f"{type(error).__name__}: "
    return redact_credentials(f"{prefix}{error}", *uris)
