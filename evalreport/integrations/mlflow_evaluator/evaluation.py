"""Converts MLflow's model and data set into a call of `log_evaluation`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.models import EvaluationResult

from evalreport.api.calls import log_evaluation
from evalreport.api.loading import load_baseline
from evalreport.api.report import Report
from evalreport.integrations.mlflow_evaluator.naming import (
    describe_input,
    identify_model,
    select_report_name,
)
from evalreport.integrations.mlflow_evaluator.predictions import (
    compute_scores,
    is_score_array,
    select_features,
)
from evalreport.schema.row_columns import MULTI_COLUMN_OPTIONS, ROW_COLUMNS_BY_OPTION
from evalreport.tracking.mlflow.models import resolve_model
from evalreport.tracking.mlflow.run import MlflowRun
from evalreport.tracking.mlflow.tracker import MlflowTracker
from evalreport.utils import formatting
from evalreport.utils.errors import InputError

# The options of MLflow's default evaluator. None marks one that is ignored.
_OPTION_ALIASES = {
    "label_list": "labels",
    "sample_weights": "sample_weight",
    "log_model_explainability": None,
}


def evaluate_model(
    *,
    dataset: Any,
    run_id: str,
    evaluator_config: dict[str, Any],
    model_type: str | None = None,
    model: Any = None,
    model_id: str | None = None,
    predictions: str | None = None,
    **_: Any,
) -> EvaluationResult:
    """Evaluate `model`, or the predictions in `dataset`, and log the report to `run_id`."""
    config = {
        option: value
        for key, value in evaluator_config.items()
        if (option := _OPTION_ALIASES.get(key, key))
    }
    features = dataset.features_data
    tables = [features] if isinstance(features, pd.DataFrame) else []
    if model is None:
        output = dataset.predictions_data
    else:
        features = select_features(model, features)
        output = model.predict(features.copy() if hasattr(features, "copy") else features)
        if isinstance(output, pd.DataFrame) and predictions is not None:
            tables.insert(0, output)
            output = _resolve_columns(predictions, [output])
    scores = _resolve_columns(config.pop("scores", None), tables)
    y_pred: Any = np.asarray(output)
    if model_type == "regressor":
        config.setdefault("task", "regression")
    elif is_score_array(y_pred, np.asarray(dataset.labels_data)):
        scores, y_pred = output if scores is None else scores, None
    elif scores is None and model is not None:
        scores = compute_scores(model, features)
    if config.get("threshold") is not None and scores is not None:
        y_pred = None
    _resolve_column_options(config, tables)
    if dataset.name not in ("dataset", dataset.hash):  # MLflow's defaults for an unnamed data set.
        config.setdefault("dataset_name", dataset.name)

    client = config.get("client") or MlflowClient()
    if (requested_model := config.pop("model_id", None)) is not None:
        reference = resolve_model(requested_model, client)
    else:
        reference = identify_model(model, model_id, run_id, dataset, output, client)
    is_logged = getattr(getattr(model, "metadata", None), "run_id", None) is not None
    subject = describe_input(reference, dataset, None if is_logged else output)
    prefix = config.pop("metric_prefix", None) or ""
    base_name = config.get("name") or prefix.strip("_-./ ") or "eval"
    if not isinstance(baseline := config.get("baseline"), Report | None):
        config["baseline"] = load_baseline(baseline, client, base_name)
    if not config.get("name"):
        run = MlflowRun(run_id, client)
        config["name"] = select_report_name(base_name, reference, subject, config.get("step"), run)
    tracker = MlflowTracker(run_id, client, reference, subject)
    report = log_evaluation(tracker, dataset.labels_data, y_pred, scores, **config)
    metrics = LoggedMetrics({prefix + key: value for key, value in report.metrics.items()})
    return EvaluationResult(metrics, {}, run_id)


class LoggedMetrics(dict[str, float]):
    """Metrics that MLflow must not log again, since their bare keys may be the user's.

    MLflow logs a plug-in's `items()`. It builds the caller's result with `update`, which does not
    call that method.
    """

    def items(self) -> Any:
        """Return no items, so that MLflow logs none."""
        return {}.items()


def _resolve_column_options(config: dict[str, Any], tables: list[pd.DataFrame]) -> None:
    """Replace the column names in `config` with the columns."""
    for option in ROW_COLUMNS_BY_OPTION.keys() & config.keys():
        config[option] = _resolve_columns(config[option], tables)
    if isinstance(costs := config.get("costs"), Mapping):
        config["costs"] = {kind: _resolve_columns(value, tables) for kind, value in costs.items()}
    if isinstance(config.get("examples"), str):
        config["examples"] = _resolve_columns(config["examples"], tables)
    for option in MULTI_COLUMN_OPTIONS:
        names = config.get(option)
        config[option] = _resolve_columns([names] if isinstance(names, str) else names, tables)


def _resolve_columns(value: Any, tables: list[pd.DataFrame]) -> Any:
    """Return the columns that a name or a list of names selects. Return other values unchanged.

    Unknown names raise `InputError`, unless they are a list with one entry for each row.
    """
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        return value
    for table in tables:
        if set(names) <= set(table.columns):
            return table[value if isinstance(value, str) else list(names)].reset_index(drop=True)
    if not isinstance(value, str) and tables and len(names) == len(tables[0]):
        return value
    known_names = [name for table in tables for name in table.columns]
    raise InputError(
        f"evaluator_config names the columns {formatting.join_reprs(names)}, but the data has "
        f"{formatting.join_reprs(known_names, 30) or 'no names'}."
    )
