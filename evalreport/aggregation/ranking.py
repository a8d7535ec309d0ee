"""Ranks each class's scores exactly, and reduces its threshold table to a summary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from evalreport.aggregation.column_sorter import ColumnSorter, SortedColumn
from evalreport.aggregation.micro_average_table import MicroAverageTable, NegativeCounts
from evalreport.aggregation.ranked_rows import RankedRows
from evalreport.aggregation.ranking_statistic import RankingStatistic
from evalreport.aggregation.sorted_scores import SortedScores
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.schema.batch import Batch, Scores
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.parallel import run_in_background
from evalreport.utils.types import FloatArray

_CURVE_QUANTILE_COUNT = 200
_MAX_CURVE_THRESHOLDS = 600  # A longer table is downsampled for plotting.
_THRESHOLD_BUDGET = 1_200_000
_MIN_SCORES_PER_COUNT = 16_000  # Amortizes the fixed cost of `count_negatives`.


@dataclass(frozen=True)
class RankingPlan:
    """What to compute from each threshold table, which is too large to keep."""

    statistics: tuple[RankingStatistic, ...]
    micro_statistics: tuple[RankingStatistic, ...]
    """The statistics that also have a micro average."""
    n_classes: int
    keeps_detail: bool = True
    """Whether to keep the curve, and what an interval needs."""
    threshold_budget: int = 0
    """The thresholds that all classes together may keep, to defer their curves and variances."""
    keeps_rows: bool = False
    """Whether a named metric needs each slice's rows."""
    keeps_scores: bool = False
    """Whether a named metric needs all scores of those rows."""
    needs_full_table: bool = False
    """Whether a named metric needs a binary task's table at every distinct score."""
    paired_averages: tuple[tuple[RankingStatistic, str], ...] = ()
    """The (statistic, average) pairs whose paired test needs each row's influence."""
    finds_best_f1: bool = False
    """Whether to find each column's threshold with the highest F1, if `keeps_detail` is set."""

    def with_detail(self) -> "RankingPlan":
        """Return a copy with `keeps_detail` and a threshold budget, for the whole test set."""
        return replace(self, keeps_detail=True, threshold_budget=_THRESHOLD_BUDGET)


class BoundedValue(NamedTuple):
    """The value of a ranking statistic, with a bound on its binning error."""

    value: float
    margin: float = 0.0
    """The maximum distance from the exact value, for binned scores."""


class OperatingPoint(NamedTuple):
    """A threshold, and the counts of predicting positive from that score upwards."""

    threshold: float
    tp: float
    fp: float
    fn: float


@dataclass(frozen=True)
class Ranking:
    """The summary of one threshold table."""

    values: dict[str, BoundedValue]
    """By the statistic's key."""
    effective_positives: float
    effective_negatives: float
    table: ThresholdTable | None = None
    """Complete, or downsampled if `precomputed_variances` is set."""
    precomputed_variances: dict[str, FloatArray] | None = None
    best_f1: OperatingPoint | None = None

    def get_curve_table(self) -> ThresholdTable:
        """Return the table, downsampled if it is complete and exceeds `_MAX_CURVE_THRESHOLDS`."""
        assert self.table is not None
        if self.precomputed_variances is not None or len(self.table.low) <= _MAX_CURVE_THRESHOLDS:
            return self.table
        return self.table.downsample(_CURVE_QUANTILE_COUNT)

    def compute_variances(self, statistic: RankingStatistic) -> FloatArray:
        """Return the variances due to the positives and the negatives, or NaN with no table."""
        if self.precomputed_variances is not None:
            return self.precomputed_variances[statistic.key]
        if self.table is None:
            return np.full(2, np.nan)
        value = self.values[statistic.key].value
        if self.table.is_binned:  # The reported value is then the midpoint of its bounds.
            value = statistic.compute_value(self.table)
        return statistic.compute_variances(self.table, value)


@dataclass(frozen=True)
class Rankings:
    """The summaries of each score column, and of all (row, class) pairs."""

    columns: tuple[Ranking, ...]
    micro: Ranking
    is_binned: bool = False


