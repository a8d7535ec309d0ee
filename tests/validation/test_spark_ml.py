import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalreport import evaluate
from tests.data_generators import generate_predictions

Y, Y_PRED, SCORES = generate_predictions(200, 2, 0.85)


def write_spark_output(path, classes, label_indices):
    """Write the columns and metadata of a pipeline with `StringIndexer(handleInvalid="keep")`."""
    attributes = {"type": "nominal", "vals": [*map(str, classes), "__unknown"]}
    fields = [
        {"name": name, "metadata": {"ml_attr": attributes}} for name in ("label", "prediction")
    ]
    probabilities = np.column_stack([SCORES * 0.97, np.full(len(Y), 0.03)])
    table = pa.table(
        {
            "label": label_indices * 1.0,
            "prediction": Y_PRED * 1.0,
            "probability": probabilities.tolist(),
        },
        metadata={"org.apache.spark.sql.parquet.row.metadata": json.dumps({"fields": fields})},
    )
    pq.write_table(table, path)


@pytest.mark.parametrize(("classes", "unseen"), [(["no", "yes"], "__unknown"), ([0.0, 1.0], -1)])
def test_unseen_index_is_class_only_if_it_occurs(command, classes, unseen):
    write_spark_output("output.parquet", classes, Y)
    report, expected = command("output.parquet").report, evaluate(Y, Y_PRED, SCORES)
    assert list(report.per_class.index) == classes
    for key in ("f1", "f1_macro", "roc_auc", "log_loss"):
        assert report.metrics[key] == pytest.approx(expected.metrics[key])
    write_spark_output("output.parquet", classes, np.where(np.arange(len(Y)) < 5, 2, Y))
    assert command("output.parquet").report.per_class.loc[unseen, "support"] == 5
