"""Sampling designs and interval methods against textbook formulas."""

import numpy as np
import pytest
from scipy import stats

from evalreport.stats.influence import Influence, InfluenceMoments, Stratum
from evalreport.stats.interval_methods import (
    BetaInterval,
    BinomialInterval,
    WeightedBinomialInterval,
    WeightSums,
)
from evalreport.stats.sampling_design import ClusterDesign, NoInterval, SamplingDesign
from evalreport.utils.arrays import count_effective_units

VALUES = np.random.default_rng(0).exponential(size=60)


def compute_jackknife(statistic, values):
    reduced = [statistic(np.delete(values, index)) for index in range(len(values))]
    return Influence.from_rows(statistic(values) - np.array(reduced))


def test_variance_of_a_mean_is_its_squared_standard_error():
    variance = SamplingDesign(60).compute_variance(compute_jackknife(np.mean, VALUES))
    assert variance == pytest.approx(stats.sem(VALUES) ** 2)


def test_bias_correction_of_the_plug_in_variance_is_bessels():
    bias = compute_jackknife(np.var, VALUES).compute_bias()
    assert VALUES.var() - bias == pytest.approx(VALUES.var(ddof=1))


def test_multiplicities_act_as_repeated_units():
    counts, design = np.arange(60) % 4, ClusterDesign(90, 1, "group")
    compressed = Influence(VALUES, counts.astype(float))
    expanded = Influence.from_rows(np.repeat(VALUES, counts))
    assert design.compute_moments(compressed) == pytest.approx(design.compute_moments(expanded))


def test_stratified_variance_of_a_difference_of_means_is_welchs():
    mask = np.arange(60) < 20
    first, second = VALUES[mask], VALUES[~mask]
    values = np.append((first - first.mean()) / 20, (second.mean() - second) / 40)
    influence = Influence(values, np.ones(60), strata=(Stratum(mask, 20), Stratum(~mask, 40)))
    expected = stats.sem(first) ** 2 + stats.sem(second) ** 2
    assert SamplingDesign(60).compute_variance(influence) == pytest.approx(expected)


def test_linearized_cluster_variance_is_that_of_the_cluster_means():
    influence = Influence.from_rows((VALUES - VALUES.mean()) / 60, np.arange(60) // 5)
    interval = ClusterDesign(12, 5, "group").build_linearized_interval(influence, 0, 0)
    assert interval.variance == pytest.approx(stats.sem(VALUES.reshape(12, 5).mean(axis=1)) ** 2)


def test_cluster_shifts_shrink_only_if_clusters_move_the_metric():
    design = ClusterDesign(50, 5, "group")
    assert design.build_interval(InfluenceMoments(0.0, 0.0), 0.1, 0.1).down_shift == 0.1
    moments = InfluenceMoments.from_values(np.tile([0.01, -0.01], 25))
    assert 0.01 <= design.build_interval(moments, 0.1, 0.1).down_shift < 0.02


def test_too_few_clusters_have_no_interval():
    with pytest.raises(NoInterval, match="needs 5 images"):
        ClusterDesign(4, 1, "image").check_sample_size()


def test_effective_size_gives_the_variance_of_a_weighted_mean():
    means = np.random.default_rng(1).normal(size=(20_000, 60)) @ VALUES / VALUES.sum()
    assert 1 / count_effective_units(VALUES) == pytest.approx(means.var(), rel=0.03)


@pytest.mark.parametrize("successes", [0, 1, 12, 30])
def test_binomial_intervals_match_scipy(successes):
    expected = tuple(stats.binomtest(successes, 30).proportion_ci(method="exact"))
    sums = [WeightSums(*np.array([2 * n, 4 * n, 2.0])) for n in (successes, 30 - successes)]
    for method in (BinomialInterval(30), WeightedBinomialInterval(*sums)):
        assert method.compute_bounds(successes / 30) == pytest.approx(expected)


@pytest.mark.parametrize("limits", [(0, 1), (-1, 1), (0, np.inf)])
def test_beta_interval_tends_to_the_normal_interval(limits):
    bounds = BetaInterval(1e-8).compute_bounds(0.4, limits)
    assert bounds == pytest.approx(stats.norm.interval(0.95, 0.4, 1e-4), abs=1e-7)
