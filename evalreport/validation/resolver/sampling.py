"""Extract the sample and the labels that score formats are tested against."""

import numpy as np

from evalreport.schema.input_schema import InputSchema
from evalreport.utils.types import Label
from evalreport.validation.raw_rows import RawRows
from evalreport.validation.resolver.selection import (
    ScoreSample,
)

# The sample has about _SAMPLE_SCORES scores, but at least MIN_SAMPLE_ROWS rows.
_SAMPLE_SCORES = 100_000
MIN_SAMPLE_ROWS = 500


def sample_rows(
    raw_rows: RawRows, schema: InputSchema, *, all_rows: bool = False
) -> ScoreSample | None:
    """Return evenly spaced rows that have a valid prediction, or None if there are none.

    `all_rows` disables the subsampling. Without `y_pred`, every row is eligible.
    """
    assert raw_rows.scores is not None
    sample_size = max(_SAMPLE_SCORES // raw_rows.scores.shape[1], MIN_SAMPLE_ROWS)
    # An odd stride samples both classes of data that alternates between them.
    stride = max(len(raw_rows.scores) // sample_size, 1) | 1
    sampled = raw_rows if all_rows or stride == 1 else raw_rows.take(slice(None, None, stride))
    if sampled.predicted is not None and not schema.class_index_by_label.keys() >= set(
        sampled.predicted.values
    ):
        sampled = sampled.take(np.flatnonzero(sampled.predicted.find_rows(schema.labels)))
    if not len(sampled.truth):
        return None
    assert sampled.scores is not None
    predicted_codes = (
        None
        if sampled.predicted is None
        else sampled.predicted.recode(schema.class_index_by_label, schema.n_classes)
    )
    true_codes = sampled.truth.recode(schema.class_index_by_label, schema.n_classes)
    return ScoreSample(list(schema.labels), true_codes, predicted_codes, sampled.scores)


def list_observed_labels(raw_rows: RawRows, schema: InputSchema) -> list[Label]:
    """Return the classes that occur in `y` or `y_pred`.

    This excludes the class 0 that is implied when only 1 occurs, as the classes may be 1 and 2.
    """
    values = {*raw_rows.truth.values, *(raw_rows.predicted.values if raw_rows.predicted else ())}
    return [label for label in schema.labels if label in values]
