"""predictions.npz: the rows that a later paired comparison needs. Reading it runs no code."""

import io
import json
from typing import Any

import numpy as np

from evalreport.schema.batch import Batch, Scores
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.sorting import factorize_keys
from evalreport.utils.types import Array
from evalreport.validation.encoder import get_encoder

FORMAT_VERSION_KEY = "evalreport_format_version"
_METRIC_TERMS_PREFIX = "terms_of_"
# These fields are stored as integer codes, which keep the partition of the rows but not its names.
_FACTORIZED_FIELDS = ("groups", "folds")
# The stored key of each `Batch` field that is stored unchanged.
_STORED_KEYS = {
    "weights": "weights",
    "fp_costs": "fp_costs",
    "fn_costs": "fn_costs",
    "input_indices": "positions",
    "is_newly_wrong": "broken",
}


def encode(record: Batch, schema: InputSchema) -> bytes:
    """Return the content of the predictions.npz that stores `record`.

    Groups and folds are stored as integer codes, without their names.
    """
    arrays: dict[str, Any] = {
        FORMAT_VERSION_KEY: np.array(1),
        "labels": _encode_as_json(list(schema.labels)),
    }
    arrays |= record.outcomes.to_arrays()
    if record.scores is not None:
        arrays["score"] = record.scores.values
    for key, terms in (record.metric_terms or {}).items():
        arrays[_METRIC_TERMS_PREFIX + key] = terms
    for field in _FACTORIZED_FIELDS:
        if (column := getattr(record, field)) is not None:
            arrays[field] = factorize_keys(column)[0].astype(np.int32)
    for field, key in _STORED_KEYS.items():
        if (column := getattr(record, field)) is not None:
            arrays[key] = column
    if record.ids is not None and record.ids.dtype == object:
        arrays["text_ids"] = _encode_as_json(record.ids.tolist())
    elif record.ids is not None:
        arrays["ids"] = record.ids
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def decode(content: bytes, schema: InputSchema) -> Batch:
    """Return the record in the `content` of a predictions.npz whose report has `schema`."""
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        arrays = dict(file)
    outcomes = get_encoder(schema.task).outcomes_type.from_arrays(arrays)
    scores = Scores(arrays["score"]) if "score" in arrays else None
    ids = arrays.get("ids")
    if "text_ids" in arrays:
        ids = np.array(json.loads(arrays["text_ids"].tobytes()), dtype=object)
    metric_terms = {
        key.removeprefix(_METRIC_TERMS_PREFIX): terms
        for key, terms in arrays.items()
        if key.startswith(_METRIC_TERMS_PREFIX)
    }
    columns: dict[str, Any] = {field: arrays.get(field) for field in _FACTORIZED_FIELDS}
    columns |= {field: arrays.get(key) for field, key in _STORED_KEYS.items()}
    return Batch(outcomes, scores, ids=ids, metric_terms=metric_terms, **columns)


def _encode_as_json(items: list[Any]) -> Array:
    """Return `items` as JSON bytes, since string arrays are padded and object arrays pickled."""
    return np.frombuffer(json.dumps(items).encode(), dtype=np.uint8)
