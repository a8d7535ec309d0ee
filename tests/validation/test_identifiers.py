import numpy as np
import pandas as pd
import pytest

from evalreport import evaluate
from tests.support import render_report


def create_frame(person_count, rows_per_person):
    """Return shuffled rows, of which all those of person 3 are wrong."""
    rng = np.random.default_rng(0)
    person = rng.permutation(np.arange(person_count * rows_per_person) % person_count)
    y = rng.integers(2, size=len(person))
    email = [f"user{index}@example.org" for index in person]
    return pd.DataFrame({"y": y, "y_pred": y ^ (person == 3), "person": person, "email": email})


def get_values(report, column):
    return [value for name, value in report.slices.index if name == column]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("person_count", "rows_per_person", "keys"),
    [
        (40, 2, {}),
        (150, 9, {}),
        (150, 25, {"groups": "email"}),
        (60, 25, {"ids": "person"}),
        (8, 19, {"groups": "person"}),
    ],
)
def test_no_output_names_an_identifier(evaluate_frame, person_count, rows_per_person, keys):
    frame = create_frame(person_count, rows_per_person)
    report = evaluate_frame(frame, ["email"], ["accuracy[email] > 0.5"], passed=False, **keys)
    assert report.slices.empty
    assert f"1 of {person_count} slices: 1 withheld value." in report.gates["reason"].iloc[0]
    assert "example.org" not in render_report(report, ".json") + str(report)


@pytest.mark.slow
def test_a_few_large_groups_are_named(evaluate_frame):
    report = evaluate_frame(create_frame(50, 20), ["email"], groups="person")
    assert len(report.slices) == 50


@pytest.mark.slow
def test_values_nested_in_a_few_groups_are_named(evaluate_frame):
    frame = create_frame(60, 25).eval("hospital = person % 5")
    assert len(evaluate_frame(frame, ["email"], groups="hospital").slices) == 60


def test_inexact_identifier_keeps_only_placeholder_value(evaluate_frame):
    frame = create_frame(150, 25)
    frame.loc[frame["person"] >= 100, "email"] = "none"
    frame.loc[frame["person"] < 2, "email"] = "shared@example.org"
    frame.loc[frame["person"] == 5, "email"] = None
    report = evaluate_frame(frame, ["email"], groups="person")
    assert get_values(report, "email") == ["none", "(other)", "(missing)"]


def test_rare_value_in_high_cardinality_column_is_merged(evaluate_frame):
    frame = create_frame(20, 30)
    frame.loc[:8, "email"] = "rare@example.org"
    values = get_values(evaluate_frame(frame, ["email"]), "email")
    assert len(values) == 21 and values[-1] == "(other)" and "rare@example.org" not in values


@pytest.mark.slow
@pytest.mark.parametrize("person_count", [30, 150])
def test_numeric_copy_of_groups_is_omitted(evaluate_frame, person_count):
    frame = create_frame(person_count, 12)
    assert evaluate_frame(frame, ["person"], groups="person").slices.empty


def test_a_numeric_attribute_of_each_group_keeps_its_ranges():
    frame = create_frame(30, 12).eval("income = 1000 * person + 517")
    report = evaluate(
        frame["y"],
        frame["y_pred"],
        slices=frame[["income"]],
        groups=frame["person"],
        require="accuracy[income] > 0.5",
    )
    assert len(report.slices) == 5
    assert report.gates["reason"].iloc[0].startswith("Where income has a withheld value")


def test_a_month_with_few_rows_keeps_its_slice():
    days = pd.date_range("2025-01-31", periods=500)
    report = evaluate([0, 1] * 250, [0, 1] * 250, slices={"day": days})
    assert report.slices.loc[("day", "2025-01"), "support"] == 1


def test_folds_that_identify_groups_are_numbered():
    frame = create_frame(15, 12)
    report = evaluate(frame["y"], frame["y_pred"], groups=frame["person"], folds=frame["email"])
    assert report.folds.index.tolist() == list(range(15))
