"""An unmeasured cell of `y` is left out for its label alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

from evalreport import Accumulator, InputError, Metric, evaluate
from evalreport.aggregation.unit_counts import count_by_unit_and_class
from evalreport.serialization import predictions
from evalreport.utils import limits
from evalreport.variance.aligned import align_single


def make_partial_labels(seed=0, row_count=400, label_count=4):
    rng = np.random.default_rng(seed)
    scores = rng.beta(1, 2, (row_count, label_count))
    y = (rng.random(scores.shape) < scores).astype(float)
    y[rng.random(scores.shape) < np.linspace(0.3, 0.7, label_count)] = np.nan
    return y, scores


def evaluate_labels(y, *arguments, **options):
    return evaluate(y, *arguments, task="multilabel", **options)


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_values_match_scikit_learn_on_the_measured_cells(is_weighted, is_grouped):
    y, scores = make_partial_labels()
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y)) if is_weighted else np.ones(len(y))
    report = evaluate_labels(
        y,
        scores=scores,
        sample_weight=weights if is_weighted else None,
        groups=np.arange(len(y)) // 4 if is_grouped else None,
    )
    is_measured = ~np.isnan(y)
    cell_weights = np.broadcast_to(weights[:, None], y.shape)
    selections = {"micro": is_measured} | {
        f"by_class/{label}": is_measured & (np.arange(4) == label) for label in range(4)
    }
    for suffix, cells in selections.items():
        truth, options = y[cells], {"sample_weight": cell_weights[cells]}
        predicted = scores[cells] >= 0.5
        expected = {
            "roc_auc": metrics.roc_auc_score(truth, scores[cells], **options),
            "average_precision": metrics.average_precision_score(truth, scores[cells], **options),
            "f1": metrics.f1_score(truth, predicted, **options),
            "specificity": metrics.recall_score(truth, predicted, pos_label=0, **options),
        }
        for column, value in expected.items():
            key = f"{column}_{suffix}"
            assert report.metrics[key] == pytest.approx(value), key
            low, high = report.intervals[key]
            assert low < value < high
    is_wrong = (y != (scores >= 0.5))[is_measured]
    assert report.metrics["hamming_loss"] == pytest.approx(
        np.average(is_wrong, weights=cell_weights[is_measured])
    )
    rows = is_measured.any(axis=1)
    losses = -np.log(np.abs(1 - y - scores))[rows]
    assert report.metrics["log_loss"] == pytest.approx(
        np.average(np.nanmean(losses, axis=1), weights=weights[rows])
    )


def test_calibration_error_equals_that_of_the_measured_cells():
    y, scores = make_partial_labels()
    cells = ~np.isnan(y)
    expected = evaluate(y[cells], scores=scores[cells]).metrics["ece"]
    assert evaluate_labels(y, scores=scores).metrics["ece"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (lambda y: np.nan_to_num(y, nan=-1).astype(int), {"ignore_label": -1}),
        (lambda y: np.nan_to_num(y, nan=2), {"ignore_label": 2}),
        (lambda y: pd.DataFrame(y).astype("Int64"), {}),
        (sparse.csr_array, {}),
    ],
)
def test_markers_are_equivalent_and_outputs_there_are_not_read(convert, options):
    y, scores = make_partial_labels()
    expected = evaluate_labels(y, scores=scores).metrics
    y_pred, scores = (np.where(np.isnan(y), np.nan, values) for values in (scores >= 0.5, scores))
    assert evaluate_labels(convert(y), y_pred, scores, **options).metrics == pytest.approx(expected)


@pytest.mark.parametrize("is_binned", [False, True])
def test_stream_matches_one_call(is_binned, monkeypatch):
    y, scores = make_partial_labels()
    y[:50], y[50:100] = np.nan_to_num(y[:50]), np.nan
    groups = np.arange(len(y)) % 60
    expected = evaluate_labels(y, scores=scores, groups=groups)
    if is_binned:
        monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 10)
    accumulator = Accumulator(task="multilabel", labels=range(4))
    for rows in np.split(np.arange(len(y)), 8):
        accumulator.update(y[rows], scores=scores[rows], groups=groups[rows])
    report = accumulator.report()
    assert report.metrics == pytest.approx(expected.metrics, abs=1e-3)
    assert report.intervals["hamming_loss"] == pytest.approx(expected.intervals["hamming_loss"])


@pytest.mark.parametrize("key", ["hamming_loss", "specificity_macro"])
def test_influence_equals_the_change_from_removing_a_row(key):
    y, scores = make_partial_labels(row_count=200)
    y[:, 0] = np.nan_to_num(y[:, 0])
    report = evaluate_labels(y, scores=scores)
    schema = report._results.schema
    model = align_single(report._evaluation.record, schema)
    expected = [
        report.metrics[key]
        - evaluate_labels(np.delete(y, row, 0), scores=np.delete(scores, row, 0)).metrics[key]
        for row in range(10)
    ]
    influence = schema.task.metric_set.compute_influence(key, model)
    assert influence.values[:10] == pytest.approx(expected, abs=5e-5)


def test_label_with_no_measurement_is_undefined():
    y, scores = make_partial_labels()
    y[:, 1] = np.nan
    report = evaluate_labels(y, scores=scores, slices={"half": np.arange(len(y)) % 2})
    assert report.per_class.loc[1, ["roc_auc", "f1", "specificity"]].isna().all()
    is_unmeasured = np.isnan(y)
    count = is_unmeasured[~is_unmeasured.all(axis=1)].sum()
    assert f"{count} unmeasured cells" in report.html()


def test_stored_predictions_keep_the_mask():
    y, scores = make_partial_labels()
    report = evaluate_labels(y, scores=scores)
    record, schema = report._evaluation.record, report._results.schema
    outcomes = predictions.decode(predictions.encode(record, schema), schema).outcomes
    assert count_by_unit_and_class(outcomes, 4).unmeasured.sum() == record.outcomes.unmeasured.nnz


@pytest.mark.parametrize("has_ids", [False, True])
def test_filled_cells_are_another_test_set(has_ids):
    y, scores = make_partial_labels()
    y[:, 0] = np.nan_to_num(y[:, 0])
    options = {"scores": scores, "ids": np.arange(len(y)) if has_ids else None}
    same = evaluate_labels(y, baseline=evaluate_labels(y, **options), **options)
    assert same.passed and same.comparison.loc["f1_micro", "paired"]
    filled = evaluate_labels(np.nan_to_num(y), **options)
    assert not evaluate_labels(y, baseline=filled, **options).passed


def test_user_metric_receives_nan():
    y = np.array([[1, np.nan], [0, 1], [np.nan, 0]])
    count_nan = Metric("nan_count", lambda y, y_pred: np.isnan(y).sum())
    assert evaluate_labels(y, np.ones((3, 2)), metrics=[count_nan]).metrics["nan_count"] == 2


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([[np.nan, np.nan]], {}, "Every cell"),
        ([[1, -1]], {}, "NaN or ignore_label"),
        ([[1, 0]], {"ignore_label": 0}, "not 0 or 1"),
    ],
)
def test_invalid_input_is_rejected(y, options, message):
    with pytest.raises(InputError, match=message):
        evaluate_labels(y, [[1, 0]], **options)
