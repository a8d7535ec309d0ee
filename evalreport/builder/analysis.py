"""Runs every analysis on the aggregated data of an evaluation."""

import platform
from dataclasses import replace

import numpy as np
import scipy

from evalreport.aggregation.score_sums import ScoreSums
from evalreport.aggregation.statistics import AggregatedData, limit_concurrent_job_size
from evalreport.comparison.baseline_gates import apply_baseline_rules
from evalreport.comparison.baseline_recomputation import recompute_baseline
from evalreport.comparison.block_sums import compute_block_sums
from evalreport.comparison.compare import compare_with_gains
from evalreport.comparison.degraded_spots import add_degraded_spots
from evalreport.comparison.fingerprint import compute_label_fingerprint
from evalreport.comparison.gates import evaluate_gate
from evalreport.comparison.overall_verdict import build_verdict
from evalreport.comparison.test_set import compute_test_set
from evalreport.diagnostics.examples import ExampleSource
from evalreport.diagnostics.fairness import compute_fairness
from evalreport.diagnostics.finding_rule import FindingContext
from evalreport.diagnostics.folds import compute_fold_metrics
from evalreport.diagnostics.headline import build_headline, get_default_primary_metric
from evalreport.diagnostics.request import ReportRequest
from evalreport.diagnostics.slices import compute_slice_metrics
from evalreport.diagnostics.task_diagnostics import get_task_diagnostics
from evalreport.diagnostics.weak_spots.spots import build_targets, find_weak_spots
from evalreport.findings.collection import collect_findings
from evalreport.metrics.values import MetricValues
from evalreport.results.examples import Examples
from evalreport.results.report import Evaluation, GroupCount, Results
from evalreport.results.review import get_current_date
from evalreport.results.verdict import Headline
from evalreport.uncertainty.intervals import IntervalCalculator
from evalreport.utils.parallel import run_concurrently
from evalreport.variance.sample import Sample
from evalreport.version import VERSION


def build_results(
    aggregated: AggregatedData,
    metric_values: MetricValues,
    request: ReportRequest,
    source: ExampleSource | None = None,
) -> Evaluation:
    """Analyze the model, compare it with the baseline, and add gates, findings and the verdict.

    Examples are read from `source` if it is passed and the rows were kept.
    """
    schema = aggregated.schema
    task = get_task_diagnostics(schema.task)
    design = Sample(aggregated.overall, schema)
    headline = build_headline(request, design, metric_values)
    results, block_sums = run_concurrently(
        lambda: _analyze_model(aggregated, design, metric_values, headline, request),
        lambda: compute_block_sums(aggregated, design, metric_values, headline, request),
        _get_concurrent_job_size(aggregated, request),
    )
    evaluation = Evaluation(replace(results, block_sums=block_sums), aggregated.record)
    if request.baseline is not None:
        baseline = recompute_baseline(
            request.baseline, evaluation, request.metric_set, build_results
        )
        request = replace(request, baseline=baseline)
        evaluation = _add_comparison(evaluation, baseline, aggregated, design, request)
    results = evaluation.results
    record = evaluation.record
    if source is not None and record is not None:
        examples = (
            task.collect_examples(source, record, results) if schema.has_predictions else Examples()
        )
        results = replace(results, examples=examples)
    gates = tuple(evaluate_gate(gate, results, aggregated, request) for gate in request.gates)
    results = replace(results, gates=apply_baseline_rules(gates, results, request))
    context = FindingContext(
        results, design.class_sizes, aggregated.overall.score_sums or ScoreSums({})
    )
    results = replace(results, findings=collect_findings(task.get_finding_rules(), context))
    return Evaluation(replace(results, verdict=build_verdict(results)), record)


def _get_concurrent_job_size(aggregated: AggregatedData, request: ReportRequest) -> int:
    """Return the `job_size` of the block sums for `run_concurrently`, or 0 for no thread.

    It is 0 if the rows were not retained, or if a named metric is a user's function.
    """
    rows, metrics = aggregated.overall.rows, request.metric_set.named.values()
    # A user's metric function need not be thread-safe.
    if rows is None or any(metric.description.is_approximate for metric in metrics):
        return 0
    return limit_concurrent_job_size(rows.record, len(rows.record))


def _analyze_model(
    aggregated: AggregatedData,
    design: Sample,
    metric_values: MetricValues,
    headline: Headline,
    request: ReportRequest,
) -> Results:
    """Run the analyses that depend on neither the baseline nor the gates."""
    schema = aggregated.schema
    statistics = aggregated.overall
    record = aggregated.record
    metric_set = request.metric_set
    primary_metric = request.primary_metric or get_default_primary_metric(metric_values, schema)
    analyses = get_task_diagnostics(schema.task).compute_analyses(
        aggregated, design, metric_values, metric_set
    )
    targets = build_targets(aggregated, metric_values, primary_metric, metric_set)
    group_count = None
    if statistics.groups is not None:
        group_count = GroupCount(len(statistics.groups.keys), design.effective_size)
    return Results(
        title=request.title,
        review=request.review,
        evaluation_date=get_current_date(),
        schema=schema,
        unit_count=statistics.counts.unit_count,
        effective_unit_count=statistics.counts.effective_unit_count,
        metric_values=metric_values,
        uncertainty=IntervalCalculator(design, metric_values, metric_set).compute_all(),
        headline=headline,
        confusion=analyses.confusion,
        curves=analyses.curves,
        thresholds=analyses.operating_points,
        label_thresholds=analyses.label_thresholds,
        entities=analyses.entities,
        unmeasured_count=statistics.counts.unmeasured_count,
        calibration=analyses.calibration,
        images=analyses.images,
        residuals=analyses.residuals,
        gains=analyses.gains,
        fairness=compute_fairness(aggregated),
        mistakes=aggregated.mistakes,
        has_ids=aggregated.has_ids,
        slices=compute_slice_metrics(
            aggregated, design, metric_values, primary_metric, metric_set, targets
        ),
        fingerprint=None if record is None else compute_label_fingerprint(record.outcomes, schema),
        test_set=compute_test_set(aggregated, metric_values),
        identifier_columns=tuple(
            name for name, binning in aggregated.binnings.items() if binning.is_identifier
        ),
        ignored_count=aggregated.ignored_count,
        weak_spots=find_weak_spots(aggregated, targets),
        folds=compute_fold_metrics(aggregated, metric_values, primary_metric, metric_set),
        groups=group_count,
        is_binned=statistics.rankings is not None and statistics.rankings.is_binned,
        versions={
            "evalreport": VERSION,
            "NumPy": np.__version__,
            "SciPy": scipy.__version__,
            "Python": platform.python_version(),
        },
    )


def _add_comparison(
    evaluation: Evaluation,
    baseline: Evaluation,
    aggregated: AggregatedData,
    design: Sample,
    request: ReportRequest,
) -> Evaluation:
    """Add the comparison and, if rows are paired, the newly wrong rows and the degraded spots."""
    comparison, gains, paired = compare_with_gains(
        evaluation, baseline, request.metric_set, design, request.equivalence_margin
    )
    results = replace(evaluation.results, comparison=comparison)
    record = evaluation.record
    if record is not None and gains is not None:
        record = replace(record, is_newly_wrong=gains < 0)
    if paired is not None:
        results = add_degraded_spots(results, aggregated, paired, request.metric_set)
    return Evaluation(results, record)
