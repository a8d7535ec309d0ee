"""Segment generated images by their gray level, and log the report."""

import mlflow
import numpy as np
from scipy import ndimage

from evalreport import log_evaluation

rng = np.random.default_rng(0)
terrain = ndimage.gaussian_filter(rng.normal(size=(40, 96, 128)), (0, 9, 9))
truth = np.digitize(terrain / terrain.std(), [-0.8, 0.4, 1.5]).astype(np.uint8)
# Some photographs are hazier than others.
haze = rng.uniform(0.3, 2.0, size=40)
photos = truth + rng.normal(size=truth.shape) * haze[:, None, None]
predicted = ndimage.uniform_filter(photos, (1, 3, 3)).round().clip(0, 3).astype(np.uint8)
truth[:, :4] = 255  # The top edge is not labelled.

with mlflow.start_run(run_name="Land cover") as run:
    report = log_evaluation(
        run,
        truth,
        predicted,
        task="segmentation",
        ignore_label=255,
        class_names=["water", "field", "forest", "rock"],
        ids=[f"tile-{index:02}.png" for index in range(40)],
        slices={"hazy": haze > 1.4},
    )

print(report)
