"""Against a real `mlflow server`, whose URI is not the global one."""

import os
import subprocess
import sys

import mlflow
import pytest

from evalreport import InputError, log_evaluation
from tests.data_generators import generate_predictions
from tests.support import ROOT

ARGUMENTS = generate_predictions(500, 4)


@pytest.fixture
def remote(server):
    return mlflow.MlflowClient(server)


@pytest.mark.slow
def test_a_baseline_from_another_process(server, remote, tmp_path):
    script = """
import mlflow, evalreport
from tests.data_generators import generate_predictions
with mlflow.start_run() as run:
    evalreport.log_evaluation(run, *generate_predictions(500, 4, 0.6), log_predictions=True)
    evalreport.log_evaluation(run, *generate_predictions(500, 4, 0.6), name="bare")
open("id", "w").write(run.info.run_id)
"""
    environment = {
        **os.environ,
        "MLFLOW_TRACKING_URI": server,
        "MLFLOW_EXPERIMENT_ID": "0",
        "PYTHONPATH": str(ROOT),
    }
    subprocess.run([sys.executable, "-c", script], env=environment, cwd=tmp_path, check=True)
    run = remote.create_run("0")
    for name in ("eval", "bare"):  # Paired by rows, and by block sums.
        report = log_evaluation(
            run,
            *ARGUMENTS,
            client=remote,
            name=name,
            baseline=(tmp_path / "id").read_text(),
            require="accuracy >= baseline",
        )
        assert report.comparison.loc["accuracy", ["paired", "verdict"]].tolist() == [
            True,
            "better",
        ]
    assert [
        found.info.run_id for found in remote.search_runs(["0"], "metrics.`eval/gates_passed` = 1")
    ] == [run.info.run_id]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "has no report"),
        ('{"format_version": 1, "res', "damaged"),
        ('{"format_version": 9}', "Upgrade"),
        ("no run", "no run"),
    ],
)
def test_a_bad_baseline_stops_before_anything_is_logged(server, remote, content, words, client):
    baseline, run = (remote.create_run("0").info.run_id for _ in range(2))
    if content:
        mlflow.set_tracking_uri(server)
        remote.log_text(baseline, content, "eval/report.json")
    with pytest.raises(InputError, match=words):
        log_evaluation(
            run, *ARGUMENTS, client=remote, baseline="f" * 32 if content == "no run" else baseline
        )
    mlflow.set_tracking_uri(server)
    assert not remote.get_run(run).data.metrics and not remote.list_artifacts(run)


def test_the_summary_links_to_the_run_without_a_password(server, client):
    remote = mlflow.MlflowClient(server.replace("//", "//ada:secret@"))
    run_id = remote.create_run("0").info.run_id
    log_evaluation(run_id, *ARGUMENTS, client=remote)
    log_evaluation(run_id, *ARGUMENTS[:2], client=remote)
    mlflow.set_tracking_uri(server)
    summary = mlflow.artifacts.load_text(f"runs:/{run_id}/eval/summary.md")
    assert (
        f"({server}/#/experiments/0/runs/{run_id}/artifacts/eval/report.html)" in summary
        and "secret" not in summary
    )
    assert "eval/roc.png" not in [
        item.path for item in mlflow.MlflowClient(server).list_artifacts(run_id, "eval")
    ]


@pytest.mark.slow
@pytest.mark.latest
def test_the_report_is_drawn_in_the_artifact_pane(server, remote, browser, tmp_path):
    run_id = remote.create_run("0", run_name="in the pane").info.run_id
    log_evaluation(run_id, *ARGUMENTS, client=remote)
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.goto(f"{server}/#/experiments/0/runs/{run_id}/artifacts/eval/report.html")
    pane = page.frame_locator("iframe[src^='blob:']")
    pane.locator("nav button").first.wait_for(timeout=90_000)
    page.screenshot(path=tmp_path / "pane.png")
    assert pane.locator("h1").inner_text() == "in the pane"
    figures = pane.locator("figure > svg:visible").all()
    assert len(figures) == 4
    for figure in figures:
        assert (
            figure.bounding_box()["width"] > 270  # Two curves share the pane.
            and figure.evaluate("svg => svg.getBBox().height") > 200
        )
        assert figure.locator("path, circle").count() > 5
    assert "True class" in figures[0].text_content()
