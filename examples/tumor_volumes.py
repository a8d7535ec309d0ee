"""Compare two tumor segmentation models by case, with surface distances in millimeters."""

import mlflow
import numpy as np

from evalreport import evaluate, log_evaluation

rng = np.random.default_rng(0)
spacing = (2.0, 1.0, 1.0)  # Millimeters along each axis.
coordinates = np.indices((24, 48, 48)).T * spacing
distances = np.array(
    [np.linalg.norm(coordinates - c, axis=-1).T for c in rng.uniform(20, 28, (30, 3))]
)
radii = np.where(np.arange(30) % 3, rng.uniform(12, 18, 30), 4)[:, None, None, None]
truth = (distances < radii).astype(np.uint8)
champion = (distances < radii * rng.uniform(0.9, 0.99, radii.shape)).astype(np.uint8)
# The challenger outlines large tumors better, but misses every small one.
challenger = ((distances < radii * 0.99) & (radii > 4)).astype(np.uint8)

options = {
    "task": "segmentation",
    "class_names": ["background", "tumor"],
    "background_label": 0,
    "spacing": spacing,
    "metrics": ["hausdorff_95", "surface_dice/2"],
    "ids": [f"case-{index:02}" for index in range(30)],
}
with mlflow.start_run(run_name="Tumor challenger") as run:
    baseline = evaluate(truth, champion, **options)
    report = log_evaluation(run, truth, challenger, baseline=baseline, **options)

print(report)
print(report.per_image.xs(1, level="class").nlargest(3, "hausdorff_95"))
