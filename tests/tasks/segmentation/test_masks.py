import numpy as np
import pytest
from scipy import special

from evalreport import InputError, evaluate
from tests.data_generators import generate_masks
from tests.support import assert_input_error, assert_same_metrics, render_report


def evaluate_masks(*arguments, **options):
    return evaluate(*arguments, task="segmentation", **options)


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [(19, np.uint8), (200, np.uint8), (19, np.int64), (19, np.float32), (700, np.int16)],
)
def test_confusion_matrix_matches_flattened_pixels(classes, dtype):
    y, y_pred = np.random.default_rng(0).integers(classes, size=(2, 3, 60, 50)).astype(dtype)
    assert evaluate_masks(y, y_pred).confusion_matrix.equals(
        evaluate(y.ravel(), y_pred.ravel()).confusion_matrix
    )


def test_single_mask_requires_segmentation_task():
    y, y_pred = [[1, 1], [0, 0]], [[1, 0], [0, 0]]
    assert_input_error('task="multilabel".*task="segmentation".*token_classification', y, y_pred)
    metrics = evaluate_masks(y, y_pred).metrics
    assert (metrics["accuracy"], round(metrics["iou_macro"], 4)) == (0.75, 0.5833)


def test_ignore_label_excludes_true_pixels_only():
    y = np.array([[0, 1, 2, 255]], np.uint8)
    assert evaluate_masks(y, [[0, 1, 2, 0]], ignore_label=255).metrics["accuracy"] == 1
    assert_input_error("ignore_label=255", y, [[0, 1, 2, 0]], task="segmentation")
    report = evaluate_masks(y, [[0, 255, 2, 255]], ignore_label=255)
    assert report.per_class["fn"].to_dict() == {0: 0, 1: 1, 2: 0}
    assert report.metrics["mcc"] == pytest.approx(evaluate([0, 1, 2], [0, 3, 2]).metrics["mcc"])


def test_mismatched_foreground_values_are_rejected():
    assert_input_error("255", [[0, 255], [255, 0]], [[0, 1], [1, 0]], task="segmentation")


def test_variable_size_images_and_volumes_are_accepted():
    rng = np.random.default_rng(0)
    y = [rng.integers(3, size=shape) for shape in [(4, 5), (7, 2), (3, 3)]]
    assert evaluate_masks(y, y).per_class["support"].sum() == 43
    assert_input_error(r"Image 1 has shape \(7, 2\)", y, [y[0], y[1].T, y[2]], task="segmentation")
    volumes = rng.integers(3, size=(2, 4, 5, 6))
    assert "2 images" in str(evaluate_masks(volumes, volumes))


@pytest.mark.parametrize("channels", [1, 4])
def test_scores_and_weights_match_flattened_pixels(channels):
    rng = np.random.default_rng(0)
    y = rng.integers(max(channels, 2), size=(3, 6, 5))
    y[0, 0], y[2] = 255, 255
    logits = rng.normal(size=(3, channels, 6, 5))
    scores = special.softmax(logits, axis=1) if channels > 1 else special.expit(logits)
    flat = np.moveaxis(scores, 1, -1).reshape(-1, channels)
    actual = evaluate_masks(y, scores=scores, ignore_label=255, sample_weight=[1, 3, 2]).metrics
    weights = np.repeat([1, 3, 2], 30)
    expected = evaluate(y.ravel(), scores=flat, ignore_label=255, sample_weight=weights).metrics
    pooled = {key: value for key, value in actual.items() if not key.startswith("image_")}
    assert pooled == pytest.approx(dict(expected), abs=1e-9)
    assert_same_metrics(
        evaluate_masks(y[1], scores=scores[1]), evaluate_masks(y[1:2], scores=scores[1:2])
    )


