"""Replaces and reads the files of one report directory, so that a complete report always loads."""

import contextlib
import hashlib
import io
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evalreport.results.report import Evaluation
from evalreport.serialization import predictions
from evalreport.serialization.bundle import PREDICTIONS_FILE, REPORT_FILE, decode_bundle
from evalreport.tracking.credentials import format_redacted_error
from evalreport.tracking.location import CLASS_FILE, LOGGED_FIGURES
from evalreport.tracking.mlflow.run import FileSizes, MlflowRun
from evalreport.utils.errors import InputError, UploadError
from evalreport.utils.temporary import TemporaryDirectory
from evalreport.version import PNG_MARK

OPTIONAL_FILES = (*(f"{name}.png" for name in LOGGED_FIGURES), CLASS_FILE, PREDICTIONS_FILE)
_STAGED_ARCHIVE = re.compile(r"staged-\d+\.zip")
_OVERWRITE_REFUSAL = re.compile(r"already ?exist|FileExistsError|overwrit|immutab", re.IGNORECASE)


class OverwriteError(UploadError):
    """The store refused to overwrite every file, so the existing report is intact."""


class StoredReport(NamedTuple):
    """An evaluation that was read from a run, and the digest of its report.json."""

    evaluation: Evaluation
    digest: str


def compute_report_digest(content: bytes) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of a report.json."""
    return hashlib.sha256(content).hexdigest()[:16]


def get_logged_time(evaluation: Evaluation) -> float:
    """Return the Unix time at which `evaluation` was logged, or 0 if it has no run."""
    return evaluation.results.run.logged_at if evaluation.results.run else 0


def list_staged_archives(existing: FileSizes) -> list[str]:
    """Return the names of the non-empty staging archives among the `existing` files."""
    return [name for name, size in existing.items() if _STAGED_ARCHIVE.fullmatch(name) and size]


def stage_report(
    run: MlflowRun, directory: str, files: Mapping[str, Path], existing: FileSizes, min_number: int
) -> str:
    """Upload report.json and predictions.npz as one archive, and return its name.

    The archive is read while those two files are being replaced. An existing archive may be the
    only complete report, so it is never overwritten. It is named "staged-N.zip", with the first N
    from `min_number` that is unused or empty.
    """
    names = (f"staged-{number}.zip" for number in itertools.count(min_number))
    path = files[REPORT_FILE].with_name(next(name for name in names if not existing.get(name)))
    try:
        with zipfile.ZipFile(path, "w") as archive:
            for name in {REPORT_FILE, PREDICTIONS_FILE} & files.keys():
                archive.write(files[name], name)
        run.upload_file(path, directory)
    finally:
        path.unlink(missing_ok=True)
    return path.name


def upload_files(
    run: MlflowRun, directory: str, files: Mapping[str, Path], existing: FileSizes, pool: Executor
) -> None:
    """Upload `files`: the replacements first, and a new report.json after its predictions.

    Raises
    ------
    OverwriteError
        If the store does not overwrite files. No new file has been uploaded.
    """
    replaced_names = files.keys() & existing.keys()
    new_names = files.keys() - replaced_names
    for names in (replaced_names, new_names & {PREDICTIONS_FILE}, new_names - {PREDICTIONS_FILE}):
        requests = [pool.submit(run.upload_file, files[name], directory) for name in names]
        errors = [request.exception() for request in requests]
        is_refused = all(_OVERWRITE_REFUSAL.search(repr(error)) for error in errors)
        if names is replaced_names and errors and is_refused:
            raise OverwriteError(
                f"This store does not overwrite files, and the run has files in {directory!r}. "
                f"Pass another name or step. ({errors[0]})"
            )
        for request in requests:
            request.result()


def read_report(
    run: MlflowRun, directory: str, existing: FileSizes, expected_digest: str | None
) -> StoredReport:
    """Return the complete report with `expected_digest`, or else the latest complete one."""
    source = f"{directory}/{REPORT_FILE} in run {run.id}"
    reports = list(_read_staged_reports(run, directory, existing, source))
    try:
        content = run.read_file(f"{directory}/{REPORT_FILE}")
        evaluation = decode_bundle(
            content,
            lambda: (
                run.read_file(f"{directory}/{PREDICTIONS_FILE}")
                if PREDICTIONS_FILE in existing
                else None
            ),
            source,
        )
        reports.append(StoredReport(evaluation, compute_report_digest(content)))
    except InputError:
        if not reports:
            raise
    return max(
        reports,
        key=lambda report: (report.digest == expected_digest, get_logged_time(report.evaluation)),
    )


def _read_staged_reports(
    run: MlflowRun, directory: str, existing: FileSizes, source: str
) -> Iterator[StoredReport]:
    """Yield the report in each staging archive, skipping partial and deleted archives."""
    for name in list_staged_archives(existing):
        try:
            archive = zipfile.ZipFile(io.BytesIO(run.read_file(f"{directory}/{name}")))
        except zipfile.BadZipFile:
            continue  # Its upload was interrupted, before any file was replaced.
        except Exception:
            if name in run.list_files(directory):
                raise
            continue  # Its writer has finished and deleted it.
        members = {member: archive.read(member) for member in archive.namelist()}
        read_predictions = partial(members.get, PREDICTIONS_FILE)
        evaluation = decode_bundle(members[REPORT_FILE], read_predictions, source)
        yield StoredReport(evaluation, compute_report_digest(members[REPORT_FILE]))


def delete_files(run: MlflowRun, directory: str, names: Iterable[str]) -> list[str]:
    """Delete those of `names` that evalreport wrote, and return a warning for each that remains.

    Some stores and permissions do not allow deletion. A staged archive is then truncated.
    """
    causes: dict[str, str] = {}
    for name in names:
        path = f"{directory}/{name}"
        try:
            if _STAGED_ARCHIVE.fullmatch(name) or _has_signature(name, run.read_file(path)):
                run.delete_file(path)
                causes[name] = "the store does not delete files"
        except Exception as error:
            causes[name] = format_redacted_error(error)
    remaining: FileSizes = {}
    with contextlib.suppress(Exception):  # The listing is needed only for the warnings.
        remaining = run.list_files(directory) if causes else {}
    return [
        f"{directory}/{name} is left from an earlier report, and could not be deleted ({cause})."
        for name, cause in causes.items()
        if name in remaining
        and not (_STAGED_ARCHIVE.fullmatch(name) and _truncate_file(run, directory, name))
    ]


def _truncate_file(run: MlflowRun, directory: str, name: str) -> bool:
    """Overwrite a file with an empty one, and return whether that succeeded."""
    try:
        with TemporaryDirectory() as temporary_directory:
            Path(temporary_directory, name).touch()
            run.upload_file(Path(temporary_directory, name), directory)
    except Exception:
        return False
    return True


def _has_signature(name: str, content: bytes) -> bool:
    """Return whether evalreport wrote the file, since a user's file may have the same name."""
    if name == CLASS_FILE:
        return content.startswith(b"label,name,support,tp,fp,fn,tn,")
    if name != PREDICTIONS_FILE:
        return "\0".join(PNG_MARK).encode() in content[:200]
    try:
        return (
            f"{predictions.FORMAT_VERSION_KEY}.npy"
            in zipfile.ZipFile(io.BytesIO(content)).namelist()
        )
    except zipfile.BadZipFile:
        return False
