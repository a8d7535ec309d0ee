"""Builds links to an artifact in MLflow's UI."""

import os
from urllib.parse import quote, urlsplit

from mlflow.utils import databricks_utils

from evalreport.tracking.credentials import strip_userinfo


def build_relative_url(tracking_uri: str, experiment_id: str, run_id: str, path: str) -> str:
    """Return a URL with no host, which works wherever the UI is served."""
    route = f"experiments/{experiment_id}/runs/{run_id}/artifacts/{quote(path)}"
    if _is_databricks(tracking_uri):
        return f"/ml/{route}"
    # `mlflow.set_workspace` sets this variable too.
    workspace = os.environ.get("MLFLOW_WORKSPACE", "").strip()
    return f"#/{route}" + (f"?workspace={quote(workspace, safe='')}" if workspace else "")


def build_absolute_url(tracking_uri: str, relative_url: str) -> str | None:
    """Return `relative_url` with the server's host, or None for a store with no server."""
    if _is_databricks(tracking_uri):
        # A notebook's API host is regional, and differs from the workspace's URL.
        host = databricks_utils.get_workspace_url()
        host = host or databricks_utils.get_databricks_host_creds(tracking_uri).host
        return f"{host.rstrip('/')}{relative_url}"
    server = urlsplit(strip_userinfo(tracking_uri))
    if server.scheme not in ("http", "https"):
        return None
    return f"{server.scheme}://{server.netloc}{server.path.rstrip('/')}/{relative_url}"


def _is_databricks(tracking_uri: str) -> bool:
    """Return whether `tracking_uri` is "databricks" or has that scheme."""
    return tracking_uri.partition(":")[0] == "databricks"
