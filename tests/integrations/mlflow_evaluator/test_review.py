import mlflow
import pandas as pd
import pytest

from evalreport import Report

pytestmark = pytest.mark.latest


@pytest.mark.parametrize("name", ["holdout", None])
def test_review_options_and_dataset_name(name, client, tmp_path):
    (tmp_path / "report.html.j2").write_text("{{ report.notes }} {{ report.metadata.Team }}")
    rows = pd.DataFrame({"x": range(40), "y": [0, 1] * 20, "y_pred": [0, 1, 1, 1] * 10})
    dataset = mlflow.data.from_pandas(rows, targets="y", predictions="y_pred", name=name)
    config = {"notes": "By", "metadata": {"Team": "Risk"}, "template_directory": str(tmp_path)}
    with mlflow.start_run() as run:
        mlflow.models.evaluate(
            data=dataset, model_type="classifier", evaluators="evalreport", evaluator_config=config
        )
    assert Report.load(run).dataset_name == name
    assert mlflow.artifacts.load_text(f"{run.info.artifact_uri}/eval/report.html") == "By Risk"
