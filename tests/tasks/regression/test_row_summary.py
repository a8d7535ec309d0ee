import pickle

import numpy as np
import pytest

from evalreport import Accumulator
from evalreport.utils import limits
from tests.tasks.regression.support import evaluate_regression, generate_targets

Y, Y_PRED = generate_targets(6000)
SITE = np.array(["a", "b", "c"])[np.arange(6000) % 3]
Y_PRED = Y + (Y_PRED - Y) * np.where(SITE == "c", 2, 1)
COLUMNS = {"ids": np.arange(6000), "sample_weight": np.arange(6000) % 4}


@pytest.fixture(params=[False, True], ids=["rows", "sums"])
def is_reduced(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 100)
    return request.param


def accumulate(order, columns, **options):
    """Return the report of three pickled and merged accumulators, each of a third of `order`."""
    merged = Accumulator(task="regression", **options)
    for rows in np.array_split(order, 3):
        part = Accumulator(task="regression", **options)
        batch_columns = {name: column[rows] for name, column in columns.items()}
        part.update(Y[rows], Y_PRED[rows], slices={"site": SITE[rows]}, **batch_columns)
        part.report()  # Reduces the rows, if they exceed the limit.
        merged.merge(pickle.loads(pickle.dumps(part)))
    return merged.report()


@pytest.mark.parametrize("columns", [{}, COLUMNS, {"groups": np.arange(6000) // 6}])
def test_stream_equals_one_call(columns, is_reduced):
    expected = evaluate_regression(Y, Y_PRED, slices={"site": SITE}, **columns)
    actual = accumulate(np.argsort(Y), columns)
    assert actual._results.residuals.is_approximate == is_reduced
    lacking = {"r2", "median_absolute_error"} if is_reduced and "groups" in columns else set()
    assert set(actual.intervals) == set(expected.intervals) - lacking
    for key, value in expected.metrics.items():
        tolerance = 2e-3 if is_reduced and key == "median_absolute_error" else 1e-9
        assert actual.metrics[key] == pytest.approx(value, rel=tolerance)
        assert actual.slices[key].tolist() == pytest.approx(
            expected.slices[key].tolist(), tolerance
        )
        if key in actual.intervals:
            assert actual.intervals[key] == pytest.approx(expected.intervals[key], rel=tolerance)
    assert actual._results.test_set.digest == expected._results.test_set.digest
    assert [weak.index for weak in actual._results.slices.weak] == [2]
    actual_residuals, residuals = actual._results.residuals, expected._results.residuals
    assert [row.truth for row in actual_residuals.largest_errors] == [
        row.truth for row in residuals.largest_errors
    ]
    assert actual_residuals.error_percentiles == pytest.approx(
        residuals.error_percentiles, abs=0.05
    )
    assert actual_residuals.binned_errors.margins == pytest.approx(
        residuals.binned_errors.margins * (np.nan if lacking else 1), rel=0.15, nan_ok=True
    )
    assert "Largest errors" in actual.html()


def test_figures_do_not_depend_on_the_row_order(is_reduced):
    first, second = (
        accumulate(order, {})._results.residuals.residual_grid
        for order in (np.argsort(Y), np.arange(6000))
    )
    assert (first.row_counts == second.row_counts).all()


def test_gate_on_the_median_is_judged_on_exact_rows(is_reduced):
    median = float(np.median(np.abs(Y_PRED - Y)))
    assert accumulate(np.arange(6000), {}, require=f"median_absolute_error <= {median!r}").passed
