"""Generated masks with compact objects, for the tests of per-image and surface metrics."""

import numpy as np

from evalreport import evaluate

SURFACE_KEYS = ["hausdorff_95", "average_surface_distance", "surface_dice/2"]


def evaluate_masks(y, y_pred=None, **options):
    return evaluate(y, y_pred, task="segmentation", **options)


def draw_ball(shape, center, radius):
    coordinates = np.ogrid[tuple(map(slice, shape))]
    return sum((axis - value) ** 2 for axis, value in zip(coordinates, center, strict=True)) <= (
        radius**2
    )


def generate_objects(image_count, seed=0, shape=(20, 24), class_count=3, shift=1.0):
    """Return masks with a ball of each foreground class, and predictions that displace it."""
    scene_rng, model_rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    y, y_pred = np.zeros((2, image_count, *shape), dtype=np.uint8)
    for index in range(image_count):
        for label in range(1, class_count):
            center = scene_rng.uniform(0.25, 0.75, len(shape)) * shape
            radius = scene_rng.uniform(3, 5)
            y[index][draw_ball(shape, center, radius)] = label
            center += model_rng.normal(0, shift, len(shape))
            y_pred[index][draw_ball(shape, center, radius)] = label
    return y, y_pred


def generate_tumors():
    """Return 30 volumes, a model that misses the 10 small tumors, and one that finds all."""
    shape, rng = (24, 32, 32), np.random.default_rng(0)
    y, missing, finding = np.zeros((3, 30, *shape), dtype=np.uint8)
    for index in range(30):
        center, is_small = rng.uniform(11, 13, 3), index % 3 == 0
        radius = 2 if is_small else rng.uniform(8, 10)
        y[index] = draw_ball(shape, center, radius)
        missing[index] = 0 if is_small else draw_ball(shape, center, radius * 0.99)
        finding[index] = draw_ball(shape, center, radius * 0.95)
    return y, missing, finding
