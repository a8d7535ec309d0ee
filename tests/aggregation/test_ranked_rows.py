import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.metrics import roc_auc_score

from evalreport import evaluate
from evalreport.aggregation.ranked_rows import RankedRows
from evalreport.aggregation.rows import RowData
from evalreport.metrics.rankings import AveragePrecision, RocAuc
from tests import data_generators


@pytest.mark.parametrize("statistic", [RocAuc(), AveragePrecision()])
def test_gradient_matches_finite_differences(statistic):
    rng = np.random.default_rng(0)
    positive, weights = rng.random(80) < 0.4, rng.uniform(1, 2, 80)
    scores = np.round(rng.standard_normal(80) + positive, 1)
    rows = RankedRows.from_scores(scores, positive, weights)
    perturbed = [
        statistic.compute_value(
            RankedRows.from_scores(scores, positive, weights * (1 - 1e-6 * one)).table
        )
        for one in np.eye(80)
    ]
    slopes = (np.array(perturbed) - statistic.compute_value(rows.table)) * 1e6
    assert -weights * rows.compute_gradient(statistic) == pytest.approx(slopes, abs=1e-6)


def test_macro_auc_is_paired_where_the_baseline_named_it():
    rng = np.random.default_rng(0)
    y, noise = rng.integers(4, size=600), rng.standard_normal((600, 4))
    baseline_scores, candidate_scores = (
        data_generators.generate_scores(y, 4, 0.7, rng, noise) for _ in range(2)
    )
    baseline = evaluate(y, scores=baseline_scores, primary_metric="roc_auc_macro")
    change = evaluate(y, scores=candidate_scores, baseline=baseline).comparison.loc["roc_auc_macro"]

    def compute_auc_difference(rows):
        return np.subtract(
            *(
                roc_auc_score(y[rows], x[rows], multi_class="ovr")
                for x in (candidate_scores, baseline_scores)
            )
        )

    error = np.std([compute_auc_difference(rng.integers(600, size=600)) for _ in range(150)])
    assert change["paired"]
    assert change["high"] - change["low"] == pytest.approx(2 * 1.96 * error, rel=0.15)


@pytest.mark.parametrize("decimals", [2, 12])
def test_auc_gradient_matches_midrank_formula(decimals):
    rng = np.random.default_rng(0)
    positive, groups = rng.random(200_000) < 0.4, rng.integers(50, size=200_000)
    scores = np.round(rng.standard_normal(200_000) + positive, decimals)
    rows, others_under = RankedRows.from_scores(scores, positive, None), rankdata(scores)
    for side in (positive, ~positive):
        others_under[side] -= rankdata(scores[side])
    own, others = positive.sum(), (~positive).sum()
    wins = np.where(positive, others_under / others, 1 - others_under / own)
    expected = (wins - wins[positive].mean()) / np.where(positive, own, others)
    assert np.allclose(rows.compute_gradient(RocAuc()), expected, rtol=0, atol=1e-15)
    gradients = RocAuc().compute_gradients(rows.table, RocAuc().compute_value(rows.table))
    (by_group,) = rows.sum_influences(rows.find_segments(), [gradients], groups, 50)
    assert by_group == pytest.approx(np.bincount(groups, expected))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_rows_ranked_by_the_shared_sort_have_the_same_gradients(is_weighted):
    rng = np.random.default_rng(0)
    y, scores = rng.integers(2, size=300), rng.random(300).round(1)
    weights = rng.random(300) if is_weighted else None
    report = evaluate(y, scores=scores, sample_weight=weights)
    ranked = RowData(report._record, report._schema).rank_rows()
    expected = RankedRows.from_scores(scores, y == 1, weights)
    for statistic in RocAuc(), AveragePrecision():
        np.testing.assert_allclose(
            ranked.compute_gradient(statistic), expected.compute_gradient(statistic), atol=1e-15
        )
