"""The data behind a report: either finished results, or statistics analyzed on first use."""

from abc import ABC, abstractmethod
from functools import cached_property

from evalreport.aggregation.statistics import AggregatedData
from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.values import MetricValues
from evalreport.results.confusion_matrix import ConfusionMatrix
from evalreport.results.report import Evaluation
from evalreport.results.slices import WeakSpots
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.imports import disable_gc_during_import
from evalreport.variance.sample import Sample


class ReportSource(ABC):
    """What a `Report` reads its members from.

    Attributes
    ----------
    schema : InputSchema
    metric_values : MetricValues
    record : Batch or None
        The rows that the report keeps, if any.
    """

    def __init__(
        self, schema: InputSchema, metric_values: MetricValues, record: Batch | None
    ) -> None:
        """Store the parts that are available without running the analyses."""
        self.schema = schema
        self.metric_values = metric_values
        self.record = record

    @property
    @abstractmethod
    def evaluation(self) -> Evaluation:
        """The results of all analyses, with the record."""

    def get_confusion_matrix(self) -> ConfusionMatrix:
        """Return the nonzero cells of the confusion matrix."""
        return self.evaluation.results.confusion

    def get_weak_spots(self) -> WeakSpots | None:
        """Return the result of the weak spot search, or None if there was no search."""
        return self.evaluation.results.weak_spots

    def build_sampling_design(self) -> Sample | None:
        """Return the design for computing further metrics, or None if no rows are kept."""
        return None if self.record is None else Sample.from_record(self.record, self.schema)


class FinishedSource(ReportSource):
    """Results whose analyses have run, such as those of a loaded or a logged report."""

    def __init__(self, evaluation: Evaluation) -> None:
        """Wrap the results and the record of `evaluation`."""
        results = evaluation.results
        super().__init__(results.schema, results.metric_values, evaluation.record)
        self._evaluation = Evaluation(results, evaluation.record)

    @property
    def evaluation(self) -> Evaluation:
        """The wrapped results and record."""
        return self._evaluation


class LazySource(ReportSource):
    """Aggregated statistics whose analyses run on first use, because they import SciPy."""

    def __init__(
        self, aggregated: AggregatedData, metric_values: MetricValues, request: ReportRequest
    ) -> None:
        """Store the inputs of the analyses."""
        super().__init__(aggregated.schema, metric_values, aggregated.record)
        self.aggregated = aggregated
        self.request = request

    @cached_property
    def evaluation(self) -> Evaluation:
        """The results of all analyses, computed once."""
        with disable_gc_during_import():
            from evalreport.builder.analysis import build_results

        return build_results(self.aggregated, self.metric_values, self.request)

    def get_confusion_matrix(self) -> ConfusionMatrix:
        """Return the confusion matrix without running the analyses."""
        return ConfusionMatrix.from_counts(self.aggregated.overall.counts.confusion, self.schema)

    def get_weak_spots(self) -> WeakSpots | None:
        """Return the weak spots, without computing the metrics of every slice if possible.

        With a baseline, all analyses run, since the comparison adds the degraded spots.
        """
        is_analyzed = "evaluation" in vars(self)
        if is_analyzed or self.request.baseline:  # A baseline adds the spots that degraded.
            return super().get_weak_spots()
        from evalreport.diagnostics.headline import get_default_primary_metric
        from evalreport.diagnostics.weak_spots.spots import build_targets, find_weak_spots

        primary_metric = self.request.primary_metric or get_default_primary_metric(
            self.metric_values, self.schema
        )
        targets = build_targets(
            self.aggregated, self.metric_values, primary_metric, self.request.metric_set
        )
        return find_weak_spots(self.aggregated, targets)

    def build_sampling_design(self) -> Sample | None:
        """Return the design of the aggregated rows if they were retained, else of the record."""
        if self.aggregated.overall.rows is None:
            return super().build_sampling_design()
        return Sample(self.aggregated.overall, self.schema)
