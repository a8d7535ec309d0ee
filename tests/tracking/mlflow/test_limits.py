"""Hosted services, as mocks of their documented behaviour over a local store."""

import mlflow
import pytest

from evalreport import Report, UploadError, log_evaluation
from evalreport.tracking.mlflow.run import MlflowRun
from tests.data_generators import generate_predictions
from tests.tracking.mlflow.support import ACCURATE, get_run_data


@pytest.fixture
def batches(monkeypatch):
    """The metrics and tags of each `log_batch` request."""
    requests, log_batch = [], MlflowRun.log_batch
    monkeypatch.setattr(
        MlflowRun,
        "log_batch",
        lambda self, *batch: (requests.append(batch), log_batch(self, *batch)),
    )
    return requests


def create_client(client, displayed_uri):
    """Return a client of the local store whose `tracking_uri` is `displayed_uri`."""
    client_type = type("Client", (mlflow.MlflowClient,), {"tracking_uri": displayed_uri})
    return client_type(client.tracking_uri)


def test_batches_fit_every_store(client, run, batches):
    log_evaluation(run, *generate_predictions(3000, 50))
    sizes = [len(metrics) for metrics, _ in batches]
    assert max(sizes) <= 250 < sum(sizes) == len(get_run_data(client, run).metrics)


def test_azure_ml_gets_gated_and_headline_metrics_within_limits(client, run, batches):
    azure = create_client(client, "azureml://workspace.invalid")
    options = {"client": azure, "require": "recall_by_class/9 > 0"}
    for name in ("eval", "eval", "validation", "test"):
        report = log_evaluation(run, *generate_predictions(900, 10), name=name, **options)
        keys = {"gates_passed", "recall_by_class/9", *report._results.headline.keys}
        assert {f"{name}/{key}" for key in keys} <= get_run_data(client, run).metrics.keys()
    key_count = len(get_run_data(client, run).metrics)
    assert key_count <= 50
    assert max(len(value) for _, tags in batches for value in tags.values()) <= 1000
    for index in range(50 - key_count):
        client.log_metric(run.info.run_id, f"user_{index}", 0)
    with pytest.raises(UploadError, match="permits 50 metric names"):
        log_evaluation(run, *ACCURATE, name="fourth", client=azure)
    assert get_run_data(client, run).tags["evalreport.gates"] == "passed"
    assert Report.load(run, name="test").metrics == report.metrics


def test_gitlab_is_refused_before_anything_is_logged(client, run):
    gitlab = create_client(client, "https://gitlab.invalid/api/v4/projects/7/ml/mlflow")
    with pytest.raises(UploadError, match=r"GitLab.*artifact_path(.|\n)*report is in"):
        log_evaluation(run, *ACCURATE, client=gitlab)
    assert not get_run_data(client, run).metrics and not client.list_artifacts(run.info.run_id)


def test_latest_version_resolves_without_latest_versions(client, run, monkeypatch):
    report, name = log_evaluation(run, *ACCURATE[:2]), f"main.default.{run.info.run_id}"
    registered_model = client.create_registered_model(name)
    for _ in range(2):
        client.create_model_version(name, f"runs:/{run.info.run_id}/model", run.info.run_id)
    registered_model.latest_versions = None  # As in Unity Catalog.
    monkeypatch.setattr(mlflow.MlflowClient, "get_registered_model", lambda *_: registered_model)
    loaded = Report.load(f"models:/{name}/latest")
    assert loaded.metrics == report.metrics
    assert loaded._results.run.registered_model.endswith("version 2")
