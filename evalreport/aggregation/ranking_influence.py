"""The influence of each unit, a row or a group, on the ranking metrics and their averages.

It is collected while the classes are ranked, because the score matrix is not kept. A unit's
influence is Σ w ∂θ/∂w over its rows: to first order, the metric minus the metric without it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from evalreport.aggregation.average_influence import (
    ClassInfluence,
    MacroInfluence,
    WeightedInfluence,
)
from evalreport.aggregation.micro_influence import (
    MAX_EXACT_SCORES,
    ExactMicroInfluence,
    SampledMicroInfluence,
)
from evalreport.aggregation.ranked_rows import RankedRows
from evalreport.aggregation.ranking import RankingPlan
from evalreport.aggregation.ranking_statistic import RankingStatistic
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import InfluenceMoments
from evalreport.utils.arrays import count_effective_units, get_index_dtype, sum_by_group
from evalreport.utils.types import Array, FloatArray

# For groups, a longer table is downsampled. Adjacent rows then share a gradient, which barely
# changes a variance.
_MAX_EXACT_THRESHOLDS, _QUANTILE_COUNT = 30_000, 2000
_CLASS_AVERAGES: dict[str, type[MacroInfluence | WeightedInfluence]] = {
    "macro": MacroInfluence,
    "weighted": WeightedInfluence,
}


@dataclass(frozen=True)
class GroupRankings:
    """The moments of the groups' influences on the ranking metrics."""

    by_class: dict[str, InfluenceMoments]
    """By the statistic's key, with an element for each class."""
    effective_sizes: FloatArray
    """For each class, the effective number of groups among positives or negatives, if fewer."""
    averages: dict[str, InfluenceMoments]
    """By the metric's key, such as "roc_auc_macro"."""


class _ColumnResult(NamedTuple):
    """One score column's contribution to the micro average and to the class averages."""

    micro: Any
    influence: ClassInfluence | None = None
    """None if the class lacks positives or negatives. It still counts in micro averages."""
    effective_size: float = 0.0


