"""The size of the paired tests of per-image metrics, when either model misses some objects."""

import numpy as np
import pytest

from evalreport.comparison.paired import PairedComparison
from evalreport.schema.batch import take_rows
from evalreport.variance.sample import Sample
from tests.tasks.segmentation.scenes import evaluate_masks, generate_objects

IMAGE_COUNT, POPULATION_SIZE, TRIAL_COUNT = 30, 120, 300


@pytest.mark.parametrize("miss_rate", [0.03, 0.2])
def test_equal_models_differ_significantly_in_at_most_six_percent(miss_rate):
    rng = np.random.default_rng(0)
    pairs = [generate_objects(POPULATION_SIZE, seed, class_count=2) for seed in (0, 1)]
    y, y_pred = np.concatenate(pairs, axis=1)
    y_pred[rng.random(len(y)) < miss_rate] = 0
    report = evaluate_masks(y, y_pred, metrics="hausdorff_95", background_label=0)
    schema, metric_set = report._schema, report._source.request.metric_set
    p_values = []
    for _ in range(TRIAL_COUNT):
        # Either model's prediction is the candidate's with equal probability.
        rows = rng.choice(len(y), IMAGE_COUNT)
        records = [take_rows(report._record, r) for r in (rows, (rows + POPULATION_SIZE) % len(y))]
        samples = [Sample.from_record(record, schema) for record in records]
        paired = PairedComparison(records[0], samples[0], records[1], schema)
        for key in "image_dice", "hausdorff_95":
            column = metric_set.columns[key]
            differences = np.subtract(*(column.compute_means(sample).means for sample in samples))
            p_values += [
                paired.compare_class_metric(column, differences).tests.p_value[1],
                paired.compare_metric(metric_set.metrics[key], differences[1]).p_value,
            ]
    assert np.isfinite(p_values).all()
    rates = (np.reshape(p_values, (TRIAL_COUNT, -1)) < 0.05).mean(axis=0)
    assert rates.max() <= 0.06
