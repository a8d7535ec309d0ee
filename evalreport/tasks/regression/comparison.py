"""How regression compares two evaluations."""

from evalreport.aggregation.id_checksum import IdChecksum
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.comparison.task_comparison import RecodedRows, TaskComparison
from evalreport.schema.batch import Batch, NumericPairs, Outcomes
from evalreport.schema.input_schema import InputSchema
from evalreport.tasks.regression import row_summary
from evalreport.utils.types import Array


class RegressionComparison(TaskComparison):
    """The `TaskComparison` of regression."""

    def extract_target_keys(self, outcomes: Outcomes) -> Array:
        """Return the bits of each target in single precision."""
        return row_summary.compute_target_keys(Batch(outcomes).numeric_pairs)

    def compute_target_checksum(
        self, state: SufficientStatistics, schema: InputSchema
    ) -> IdChecksum:
        """Return the checksum of the kept rows, or the one that a stream accumulated."""
        if state.rows is None:
            return row_summary.get_overall_summary(state).target_checksum
        return row_summary.compute_target_checksum(state.rows.record, schema)

    def get_score_aspects(self, both_are_binary: bool) -> dict[str, str]:
        """Return the titles of RMSE and MAE by key, whatever the value of `both_are_binary`."""
        return {"rmse": "RMSE", "mae": "MAE"}

    def recode_baseline_rows(
        self, record: Batch, baseline: InputSchema, candidate: InputSchema, class_index_map: Array
    ) -> RecodedRows:
        """Return the baseline's rows unchanged, since numbers have no encoding."""
        return RecodedRows(record, baseline)

    def make_perfect_outcomes(self, outcomes: Outcomes) -> Outcomes:
        """Return outcomes in which each prediction is the target."""
        truth = Batch(outcomes).numeric_pairs.truth
        return NumericPairs(truth, truth)