class RankingInfluenceCollector:
    """A `ColumnObserver` that computes the units' influences.

    Parameters
    ----------
    averages : sequence of (RankingStatistic, str)
        The statistics, each with "macro", "weighted" or "micro".
    batch : Batch
    schema : InputSchema
    group_codes : array of shape (n_rows,), optional
        Each row's group, numbered from 0. By default each row is a unit. Groups' influences get
        the small-sample correction here; rows' are stored, and get it when they are used.
    """

    def __init__(
        self,
        averages: Sequence[tuple[RankingStatistic, str]],
        batch: Batch,
        schema: InputSchema,
        group_codes: Array | None = None,
    ) -> None:
        self._averages, self._schema = averages, schema
        self._class_statistics = list(
            dict.fromkeys(statistic for statistic, average in averages if average != "micro")
        )
        self._micro_statistics = [
            statistic for statistic, average in averages if average == "micro"
        ]
        self._micro: ExactMicroInfluence | SampledMicroInfluence | None = None
        self._group_codes: Array | None = None
        self._unit_count = len(batch)
        if group_codes is not None:
            self._unit_count = int(group_codes.max()) + 1
            self._group_weights = sum_by_group(group_codes, batch.weights, self._unit_count)
            # The codes are read in each class's score order, so a narrow type saves cache misses.
            self._group_codes = group_codes.astype(get_index_dtype(len(batch)))
            self._micro = SampledMicroInfluence(
                self._micro_statistics, batch, schema, self._group_codes, self._group_weights
            )
        elif self._micro_statistics:
            self._micro = ExactMicroInfluence(self._micro_statistics, batch, schema)
        self._accumulators = {
            average: _CLASS_AVERAGES[average](len(self._class_statistics), self._unit_count)
            for average in {average for _, average in averages} - {"micro"}
        }
        # The last element is for score columns that belong to no class.
        self._class_moments = np.full(
            (len(self._class_statistics), 2, schema.n_classes + 1), np.nan
        )
        self._effective_sizes = np.zeros(schema.n_classes + 1)

    @staticmethod
    def create_for_groups(
        plan: RankingPlan, batch: Batch, schema: InputSchema, group_codes: Array
    ) -> "RankingInfluenceCollector":
        """Create the collector of each group's influence on all averages of `plan`'s statistics."""
        averages = [
            (statistic, average) for statistic in plan.statistics for average in _CLASS_AVERAGES
        ]
        averages += [(statistic, "micro") for statistic in plan.micro_statistics]
        return RankingInfluenceCollector(averages, batch, schema, group_codes)

    @staticmethod
    def create_for_paired_tests(
        plan: RankingPlan, batch: Batch, schema: InputSchema
    ) -> "RankingInfluenceCollector | None":
        """Create the collector for `plan.paired_averages`, or return None if there are none.

        Micro averages are skipped if the batch has more than `MAX_EXACT_SCORES` scores.
        """
        fits_in_memory = len(batch) * len(schema.scored_classes) <= MAX_EXACT_SCORES
        averages = [
            (statistic, average)
            for statistic, average in plan.paired_averages
            if average != "micro" or fits_in_memory
        ]
        return RankingInfluenceCollector(averages, batch, schema) if averages else None

    def process_column(self, column: int, ranked: RankedRows) -> _ColumnResult:
        """Compute the units' influences on the statistics of one score column.

        A column that lacks positives or negatives gives only its part of the micro average.
        """
        micro = self._micro.process_column(column, ranked) if self._micro else None
        table, statistics = ranked.table, self._class_statistics
        if not statistics or not table.has_both_classes:
            return _ColumnResult(micro)
        if self._group_codes is not None and len(table.low) > _MAX_EXACT_THRESHOLDS:
            table = table.downsample(_QUANTILE_COUNT).merge_skipped()
            segments = ranked.find_segments_in(table, lambda scores: scores)
        else:
            segments = ranked.find_segments()
        values = [statistic.compute_value(table) for statistic in statistics]
        gradients = (
            statistic.compute_gradients(table, value)
            for statistic, value in zip(statistics, values, strict=True)
        )
        influences = ranked.sum_influences(segments, gradients, self._group_codes, self._unit_count)
        rows = np.asarray(ranked.positives.rows)
        units = rows if self._group_codes is None else self._group_codes.take(rows)
        positive_weights = sum_by_group(units, ranked.positives.weights, self._unit_count)
        effective_size = 0.0
        if self._group_codes is not None:
            effective_size = min(
                count_effective_units(positive_weights),
                count_effective_units(self._group_weights - positive_weights),
            )
            influences *= _compute_small_sample_factor(effective_size)
        influence = ClassInfluence(positive_weights, values, influences)
        return _ColumnResult(micro, influence, effective_size)

    def add_column(self, column: int, result: _ColumnResult) -> None:
        """Add one column's influences to those of the averages.

        The background class is excluded from macro and weighted averages. With groups, the class's
        moments and effective size are stored too.
        """
        if self._micro:
            self._micro.add_column(column, result.micro)
        if result.influence is None:
            return
        class_index = self._schema.scored_classes[column]
        if class_index != self._schema.background_index:
            for accumulator in self._accumulators.values():
                accumulator.add_class(result.influence)
        if self._group_codes is not None:
            self._effective_sizes[class_index] = result.effective_size
            self._class_moments[:, :, class_index] = [
                InfluenceMoments.from_values(values) for values in result.influence.influences
            ]

    def compute_influences(self) -> dict[str, FloatArray]:
        """Return each unit's influence on each average, by its key, such as "roc_auc_macro"."""
        influences = {
            average: dict(
                zip(self._class_statistics, accumulator.compute_influences(), strict=True)
            )
            for average, accumulator in self._accumulators.items()
        }
        if self._micro:
            micro = self._micro.compute_influences()
            if self._group_codes is not None:
                micro *= _compute_small_sample_factor(count_effective_units(self._group_weights))
            influences["micro"] = dict(zip(self._micro_statistics, micro, strict=True))
        return {
            f"{statistic.key}_{average}": influences[average][statistic]
            for statistic, average in self._averages
        }

    def compute_jackknife_deltas(self) -> dict[str, Array]:
        """Return the influences as logged predictions store them: negated, in float32."""
        influences = self.compute_influences()
        return {key: -values.astype(np.float32) for key, values in influences.items()}

    def summarize_groups(self) -> GroupRankings:
        """Reduce the groups' influences to their moments."""
        by_class = {
            statistic.key: InfluenceMoments(*moments[:, :-1])
            for statistic, moments in zip(self._class_statistics, self._class_moments, strict=True)
        }
        averages = {
            key: InfluenceMoments.from_values(values)
            for key, values in self.compute_influences().items()
        }
        return GroupRankings(by_class, self._effective_sizes[:-1], averages)


def _compute_small_sample_factor(group_count: float) -> float:
    """Return G / (G - 1), which scales a first-order influence to a leave-one-out one.

    G is `group_count`, and the divisor is at least 1.
    """
    return group_count / max(group_count - 1, 1)
