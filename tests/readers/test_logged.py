from pathlib import Path

import numpy as np
import pytest

from evalreport import Report, log_evaluation
from tests.data_generators import generate_predictions
from tests.support import ROOT, assert_same_metrics


@pytest.mark.parametrize("name", ["v1-binary", "v1-masks", "v1-sets"])
def test_released_predictions_reproduce_stored_metrics(command, name):
    directory = ROOT / "tests" / "serialization" / "fixtures" / name
    report, stored = command(directory / "predictions.npz").report, Report.load(directory)
    shared_keys = [key for key in report.metrics if key in stored.metrics]
    assert len(shared_keys) > 15
    assert {key: report.metrics[key] for key in shared_keys} == pytest.approx(
        {key: stored.metrics[key] for key in shared_keys}
    )


def test_logged_logits_with_first_class_positive_round_trip(command, client, run):
    y, _, scores = generate_predictions(200, 2)
    labels = np.array(["fraud", "ok"])
    logged = log_evaluation(
        run,
        labels[y],
        scores=np.log(scores),
        score_kind="logit",
        pos_label="fraud",
        log_predictions=True,
    )
    directory = Path(client.download_artifacts(run.info.run_id, "eval", "."))
    assert_same_metrics(command(directory / "predictions.npz").report, logged)
    (directory / "predictions.npz").rename("alone.npz")
    assert command("alone.npz").report.metrics["roc_auc"] == logged.metrics["roc_auc"]
