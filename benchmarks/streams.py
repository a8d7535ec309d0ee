"""Time long streams, masks against `np.bincount`, and Spark against its own evaluators."""

import json
import os
import pickle
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measure import in_process, measure, read_memory_megabytes
from evalreport import Accumulator
from tests.data_generators import generate_predictions


def generate_street_masks(count, rng, speckled):
    """Yield true and predicted 1024 × 2048 masks of 19 classes and an ignored label.

    A tenth of the pixels are replaced at random: in 16 × 16 patches, as a network's errors are, or
    independently if `speckled`, which is the worst case.
    """
    patch_size = 1 if speckled else 16
    for _ in range(count):
        regions = np.where(rng.random((16, 32)) < 0.05, 255, rng.integers(19, size=(16, 32)))
        truth, shape = (
            upsample_image(regions.astype(np.uint8), 64),
            (1024 // patch_size, 2048 // patch_size),
        )
        predicted = upsample_image(rng.integers(19, size=shape, dtype=np.uint8), patch_size)
        is_error = upsample_image(rng.random(shape) < 0.1, patch_size) | (truth == 255)
        yield truth, np.where(is_error, predicted, np.roll(truth, 5) % 19)


def upsample_image(image, factor):
    return image.repeat(factor, axis=0).repeat(factor, axis=1)


def time_mask_stream(image_count, use_bincount=False, speckled=False):
    """Return the seconds to evaluate `image_count` masks, or to count them with `np.bincount`."""
    pairs = list(generate_street_masks(10, np.random.default_rng(0), speckled))
    options = {"labels": range(19), "task": "segmentation", "ignore_label": 255}
    Accumulator(**options).update(*pairs[0])  # Excludes the imports from the timing.
    accumulator, counts = Accumulator(**options), 0
    start = time.perf_counter()
    for index in range(image_count):
        truth, predicted = pairs[index % len(pairs)]
        if use_bincount:
            is_labeled = truth != 255
            counts += np.bincount(
                19 * truth[is_labeled].astype(int) + predicted[is_labeled], minlength=361
            )
        else:
            accumulator.update(truth, predicted)
    if not use_bincount:
        dict(accumulator.report().metrics)
    return time.perf_counter() - start


def time_row_stream(batches, rows, classes):
    """Return the seconds in `Accumulator` for `batches` batches of `rows` rows."""
    accumulator, seconds = Accumulator(labels=range(classes)), 0
    for seed in range(batches):
        y, _, scores = generate_predictions(rows, classes, seed=seed)
        scores = scores[:, 1] if classes == 2 else scores.astype(np.float32)
        start = time.perf_counter()
        accumulator.update(y, scores=scores)
        seconds += time.perf_counter() - start
    start = time.perf_counter()
    dict(accumulator.report().metrics)
    return seconds + time.perf_counter() - start


def create_spark_session():
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    os.environ["PYTHONPATH"] = str(Path(__file__).parent.parent)
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(
        "spark.ui.enabled", "false"
    )
    return builder.config("spark.sql.execution.arrow.pyspark.enabled", "true").getOrCreate()


def measure_many_partitions(partitions, rows=1000, classes=100):
    """Return the time and collected state sizes, under Spark's default result size limit."""
    import pyarrow as pa

    import evalreport.spark

    def predict(batches):
        for seed in (seed for batch in batches for seed in batch["id"].to_pylist()):
            y, y_pred, scores = generate_predictions(rows, classes, seed=seed)
            lists = pa.ListArray.from_arrays(np.arange(rows + 1) * classes, scores.ravel())
            yield pa.record_batch([y, y_pred, lists], ["label", "prediction", "probability"])

    session, collected_megabytes, collect = (
        create_spark_session(),
        [],
        evalreport.spark._collect_states,
    )

    def collect_and_record_size(states):
        collected_states = list(collect(states))
        collected_megabytes.append(round(len(pickle.dumps(collected_states)) / 2**20))
        return collected_states

    evalreport.spark._collect_states = collect_and_record_size
    schema = "label long, prediction long, probability array<double>"
    frame = session.range(partitions, numPartitions=partitions).mapInArrow(predict, schema)
    start = time.perf_counter()
    report = evalreport.spark.evaluate(frame)
    seconds = round(time.perf_counter() - start)
    session.stop()
    return {
        "seconds": seconds,
        "rows": report.per_class["support"].sum().item(),
        "accuracy": report.metrics["accuracy"],
        "MB collected by each pass": collected_megabytes,
    }


def compare_with_spark_evaluators(rows):
    """Return the seconds of evalreport and of Spark ML's evaluators on `rows` binary rows."""
    import pandas as pd
    from pyspark.ml.evaluation import (
        BinaryClassificationEvaluator,
        MulticlassClassificationEvaluator,
    )
    from pyspark.ml.feature import VectorAssembler

    import evalreport.spark

    session = create_spark_session()
    y, y_pred, scores = generate_predictions(rows, 2)
    table = pd.DataFrame(
        {"label": y * 1.0, "prediction": y_pred * 1.0, "p0": scores[:, 0], "p1": scores[:, 1]}
    )
    frame = VectorAssembler(inputCols=["p0", "p1"], outputCol="probability").transform(
        session.createDataFrame(table)
    )
    frame = frame.drop("p0", "p1").repartition(4).cache()
    frame.count()

    def run_spark_evaluators(frame):
        for name in ("areaUnderROC", "areaUnderPR"):
            BinaryClassificationEvaluator(rawPredictionCol="probability", metricName=name).evaluate(
                frame
            )
        for name in ("accuracy", "f1", "logLoss"):
            MulticlassClassificationEvaluator(metricName=name).evaluate(frame)

    def run_evalreport(frame):
        return dict(evalreport.spark.evaluate(frame).metrics)

    results = {}
    for call in (run_evalreport, run_spark_evaluators):
        call(frame.sample(0.01, seed=0))
        results[f"{call.__name__}, seconds"] = round(
            measure(lambda call=call: call(frame), time_budget=15, max_calls=3)["seconds"], 1
        )
    session.stop()
    partition = Accumulator(labels=[0, 1])
    partition.update(y, y_pred, scores)
    return results | {"state of a partition, MB": round(len(pickle.dumps(partition)) / 2**20, 1)}


CASES = {
    "50 masks": partial(time_mask_stream, 50),
    "500 masks": partial(time_mask_stream, 500),
    "500 masks, np.bincount": partial(time_mask_stream, 500, use_bincount=True),
    "500 speckled masks": partial(time_mask_stream, 500, speckled=True),
    "500 speckled masks, np.bincount": partial(
        time_mask_stream, 500, use_bincount=True, speckled=True
    ),
    "10M binary rows": partial(time_row_stream, 20, 500_000, 2),
    "100M binary rows": partial(time_row_stream, 200, 500_000, 2),
    "50,000 rows of 1,000 classes": partial(time_row_stream, 50, 1000, 1000),
    "Spark, 3M rows": partial(compare_with_spark_evaluators, 3_000_000),
    "Spark, 1,000 partitions": partial(measure_many_partitions, 1000),
}


def main():
    for case in CASES:
        print(case, in_process("benchmarks.streams", case), flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        result = CASES[sys.argv[1]]()
        print(
            json.dumps(
                result
                if isinstance(result, dict)
                else {
                    "seconds": round(result, 2),
                    "peak MB of the process": round(read_memory_megabytes("VmHWM")),
                }
            )
        )
    else:
        main()
