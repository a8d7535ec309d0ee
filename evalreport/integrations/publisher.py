"""Selection of the report that a training run exposes as its current one."""

from dataclasses import dataclass
from os import PathLike

from evalreport.api.report import Report
from evalreport.comparison.test_set import find_test_set_difference, get_test_set
from evalreport.integrations.annotations import add_failed_gates, mark_selected
from evalreport.integrations.evaluator import LOGGER
from evalreport.integrations.uploader import TrackerFactory, Uploader, UploadJob
from evalreport.rendering.user_templates import resolve_template_directory


@dataclass(frozen=True)
class StepResult:
    """The outcome of evaluating the model of `step`. `report` is None if there is no report."""

    step: int
    report: Report | None


@dataclass(frozen=True)
class Selection:
    """The evaluation whose model the trainer selected as the best by the metric `monitor`."""

    result: StepResult
    monitor: str
    is_same_data: bool
    """Whether `monitor` is known to be computed on the rows of `result`."""

    def matches(self, step: int, report: Report) -> bool:
        """Return whether `report` is about the selected model and the same rows."""
        if (selected := self.result.report) is None or step != self.result.step:
            return False
        test_sets = get_test_set(selected._results), get_test_set(report._results)
        return find_test_set_difference(*test_sets) is None


class Publisher:
    """Record and upload reports. With `create_trackers=None`, a method only records.

    Attributes
    ----------
    reports : dict
        The current report by name.
    """

    def __init__(
        self, log_predictions: bool, template_directory: str | PathLike[str] | None = None
    ) -> None:
        self.reports: dict[str, Report] = {}
        directory = None
        if template_directory is not None:  # A wrong path raises before training.
            directory = resolve_template_directory(template_directory)
        self._uploader = Uploader(log_predictions, directory)
        self._last_jobs: dict[str, UploadJob] = {}
        self._steps_by_name: dict[str, set[int]] = {}
        self._selections: dict[str, Selection] = {}

    def reset(self) -> None:
        """Discard the reports of an earlier training run."""
        self.reports.clear()
        self._last_jobs.clear()
        self._steps_by_name.clear()
        self._selections.clear()

    def record_selection(self, name: str, selection: Selection) -> None:
        """Make the final reports of `name` on the selected model state the selection bias."""
        self._selections[name] = selection

    def publish_step(
        self, name: str, result: StepResult, create_trackers: TrackerFactory | None
    ) -> None:
        """Publish the result of an evaluation during training.

        A result without a report is ignored.
        """
        if result.report is not None:
            self._steps_by_name.setdefault(name, set()).add(result.step)
            self._submit(UploadJob(result.report, name, result.step), create_trackers)

    def publish_final(
        self, name: str, result: StepResult, create_trackers: TrackerFactory | None
    ) -> None:
        """Make `result` current. If it has no report, fail the gates of the previous report.

        A report that matches the recorded selection, among several steps, gains a selection bias
        finding.
        """
        step, report = result.step, result.report
        step_count = len(self._steps_by_name.get(name, ()))
        adds_point = report is not None and not step_count
        selection = self._selections.get(name)
        if report is None:
            if (previous := self._last_jobs.get(name)) is None:
                return
            reason = (
                f"The final model has no {name} report. This report is about another model, of "
                f"step {previous.step}."
            )
            LOGGER.warning("%s Evaluate the final model to replace it.", reason)
            gates = [gate.gate for gate in previous.report._results.gates]
            step, report = previous.step, add_failed_gates(previous.report, gates, reason)
        elif selection and step_count > 1 and selection.matches(step, report):
            report = mark_selected(report, step_count, selection.monitor, selection.is_same_data)
        self._submit(UploadJob(report, name, step, True, adds_point), create_trackers)

    def _submit(self, job: UploadJob, create_trackers: TrackerFactory | None) -> None:
        """Record `job` as the latest of its name, and upload it if `create_trackers` is set."""
        self.reports[job.name], self._last_jobs[job.name] = job.report, job
        if create_trackers is not None:
            self._uploader.upload(job, create_trackers)
