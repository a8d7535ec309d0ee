import errno
import json
import re
import socket
import tempfile
import traceback
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import evalreport
from evalreport import Accumulator, InputError, Report, UploadError, evaluate, log_evaluation
from evalreport.metrics.key_segments import make_key_segments
from evalreport.tracking.tracker import Destination
from tests.data_generators import generate_predictions
from tests.support import (
    MARKUP_LABELS,
    UNUSUAL_LABELS,
    assert_input_error,
    make_labeled_arguments,
    render_report,
)

ARGUMENTS = generate_predictions(300, 3)
FILES = {
    "report.html",
    "report.json",
    "summary.md",
    "per_class.csv",
    "confusion_matrix.png",
    "roc.png",
}


def list_file_names(client, run, directory="eval"):
    return {Path(item.path).name for item in client.list_artifacts(run.info.run_id, directory)}


def get_logged_metrics(client, run):
    return client.get_run(run.info.run_id).data.metrics


def test_log_evaluation_logs_metrics_and_files(client, run, capfd, tmp_path):
    report = log_evaluation(run, *ARGUMENTS, require="accuracy > 0.99")
    logged = get_logged_metrics(client, run)
    assert list_file_names(client, run) == FILES
    assert {f"eval/{key}": value for key, value in report.metrics.items()}.items() <= logged.items()
    assert (
        logged["eval/roc_auc_by_class/2"] == report.per_class.loc[2, "roc_auc"]
        and logged["eval/gates_passed"] == 0
    )
    assert capfd.readouterr().err.count("eval/report.html") == 1
    page = Path(client.download_artifacts(run.info.run_id, "eval/report.html", tmp_path)).read_text(
        "utf-8"
    )
    assert "<h1>candidate</h1>" in page and page == render_report(report) == render_report(
        Report.load(run)
    )


def test_logging_preserves_run_status_and_active_run(client, run):
    client.set_terminated(run.info.run_id, "FAILED")
    log_evaluation(run.info.run_id, *ARGUMENTS)
    assert mlflow.active_run() is None
    with mlflow.start_run() as active:
        log_evaluation(run, *ARGUMENTS)
        assert mlflow.active_run() is active and not get_logged_metrics(client, active)
        log_evaluation(None, *ARGUMENTS)
        assert list_file_names(client, active) == FILES
    assert client.get_run(run.info.run_id).info.status == "FAILED"


def test_bad_input_logs_nothing(client, run):
    for target, options, message in [
        (None, {}, "no MLflow run is active"),
        (ARGUMENTS[0], {}, "The order is"),
        ("0" * 32, {}, "no run"),
        (run, {"name": "../x"}, "name="),
        (run, {"step": -1}, "step"),
        (run, {"pos_label": 9}, "pos_label"),
    ]:
        with pytest.raises(InputError, match=message):
            log_evaluation(target, *ARGUMENTS, **options)
    client.delete_run(run.info.run_id)
    with pytest.raises(InputError, match="deleted"):
        log_evaluation(run, *ARGUMENTS)
    assert not list_file_names(client, run) and not get_logged_metrics(client, run)


def test_each_step_has_its_own_directory_and_metric_point(client, run):
    y, y_pred, _ = ARGUMENTS
    log_evaluation(run, y, y, name="val/a", step=10.0)
    log_evaluation(run, y, y_pred, name="val/a", step=np.int64(9))
    assert list_file_names(client, run, "val/a") == {"step-9", "step-10"}
    assert sorted(m.step for m in client.get_metric_history(run.info.run_id, "val/a/accuracy")) == [
        9,
        10,
    ]
    assert (
        Report.load(run, name="val/a").metrics["accuracy"]
        == 1
        > Report.load(run, name="val/a", step=9).metrics["accuracy"]
    )


def test_relogging_deletes_only_stale_report_files(client, run):
    log_evaluation(run, *ARGUMENTS, log_predictions=True)
    client.log_text(run.info.run_id, "mine", "eval/notes.txt")
    log_evaluation(run, *ARGUMENTS[:2])
    assert list_file_names(client, run) == FILES - {"roc.png"} | {"notes.txt"}
    client.log_text(run.info.run_id, "also mine", "eval/roc.png")
    log_evaluation(run, *ARGUMENTS[:2])
    assert "roc.png" in list_file_names(client, run)


