"""Reader for an .npz file or a JSON object, whose array names act as column names."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evalreport.readers import column_names
from evalreport.readers.columns import (
    describe_omitted_confidence,
    find_column_by_name,
    find_roles,
    find_scores,
    is_invalid_confidence,
)
from evalreport.readers.explicit_options import build_options, create_typed_mapping
from evalreport.readers.flags import Flags
from evalreport.readers.formats.opening import detect_format
from evalreport.readers.formats.records import read_document
from evalreport.schema.options import Options
from evalreport.utils.errors import InputError, Y
from evalreport.utils.types import Array
from evalreport.validation.arrays import as_array
from evalreport.validation.arrow import ColumnRoles
from evalreport.validation.labels import read_labels
from evalreport.validation.prepare import RawArguments


def load_arrays(path: Path, encoding: str) -> dict[str, Array] | None:
    """Return the file's arrays by name, or None if the file contains a table."""
    file_format = detect_format(path)
    if file_format == "json" and isinstance(document := read_document(path, encoding), dict):
        lists = {name: value for name, value in document.items() if isinstance(value, list)}
        known_arrays = [
            lists[name]
            for name in lists
            if column_names.normalize_name(name) in column_names.KNOWN_NAMES
        ]
        if known_arrays and not any(
            isinstance(item, dict) for value in known_arrays for item in value[:1]
        ):
            return {name: as_array(value, f"The array {name!r}") for name, value in lists.items()}
    if file_format != "npz":
        return None
    try:
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (ValueError, TypeError, EOFError):
        raise InputError(
            "The file is not an .npz of plain arrays. Save numbers and strings, not objects, "
            "with np.savez."
        ) from None


def read_arrays(
    arrays: dict[str, Array], flags: Flags, options: Options, notify: Callable[[str], None]
) -> tuple[RawArguments, ColumnRoles, Options]:
    """Assign `arrays` to roles, and return the arguments and options of the evaluation."""
    # If another array has the true labels, the array "labels" lists the classes.
    other_names = [name for name in arrays if name != "labels"]
    has_class_list = (
        flags.label or find_column_by_name(other_names, column_names.LABELS, "--label")
    ) in other_names
    roles = find_roles(other_names if has_class_list else list(arrays), flags)
    if not flags.scores:
        roles = replace(roles, scores=_find_scores(arrays, roles))
        if len(roles.scores) == 1 and roles.prediction and flags.score_kind in (None, "auto"):
            (name,) = roles.scores
            if arrays[name].dtype.kind in "iuf" and is_invalid_confidence(name, arrays[name]):
                notify(describe_omitted_confidence(name))
                roles = replace(roles, scores=())
    parsed_options = build_options(
        roles, options, create_typed_mapping(arrays[roles.label].flat[:1].tolist())
    )
    if has_class_list and parsed_options.get("labels") is None:
        parsed_options["labels"] = arrays.get("labels")
    if parsed_options.get("class_names") is None:
        parsed_options["class_names"] = arrays.get("class_names")
    columns = {name: arrays[name] for name in roles.scores}
    scores: Any = next(iter(columns.values()), None)
    if columns and {column.shape for column in columns.values()} == {scores.shape[:1]}:
        scores = pd.DataFrame(columns)
    elif len(columns) > 1:
        raise InputError("Several score arrays must each have one value for each row.")
    arguments = RawArguments(
        arrays[roles.label],
        arrays.get(roles.prediction or ""),
        scores,
        {name: arrays[name] for name in roles.slices},
        {option: arrays[name] for option, name in roles.columns.items()},
        sensitive_features={name: arrays[name] for name in roles.sensitive_features},
    )
    return arguments, roles, parsed_options


def _find_scores(arrays: dict[str, Array], roles: ColumnRoles) -> tuple[str, ...]:
    """Return the names of the arrays that hold the scores.

    Unless an array has a conventional score name, they are detected only for 1-D true labels.
    """
    if name := find_column_by_name(list(arrays), column_names.SCORES, "--scores"):
        return (name,)
    truth = arrays[roles.label]
    if truth.ndim != 1:
        return ()
    columns = {
        name: array[:2000]
        for name, array in arrays.items()
        if array.shape == truth.shape and (array.dtype != object or name == roles.label)
    }
    return find_scores(pa.table(columns), roles, read_labels(truth, Y).values)
