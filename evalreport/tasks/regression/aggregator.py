"""How regression reduces a batch to sufficient statistics."""

import numpy as np

from evalreport.aggregation.aggregator import TaskAggregator
from evalreport.aggregation.counts import MeanTerms, OutcomeCounts, WeightTotals
from evalreport.aggregation.id_checksum import hash_ids
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.means import Mean
from evalreport.tasks.regression.error_sums import ErrorSums, Term, compute_term
from evalreport.tasks.regression.mean_errors import MEAN_ERROR_METRICS
from evalreport.tasks.regression.row_summary import (
    OverallRowSummary,
    RowSummary,
    compute_target_keys,
)
from evalreport.utils.types import Array


class RegressionAggregator(TaskAggregator):
    """The `TaskAggregator` of regression."""

    def count_outcomes(self, batch: Batch, schema: InputSchema) -> OutcomeCounts:
        """Sum the errors of the rows."""
        sums = ErrorSums.from_batch(batch)
        one, absolute = Term.ONE, Term.ABSOLUTE_ERROR
        mean_absolute_error = Mean(
            sums.sums[one],
            sums.products[one, one],
            sums.sums[absolute],
            sums.products[one, absolute],
            sums.products[absolute, absolute],
        )
        totals = WeightTotals.from_weights(len(batch), batch.weights)
        return OutcomeCounts(totals, means={"mae": mean_absolute_error}, task_statistics=sums)

    def compute_outcome_terms(
        self, batch: Batch, unit_counts: UnitClassCounts
    ) -> dict[str, MeanTerms]:
        """Return each row's term in every metric that is a function of one mean."""
        pairs = batch.numeric_pairs
        return {
            metric.description.key: MeanTerms(compute_term(pairs, metric.term), batch.weights)
            for metric in MEAN_ERROR_METRICS
        }

    def summarize_stream_rows(
        self, batch: Batch, schema: InputSchema, *, is_slice: bool
    ) -> RowSummary:
        """Bin the absolute errors and, unless `is_slice`, keep the figure data and checksum."""
        if is_slice:
            return RowSummary.from_batch(batch)
        return OverallRowSummary.from_stream_batch(batch, schema)

    def sum_hashes_by_class(self, batch: Batch, hashes: Array, schema: InputSchema) -> Array:
        """Return a single sum, of each row's hash times its target's hash, modulo 2⁶⁴."""
        target_hashes = hash_ids(compute_target_keys(batch.numeric_pairs))
        return np.array([(hashes * target_hashes).sum()])
