"""The gaps between the groups of a sensitive feature, through each entry point."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.fairness import SCENARIOS, measure_gap_coverage
from evalreport import Accumulator, InputError, Report, evaluate, log_evaluation
from evalreport.metrics.catalog import GAP_FAMILIES
from evalreport.readers import evaluate as file_evaluation
from evalreport.utils import limits
from tests.data_generators import generate_predictions
from tests.support import assert_input_error, import_or_skip

Y, _, SCORES = generate_predictions(600, 2, accuracy=0.75)
ROWS = np.arange(600)
SEX = np.array(["F", "M", "M"])[ROWS % 3]
FEATURES = pd.DataFrame({"sex": SEX, "site": ROWS % 17})
PARITY = "demographic_parity_difference/sex"


def assert_same_fairness(actual, expected):
    keys = [key for key in expected.metrics if key.startswith(GAP_FAMILIES)]
    assert keys
    for key in keys:
        assert actual.metrics[key] == pytest.approx(expected.metrics[key])
        assert actual.intervals[key] == pytest.approx(expected.intervals[key])
    for left, right in zip(actual._results.fairness, expected._results.fairness, strict=True):
        assert left.group_names == right.group_names
        for key, rates in right.rates.items():
            np.testing.assert_allclose(left.rates[key], rates, atol=1e-6)


def test_compas_gives_its_reference_values(reference):
    data = pd.read_csv(reference / "data" / "compas.csv")
    report = evaluate(
        data["two_year_recid"],
        (data["decile_score"] >= 5).astype(int),
        sensitive_features=data[["race", "sex"]],
        slices=data[["race"]],
        metrics=["fpr", "fnr"],
    )
    expected = {"race": [0.457118, 0.314324, 0.576692], "sex": [0.044809, 0.904348, 0.020698]}
    for name, values in expected.items():
        actual = [report.metrics[f"{family}/{name}"] for family in GAP_FAMILIES[:3]]
        assert actual == pytest.approx(values, abs=1e-6)
    rates = report.slices.loc["race"].loc[["African-American", "Caucasian"], ["fpr", "fnr"]]
    np.testing.assert_allclose(rates, [[0.4485, 0.2799], [0.2345, 0.4772]], atol=5e-5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(8, 300), st.integers(2, 60), st.booleans())
def test_gaps_equal_those_of_fairlearn(seed, row_count, value_count, is_weighted):
    oracle = import_or_skip("fairlearn.metrics")
    rng = np.random.default_rng(seed)
    y, y_pred = rng.integers(2, size=(2, row_count))
    codes = rng.integers(value_count, size=row_count)
    y[:2] = y_pred[:2] = codes[:2] = 0, 1
    feature = np.char.add("g", codes.astype(str))
    weights = rng.lognormal(size=row_count) if is_weighted else None
    if is_weighted:  # Fairlearn cannot weight a group of one row.
        y, y_pred, feature, weights = (np.tile(x, 2) for x in (y, y_pred, feature, weights))
    report = evaluate(y, y_pred, sensitive_features={"g": feature}, sample_weight=weights)
    for family in GAP_FAMILIES:
        function = getattr(oracle, family)
        expected = function(y, y_pred, sensitive_features=feature, sample_weight=weights)
        assert report.metrics[f"{family}/g"] == pytest.approx(expected)


@pytest.mark.parametrize("name", ["20 equal groups", "200 mixed clusters, equal"])
def test_intervals_cover_no_gap_where_groups_are_equal(name):
    assert min(measure_gap_coverage(SCENARIOS[name], 25).values()) >= 0.92


def test_interval_of_two_large_groups_is_the_normal_one():
    y_pred = np.r_[np.arange(20_000) < 10_000, np.arange(10_000) < 3000].astype(int)
    features = {"sex": np.repeat(["F", "M"], [20_000, 10_000])}
    report = evaluate(np.arange(30_000) % 2, y_pred, sensitive_features=features)
    margin = 1.96 * np.sqrt(0.25 / 20_000 + 0.21 / 10_000)
    assert report.intervals[PARITY] == pytest.approx((0.2 - margin, 0.2 + margin), abs=2e-4)
    factor = np.exp(1.96 * np.sqrt(0.5 / 10_000 + 0.7 / 3000))
    ratio_interval = report.intervals["demographic_parity_ratio/sex"]
    assert ratio_interval == pytest.approx((0.6 / factor, 0.6 * factor), abs=5e-4)


def test_repeating_rows_within_clusters_does_not_narrow_an_interval():
    rows = ROWS.repeat(5)
    single = evaluate(Y, scores=SCORES, sensitive_features={"sex": SEX})
    repeated = evaluate(
        Y[rows], scores=SCORES[rows], sensitive_features={"sex": SEX[rows]}, groups=rows
    )
    assert repeated.intervals[PARITY] == pytest.approx(single.intervals[PARITY], abs=0.01)


@pytest.mark.parametrize("exact_limit", [10, 10**6])
@pytest.mark.parametrize("columns", [{}, {"ids": ROWS}, {"groups": ROWS // 4}])
def test_merged_streams_match_one_call(monkeypatch, exact_limit, columns):
    columns = {**columns, "sample_weight": 1.0 + ROWS % 5}
    expected = evaluate(Y, scores=SCORES, sensitive_features=FEATURES, **columns)
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", exact_limit)
    total = Accumulator(labels=[0, 1])
    for rows in np.array_split(np.argsort(SEX), 4):
        part = Accumulator(labels=[0, 1])
        part.update(
            Y[rows],
            scores=SCORES[rows],
            sensitive_features=FEATURES.iloc[rows],
            **{name: column[rows] for name, column in columns.items()},
        )
        part.report()
        total.merge(pickle.loads(pickle.dumps(part)))
    assert_same_fairness(total.report(), expected)


@pytest.mark.parametrize("byte_limit", [10, 2**27])
def test_command_matches_one_call(command, monkeypatch, byte_limit):
    monkeypatch.setattr(file_evaluation, "MAX_BUFFERED_BYTES", byte_limit)
    features = FEATURES.assign(income=ROWS * 1.5)
    features.assign(label=Y, score=SCORES[:, 1]).to_csv("rows.csv", index=False)
    flags = [part for name in features for part in ("--sensitive-feature", name)]
    result = command("rows.csv", *flags, "--require", f"{PARITY} <= 0.5")
    assert_same_fairness(result.report, evaluate(Y, scores=SCORES, sensitive_features=features))


def test_gaps_are_logged_under_safe_keys_and_gated(client, run):
    features = {"sex": SEX, "f1": SEX, "a/b:c": SEX}
    gates = [
        "demographic_parity_ratio/f1 >= 0.8",
        "high(eval/equal_opportunity_difference/sex) < 0",
    ]
    report = log_evaluation(run, Y, scores=SCORES, sensitive_features=features, require=gates)
    assert report.gates["passed"].tolist() == [True, False]
    assert report.gates["value"].iloc[0] == report.metrics["demographic_parity_ratio/sex"]
    logged = client.get_run(run.info.run_id).data.metrics
    values = [value for key, value in logged.items() if "/demographic_parity_difference/" in key]
    assert values == [report.metrics[PARITY]] * 3
    assert_same_fairness(Report.load(run), report)


def test_paired_baseline_without_features_gets_the_candidates():
    y_pred = np.where(SEX == "F", 0, Y)
    order = ROWS[::-1]
    report = evaluate(
        Y,
        scores=SCORES,
        ids=ROWS,
        sensitive_features={"sex": SEX},
        baseline=evaluate(Y[order], y_pred[order], ids=order),
        require=f"high({PARITY}) <= baseline",
    )
    assert report.gates["limit"].iloc[0] == pytest.approx(Y[SEX == "M"].mean())
    assert report.passed


def test_gate_fails_where_only_one_group_has_weight():
    report = evaluate(
        Y,
        scores=SCORES,
        sensitive_features={"sex": SEX},
        sample_weight=SEX == "F",
        require=f"{PARITY} <= 0.1",
    )
    assert not report.passed and "only one value" in report.gates["reason"].iloc[0]


def test_invalid_input_names_its_cause():
    features = {"sensitive_features": {"sex": SEX}}
    assert_input_error("requires two classes; got 3", ROWS % 3, ROWS % 3, **features)
    assert_input_error("got task='regression'", ROWS, ROWS, task="regression", **features)
    assert_input_error("Set pos_label", SEX, SEX, **features)
    assert_input_error(r"sensitive_features\['sex'\]", Y[:9], Y[:9], **features)
    assert_input_error("sensitive_features is of type", Y, Y, sensitive_features=SEX)
    assert_input_error("sensitive_features has none", Y, Y, require=f"{PARITY} < 1")
    assert_input_error("needs a column", Y, Y, metrics="demographic_parity_ratio", **features)
    assert_input_error("'demographic_parity_ratio/sex'", Y, Y, metrics="disparate_impact/sex")
    with pytest.raises(InputError, match=r"Pass it to update\(\)"):
        Accumulator(labels=[0, 1], **features)
    with pytest.raises(InputError, match="sensitive_features"):
        Report.from_confusion_matrix([[1, 2], [3, 4]], **features)
