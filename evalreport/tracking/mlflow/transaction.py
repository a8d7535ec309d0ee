"""Logs one report to a run, safely under failure at any request and under concurrent writers.

1. Begin: add a pending entry to the index, mark the name incomplete and revoke its pass.
2. Upload the files. A replacement is first staged as one archive.
3. Commit the entry and read the index again. If another writer committed to the same directory
   in the meantime, the files may be mixed, so retry from step 1 after a random backoff.
4. Publish the metrics and tags that the index implies. Repeat until the index is unchanged by
   other writers, so that the last write to the run always reflects its final index.
"""

import random
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from mlflow.entities import Metric

from evalreport.serialization.bundle import REPORT_FILE
from evalreport.tracking.credentials import redact_credentials
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.mlflow import artifacts, legacy, metric_points, status_tags
from evalreport.tracking.mlflow.errors import LOGGER
from evalreport.tracking.mlflow.index import IndexEntry, LoggedValues, ReportIndex, encode_entry
from evalreport.tracking.mlflow.limits import MAX_METRICS_PER_BATCH, StoreLimits
from evalreport.tracking.mlflow.metric_points import MetricPoint
from evalreport.tracking.mlflow.models import is_logged_model_id
from evalreport.tracking.mlflow.run import FileSizes, MlflowRun
from evalreport.tracking.tracker import Upload
from evalreport.utils.errors import UploadError
from evalreport.utils.parallel import split_range

_MAX_ATTEMPTS = 20
_MAX_BACKOFF_FACTOR = 8
# The entries of this process's failed uploads, which are known not to write any more files.
_FAILED_ENTRY_IDS: set[str] = set()


@dataclass(frozen=True)
class Subject:
    """The model and the data that a report is about."""

    model_id: str | None = None
    input_digest: str | None = None
    dataset_fields: Mapping[str, str] = field(default_factory=dict)
    """The arguments of `Metric` that link it to an MLflow data set."""


