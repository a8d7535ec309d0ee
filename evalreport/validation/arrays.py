"""Convert array-likes from any library to NumPy arrays, and validate their rows."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from evalreport.utils import formatting
from evalreport.utils.errors import InputError, Y, mark_choice
from evalreport.utils.types import Array


def unwrap_array_like(value: Any) -> Any:
    """Convert Polars and Arrow objects to pandas, and tensors to NumPy. Return others as is."""
    if value is None or isinstance(value, np.ndarray):
        return value
    if type(value).__module__.startswith("polars") and hasattr(value, "null_count"):
        value = value.to_arrow() if np.any(value.null_count()) else value
    if type(value).__module__.startswith("pyarrow"):
        # By default, one null converts an integer column to floats, which rounds large values.
        return value.to_pandas(integer_object_nulls=True)
    if hasattr(value, "to_pandas"):
        return value.to_pandas()
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        tensor = tensor.to_dense() if "sparse" in str(tensor.layout) else tensor
        is_half_precision = tensor.is_floating_point() and tensor.element_size() < 4
        return (tensor.float() if is_half_precision else tensor).numpy()
    return value


def as_array(value: Any, argument: str) -> Array:
    """Convert `value` to an array of at least one dimension, which may share its memory.

    `argument` is the name of the parameter, for error messages.
    A scalar, string, mapping, set, None, ragged sequence or masked value raises `InputError`.
    """
    value = unwrap_array_like(value)
    if isinstance(value, np.ma.MaskedArray):
        reject_rows(np.ma.getmaskarray(value), argument, "has masked values", "Drop those rows.")
    if isinstance(value, str | bytes | Mapping | Set) or value is None:
        array = np.empty(())
    elif isinstance(value, list | tuple):
        array = _convert_sequence(value, argument)
    else:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    if array.ndim == 0:
        raise InputError(
            f"{argument} must have one entry for each row, but is of type "
            f"{type(value).__name__}. Pass a list, an array, a tensor or a column."
        )
    if array.dtype == object and array.ndim == 1 and len(array) and _is_nested(array[0]):
        return _convert_sequence(list(array), argument)
    return array.astype(np.float32) if array.dtype.type.__name__ == "bfloat16" else array


def has_extension_dtype(value: Any) -> bool:
    """Return whether `value` is a pandas column with an extension dtype.

    Categorical and Arrow string columns can be factorized without creating an object per row.
    """
    is_column = isinstance(value, pd.Series | pd.api.extensions.ExtensionArray)
    return is_column and not isinstance(value.dtype, np.dtype)


def _is_nested(item: Any) -> bool:
    """Return whether `item` is a sequence or a tensor."""
    return isinstance(item, list | tuple | np.ndarray) or hasattr(item, "detach")


def _convert_sequence(items: list[Any] | tuple[Any, ...], argument: str) -> Array:
    """Convert `items` to an array, with the object dtype for strings. Raise if it is ragged.

    A sequence that mixes strings and numbers keeps the type of each item.
    """
    if items and hasattr(items[0], "detach"):
        items = [unwrap_array_like(item) for item in items]
    try:
        # NumPy would turn 1 and NaN among strings into "1" and "nan".
        if items and isinstance(items[0], str):
            return np.array(items, dtype=object)
        array = np.asarray(items)
        return np.array(items, dtype=object) if array.dtype.kind in "US" else array
    except ValueError:
        pass
    if isinstance(items, tuple) and hasattr(items[0], "shape"):
        raise InputError(_format_multiple_outputs_error(argument))
    raise InputError(
        f"The entries of {argument} differ in length. Give every row the same shape: join "
        f"batches with np.concatenate({argument}), and pass label sets as a 0/1 matrix. For the "
        f"tags of sentences, pass {mark_choice('task', 'token_classification')}."
    )


def _format_multiple_outputs_error(argument: str) -> str:
    """Return the error message for an `argument` that holds several model outputs."""
    return (
        f"{argument} holds several outputs of a model. Pass only the one with an entry for each "
        "row, such as outputs[0] or outputs.logits."
    )


def reject_multiple_outputs(value: Any, row_count: int, argument: str) -> None:
    """Raise if `value` is a tuple or mapping of model outputs, such as a loss and logits.

    It is detected by fewer than 10 entries, not `row_count`, of which one has `row_count` rows and
    at least two dimensions.
    """
    outputs = list(value.values()) if isinstance(value, Mapping) else value
    if isinstance(outputs, tuple | list) and len(outputs) != row_count and len(outputs) < 10:
        shapes: list[Any] = [getattr(output, "shape", ()) for output in outputs]
        if any(len(shape) > 1 and shape[0] == row_count for shape in shapes):
            raise InputError(_format_multiple_outputs_error(argument))


def as_floats(value: Any, argument: str) -> Array:
    """Convert `value` to a float32 or float64 array, with NaN for missing values."""
    array = as_array(value, argument)
    if array.dtype in (np.float32, np.float64):
        return array
    try:
        if array.dtype.kind in "biuf":
            return array.astype(np.float32 if array.dtype == np.float16 else np.float64)
        if array.dtype == object:
            return np.where(pd.isna(array), np.nan, array).astype(np.float64)
        description = f"values such as {formatting.join_reprs(array.flat[:3])}"
    except (TypeError, ValueError, OverflowError) as error:
        description = f"something else ({formatting.truncate(str(error), 100)})"
    raise InputError(f"{argument} must hold numbers, but holds {description}. Pass numbers only.")


def as_column(array: Array, argument: str) -> Array:
    """Return `array` with shape (n_rows,), or raise if it has more than one column."""
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(
            f"{argument} has shape {array.shape}. Pass one value for each row, as a flat array."
        )
    return array


def get_column_names(value: Any) -> list[Any] | None:
    """Return the column names of a frame or series, or None if they are library defaults.

    Any other type, and a series whose name is not a string, also gives None.
    """
    if isinstance(value, pd.Series):
        return [value.name] if isinstance(value.name, str) else None
    if not isinstance(value, pd.DataFrame) or is_default_index(value.columns):
        return None
    names = list(value.columns)
    return None if all(name == f"column_{index}" for index, name in enumerate(names)) else names


def is_default_index(index: "pd.Index[Any]") -> bool:
    """Return whether `index` is the range 0, 1, ..., n - 1.

    The type alone is not enough: pandas also stores explicit names such as 2, 1, 0 as a range.
    """
    return isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))


class EmptyInputError(InputError):
    """No rows remain. This is an error for a whole evaluation, but not for a stream's batch."""

    def __init__(self, message: str, ignored: int = 0) -> None:
        """Record the number of rows that `ignore_label` removed."""
        super().__init__(message)
        self.ignored_count = ignored


