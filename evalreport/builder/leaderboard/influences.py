"""Expresses each run's metric as an influence on units that all runs share, to pair them."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.groups import factorize_groups
from evalreport.builder.loaded_report import LoadedReport
from evalreport.comparison.block_pairing import BlockComparison
from evalreport.comparison.block_sums import compute_row_block_sums
from evalreport.comparison.pairing import NotPairedError, align_baseline_rows
from evalreport.metrics.metric_set import MetricSet
from evalreport.results.block_sums import MetricBlockSums
from evalreport.results.report import Evaluation, Results
from evalreport.stats.cross_validation import assign_units_to_folds, sum_by_fold
from evalreport.stats.influence import Influence
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.aligned import AlignedModel, align_single

_MAX_ROW_READS = 2_000_000
"""Tuned: the rows of all runs together, up to which rows are used although block sums exist."""
_MAX_PARTITION_SIZE = 4096
"""Influences on more units are summed over a random partition, to bound the memory per run."""
_MAX_FOLD_COUNT = 1000
"""With more folds, the between-fold variance is not estimated."""


class PairedInfluence(NamedTuple):
    """The influence of the shared units on one metric of a run, or on a mean of runs."""

    values: FloatArray
    """Centered, with one value per unit or per block of units."""
    continuity_correction: float
    degrees_of_freedom: float
    fold_sums: FloatArray | None = None
    """See `sum_by_fold`."""

    @staticmethod
    def from_mean(influences: Sequence["PairedInfluence"]) -> "PairedInfluence":
        """Return the influence on the mean of the runs that have `influences`."""
        values, corrections, degrees_of_freedom, fold_sums = zip(*influences, strict=True)
        return PairedInfluence(
            np.mean(values, axis=0),
            float(np.mean(corrections)),
            min(degrees_of_freedom),
            None if any(sums is None for sums in fold_sums) else np.mean(fold_sums, axis=0),
        )


InfluenceGetter = Callable[[str], PairedInfluence]
"""Maps a portable metric key to one run's influence, or raises `NotPairedError`."""


class Pairing(ABC):
    """A set of units on which the influences of different runs can be subtracted."""

    uses_blocks: bool

    @abstractmethod
    def needs_rows(self, results: Results, key: str) -> bool:
        """Return whether the influence on the metric `key` requires the run's rows."""

    @abstractmethod
    def bind(self, evaluation: Evaluation) -> InfluenceGetter:
        """Return the function that computes the influences of `evaluation`."""


class RowPairing(Pairing):
    """Pairs runs by their stored rows, with the order, weights and groups of `reference`."""

    uses_blocks = False

    def __init__(self, reference: Evaluation, metric_set: MetricSet) -> None:
        """Store the `reference` that other runs are aligned with, and the metric definitions."""
        self._reference, self._metric_set = reference, metric_set

    def needs_rows(self, results: Results, key: str) -> bool:
        """Return True, since this pairing reads nothing else."""
        return True

    def bind(self, evaluation: Evaluation) -> InfluenceGetter:
        """Return a function that aligns the rows once, and computes each influence from them."""
        get_model = cache(lambda: self._align_rows(evaluation))

        def compute_influence(key: str) -> PairedInfluence:
            """Return the influence on the metric `key`."""
            influence = self._metric_set.compute_influence(key, get_model())
            values = None if influence is None else influence.expand_values()
            if values is None or not np.isfinite(values).all():
                raise NotPairedError("the stored rows do not determine this metric")
            return self._summarize(values - values.mean())

        return compute_influence

    def _align_rows(self, evaluation: Evaluation) -> AlignedModel:
        """Return the rows of `evaluation` in the order of the reference's.

        They take the reference's weights and groups. Raise `NotPairedError` if either has no rows.
        """
        reference, record = self._reference, evaluation.record
        if reference.record is None or record is None:
            raise NotPairedError(
                "there are neither stored rows nor matching block sums for this metric: log with "
                "log_predictions=True, or name the metric in metrics="
            )
        record = align_baseline_rows(reference.results, reference.record, evaluation)
        record = replace(record, weights=reference.record.weights, groups=reference.record.groups)
        return align_single(record, evaluation.results.schema)

    @cached_property
    def _fold_indices(self) -> Array | None:
        """Each unit's fold index, or None if there are no folds or more than `_MAX_FOLD_COUNT`."""
        record = self._reference.record
        if record is None or record.folds is None:
            return None
        groups = None if record.groups is None else factorize_groups(record.groups)[0]
        indices = assign_units_to_folds(record.folds, groups)
        return indices if indices.max() < _MAX_FOLD_COUNT else None

    def _summarize(self, values: FloatArray) -> PairedInfluence:
        """Return the influence with the centered per-unit `values`, and with their sums by fold.

        More than `_MAX_PARTITION_SIZE` values are summed over a fixed random partition of that
        size.
        """
        folds = self._fold_indices
        fold_sums = None
        if folds is not None and len(folds) == len(values):
            fold_sums = sum_by_fold(values, folds)
        magnitude = Influence.from_rows(values).compute_typical_magnitude()
        if len(values) > _MAX_PARTITION_SIZE:
            parts = np.random.default_rng(0).integers(_MAX_PARTITION_SIZE, size=len(values))
            values = np.bincount(parts, values, _MAX_PARTITION_SIZE).astype(np.float64)
        degrees_of_freedom = max(self._reference.results.independent_unit_count - 1, 1)
        return PairedInfluence(values, magnitude, degrees_of_freedom, fold_sums)


