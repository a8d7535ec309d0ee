"""Which report a run or model URI loads, and which model a report is linked to."""

from pathlib import Path

import mlflow
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from evalreport import Accumulator, InputError, Report, evaluate, log_evaluation
from evalreport.tracking.directory import DirectoryTracker
from tests.data_generators import generate_predictions
from tests.tracking.mlflow.support import (
    ACCURATE,
    INACCURATE,
    Y,
    create_model,
    get_model_values,
    get_run_data,
    log_model,
)


def test_every_uri_of_registered_model_loads_its_report(client, run, command):
    with mlflow.start_run() as source:
        model = log_model(registered_model_name="churn")
        production = log_evaluation(None, *INACCURATE, log_predictions=True)
    client.set_registered_model_alias("churn", "champion", "1")
    uris = ["models:/churn@champion", "models:/churn/1", "models:/churn/latest", model.model_uri]
    for uri in [*uris, f"runs:/{source.info.run_id}", f"runs:/{source.info.run_id}/model"]:
        assert Report.load(uri).metrics == production.metrics
    report = log_evaluation(run, *ACCURATE, baseline=uris[0])
    assert report.comparison.loc["accuracy", ["paired", "verdict"]].tolist() == [True, "better"]
    tags = get_run_data(client, run).tags
    assert tags["eval.baseline"] == source.info.run_id
    assert tags["eval.baseline_model"] == "churn@champion, version 1"
    Path("p.csv").write_text("y,pred\n0,0\n1,1\n2,2\n")
    assert len(command("p.csv", "--baseline", uris[0], status=1).report.comparison)
    for uri in ("models:/churn@nobody", "models:/churn/9", "models:/churn"):
        with pytest.raises(InputError, match=r"churn|nobody"):
            Report.load(uri)


def test_model_logged_after_training_gets_current_report(client):
    with mlflow.start_run():
        for step, arguments in enumerate([INACCURATE, INACCURATE, ACCURATE]):
            last = log_evaluation(None, *arguments[:2], step=step)
        log_model(registered_model_name="net")
    client.set_registered_model_alias("net", "champion", "1")
    report = evaluate(
        *INACCURATE[:2], baseline="models:/net@champion", require="accuracy >= baseline"
    )
    assert report.comparison.loc["accuracy", "baseline"] == last.metrics["accuracy"]
    assert not report.passed


@pytest.mark.latest
@pytest.mark.parametrize("is_logged_first", [True, False])
def test_checkpoint_loads_report_of_its_step(client, run, is_logged_first):
    run_id, accuracies = run.info.run_id, {}
    for step, arguments in enumerate([INACCURATE, ACCURATE], 1):
        model_id = is_logged_first and create_model(client, run_id, step=step)
        accuracy = log_evaluation(run, *arguments[:2], step=step).metrics["accuracy"]
        accuracies[model_id or create_model(client, run_id, step=step)] = accuracy
    for model_id, accuracy in accuracies.items():
        assert get_model_values(client, model_id) == [accuracy] * is_logged_first
        assert Report.load(f"models:/{model_id}").metrics["accuracy"] == accuracy
    with pytest.raises(InputError, match="of another model"):
        Report.load(f"models:/{create_model(client, run_id, step=3)}")


@pytest.mark.latest
def test_autologged_models_need_model_id(client, capfd, monkeypatch):
    monkeypatch.setattr(mlflow.models, "infer_pip_requirements", lambda *_, **__: [])
    mlflow.sklearn.autolog(
        log_model_signatures=False, log_datasets=False, serialization_format="cloudpickle"
    )
    try:
        with mlflow.start_run() as run:
            model_ids = []
            for estimator in (LogisticRegression(), DummyClassifier()):
                estimator.fit(ACCURATE[2], Y)
                model_ids.append(mlflow.last_logged_model().model_id)
    finally:
        mlflow.sklearn.autolog(disable=True)
    log_evaluation(run, *ACCURATE[:2])
    assert "Pass model_id" in capfd.readouterr().err
    assert [get_model_values(client, model_id) for model_id in model_ids] == [[], []]
    accuracy = log_evaluation(run, *ACCURATE[:2], model_id=model_ids[0]).metrics["accuracy"]
    assert [get_model_values(client, model_id) for model_id in model_ids] == [[accuracy], []]
    assert Report.load(f"models:/{model_ids[0]}").metrics["accuracy"] == accuracy
    with pytest.raises(InputError, match="of another model"):
        Report.load(f"models:/{model_ids[1]}")


@pytest.mark.latest
def test_loop_that_evaluates_before_logging_links_no_model(client, run):
    model_ids = []
    for arguments in (ACCURATE, INACCURATE):
        log_evaluation(run, *arguments[:2])
        model_ids.append(create_model(client, run.info.run_id))
    for model_id in model_ids:
        assert get_model_values(client, model_id) == []
        with pytest.raises(InputError, match="model_id="):
            Report.load(f"models:/{model_id}")


