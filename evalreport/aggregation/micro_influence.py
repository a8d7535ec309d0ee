"""The units' influences on micro averages of ranking statistics, exact or from a sample."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from evalreport.aggregation.aggregator import get_aggregator
from evalreport.aggregation.column_sorter import ColumnSorter, to_pooled_scale
from evalreport.aggregation.ranked_rows import RankedRows
from evalreport.aggregation.ranking_statistic import RankingStatistic, SegmentGradients
from evalreport.aggregation.sorted_scores import SortedScores, ThresholdTableBuilder
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.schema.batch import Batch, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.arrays import safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray

MAX_EXACT_SCORES = 2**23  # Ranking all scores as one column takes about 70 bytes for each.
_SAMPLE_ROWS, _MAX_SAMPLE_SCORES = 5000, 2**22
_TAIL_QUANTILES = np.geomspace(1e-6, 0.01, 50)
_QUANTILES = np.concatenate([_TAIL_QUANTILES, np.linspace(0, 1, 200), 1 - _TAIL_QUANTILES])


class ExactMicroInfluence:
    """Ranks all scores as one column, to find each row's influence.

    A paired test needs this, because two models can differ by less than a sample's error.
    """

    def __init__(
        self, statistics: Sequence[RankingStatistic], batch: Batch, schema: InputSchema
    ) -> None:
        self._statistics, self._batch, self._schema = statistics, batch, schema
        self._scores, self._rows, self._is_positive = list[Array](), list[Array](), list[Array]()

    def process_column(self, column: int, ranked: RankedRows) -> tuple[SortedScores, SortedScores]:
        """Return the sorted positives and negatives of one column."""
        return ranked.positives, ranked.negatives

    def add_column(self, column: int, result: tuple[SortedScores, SortedScores]) -> None:
        """Store one column's scores, row indices and labels."""
        for part, is_positive in zip(result, (True, False), strict=True):
            self._scores.append(to_pooled_scale(part.scores, column, self._schema))
            self._rows.append(np.asarray(part.rows))
            self._is_positive.append(np.full(len(part.scores), is_positive))

    def compute_influences(self) -> FloatArray:
        """Return each row's weight × gradient, of shape (n_statistics, n_rows).

        All are 0 if the pooled scores lack positives or negatives.
        """
        rows, row_count = np.concatenate(self._rows), len(self._batch)
        ranked = RankedRows.from_scores(
            np.concatenate(self._scores),
            np.concatenate(self._is_positive),
            take_rows(self._batch.weights, rows),
        )
        if not ranked.table.has_both_classes:
            return np.zeros((len(self._statistics), row_count))
        gradients = np.array(
            [
                sum_by_group(rows, ranked.compute_gradient(statistic), row_count)
                for statistic in self._statistics
            ]
        )
        return gradients if self._batch.weights is None else gradients * self._batch.weights


class SampledMicroInfluence:
    """Estimates the gradient at each score from a seeded sample, and applies it to all rows.

    Its memory does not grow with the score matrix. `unit_codes` has each row's unit, and
    `unit_weights` each unit's total weight.
    """

    def __init__(
        self,
        statistics: Sequence[RankingStatistic],
        batch: Batch,
        schema: InputSchema,
        unit_codes: Array,
        unit_weights: FloatArray,
    ) -> None:
        self._schema, self._unit_codes, self._unit_weights = schema, unit_codes, unit_weights
        sample_size = _choose_sample_size(batch, schema)
        self._table = _build_sample_table(batch, schema, sample_size)
        self._gradients = [
            _estimate_gradients(statistic, self._table, sample_size / len(batch))
            for statistic in statistics
        ]
        self._influence_sum = np.zeros((len(statistics), len(unit_weights)))

    def process_column(self, column: int, ranked: RankedRows) -> FloatArray:
        """Return one column's contribution to the influences, shape (n_statistics, n_units)."""
        transform = partial(to_pooled_scale, column=column, schema=self._schema)
        segments = ranked.find_segments_in(self._table, transform)
        unit_count = len(self._unit_weights)
        return ranked.sum_influences(segments, self._gradients, self._unit_codes, unit_count)

    def add_column(self, column: int, result: FloatArray) -> None:
        """Add one column's contribution to the total."""
        self._influence_sum += result

    def compute_influences(self) -> FloatArray:
        """Return the units' influences, centered to sum to 0, of shape (n_statistics, n_units)."""
        # The gradients are centered on the sample's value, so center them on that of all rows.
        fractions = safe_divide(self._unit_weights, self._unit_weights.sum(), 0)
        offsets = np.outer(self._influence_sum.sum(axis=1), fractions)
        centered: FloatArray = self._influence_sum - offsets
        return centered


def _choose_sample_size(batch: Batch, schema: InputSchema) -> int:
    """Return the number of rows to sample, which is larger if few rows have a label.

    It is at least `_SAMPLE_ROWS`, grows only up to `_MAX_SAMPLE_SCORES` scores, and never exceeds
    `len(batch)`.
    """
    assert batch.scores is not None
    positive_count = get_aggregator(schema.task).count_positive_pairs(batch)
    required_size = math.ceil(_SAMPLE_ROWS * len(batch) / max(positive_count, 1))
    max_size = _MAX_SAMPLE_SCORES // batch.scores.values.shape[1]
    size = max(_SAMPLE_ROWS, min(required_size, max_size))
    return min(size, len(batch))


def _build_sample_table(batch: Batch, schema: InputSchema, sample_size: int) -> ThresholdTable:
    """Return the micro-average table of a sample of rows, at quantiles of its scores."""
    rows = np.random.default_rng(0).choice(len(batch), sample_size, replace=False)
    sample = take_rows(Batch(batch.outcomes, batch.scores, batch.weights), rows)
    assert sample.scores is not None
    sorter = ColumnSorter(sample, sample.scores, schema, keeps_rows=False)
    blocks = sorter.map_blocks(
        lambda sorted_columns: list(map(sorter.rescale_negatives, sorted_columns))
    )
    positives = sorter.pool_positives()
    negatives = SortedScores.from_parts([column for block in blocks for column in block])
    # The negatives' quantiles cover a positive that scores lower than any in the sample.
    thresholds = np.union1d(_take_quantiles(positives.scores), _take_quantiles(negatives.scores))
    table, _ = ThresholdTableBuilder(positives, thresholds).build_table(negatives)
    return table.merge_skipped()


def _take_quantiles(ascending: Array) -> Array:
    """Return the elements of a sorted array at `_QUANTILES`, or the array if it is empty."""
    indices = np.rint(_QUANTILES * (len(ascending) - 1)).astype(np.intp)
    return ascending.take(indices) if len(ascending) else ascending


def _estimate_gradients(
    statistic: RankingStatistic, table: ThresholdTable, sampling_fraction: float
) -> SegmentGradients:
    """Scale a sample's gradients to all rows. They are NaN if it lacks positives or negatives."""
    if not table.has_both_classes:
        size = len(table.low)
        return SegmentGradients(np.full(size, np.nan), np.full(1 + 2 * size, np.nan))
    positives, negatives = statistic.compute_gradients(table, statistic.compute_value(table))
    return SegmentGradients(positives * sampling_fraction, negatives * sampling_fraction)
