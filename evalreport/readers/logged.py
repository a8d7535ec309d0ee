"""Read a logged predictions.npz as the input of a new evaluation."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalreport.aggregation.rows import RowData, restore_binary_scores
from evalreport.api.loading import load_report
from evalreport.metrics.task_metrics import get_task_metrics
from evalreport.readers.explicit_options import create_typed_mapping, parse_label_options
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.schema.row_columns import ROW_COLUMNS
from evalreport.serialization import predictions
from evalreport.serialization.bundle import PREDICTIONS_FILE, REPORT_FILE
from evalreport.tasks import get_task
from evalreport.tasks.multilabel import MULTILABEL
from evalreport.tasks.regression import REGRESSION
from evalreport.tasks.segmentation import SEGMENTATION
from evalreport.tasks.token_classification import TOKEN_CLASSIFICATION
from evalreport.tracking.location import ArtifactLocation
from evalreport.utils.types import Array
from evalreport.validation.classes import ExplicitLabels, resolve_classes
from evalreport.validation.encoder import get_encoder
from evalreport.validation.prepare import InputPlan, RawArguments, prepare_batch
from evalreport.validation.resolver.score_kinds import is_probability_array


def read_logged(path: Path, arrays: dict[str, Array], options: Options) -> tuple[InputPlan, Batch]:
    """Decode logged predictions. A report.json in the same directory gives the score format."""
    if "true_values" in arrays:
        schema = REGRESSION.build_fixed_schema({**options, "ignore_label": None})
        batch = predictions.decode(path.read_bytes(), schema)
        grouped_by: Any = None if batch.groups is None else "groups"
        schema = replace(schema, is_weighted=batch.weights is not None, grouped_by=grouped_by)
        return InputPlan(schema, {}), batch
    labels = json.loads(arrays["labels"].tobytes())
    parsed_options: Any = parse_label_options(options, create_typed_mapping(labels))
    if "token_counts" in arrays:
        parsed_options["task"] = TOKEN_CLASSIFICATION.name
    elif "y" not in arrays:
        parsed_options["task"] = (
            MULTILABEL if arrays["shape"][1] == len(labels) else SEGMENTATION
        ).name
    task = get_task(parsed_options["task"])
    schema = resolve_classes(ExplicitLabels(labels), [], {}, task)
    batch = predictions.decode(path.read_bytes(), schema)
    if "logged_rows" not in get_encoder(task).input_sources:
        parsed_options["ignore_label"] = None  # Ignored elements were not logged.
        schema = resolve_classes(ExplicitLabels(labels), [], parsed_options, task)
        return InputPlan(replace(schema, is_weighted=batch.weights is not None), {}), batch
    if path.name == PREDICTIONS_FILE and (path.parent / REPORT_FILE).exists():
        schema = load_report(path.parent, None, ArtifactLocation("eval", None)).results.schema
        parsed_options["class_names"] = parsed_options["class_names"] or schema.class_names
        if parsed_options["pos_label"] is None and schema.pos_label_index is not None:
            parsed_options["pos_label"] = labels[schema.pos_label_index]
    y, y_pred = get_task_metrics(task).decode_labels(RowData(batch, schema))
    scores, kind = _restore_scores(batch, schema)
    parsed_options["score_kind"] = parsed_options["score_kind"] or kind
    if schema.score_format is not None or not schema.is_binary or None in y_pred:
        parsed_options["labels"] = labels
    predicted = y_pred if parsed_options["threshold"] is None else None
    columns = {
        column.option: getattr(batch, column.field)
        for column in ROW_COLUMNS
        if column.kind != "costs"
    }
    present_columns = {option: column for option, column in columns.items() if column is not None}
    return prepare_batch(
        RawArguments(y, predicted, scores, columns=present_columns), parsed_options, task
    )


def _restore_scores(batch: Batch, schema: InputSchema) -> tuple[Any, str | None]:
    """Return the logged score and its kind.

    Each row stores one score: the positive class's in a binary task, else the predicted class's.
    """
    if batch.scores is None:
        return None, None
    score = batch.scores.values
    kind = schema.score_format and schema.score_format.kind
    if not schema.is_binary:
        score = np.exp(score) if kind in ("logit", "log_probability") else score
        is_confidence = kind != "decision" and is_probability_array(score[:, None])
        return (
            (score, "confidence") if is_confidence and not np.isnan(score).any() else (None, None)
        )
    if kind is None:
        return score, None
    if not schema.has_binary_scores:
        return None, None
    score, kind = restore_binary_scores(batch, schema)
    return pd.Series(score, name=str(schema.labels[schema.positive_class_index])), kind
