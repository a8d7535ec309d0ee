from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from evalreport import evaluate
from tests.data_generators import generate_predictions
from tests.support import assert_same_metrics

Y, Y_PRED, SCORES = generate_predictions(400, 3)
FRAME = pd.DataFrame({"label": Y, "prediction": Y_PRED, "zip": ["01067", "10115"] * 200})


def test_every_parquet_file_in_directory_is_read(command):
    for file_index, name in enumerate(["a.parquet", "b.pq", "deep/er/c.parquet", "000000_0"]):
        Path("t", name).parent.mkdir(parents=True, exist_ok=True)
        FRAME[file_index::4].to_parquet(Path("t", name))
    for ignored_name in ("._a.parquet", "_SUCCESS", "README.txt"):
        Path("t", ignored_name).write_text("not data")
    assert_same_metrics(command("t").report, evaluate(Y, Y_PRED))
    Path("t/b.pq").write_bytes(b"")
    assert "cannot be read" in command("t", status=2).output


@pytest.mark.parametrize("columns", [["zip"], ["label", "zip"]])
def test_partition_columns_are_read_from_paths(command, columns):
    FRAME.to_parquet("t", partition_cols=columns)
    report = command("t", "--slice", "zip").report
    assert_same_metrics(report, evaluate(Y, Y_PRED))
    assert report.slices.loc["zip", "support"].to_dict() == {"01067": 200, "10115": 200}


def test_dense_and_sparse_spark_vectors_are_scores(command):
    scores = np.where(np.arange(400)[:, None] % 7 == 0, np.eye(3)[Y_PRED], SCORES)
    vectors = [
        {"type": 1, "size": None, "indices": None, "values": row.tolist()}
        if row.all()
        else {"type": 0, "size": 3, "indices": [int(row.argmax())], "values": [1.0]}
        for row in scores
    ]
    pyarrow.parquet.write_table(pa.table({"label": Y * 1.0, "PROBABILITY": vectors}), "p.parquet")
    assert_same_metrics(command("p.parquet").report, evaluate(Y, scores=scores))


def test_partition_values_are_unescaped_and_may_be_null(command):
    FRAME.assign(zip=["a b/c=%", None] * 200).to_parquet("t", partition_cols=["zip"])
    report = command("t", "--slice", "zip").report
    assert_same_metrics(report, evaluate(Y, Y_PRED))
    assert report.slices.loc[("zip", "a b/c=%"), "support"] == 200


@pytest.mark.latest
@pytest.mark.parametrize("method", ["write_ipc", "write_ipc_stream", "write_parquet"])
def test_polars_categoricals_and_string_views_are_decoded(command, method):
    names = np.array(["ash", "elm", "fir"])
    frame = pl.DataFrame(
        {"label": names[Y], "prediction": names[Y_PRED], "zip": list(FRAME["zip"])}
    )
    frame = frame.with_columns(
        pl.col("label").cast(pl.Categorical), pl.col("zip").cast(pl.Enum(["01067", "10115"]))
    )
    getattr(frame, method)("p.arrow")
    report = command("p.arrow", "--slice", "zip").report
    assert_same_metrics(report, evaluate(names[Y], names[Y_PRED]))
    assert report.slices.loc["zip", "support"].to_dict() == {"01067": 200, "10115": 200}


def test_all_batches_of_arrow_stream_are_read(command):
    table = pa.table(FRAME)
    with pa.ipc.new_stream("p.arrows", table.schema) as writer:
        writer.write_table(table, 150)
    assert_same_metrics(command("p.arrows").report, evaluate(Y, Y_PRED))
