import numpy as np
import pytest

from evalreport import evaluate
from evalreport.plotting.registry import draw_all_figures
from tests import data_generators


@pytest.mark.parametrize("figure_name", ["roc", "pr"])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0, 1], ["Model"]),
        ([0, 1, 2], ["Class 0", "Class 1", "Class 2"]),
        (["a", "b", "c"], ["a", "b", "c"]),
    ],
)
def test_curve_is_not_named_by_a_bare_number(figure_name, labels, expected):
    y, _, scores = data_generators.generate_predictions(200, len(labels))
    results = evaluate(np.array(labels)[y], scores=scores, labels=labels)._results
    entries = draw_all_figures(results)[figure_name].legend.entries
    assert [entry.name for entry in entries[: len(expected)]] == expected
