import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from evalreport import Report, evaluate
from tests.data_generators import generate_predictions

Y, Y_PRED, _ = generate_predictions(200, 3, 0.7)


@pytest.mark.parametrize(
    ("grades", "steps"),
    [
        ([1, 2, 5], [0, 1, 4]),
        ([10, 20, 30], [0, 1, 2]),
        ([-10, 0, 30], [0, 1, 4]),
        ([0.5, 1, 2.5], [0, 1, 4]),
    ],
)
def test_numeric_grades_keep_their_distances(grades, steps):
    grades, steps = np.array(grades), np.array(steps)
    metrics = evaluate(grades[Y], grades[Y_PRED], ordinal=True).metrics
    assert metrics["mae"] == pytest.approx(np.abs(steps[Y] - steps[Y_PRED]).mean())
    assert metrics["kappa_quadratic"] == pytest.approx(
        cohen_kappa_score(steps[Y], steps[Y_PRED], labels=range(5), weights="quadratic")
    )


def test_labels_define_scale_and_baseline_is_recomputed(tmp_path):
    grades = np.array([1, 2, 5])
    baseline = evaluate(grades[Y], grades[Y_PRED], ordinal=True, labels=grades)
    assert baseline.metrics["mae"] == pytest.approx(np.abs(Y - Y_PRED).mean())
    options = {"ordinal": True, "require": "mae <= baseline"}
    report = evaluate(grades[Y], grades[Y_PRED], baseline=baseline, **options)
    assert report.passed
    report.save(tmp_path / "report.json")
    stored = Report.load(tmp_path / "report.json")
    assert evaluate(grades[Y], grades[Y_PRED], baseline=stored, **options).passed
    assert not evaluate(grades[Y], grades[Y_PRED], baseline=stored, labels=grades, **options).passed
