from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import log_loss

from benchmarks import weak_spots as simulation
from evalreport import Accumulator, evaluate
from evalreport.utils import limits
from tests.support import get_finding_codes

RNG = np.random.default_rng(1)
ROW_COUNT = 12_000
FEATURES = pd.DataFrame(
    {
        "age": RNG.integers(18, 91, ROW_COUNT),
        "signal": RNG.standard_normal(ROW_COUNT),
        "noise": RNG.standard_normal(ROW_COUNT),
        "site": RNG.choice(list("abcde"), ROW_COUNT),
        "sex": RNG.choice(["female", "male"], ROW_COUNT),
    }
)
LOG_ODDS = 1.5 * FEATURES["signal"].to_numpy() - 1
SCORES = special.expit(LOG_ODDS)
UNIFORMS = RNG.random(ROW_COUNT)
TAILS = ((FEATURES["age"] < 25) | (FEATURES["age"] >= 84)).to_numpy()


def sample_labels(effects=0):
    return (special.expit(LOG_ODDS + np.asarray(effects)) > UNIFORMS).astype(int)


def list_systematic_slices(report):
    slices = report._results.slices
    return [slices.format_name(weak.index) for weak in slices.weak if weak.kind == "systematic"]


def stream_rows(y, scores, slices, **options):
    """Return the report of a stream that reduces its rows to histograms."""
    with mock.patch.object(limits, "MAX_EXACT_SCORES", 100):
        accumulator = Accumulator(**options)
        for rows in np.array_split(np.arange(len(y)), 3):
            accumulator.update(y[rows], scores=scores[rows], slices=slices.iloc[rows])
        return accumulator.report()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["true, rare class", "true, balanced", "true, prevalence"])
def test_true_probabilities_rarely_get_weak_slice(model):
    assert simulation.measure_rates(f"{model}: no fault", 10)["weak_slice"] <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["omitted effect", "flipped labels"])
@pytest.mark.parametrize(
    "model", ["true, rare class", "true, multiclass", "true, multilabel", "linear SVM", "boosting"]
)
def test_fault_is_found_first(model, fault):
    assert simulation.measure_rates(f"{model}: {fault}", 2)["found first"] == 1


def test_high_error_of_true_probabilities_is_info():
    report = evaluate(sample_labels(), SCORES > 0.5, SCORES, slices=FEATURES)
    assert {finding.code: finding.severity for finding in report.findings}["hard_slice"] == "info"
    assert "weak_slice" not in get_finding_codes(report)
    assert set(report.weak_spots["kind"]) == {"high_error"}


def test_monotonic_distortion_of_scores_is_not_systematic():
    report = evaluate(sample_labels(), scores=special.expit(LOG_ODDS**3 / 8), slices=FEATURES)
    assert "systematic" not in set(report.weak_spots["kind"])
    assert list_systematic_slices(report) == []


def test_log_loss_of_spot_matches_scikit_learn():
    in_spot = (FEATURES["site"] == "b").to_numpy()
    y = sample_labels(np.where(in_spot, -LOG_ODDS - 0.7, 0))
    spot = evaluate(y, scores=SCORES, slices=FEATURES).weak_spots.iloc[0]
    assert spot[["rule", "metric", "kind"]].tolist() == ["site = b", "log_loss", "systematic"]
    assert spot[["value", "rest"]].tolist() == pytest.approx(
        [log_loss(y[mask], SCORES[mask]) for mask in (in_spot, ~in_spot)]
    )


@pytest.mark.parametrize("has_scores", [True, False])
@pytest.mark.parametrize(
    ("mask", "expected_rules"),
    [
        (TAILS, {"age < 25", "age ≥ 84"}),
        ((FEATURES["site"] != "a").to_numpy(), {"site ≠ a"}),
    ],
)
def test_each_rule_is_found(mask, expected_rules, has_scores):
    if has_scores:
        report = evaluate(sample_labels(1.3 * mask), scores=SCORES, slices=FEATURES)
        spots = report.weak_spots.query("kind == 'systematic'")
    else:
        y = RNG.integers(2, size=ROW_COUNT)
        spots = evaluate(y, y ^ (np.where(mask, 0.3, 0.1) > UNIFORMS), slices=FEATURES).weak_spots
    assert set(spots["rule"]) == expected_rules


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(("column", "value"), [("site", "c"), ("sex", "male"), ("site", None)])
def test_only_the_biased_slice_is_systematic(column, value, is_streamed):
    y = sample_labels(1.0 * (FEATURES[column] == value))
    slices = FEATURES[["site", "sex"]].assign(band=pd.cut(FEATURES["signal"], [-9, -1, 0, 1, 9]))
    report = (
        stream_rows(y, SCORES, slices, labels=[0, 1])
        if is_streamed
        else evaluate(y, scores=SCORES, slices=slices)
    )
    assert (report._results.weak_spots is None) == is_streamed
    assert list_systematic_slices(report) == ([f"{column} = {value}"] if value else [])
    assert ("weak_slice" in get_finding_codes(report)) == bool(value)


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_stream_finds_the_systematic_slices_of_one_call(task):
    arguments, _ = simulation.generate_score_trial(
        np.random.default_rng(0), "flipped labels", task=task, intercept=-1
    )
    y, scores = arguments["y"], arguments["scores"]
    in_segment = arguments["slices"].eval("c0 == 'a' and x2 > 0.524")
    slices = pd.DataFrame({"segment": in_segment, "band": (scores[:, 1] * 4).astype(int)})
    options = {"labels": range(4)} | ({"task": task} if task == "multilabel" else {})
    streamed = list_systematic_slices(stream_rows(y, scores, slices, **options))
    assert streamed == list_systematic_slices(evaluate(y, scores=scores, slices=slices, **options))
    assert streamed == ["segment = True"]


def test_column_that_restates_the_label_is_not_systematic():
    arguments, _ = simulation.generate_score_trial(RNG, task="multiclass", intercept=0)
    y = arguments["y"]
    report = evaluate(**arguments | {"slices": {"superclass": y // 2, "class": y}})
    assert "weak_slice" not in get_finding_codes(report)


def test_two_valued_column_has_at_most_one_high_error_slice():
    y, is_male = RNG.integers(2, size=ROW_COUNT), (FEATURES["sex"] == "male").to_numpy()
    error_rates = np.where(y, np.where(is_male, 0.1, 0.4), np.where(is_male, 0.2, 0.05))
    slices = evaluate(y, y ^ (error_rates > UNIFORMS), slices=FEATURES[["sex"]])._results.slices
    assert [slices.format_name(weak.index) for weak in slices.weak] == ["sex = female"]
