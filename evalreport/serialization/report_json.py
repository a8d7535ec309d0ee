"""report.json: strict JSON, with aggregates and not the rows. Reading it runs no code."""

import codecs
import hashlib
from dataclasses import dataclass, replace

import msgspec

from evalreport.results.report import Results
from evalreport.serialization.consistency import validate_consistency
from evalreport.serialization.documents import from_document, to_document
from evalreport.serialization.migrations import add_derived_results, migrate_document
from evalreport.utils.errors import InputError

# Raise this, and add a step to `migrate_document`, for any change to `Results` that a
# default value cannot absorb. tests/serialization/fixtures holds a file of each version.
FORMAT_VERSION = 3


@dataclass(frozen=True)
class _Header:
    """The field that every format version has."""

    format_version: int


@dataclass(frozen=True)
class StoredReport(_Header):
    """The top-level object of report.json."""

    metrics: dict[str, float]
    """A copy of the overall metrics, for scripts that read the file."""
    predictions_sha256: str | None
    """The digest of the predictions.npz that was logged with the report, if any."""
    results: Results

    def matches_predictions(self, predictions: bytes) -> bool:
        """Return whether `predictions` is the predictions.npz that was logged with the report."""
        return self.predictions_sha256 == hashlib.sha256(predictions).hexdigest()


def encode(results: Results, predictions: bytes | None = None) -> bytes:
    """Return the content of report.json, with the digest of the file content `predictions`."""
    digest = None if predictions is None else hashlib.sha256(predictions).hexdigest()
    stored = StoredReport(FORMAT_VERSION, results.metric_values.values, digest, results)
    return msgspec.json.encode(to_document(stored))


def decode(content: bytes, source: str) -> StoredReport:
    """Parse, migrate and validate the `content` of a report.json.

    Raises
    ------
    InputError
        If the file is damaged or has a newer format. The message calls the file `source`.
    """
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        document = msgspec.json.decode(content)
        version = from_document(document, _Header).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{source} has format version {version}, which is newer than this evalreport reads "
                f"({FORMAT_VERSION}). Upgrade evalreport."
            )
        migrate_document(document, version)
        stored = from_document(document, StoredReport)
        stored = replace(stored, results=add_derived_results(stored.results, version))
        validate_consistency(stored.results, stored.metrics)
    except InputError:
        raise
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{source} is damaged, or is not an evalreport report.json ({error}). Save or log the "
            "report again."
        ) from None
    return stored
