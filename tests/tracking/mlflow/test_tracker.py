"""What a run displays after several calls, of which some fail."""

import math
from pathlib import Path

import mlflow
import pytest

from evalreport import Report, UploadError, evaluate, log_evaluation
from evalreport.tracking.mlflow.index import ReportIndex
from evalreport.tracking.mlflow.run import MlflowRun
from tests.data_generators import generate_predictions
from tests.tracking.mlflow.sequences import check_model_sequence, check_sequence
from tests.tracking.mlflow.support import (
    ACCURATE,
    GATE,
    INACCURATE,
    Y,
    assert_run_displays,
    get_run_data,
)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_run_is_consistent_after_any_call_sequence(client, run, monkeypatch, seed):
    check_sequence(client, run.info.run_id, monkeypatch, seed)


@pytest.mark.slow
@pytest.mark.latest
@pytest.mark.parametrize("seed", range(3))
def test_model_uris_load_own_report_after_any_call_sequence(client, run, seed):
    check_model_sequence(client, run.info.run_id, seed)


def test_final_report_is_logged_after_highest_step(client, run):
    for step in range(3):
        log_evaluation(run, *ACCURATE, require=GATE, step=step)
    for _ in range(2):
        final = log_evaluation(run, *INACCURATE, require=GATE)
    data = get_run_data(client, run)
    assert (data.metrics["eval/gates_passed"], data.tags["eval.gates"]) == (0, "failed")
    assert data.tags["eval.report"] == "eval/report.html"
    history = client.get_metric_history(run.info.run_id, "eval/accuracy")
    assert sorted(metric.step for metric in history) == [0, 1, 2, 3, 3]
    comparison = evaluate(*ACCURATE, baseline=run).comparison
    assert comparison.loc["accuracy", "baseline"] == final.metrics["accuracy"]


def test_highest_step_is_current_without_f1_macro(run):
    y, _, scores = generate_predictions(300, 2)
    for step in (5, 2):
        report = log_evaluation(run, y, scores=100 * scores[:, 1], step=step)
    assert "f1_macro" not in report.metrics
    assert Report.load(run)._results.run.step == 5


def test_index_records_current_report_and_stays_bounded(client, run):
    tag_counts = []
    for step in range(5):
        report = log_evaluation(run, *ACCURATE[:2], step=step, ids=[f"id-{k}" for k in range(300)])
        tag_counts.append(len((data := get_run_data(client, run)).tags))
    entry = ReportIndex(data.tags).get_current("eval")
    assert (entry.step, entry.test_set) == (4, report._results.test_set.digest)
    assert entry.values.metrics == data.metrics
    assert tag_counts[-1] == tag_counts[-2] and "id-" not in str(data.tags)


def test_only_own_stale_metrics_are_retired(client, run):
    client.log_metric(run.info.run_id, "eval/precision", 0.25, timestamp=1)
    log_evaluation(run, *ACCURATE, require=GATE, baseline=evaluate(*INACCURATE), step=4)
    log_evaluation(run, *ACCURATE, name="eval/inner")
    assert get_run_data(client, run).tags["eval.verdict"] == "better"
    client.log_metric(run.info.run_id, "eval/ece", 0.5, step=4)  # The report logged this key too.
    log_evaluation(run, *ACCURATE[:2])
    data = get_run_data(client, run)
    assert math.isnan(data.metrics["eval/gates_passed"])
    assert math.isnan(data.metrics["eval/log_loss"])
    assert (data.metrics["eval/precision"], data.metrics["eval/ece"]) == (0.25, 0.5)
    assert data.metrics["eval/inner/log_loss"] > 0
    assert not {"eval.verdict", "eval.gates"} & data.tags.keys()


def test_user_metric_logged_with_f1_macro_is_unchanged(client):
    with mlflow.start_run() as run:
        mlflow.log_metrics({"eval/f1_macro": 0.5, "eval/loss": 0.25})
        for _ in range(2):
            report = log_evaluation(run, *ACCURATE[:2])
    metrics = get_run_data(client, run).metrics
    assert (metrics["eval/loss"], metrics["eval/f1_macro"]) == (0.25, report.metrics["f1_macro"])