class RowError(InputError):
    """Invalid values in specific rows. File readers restate the indices as line numbers."""

    def __init__(self, argument: str, problem: str, rows: list[int], total: int, fix: str) -> None:
        """Record the indices of the first invalid rows, and the number of all invalid rows."""
        self.argument = argument
        self.problem = problem
        self.row_indices = rows
        self.invalid_row_count = total
        self.fix = fix
        super().__init__(self.format_message("row"))

    def __reduce__(self) -> tuple[Any, ...]:
        """Support pickling, which by default passes only the message to `__init__`."""
        return RowError, (
            self.argument,
            self.problem,
            self.row_indices,
            self.invalid_row_count,
            self.fix,
        )

    def map_row_indices(self, source_indices: Array) -> "RowError":
        """Return a copy in which each row index `i` is replaced by `source_indices[i]`."""
        return RowError(
            self.argument,
            self.problem,
            source_indices[self.row_indices].tolist(),
            self.invalid_row_count,
            self.fix,
        )

    def format_message(self, noun: str) -> str:
        """Return the error message, with `noun` as the word for a row, such as "line"."""
        index_list = ", ".join(map(str, self.row_indices)) + (
            ", …" if self.invalid_row_count > len(self.row_indices) else ""
        )
        quantity = noun if self.invalid_row_count == 1 else f"{self.invalid_row_count:,} {noun}s:"
        return f"{self.argument} {self.problem} in {quantity} {index_list}. {self.fix}"


def reject_rows(is_invalid: Array, argument: str, problem: str, fix: str) -> None:
    """Raise `RowError` if the mask `is_invalid`, of shape (n_rows, ...), has a true entry."""
    if is_invalid.any():
        row_indices = np.flatnonzero(is_invalid.reshape(len(is_invalid), -1).any(axis=1))
        raise RowError(argument, problem, row_indices[:5].tolist(), len(row_indices), fix)


def check_length(argument: str, length: int, row_count: int, unit: str = "row") -> None:
    """Raise `InputError` unless `length` equals `row_count`, the length of `y`."""
    if length != row_count:
        raise InputError(
            f"{Y} has {formatting.format_quantity(row_count, unit)} but {argument} has {length:,}. "
            f"Pass one entry for each {unit}, in the same order."
        )


def check_indexes(arguments: Mapping[str, Any]) -> None:
    """Raise if two pandas arguments have the same index values in different orders."""
    seen: list[tuple[str, pd.Index[Any]]] = []
    for argument, value in arguments.items():
        if not isinstance(value, pd.Series | pd.DataFrame):
            continue
        index = value.index
        if any(index.equals(earlier_index) for _, earlier_index in seen):
            continue
        for earlier_argument, earlier_index in seen:
            if (
                len(index) == len(earlier_index)
                and index.isin(earlier_index).all()
                and earlier_index.isin(index).all()
            ):
                earlier_values = formatting.join_reprs(earlier_index[:3])
                raise InputError(
                    f"{earlier_argument} and {argument} have the same index values in different "
                    f"orders ({earlier_values} against {formatting.join_reprs(index[:3])}). To "
                    f"pair rows by index pass {argument}.loc[{earlier_argument}.index], and to "
                    f"pair them by position pass {argument}.to_numpy()."
                )
        seen.append((argument, index))