class BlockPairing(Pairing):
    """Pairs runs by the block sums in their reports, which must match those of `anchor`.

    A run that lacks the sums of a metric gets them from its rows, if it has any.
    """

    uses_blocks = True

    def __init__(self, anchor: Results, metric_set: MetricSet) -> None:
        """Store the `anchor` whose blocks other runs must match, and the metric definitions."""
        self._anchor, self._metric_set = anchor, metric_set

    def needs_rows(self, results: Results, key: str) -> bool:
        """Return whether `results` lacks matching sums for the metric `key`."""
        try:
            self._get_sums(results, key)
        except NotPairedError:
            return True
        return False

    def bind(self, evaluation: Evaluation) -> InfluenceGetter:
        """Return a function that looks up the stored sums, or else computes them from the rows."""

        def compute_influence(key: str) -> PairedInfluence:
            """Return the influence on the metric `key`."""
            results, record = evaluation.results, evaluation.record
            if record is not None and self.needs_rows(results, key):
                block_sums = compute_row_block_sums(record, results.schema, self._metric_set, [key])
                results = replace(results, block_sums=block_sums)
            sums = self._get_sums(results, key)
            fold_sums = self._get_fold_sums(results, key)
            return PairedInfluence(sums.sums, sums.padding, sums.degrees_of_freedom, fold_sums)

        return compute_influence

    def _get_fold_sums(self, results: Results, key: str) -> FloatArray | None:
        """Return the fold sums from each fold's value, or None if the folds do not match.

        It is also None unless the metric `key` has a finite value in every fold.
        """
        folds, anchor_folds = results.folds, self._anchor.folds
        if folds is None or anchor_folds is None or folds.names != anchor_folds.names:
            return None
        for fold_key, values in folds.metrics.items():
            portable_key = results.metric_values.catalog.to_portable_key(fold_key, results.schema)
            if portable_key == key and np.isfinite(values).all():
                return sum_by_fold(values / len(values), np.arange(len(values)))
        return None

    def _get_sums(self, results: Results, key: str) -> MetricBlockSums:
        """Return the stored sums of the metric `key`, or raise `NotPairedError`."""
        try:
            sums = BlockComparison(results, self._anchor).get_sums(key)
        except NotPairedError as error:
            raise NotPairedError(str(error).replace("the baseline", "the other runs")) from None
        if sums is None:
            raise NotPairedError("no block sums are stored for this metric: name it in metrics=")
        return sums[0]


def select_pairing(
    reports: Sequence[LoadedReport], reference: Evaluation, key: str, metric_set: MetricSet
) -> Pairing:
    """Return the pairing that pairs most `reports` on the metric with the portable `key`.

    Where rows and block sums pair equally many, rows have more power and block sums are faster.
    Block sums are then used only above `_MAX_ROW_READS` rows in total. They are also used if the
    reference's rows do not determine the metric.
    """
    row_pairing = RowPairing(reference, metric_set)
    anchors = [
        report.results
        for report in reports
        if report.results.schema.prevalence == reference.results.schema.prevalence
        and not BlockPairing(report.results, metric_set).needs_rows(report.results, key)
    ]
    if not anchors:
        return row_pairing
    layouts = list(map(_get_block_layout, anchors))
    anchor = anchors[layouts.index(Counter(layouts).most_common(1)[0][0])]
    block_pairing = BlockPairing(anchor, metric_set)
    # Stored rows have group numbers instead of the names that determine a group's block.
    rows_give_blocks = anchor.groups is None
    block_count = sum(
        bool(report.rows and rows_give_blocks) or not block_pairing.needs_rows(report.results, key)
        for report in reports
    )
    try:
        row_pairing.bind(reference)(key)
    except NotPairedError:  # Such as a user's metric, whose function is not stored.
        return block_pairing
    row_count = sum(report.rows is not None for report in reports)
    if block_count != row_count:
        return block_pairing if block_count > row_count else row_pairing
    is_large = row_count * anchor.unit_count > _MAX_ROW_READS
    return block_pairing if is_large else row_pairing


def _get_block_layout(results: Results) -> Hashable:
    """Return a key that is equal for reports whose blocks hold the same units.

    It has the blocks' key and digest. Blocks by index add the fingerprint of the label order.
    """
    sums = results.block_sums
    assert sums is not None
    return sums.block_key, sums.digest, results.fingerprint if sums.block_key == "index" else None
