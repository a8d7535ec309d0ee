"""The steps of `builder.pipeline`, returning a `Report`."""

from evalreport.aggregation.statistics import AggregatedData
from evalreport.api.report import Report
from evalreport.builder import pipeline
from evalreport.diagnostics.request import ReportRequest
from evalreport.schema.batch import Batch
from evalreport.schema.options import Options
from evalreport.validation.prepare import InputPlan, RawArguments


def build_report(aggregated: AggregatedData, request: ReportRequest) -> Report:
    """Return the report of aggregated statistics."""
    return Report(pipeline.build_source(aggregated, request))


def evaluate_batch(plan: InputPlan, batch: Batch, request: ReportRequest) -> Report:
    """Return the report of a validated batch that has all the rows."""
    return Report(pipeline.build_source_from_batch(plan, batch, request))


def evaluate_arguments(arguments: RawArguments, options: Options, request: ReportRequest) -> Report:
    """Return the report of raw arguments that have all the rows."""
    return Report(pipeline.build_source_from_arguments(arguments, options, request))
