"""Selects the run whose settings and rows all others adopt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evalreport.builder.loaded_report import LoadedReport
from evalreport.builder.metric_selection import MetricSelection
from evalreport.results.report import Evaluation


def load_reference(reports: Sequence[LoadedReport], selection: MetricSelection) -> Evaluation:
    """Load the report with the most common settings and the most complete rows.

    Its catalog gains the descriptions of the selected metrics that it lacks. A report that has the
    tested metric, or can compute it, takes precedence over both criteria.
    """
    key, named_metric = selection.key, selection.metric_set.named.get(selection.key)
    settings_counts = Counter(selection.get_settings(report.results) for report in reports)
    order_counts = Counter(report.rows.order_key for report in reports if report.rows)

    def compute_priority(report: LoadedReport) -> tuple[int, ...]:
        """Return a sort key in which the best reference is the largest."""
        rows, results = report.rows, report.results
        can_compute = bool(
            rows and named_metric and not named_metric.get_unsupported_reason(results.schema)
        )
        priority = (
            can_compute or not np.isnan(results.metric_values.get_value(key, results.schema)),
            settings_counts[selection.get_settings(results)],
        )
        if rows is None:
            return *priority, False, results.groups is not None
        order_count = order_counts[rows.order_key]
        return *priority, True, rows.has_groups, rows.has_folds, order_count, rows.has_ids

    reference = max(reports, key=compute_priority).load_evaluation(with_rows=True)
    all_results = [report.results for report in reports]
    return replace(reference, results=selection.add_descriptions(reference.results, all_results))
