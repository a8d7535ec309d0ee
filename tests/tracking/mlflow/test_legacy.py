"""Runs with the layouts of releases 0.1 and 0.2, rebuilt from the frozen report files."""

import math

import pytest

from evalreport import Report, log_evaluation
from tests.support import ROOT
from tests.tracking.mlflow.support import ACCURATE, create_model, get_run_data

FIXTURES = ROOT / "tests" / "serialization" / "fixtures"


@pytest.fixture(params=[1, 2])
def legacy_report(request, client, run):
    """The current report of `run`: step 11, whose gate failed. The user has logged `eval/loss`."""
    run_id, version = run.info.run_id, request.param
    for name, directory in [("sets", "eval/step-2"), ("binary", "eval/step-11")]:
        client.log_artifacts(run_id, FIXTURES / f"v{version}-{name}", directory)
    report = Report.load(FIXTURES / f"v{version}-binary")
    for key, value in {**report.metrics, "gates_passed": 0, "loss": 0.25}.items():
        client.log_metric(run_id, f"eval/{key}", value, timestamp=1, step=11)
    tags = {"report": "eval/step-11/report.html", "status": "complete", "gates": "failed"}
    for key, value in tags.items() if version == 2 else ():
        client.set_tag(run_id, f"eval.{key}", value)
    return report


def test_current_step_loads(run, legacy_report):
    loaded = Report.load(run)
    assert loaded.metrics == legacy_report.metrics and loaded._results.run.step == 11
    assert Report.load(run, step=2)._results.run.step == 2


@pytest.mark.latest
def test_only_model_loads_current_step(client, run, legacy_report):
    model_id = create_model(client, run.info.run_id)
    assert Report.load(f"models:/{model_id}").metrics == legacy_report.metrics


def test_new_reports_respect_step_and_retire_stale_keys(client, run, legacy_report):
    log_evaluation(run, *ACCURATE[:2], name="other")
    assert get_run_data(client, run).tags["evalreport.gates"] == "failed"
    log_evaluation(run, *ACCURATE[:2], step=3)
    assert Report.load(run).metrics == legacy_report.metrics
    final = log_evaluation(run, *ACCURATE[:2])
    metrics = get_run_data(client, run).metrics
    assert Report.load(run).metrics == final.metrics
    assert (metrics["eval/f1_macro"], metrics["eval/loss"]) == (final.metrics["f1_macro"], 0.25)
    assert math.isnan(metrics["eval/roc_auc"]) and math.isnan(metrics["eval/gates_passed"])