def summarize_table(table: ThresholdTable, plan: RankingPlan, *, is_micro: bool = False) -> Ranking:
    """Compute the planned statistics of `table`, and keep as much of it as `plan` allows.

    `is_micro` marks the table of all (row, class) pairs, which gets `plan.micro_statistics` and no
    best F1. The table is dropped without `plan.keeps_detail`, and downsampled if it exceeds both
    its share of `plan.threshold_budget` and `_MAX_CURVE_THRESHOLDS`.
    """
    statistics = plan.micro_statistics if is_micro else plan.statistics
    values = {statistic: statistic.compute_value(table) for statistic in statistics}
    ranking = Ranking(
        {
            statistic.key: _bound_value(statistic, table, value)
            for statistic, value in values.items()
        },
        *table.compute_effective_sizes(),
    )
    if not plan.keeps_detail:
        return ranking
    if plan.finds_best_f1 and not is_micro and table.positives.total:
        ranking = replace(ranking, best_f1=_find_best_f1(table))
    if len(table.low) <= max(plan.threshold_budget // plan.n_classes, _MAX_CURVE_THRESHOLDS):
        return replace(ranking, table=table)
    variances = {}
    if not is_micro:  # A micro average's variance is approximated from the downsampled table.
        variances = {
            statistic.key: statistic.compute_variances(table, value)
            for statistic, value in values.items()
        }
    downsampled = table.downsample(_CURVE_QUANTILE_COUNT)
    return replace(ranking, table=downsampled, precomputed_variances=variances)


def _find_best_f1(table: ThresholdTable) -> OperatingPoint:
    """Return the operating point of `table` with the highest F1."""
    index = table.find_best_f1_index()
    tp, fp = float(table.positives.at_least[index]), float(table.negatives.at_least[index])
    return OperatingPoint(float(table.low[index]), tp, fp, max(table.positives.total - tp, 0))


def _bound_value(statistic: RankingStatistic, table: ThresholdTable, value: float) -> BoundedValue:
    """Return `value` or, for binned scores, the midpoint and half-width of its bounds.

    A table that lacks positives or negatives gives `value` with margin 0.
    """
    if not table.is_binned or not table.has_both_classes:
        return BoundedValue(value)
    low, high = statistic.compute_bounds(table, value)
    return BoundedValue((low + high) / 2, (high - low) / 2)


class ColumnObserver(Protocol):
    """Computes and accumulates a result from the ranked rows of each score column."""

    def process_column(self, column: int, ranked: RankedRows) -> Any:
        """Compute a result for one column. It may be called on any thread."""

    def add_column(self, column: int, result: Any) -> None:
        """Accumulate a result of `process_column`. It is called on one thread, in column order."""


class _ColumnSummary(NamedTuple):
    """The ranking of one score column, and each observer's result for it."""

    ranking: Ranking
    observer_results: list[Any]


def compute_exact_rankings(
    batch: Batch,
    scores: Scores,
    schema: InputSchema,
    plan: RankingPlan,
    observers: Sequence[ColumnObserver],
) -> Rankings:
    """Sort and summarize every score column, and pass its ranked rows to `observers`."""
    sorter = ColumnSorter(batch, scores, schema, keeps_rows=bool(observers))
    score_count = scores.values.size
    columns_per_count = max(_MIN_SCORES_PER_COUNT // len(batch), 1)

    def summarize_column(split: SortedColumn) -> _ColumnSummary:
        """Summarize one column's threshold table, and run the observers on it."""
        ranked = RankedRows(split.positives, split.negatives)
        results = [observer.process_column(split.column, ranked) for observer in observers]
        return _ColumnSummary(summarize_table(ranked.table, plan), results)

    def process_block(
        sorted_columns: Iterator[SortedColumn],
    ) -> tuple[list[_ColumnSummary], list[NegativeCounts]]:
        """Summarize a block of columns, and count its negatives for the micro average."""
        summaries, counts = list[_ColumnSummary](), []
        while pending := list(islice(sorted_columns, columns_per_count)):
            summaries += map(summarize_column, pending)
            negatives = SortedScores.from_parts(list(map(sorter.rescale_negatives, pending)))
            counts.append(get_micro_table().count_negatives(negatives))
            del negatives, pending  # Free them before the next columns are sorted.
        return summaries, counts

    def create_micro_table() -> MicroAverageTable:
        """Create the micro-average table from the positives of all columns."""
        return MicroAverageTable(sorter.pool_positives(), score_count)

    rankings: list[Ranking] = []
    # The pooled positives are not needed until the first column is done.
    with run_in_background(create_micro_table, score_count) as get_micro_table:
        for summaries, block_counts in sorter.map_blocks(process_block):
            for counts in block_counts:
                get_micro_table().add_counts(counts)
            for summary in summaries:
                for observer, result in zip(observers, summary.observer_results, strict=True):
                    observer.add_column(len(rankings), result)
                rankings.append(summary.ranking)
        micro = summarize_table(get_micro_table().build_table(), plan, is_micro=True)
    return Rankings(tuple(rankings), micro)
