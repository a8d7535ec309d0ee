"""The result of an evaluation.

Later steps import SciPy, matplotlib, seaborn and MLflow, which takes seconds,
so each is imported where it is first needed.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evalreport.api import frames, loading, saving
from evalreport.api.mappings import MetricMapping
from evalreport.api.per_image import build_per_image_frame
from evalreport.builder.on_demand import OnDemandMetrics, requires_on_demand_metric
from evalreport.builder.pipeline import build_source
from evalreport.builder.source import FinishedSource, LazySource, ReportSource
from evalreport.diagnostics.request import ReportRequest, parse_request
from evalreport.metrics.task_metrics import TaskMetrics, get_task_metrics
from evalreport.metrics.values import MetricValues
from evalreport.results.report import Evaluation, Results
from evalreport.results.verdict import Finding
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.tasks import get_task
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.models import bind_model
from evalreport.tracking.registry import create_tracker
from evalreport.tracking.tracker import Tracker
from evalreport.utils import formatting
from evalreport.utils.console import make_printable
from evalreport.utils.errors import InputError, TemplateError, mark_argument
from evalreport.utils.imports import disable_gc_during_import
from evalreport.validation.prepare import validate_options

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from mlflow.models.model import ModelInfo

    from evalreport.rendering.user_templates import UserTemplates


# The metric whose reason for being undefined explains why a figure is missing.
_REQUIRED_METRIC_BY_FIGURE = {
    "gains": "average_precision",
    "roc": "roc_auc_macro",
    "pr": "roc_auc_macro",
    "calibration": "ece",
}


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The immutable result of `evaluate`, `log_evaluation`, `Accumulator.report` or `load`.

    Examples
    --------
    >>> from evalreport import evaluate
    >>> report = evaluate(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    >>> report.metrics["recall_by_class/cat"]
    0.5
    >>> report.per_class["support"].to_dict()
    {'cat': 2, 'dog': 1}
    """

    _source: ReportSource
    _stream_images: Batch | None = None
    """For finished results of a stream of masks, which have no record: each image's counts."""

    @property
    def _schema(self) -> InputSchema:
        """The task, classes and options that the input was read with."""
        return self._source.schema

    @property
    def _metric_values(self) -> MetricValues:
        """The overall and per-class metric values."""
        return self._source.metric_values

    @property
    def _record(self) -> Batch | None:
        """The rows that the report keeps, if any."""
        return self._source.record

    @property
    def _images(self) -> Batch | None:
        """The rows from which a task with images can tabulate its per-image metrics."""
        if isinstance(self._source, LazySource):
            return self._source.aggregated.overall.counts.images
        return self._stream_images or self._record

    @property
    def _evaluation(self) -> Evaluation:
        """The results and the record. The first access may run the analyses."""
        return self._source.evaluation

    @property
    def _results(self) -> Results:
        """The results of all analyses."""
        return self._evaluation.results

    @property
    def _task_metrics(self) -> TaskMetrics:
        """The metric definitions of the task."""
        return get_task_metrics(self._schema.task)

    @cached_property
    def _on_demand_metrics(self) -> OnDemandMetrics:
        """The calculator of the parameterized metrics that were not requested."""
        return OnDemandMetrics(self._task_metrics, self._source.build_sampling_design())

    def _resolve_value(self, key: str) -> float | str:
        """Return the value of the metric `key`, or a message that says why it has none."""
        if requires_on_demand_metric(key, self._metric_values, self._task_metrics):
            return self._on_demand_metrics.compute_value(key)
        value = self._metric_values.get_value(key, self._schema)
        if not math.isnan(value):
            return value
        try:
            self._metric_values.catalog.validate_key(key, self._schema, "The key")
        except InputError as error:
            return str(error)
        reason = self._metric_values.get_undefined_reason(key, self._schema)
        return f"{key} is undefined, because {reason}."

    def _resolve_interval(self, key: str) -> tuple[float, float] | str:
        """Return the interval of the metric `key`, or a message that says why it has none."""
        if requires_on_demand_metric(key, self._metric_values, self._task_metrics):
            return self._on_demand_metrics.compute_interval(key)
        value = self._resolve_value(key)
        if isinstance(value, str):
            return value
        if interval := self._results.get_interval(key):
            return interval
        return f"{key} has no interval: {self._results.get_no_interval_reason(key)}."

    @property
    def metrics(self) -> dict[str, float]:
        """A new dict of values by key. An undefined metric raises a KeyError with the reason."""
        return MetricMapping(self._metric_values.values, self._resolve_value)

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% intervals, by metric key or by a key such as "recall_by_class/cat"."""
        listed = {
            key: interval
            for key, interval in self._results.uncertainty.intervals.items()
            if key not in self._metric_values.unlisted
        }
        return MetricMapping(listed, self._resolve_interval)

    @property
    def thresholds(self) -> pd.DataFrame:
        """A binary task's operating points by objective, or each multilabel label's best F1."""
        return frames.build_thresholds_frame(self._results)

    @property
    def gains(self) -> pd.DataFrame:
        """A binary task's positives and lift by decile of the scores, highest scores first."""
        return frames.build_gains_frame(self._results)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the finished results, without the user's metric functions or the score matrix."""
        record = self._evaluation.record
        if record is not None:
            record = replace(record, all_scores=None)
        return wrap_results, (self._results, record, None if record else self._images)

    @property
    def per_class(self) -> pd.DataFrame:
        """Counts and rates, indexed by label. NaN means undefined."""
        return frames.build_per_class_frame(self._metric_values, self._schema)

    @property
    def per_image(self) -> pd.DataFrame:
        """Segmentation's per-image metrics, indexed by (image, class)."""
        return build_per_image_frame(self._images, self._schema)

    @property
    def confusion_matrix(self) -> pd.DataFrame:
        """Rows are true classes and columns are predicted classes. Sparse above 2,000 classes."""
        return frames.build_confusion_frame(self._source.get_confusion_matrix(), self._schema)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The findings, warnings first. Each has a stable `code`, a `message` and a `severity`."""
        return self._results.findings

    @property
    def slices(self) -> pd.DataFrame:
        """Support and every metric, indexed by (column, value)."""
        return frames.build_slices_frame(self._results)

    @property
    def weak_spots(self) -> pd.DataFrame:
        """Rules on the `slices` columns where the model does worst, most significant first."""
        return frames.build_weak_spots_frame(self._source.get_weak_spots())

    @property
    def mistakes(self) -> pd.DataFrame:
        """Every wrong row of a one-shot call: the most confident, or the largest error, first."""
        return frames.build_mistakes_frame(self._evaluation.record, self._schema)

    @property
    def folds(self) -> pd.DataFrame:
        """Every metric, indexed by cross-validation fold."""
        return frames.build_folds_frame(self._results)

    @property
    def comparison(self) -> pd.DataFrame:
        """Each metric against the baseline's, indexed by key."""
        return frames.build_comparison_frame(self._results)

    @property
    def gates(self) -> pd.DataFrame:
        """Each gate's value and limit, whether it passed, and why."""
        return frames.build_gates_frame(self._results)

    @property
    def verdict(self) -> str | None:
        """One of "better", "worse", "mixed", "equivalent" or "unclear". None with no baseline."""
        from evalreport.comparison.verdict import get_comparison_outcome

        return get_comparison_outcome(self._results)

    @property
    def detectable_difference(self) -> float | None:
        """The difference in the primary metric that the comparison would find with 80% power.

        It is None if there is no baseline, or if that metric has no test.
        """
        comparison = self._results.comparison
        return comparison.detectable_difference if comparison else None

    @property
    def passed(self) -> bool:
        """Whether every gate passes, which is true with neither gates nor a baseline.

        A baseline with no gates implies one: the test set is the same, and the verdict is not
        "worse".
        """
        return self._results.passed

    def assert_passed(self) -> None:
        """Raise unless `passed` is True and something was checked.

        Raises
        ------
        AssertionError
            With each failed gate, its value, its limit and the reason.
        InputError
            If the report has neither gates nor a baseline.
        """
        __tracebackhide__ = True  # pytest then shows the caller's line.
        from evalreport.rendering.gate_failures import render_gate_failures

        results = self._results
        if not results.gates and results.comparison is None:
            raise InputError(
                "Nothing was checked, because the report has neither gates nor a baseline. Pass "
                f"{mark_argument('require')} or {mark_argument('baseline')} to the evaluation."
            )
        if not results.passed:
            raise AssertionError(render_gate_failures(results))

    @property
    def title(self) -> str:
        """The page's heading: the `title` option, else the run's name, else a default."""
        return self._results.heading

    @property
    def dataset_name(self) -> str | None:
        """The `dataset_name` option."""
        return self._results.review.dataset_name

    @property
    def notes(self) -> str | None:
        """The Markdown source of the `notes` option."""
        return self._results.review.notes

    @property
    def metadata(self) -> dict[str, str]:
        """A new dict of the `metadata` option, with its values as strings."""
        return dict(self._results.review.metadata)

    @property
    def date(self) -> str | None:
        """The UTC date of the evaluation, as YYYY-MM-DD. None for format versions 1 and 2."""
        return self._results.evaluation_date

    def curve(self, kind: str, label: Any = None) -> pd.DataFrame:
        """Return the downsampled points of "roc", "pr" or "calibration".

        `label=None` selects the positive class, or the micro average if there is none.
        """
        return frames.build_curve_frame(self._results, kind, label)

    def figure(self, name: str, ax: Axes | None = None) -> Figure:
        """Draw a figure in the style of the current `rcParams`, and return it.

        Parameters
        ----------
        name : str
            Such as "confusion_matrix", "roc", "pr", "calibration", "decision" or "gains", or for
            regression "prediction_error" or "residuals".
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure, which pyplot does not manage.
        """
        from matplotlib.axes import Axes

        from evalreport.plotting.canvas import EditableCanvas
        from evalreport.plotting.registry import get_available_figures

        draw_functions = get_available_figures(self._results)
        if name not in draw_functions:
            cause = ""
            if key := _REQUIRED_METRIC_BY_FIGURE.get(name):
                cause = f", because {self._metric_values.get_undefined_reason(key, self._schema)}"
            available = formatting.join_reprs(draw_functions)
            raise InputError(f"This report has no figure {name!r}{cause}. It has {available}.")
        if not isinstance(ax, Axes | None):
            raise InputError(f"ax must be one matplotlib Axes or None; got {type(ax).__name__}.")
        canvas: EditableCanvas = draw_functions[name](self._results, EditableCanvas.bind_axes(ax))
        return canvas.figure

    def html(self, *, template_directory: str | PathLike[str] | None = None) -> str:
        """Return the report as a self-contained HTML page. See `log_evaluation` for templates."""
        return build_formats(self, template_directory)[".html"](self._results)

    def markdown(self, *, template_directory: str | PathLike[str] | None = None) -> str:
        """Return a Markdown summary, suitable for a pull request."""
        return build_formats(self, template_directory)[".md"](self._results)

    def save(
        self, path: str | PathLike[str], *, template_directory: str | PathLike[str] | None = None
    ) -> None:
        """Atomically write an .html, .json or .md file, by the suffix of `path`."""
        saving.save_all(self._results, [Path(path)], build_formats(self, template_directory))

    def log(
        self,
        run: Run | Tracker | str | Any = None,
        *,
        name: str = "eval",
        step: int | None = None,
        client: MlflowClient | None = None,
        log_predictions: bool = False,
        model_id: str | ModelInfo | None = None,
        template_directory: str | PathLike[str] | None = None,
    ) -> None:
        """Log the metrics and the report's files to a run. See `log_evaluation`."""
        tracker = bind_model(create_tracker(run, client), model_id)
        log_report(self, tracker, ArtifactLocation(name, step), log_predictions, template_directory)

    @staticmethod
    def load(
        source: Run | str | PathLike[str],
        *,
        name: str = "eval",
        step: int | None = None,
        client: MlflowClient | None = None,
    ) -> Report:
        """Load a stored report.

        Parameters
        ----------
        source : the path of a .json file, a run, a run id, or a `runs:/` or `models:/` URI
        name : str
            The name that it was logged under.
        step : int, optional
            The default is the run's current report.
        client : MlflowClient, optional
            For a store other than the global one.
        """
        stored = loading.load_report(source, client, ArtifactLocation(name, step))
        return wrap_results(stored.results, stored.record)

    @staticmethod
    def from_confusion_matrix(
        counts: Any, labels: Iterable[Any] | None = None, **options: Any
    ) -> Report:
        """Build a report from the counts of a confusion matrix.

        Rows are the TRUE classes and columns the predicted ones, as in scikit-learn. Some textbooks
        put the predictions in the rows: transpose such a matrix. It takes the options that need no
        rows, such as class_names, pos_label, costs, prevalence, baseline and require.

        Parameters
        ----------
        counts : shape (classes, classes)
            Whole numbers. A frame's index and columns are the labels.
        labels : shape (classes,), optional

        Examples
        --------
        >>> Report.from_confusion_matrix([[900, 20], [30, 50]]).metrics["recall"]
        0.625
        """
        from evalreport.aggregation.from_counts import aggregate_counted_rows
        from evalreport.validation.counted_rows import read_confusion_matrix

        all_options: Any = {"labels": labels, **options}
        request = build_request(all_options)
        aggregated = aggregate_counted_rows(
            read_confusion_matrix(counts, all_options, get_task(all_options.get("task")))
        )
        return Report(build_source(aggregated, request))

    def __str__(self) -> str:
        """Return a plain-text summary for a terminal."""
        from evalreport.rendering.text import render_text

        return make_printable(render_text(self._results))

    def __repr__(self) -> str:
        """Return the class count and the first two metrics, without running the analyses."""
        first_metrics = list(self._metric_values.values.items())[:2]
        metrics = ", ".join(f"{key}={value:.4g}" for key, value in first_metrics)
        classes = formatting.format_quantity(self._schema.n_classes, self._schema.task.class_noun)
        subject = classes if self._schema.has_classes else self._schema.task.name
        return f"<evalreport.Report: {subject}, {metrics}, ...>"

    def _repr_html_(self) -> str:
        """Return the page in an iframe, for a notebook."""
        from evalreport.rendering.html import wrap_in_iframe

        return wrap_in_iframe(self.html(), "Evaluation report")


