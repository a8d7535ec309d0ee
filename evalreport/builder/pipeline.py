"""The steps from raw arguments to the source of a report: validate, aggregate, compute metrics."""

from dataclasses import replace

from evalreport.aggregation.statistics import AggregatedData, aggregate_batch
from evalreport.builder.gap_metrics import add_gap_metrics
from evalreport.builder.source import FinishedSource, LazySource, ReportSource
from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.gate_syntax import get_slice_columns
from evalreport.metrics.named.user_defined import FUNCTION_ERROR_PREFIX
from evalreport.metrics.task_metrics import get_task_metrics
from evalreport.metrics.values import MetricValues, compute_metrics
from evalreport.schema.batch import Batch
from evalreport.schema.options import Options
from evalreport.tasks import get_task
from evalreport.utils.errors import InputError, mark_argument
from evalreport.validation.encoder import ModelOutputs
from evalreport.validation.prepare import InputPlan, RawArguments, prepare_batch


def build_source(aggregated: AggregatedData, request: ReportRequest) -> LazySource:
    """Check `request` against the data, compute the metrics, and select the baseline report."""
    if metrics := get_task_metrics(aggregated.schema.task).list_schema_metrics(aggregated.schema):
        request = replace(request, metric_set=request.metric_set.extend(metrics))
    request.validate(aggregated.schema)
    request = add_gap_metrics(request, aggregated.overall.sensitive_features)
    request.validate_slice_columns(aggregated.binnings)
    aggregated = aggregated.drop_degenerate_threshold()
    metric_values = compute_metrics(aggregated.overall, aggregated.schema, request.metric_set)
    if request.primary_metric is not None:
        _validate_primary_metric(request.primary_metric, metric_values)
    if request.baseline and request.baseline.alternatives:
        from evalreport.comparison.baseline_selection import select_baseline
        from evalreport.comparison.test_set import compute_test_set

        baseline = select_baseline(request.baseline, compute_test_set(aggregated, metric_values))
        request = replace(request, baseline=baseline)
    return LazySource(aggregated, metric_values, request)


def build_source_from_batch(plan: InputPlan, batch: Batch, request: ReportRequest) -> LazySource:
    """Aggregate a validated `batch` that has all the rows, and compute its metrics."""
    ranking_plan = request.build_ranking_plan(plan.schema, len(batch))
    aggregated = aggregate_batch(batch, plan.schema, plan.binnings or {}, ranking_plan)
    aggregated = replace(aggregated, sensitive_binnings=plan.sensitive_binnings or {})
    return build_source(aggregated, request)


def build_source_from_arguments(
    arguments: RawArguments, options: Options, request: ReportRequest
) -> ReportSource:
    """Validate and aggregate `arguments` that have all the rows, and compute their metrics.

    With examples, the analyses run eagerly, because the caller may change or close them later.
    """
    arguments = replace(arguments, gate_columns=get_slice_columns(request.gates))
    options = request.metric_set.get_encoder_options(options)
    plan, batch = prepare_batch(arguments, options, get_task(options.get("task")))
    source = build_source_from_batch(plan, batch, request)
    if arguments.examples is None:
        return source
    from evalreport.builder.analysis import build_results
    from evalreport.diagnostics.examples import ExampleSource

    outputs = ModelOutputs(arguments.y, arguments.y_pred, arguments.scores)
    examples = ExampleSource(arguments.examples, outputs, options)
    return FinishedSource(
        build_results(source.aggregated, source.metric_values, source.request, examples)
    )


def _validate_primary_metric(key: str, metric_values: MetricValues) -> None:
    """Raise `InputError` if the primary metric `key` is a user's function that raised."""
    reason = metric_values.undefined_reasons.get(key, "")
    if reason.startswith(FUNCTION_ERROR_PREFIX):
        raise InputError(
            f"{mark_argument('primary_metric', key)} cannot be computed, because {reason}. It is "
            "called with y, y_pred or the scores, and sample_weight if there are weights or a "
            "prevalence."
        )
