import numpy as np
import pytest

from evalreport import evaluate

LABELS = np.arange(240) ** 2 % 7 % 3


@pytest.mark.parametrize(
    ("task", "y", "expected"),
    [
        ("classification", LABELS, "1e022e4c5445bf8e"),
        ("multilabel", LABELS.reshape(80, 3) % 2, "dc5a2e44a1cdce04"),
        ("segmentation", LABELS.reshape(15, 4, 4), "0cd7ac6e368a9368"),
    ],
)
def test_fingerprint_equals_value_in_stored_reports(task, y, expected):
    assert evaluate(y, y[::-1], task=task)._results.fingerprint == expected
