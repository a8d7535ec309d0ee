from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from evalreport import evaluate
from tests.data_generators import generate_masks
from tests.support import assert_same_metrics

TRUTH, PREDICTED = generate_masks(6, 3, np.random.default_rng(0))
TRUTH[:, 0] = 255


@pytest.fixture
def mask_arguments(command):
    for directory, stack in (("true", TRUTH), ("predicted", PREDICTED)):
        Path(directory).mkdir()
        for index, mask in enumerate(stack):
            image = Image.fromarray(mask)
            if index % 2:
                image.putpalette(list(range(255, -1, -1)) * 3)
            image.save(f"{directory}/{index}.png")
    return "true", "predicted", "--ignore-label", "255"


def test_masks_are_matched_by_name(command, mask_arguments):
    report = command(*mask_arguments, "--baseline", "predicted").report
    assert_same_metrics(report, evaluate(TRUTH, PREDICTED, task="segmentation", ignore_label=255))
    assert report.comparison["paired"].all() and report._results.images.worst_images[
        0
    ].name.endswith(".png")


def test_surface_gate_measures_baseline_directory_too(command, mask_arguments):
    flags = "--spacing", "0.5,2", "--background-label", "0", "--metric", "surface_dice/2"
    gate = "--baseline", "predicted", "--require", "hausdorff_95_by_class/1 <= baseline"
    report = command(*mask_arguments, *flags, *gate).report
    options = {"spacing": (0.5, 2), "background_label": 0, "ignore_label": 255}
    metrics = ["surface_dice/2", "hausdorff_95"]
    assert_same_metrics(
        report, evaluate(TRUTH, PREDICTED, task="segmentation", metrics=metrics, **options)
    )
    assert report.passed
    assert "--spacing must be" in command(*mask_arguments, "--spacing", "1x2", status=2).output


def test_invalid_or_missing_masks_are_rejected(command, mask_arguments):
    assert "--ignore-label 255" in command(*mask_arguments[:2], status=2).output
    for image, expected_message in [
        (Image.new("RGB", (24, 24), "red"), "colour image"),
        (Image.new("L", (3, 3)), "0.png has shape"),
    ]:
        image.save("predicted/0.png")
        assert expected_message in command(*mask_arguments, status=2).output
    Path("predicted/0.png").unlink()
    assert "lacks '0.png'" in command(*mask_arguments, status=2).output
