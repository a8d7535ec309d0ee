import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evalreport import Accumulator, evaluate
from tests.data_generators import generate_predictions
from tests.support import assert_input_error

Y, Y_PRED, SCORES = generate_predictions(3000, 3)
RNG = np.random.default_rng(1)


def compute_slice_supports(column):
    return evaluate(Y, Y_PRED, slices={"c": column}).slices.loc["c", "support"].to_dict()


def test_slice_metrics_equal_metrics_of_row_subset():
    frame = pd.DataFrame(
        {"region": RNG.choice(["north", "south"], 3000), "flag": RNG.random(3000) < 0.3}
    )
    weights = RNG.random(3000)
    slices = evaluate(Y, Y_PRED, SCORES, slices=frame, sample_weight=weights).slices
    assert len(slices) == 4
    for (column, value), row in slices.iterrows():
        rows = (frame[column] == value).to_numpy()
        subset_report = evaluate(Y[rows], Y_PRED[rows], SCORES[rows], sample_weight=weights[rows])
        assert row.to_dict() == pytest.approx(
            {"support": weights[rows].sum(), **subset_report.metrics}
        )


def test_numbers_are_binned_by_quantile():
    ages = np.arange(3000) // 30.0
    assert compute_slice_supports(ages) == {
        "< 20": 600,
        "20 to < 40": 600,
        "40 to < 60": 600,
        "60 to < 80": 600,
        "≥ 80": 600,
    }
    ages[:10] = np.nan
    assert compute_slice_supports(ages)["(missing)"] == 10
    assert compute_slice_supports(np.arange(3000) % 3) == {0: 1000, 1: 1000, 2: 1000}


def test_missing_values_form_separate_slice():
    assert compute_slice_supports(["(missing)", None, np.nan] * 1000) == {
        "(missing)": 1000,
        "(missing)*": 2000,
    }
    assert compute_slice_supports(pd.to_datetime(["2026-01-05", "2026-02-01", None] * 1000)) == {
        "2026-01": 1000,
        "2026-02": 1000,
        "(missing)": 1000,
    }


def test_rare_values_are_merged_into_other():
    assert compute_slice_supports(["big"] * 2000 + [f"shop {index}" for index in range(1000)]) == {
        "big": 2000,
        "(other)": 1000,
    }


def test_invalid_type_or_length_raises():
    assert_input_error("mapping", Y, Y_PRED, slices=Y)
    assert_input_error(r"slices\['c'\] has 2", Y, Y_PRED, slices={"c": [1, 2]})


DAYS = pd.date_range("2026-01-01", periods=3000, freq="37min")


@pytest.mark.parametrize(
    "column",
    [
        DAYS.date,
        DAYS.to_period("D"),
        DAYS.to_pydatetime(),
        DAYS.strftime("%Y-%m-%d"),
        DAYS.strftime("%Y-%m-%dT%H:%M:%SZ"),
        pd.Categorical(DAYS.date),
        pa.array(DAYS.date),
    ],
)
def test_dates_of_any_type_are_binned_by_month(column):
    expected = DAYS.strftime("%Y-%m").value_counts().to_dict()
    accumulator = Accumulator(labels=range(3))
    accumulator.update(Y, Y_PRED, slices={"c": column})
    assert (
        compute_slice_supports(column)
        == expected
        == accumulator.report().slices.loc["c", "support"].to_dict()
    )


@pytest.mark.parametrize(
    "form", [list, pa.array, pl.Series, lambda values: pd.array(values, dtype="Int64")]
)
def test_large_integers_with_nulls_keep_precision(form):
    expected = {2**62: 1000, 2**62 + 1: 1000, "(missing)": 1000}
    assert compute_slice_supports(form([None, 2**62, 2**62 + 1] * 1000)) == expected


def test_column_of_unique_texts_is_omitted():
    y = [0, 1] * 60_000
    texts = ["x" * 3000, *map(str, range(119_999))]
    assert evaluate(y, y, slices={"review": texts}).slices.empty


def test_durations_are_binned_and_lists_are_categories():
    frame = pd.DataFrame({"wait": pd.to_timedelta(np.arange(100), "s"), "tags": [["a"], []] * 50})
    index = evaluate([0, 1] * 50, [0, 1] * 50, slices=frame).slices.index
    assert {("wait", "< 20"), ("tags", "['a']")} <= set(index)
