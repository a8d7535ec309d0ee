"""The colors, legend and slice of the displayed masks."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from tests.support import render_report
from tests.tasks.segmentation.scenes import evaluate_masks, generate_objects


def evaluate_with_examples(y, y_pred, **options):
    return evaluate_masks(y, y_pred, examples=["text"] * len(y), **options)


def get_colors_by_label(report):
    labels = report.per_class.index
    return {labels[index]: color for index, color in report._results.examples.class_colors}


@pytest.mark.parametrize("labels", [np.arange(4), np.array(["sky", "car", "road", "tree"])])
def test_colors_do_not_change_when_a_class_is_absent(labels):
    y, y_pred = generate_objects(3, class_count=4)
    expected = get_colors_by_label(evaluate_with_examples(labels[y], labels[y_pred]))
    del expected[labels[1]]
    reduced = evaluate_with_examples(labels[y * (y != 1)], labels[y_pred * (y_pred != 1)])
    assert get_colors_by_label(reduced) == expected


def test_legend_lists_ignored_and_unpredicted_pixels_only_if_shown():
    y, y_pred = generate_objects(3)
    page = render_report(evaluate_with_examples(y, y_pred, ignore_label=255))
    assert "Ignored (255)" not in page and "No prediction" not in page
    y[:, 0], y_pred[:, 1] = 255, 255
    page = render_report(evaluate_with_examples(y, y_pred, ignore_label=255))
    assert "Ignored (255)" in page and "No prediction" in page


def test_volume_is_shown_at_slice_with_most_errors():
    y, y_pred = np.zeros((2, 1, 12, 10, 10), dtype=np.uint8)
    y[0, 1, 2:5, 2:5] = y[0, 8, 2:8, 2:8] = y_pred[0, 8, 2:8, 2:8] = 1
    (example,) = evaluate_with_examples(y, y_pred, labels=[0, 1])._results.examples.masks
    errors = Image.open(io.BytesIO(base64.b64decode(example.errors.base64)))
    assert sorted(count for count, _ in errors.getcolors()) == [9, 91]