def test_run_gates_tag_covers_every_name(client, run, monkeypatch):
    def log_report(arguments, name):
        log_evaluation(run, *arguments[:2], require=GATE, name=name)
        return get_run_data(client, run).tags["evalreport.gates"]

    assert log_report(ACCURATE, "eval") == "passed"
    assert log_report(INACCURATE, "second") == "failed"
    assert log_report(ACCURATE, "eval") == "failed"
    matches = client.search_runs([run.info.experiment_id], "tags.`evalreport.gates` = 'failed'")
    assert run.info.run_id in [match.info.run_id for match in matches]
    assert log_report(ACCURATE, "second") == "passed"
    with monkeypatch.context() as patch, pytest.raises(UploadError):
        patch.setattr(MlflowRun, "upload_file", lambda *_: 1 / 0)
        log_report(ACCURATE, "third")
    assert log_report(ACCURATE, "eval") == "unknown"
    assert log_report(ACCURATE, "third") == "passed"


def test_baseline_run_and_step_are_recorded(client, run, store, tmp_path):
    production = client.create_run(store[1], run_name="production").info.run_id
    log_evaluation(production, *INACCURATE, step=7, title="Old")
    log_evaluation(run, *ACCURATE, baseline=f"runs:/{production}")
    tags = get_run_data(client, run).tags
    assert (tags["eval.baseline"], tags["eval.baseline_step"]) == (production, "7")
    directory = Path(client.download_artifacts(run.info.run_id, "eval", tmp_path))
    for name in ("report.html", "summary.md"):
        assert f"“Old”, run {production}, step 7." in (directory / name).read_text("utf-8")


def test_description_starts_with_verdict_and_preserves_user_text(client, run):
    def get_description():
        return get_run_data(client, run).tags["mlflow.note.content"]

    def set_description(text):
        client.set_tag(run.info.run_id, "mlflow.note.content", text)

    accuracy = log_evaluation(run, *ACCURATE, require=GATE, step=1).metrics["accuracy"]
    assert get_description().startswith(f"**The gate passes.** Accuracy {accuracy:.3f} (95%")
    assert "/artifacts/eval/step-1/report.html)" in get_description()
    log_evaluation(run, *INACCURATE, require=GATE, name="test")
    assert get_description().startswith("**Do not ship") and "The gate passes" in get_description()
    set_description(f"User prefix.\n\n{get_description()}\n\nUser suffix.")
    log_evaluation(run, *INACCURATE, require=GATE)
    description = get_description()
    assert description.startswith("User prefix.") and description.endswith("User suffix.")
    assert "The gate passes" not in description
    for user_text in ("User text", description.replace("Do not ship", "Ship after all")):
        set_description(user_text)
        log_evaluation(run, *ACCURATE, require=GATE)
        assert get_description() == user_text


def test_refused_overwrite_keeps_first_report(client, run, monkeypatch):
    upload_file = MlflowRun.upload_file

    def upload_once(self, path, directory):
        if path.name in self.list_files(directory):
            raise OSError(f"UserError: Resource Conflict: ArtifactId {path.name} already exists.")
        upload_file(self, path, directory)

    monkeypatch.setattr(MlflowRun, "upload_file", upload_once)
    monkeypatch.setattr(MlflowRun, "delete_file", lambda *_: None)
    first = log_evaluation(run, *ACCURATE, require=GATE)
    with pytest.raises(UploadError, match=r"does not overwrite files.*another name or step"):
        log_evaluation(run, *INACCURATE, require=GATE, log_predictions=True)
    snapshot = MlflowRun(run.info.run_id, client)
    assert_run_displays(snapshot, first)
    assert snapshot.tags["evalreport.gates"] == "passed" and Report.load(run).passed
    assert "predictions.npz" not in snapshot.list_files("eval")
    assert log_evaluation(run, Y, Y, step=1).metrics == Report.load(run).metrics


def test_undeletable_file_is_reported(client, run, monkeypatch, capfd):
    monkeypatch.setattr(MlflowRun, "delete_file", lambda *_: None)
    log_evaluation(run, *ACCURATE, log_predictions=True)
    log_evaluation(run, *INACCURATE)
    assert "eval/predictions.npz is left from an earlier report" in capfd.readouterr().err
