import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from evalreport import Report, evaluate, log_evaluation
from evalreport.readers import evaluate as file_evaluation
from tests.support import assert_same_metrics
from tests.tasks.regression.support import evaluate_regression, generate_targets

Y, Y_PRED = generate_targets()
TABLE = pd.DataFrame({"id": range(600), "y": Y, "y_pred": Y_PRED, "site": ["a", "b"] * 300})
EXPECTED = evaluate_regression(Y, Y_PRED)
WRITERS = {
    "plain.csv": lambda path: TABLE.assign(score=0.5, count=2).to_csv(path, index=False),
    "commas.csv": lambda path: TABLE.to_csv(path, index=False, sep=";", decimal=","),
    "table.parquet": TABLE.to_parquet,
    "table.jsonl": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "arrays.npz": lambda path: np.savez(path, y=Y, y_pred=Y_PRED, site=["a", "b"] * 300),
}


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_command_reads_numbers(name, is_streamed, command, monkeypatch):
    if is_streamed:
        monkeypatch.setattr(file_evaluation, "MAX_BUFFERED_BYTES", 100)
    WRITERS[name](name)
    report = command(name, "--task", "regression", "--slice", "site").report
    assert_same_metrics(report, EXPECTED)
    assert len(report.slices) == 2


def test_command_repeats_counted_lines(command):
    pd.DataFrame({"y": [1.5, 2.5], "y_pred": [2.5, 2.5], "n": [1, 3]}).to_csv("a.csv", index=False)
    assert command("a.csv", "--task", "regression", "--count", "n").report.metrics["mae"] == 0.25


def test_command_gates_on_a_baseline_file(command):
    TABLE.to_csv("baseline.csv", index=False)
    TABLE.assign(y_pred=2 * Y_PRED - Y)[::-1].to_csv("candidate.csv", index=False)
    result = command(
        "candidate.csv", "--task", "regression", "--baseline", "baseline.csv", status=1
    )
    assert result.report.verdict == "worse"
    assert result.report.comparison.loc["rmse", "paired"]


def test_command_names_the_task_and_the_invalid_line(command):
    TABLE.assign(y_pred=TABLE["y_pred"].where(TABLE["id"] != 5)).to_csv("a.csv", index=False)
    assert "--task regression" in command("a.csv", status=2).output.replace('"', "")
    assert "line 7" in command("a.csv", "--task", "regression", status=2).output


def test_logged_predictions_pair_and_are_read_by_the_command(client, run, command):
    evaluate([0, 1], [0, 1]).log(run)
    log_evaluation(run, Y, Y_PRED, task="regression", log_predictions=True)
    run_id = run.info.run_id
    assert client.get_run(run_id).data.metrics["eval/rmse"] == EXPECTED.metrics["rmse"]
    names = {item.path.removeprefix("eval/") for item in client.list_artifacts(run_id, "eval")}
    assert {"prediction_error.png", "residuals.png"} <= names
    assert not {"per_class.csv", "confusion_matrix.png"} & names
    report = evaluate_regression(Y, (Y + Y_PRED) / 2, baseline=run_id)
    assert report._results.comparison.newly_correct_count == 600
    path = client.download_artifacts(run_id, "eval/predictions.npz", ".")
    assert_same_metrics(
        command(path, "--require", "rmse < 2", "--task", "regression").report, EXPECTED
    )
    assert_same_metrics(command(path).report, EXPECTED)


def test_plug_in_evaluates_a_regressor(client):
    features = TABLE[["y_pred"]]
    model = LinearRegression().fit(features, Y)
    with mlflow.start_run() as run:
        logged = mlflow.sklearn.log_model(
            model, "model", pip_requirements=[], serialization_format="cloudpickle"
        )
        result = mlflow.models.evaluate(
            logged.model_uri,
            TABLE,
            targets="y",
            model_type="regressor",
            evaluators="evalreport",
            evaluator_config={"slices": "site"},
        )
    assert result.metrics["r2"] == pytest.approx(model.score(features, Y))
    assert len(Report.load(run).slices) == 2
