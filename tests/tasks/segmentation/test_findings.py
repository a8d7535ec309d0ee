"""Missed classes, and a background that was passed as `ignore_label`."""

import numpy as np
import pytest

from evalreport import Report
from tests.support import get_finding_codes
from tests.tasks.segmentation.scenes import evaluate_masks, generate_objects, generate_tumors


@pytest.mark.parametrize("is_stored", [False, True])
def test_model_that_misses_small_tumors_is_not_better(is_stored, tmp_path):
    y, missing, finding = generate_tumors()
    baseline = evaluate_masks(y, finding)
    assert "missed_class" not in get_finding_codes(baseline)
    if is_stored:
        baseline.save(tmp_path / "report.json")
        baseline = Report.load(tmp_path / "report.json")
    report = evaluate_masks(y, missing, baseline=baseline)
    assert report.metrics["f1_macro"] > baseline.metrics["f1_macro"]
    assert report.comparison.loc["image_dice", "verdict"] == "worse"
    assert report.verdict in ("mixed", "worse")
    assert "in 10 of 30 images" in {f.code: f.message for f in report.findings}["missed_class"]


@pytest.mark.parametrize(("missed_count", "is_reported"), [(1, False), (2, True)])
def test_missed_class_needs_a_fifth_of_images_with_class(missed_count, is_reported):
    y, _ = generate_objects(20, class_count=2)
    y[10:] = 0
    y_pred = y.copy()
    y_pred[:missed_count] = 0
    assert ("missed_class" in get_finding_codes(evaluate_masks(y, y_pred))) == is_reported


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("uses_scores", [False, True])
def test_ignored_background_is_first_finding(class_count, uses_scores):
    y, _ = generate_objects(12, class_count=class_count)
    y_pred = np.where(y == 0, 1, y)
    y_pred[:, 0] = 0
    outputs = {"y_pred": y_pred}
    if uses_scores:
        is_predicted = y_pred[:, None] == np.arange(class_count)[:, None, None]
        outputs = {"scores": (is_predicted + 0.1) / (1 + 0.1 * class_count)}
    report = evaluate_masks(y, **outputs, ignore_label=0)
    assert "background_label=0" in report.findings[0].message
    assert "too_perfect" not in get_finding_codes(report)
    assert evaluate_masks(y, **outputs, background_label=0).metrics["f1_macro"] < 0.6


def test_unlabeled_zero_that_is_never_predicted_has_no_finding():
    y, y_pred = generate_objects(12)
    report = evaluate_masks(y, np.maximum(y_pred, 1), ignore_label=0)
    assert "ignored_class" not in get_finding_codes(report)