def wrap_results(results: Results, record: Batch | None, images: Batch | None = None) -> Report:
    """Return a report of finished `results`, with the optional `record` and `images`."""
    return Report(FinishedSource(Evaluation(results, record)), images)


def _bind_templates(
    report: Report, template_directory: str | PathLike[str] | None
) -> UserTemplates | None:
    """Return the templates in `template_directory`, with the rows of `report` in their context."""
    if template_directory is None:
        return None
    from evalreport.rendering.user_templates import UserTemplates

    return UserTemplates(
        template_directory,
        lambda results: wrap_results(results, report._evaluation.record, report._images),
    )


def build_formats(
    report: Report, template_directory: str | PathLike[str] | None
) -> saving.Formats[Results]:
    """Return the file formats of `report`, which use the templates in `template_directory`."""
    return saving.build_report_formats(_bind_templates(report, template_directory))


def log_report(
    report: Report,
    tracker: Tracker,
    location: ArtifactLocation,
    log_predictions: bool,
    template_directory: str | PathLike[str] | None = None,
) -> Report:
    """Log `report` to `tracker`, and return a copy that records the run.

    If a template fails, log with the built-in templates, and then raise `TemplateError`.
    """
    with disable_gc_during_import():
        from evalreport.tracking.upload import log_results

    if log_predictions and report._record is None:
        raise InputError(
            f"{mark_argument('log_predictions')} needs the rows, and this report keeps "
            "none: it comes "
            "from a stream, from counts or from a saved file. Omit the option, or pass all "
            "rows to evaluate() at once."
        )
    record = report._record if log_predictions else None
    templates = _bind_templates(report, template_directory)
    results, template_error = log_results(report._results, record, tracker, location, templates)
    logged_report = wrap_results(results, report._evaluation.record, report._images)
    if template_error is None:
        return logged_report
    error = TemplateError(
        f"{template_error.message}\nThe metrics and the report were logged with the built-in "
        "templates."
    )
    error.report = logged_report
    raise error from template_error.__cause__


def build_request(options: Options, client: Any = None, name: str = "eval") -> ReportRequest:
    """Validate `options`, load their baseline, and return what the report must contain.

    A baseline in MLflow is the report called `name`, and is read with `client`.
    """
    validate_options(options)
    task = get_task(options.get("task"))
    source = options.get("baseline")
    if source is None:
        return parse_request(options, task, None)
    if isinstance(source, Report):
        return parse_request(options, task, source._evaluation)
    return parse_request(options, task, loading.load_baseline(source, client, name))
