import time
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from evalreport import Accumulator, evaluate
from tests.support import assert_input_error, assert_same_metrics, get_finding_codes


def test_numeric_strings_are_sorted_numerically():
    labels = [str(key) for key in range(11)]
    assert list(evaluate(labels[::-1], labels[::-1]).per_class.index) == labels


def test_class_names_map_to_their_labels():
    for names in (["zero", "one", "two"], {2: "two", 0: "zero", 1: "one"}, {"2": "two"}):
        row = next(
            line
            for line in str(evaluate([2, 2, 0, 1], [2, 2, 0, 1], class_names=names)).splitlines()
            if line.startswith("two")
        )
        assert row.split()[1] == "2"
    assert_input_error("2 names for 3 labels", [2, 0, 1], [2, 0, 1], class_names=["a", "b"])


def test_class_only_in_y_pred_has_undefined_recall():
    report = evaluate([0, 0, 1, 1], [0, 2, 1, 1])
    assert report.confusion_matrix.shape == (3, 3)
    assert np.isnan(report.per_class.loc[2, "recall"])
    assert report.metrics["f1_macro"] == pytest.approx(0.5556, abs=1e-4)
    assert "undefined_terms" in get_finding_codes(report)


@pytest.mark.parametrize("label", [1, "a"])
def test_single_class_has_undefined_roc_auc(label):
    report = evaluate([label] * 3, [label] * 3, [0.9, 0.8, 0.7])
    assert report.metrics["accuracy"] == 1
    with pytest.raises(KeyError, match="undefined, because"):
        report.metrics["roc_auc"]


def test_pos_label_must_be_one_of_two_classes():
    assert_input_error("'fraud' and 'ok'", ["fraud", "ok"], ["fraud", "ok"], pos_label="Fraud")
    assert_input_error("two classes", [0, 1, 2], [0, 1, 2], pos_label=1)
    assert evaluate([0, 0, 1], [0, 1, 1], pos_label=0).metrics["recall"] == 0.5


@pytest.mark.parametrize("pair", [(0, 1), (-1, 1), (False, True), ("No", "YES"), ("neg", "pos")])
def test_conventional_pair_implies_positive_class(pair):
    negative_label, positive_label = pair
    assert (
        evaluate(
            [positive_label, positive_label, negative_label],
            [positive_label, negative_label, negative_label],
        ).metrics["recall"]
        == 0.5
    )


def test_unconventional_pair_has_no_positive_class():
    report = evaluate(["fraud", "ok"], ["fraud", "ok"])
    assert "recall" not in report.metrics and "no_positive_class" in get_finding_codes(report)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
@pytest.mark.parametrize("label", ["a", 1])
def test_missing_label_error_names_row(label, missing):
    assert_input_error("y has a missing label in row 1", [label, missing], [label, label])
    assert_input_error("y_pred has a missing label in row 0", [label, label], [missing, label])


def test_mismatched_or_empty_input_raises():
    assert_input_error("y has 3 rows but y_pred has 2", [0, 1, 1], [0, 1])
    assert_input_error("y has 2 rows but scores has 3", [0, 1], scores=[0.1, 0.2, 0.3])
    assert_input_error("no rows", [], [])
    assert_input_error("Pass y_pred, scores or both", [0, 1])


def test_equal_numbers_of_different_types_are_one_class():
    expected = evaluate([0, 1, 1], [0, 1, 0])
    assert_same_metrics(evaluate([0, 1, 1], [0.0, 1.0, 0.0]), expected)
    assert_same_metrics(evaluate([0, 1, 1], [False, True, False]), expected)
    assert_input_error("mix strings", [0, 1], [0, "1"])
    assert_input_error("no label in common|mix strings", [0, 1], ["0", "1"])
    assert_input_error("scores=", [0, 1], [0.2, 0.9])
    assert_input_error("scores=", [0, 1], [[0.8, 0.2], [0.1, 0.9]])


def test_classes_may_have_names_of_summary_rows():
    report = evaluate(["accuracy", "macro avg", "x"], ["accuracy", "macro avg", "macro avg"])
    assert report.per_class["tp"].to_dict() == {"accuracy": 1, "macro avg": 1, "x": 0}


def test_scores_indices_and_padding_as_labels_raise():
    assert_input_error("not a class label", [0.5, 1.5], [1, 0])
    assert_input_error("no label in common", ["positive", "negative"], ["LABEL_1", "LABEL_0"])
    assert_input_error("positions", [1, 2, 3, 1], [0, 1, 2, 0])
    assert_input_error("positions", [-1, 1, 1], [0, 1, 1])
    assert_input_error("ignore_label=-100", [0, 1, -100], [0, 1, 1])
    assert evaluate([1, 2, 3], [0, 1, 2], labels=[0, 1, 2, 3]).metrics["accuracy"] == 0
    assert evaluate([0, 0], [1, 1]).metrics["accuracy"] == 0
    assert evaluate(range(50), range(50)).metrics["accuracy"] == 1


def test_ignore_label_excludes_scores_and_weights():
    report = evaluate(
        [0, -100, 1, 1],
        scores=[0.1, np.nan, 0.9, 0.2],
        ignore_label=-100,
        sample_weight=[1, 9, 1, 2],
    )
    assert report.metrics["accuracy"] == 0.5
    assert_input_error("row 2", [0, -100, 1], scores=[0.1, 0.5, np.nan], ignore_label=-100)


