"""Tables long enough to be searched and summed in several runs."""

import numpy as np
import pytest
from scipy import special
from scipy.stats import rankdata
from sklearn import metrics

from evalreport import evaluate
from evalreport.aggregation.ranked_rows import RankedRows
from evalreport.metrics.rankings import AveragePrecision, KolmogorovSmirnov, RocAuc
from tests.data_generators import generate_predictions

Y, _, SCORES = generate_predictions(300_000, 2, 0.7)


@pytest.mark.slow
@pytest.mark.parametrize("decimals", [5, 17])
@pytest.mark.parametrize("weighted", [False, True])
def test_areas_match_scikit_learn(decimals, weighted):
    scores = SCORES.round(decimals)
    weights = np.random.default_rng(0).random(len(Y)) if weighted else None
    found = evaluate(Y, scores=scores, sample_weight=weights).metrics
    for key in ("roc_auc", "average_precision"):
        for average in ("macro", "micro"):
            oracle = getattr(metrics, f"{key}_score")
            expected = oracle(np.eye(2)[Y], scores, average=average, sample_weight=weights)
            assert found[f"{key}_{average}"] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("decimals", [5, 17])
def test_variances_match_those_of_the_rows(decimals):
    score = SCORES[:, 1].round(decimals)
    report = evaluate(Y, scores=score)
    ranking = report._source.aggregated.overall.rankings.columns[1]
    ranks, sides = rankdata(score), (Y == 1, Y == 0)
    placements = [(ranks[side] - rankdata(score[side])) / (~side).sum() for side in sides]
    assert ranking.compute_variances(RocAuc()) == pytest.approx(
        [x.var(ddof=1) / len(x) for x in placements], rel=1e-8
    )

    # Average precision's, from what a little more weight on one row does to scikit-learn's.
    influence = RankedRows.from_scores(score, Y == 1, None).compute_gradient(AveragePrecision())
    row = np.argmax(np.where(Y == 0, score, 0))
    nudged = metrics.average_precision_score(
        Y, score, sample_weight=1 + 0.01 * (np.arange(len(Y)) == row)
    )
    change = (nudged - report.metrics["average_precision"]) / 0.01
    assert influence[row] == pytest.approx(change, rel=1e-2)
    assert ranking.compute_variances(AveragePrecision()).sum() == pytest.approx(
        np.square(influence).sum(), rel=1e-4
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_the_variance_of_ks_is_that_of_its_two_rates(sign):
    score = sign * SCORES[:, 1].round(3)
    fpr, tpr, _ = metrics.roc_curve(Y, score)
    widest = np.abs(tpr - fpr).argmax()
    report = evaluate(Y, scores=score)
    ranking = report._source.aggregated.overall.rankings.columns[1]
    expected = [
        rate[widest] * (1 - rate[widest]) / (np.bincount(Y)[k] - 1)
        for rate, k in [(tpr, 1), (fpr, 0)]
    ]
    assert ranking.compute_variances(KolmogorovSmirnov()) == pytest.approx(expected)
    influences = RankedRows.from_scores(score, Y == 1, None).compute_gradient(KolmogorovSmirnov())
    assert np.square(influences).sum() == pytest.approx(sum(expected), rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_operating_points_among_many_steps_match_a_look_at_each(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(30_000) < (0.5, 0.02)[seed % 2]
    scores = special.expit(rng.standard_normal(len(y)) + 2.5 * y)
    weights = rng.exponential(size=len(y)) if seed > 1 else np.ones(len(y))
    order = np.argsort(-scores)
    tp, fp = ((weights * side)[order].cumsum() for side in (y, ~y))
    rates = {"recall": tp / tp[-1], "specificity": 1 - fp / fp[-1], "precision": tp / (tp + fp)}
    expected = {
        f"{aim}_at_{condition}/0.8": rates[aim][rates[condition] >= 0.8 - 1e-13].max()
        for pair in (("recall", "specificity"), ("recall", "precision"))
        for aim, condition in (pair, pair[::-1])
    }
    report = evaluate(y, scores=scores, sample_weight=weights, metrics=list(expected))
    assert {key: report.metrics[key] for key in expected} == pytest.approx(expected)
    assert report.thresholds.loc["Best F1", "f1"] == pytest.approx(
        (2 * tp / (tp + fp + tp[-1])).max()
    )


def test_a_heavy_row_inside_a_stretch_still_widens_an_operating_point(monkeypatch):
    rng = np.random.default_rng(40)
    y = rng.integers(2, size=6000)
    scores = special.expit(rng.normal(size=(2, 6000))[0] + 3 * (y - 0.5))
    weights, key = np.where(rng.random(6000) < 0.01, 100, 1), "recall_at_specificity/0.999"
    found = evaluate(y, scores=scores, sample_weight=weights).intervals[key]
    monkeypatch.setattr("evalreport.aggregation.threshold_table._SEARCH_BLOCK_SIZE", 1)
    assert found == evaluate(y, scores=scores, sample_weight=weights).intervals[key]
