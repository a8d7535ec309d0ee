import datetime
import os
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from evalreport import InputError, evaluate
from evalreport.utils import limits
from tests.data_generators import generate_predictions
from tests.support import assert_same_metrics, import_or_skip, render_report, skip_unless


@pytest.fixture(scope="module")
def spark():
    skip_unless(shutil.which("java"), "Java is not on PATH")
    sql = import_or_skip("pyspark.sql")
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = sql.SparkSession.builder.master("local-cluster[2,1,1024]").config(
        "spark.ui.enabled", "false"
    )
    session = (
        builder.config("spark.driver.host", "127.0.0.1")
        .config("spark.sql.execution.arrow.pyspark.enabled", "true")
        .getOrCreate()
    )
    yield session
    session.stop()


@pytest.fixture(scope="module")
def scored(spark):
    """The output of a Spark ML model's transform, and its rows and scores collected locally."""
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import VectorAssembler

    y, _, scores = generate_predictions(3000, 3, 0.7)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "label": y * 1.0,
            "a": scores[:, 0],
            "b": scores[:, 1],
            "w": rng.integers(1, 4, 3000),
            "id": range(3000),
        }
    )
    rows["the.site"], rows["age"] = rng.choice(["x", "y", "z"], 3000), rng.normal(40, 9, 3000)
    frame = VectorAssembler(inputCols=["a", "b"], outputCol="features").transform(
        spark.createDataFrame(rows).repartition(4)
    )
    frame = LogisticRegression(maxIter=5).fit(frame).transform(frame).cache()
    local = pd.DataFrame(frame.collect(), columns=frame.columns)
    return frame, local, np.array([vector.toArray() for vector in local["probability"]])


def test_two_executors_match_local_evaluation(spark, scored):
    from evalreport.spark import evaluate as evaluate_on_spark

    frame, local, scores = scored
    actual = evaluate_on_spark(frame, sample_weight="w", ids="id", slices=["the.site", "age"])
    expected = evaluate(
        local["label"],
        local["prediction"],
        scores,
        sample_weight=local["w"],
        ids=local["id"],
        slices=local[["the.site", "age"]],
    )
    assert spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() == 3  # With the driver.
    assert_same_metrics(actual, expected)
    pd.testing.assert_frame_equal(actual.slices, expected.slices)
    pages = [
        re.sub(r"<dt>True labels.*?</dd>", "", render_report(report), flags=re.DOTALL)
        for report in (actual, expected)
    ]
    assert pages[0] == pages[1]


def test_binned_states_merged_on_the_cluster_match_local_evaluation(scored, monkeypatch):
    import evalreport.spark

    frame, local, scores = scored
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 10)
    monkeypatch.setattr(evalreport.spark, "_MAX_INTERMEDIATE_STATES", 3)
    monkeypatch.setattr(evalreport.spark, "_MAX_COLLECTED_STATES", 2)
    actual = evalreport.spark.evaluate(frame, scores="rawPrediction", score_kind="logit")
    assert "streamed into bins" in render_report(actual)
    assert_same_metrics(actual, evaluate(local["label"], local["prediction"], scores), 1e-6)


def test_merged_fingerprint_decides_baseline_gate(scored, monkeypatch):
    from evalreport.spark import evaluate as evaluate_on_spark

    frame, local, scores = scored
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 10)
    baseline = evaluate(
        local["label"], local["prediction"], scores, ids=local["id"], sample_weight=local["w"]
    )
    options = {"ids": "id", "sample_weight": "w", "baseline": baseline}
    assert evaluate_on_spark(frame, **options).passed
    shifted = frame.withColumn("id", frame["id"] + 1)
    assert "different ids" in evaluate_on_spark(shifted, **options).gates["reason"].item()
    assert evaluate_on_spark(shifted, **options, require_same_test_set=False).passed


def test_bad_input_is_an_input_error(scored):
    from evalreport.spark import evaluate as evaluate_on_spark

    frame = scored[0]
    with pytest.raises(InputError, match="no column 'truth'"):
        evaluate_on_spark(frame, label="truth")
    with pytest.raises(InputError, match="missing label"):
        evaluate_on_spark(frame.replace(2.0, None, "label"))


