"""The diagnostics and finding rules of multilabel."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import AggregatedData
from evalreport.aggregation.unit_counts import count_by_unit_and_class
from evalreport.diagnostics.examples import (
    ExampleSource,
    RowClasses,
    collect_row_examples,
    get_counted_rows,
    select_error_cells,
)
from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.diagnostics.search_targets import SearchTarget, build_unit_score_target
from evalreport.diagnostics.task_analyses import TaskAnalyses, compute_class_analyses
from evalreport.diagnostics.task_diagnostics import ConstantPrediction, TaskDiagnostics
from evalreport.findings import calibration, performance, scores
from evalreport.findings.collection import COMMON_CLASS_RULES
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.examples import Examples
from evalreport.results.report import Results
from evalreport.schema.batch import FALSE_NEGATIVE, FALSE_POSITIVE, Batch, LabelSets
from evalreport.tasks.multilabel.thresholds import collect_best_thresholds
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array
from evalreport.variance.sample import Sample

_NO_LABEL = -1


class MultilabelDiagnostics(TaskDiagnostics):
    """The `TaskDiagnostics` of multilabel classification."""

    def get_finding_rules(self) -> Iterable[FindingRule]:
        """Return the rules for rows that have a set of labels each."""
        return (
            *COMMON_CLASS_RULES,
            performance.make_leakage_rule(),
            performance.make_undefined_terms_rule(averages_absent_classes=True),
            scores.make_saturation_rule(_count_row_label_pairs),
            calibration.make_calibration_rule(bins_top_class=False),
        )

    def compute_analyses(
        self,
        aggregated: AggregatedData,
        design: Sample,
        metric_values: MetricValues,
        metric_set: MetricSet,
    ) -> TaskAnalyses:
        """Compute the label confusions, curves, calibration and each label's best threshold."""
        analyses = compute_class_analyses(
            aggregated, design, metric_values, metric_set, has_independent_items=False
        )
        return replace(
            analyses, label_thresholds=collect_best_thresholds(aggregated.overall.rankings)
        )

    def collect_examples(self, source: ExampleSource, record: Batch, results: Results) -> Examples:
        """Collect rows for each confused pair of labels, and for each label's errors."""
        assert isinstance(record.outcomes, LabelSets)
        table = record.outcomes.table
        table_by_label = table.tocsc()
        is_counted = get_counted_rows(record)

        def find_rows(label: int, outcome: int) -> Array:
            """Return the indices of the counted rows in which `label` has `outcome`."""
            entries = slice(table_by_label.indptr[label], table_by_label.indptr[label + 1])
            rows: Array = table_by_label.indices[entries][table_by_label.data[entries] == outcome]
            return rows[is_counted[rows]]

        def get_row_classes(row: int) -> RowClasses:
            """Decode the row's label sets from its outcomes, which are 2 × true + predicted."""
            entries = table[[row]]
            return RowClasses(
                tuple(entries.indices[entries.data >= FALSE_NEGATIVE].tolist()),
                tuple(entries.indices[entries.data % 2 == 1].tolist()),
            )

        displayed_labels = results.confusion.select_displayed_classes(results.schema.n_classes)
        rows_by_cell = {
            (missed, added): np.intersect1d(
                find_rows(missed, FALSE_NEGATIVE), find_rows(added, FALSE_POSITIVE)
            )
            for missed, added in select_error_cells(results.confusion, displayed_labels)
        }
        for label in sorted(displayed_labels):
            rows_by_cell[label, _NO_LABEL] = find_rows(label, FALSE_NEGATIVE)
            rows_by_cell[_NO_LABEL, label] = find_rows(label, FALSE_POSITIVE)
        return collect_row_examples(source, record, results.schema, rows_by_cell, get_row_classes)

    def build_search_targets(
        self, rows: RowData, metric_values: MetricValues, primary_metric: str, metric_set: MetricSet
    ) -> list[SearchTarget]:
        """Target per-row F1, which is 1 for a row with no true and no predicted label.

        Return no target if there are no predictions.
        """
        if not rows.schema.has_predictions:
            return []
        counts = count_by_unit_and_class(rows.record.outcomes, rows.schema.n_classes)
        row_f1 = np.where(
            counts.sum_by_unit(counts.tp + counts.fp + counts.fn), counts.compute_f1(), 1
        )
        return [
            build_unit_score_target(rows, row_f1, counts.sum_by_unit(counts.tp + counts.fn > 0))
        ]

    def list_constant_predictions(
        self, design: Sample, class_index: int | None
    ) -> list[ConstantPrediction]:
        """Return the label sets that maximize accuracy, specificity, F1, precision or recall.

        `class_index` is ignored.
        """
        counts = design.confusion_counts
        label_indices = np.arange(len(counts.support))
        best_f1_labels = _maximize_constant_f1(counts)
        masks = {
            "no label": label_indices < 0,
            "every label": label_indices >= 0,
            "each label's majority value": counts.support > counts.total / 2,
            "the most frequent label": label_indices == counts.support.argmax(),
            f"the {best_f1_labels.sum():,} most frequent labels": best_f1_labels,
        }
        return [ConstantPrediction(rule, mask, counts.is_present) for rule, mask in masks.items()]


def _count_row_label_pairs(context: FindingContext) -> int:
    """Return the number of (row, label) pairs, each of which is a term of log loss."""
    return context.results.unit_count * context.results.schema.n_classes


def _maximize_constant_f1(counts: ConfusionCounts) -> Array:
    """Return a mask of the labels that maximize micro F1 when predicted for every row.

    The optimum consists of the k most frequent labels for some k.
    """
    order = np.argsort(-counts.support)
    true_positives = counts.support[order].cumsum()
    half_f1 = safe_divide(true_positives, counts.total[order].cumsum() + counts.support.sum(), 0)
    return np.isin(np.arange(len(order)), order[: half_f1.argmax() + 1])
