"""Uploads with timeouts, so that an unavailable tracker neither blocks nor ends training."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from evalreport.api.report import Report, log_report
from evalreport.integrations.evaluator import LOGGER
from evalreport.tracking.credentials import format_redacted_error
from evalreport.tracking.directory import DirectoryTracker
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.time_series import TimeSeriesTracker
from evalreport.tracking.tracker import Destination, Tracker, Upload
from evalreport.utils.errors import TemplateError, UploadError
from evalreport.utils.temporary import TemporaryDirectory

# Training waits for each upload, so that no thread is running when a data loader forks.
TIMEOUT_SECONDS, FINAL_TIMEOUT_SECONDS = 10.0, 60.0

TrackerFactory = Callable[[], list[Tracker]]
"""Called on the upload thread, because creating a tracker can block."""


@dataclass(frozen=True)
class UploadJob:
    """A report to upload.

    Attributes
    ----------
    step : int
        The global step of the evaluated model.
    is_final : bool
        Whether the report is logged without a step, which makes it the run's current report.
    adds_point : bool
        Whether a `TimeSeriesTracker` logs a final report at `step`, not only as its summary.
    """

    report: Report
    name: str
    step: int
    is_final: bool = False
    adds_point: bool = True

    @property
    def location(self) -> ArtifactLocation:
        """The report's name and step. A final report is stored without a step."""
        return ArtifactLocation(self.name, None if self.is_final else self.step)


@dataclass(frozen=True)
class _FinalReportTracker:
    """A tracker wrapper that supplies the model's step, which a final upload does not carry."""

    tracker: Tracker
    job: UploadJob

    def describe(self, name: str, step: int | None) -> Destination:
        """Return the wrapped tracker's destination, with the job's step in the model name."""
        destination = self.tracker.describe(name, step)
        model = f"{destination.model or ''} of step {self.job.step}".lstrip()
        return replace(destination, model=model)

    def log(self, upload: Upload) -> None:
        """Log `upload`. A `TimeSeriesTracker` gets only a summary unless `job.adds_point`."""
        if not isinstance(self.tracker, TimeSeriesTracker):
            self.tracker.log(upload)
        elif self.job.adds_point:
            self.tracker.log_at_step(upload, self.job.step)
        else:
            self.tracker.log_summary(upload, self.job.step)


class Uploader:
    """Logs the reports of a training loop, and turns upload failures into warnings."""

    def __init__(self, log_predictions: bool, template_directory: Path | None = None) -> None:
        self._log_predictions = log_predictions
        self._template_directory = template_directory
        self._thread: threading.Thread | None = None
        self._is_unavailable = False
        # By name, the current report, if every tracker has confirmed it.
        self._confirmed_reports: dict[str, Report] = {}

    def __reduce__(self) -> tuple[type["Uploader"], tuple[bool, Path | None]]:
        """Pickle the configuration only, for a spawned worker."""
        return Uploader, (self._log_predictions, self._template_directory)

    def upload(self, job: UploadJob, create_trackers: TrackerFactory) -> None:
        """Log `job` to each tracker. On failure or timeout, warn and write a local copy.

        A final report that is already uploaded is skipped. A non-final job is not uploaded while an
        earlier upload is running, and is not awaited after a failure.
        """
        if job.is_final and self._thread is not None:
            self._thread.join(FINAL_TIMEOUT_SECONDS / 2)
        if job.is_final and self._confirmed_reports.get(job.name) is job.report:
            return
        self._confirmed_reports.pop(job.name, None)
        # Only a final report starts a second request while another is blocked.
        if job.is_final or self._thread is None or not self._thread.is_alive():
            is_blocking = job.is_final or not self._is_unavailable
            self._thread = threading.Thread(
                target=self._log_to_trackers, args=(job, create_trackers), daemon=True
            )
            self._thread.start()
            if not is_blocking:
                return
            self._thread.join(FINAL_TIMEOUT_SECONDS if job.is_final else TIMEOUT_SECONDS)
            if not self._thread.is_alive():
                return
        self._is_unavailable = True
        _log_failure(job, f"The tracker timed out. {self._write_local_copy(job)}")

    def _log_to_trackers(self, job: UploadJob, create_trackers: TrackerFactory) -> None:
        """Log the report of `job` to every tracker, and turn each failure into a warning."""
        failures = []
        try:
            for tracker in create_trackers():
                target = _FinalReportTracker(tracker, job) if job.is_final else tracker
                try:
                    self._log_job(job, target)
                except UploadError as error:
                    failures.append(str(error))
        except Exception as error:
            failures.append(f"{format_redacted_error(error)} {self._write_local_copy(job)}")
        self._is_unavailable = bool(failures)
        if not failures:
            self._confirmed_reports[job.name] = job.report
        for failure in failures:
            _log_failure(job, failure)

    def _log_job(self, job: UploadJob, tracker: Tracker) -> None:
        """Log the report of `job` to `tracker`, and turn a template's error into a warning."""
        try:
            log_report(
                job.report, tracker, job.location, self._log_predictions, self._template_directory
            )
        except TemplateError as error:
            LOGGER.warning("%s", error)

    def _write_local_copy(self, job: UploadJob) -> str:
        """Write the report to a temporary directory, and return a message with the outcome."""
        try:
            temporary = TemporaryDirectory()
            with temporary as root:
                self._log_job(job, DirectoryTracker(root))
                temporary.keep()
        except (OSError, UploadError) as error:
            return f"Writing a local copy also failed ({format_redacted_error(error)})."
        return f"The whole report is in {root / job.location.directory}."


def _log_failure(job: UploadJob, message: str) -> None:
    """Log `message` as a warning, adding that the run is stale if `job` is final."""
    if job.is_final:
        message = f"The run is stale: its {job.name} report is not the final model's. {message}"
    LOGGER.warning("%s", message)
