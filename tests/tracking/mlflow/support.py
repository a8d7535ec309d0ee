"""Data and helpers for the MLflow tests."""

import math

import mlflow
from sklearn.dummy import DummyClassifier

from tests.data_generators import generate_predictions

Y, _, _ = ACCURATE = generate_predictions(300, 3, 0.95)
INACCURATE = Y, (Y + (generate_predictions(300, 2)[0])) % 3, ACCURATE[2][::-1]
GATE = "accuracy > 0.8"


def log_model(name="model", **options):
    """Log a scikit-learn model to the active run, and return its `ModelInfo`."""
    model = DummyClassifier().fit([[0]], [0])
    return mlflow.sklearn.log_model(
        model, name, pip_requirements=[], serialization_format="cloudpickle", **options
    )


def create_model(client, run_id, name="model", step=0):
    """Add a logged model with no files to a run, which is much faster than `log_model`."""
    experiment_id = client.get_run(run_id).info.experiment_id
    model = client.create_logged_model(experiment_id, name=name, source_run_id=run_id)
    client.log_outputs(run_id, [mlflow.entities.LoggedModelOutput(model.model_id, step)])
    return model.model_id


def get_run_data(client, run):
    return client.get_run(run.info.run_id).data


def get_model_values(client, model_id, key="eval/accuracy"):
    metrics = client.get_logged_model(model_id).metrics or ()
    return [metric.value for metric in metrics if metric.key == key]


def assert_run_displays(run, report, user_keys=()):
    """Assert that the metrics, tags and page of the `MlflowRun` are those of `report`."""
    displayed = {
        key.removeprefix("eval/"): metric.value
        for key, metric in run.latest_metrics.items()
        if key.startswith("eval/") and key not in user_keys and not math.isnan(metric.value)
    }
    gates = {"gates_passed": float(report.passed)} if len(report.gates) else {}
    assert {k: v for k, v in displayed.items() if "/" not in k} == {**report.metrics, **gates}
    assert all(report.metrics[key] == value for key, value in displayed.items() if "/" in key)
    assert run.tags["eval.status"] == "complete"
    assert run.tags.get("eval.gates") == (["failed", "passed"][report.passed] if gates else None)
    assert ("eval.verdict" in run.tags) == bool(len(report.comparison))
    assert run.read_file(run.tags["eval.report"]).decode() == report.html()
    assert run.tags["eval.report"] in run.tags["mlflow.note.content"]