def test_image_is_sampling_unit():
    y, y_pred = generate_masks(30, 4, np.random.default_rng(0))
    y_pred[7] = (y[7] + 1) % 4
    report = evaluate_masks(
        y, y_pred, ids=[f"img-{k}" for k in range(30)], slices={"half": np.arange(30) < 15}
    )
    upsampled = evaluate_masks(y.repeat(3, axis=1), y_pred.repeat(3, axis=1))
    assert upsampled.intervals["iou_macro"] == pytest.approx(report.intervals["iou_macro"])
    assert (
        report.slices.loc[("half", True), "iou_macro"]
        == evaluate_masks(y[:15], y_pred[:15]).metrics["iou_macro"]
    )
    page = render_report(report)
    assert all(title in page for title in ("mIoU", "mAcc", "Mean Dice", "Pixel accuracy"))
    assert (
        page.split("Images with the lowest mIoU")[1]
        .split('<th scope="row">')[1]
        .startswith("img-7<")
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_large_noncontiguous_mask_matches_bincount(dtype):
    rng = np.random.default_rng(0)
    truth, noise = rng.integers(7, size=(2, 1101, 1003)).astype(dtype)
    predicted = np.where(rng.random(truth.shape) < 0.3, noise, truth).T.copy().T
    report = evaluate(truth, predicted, task="segmentation")
    expected = np.bincount(7 * truth.ravel().astype(int) + predicted.ravel()).reshape(7, 7)
    np.testing.assert_array_equal(report.confusion_matrix, expected)


TRUTH, PREDICTED = generate_masks(5, 4, np.random.default_rng(0))
LAYOUTS = {
    "one-hot, channels first": lambda mask: np.moveaxis(np.eye(4, dtype=np.uint8)[mask], -1, 1),
    "one-hot, channels last": lambda mask: np.eye(4)[mask],
    "a last axis of 1": lambda mask: mask[..., None],
    "a first axis of 1": lambda mask: mask[:, None],
    "grey as RGB": lambda mask: np.stack([mask] * 3, axis=-1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_channel_layouts_match_index_masks(layout):
    y, y_pred, expected = (
        LAYOUTS[layout](TRUTH),
        LAYOUTS[layout](PREDICTED),
        evaluate_masks(TRUTH, PREDICTED),
    )
    assert_same_metrics(evaluate_masks(y, y_pred), expected)
    assert_same_metrics(evaluate_masks(y, PREDICTED), expected)


def test_color_and_incomplete_one_hot_masks_are_rejected():
    colors = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [128, 128, 0]], np.uint8)
    incomplete_one_hot = np.eye(4, dtype=np.uint8)[TRUTH]
    incomplete_one_hot[:, 0] = 0
    for stack in (colors[TRUTH], incomplete_one_hot):
        for y in (stack, np.moveaxis(stack, -1, 1)):
            assert_input_error("have channels", y, y, task="segmentation")
    assert_input_error("have channels", colors[TRUTH[0]], colors[TRUTH[0]], task="segmentation")


def test_channels_last_scores_match_channels_first():
    scores = np.eye(4)[PREDICTED] * 0.6 + 0.1
    assert_same_metrics(
        evaluate_masks(TRUTH, scores=scores),
        evaluate_masks(TRUTH, scores=np.moveaxis(scores, -1, 1)),
    )
    assert_input_error("scores=", TRUTH, scores, task="segmentation")


def test_ignored_foreground_is_reported():
    report = evaluate_masks((TRUTH > 1) * 255, (PREDICTED > 1) * 1, ignore_label=255)
    assert report.findings[0].code == "ignored_class"
    assert f"{np.sum(TRUTH > 1):,} pixels ignored" in render_report(report)


def make_discs(radii, shape=(32, 32)):
    """Return four images, each with a concentric disc or ball in the channel of each radius."""
    distance = np.linalg.norm(np.indices(shape) - shape[-1] // 2, axis=0)
    return np.array([[distance < radius + shift for radius in radii] for shift in range(4)])


@pytest.mark.parametrize(
    "y",
    [
        make_discs([9, 6, 3]),
        make_discs([3, 9]) * np.uint8(255),
        make_discs([12, 10, 8, 6, 4, 2]).astype(np.float32),
        make_discs([3, 6, 1], (16, 16, 16)),
        np.moveaxis(make_discs([12, 10, 8, 6, 4, 2]), 1, -1),
        np.diff(make_discs([2, 3, 4, 5, 6, 7, 8]), axis=1),
    ],
)
def test_region_channels_are_not_read_as_volume(y):
    with pytest.raises(InputError, match="channels"):
        evaluate_masks(y, y)


@pytest.mark.parametrize(
    ("radii", "labels"), [([2, 5, 7, 8, 7, 5, 2], None), ([5] * 6, None), ([9, 6, 3], [0, 1])]
)
def test_binary_volumes_are_accepted(radii, labels):
    y = make_discs(radii)
    assert evaluate_masks(y, y, labels=labels).per_class["support"].sum() == y.size