@pytest.mark.parametrize("store_type", ["sqlite", "files"])
def test_any_label_makes_a_valid_and_distinct_key(store_type, client, run, tmp_path):
    if store_type == "files":
        client = mlflow.MlflowClient(tmp_path.joinpath("store").as_uri())
        run = client.create_run(client.create_experiment("keys"))
    labels = [
        ">50K",
        "<=50K",
        "Cat",
        "cat",
        "a/b",
        "a_b",
        "..",
        "",
        " x",
        "猫" * 200,
        *UNUSUAL_LABELS,
        *MARKUP_LABELS,
    ]
    log_evaluation(run, **make_labeled_arguments(labels), client=client)
    keys = [key for key in get_logged_metrics(client, run) if key.startswith("eval/f1_by_class/")]
    assert len({key.lower() for key in keys}) == len(labels) and "eval/f1_by_class/cat" in keys


def test_keys_stay_the_same_from_run_to_run():
    assert make_key_segments([">50K", "Hen", -1]) == ["_50K-eb19ab6b", "Hen", "-1"]


def test_failed_upload_keeps_a_local_copy(client, run, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        unreachable_client = mlflow.MlflowClient(
            f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        )
        with pytest.raises(UploadError, match="refused") as failure:
            log_evaluation(run, *ARGUMENTS, client=unreachable_client, step=3, log_predictions=True)
    message = str(failure.value)
    directory = Path(re.search(r"The whole report is in (.*)\. To log", message)[1])
    assert {path.name for path in directory.iterdir()} == FILES | {"predictions.npz"}
    exec(message.splitlines()[-1].strip(), {"evalreport": evalreport})
    assert list_file_names(client, run, "eval/step-3") == FILES | {"predictions.npz"}
    assert evaluate(*ARGUMENTS, baseline=run).comparison.loc["accuracy", "paired"]


def test_failed_artifact_upload_logs_no_metrics(client, tmp_path):
    (tmp_path / "file").touch()
    run = client.create_run(
        client.create_experiment(tmp_path.name, (tmp_path / "file" / "under").as_uri())
    )
    with pytest.raises(UploadError, match="NotADirectoryError"):
        log_evaluation(run, *ARGUMENTS)
    assert not get_logged_metrics(client, run)


def test_artifacts_exclude_row_level_data(client, run, tmp_path):
    y, y_pred, scores = generate_predictions(20_000, 2)
    ids = [f"patient-{k:05}" for k in range(len(y))]
    log_evaluation(run, y, y_pred, scores, ids=ids, slices={"income": np.arange(len(y)) + 0.123456})
    directory = Path(client.download_artifacts(run.info.run_id, "eval", tmp_path))
    content = b"".join(path.read_bytes() for path in directory.iterdir()).decode("latin-1")
    assert set(re.findall(r"patient-\d+", content)) == set(
        re.findall(r"patient-\d+", (directory / "report.html").read_text("utf-8"))
    )
    assert len(set(re.findall(r"patient-\d+", content))) == 10 and ".123456" not in re.sub(
        r"0\.\d{8,}", "", content
    )
    # The thinned curves' thresholds are scores, at most some hundreds, and tied to no row.
    assert len(set(re.findall(r"0\.\d{8,}", content)) & set(map(repr, scores[:, 1].tolist()))) < 700
    assert (directory / "report.json").stat().st_size < 100_000


@pytest.mark.parametrize("steps", [(0, None), (None, 0)])
def test_the_latest_report_is_the_one_whose_metrics_mlflow_shows(client, run, steps):
    client.log_text(run.info.run_id, "mine", "eval/step-5/notes.txt")
    for step, y_pred in zip(steps, ([0, 0], [0, 1]), strict=True):
        log_evaluation(run, [0, 1], y_pred, step=step)
    assert Report.load(run).metrics["accuracy"] == 1


def test_any_object_that_follows_the_protocol_is_a_tracker():
    class Notebook:
        def describe(self, name, step):
            return Destination("7", "seventh")

        def log(self, upload):
            self.upload, self.page = upload, upload.files["report.html"].read_text("utf-8")

    notebook = Notebook()
    report = log_evaluation(notebook, *ARGUMENTS, step=2, require="accuracy > 0.99")
    assert isinstance(notebook, evalreport.Tracker) and "<h1>seventh</h1>" in notebook.page
    assert notebook.upload.metrics["eval/accuracy"] == report.metrics["accuracy"]
    assert (notebook.upload.step, notebook.upload.tags["eval.gates"]) == (2, "failed")
    notebook.log = lambda _: 1 / 0
    with pytest.raises(UploadError, match=r"ZeroDivisionError.*\nThe whole report is in"):
        report.log(notebook)


def test_full_temporary_directory_raises_and_logs_nothing(client, run, monkeypatch, tmp_path):
    def raise_no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(Path, "write_bytes", raise_no_space)
    with pytest.raises(UploadError, match=r"No space left.*TMPDIR"):
        log_evaluation(run, *ARGUMENTS)
    assert not get_logged_metrics(client, run) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("password", ["hunter22", "p%40ss%2Fword", "at@sign"])
def test_no_error_shows_a_password(client, run, monkeypatch, password):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        unreachable_client = mlflow.MlflowClient(
            f"http://ada:{password}@127.0.0.1:{closed_socket.getsockname()[1]}"
        )
        for options in ({}, {"baseline": run.info.run_id}, {"baseline": "models:/churn@champion"}):
            with pytest.raises((UploadError, InputError), match="refused") as failure:
                log_evaluation(run, *ARGUMENTS, client=unreachable_client, **options)
            assert password not in "".join(traceback.format_exception(failure.value))
            assert failure.value.__context__ is failure.value.__cause__ is None


def test_a_hashed_key_can_be_looked_up_and_gated(client, run, tmp_path):
    report = log_evaluation(
        run,
        **make_labeled_arguments([">50K", "<=50K"]),
        primary_metric="eval/f1_macro",
        require=["eval/f1_macro >= 0.5", "metrics.`val/a/recall_by_class/_50K-eb19ab6b` >= 0.5"],
    )
    assert report.gates["value"].tolist() == [
        report.metrics["f1_macro"],
        report.per_class.loc[">50K", "recall"],
    ]
    assert (
        json.loads(client.get_run(run.info.run_id).data.tags["eval.class_keys"])["_50K-eb19ab6b"]
        == ">50K"
    )
    table = pd.read_csv(client.download_artifacts(run.info.run_id, "eval/per_class.csv", tmp_path))
    assert table.set_index("label").loc[">50K", "key"] == "_50K-eb19ab6b"
    assert_input_error("Did you mean 'f1_macro'", *ARGUMENTS, require="eval/f1_makro > 0")


def test_gated_class_metric_is_logged_above_the_class_limit(client, run):
    report = log_evaluation(
        run, *generate_predictions(900, 60)[:2], require="specificity_by_class/7 > 0"
    )
    by_class = {
        key: value for key, value in get_logged_metrics(client, run).items() if "by_class" in key
    }
    assert by_class == {"eval/specificity_by_class/7": report.per_class.loc[7, "specificity"]}


@pytest.mark.parametrize("streamed", [False, True])
def test_artifacts_exclude_values_of_identifier_columns(client, run, tmp_path, streamed):
    y, y_pred, _ = generate_predictions(45, 2)
    emails = [f"user{k}@example.org" for k in range(45)]
    slices = {"email": emails, "contact": ["none"] * 25 + emails[:20], "site": ["a", "b", "c"] * 15}
    accumulator = Accumulator(labels=[0, 1])
    accumulator.update(y, y_pred, slices=slices)
    report = accumulator.report() if streamed else evaluate(y, y_pred, slices=slices)
    report.log(run, log_predictions=not streamed)
    directory = Path(client.download_artifacts(run.info.run_id, "eval", tmp_path))
    assert not any(b"example.org" in path.read_bytes() for path in directory.iterdir())
    assert "Left out of the slices: “email”." in (directory / "report.html").read_text("utf-8")
    assert report.slices.loc["contact", "support"].to_dict() == {"none": 25, "(other)": 20}
