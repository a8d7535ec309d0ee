"""Parsing of the optional per-row columns: weights, costs, ids, groups and folds."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from evalreport.schema.row_columns import RowColumn
from evalreport.utils import limits
from evalreport.utils.errors import InputError, mark_argument
from evalreport.utils.types import Array, FloatArray, IntArray
from evalreport.validation import arrays
from evalreport.validation.labels import factorize


def _read_nonnegative_floats(value: Any, argument: str, noun: str) -> FloatArray:
    """Return a validated column of weights or costs. `noun` names them in the error message."""
    array = arrays.as_column(arrays.as_floats(value, argument), argument)
    values = array.astype(np.float64)
    max_value = limits.MAX_WEIGHT_RANGE[1]
    is_invalid = ~((values >= 0) & (values <= max_value))
    fix = f"{noun} must lie between 0 and {max_value:g}."
    arrays.reject_rows(is_invalid, argument, "is negative, missing or too large", fix)
    return values


def validate_nonzero_weight(weight: float) -> None:
    """Raise if `weight`, the largest or the total sample weight, is effectively zero."""
    if weight < limits.MAX_WEIGHT_RANGE[0]:
        raise InputError(
            f"{mark_argument('sample_weight')} is zero, or under {limits.MAX_WEIGHT_RANGE[0]:g}, "
            "for everything that is labelled. Give some rows a larger weight."
        )


def _as_column(value: Any, argument: str) -> Array:
    """Return `value` as a 1-D array, keeping large Python integers exact."""
    column = arrays.as_column(arrays.as_array(value, argument), argument)
    if isinstance(value, list | tuple) and column.dtype.kind == "f":
        return np.array(value, dtype=object).ravel()  # Floats would round integers above 2⁶³.
    return column


def _reject_missing_values(is_missing: Array, argument: str) -> None:
    """Raise an error that names the rows where `is_missing` is true, if there are any."""
    arrays.reject_rows(is_missing, argument, "is missing", "Give every row a value.")


def _read_identifiers(value: Any, argument: str) -> Array:
    """Return a column without missing values as int64 or as strings.

    A missing value raises `RowError`.
    """
    ids = _as_column(value, argument)
    _reject_missing_values(pd.isna(ids), argument)
    return _normalize_identifiers(ids)


def _normalize_identifiers(ids: Array) -> Array:
    """Return `ids` as int64 if they are integers in its range, and otherwise as strings."""
    if ids.dtype == object and pd.api.types.infer_dtype(ids) == "string":
        return _escape_surrogates(ids)
    if ids.dtype.kind == "i":
        return ids.astype(np.int64)
    is_numeric = ids.dtype.kind in "uf" or pd.api.types.infer_dtype(ids) in ("integer", "floating")
    if is_numeric and (np.abs(ids) < 2**63).all() and not np.any(ids % 1):
        return ids.astype(np.int64)
    return _escape_surrogates(np.array([str(item) for item in ids], dtype=object))


def _escape_surrogates(texts: Array) -> Array:
    """Return a copy of `texts` that UTF-8 can encode. `os.listdir` can return lone surrogates."""
    if "".join(texts).isascii():
        return texts.copy()
    return np.array([text.encode(errors="backslashreplace").decode() for text in texts], object)


def read_row_column(value: Any, column: RowColumn, *, streamed: bool) -> Array:
    """Parse and validate `value` according to `column.kind`.

    `streamed` affects only group keys: it hashes text, so that the keys agree across batches.
    """
    argument = mark_argument(column.option)
    if column.kind == "keys":
        return read_group_keys(value, argument, streamed=streamed)
    if column.kind == "names":
        return _read_identifiers(value, argument)
    return _read_nonnegative_floats(value, argument, column.kind.capitalize())


def read_group_keys(value: Any, argument: str, *, streamed: bool) -> IntArray:
    """Return an int64 key per row that is equal for equal values.

    If `streamed`, text is hashed, so that every batch and worker gives a value the same key.
    """
    column = value if arrays.has_extension_dtype(value) else _as_column(value, argument)
    if column.dtype.kind == "i":
        return _read_identifiers(column, argument)
    if not isinstance(next(iter(column), None), Hashable):  # Such as a key of several fields.
        column = _read_identifiers(column, argument)
    codes, unique_values = factorize(column, argument)
    _reject_missing_values(codes < 0, argument)
    if not streamed and pd.api.types.infer_dtype(unique_values, skipna=False) == "string":
        return codes.astype(np.int64, copy=False)  # Codes need not match another batch's.
    _reject_missing_values(pd.isna(unique_values).take(codes), argument)
    keys = _normalize_identifiers(unique_values)
    if keys.dtype == object:
        keys = pd.util.hash_array(keys, categorize=False).view(np.int64)
    return keys.take(codes)
