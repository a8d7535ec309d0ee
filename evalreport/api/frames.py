"""Conversion of results to pandas frames. Each is a copy, so changing it changes no report."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from evalreport.aggregation.mistakes import compute_confidence
from evalreport.metrics.values import COUNT_COLUMNS, MetricValues
from evalreport.results.confusion_matrix import ConfusionMatrix
from evalreport.results.report import Results
from evalreport.results.slices import WeakSpots
from evalreport.results.task_presentation import get_task_presentation
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.types import Array
from evalreport.validation.labels import as_label

_MAX_DENSE_CLASSES = 2000
_CURVE_COLUMNS = {
    "roc": ["threshold", "fpr", "tpr"],
    "pr": ["threshold", "recall", "precision"],
    "calibration": ["predicted", "observed", "count"],
}


def _cast_counts(counts: Array, schema: InputSchema) -> Array:
    """Return `counts` as int64, unless they are weighted or contain NaN."""
    return counts if schema.is_weighted or np.isnan(counts).any() else counts.astype(np.int64)


def build_per_class_frame(metric_values: MetricValues, schema: InputSchema) -> pd.DataFrame:
    """Return the counts and metrics of each class by label, then its display name if any differ."""
    columns = {
        key: _cast_counts(values, schema) if key in COUNT_COLUMNS else values
        for key, values in metric_values.per_class.items()
    }
    columns["support"] = _cast_counts(metric_values.get_support(schema), schema)
    if list(schema.class_names) != [str(label) for label in schema.labels]:
        columns["name"] = np.array(schema.class_names, dtype=object)
    return pd.DataFrame(columns, index=pd.Index(schema.labels, name="label"), copy=True)


def build_confusion_frame(confusion: ConfusionMatrix, schema: InputSchema) -> pd.DataFrame:
    """Return the counts by true and predicted label, as a sparse frame for many classes."""
    if not get_task_presentation(schema.task).tabulates_confusion(schema):
        return pd.DataFrame()
    class_count = schema.n_classes
    index = pd.Index(schema.labels, name="true")
    columns = pd.Index(schema.labels, name="predicted")
    if class_count <= _MAX_DENSE_CLASSES:
        counts = confusion.to_dense(list(range(class_count)), class_count)
        return pd.DataFrame(_cast_counts(counts, schema), index, columns)
    from scipy import sparse

    matrix = sparse.csc_array(
        (_cast_counts(confusion.weight_sum, schema), (confusion.truth, confusion.predicted)),
        shape=(class_count, class_count),
    )
    accessor: Any = pd.DataFrame.sparse
    frame: pd.DataFrame = accessor.from_spmatrix(matrix, index, columns)
    # Some pandas releases use NaN, not 0, as the fill value of a sparse matrix of floats.
    return frame.fillna(0) if schema.is_weighted else frame


def build_curve_frame(results: Results, kind: str, label: Any) -> pd.DataFrame:
    """Return the points of the curve `kind` for the class `label`, or none if it has no curve."""
    schema = results.schema
    if kind not in _CURVE_COLUMNS:
        raise InputError(
            f"kind must be one of {formatting.join_reprs(_CURVE_COLUMNS)}, not {kind!r}."
        )
    class_index = schema.pos_label_index
    if label is not None:
        class_index = schema.class_index_by_label.get(as_label(label, "label"))
        if class_index is None:
            labels = formatting.join_reprs(schema.labels)
            raise InputError(f"label={label!r} is not one of the labels, which are {labels}.")
    curves = results.curves
    curve = curves.micro_average if class_index is None else curves.by_class.get(class_index)
    columns: list[Any] = [np.empty(0)] * 3
    if kind == "calibration":
        if (bins := results.calibration) and class_index == schema.pos_label_index:
            columns = [bins.predicted, bins.observed, bins.row_counts.astype(np.int64)]
    elif curve and kind == "pr":
        columns = [curve.threshold, curve.compute_tpr(), curve.compute_precision()]
    elif curve and curve.has_negatives():
        columns = [curve.threshold, curve.compute_fpr(), curve.compute_tpr()]
    return pd.DataFrame(dict(zip(_CURVE_COLUMNS[kind], columns, strict=True)), copy=True)


def build_slices_frame(results: Results) -> pd.DataFrame:
    """Return the support and metrics of each slice, indexed by (column, value)."""
    slices = results.slices
    level_names = ["column", "value"]
    if slices is None:
        return pd.DataFrame(
            columns=["support", *results.metric_values.values],
            index=pd.MultiIndex.from_tuples([], names=level_names),
        )
    # Without the object dtype, pandas would convert True and 1, or 1 and 1.5, to one type.
    values = pd.Index(slices.values, dtype=object)
    index = pd.MultiIndex.from_arrays([slices.columns, values], names=level_names)
    support = _cast_counts(slices.support, results.schema)
    return pd.DataFrame({"support": support, **slices.metrics}, index=index, copy=True)


def build_weak_spots_frame(weak_spots: WeakSpots | None) -> pd.DataFrame:
    """Return one row for each weak spot."""
    columns = ["rule", "columns", "support", "metric", "value", "complement_value"]
    columns += ["expected_value", "kind"]
    frame = _tabulate_attributes(weak_spots.spots if weak_spots else (), columns, columns[4:7])
    return frame.rename(columns={"complement_value": "rest", "expected_value": "expected"})


def build_mistakes_frame(record: Batch | None, schema: InputSchema) -> pd.DataFrame:
    """Return the mispredicted rows of `record`, by descending score."""
    mistakes = None
    if record is not None and schema.has_predictions:
        labels = np.array([*schema.labels, None], dtype=object)
        mistakes = get_task_presentation(schema.task).list_mistakes(record, labels)
    if record is None or mistakes is None:
        return pd.DataFrame(columns=["position", "id", "true", "predicted", "score"])
    rows = mistakes.row_indices
    scores = mistakes.scores
    if scores is None:
        scores = compute_confidence(record, schema)[rows]
    columns = {
        "position": rows if record.input_indices is None else record.input_indices[rows],
        "id": np.full(len(rows), None) if record.ids is None else record.ids[rows],
        "true": mistakes.true_labels,
        "predicted": mistakes.predicted_labels,
        "score": scores,
    }
    if record.is_newly_wrong is not None:
        columns["broken"] = record.is_newly_wrong[rows]
    frame = pd.DataFrame(columns)
    return frame.sort_values(
        "score", ascending=False, kind="stable", ignore_index=True
    ).infer_objects()


def build_folds_frame(results: Results) -> pd.DataFrame:
    """Return the metrics of each cross-validation fold."""
    folds = results.folds
    index = pd.Index(folds.names if folds else [], name="fold")
    return pd.DataFrame(folds.metrics if folds else {}, index, copy=True)


def build_thresholds_frame(results: Results) -> pd.DataFrame:
    """Return the threshold, counts and metrics of each objective, or of each label's best F1."""
    from evalreport.diagnostics.thresholds import build_operating_point_table

    if (best := results.label_thresholds) is not None:
        columns = {"threshold": best.thresholds, **best.compute_rates()}
        columns |= {
            key: _cast_counts(getattr(best, key), results.schema) for key in ("tp", "fp", "fn")
        }
        labels = [results.schema.labels[index] for index in best.label_indices]
        return pd.DataFrame(columns, pd.Index(labels, name="label"), copy=True)
    points = results.thresholds
    if points is None:
        return pd.DataFrame(columns=["threshold"], index=pd.Index([], name="aim"))
    support = results.metric_values.per_class["support"]
    table = build_operating_point_table(points, support, results.schema)
    table |= {key: _cast_counts(table[key], results.schema) for key in COUNT_COLUMNS[1:]}
    frame = pd.DataFrame(table).iloc[list(points.index_by_objective.values())]
    return frame.set_axis(pd.Index(list(points.index_by_objective), name="aim"))


