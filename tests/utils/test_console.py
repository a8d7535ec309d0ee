import contextlib
import io

import numpy as np
import pytest

from evalreport import compare, evaluate
from tests.data_generators import generate_predictions


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "utf-8"])
def test_results_print_in_any_encoding(encoding):
    labels = np.array(["猫", "café"])
    y, y_pred, _ = generate_predictions(200, 2, 0.9)
    baseline = evaluate(labels[y], labels[y_pred])
    report = evaluate(labels[y], labels[np.roll(y_pred, 1)], baseline=baseline)
    leaderboard = compare({"猫": baseline, "shifted": report})
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    with contextlib.redirect_stdout(stream):
        print(report, repr(report), leaderboard, repr(leaderboard))
    output = stream.buffer.getvalue().decode(encoding)
    assert ("−0." if encoding == "utf-8" else "-0.") in output
    assert "猫".encode(encoding, "backslashreplace").decode(encoding) in output
