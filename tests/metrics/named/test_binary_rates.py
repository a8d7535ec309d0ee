"""The named rates of the positive class, the likelihood ratios, Gini and lift."""

import pickle

import numpy as np
import pytest
from sklearn import metrics

from evalreport import Accumulator, evaluate
from evalreport.utils import limits
from tests.data_generators import generate_predictions
from tests.support import assert_input_error

Y, _, SCORES = generate_predictions(1000, 2, accuracy=0.75)
Y_PRED = SCORES.argmax(axis=1)
WEIGHTS = 1.0 + np.arange(1000) % 4


def compute_expected_values(weights=None):
    tn, fp, fn, tp = metrics.confusion_matrix(Y, Y_PRED, sample_weight=weights).ravel()
    positive, negative = metrics.class_likelihood_ratios(Y, Y_PRED, sample_weight=weights)
    return {
        "fpr": fp / (fp + tn),
        "fnr": fn / (fn + tp),
        "selection_rate": np.average(Y_PRED, weights=weights),
        "positive_likelihood_ratio": positive,
        "negative_likelihood_ratio": negative,
        "gini": 2 * metrics.roc_auc_score(Y, SCORES[:, 1], sample_weight=weights) - 1,
    }


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_values_match_scikit_learn_whether_named_or_looked_up(weights):
    expected = compute_expected_values(weights)
    named = evaluate(Y, scores=SCORES, sample_weight=weights, metrics=list(expected))
    restored = pickle.loads(pickle.dumps(evaluate(Y, scores=SCORES, sample_weight=weights)))
    for key, value in expected.items():
        assert named.metrics[key] == pytest.approx(value) == restored.metrics[key]
        assert named.intervals[key] == pytest.approx(restored.intervals[key], abs=1e-3)
        assert named.intervals[key][0] < value < named.intervals[key][1]
    assert named.intervals["gini"] == pytest.approx(2 * np.array(named.intervals["roc_auc"]) - 1)
    assert named.intervals["fnr"] == pytest.approx(1 - np.array(named.intervals["recall"][::-1]))


def test_stream_with_groups_needs_no_rows(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 10)
    keys, groups = list(compute_expected_values()), np.arange(1000) // 5
    accumulator = Accumulator(labels=[0, 1], metrics=keys)
    accumulator.update(Y, scores=SCORES, groups=groups)
    report = pickle.loads(pickle.dumps(accumulator)).report()
    expected = evaluate(Y, scores=SCORES, groups=groups, metrics=keys)
    assert report.metrics["gini"] == pytest.approx(expected.metrics["gini"], abs=1e-3)
    for key in keys[:-1]:
        assert report.intervals[key] == pytest.approx(expected.intervals[key])


def test_better_model_wins_each_paired_comparison():
    keys = [*compute_expected_values(), "lift_at_top/0.1"]
    noisy_scores = np.where(np.arange(1000)[:, None] % 4, SCORES, SCORES[:, ::-1])
    report = evaluate(Y, scores=SCORES, metrics=keys, baseline=evaluate(Y, scores=noisy_scores))
    changes = report.comparison.loc[keys].drop("selection_rate")
    assert (changes["verdict"] == "better").all() and changes["paired"].all()


def test_lift_is_top_precision_over_prevalence():
    top_rows = np.argsort(-SCORES[:, 1])[:100]
    report = evaluate(Y, scores=SCORES, require="lift_at_top/0.1 > 1")
    assert report.metrics["lift_at_top/0.1"] == pytest.approx(Y[top_rows].mean() / Y.mean())
    assert report.passed


def test_likelihood_ratio_is_undefined_with_no_false_positives():
    with pytest.raises(KeyError, match="no false positives"):
        evaluate(Y, Y).metrics["positive_likelihood_ratio"]


@pytest.mark.parametrize(
    ("name", "key"),
    [("false_positive_rate", "fpr"), ("miss_rate", "fnr"), ("lift", "lift_at_top/0.1")],
)
def test_synonym_suggests_its_key(name, key):
    assert_input_error(f"Did you mean '{key}'", Y, Y_PRED, metrics=name)


def test_three_classes_are_refused():
    assert_input_error("for two classes", [0, 1, 2], [0, 1, 1], metrics="fpr")
