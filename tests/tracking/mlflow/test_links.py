from types import SimpleNamespace

from mlflow.utils import databricks_utils

from evalreport.tracking.mlflow.links import build_absolute_url, build_relative_url


def test_databricks_url_has_workspace_host(monkeypatch):
    # The real function authenticates over the network.
    host = SimpleNamespace(host="https://team.invalid/")
    monkeypatch.setattr(databricks_utils, "get_databricks_host_creds", lambda _: host)
    link = build_absolute_url(
        "databricks", build_relative_url("databricks", "7", "abc", "eval/report.html")
    )
    assert link == "https://team.invalid/ml/experiments/7/runs/abc/artifacts/eval/report.html"
