"""The timed calls of evalreport and of the tools that it is compared with.

Each `prepare_*` function takes the data, does the untimed set-up, and returns the call to time.
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import measure, sqlite_store


def prepare_evalreport_metrics(y, y_pred, scores):
    from evalreport import evaluate

    return lambda: dict(evaluate(y, y_pred, scores).metrics)


def prepare_sklearn_metrics(y, y_pred, scores):
    from sklearn import metrics

    def run_tool():
        is_binary = scores.shape[1] == 2
        y_true, y_score = (
            (y, scores[:, 1]) if is_binary else (y[:, None] == np.arange(scores.shape[1]), scores)
        )
        metrics.precision_recall_fscore_support(y, y_pred, zero_division=0)
        return {
            "accuracy": metrics.confusion_matrix(y, y_pred).trace() / len(y),
            "roc_auc": metrics.roc_auc_score(y_true, y_score),
            "average_precision": metrics.average_precision_score(y_true, y_score),
            "brier": metrics.brier_score_loss(y, y_score),
        }

    return run_tool


def prepare_rapidstats_metrics(y, y_pred, scores):
    from rapidstats import metrics

    def run_tool():
        for class_index in range(scores.shape[1] == 2, scores.shape[1]):
            y_true, score = y == class_index, scores[:, class_index]
            metrics.confusion_matrix(y_true, y_pred == class_index)
            metrics.roc_auc(y_true, score)
            metrics.average_precision(y_true, score)
            metrics.brier_loss(y_true, score)

    return run_tool


def prepare_evalreport_report(y, y_pred, scores):
    from evalreport import log_evaluation

    return lambda: log_evaluation(None, y, y_pred, scores)


def prepare_mlflow_report(y, y_pred, scores):
    """Log a model that replays the predictions, since MLflow draws curves only for a model."""
    import mlflow
    from sklearn.base import BaseEstimator, ClassifierMixin

    class ReplayClassifier(ClassifierMixin, BaseEstimator):
        classes_ = np.arange(scores.shape[1])

        def predict(self, rows):
            return y_pred[rows["row"]]

        def predict_proba(self, rows):
            return scores[rows["row"]]

    model_info = mlflow.sklearn.log_model(
        ReplayClassifier(), name="replay", pip_requirements=[], serialization_format="cloudpickle"
    )
    model, data = (
        mlflow.pyfunc.load_model(model_info.model_uri),
        pd.DataFrame({"row": np.arange(len(y)), "y": y}),
    )
    config = {"log_model_explainability": False}
    return lambda: mlflow.models.evaluate(
        model,
        data,
        targets="y",
        model_type="classifier",
        evaluators="default",
        evaluator_config=config,
    )


def prepare_evidently_report(y, y_pred, scores):
    import evidently
    import mlflow
    from evidently.presets import ClassificationPreset

    names = [str(class_index) for class_index in range(scores.shape[1])]
    frame = pd.DataFrame(scores, columns=names).assign(y=y, y_pred=y_pred)
    columns = {"target": "y", "prediction_labels": "y_pred"}
    if len(names) == 2:
        task = evidently.BinaryClassification(**columns, prediction_probas="1")
    else:
        frame = frame.astype({"y": str, "y_pred": str})
        task = evidently.MulticlassClassification(**columns, prediction_probas=names)

    def run_tool():
        data = evidently.Dataset.from_pandas(frame, evidently.DataDefinition(classification=[task]))
        with tempfile.TemporaryDirectory() as directory:
            evidently.Report([ClassificationPreset()]).run(data).save_html(
                f"{directory}/report.html"
            )
            mlflow.log_artifact(f"{directory}/report.html")

    return run_tool


def prepare_manual_report(y, y_pred, scores):
    """Return a call that logs metrics, a heatmap and ROC curves, with no page or intervals."""
    import matplotlib.pyplot as plt
    import mlflow
    import seaborn as sns
    from sklearn import metrics

    compute_metrics, class_count = prepare_sklearn_metrics(y, y_pred, scores), scores.shape[1]

    def run_tool():
        mlflow.log_metrics(compute_metrics())
        figure, axes = plt.subplots()
        sns.heatmap(
            metrics.confusion_matrix(y, y_pred),
            annot=class_count <= 20,
            fmt="d",
            cmap="Blues",
            ax=axes,
        )
        mlflow.log_figure(figure, "confusion_matrix.png")
        figure, axes = plt.subplots()
        for class_index in range(class_count == 2, class_count):
            axes.plot(*metrics.roc_curve(y == class_index, scores[:, class_index])[:2])
        mlflow.log_figure(figure, "roc.png")
        plt.close("all")

    return run_tool


def main(name, directory):
    """Time the tool `name` on the arrays in `directory`, after a warm-up call."""
    warnings.simplefilter("ignore")
    prepare_call = globals()[f"prepare_{name}"]
    warm_up_data, data = (
        [np.load(Path(directory, f"{purpose}-{index}.npy")) for index in range(3)]
        for purpose in ("warm", "timed")
    )
    if name.endswith("_metrics"):
        prepare_call(*warm_up_data)()
        return measure(prepare_call(*data), time_budget=2, max_calls=100)

    import mlflow

    with tempfile.TemporaryDirectory() as store:
        sqlite_store(store)
        for arguments in (warm_up_data, data):
            with mlflow.start_run():
                run_tool = prepare_call(*arguments)

            def call_in_new_run(run_tool=run_tool):
                with mlflow.start_run():
                    run_tool()

            result = measure(call_in_new_run, max_calls=9 if arguments is data else 1)
    return result


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
