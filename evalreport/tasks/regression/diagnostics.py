"""The diagnostics and finding rules of regression."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import AggregatedData
from evalreport.diagnostics.examples import ExampleSource, get_input_positions
from evalreport.diagnostics.finding_rule import FindingRule
from evalreport.diagnostics.search_targets import SearchTarget, build_mean_target
from evalreport.diagnostics.task_analyses import TaskAnalyses
from evalreport.diagnostics.task_diagnostics import ConstantPrediction, TaskDiagnostics
from evalreport.findings import baseline, sampling, slices
from evalreport.metrics.base import Metric
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.examples import Examples
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation
from evalreport.schema.batch import Batch
from evalreport.tasks.regression import findings
from evalreport.tasks.regression.bias_targets import build_bias_targets
from evalreport.tasks.regression.error_sums import get_error_sums
from evalreport.tasks.regression.largest_errors import find_largest_errors
from evalreport.tasks.regression.mean_errors import MAE, RMSE
from evalreport.tasks.regression.residuals import summarize_residuals
from evalreport.uncertainty.excess_loss import StratifiedLosses
from evalreport.validation.examples import read_example
from evalreport.variance.sample import Sample


class RegressionDiagnostics(TaskDiagnostics):
    """The `TaskDiagnostics` of regression."""

    def get_finding_rules(self) -> Iterable[FindingRule]:
        """Return the rules on the errors, and the shared ones that need no classes."""
        return *findings.RULES, *baseline.COMMON_RULES, *sampling.COMMON_RULES, *slices.COMMON_RULES

    def compute_analyses(
        self,
        aggregated: AggregatedData,
        design: Sample,
        metric_values: MetricValues,
        metric_set: MetricSet,
    ) -> TaskAnalyses:
        """Summarize the residuals."""
        return TaskAnalyses(residuals=summarize_residuals(aggregated))

    def collect_examples(self, source: ExampleSource, record: Batch, results: Results) -> Examples:
        """Read the content of the rows with the largest errors."""
        positions = get_input_positions(record)[find_largest_errors(record)].tolist()
        contents = (read_example(source.rows, position) for position in positions)
        return Examples(largest_errors=tuple(contents))

    def build_search_targets(
        self, rows: RowData, metric_values: MetricValues, primary_metric: str, metric_set: MetricSet
    ) -> list[SearchTarget]:
        """Target the bias, and the absolute error, which outliers dominate less than its square."""
        losses = self.compute_unit_losses(rows, MAE)
        assert losses is not None
        high_error = build_mean_target("mae", MAE.description.title, losses, is_loss=True)
        return [*build_bias_targets(rows), high_error]

    def find_target_columns(self, aggregated: AggregatedData) -> set[str]:
        """Return the columns whose slices partition the targets into adjacent ranges.

        Any model predicts the lowest targets too high and the highest too low, so a bias in those
        slices is no fault. Ranges with a gap wider than the RMSE come from a true feature. A column
        needs two or more slices with positive weight, no overlap, and a smallest gap of at most the
        RMSE.
        """
        ranges_by_column = defaultdict(list)
        for (name, _), state in aggregated.slices.items():
            if state.counts.totals.weight_sum:
                ranges_by_column[name].append(get_error_sums(state).target_range)
        rmse = RMSE.compute_from_sums(get_error_sums(aggregated.overall))
        target_columns = set()
        for name, ranges in ranges_by_column.items():
            gaps = [upper[0] - lower[1] for lower, upper in pairwise(sorted(ranges))]
            if 0 <= min(gaps, default=-1) <= rmse:
                target_columns.add(name)
        return target_columns

    def list_constant_predictions(
        self, design: Sample, class_index: int | None
    ) -> list[ConstantPrediction]:
        """Return one output with no class, since each metric finds its own best constant."""
        no_classes = np.zeros(0, dtype=bool)
        rule = get_task_presentation(self).constant_prediction_text
        return [ConstantPrediction(rule, no_classes, no_classes)]

    def compute_unit_losses(self, rows: RowData, metric: Metric) -> StratifiedLosses | None:
        """Return each row's loss, in a single stratum, if `metric` is a mean loss."""
        if (row_losses := metric.compute_row_losses(rows)) is None:
            return None
        record = rows.record
        return StratifiedLosses(row_losses, self.get_strata(rows), record.weights, record.groups)
