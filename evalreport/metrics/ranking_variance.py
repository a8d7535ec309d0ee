"""The variances of a ranking statistic, from threshold tables or from groups' influences."""

from typing import NamedTuple

import numpy as np

from evalreport.aggregation.ranking_influence import GroupRankings
from evalreport.aggregation.ranking_statistic import RankingStatistic
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.metrics.conventions import get_metric_conventions
from evalreport.stats.influence import InfluenceMoments
from evalreport.stats.sampling_design import ClusterDesign, NoInterval
from evalreport.utils.types import FloatArray
from evalreport.variance.cluster_counts import MIN_CLUSTERS_FOR_RARE_CLASSES, MIN_CLUSTERS_PER_CLASS
from evalreport.variance.count_model import MIN_RANKING_ROWS
from evalreport.variance.sample import Sample


class ClassVariances(NamedTuple):
    """The variance of a ranking statistic in each class."""

    components: FloatArray
    """Of shape (n_components, n_classes): from positives and negatives, or from groups."""
    effective_sizes: FloatArray
    """The effective number of units among each class's positives or negatives, if fewer."""
    typical_magnitudes: FloatArray | float = np.nan


def compute_class_variances(units: Sample, statistic: RankingStatistic) -> ClassVariances:
    """Return each class's variance of `statistic`, which is NaN if its units are too few."""
    if isinstance(units.design, ClusterDesign):
        return _compute_group_variances(units, statistic)
    if statistic not in units.cache:
        units.cache[statistic] = _compute_row_variances(units, statistic)
    variances: ClassVariances = units.cache[statistic]
    return variances


def get_group_moments(units: Sample, key: str) -> InfluenceMoments:
    """Return the moments of the groups' influences on the average named `key`.

    Raise `NoInterval` if the groups are too few, their rankings were not kept, or the variance is
    NaN.
    """
    rankings = _get_group_rankings(units)
    variance, magnitude = rankings.averages[key]
    if np.isnan(variance):
        raise NoInterval("too few of the rows have a label")
    return InfluenceMoments(variance, np.inf if _is_unobserved(rankings).any() else magnitude)


def compute_micro_variances(units: Sample, statistic: RankingStatistic) -> FloatArray:
    """Return the variances due to positives and negatives, as if each pair were a row."""
    rankings, totals = units.state.rankings, units.counts.totals
    assert rankings is not None and rankings.micro.table is not None
    row_weight = (
        units.count_model.error_weight_ratio * totals.squared_weight_sum / totals.weight_sum
    )
    table = rankings.micro.table.merge_skipped(row_weight)
    return statistic.compute_variances(table, statistic.compute_value(table))


def estimate_class_biases(units: Sample, statistic: RankingStatistic) -> FloatArray:
    """Return each class's bias in `statistic`, from its downsampled table."""
    if ThresholdTable not in units.cache:
        assert units.state.rankings is not None
        row_weights, _ = units.count_model.row_weights
        units.cache[ThresholdTable] = {
            index: ranking.get_curve_table().merge_skipped(row_weights[index])
            for index, ranking in zip(
                units.schema.scored_classes, units.state.rankings.columns, strict=True
            )
            if ranking.effective_positives and ranking.table is not None
        }
    biases = np.zeros(units.schema.n_classes)
    for index, table in units.cache[ThresholdTable].items():
        biases[index] = statistic.estimate_bias(table)
    return biases


def _compute_row_variances(units: Sample, statistic: RankingStatistic) -> ClassVariances:
    """Return each class's variance of `statistic` for independent rows.

    It is NaN with fewer than `MIN_RANKING_ROWS` effective positives or negatives.
    """
    rankings, class_count = units.state.rankings, units.schema.n_classes
    assert rankings is not None
    # The last element is for score columns that belong to no class.
    variances, sizes = np.full((2, class_count + 1), np.nan), np.zeros(class_count + 1)
    for index, ranking in zip(units.schema.scored_classes, rankings.columns, strict=True):
        sizes[index] = round(min(ranking.effective_positives, ranking.effective_negatives), 6)
        if sizes[index] >= MIN_RANKING_ROWS:
            variances[:, index] = ranking.compute_variances(statistic)
    return ClassVariances(variances[:, :class_count], sizes[:class_count])


def _compute_group_variances(units: Sample, statistic: RankingStatistic) -> ClassVariances:
    """Return each class's variance of `statistic`, from the groups' influences.

    With fewer than `MIN_CLUSTERS_FOR_RARE_CLASSES` groups, it is NaN for a class that occurs in
    fewer than `MIN_CLUSTERS_PER_CLASS`.
    """
    rankings, groups = _get_group_rankings(units), units.state.groups
    assert groups is not None
    variances, magnitudes = rankings.by_class[statistic.key]
    if len(groups.weight) < MIN_CLUSTERS_FOR_RARE_CLASSES:
        variances = np.where(units.class_sizes >= MIN_CLUSTERS_PER_CLASS, variances, np.nan)
    magnitudes = np.where(_is_unobserved(rankings), np.inf, magnitudes)
    return ClassVariances(variances[None], rankings.effective_sizes, magnitudes)


def _get_group_rankings(units: Sample) -> GroupRankings:
    """Return the groups' ranking influences, or raise `NoInterval` if they cannot be used."""
    if units.state.group_rankings is None:
        task = get_metric_conventions(units.schema.task)
        raise NoInterval(task.describe_missing_cluster_rankings())
    units.design.check_sample_size()
    return units.state.group_rankings


def _is_unobserved(rankings: GroupRankings) -> FloatArray:
    """Return which classes have an effective size in (0, 2]. Their shifts must not shrink."""
    return np.where(rankings.effective_sizes > 0, rankings.effective_sizes <= 2, False)
