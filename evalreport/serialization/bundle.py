"""Decoding of a stored report.json together with its optional predictions.npz."""

import zipfile
from collections.abc import Callable

from evalreport.results.report import Evaluation
from evalreport.serialization import predictions, report_json
from evalreport.utils.errors import InputError

REPORT_FILE, PREDICTIONS_FILE = "report.json", "predictions.npz"


def decode_bundle(
    content: bytes, read_predictions: Callable[[], bytes | None], source: str
) -> Evaluation:
    """Decode a report.json and the predictions that were logged with it.

    The evaluation has no rows if the report has no digest or the file is absent. A damaged file, or
    one with another digest, raises `InputError`.

    Parameters
    ----------
    content : bytes
        The content of report.json.
    read_predictions : callable
        Returns the content of predictions.npz, or None if there is no such file. It is called
        only if the report has a digest of that file.
    source : str
        The name of the report in error messages.
    """
    stored = report_json.decode(content, source)
    predictions_content = None if stored.predictions_sha256 is None else read_predictions()
    if predictions_content is None:
        return Evaluation(stored.results, None)
    try:
        if not stored.matches_predictions(predictions_content):
            raise ValueError("its checksum differs")
        return Evaluation(
            stored.results, predictions.decode(predictions_content, stored.results.schema)
        )
    except (ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The {PREDICTIONS_FILE} beside {source} is damaged, or is not the one that was logged "
            f"with it ({error}). Log the report again, or remove that file to compare unpaired."
        ) from None
