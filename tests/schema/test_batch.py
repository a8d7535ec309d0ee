import numpy as np
import pytest
from scipy import sparse

from evalreport.schema.batch import (
    Batch,
    ClassPairs,
    LabelSets,
    MaskCounts,
    concatenate_batches,
    take_rows,
)

MATRIX = np.array([[3, 0], [0, 0], [1, 2], [2, 1]])


@pytest.mark.parametrize("outcomes_type", [LabelSets, MaskCounts])
def test_sparse_outcomes_are_selected_and_concatenated_by_row(outcomes_type):
    batch = Batch(outcomes_type(sparse.csr_array(MATRIX)))
    merged = concatenate_batches([take_rows(batch, np.array([3, 1])), take_rows(batch, slice(1))])
    assert type(merged.outcomes) is outcomes_type
    assert merged.outcomes.table.toarray().tolist() == [[2, 1], [0, 0], [3, 0]]
    assert (len(merged), merged.outcomes.stored_value_count) == (3, 3)
    with pytest.raises(TypeError, match=outcomes_type.__name__):
        _ = batch.class_pairs


def test_class_pairs_are_selected_and_concatenated_by_row():
    batch = Batch(ClassPairs(MATRIX[:, 0], MATRIX[:, 1]))
    merged = concatenate_batches([take_rows(batch, np.array([3, 1])), take_rows(batch, slice(1))])
    assert merged.class_pairs.truth.tolist() == [2, 0, 3]
    assert merged.class_pairs.predicted.tolist() == [1, 0, 0]
    assert (len(merged), merged.outcomes.stored_value_count) == (3, 3)
