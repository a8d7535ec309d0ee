"""Upload of a report to a tracker. On failure, the files are kept in a local directory."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from evalreport.comparison.test_set import get_test_set
from evalreport.rendering.markdown import render_headline
from evalreport.rendering.user_templates import UserTemplates
from evalreport.results.report import Results
from evalreport.results.run import RunName
from evalreport.schema.batch import Batch
from evalreport.serialization.bundle import REPORT_FILE
from evalreport.tracking import plan
from evalreport.tracking.credentials import format_redacted_error
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.tracker import Destination, Tracker, Upload
from evalreport.utils.errors import InputError, TemplateError, UploadError
from evalreport.utils.temporary import TemporaryDirectory


class UploadContents(NamedTuple):
    """The fields of an `Upload`, with the content of each file instead of its path."""

    files: dict[str, bytes]
    metrics: dict[str, float]
    tags: dict[str, str | None]
    headline: str
    key_metrics: tuple[str, ...] = ()
    test_set: str | None = None


def log_results(
    results: Results,
    record: Batch | None,
    tracker: Tracker,
    location: ArtifactLocation,
    templates: UserTemplates | None = None,
) -> tuple[Results, TemplateError | None]:
    """Log `results`, and `record` unless it is None.

    Returns
    -------
    results : Results
        With their run set.
    template_error : TemplateError or None
        The error of `templates`, if they failed and the built-in ones were used.
    """
    template_error = None
    # The slow part comes first, so that the run is still as `describe` fetched it during `log`.
    attachments = plan.prepare_attachments(results, record)

    def build_contents(destination: Destination | None) -> UploadContents:
        """Record `destination` in the results, and render them."""
        nonlocal results, template_error
        if destination is not None:
            run = RunName(
                destination.run_id,
                destination.run_name,
                location.step,
                time.time(),
                destination.model,
                report_name=None if location.name == "eval" else location.name,
            )
            results = replace(results, run=run)
        link = destination.link if destination else None
        try:
            files = plan.render_files(results, attachments, link, templates)
        except TemplateError as error:
            files, template_error = plan.render_files(results, attachments, link), error
        return UploadContents(
            files,
            plan.collect_metrics(results, location.name),
            plan.build_tags(results, location),
            render_headline(results),
            plan.list_key_metrics(results, location.name),
            get_test_set(results, record).digest,
        )

    def format_recovery_hint(directory: Path) -> str:
        """Return the Python statement that logs the local copy in `directory`."""
        arguments = [getattr(tracker, "as_argument", "run"), f"name={location.name!r}"]
        if location.step is not None:
            arguments.append(f"step={location.step}")
        if record is not None:
            arguments.append("log_predictions=True")
        if templates is not None:
            arguments.append(f"template_directory={str(templates.directory)!r}")
        return (
            f"The whole report is in {directory}. To log it later:\n"
            f"    evalreport.Report.load({str(directory / REPORT_FILE)!r})"
            f".log({', '.join(arguments)})"
        )

    upload_contents(tracker, location, build_contents, format_recovery_hint)
    return results, template_error


def upload_contents(
    tracker: Tracker,
    location: ArtifactLocation,
    build_contents: Callable[[Destination | None], UploadContents],
    format_recovery_hint: Callable[[Path], str],
) -> None:
    """Write the files to a temporary directory, and pass them to `tracker.log`.

    Parameters
    ----------
    tracker : Tracker
    location : ArtifactLocation
    build_contents : callable
        Returns what to log, given the result of `tracker.describe`, or None if that failed.
    format_recovery_hint : callable
        Returns the end of the error message, given the directory that keeps the files.

    Raises
    ------
    UploadError
        If the tracker fails, or the temporary files cannot be written.
    """
    # Each error is raised outside its handler, so that no chained cause can show a credential.
    failure = destination = None
    try:
        destination = tracker.describe(location.name, location.step)
    except InputError:
        raise
    except Exception as error:
        failure = format_redacted_error(error)
    contents = build_contents(destination)
    with contextlib.ExitStack() as stack:
        try:
            temporary = TemporaryDirectory()
            directory = stack.enter_context(temporary)
            for name, content in contents.files.items():
                (directory / name).write_bytes(content)
        except OSError as error:
            problem = (
                "Could not write the report to a temporary directory "
                f"({error.strerror or error}), so nothing was logged. Free some space there, or "
                "set TMPDIR to another."
            )
            raise UploadError(" ".join(filter(None, [problem, failure]))) from None
        if failure is None:
            files = {name: directory / name for name in contents.files}
            try:
                fields: dict[str, Any] = contents._asdict() | {"files": files}
                tracker.log(Upload(location.name, location.step, **fields))
            except Exception as error:
                failure = format_redacted_error(error)
            else:
                return
        message = f"Could not log the report. {failure}\n{format_recovery_hint(directory)}"
        temporary.keep()
    raise UploadError(message)