def test_labels_never_filter_rows():
    report = evaluate(
        ["a", "b", "c"], ["a", "b", "a"], [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4]], labels=["a", "b"]
    )
    assert report.per_class["support"].tolist() == [1, 1, 1]
    assert np.isnan(report.per_class.loc["c", "roc_auc"])


def test_exceeding_label_limits_raises_quickly():
    start = time.perf_counter()
    assert_input_error("limit is 100,000 classes", np.arange(300_000) * 7, np.arange(300_000) * 7)
    assert_input_error("limit is 2,000", ["x" * 5000, "y"], ["y", "y"])
    assert time.perf_counter() - start < 30


@pytest.mark.slow
def test_many_classes_need_no_dense_confusion_matrix():
    rng = np.random.default_rng(0)
    y = rng.integers(21_841, size=1_000_000)
    y_pred = np.where(rng.random(len(y)) < 0.7, y, rng.integers(21_841, size=len(y)))
    tracemalloc.start()
    report = evaluate(y, y_pred)
    assert report.intervals["accuracy"][0] < np.mean(y == y_pred) == report.metrics["accuracy"]
    assert tracemalloc.get_traced_memory()[1] < 400e6
    tracemalloc.stop()


def test_rare_label_in_large_string_array_is_counted():
    y = np.array(["a", "bb"] * 10_000 + ["rare"])
    assert evaluate(y, y).per_class["support"].to_dict() == {"a": 10_000, "bb": 10_000, "rare": 1}


@pytest.mark.parametrize(
    ("true_labels", "predicted_labels"),
    [([0, 1], [0, 255]), ([0, 1], [-1, 1]), ([0, 1, 2], [1, 2, 3]), ([1, 2, 4], [0, 1, 2])],
)
def test_mismatched_numeric_encodings_raise(true_labels, predicted_labels):
    assert_input_error("other codes", true_labels * 10, predicted_labels * 10)


def test_class_names_series_is_aligned_by_index():
    names = pd.Series({2: "fox", 0: "cat", 1: "dog"})
    assert "never predicts “fox”" in str(evaluate([0, 1, 2], [0, 1, 1], class_names=names))


def test_ignore_label_of_wrong_type_raises():
    assert_input_error("another type", [0, 1, 9], [0, 1, 1], ignore_label="9")


LABEL_TO_INDEX = {"LOC": 2, "O": 0, "PER": 1}


@pytest.mark.parametrize(
    "mapping",
    [
        LABEL_TO_INDEX,
        pd.Series(LABEL_TO_INDEX),
        {value: key for key, value in LABEL_TO_INDEX.items()},
        {str(value): key for key, value in LABEL_TO_INDEX.items()},
    ],
)
@pytest.mark.parametrize("y_pred", [None, ["O", "PER", "LOC"], [0, 1, 2]])
@pytest.mark.parametrize("y", [["O", "PER", "LOC"], [0, 1, 2]])
def test_labels_mapping_gives_column_indices(mapping, y, y_pred):
    accumulator = Accumulator(labels=mapping)
    accumulator.update(y, y_pred, np.eye(3))
    for report in (evaluate(y, y_pred, np.eye(3), labels=mapping), accumulator.report()):
        assert report.metrics["accuracy"] == report.metrics["roc_auc_macro"] == 1
        assert report.metrics["recall_by_class/PER"] == report.metrics["recall_by_class/1"] == 1
        assert list(report.per_class.index) == y and "PER" in str(report)


def test_labels_mapping_direction_is_inferred_or_raises():
    assert evaluate([1, 2], scores=np.eye(2), labels={0: "1", 1: "2"}).metrics["accuracy"] == 1
    assert evaluate([7, 3], scores=np.eye(2), labels={3: 1, 7: 0}).metrics["accuracy"] == 1
    assert evaluate([0, 1], [0, 0], labels={0: "yes", 1: "no"}).metrics["recall"] == 1
    assert evaluate([0, 1], [0, 0], labels={0: "a", 1: "b"}, pos_label="a").metrics["recall"] == 1
    assert (
        len(evaluate([0, 1, 2], [0, 1, 2], labels={0: "crane", 1: "x", 2: "crane"}).per_class) == 3
    )
    assert (
        evaluate([0, 1, 2], [1, 1, 2], labels=LABEL_TO_INDEX, ignore_label="O").metrics["accuracy"]
        == 1
    )
    assert_input_error("neither side", ["a"], ["a"], labels={"a": "Ant"})
    assert_input_error("each class once", ["a"], ["a"], labels={"a": 0, "b": 0})


def test_discrete_decimals_are_classes_and_continuous_values_raise():
    decimal_labels = [Decimal(1), Decimal("0.0"), Decimal(1)]
    assert evaluate(decimal_labels, [1, 0, 0]).metrics["recall"] == 0.5
    stars = np.array([0.5, 1, 1.5] * 3)
    assert list(evaluate(stars, stars.astype(np.float32)).per_class.index) == [0.5, 1, 1.5]
    assert evaluate([0.1], scores=[[0.9, 0.1]], labels=[0.1, 0.2]).metrics["accuracy"] == 1
    continuous_values = np.random.default_rng(0).normal(size=200)
    assert_input_error("Regression", continuous_values, continuous_values)


def test_per_class_has_display_names_only_if_there_are_any():
    y, y_pred = [0, 1, 2, 2], [0, 1, 1, 2]
    named = evaluate(y, y_pred, class_names={0: "cat", 1: "dog"}).per_class
    assert named["name"].to_dict() == {0: "cat", 1: "dog", 2: "2"}
    assert named.drop(columns="name").equals(evaluate(y, y_pred).per_class)