def test_run_uri_selects_one_of_two_models(client, command):
    with mlflow.start_run() as run:
        forest, _ = log_model("forest"), log_model("linear")
    uri = f"runs:/{run.info.run_id}"
    (report := evaluate(*ACCURATE[:2])).log(run, model_id=forest)
    with pytest.raises(InputError, match="of another model"):
        Report.load(f"{uri}/linear")
    Path("p.csv").write_text("y,pred\n0,0\n1,1\n2,2\n")
    command("p.csv", "--run-id", run.info.run_id, "--name", "b", "--model-id", f"{uri}/linear")
    assert Report.load(f"{uri}/forest").metrics == report.metrics
    assert Report.load(f"{uri}/linear").metrics["accuracy"] == 1


def test_checkpoint_path_needs_its_own_report(client, run):
    uri = f"runs:/{run.info.run_id}/checkpoints"
    for step in (1, 2):
        client.log_text(run.info.run_id, "weights", f"checkpoints/epoch-{step}/model.pt")
    first = log_evaluation(run, *INACCURATE[:2], step=1, model_id=f"{uri}/epoch-1")
    log_evaluation(run, *ACCURATE[:2], step=3)
    assert Report.load(f"{uri}/epoch-1").metrics == first.metrics
    with pytest.raises(InputError, match="of another model"):
        Report.load(f"{uri}/epoch-2")


def test_invalid_model_id_logs_nothing(client, run, tmp_path):
    for model_id in ("m-" + "0" * 32, 7, f"runs:/{run.info.run_id}/typo", "models:/absent@alias"):
        with pytest.raises(InputError, match=r"model"):
            log_evaluation(run, *ACCURATE[:2], model_id=model_id)
    assert not get_run_data(client, run).metrics
    with pytest.raises(InputError, match="not an MLflow run"):
        log_evaluation(DirectoryTracker(tmp_path), *ACCURATE[:2], model_id="m-1")


@pytest.mark.latest
def test_deleted_model_is_ignored_and_model_id_overrides_active_model(client, run):
    kept_id, deleted_id = (create_model(client, run.info.run_id) for _ in range(2))
    client.delete_logged_model(deleted_id)
    accuracy = log_evaluation(run, *ACCURATE).metrics["accuracy"]
    assert get_model_values(client, kept_id) == [accuracy]
    with mlflow.set_active_model(model_id=(active_id := create_model(client, run.info.run_id))):
        log_evaluation(run, *ACCURATE[:2], model_id=kept_id)
        assert not client.get_logged_model(active_id).metrics
        log_evaluation(run, Y, Y)
    assert get_model_values(client, active_id) == [1]


@pytest.mark.parametrize("is_linked", [True, False])
def test_baseline_is_report_on_candidate_test_set(client, run, is_linked):
    training_data = generate_predictions(450, 3, 0.99)[:2]
    with mlflow.start_run():
        model = is_linked and log_model()
        on_test = log_evaluation(None, *INACCURATE[:2])
        model = model or log_model()
    on_training = log_evaluation(run, *training_data, model_id=model, name="train")
    accumulator = Accumulator(labels=[0, 1, 2], baseline=model.model_uri)
    accumulator.update(*ACCURATE[:2])
    for report, expected in [
        (evaluate(*ACCURATE[:2], baseline=model.model_uri), on_test),
        (accumulator.report(), on_test),
        (evaluate(*training_data, baseline=model.model_uri), on_training),
        (evaluate(*generate_predictions(90, 3)[:2], baseline=model.model_uri), on_training),
    ]:
        assert report.comparison.loc["accuracy", "baseline"] == expected.metrics["accuracy"]


def test_run_uri_with_report_path(run):
    final = log_evaluation(run, *ACCURATE, name="val/test")
    at_step, default = log_evaluation(run, *INACCURATE, step=3), log_evaluation(run, Y, Y)
    uri = f"runs:/{run.info.run_id}"
    for path, expected in [
        ("val/test", final),
        ("val/test/report.json", final),
        ("eval/step-3/report.html", at_step),
        ("model", default),
    ]:
        assert Report.load(f"{uri}/{path}").metrics == expected.metrics
    for path in ("eval/step-7/report.json", "other/report.json"):
        with pytest.raises(InputError, match="has no report at"):
            Report.load(f"{uri}/{path}")


def test_page_names_registered_model_alias_and_version(client, run, browser, tmp_path):
    with mlflow.start_run():
        log_model(registered_model_name="fraud")
        log_evaluation(None, *INACCURATE)
    client.set_registered_model_alias("fraud", "champion", "1")
    log_evaluation(run, *ACCURATE, baseline="models:/fraud@champion")
    path = Path(client.download_artifacts(run.info.run_id, "eval/report.html", tmp_path))
    page = browser.new_page(viewport={"width": 625, "height": 900})
    page.goto(path.as_uri())
    line = page.get_by_text("model fraud@champion, version 1").first
    line.scroll_into_view_if_needed()
    page.screenshot(path=tmp_path / "page.png")
    assert line.is_visible()