class ReportTransaction:
    """The requests that log `upload`, whose metrics, tags and description are `values`.

    `run` must be a recent snapshot, since the first attempt begins without fetching it again.
    """

    def __init__(
        self,
        run: MlflowRun,
        upload: Upload,
        values: LoggedValues,
        subject: Subject,
        limits: StoreLimits,
    ) -> None:
        self._run, self._upload, self._values = run, upload, values
        self._subject, self._limits = subject, limits
        self._location = ArtifactLocation(upload.name, upload.step)
        self._pool = ThreadPoolExecutor(8)
        self._staged_archive: str | None = None
        self._index = ReportIndex(run.tags)

    def execute(self, extra_tags: Mapping[str, str]) -> None:
        """Log the report. `extra_tags` are set by the first request.

        A conflict with another writer is retried, and raises `UploadError` after `_MAX_ATTEMPTS`.
        """
        with self._pool:
            for attempt in range(_MAX_ATTEMPTS):
                start_time = time.monotonic()
                if self._try_commit(extra_tags):
                    break
                max_backoff = (time.monotonic() - start_time) * min(2**attempt, _MAX_BACKOFF_FACTOR)
                time.sleep(random.SystemRandom().uniform(0, max_backoff))
                self._read_index()
            else:
                raise UploadError(
                    f"Other processes replaced {self._location.directory!r} during each of "
                    f"{_MAX_ATTEMPTS} attempts. Pass a different name or step in each process."
                )
            entry = self._entry
            self._publish(
                [
                    MetricPoint(key, value, entry.metric_step, entry.model_id)
                    for key, value in self._values.metrics.items()
                ]
            )
            self._clean_up()

    def _read_index(self) -> None:
        """Fetch the run again, and rebuild the report index from its tags."""
        self._run.refresh()
        self._index = ReportIndex(self._run.tags)

    def _try_commit(self, extra_tags: Mapping[str, str]) -> bool:
        """Begin, upload and commit. Return False if another writer's commit conflicts."""
        run, location = self._run, self._location
        self._existing_files = run.list_files(location.directory)
        if REPORT_FILE in self._existing_files and REPORT_FILE not in self._upload.files:
            raise UploadError(f"The run has a report under {location.name!r}. Pass another name.")
        tags = dict(extra_tags)
        if legacy_entry := legacy.create_entry(run, self._index, location.name):
            tags |= encode_entry(legacy_entry, self._limits.max_tag_length)
        initial_index = ReportIndex(run.tags | tags)
        self._entry = self._create_entry(initial_index)
        self._pending_entries = initial_index.list_pending(location.name)
        try:
            self._save_entry(tags, self._get_next_timestamp())
            self._upload_files(self._existing_files)
            timestamp = self._get_next_timestamp()
            self._entry = replace(self._entry, is_committed=True, values=self._values)
            # The commit reserves the metrics' timestamps, which saves `_publish` a request.
            self._reserve_timestamps(timestamp + 1)
            self._save_entry({}, timestamp)
        except artifacts.OverwriteError:
            self._roll_back()
            raise
        except BaseException:
            _FAILED_ENTRY_IDS.add(self._entry.id)
            raise
        self._read_index()
        known_ids = {entry.id for entry in initial_index.entries if entry.is_committed}
        has_conflict = any(
            entry.is_committed
            and entry.id not in (*known_ids, self._entry.id)
            and (entry.step == location.step or entry.generation > self._entry.generation)
            for entry in self._index.list_entries(location.name)
        )
        if has_conflict:
            return False
        # An upload that was pending before this one began is superseded. If it is only slow, its
        # commit adds its entry again.
        superseded_ids = {entry.id for entry in self._pending_entries}
        pending = self._index.list_pending(location.name)
        if superseded := [entry for entry in pending if entry.id in superseded_ids]:
            self._delete_pending(superseded)
        return True

    def _create_entry(self, index: ReportIndex) -> IndexEntry:
        """Create this upload's index entry, sequenced after those of its name in `index`."""
        location, files = self._location, self._upload.files
        entries, current = index.list_entries(location.name), index.get_current(location.name)
        is_current_overwritten = (
            current is not None
            and current.step != location.step
            and any(entry.step == current.step for entry in index.list_pending(location.name))
        )
        return IndexEntry(
            id=secrets.token_hex(6),
            name=location.name,
            step=location.step,
            metric_step=metric_points.compute_metric_step(
                location, self._values.metrics, index, self._run.latest_metrics
            ),
            sequence=max([_get_time_in_milliseconds(), *(e.sequence + 1 for e in entries)]),
            generation=(current.generation if current else 0) + is_current_overwritten,
            report_digest=artifacts.compute_report_digest(files[REPORT_FILE].read_bytes())
            if REPORT_FILE in files
            else None,
            model_id=self._subject.model_id,
            input_digest=self._subject.input_digest,
            test_set=self._upload.test_set,
        )

    def _reserve_timestamps(self, timestamp: int) -> None:
        """Add `timestamp`, for new points, and the next one, for corrections, to the entry."""
        timestamps = (*self._entry.metric_timestamps, timestamp, timestamp + 1)
        self._entry = replace(self._entry, metric_timestamps=timestamps)

    def _save_entry(self, extra_tags: Mapping[str, str], timestamp: int) -> None:
        """Write the entry, and mark the name incomplete if it would become the current one.

        In that case, a "gates_passed" of 1 is hidden by a NaN point at `timestamp`.
        """
        run, name, max_length = self._run, self._entry.name, self._limits.max_tag_length
        tags = {**extra_tags, **encode_entry(self._entry, max_length)}
        run.tags |= tags
        index, points = ReportIndex(run.tags), []
        if index.would_become_current(self._entry):
            points = metric_points.revoke_gates_passed(name, run.latest_metrics)
            status = status_tags.compute_tags(
                run, index, name, is_complete=False, max_length=max_length
            )
            tags = {key: value for key, value in status.items() if value} | tags
        self._log_batches(self._create_metrics(points, timestamp), tags)

    def _upload_files(self, existing: FileSizes) -> None:
        """Upload the files, and delete the `existing` optional files that this report lacks.

        The report is staged first if it overwrites another or has a concurrent writer.
        """
        run, directory, files = self._run, self._location.directory, self._upload.files
        is_contended = self._has_other_writer(self._pending_entries)
        if REPORT_FILE in files and (REPORT_FILE in existing or is_contended):
            min_number = secrets.randbelow(10**9) if is_contended else 0
            self._staged_archive = artifacts.stage_report(
                run, directory, files, existing, min_number
            )
        artifacts.upload_files(run, directory, files, existing, self._pool)
        self._delete_files(existing.keys() & set(artifacts.OPTIONAL_FILES) - files.keys())

    def _has_other_writer(self, pending_entries: Iterable[IndexEntry]) -> bool:
        """Return whether a pending entry at this step may belong to an upload in progress."""
        return any(
            entry.step == self._location.step and entry.id not in _FAILED_ENTRY_IDS
            for entry in pending_entries
        )

    def _roll_back(self) -> None:
        """Withdraw the pending entry, and display the existing report again."""
        self._read_index()
        self._delete_pending([self._entry])
        self._publish([])
        self._delete_files(filter(None, [self._staged_archive]))

    def _delete_pending(self, entries: Iterable[IndexEntry]) -> None:
        """Delete the tags of the pending `entries`, and read the index again."""
        self._delete_tags(self._index.list_tag_keys(entries))
        self._read_index()

    def _publish(self, new_points: list[MetricPoint]) -> None:
        """Log `new_points`, and make the metrics and tags agree with the index."""
        run, name, max_length = self._run, self._entry.name, self._limits.max_tag_length
        own_tags: dict[str, str] = {}
        reserved_timestamps = self._entry.metric_timestamps
        while True:
            version = self._get_index_version()
            corrections = metric_points.compute_corrections(
                name, new_points, self._index, run.latest_metrics
            )
            is_complete = bool(self._index.get_current(name)) and not self._index.is_incomplete(
                name
            )
            tags = status_tags.compute_tags(
                run, self._index, name, is_complete=is_complete, max_length=max_length
            )
            self._delete_tags(key for key in tags.keys() & run.tags.keys() if tags[key] is None)
            timestamp = self._get_next_timestamp(*reserved_timestamps[:1])
            # A correction is sent before the point that it hides, and a pass is sent last.
            metrics = self._create_metrics(corrections, timestamp + 1)
            metrics += self._create_metrics(new_points, timestamp)
            gates_key = metric_points.get_gates_key(name)
            metrics.sort(key=lambda metric: metric.key == gates_key)
            entry_tags = {}
            if metrics and self._entry.is_committed:
                if reserved_timestamps != (timestamp, timestamp + 1):
                    self._reserve_timestamps(timestamp)
                own_tags = encode_entry(self._entry, max_length)
                if not own_tags.items() <= run.tags.items():
                    entry_tags = own_tags
            self._log_batches(metrics, {key: tag for key, tag in tags.items() if tag}, entry_tags)
            run.refresh()
            # Another writer may have pruned this entry while its metrics were in flight.
            self._index = ReportIndex(run.tags | own_tags)
            if self._get_index_version() == version:
                return
            new_points, reserved_timestamps = [], ()

    def _get_index_version(self) -> object:
        """Return a value that changes with each write of another transaction."""
        other_names = set(self._index.names) - {self._entry.name}
        return (
            [entry for entry in self._index.entries if entry.id != self._entry.id],
            {name: self._run.tags.get(status_tags.get_status_tag(name)) for name in other_names},
        )

    def _clean_up(self) -> None:
        """Delete obsolete index tags and staging archives, unless the report is incomplete."""
        name = self._entry.name
        if self._index.is_incomplete(name):
            return  # The next transaction needs the superseded entries' keys, and cleans up.
        try:
            self._delete_tags(self._index.list_obsolete_tag_keys(name))
        except Exception:
            LOGGER.debug("Could not delete superseded index entries of run %s.", self._run.id)
        archives = artifacts.list_staged_archives(self._existing_files)
        # While another writer may overwrite report.json, the archive is the copy that loads.
        pending_entries = [*self._pending_entries, *self._index.list_pending(name)]
        if self._staged_archive and not self._has_other_writer(pending_entries):
            archives.append(self._staged_archive)
        self._delete_files(dict.fromkeys(archives))

    def _delete_files(self, names: Iterable[str]) -> None:
        """Delete `names` from the report's directory, with a warning on failure."""
        for warning in artifacts.delete_files(self._run, self._location.directory, names):
            LOGGER.warning(redact_credentials(warning, self._run.client.tracking_uri))

    def _delete_tags(self, keys: Iterable[str]) -> None:
        """Delete the run's tags with these `keys`, in parallel."""
        list(self._pool.map(self._run.delete_tag, keys))

    def _get_next_timestamp(self, earliest: int | None = None) -> int:
        """Return a time after every displayed point's, since a tie displays the greater value.

        It is not before `earliest`, which defaults to the current time.
        """
        timestamps = (
            metric.timestamp + 1
            for key, metric in self._run.latest_metrics.items()
            if key.startswith(f"{self._location.name}/")
        )
        return int(max([earliest or _get_time_in_milliseconds(), *timestamps]))

    def _create_metrics(self, points: Iterable[MetricPoint], timestamp: int) -> list[Metric]:
        """Convert `points` to MLflow metrics that are linked to their model and data set."""
        metrics = []
        for key, value, step, model_id in points:
            fields = {"model_id": model_id} if is_logged_model_id(model_id) else {}
            if model_id == self._subject.model_id:
                fields |= self._subject.dataset_fields
            metrics.append(Metric(key, value, timestamp, step, **fields))
        return metrics

    def _log_batches(
        self,
        metrics: Sequence[Metric],
        last_tags: Mapping[str, str],
        first_tags: Mapping[str, str] | None = None,
    ) -> None:
        """Log `metrics`, after `first_tags`, and with `last_tags` in the last batch."""
        batches: list[tuple[Sequence[Metric], Mapping[str, str]]] = [
            (metrics[rows], {}) for rows in split_range(len(metrics), MAX_METRICS_PER_BATCH)
        ] or [([], {})]
        batches[-1] = (batches[-1][0], last_tags)
        for batch in [([], first_tags), *batches] if first_tags else batches:
            # On the caller's thread, the client would attach every metric to the active model.
            self._pool.submit(self._run.log_batch, *batch).result()


def _get_time_in_milliseconds() -> int:
    """Return the current Unix time in milliseconds."""
    return time.time_ns() // 1_000_000
