import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from evalreport import evaluate
from tests import data_generators


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("decimals", [2, 4, 12])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_micro_averages_of_many_rows_match_scikit_learn(sign, decimals, is_weighted):
    y, y_pred, scores = data_generators.generate_predictions(30_000, 4, accuracy=0.6)
    scores = sign * scores.round(decimals)
    weights = np.random.default_rng(0).random(len(y)) if is_weighted else None
    options = {"labels": range(4), "score_kind": "decision", "sample_weight": weights}
    found = evaluate(y, y_pred, scores, **options).metrics
    for key, oracle in (("roc_auc", roc_auc_score), ("average_precision", average_precision_score)):
        expected = oracle(np.eye(4)[y], scores, average="micro", sample_weight=weights)
        assert found[f"{key}_micro"] == pytest.approx(expected, abs=1e-11)