@pytest.mark.parametrize("classes", [[0.0, 1.0], ["bad", "good"]])
def test_string_indexer_labels_are_decoded(spark, command, tmp_path, classes):
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import StringIndexer, VectorAssembler

    from evalreport.spark import evaluate as evaluate_on_spark

    y, _, scores = generate_predictions(400, 2, 0.95, rare=0.7)  # The majority class gets index 0.
    rows = pd.DataFrame(
        {"label": np.array(classes)[y], "x": scores[:, 1], "flag": [0.0, 1.0] * 200}
    )
    stages = [
        StringIndexer(inputCol="flag", outputCol="indexedFlag"),
        StringIndexer(inputCol="label", outputCol="indexedLabel"),
        VectorAssembler(inputCols=["x"], outputCol="features"),
        LogisticRegression(labelCol="indexedLabel", probabilityCol="PROBABILITY", maxIter=5),
    ]
    frame = spark.createDataFrame(rows)
    frame = Pipeline(stages=stages).fit(frame).transform(frame).cache()
    local = pd.DataFrame(frame.collect(), columns=frame.columns)
    positive_scores = np.array([vector[0] for vector in local["PROBABILITY"]])
    expected = evaluate(
        local["label"], scores=np.column_stack([1 - positive_scores, positive_scores])
    )
    frame.write.parquet(str(tmp_path / "out"))
    for report in (
        evaluate_on_spark(frame),
        evaluate_on_spark(frame, label="indexedLabel"),
        command("out").report,
    ):
        assert set(report.per_class.index) == set(classes)
        for key in ("accuracy", "roc_auc", "log_loss"):
            assert report.metrics[key] == pytest.approx(expected.metrics[key])


def test_slices_preserve_nulls_dates_and_int64_values(spark):
    from pyspark.ml.linalg import Vectors

    from evalreport.spark import evaluate as evaluate_on_spark

    users, vector = [2**62 + 1, 2**62 + 2, None, 5, 5, None], Vectors.dense(0.2, 0.8)
    rows = [
        (k % 2, 1, user, datetime.date(2026, 1 + k // 3, 1 + k), vector if k else None)
        for k, user in enumerate(users)
    ]
    frame = spark.createDataFrame(
        spark.sparkContext.parallelize(rows, 6),
        ["label", "prediction", "user", "day", "v"],
        samplingRatio=1,
    )
    support = evaluate_on_spark(frame, slices=["user", "day"]).slices["support"]
    assert support["user"].to_dict() == {5: 2, 2**62 + 1: 1, 2**62 + 2: 1, "(missing)": 2}
    assert support["day"].to_dict() == {"2026-01": 3, "2026-02": 3}
    with pytest.raises(InputError, match="scores is missing"):
        evaluate_on_spark(frame, scores="v")


def test_groups_and_costs_match_local_evaluation(scored):
    from evalreport.spark import evaluate as evaluate_on_spark

    frame, local, scores = scored
    options = {"costs": [[0, 1, 4], [1, 0, 1], [4, 1, 0]], "labels": [0.0, 1.0, 2.0]}
    actual = evaluate_on_spark(frame.withColumn("g", frame["id"] % 50), groups="g", **options)
    expected = evaluate(
        local["label"], local["prediction"], scores, groups=local["id"] % 50, **options
    )
    for key in ("accuracy", "cost"):
        assert actual.intervals[key] == pytest.approx(expected.intervals[key])


@pytest.mark.parametrize("id_count", [50, 3000])
def test_repeated_ids_are_groups_in_reduced_states(scored, monkeypatch, id_count):
    from evalreport.spark import evaluate as evaluate_on_spark

    frame, local, scores = scored
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 10)
    actual = evaluate_on_spark(
        frame.withColumn("user", frame["id"] % id_count).coalesce(2), ids="user"
    )
    expected = evaluate(local["label"], local["prediction"], scores, ids=local["id"] % id_count)
    assert actual._results.groups == expected._results.groups
    assert actual.intervals["accuracy"] == pytest.approx(expected.intervals["accuracy"])


@pytest.mark.parametrize("exact_limit", [100, 10_000])
def test_regression_equals_one_call(spark, exact_limit, monkeypatch):
    from evalreport import spark as spark_evaluation

    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", exact_limit)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"label": rng.normal(size=2000), "site": ["a", "b"] * 1000})
    rows["prediction"] = rows["label"] + rng.normal(size=2000)
    frame = spark.createDataFrame(rows).repartition(3)
    actual = spark_evaluation.evaluate(frame, task="regression", slices="site")
    expected = evaluate(rows["label"], rows["prediction"], task="regression", slices=rows[["site"]])
    assert_same_metrics(actual, expected, 1e-3 if exact_limit == 100 else 1e-9)
    assert actual.slices["rmse"].tolist() == pytest.approx(expected.slices["rmse"].tolist())
    assert actual.intervals["r2"] == pytest.approx(expected.intervals["r2"])


def test_sensitive_features_match_local_evaluation(spark):
    from evalreport.spark import evaluate as evaluate_on_spark

    y, y_pred, _ = generate_predictions(400, 2, 0.7)
    rows = pd.DataFrame(
        {"label": y, "prediction": y_pred, "sex": ["F", "M"] * 200, "age": np.arange(400) / 5}
    )
    actual = evaluate_on_spark(spark.createDataFrame(rows), sensitive_features=["sex", "age"])
    expected = evaluate(y, y_pred, sensitive_features=rows[["sex", "age"]])
    assert_same_metrics(actual, expected)
    key = "equalized_odds_difference/age"
    assert actual.intervals[key] == pytest.approx(expected.intervals[key])
