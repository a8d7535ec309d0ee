"""Conversion between result dataclasses and the JSON document that stores them.

A field is stored under its identifier unless `STORED_KEYS` gives it another key, so renaming a
field does not change the format.
"""

from dataclasses import fields
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec
import numpy as np
from msgspec import inspect

from evalreport.schema.task import Task
from evalreport.serialization.stored_keys import STORED_KEYS
from evalreport.tasks import TASK_NAMES, get_task

T = TypeVar("T")


def to_document(value: Any) -> Any:
    """Return the dataclass `value` as dicts, lists and scalars, with the stored keys."""
    document = msgspec.to_builtins(value, enc_hook=_encode_custom_value, str_keys=True)
    return _rename_keys(document, _get_type_info(value.__class__), to_stored=True)


def from_document(document: Any, result_type: type[T]) -> T:
    """Return the dataclass of type `result_type` that `document` stores.

    Raises
    ------
    ValueError
        If `document` does not have the structure of `result_type`.
    """
    renamed = _rename_keys(document, _get_type_info(result_type), to_stored=False)
    return msgspec.convert(renamed, result_type, dec_hook=_decode_custom_value, str_keys=True)


_get_type_info: Any = cache(inspect.type_info)


@cache
def _get_key_map(dataclass_type: type, to_stored: bool) -> dict[str, str]:
    """Return the stored key of each field, or with `to_stored=False` the field of each key."""
    renamed = STORED_KEYS.get(dataclass_type, {})
    keys = {field.name: renamed.get(field.name, field.name) for field in fields(dataclass_type)}
    return keys if to_stored else {key: name for name, key in keys.items()}


def _rename_keys(value: Any, value_type: inspect.Type, *, to_stored: bool) -> Any:
    """Rename the keys of every dataclass in `value`, between field names and stored keys.

    A value that does not match `value_type` is returned unchanged, for msgspec to reject.
    `to_stored` renames fields to stored keys, and False does the reverse. Unknown keys are dropped.
    """
    if not isinstance(value, dict | list | tuple):
        return value
    match value_type:
        case inspect.DataclassType() if isinstance(value, dict):
            key_map = _get_key_map(value_type.cls, to_stored)
            field_types = {field.name: field.type for field in value_type.fields}
            return {
                key_map[key]: _rename_keys(
                    item, field_types[key if to_stored else key_map[key]], to_stored=to_stored
                )
                for key, item in value.items()
                if key in key_map
            }
        case inspect.DictType() if isinstance(value, dict):
            return {
                key: _rename_keys(item, value_type.value_type, to_stored=to_stored)
                for key, item in value.items()
            }
        case inspect.CollectionType() if not isinstance(value, dict):
            return [_rename_keys(item, value_type.item_type, to_stored=to_stored) for item in value]
        case inspect.UnionType():
            # msgspec allows one object type and one array type in a union, so one member applies.
            for member_type in value_type.types:
                value = _rename_keys(value, member_type, to_stored=to_stored)
    return value


def _encode_custom_value(value: Any) -> Any:
    """Encode a task as its name and an array as a list, with "inf" and "-inf" for infinities."""
    if isinstance(value, Task):
        return value.name
    if not isinstance(value, np.ndarray | np.generic):
        raise NotImplementedError
    items = value.tolist()
    if value.ndim == 1 and value.dtype.kind == "f":
        for index in np.flatnonzero(np.isinf(value)):
            items[index] = str(items[index])
    return items


def _decode_custom_value(value_type: Any, stored: Any) -> Any:
    """Decode a task or an array. A null in an array of floats is NaN."""
    if value_type is Task:
        if stored not in TASK_NAMES:
            raise ValueError(f"{stored!r} is not a task")
        return get_task(stored)
    (dtype,) = get_args(get_args(value_type)[-1])
    try:
        return np.array(stored, dtype=dtype)
    except OverflowError as error:
        raise ValueError(error) from None
