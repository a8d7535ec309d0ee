"""The diagnostics and finding rules of classification."""

from collections.abc import Iterable

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import AggregatedData
from evalreport.diagnostics.examples import (
    ExampleSource,
    RowClasses,
    collect_row_examples,
    get_counted_rows,
    select_error_cells,
)
from evalreport.diagnostics.finding_rule import FindingRule
from evalreport.diagnostics.search_targets import (
    SearchTarget,
    build_mean_target,
    is_judged_by_ranking,
)
from evalreport.diagnostics.task_analyses import TaskAnalyses, compute_class_analyses
from evalreport.diagnostics.task_diagnostics import TaskDiagnostics
from evalreport.findings import calibration, labels, performance, scores
from evalreport.findings.collection import COMMON_CLASS_RULES
from evalreport.findings.numeric_labels import NUMERIC_LABELS
from evalreport.metrics.base import Metric
from evalreport.metrics.catalog import make_class_key
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.examples import Examples
from evalreport.results.report import Results
from evalreport.schema.batch import Batch, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.uncertainty.excess_loss import StratifiedLosses
from evalreport.utils import formatting
from evalreport.utils.types import Array
from evalreport.variance.sample import Sample

_MAX_MONITORED_CLASSES = 3


class ClassificationDiagnostics(TaskDiagnostics):
    """The `TaskDiagnostics` of classification."""

    def get_finding_rules(self) -> Iterable[FindingRule]:
        """Return the rules for independent rows that have one class each."""
        return (
            *COMMON_CLASS_RULES,
            NUMERIC_LABELS,
            labels.LABELS_DIFFER,
            labels.NO_POSITIVE_CLASS,
            performance.make_leakage_rule(),
            performance.make_confusion_rule(),
            performance.make_undefined_terms_rule(),
            scores.make_saturation_rule(lambda context: context.results.unit_count),
            calibration.make_calibration_rule(),
        )

    def compute_analyses(
        self,
        aggregated: AggregatedData,
        design: Sample,
        metric_values: MetricValues,
        metric_set: MetricSet,
    ) -> TaskAnalyses:
        """Compute the confusion matrix, curves, operating points and calibration."""
        return compute_class_analyses(
            aggregated, design, metric_values, metric_set, has_independent_items=True
        )

    def collect_examples(self, source: ExampleSource, record: Batch, results: Results) -> Examples:
        """Collect misclassified rows for each displayed cell of the confusion matrix."""
        pairs = record.class_pairs
        no_prediction = results.schema.n_classes

        def get_row_classes(row: int) -> RowClasses:
            """Return the row's true class, and its predicted class if it has one."""
            predicted = int(pairs.predicted[row])
            return RowClasses(
                (int(pairs.truth[row]),), (predicted,) if predicted < no_prediction else ()
            )

        wrong_rows = np.flatnonzero((pairs.truth != pairs.predicted) & get_counted_rows(record))
        truth = pairs.truth[wrong_rows]
        predicted = pairs.predicted[wrong_rows]
        displayed_classes = results.confusion.select_displayed_classes(results.schema.n_classes)
        cells = select_error_cells(results.confusion, displayed_classes)
        cells += [(index, no_prediction) for index in sorted(displayed_classes)]
        rows_by_cell = {
            cell: wrong_rows[(truth == cell[0]) & (predicted == cell[1])] for cell in cells
        }
        largest_first = dict(sorted(rows_by_cell.items(), key=lambda item: -len(item[1])))
        return collect_row_examples(
            source, record, results.schema, largest_first, get_row_classes, results.mistakes
        )

    def build_search_targets(
        self, rows: RowData, metric_values: MetricValues, primary_metric: str, metric_set: MetricSet
    ) -> list[SearchTarget]:
        """Target the primary metric's loss, log loss for a ranking, or accuracy and recalls.

        The first case that applies is used. A ranking metric without a log loss has no target, and
        only the monitored classes that are rare have a recall target.
        """
        record = rows.record
        schema = rows.schema
        truth = rows.pairs.truth
        metric = metric_set.get_definition(primary_metric)

        def get_title(key: str) -> str:
            """Return the title of metric `key` for use inside a sentence."""
            return formatting.to_sentence_case(metric_values.catalog.get_title(key, schema))

        if isinstance(metric, Metric) and primary_metric in metric_values.values:
            losses = self.compute_unit_losses(rows, metric)
            if losses is not None:
                title = get_title(primary_metric)
                return [build_mean_target(primary_metric, title, losses, is_loss=True)]
        # The errors at a threshold that the user did not set say nothing of a ranking.
        if is_judged_by_ranking(metric, schema):
            if "log_loss" not in metric_values.values:
                return []
            # One stratum, since within a class the log loss only restates the score.
            log_losses = metric_set.metrics["log_loss"].compute_row_losses(rows)
            if log_losses is None:
                return []
            losses = StratifiedLosses(
                log_losses, np.zeros_like(truth), record.weights, record.groups
            )
            return [build_mean_target("log_loss", get_title("log_loss"), losses, is_loss=True)]

        errors = (truth != rows.pairs.predicted).astype(np.float64)
        losses = StratifiedLosses(errors, truth, record.weights, record.groups)
        targets = [build_mean_target("accuracy", "accuracy", losses)]
        monitored_classes = set(self.select_monitored_classes(metric_values, schema))
        for class_index in monitored_classes & set(metric_values.rare_classes.tolist()):
            class_rows = np.flatnonzero(truth == class_index)
            key = make_class_key("recall", schema.labels[class_index])
            losses = StratifiedLosses(
                errors[class_rows],
                truth[class_rows],
                take_rows(record.weights, class_rows),
                take_rows(record.groups, class_rows),
            )
            targets.append(build_mean_target(key, get_title(key), losses)._replace(rows=class_rows))
        return targets

    def select_monitored_classes(self, overall: MetricValues, schema: InputSchema) -> list[int]:
        """Return both binary classes, or the rarest classes, whose errors accuracy can hide.

        At most `_MAX_MONITORED_CLASSES` of `overall.rare_classes` are returned, rarest first.
        """
        if schema.is_binary:
            return [0, 1]
        rare_classes = overall.rare_classes
        rarest_first = np.argsort(overall.per_class["support"][rare_classes], kind="stable")
        return [int(index) for index in rare_classes[rarest_first[:_MAX_MONITORED_CLASSES]]]

    def get_strata(self, rows: RowData) -> Array:
        """Return each row's true class, so that tests adjust for the class distribution."""
        return rows.pairs.truth

    def compute_unit_losses(self, rows: RowData, metric: Metric) -> StratifiedLosses | None:
        """Return each row's loss, stratified by true class, if `metric` is a mean loss.

        Return None for any other metric, or if the schema does not support it.
        """
        row_losses = (
            None if metric.get_unsupported_reason(rows.schema) else metric.compute_row_losses(rows)
        )
        if row_losses is None:
            return None
        return StratifiedLosses(
            row_losses, self.get_strata(rows), rows.record.weights, rows.record.groups
        )

    def lacks_classes_to_average(self, design: Sample) -> bool:
        """Return whether the slice has fewer than two true classes."""
        return int(np.count_nonzero(design.confusion_counts.support)) < 2