def build_gains_frame(results: Results) -> pd.DataFrame:
    """Return the positives and the lift by decile, or no rows if the report has no gains."""
    if results.gains is None:
        columns = ["rows", "positives", "lift", "cumulative_lift", "cumulative_recall"]
        return pd.DataFrame(columns=columns, index=pd.Index([], name="decile"))
    frame = pd.DataFrame(results.gains.tabulate())
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="decile"))


def build_comparison_frame(results: Results) -> pd.DataFrame:
    """Return each metric's difference from the baseline and its test, indexed by key."""
    changes = results.comparison.changes if results.comparison else {}
    float_columns = ["value", "baseline", "difference", "low", "high", "p_value"]
    frame = _tabulate_attributes(
        changes.values(), [*float_columns, "paired", "verdict"], float_columns
    )
    return frame.set_axis(pd.Index(list(changes), name="metric"))


def build_gates_frame(results: Results) -> pd.DataFrame:
    """Return one row for each gate."""
    columns = ["gate", "value", "limit", "passed", "reason"]
    return _tabulate_attributes(results.gates, columns, ["value", "limit"])


def _tabulate_attributes(
    items: Iterable[Any], columns: list[str], float_columns: list[str]
) -> pd.DataFrame:
    """Return the attributes `columns` of each item, with NaN for None in `float_columns`."""
    rows = [[getattr(item, column) for column in columns] for item in items]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(float_columns, np.float64))
