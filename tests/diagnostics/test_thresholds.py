import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve

from evalreport import evaluate
from tests.data_generators import generate_predictions

Y, _, SCORES = generate_predictions(1500, 2, rare=0.2)
PROBABILITIES = SCORES[:, 1]
SCORE_FORMATS = {
    "float64": PROBABILITIES,
    "rounded float32": PROBABILITIES.round(2).astype(np.float32),
    "saturated float32": (1 - (1 - PROBABILITIES) ** 6).astype(np.float32),
    "decision": np.log(PROBABILITIES / (1 - PROBABILITIES)),
    "logs": np.log(SCORES),
}


@pytest.mark.parametrize("score_format", SCORE_FORMATS)
def test_operating_point_counts_match_evaluation_at_threshold(score_format):
    points = evaluate(Y, scores=SCORE_FORMATS[score_format])._results.thresholds
    assert len(points.thresholds) > 50 and len(points.index_by_objective) >= 5
    for threshold, tp, fp in zip(points.thresholds.tolist(), points.tp, points.fp, strict=True):
        assert evaluate(Y, scores=SCORE_FORMATS[score_format], threshold=threshold).per_class.loc[
            1, ["tp", "fp"]
        ].tolist() == [tp, fp]


def test_objective_thresholds_match_sklearn():
    points = evaluate(Y, scores=PROBABILITIES)._results.thresholds
    metrics_by_objective = {
        objective: evaluate(Y, scores=PROBABILITIES, threshold=points.thresholds[index]).metrics
        for objective, index in points.index_by_objective.items()
    }
    precision, recall, _ = precision_recall_curve(Y, PROBABILITIES)
    assert metrics_by_objective["Best F1"]["f1"] == pytest.approx(
        np.max(2 * precision * recall / (precision + recall))
    )
    assert metrics_by_objective["90% recall"]["recall"] == recall[recall >= 0.9].min()
    assert metrics_by_objective["90% precision"]["recall"] == recall[precision >= 0.9].max()
    assert (
        np.sum(points.thresholds[points.index_by_objective["Top 5% of rows"]] <= PROBABILITIES)
        == 75
    )
