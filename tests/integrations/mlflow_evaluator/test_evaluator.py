import mlflow
import pandas as pd
import pytest
from mlflow.models import MetricThreshold
from mlflow.models.evaluation.evaluator_registry import _model_evaluation_registry as registry
from mlflow.models.evaluation.validation import ModelValidationFailedException
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from evalreport import InputError, Report, evaluate, log_evaluation
from tests.data_generators import generate_predictions
from tests.tracking.mlflow.support import get_model_values, log_model

Y, Y_PRED, SCORES = generate_predictions(300, 2)
TABLE = pd.DataFrame(
    {"y": Y, "y_pred": Y_PRED, "p": SCORES[:, 1], "site": [1, 2] * 150}, index=range(300, 0, -1)
)
STATIC = {"data": TABLE, "targets": "y", "predictions": "y_pred", "model_type": "classifier"}


@pytest.mark.parametrize("evaluators", ["evalreport", ["default", "evalreport"]])
def test_static_table(client, evaluators):
    config = {"scores": "p", "slices": ["site"]}
    with mlflow.start_run() as run:
        result = mlflow.models.evaluate(
            **STATIC,
            evaluators=evaluators,
            evaluator_config=config if evaluators == "evalreport" else {"evalreport": config},
        )
    assert result.metrics["log_loss"] == pytest.approx(
        evaluate(Y, Y_PRED, SCORES).metrics["log_loss"]
    )
    assert len(Report.load(run).slices) == 2
    mlflow.validate_evaluation_results(
        {"accuracy": MetricThreshold(0.7, greater_is_better=True)}, result
    )
    with pytest.raises(ModelValidationFailedException):
        mlflow.validate_evaluation_results(
            {"accuracy": MetricThreshold(0.99, greater_is_better=True)}, result
        )


@pytest.mark.parametrize(
    ("model", "classes"), [(LogisticRegression(max_iter=500), 3), (LinearSVC(), 2)]
)
def test_logged_model(client, model, classes):
    features, target = load_iris(return_X_y=True, as_frame=True)
    y = target.clip(lower=3 - classes).map({0: "setosa", 1: "versicolor", 2: "virginica"})
    model.fit(features, y)
    with mlflow.start_run() as run:
        logged = mlflow.sklearn.log_model(
            model, "model", pip_requirements=[], serialization_format="cloudpickle"
        )
        result = mlflow.models.evaluate(
            logged.model_uri,
            features.assign(y=y),
            targets="y",
            model_type="classifier",
            evaluators="evalreport",
        )
    scores = getattr(model, "predict_proba", model.decision_function)(features)
    assert result.metrics == pytest.approx(
        dict(evaluate(y, model.predict(features), scores).metrics)
    )
    assert (
        client.get_run(run.info.run_id).data.metrics["eval/roc_auc_macro"]
        == result.metrics["roc_auc_macro"]
    )


@pytest.mark.parametrize(
    "options", [{}, {"evaluators": "default"}, {"evaluator_config": {"pos_label": 0}}]
)
def test_calls_without_opt_in_are_unchanged(client, monkeypatch, options):
    def run_evaluation():
        with mlflow.start_run() as run:
            result = mlflow.models.evaluate(**STATIC, **options)
        data = client.get_run(run.info.run_id).data
        return (
            result.metrics,
            data.metrics,
            [item.path for item in client.list_artifacts(run.info.run_id)],
        )

    installed = run_evaluation()
    monkeypatch.delitem(registry._registry, "evalreport")
    assert run_evaluation() == installed


def evaluate_logged_model(model, training_features, data, signature=True, **config):
    with mlflow.start_run() as run:
        logged = mlflow.sklearn.log_model(
            model,
            "model",
            signature=mlflow.models.infer_signature(training_features) if signature else None,
            pip_requirements=[],
            serialization_format="cloudpickle",
        )
        result = mlflow.models.evaluate(
            logged.model_uri,
            data,
            targets="y",
            model_type="classifier",
            evaluators="evalreport",
            evaluator_config=config,
        )
    return result, Report.load(run)


@pytest.mark.parametrize("signature", [True, False])
def test_model_gets_signature_columns_in_order(client, signature):
    features, y = load_iris(return_X_y=True, as_frame=True)
    model = LogisticRegression(max_iter=500).fit(features.to_numpy() if signature else features, y)
    data = features.iloc[:, ::-1].assign(y=y, site=["a", "b"] * 75, row=range(150))
    result, report = evaluate_logged_model(
        model, features, data, signature, slices="site", ids="row"
    )
    expected = evaluate(y, scores=model.predict_proba(features))
    assert result.metrics["log_loss"] == pytest.approx(expected.metrics["log_loss"])
    assert len(report.slices) == 2


def test_one_vs_one_model_gives_score_per_class(client):
    features, y = load_iris(return_X_y=True, as_frame=True)
    model = make_pipeline(SVC(decision_function_shape="ovo")).fit(features, y)
    result, _ = evaluate_logged_model(model, features, features.assign(y=y))
    scores = SVC().fit(features, y).decision_function(features)
    assert result.metrics["roc_auc_macro"] == evaluate(y, scores=scores).metrics["roc_auc_macro"]


