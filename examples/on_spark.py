"""Evaluate a Spark ML model on the executors. Requires the `spark` extra and Java 17."""

import os
import sys

import mlflow
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import evalreport.spark

os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false").getOrCreate()

rows = spark.range(50_000).select(
    "id", (F.rand(1) < 0.3).cast("double").alias("label"), (F.col("id") % 3).alias("region")
)
rows = rows.withColumn("signal", F.randn(2) + 2 * F.col("label"))
train, test = (
    VectorAssembler(inputCols=["signal"], outputCol="features")
    .transform(rows)
    .randomSplit([1.0, 1.0], 0)
)
scored = LogisticRegression(maxIter=5).fit(train).transform(test).cache()

report = evalreport.spark.evaluate(scored, slices=["region"], ids="id")
with mlflow.start_run(run_name="On Spark") as run:
    report.log(run)
print(report)
spark.stop()
