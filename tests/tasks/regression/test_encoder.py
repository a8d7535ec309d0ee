import numpy as np
import pytest

from evalreport import evaluate
from tests.support import assert_input_error
from tests.tasks.regression.support import evaluate_regression, generate_targets


@pytest.mark.parametrize(
    ("pattern", "y", "y_pred", "options"),
    [
        ("y is missing or NaN in row 1", [1, None, 3], [1, 2, 3], {}),
        ("y_pred is infinite in row 2", [1, 2, 3], [1, 2, -np.inf], {}),
        ("y has a magnitude above", [1e200, 2], [1, 2], {}),
        ("y must hold numbers", ["a", "b"], [1, 2], {}),
        ("y has 2 rows but y_pred has 3", [1, 2], [1, 2, 3], {}),
        ("each output separately", [[1, 2]] * 2, [[1, 2]] * 2, {}),
        ("takes no scores", [1, 2], None, {"scores": [0.1, 0.2]}),
        ("threshold is for classes", [1, 2], [1, 2], {"threshold": 0.5}),
        ("prevalence is for rows that each have one class", [1, 2], [1, 2], {"prevalence": 0.5}),
        ("'accuracy', which is not a metric", [1, 2], [1, 2], {"require": "accuracy > 0.5"}),
        ("ignore_label must be a finite number", [1, 2], [1, 2], {"ignore_label": "x"}),
    ],
)
def test_invalid_input_raises(pattern, y, y_pred, options):
    assert_input_error(pattern, y, y_pred, task="regression", **options)


def test_ignored_rows_keep_the_positions_of_the_others():
    report = evaluate_regression([-1, 2, 3], [[np.nan], [2], [5]], ignore_label=-1)
    assert report.metrics["mae"] == 1
    assert report.mistakes[["position", "true", "predicted", "score"]].values.tolist() == [
        [2, 3, 5, 2]
    ]


def test_report_does_not_alias_its_input():
    y, y_pred = generate_targets()
    expected = evaluate_regression(y.copy(), y_pred.copy()).intervals
    report = evaluate_regression(y, y_pred)
    y_pred[:] = 0
    assert report.intervals == expected


def test_numbers_without_the_task_are_pointed_to_it():
    y, y_pred = generate_targets()
    assert_input_error('task="regression"', y, y_pred)
    for scale in (1, 1000):
        finding = evaluate((y * scale).round(), (y_pred * scale + scale).round()).findings[0]
        assert finding.code == "numeric_labels"
        assert 'task="regression"' in finding.message


def test_many_classes_of_a_weak_classifier_are_not_taken_for_numbers():
    rng = np.random.default_rng(0)
    y = np.arange(1000)
    y_pred = np.where(rng.random(1000) < 0.1, y, rng.permutation(y))
    assert "numeric_labels" not in [finding.code for finding in evaluate(y, y_pred).findings]