def test_two_models_keep_their_reports_and_user_metrics(client):
    features, y = load_iris(return_X_y=True, as_frame=True)
    models = {"first": LogisticRegression(max_iter=500), "second": DummyClassifier()}
    with mlflow.start_run() as run:
        mlflow.log_metric("accuracy", 0.125)
        results, uris = {}, {}
        for name, model in models.items():
            uris[name] = mlflow.sklearn.log_model(
                model.fit(features, y),
                name,
                pip_requirements=[],
                serialization_format="cloudpickle",
            ).model_uri
            results[name] = mlflow.models.evaluate(
                uris[name],
                features.assign(y=y),
                targets="y",
                model_type="classifier",
                evaluators="evalreport",
            )
    data = client.get_run(run.info.run_id).data
    assert {key: value for key, value in data.metrics.items() if "/" not in key} == {
        "accuracy": 0.125
    }
    names = list_report_names(client, run)
    for model, name in zip(models, names, strict=True):
        report = Report.load(run, name=name)
        assert report.metrics == results[model].metrics and f"model {model}" in str(report)
        if uris[model].startswith("models:/"):
            assert Report.load(uris[model]).metrics == report.metrics


def test_metric_prefix(client):
    with mlflow.start_run() as run:
        result = mlflow.models.evaluate(
            **STATIC, evaluators="evalreport", evaluator_config={"metric_prefix": "test_"}
        )
    assert (
        result.metrics["test_accuracy"]
        == client.get_run(run.info.run_id).data.metrics["test/accuracy"]
    )


@pytest.mark.latest
@pytest.mark.parametrize(("config", "name"), [({}, "eval"), ({"metric_prefix": "val_"}, "val")])
def test_second_model_with_first_as_baseline(client, config, name):
    features, target = load_iris(return_X_y=True, as_frame=True)
    y = target.map({0: "setosa", 1: "versicolor", 2: "virginica"})
    common = {"model_type": "classifier", "evaluators": "evalreport"}
    uris = []
    with mlflow.start_run():
        for model, method in [
            (DummyClassifier(), "predict"),
            (DecisionTreeClassifier(), "predict_proba"),  # All 0 or 1.
        ]:
            logged = mlflow.sklearn.log_model(
                model.fit(features, y),
                pip_requirements=[],
                serialization_format="cloudpickle",
                pyfunc_predict_fn=method,
                name=method,
            )
            settings = config | {"baseline": uris[0] if uris else None}
            mlflow.models.evaluate(
                logged.model_uri,
                features.assign(y=y),
                targets="y",
                evaluator_config=settings,
                **common,
            )
            uris.append(logged.model_uri)
        mlflow.models.evaluate(**STATIC, evaluators="evalreport", evaluator_config=config)
    first, second = (Report.load(uri, name=name) for uri in uris)
    assert first.metrics["accuracy"] == pytest.approx(1 / 3)
    assert second.comparison.loc["accuracy", "verdict"] == "better"
    keys = [metric.key for metric in client.get_logged_model(logged.model_id).metrics]
    assert not any(key.startswith(f"{name}-y_pred") for key in keys)
    with pytest.raises(InputError, match="holdout"):
        Report.load(uris[1], name="holdout")


def evaluate_with_plugin(model, data, **config):
    return mlflow.models.evaluate(
        model,
        data,
        targets="y",
        predictions="y_pred" if model is None else None,
        model_type="classifier",
        evaluators="evalreport",
        evaluator_config=config,
    ).metrics


def list_report_names(client, run):
    tags = client.get_run(run.info.run_id).data.tags
    return sorted(key.removesuffix(".report") for key in tags if key.endswith(".report"))


@pytest.mark.parametrize("uri_template", ["runs:/{run_id}/forest", "models:/{run_id}@champion"])
def test_every_uri_resolves_to_its_model(client, uri_template):
    data = TABLE[["p", "y"]]
    with mlflow.start_run() as source:
        model = log_model("forest", registered_model_name=source.info.run_id)
        log_model("linear")
    client.set_registered_model_alias(source.info.run_id, "champion", "1")
    uri = uri_template.format(run_id=source.info.run_id)
    with mlflow.start_run() as run:
        on_test = evaluate_with_plugin(uri, data, require="accuracy > 0.99")
        on_training = evaluate_with_plugin(uri, data[:200])
    assert Report.load(uri).metrics == on_training
    assert Report.load(run).metrics == on_test and "model forest" in str(Report.load(run))
    assert client.get_run(run.info.run_id).data.tags["evalreport.gates"] == "failed"
    with mlflow.start_run() as challenger:
        evaluate_with_plugin(None, TABLE, baseline=uri)
    assert Report.load(challenger).comparison.loc["accuracy", "baseline"] == on_test["accuracy"]
    if model.model_uri.startswith("models:/"):
        assert get_model_values(client, model.model_id) == [on_test["accuracy"]]


def test_each_prediction_table_keeps_its_report(client):
    tables = [TABLE, TABLE.assign(y_pred=1 - Y_PRED), TABLE[:200]]
    with mlflow.start_run() as run:
        expected = [log_evaluation(run, Y, Y).metrics["accuracy"]]
        expected += [evaluate_with_plugin(None, table)["accuracy"] for table in tables]
        evaluate_with_plugin(None, tables[1])  # The same input replaces its own report.
    reports = [Report.load(run, name=name) for name in list_report_names(client, run)]
    assert sorted(report.metrics["accuracy"] for report in reports) == sorted(expected)


def test_steps_of_one_table_share_a_name(client):
    with mlflow.start_run() as run:
        evaluate_with_plugin(None, TABLE, step=1)
        last = evaluate_with_plugin(None, TABLE.assign(y_pred=Y), step=2)
        evaluate_with_plugin(None, TABLE[:200], step=3)
    assert len(list_report_names(client, run)) == 2 and Report.load(run).metrics == last


def test_sensitive_features_name_columns(client):
    with mlflow.start_run():
        result = mlflow.models.evaluate(
            **STATIC, evaluators="evalreport", evaluator_config={"sensitive_features": "site"}
        )
    expected = abs(Y_PRED[::2].mean() - Y_PRED[1::2].mean())
    assert result.metrics["demographic_parity_difference/site"] == pytest.approx(expected)
