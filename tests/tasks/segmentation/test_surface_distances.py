"""Surface metrics against MONAI, a brute-force search and known values."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, special
from scipy.spatial.distance import cdist

from evalreport.tasks.segmentation.surface_distances import compute_surface_distances
from tests.support import assert_input_error, import_or_skip
from tests.tasks.segmentation.scenes import SURFACE_KEYS, evaluate_masks, generate_objects

SEEDS = st.integers(0, 2**32 - 1)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 7), min_size=2, max_size=3), st.floats(0.1, 1), SEEDS)
def test_distances_equal_brute_force_search(shape, density, seed):
    rng = np.random.default_rng(seed)
    masks, spacing = rng.random((2, *shape)) < density, rng.uniform(0.3, 3, len(shape))
    distances = compute_surface_distances(*masks, spacing)
    if not all(mask.any() for mask in masks):
        assert distances is None
        return
    matrix = cdist(*(np.argwhere(mask & ~ndimage.binary_erosion(mask)) * spacing for mask in masks))
    assert distances.from_truth == pytest.approx(matrix.min(axis=1))
    assert distances.from_prediction == pytest.approx(matrix.min(axis=0))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(14, 17), (9, 10, 11)])
def test_per_image_values_equal_monai(shape):
    monai, torch = import_or_skip("monai.metrics"), import_or_skip("torch")

    @settings(max_examples=15, deadline=None, derandomize=True)
    @given(SEEDS)
    def check_seed(seed):
        rng = np.random.default_rng(seed)
        fields = rng.normal(size=(3, *shape)) + rng.uniform(0, 2) * rng.normal(size=(2, 3, *shape))
        fields = ndimage.gaussian_filter(fields, (0, 0, *[1.2] * len(shape)))
        y, y_pred = (
            np.array([np.digitize(image, np.quantile(image, [0.6, 0.85])) for image in side])
            for side in fields
        )
        spacing = rng.uniform(0.4, 2.5, (3, len(shape))).tolist()
        pair = [
            torch.nn.functional.one_hot(torch.tensor(masks)).movedim(-1, 1).float()
            for masks in (y_pred, y)
        ]
        options = {"include_background": True, "spacing": spacing}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = {
                "image_dice": monai.compute_dice(*pair),
                "image_iou": monai.compute_iou(*pair),
                "hausdorff_95": monai.compute_hausdorff_distance(*pair, percentile=95, **options),
                "average_surface_distance": monai.compute_average_surface_distance(
                    *pair, symmetric=True, **options
                ),
                "surface_dice/2": monai.compute_surface_dice(*pair, [2] * 3, **options),
            }
        report = evaluate_masks(y, y_pred, metrics=SURFACE_KEYS, spacing=spacing)
        for key, values in expected.items():
            assert report.per_image[key].to_numpy() == pytest.approx(values.ravel().numpy(), 1e-5)
            assert report.metrics[key] == pytest.approx(float(values.mean()), 1e-5)

    check_seed()


def test_empty_mask_gives_diagonal_and_absent_class_is_left_out():
    y, y_pred = np.zeros((2, 4, 6, 4), dtype=int)
    y[0, 1, 1] = y_pred[0, 1, 2] = y[1, 2, 2] = y_pred[2, 3, 3] = 1
    report = evaluate_masks(y, y_pred, metrics=SURFACE_KEYS, spacing=(1, 2))
    foreground = report.per_image.xs(1, level="class")
    assert foreground["hausdorff_95"].to_dict() == {0: 2, 1: 10, 2: 10}
    assert foreground["average_surface_distance"].tolist() == [2, 10, 10]
    assert foreground["surface_dice/2"].tolist() == [1, 0, 0]
    assert report.metrics["hausdorff_95"] == pytest.approx(22 / 3)


def test_distance_equal_to_tolerance_counts_despite_rounding():
    y, y_pred = np.zeros((2, 1, 5, 5), dtype=int)
    y[0, 0, 0] = y_pred[0, 0, 3] = 1
    report = evaluate_masks(y, y_pred, metrics="surface_dice/0.30", spacing=0.1)
    assert report.metrics["surface_dice/0.3"] == 1


def test_scores_and_ignored_pixels_give_same_distances_as_masks():
    y, y_pred = generate_objects(5)
    y[1], y[:, :8] = 255, 255
    scores = special.softmax(4.0 * (y_pred[:, None] == np.arange(3)[:, None, None]), axis=1)
    options = {
        "ignore_label": 255,
        "metrics": SURFACE_KEYS,
        "spacing": np.arange(1, 11).reshape(5, 2),
    }
    expected = evaluate_masks(y, np.where(y == 255, 0, y_pred), **options).per_image
    assert 1 not in expected.index.get_level_values("image")
    assert evaluate_masks(y, y_pred, **options).per_image.equals(expected)
    assert evaluate_masks(y, scores=scores, **options).per_image.equals(expected)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("3 values, but a mask has shape", {"spacing": (1, 2, 3), "metrics": "hausdorff_95"}),
        ("positive, finite", {"spacing": (1, 0)}),
        ("spacing", {"spacing": "wide"}),
        ("3 images but spacing has 2", {"spacing": np.ones((2, 2))}),
        ("needs a tolerance", {"metrics": "surface_dice"}),
        ("needs a tolerance", {"metrics": "surface_dice/-1"}),
        ("hausdorff_95", {"metrics": "hausdorf_95"}),
    ],
)
def test_invalid_surface_options_raise(message, options):
    assert_input_error(message, *generate_objects(3), task="segmentation", **options)


def test_mask_options_raise_for_other_tasks():
    assert_input_error("spacing is for masks", [0, 1], [0, 1], spacing=2)
    assert_input_error("background_label is for masks", [0, 1], [0, 1], background_label=0)
    assert_input_error("hausdorff_95", [0, 1], [0, 1], metrics="hausdorff_95")


def test_unnamed_surface_metric_explains_how_to_get_it():
    with pytest.raises(KeyError, match="name it in the metrics option"):
        evaluate_masks(*generate_objects(3)).metrics["hausdorff_95"]
