"""Speed, interval coverage and false verdicts of the per-image segmentation metrics.

Run `python -m benchmarks.segmentation speed`, `coverage [TRIALS]` or `verdicts [TRIALS]`.
"""

import sys
import time
from dataclasses import replace

import numpy as np
from scipy import ndimage

from evalreport import Metric, evaluate
from evalreport.api.builder import evaluate_batch
from evalreport.metrics.values import compute_metrics
from evalreport.schema.batch import concatenate_batches, take_rows
from evalreport.stats.sampling_design import NoInterval
from evalreport.tasks.segmentation.surface_distances import compute_surface_distances
from evalreport.uncertainty.intervals import IntervalCalculator
from evalreport.validation.prepare import InputPlan
from evalreport.variance.sample import Sample
from tests.tasks.segmentation.scenes import SURFACE_KEYS, draw_ball, generate_objects

VOLUME_SHAPE = (155, 240, 240)
POPULATION_SIZE = 1500
MISS_RATES = (0, 0.03, 0.2)
IMAGE_COUNTS = (10, 30, 100)
AREA_ERROR = Metric(
    "area_error",
    lambda y, y_pred: abs(np.count_nonzero(y) - np.count_nonzero(y_pred)),
    higher_is_better=False,
    needs="masks",
)
BUILT_IN_KEYS = ["image_dice", "image_iou", *SURFACE_KEYS]
KEYS = [*BUILT_IN_KEYS, *(f"{key}_by_class/2" for key in BUILT_IN_KEYS), AREA_ERROR.key]


def generate_volume_pair(has_outlier):
    """Return an irregular tumor and its prediction, optionally with a distant false positive."""
    rng = np.random.default_rng(0)
    box = tuple(slice(size // 2 - 45, size // 2 + 45) for size in VOLUME_SHAPE)
    radii = np.linalg.norm(np.indices((90, 90, 90)) - 45, axis=0)
    noise = ndimage.gaussian_filter(rng.normal(size=(2, 90, 90, 90)), (0, 4, 4, 4))
    noise /= noise.std()
    y, y_pred = np.zeros((2, *VOLUME_SHAPE), dtype=bool)
    y[box], y_pred[box] = radii + 3 * noise[0] < 30, radii + 3 * noise[0] + 2 * noise[1] < 30
    if has_outlier:
        y_pred |= draw_ball(VOLUME_SHAPE, (30, 50, 60), 4)
    return y, y_pred


def compare_speed(has_outlier):
    """Print the median CPU seconds of each tool's 95% Hausdorff distance on one volume."""
    import surface_distance
    from medpy.metric import binary

    y, y_pred = generate_volume_pair(has_outlier)
    options = {"task": "segmentation", "metrics": "hausdorff_95"}
    calls = {
        "MedPy": lambda: binary.hd95(y_pred, y),
        "evaluate": lambda: evaluate([y], [y_pred], **options).metrics["hausdorff_95"],
        "evaluate with background_label": lambda: evaluate(
            [y], [y_pred], background_label=False, **options
        ).metrics["hausdorff_95"],
        "surface-distance": lambda: surface_distance.compute_robust_hausdorff(
            surface_distance.compute_surface_distances(y, y_pred, (1, 1, 1)), 95
        ),
        "distances alone": lambda: compute_surface_distances(
            y, y_pred, np.ones(3)
        ).compute_hausdorff_95(),
    }
    for name, call in calls.items():
        times = []
        while sum(times) < 1:
            start, value = time.process_time(), call()
            times.append(time.process_time() - start)
        seconds = np.median(times)
        print(f"outlier={has_outlier}  {name:32} {seconds:7.3f} s  value {value:.2f}")


def evaluate_population(miss_rate, seed=0):
    """Return the report of a model that misses each object with probability `miss_rate`."""
    y, y_pred = generate_objects(POPULATION_SIZE, seed, shape=(32, 32))
    is_absent = np.random.default_rng(0).random(POPULATION_SIZE) < 0.5
    is_missed = np.random.default_rng([1, seed]).random((3, POPULATION_SIZE)) < miss_rate
    for masks in y, y_pred:
        masks[is_absent[:, None, None] & (masks == 2)] = 0
    for label in 1, 2:
        y_pred[is_missed[label, :, None, None] & (y_pred == label)] = 0
    metrics = [*SURFACE_KEYS, AREA_ERROR]
    return evaluate(y, y_pred, task="segmentation", background_label=0, metrics=metrics)


def simulate_coverage(trial_count=400):
    """Print how often each interval holds the population's value, for resampled test sets."""
    rng = np.random.default_rng(0)
    print("miss rate, images:", *KEYS)
    for miss_rate in MISS_RATES:
        population = evaluate_population(miss_rate)
        metric_set, schema = population._source.request.metric_set, population._schema
        expected = population.metrics
        for image_count in IMAGE_COUNTS:
            is_covered = {key: [] for key in KEYS}
            for _ in range(trial_count):
                record = take_rows(population._record, rng.choice(POPULATION_SIZE, image_count))
                sample = Sample.from_record(record, schema)
                values = compute_metrics(sample.state, schema, metric_set)
                calculator = IntervalCalculator(sample, values, metric_set)
                for key in KEYS:
                    try:
                        low, high = calculator.compute_interval(key)
                    except NoInterval:
                        continue
                    is_covered[key].append(low <= expected[key] <= high)
            print(miss_rate, image_count, *(f"{np.mean(is_covered[key]):.3f}" for key in KEYS))


def simulate_verdicts(trial_count=200):
    """Print how often two equally good models get a verdict, overall and for each key."""
    rng = np.random.default_rng(0)
    print("miss rate, images: verdict", *KEYS)
    for miss_rate in MISS_RATES:
        first, second = (evaluate_population(miss_rate, seed) for seed in (0, 1))
        records = concatenate_batches([first._record, second._record])
        plan, request = InputPlan(first._schema), first._source.request
        for image_count in IMAGE_COUNTS[1:]:
            is_false = []
            for _ in range(trial_count):
                # Swapping the models at random in each image makes them exactly equal.
                rows = rng.choice(2 * POPULATION_SIZE, image_count)
                other_rows = (rows + POPULATION_SIZE) % (2 * POPULATION_SIZE)
                baseline = evaluate_batch(plan, take_rows(records, other_rows), request)
                report = evaluate_batch(
                    plan, take_rows(records, rows), replace(request, baseline=baseline._evaluation)
                )
                verdicts = [report.verdict, *report.comparison.loc[KEYS, "verdict"]]
                is_false.append(np.isin(verdicts, ["better", "worse", "mixed"]))
            print(miss_rate, image_count, *(f"{rate:.3f}" for rate in np.mean(is_false, axis=0)))


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    if command == "speed":
        compare_speed(has_outlier=False)
        compare_speed(has_outlier=True)
    else:
        {"coverage": simulate_coverage, "verdicts": simulate_verdicts}[command](
            *map(int, arguments)
        )
