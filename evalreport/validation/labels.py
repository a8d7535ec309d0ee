"""Parse and validate class labels, and factorize label columns."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from evalreport.utils import formatting, limits
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.errors import (
    LABELS,
    Y_PRED,
    InputError,
    Y,
    mark_argument,
    mark_choice,
    mark_python_only,
)
from evalreport.utils.types import Array, Label
from evalreport.validation.arrays import as_array, as_column, reject_rows

_NUMBER_PATTERN = re.compile(r"[+-]?\d{1,30}(\.\d+)?")
_MAX_DIRECT_CODE = 2**17
_MAX_FRACTIONAL_CLASSES = 1000
REGRESSION_HINT = f"Regression needs {mark_choice('task', 'regression')}."
_INVALID_LABEL_HINTS = {
    Y_PRED: f"If these are scores, pass them as {mark_argument('scores', ...)}. " + REGRESSION_HINT,
    Y: f"If they are classes, list them in {LABELS}. {REGRESSION_HINT}",
}
_MISSING_LABEL_HINTS = {
    Y_PRED: f"If the model gave no answer there, list the classes in {LABELS}, and those rows "
    f"count as false negatives."
}
INVALID_PREDICTION = "\0no answer"
"""The sentinel for a prediction that is missing or is not a valid label."""


@dataclass(frozen=True)
class LabelColumn:
    """A factorized column of labels."""

    values: list[Label]
    """The distinct labels that occur."""
    value_codes: Array
    """The code of each value. Codes may have gaps, so that a small integer is its own code."""
    codes: Array
    """The code of each row."""

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.codes)

    def recode(self, code_by_label: Mapping[Label, int], default_code: int) -> Array:
        """Return `code_by_label.get(label, default_code)` for each row.

        The dtype is the smallest that holds `default_code`, which must be the largest code.
        """
        lookup = np.zeros(self.value_codes.max(initial=0) + 1, np.min_scalar_type(default_code))
        lookup[self.value_codes] = [code_by_label.get(value, default_code) for value in self.values]
        return lookup.take(self.codes) if self.codes.dtype == np.intp else lookup[self.codes]

    def rename(self, names: Mapping[Label, Label]) -> "LabelColumn":
        """Return a column in which each label in `names` is replaced by its mapped value."""
        return LabelColumn(
            [names.get(value, value) for value in self.values], self.value_codes, self.codes
        )

    def find_rows(self, labels: Collection[Label]) -> Array:
        """Return a mask of the rows whose label is in `labels`."""
        return np.equal(self.recode(dict.fromkeys(labels, 0), 1), 0)

    def get_labels(self, rows: Array) -> Array:
        """Return the labels of `rows` as an object array."""
        values = np.empty(self.value_codes.max(initial=0) + 1, dtype=object)
        values[self.value_codes] = self.values
        labels: Array = values[self.codes[rows]]
        return labels

    def take(self, rows: Array | slice) -> "LabelColumn":
        """Return the column of `rows`, without the labels that no longer occur."""
        codes = self.codes[rows]
        occurs = (
            np.bincount(codes, minlength=self.value_codes.max(initial=0) + 1)[self.value_codes] > 0
        )
        values = [value for value, is_kept in zip(self.values, occurs, strict=True) if is_kept]
        return LabelColumn(values, self.value_codes[occurs], codes)


def read_labels(value: Any, argument: str, *, allow_invalid: bool = False) -> LabelColumn:
    """Validate and factorize a column of labels.

    Parameters
    ----------
    value : array or pandas column of shape (n_rows,)
        The labels. The codes of a categorical column are reused.
    argument : str
        The name of the parameter, for error messages.
    allow_invalid : bool
        Whether to allow missing values and free text, as in predictions with explicit classes.
    """
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and len(value):
        integer_column = _factorize_small_integers(value)
        if integer_column is not None:
            return integer_column
    codes, unique_values = factorize(value, argument)
    if len(unique_values) > _MAX_FRACTIONAL_CLASSES:
        reject_fractional_labels(
            [_parse_prediction(item, argument) for item in unique_values[:100]], argument
        )
    if allow_invalid:
        labels = [_parse_prediction(item, argument) for item in unique_values]
        if (is_missing := codes < 0).any():
            codes = np.where(is_missing, len(labels), codes)
            labels.append(INVALID_PREDICTION)
        return LabelColumn(labels, np.arange(len(labels)), codes)
    fix = _MISSING_LABEL_HINTS.get(argument, "Drop those rows, or give them a class.")
    reject_rows(codes < 0, argument, "has a missing label", fix)
    check_class_count(len(unique_values), argument)
    labels = [as_label(item, argument) for item in unique_values]
    check_uniform_label_type(labels, argument)
    return LabelColumn(labels, np.arange(len(labels)), codes)


def _parse_prediction(value: Any, argument: str) -> Label:
    """Convert `value` to a label, or to `INVALID_PREDICTION` if it is too long.

    Any other invalid value raises `InputError`.
    """
    is_too_long = isinstance(value, str) and len(value) > limits.MAX_LABEL_LENGTH
    return INVALID_PREDICTION if is_too_long else as_label(value, argument)


def reject_fractional_labels(labels: Iterable[Label], argument: str) -> None:
    """Raise `InputError` if any of `labels` is a non-integer number."""
    if fractions := [label for label in labels if isinstance(label, float)]:
        raise _make_invalid_label_error(fractions, argument)


def reject_scores_as_labels(predictions: Iterable[Label]) -> None:
    """Raise `InputError` if `predictions` has several distinct fractions below 1.

    With explicit classes, 3.5 or an undecided 0.5 is an invalid prediction and not an error.
    """
    fractions = [label for label in predictions if isinstance(label, float) and label < 1]
    reject_fractional_labels(fractions if len(fractions) > 1 else (), Y_PRED)


def _make_invalid_label_error(values: list[Any], argument: str) -> InputError:
    """Return the error for `values` that cannot be class labels."""
    fix = _INVALID_LABEL_HINTS.get(argument, "Use numbers, booleans or strings.")
    return InputError(
        f"{argument} holds {formatting.join_reprs(values, 3)}, which is not a class label. {fix}"
    )


def factorize(value: Any, argument: str) -> tuple[Array, Any]:
    """Return a code per row, which is -1 for a missing value, and the unique values."""
    try:
        if isinstance(value, np.ndarray) and value.dtype.kind not in "biumM":
            value = value.astype(np.float64 if value.dtype.kind == "f" else object, copy=False)
        codes, unique_values = pd.factorize(value)
    except (TypeError, ValueError, NotImplementedError):
        raise InputError(
            f"{argument} holds collections. Pass one number, boolean or string for each row."
        ) from None
    return codes, unique_values if isinstance(unique_values, np.ndarray) else np.asarray(
        unique_values, object
    )


def _factorize_small_integers(array: Array) -> LabelColumn | None:
    """Factorize small integers without hashing, or return None if `array` has other values."""
    is_bool = array.dtype == bool
    minimum, maximum = float(array.min()), float(array.max())
    if not -_MAX_DIRECT_CODE < minimum <= maximum < _MAX_DIRECT_CODE:
        return None
    codes = array if array.dtype == np.uint8 else array.astype(np.intp, copy=False)
    if array.dtype.kind == "f" and (codes != array).any():
        return None
    offset = min(int(minimum), 0)
    codes = codes - offset if offset else codes
    if maximum - minimum <= 1:
        value_codes = np.arange(int(minimum), int(maximum) + 1) - offset
    else:
        value_codes = np.flatnonzero(sum_by_group(codes, None, int(maximum) - offset + 1))
    values: Array = value_codes.astype(bool) if is_bool else value_codes + offset
    return LabelColumn(values.tolist(), value_codes, codes)


def as_label(value: Any, argument: str) -> Label:
    """Convert a scalar to a built-in str, bool, int or float label, or raise `InputError`.

    A whole float becomes an int, and any other is rounded to 7 significant digits.
    """
    if getattr(value, "ndim", None) == 0 and getattr(value.dtype, "kind", "") not in ("m", "M"):
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return as_text(value, argument)
    if isinstance(value, bool):
        return value
    if isinstance(value, Decimal) and not value.is_finite():
        value = math.nan
    if not isinstance(value, int | float | Decimal) or not -(2**63) < value < 2**63:
        raise _make_invalid_label_error([value], argument)
    # Rounded, so that 0.1 is one class in float32 and in float64.
    return int(value) if value == int(value) else float(f"{value:.7g}")


def as_text(value: str, argument: str) -> str:
    """Return `value` as a plain, UTF-8 encodable string, or raise if it is too long."""
    if len(value) > limits.MAX_LABEL_LENGTH:
        raise InputError(
            f"{argument} holds a text of {len(value):,} characters ({value[:30]!r}…), and the "
            f"limit is {limits.MAX_LABEL_LENGTH:,}. Check that it is the right column, or shorten "
            "it."
        )
    # The round trip converts a subclass to str and escapes lone surrogates.
    return value.encode(errors="backslashreplace").decode()


def read_label_list(value: Any, argument: str) -> list[Label]:
    """Parse a non-empty list of distinct labels of one type, such as the `labels` option."""
    if (
        isinstance(value, Iterable)
        and not hasattr(value, "shape")
        and not isinstance(value, str | set)
    ):
        value = list(value)
    array = as_column(as_array(value, argument), argument)
    check_class_count(len(array), argument)
    labels = [as_label(item, argument) for item in array]
    check_uniform_label_type(labels, argument)
    if not labels or len(set(labels)) < len(labels):
        raise InputError(
            f"{argument} must list each class once{mark_python_only(', like model.classes_,')} but "
            f"holds {formatting.join_reprs(labels) or 'nothing'}."
        )
    return labels


def check_class_count(class_count: int, argument: str) -> None:
    """Raise `InputError` if `class_count` exceeds `limits.MAX_CLASSES`."""
    if class_count > limits.MAX_CLASSES:
        raise InputError(
            f"{argument} has {class_count:,} distinct values, and the limit is "
            f"{limits.MAX_CLASSES:,} classes. Check that it holds class labels, not ids or "
            f"measurements. {REGRESSION_HINT}"
        )


def check_uniform_label_type(labels: Sequence[Label], argument: str) -> None:
    """Raise `InputError` if `labels` mixes strings and numbers."""
    texts = [label for label in labels if isinstance(label, str)]
    if 0 < len(texts) < len(labels):
        numbers = [label for label in labels if not isinstance(label, str)]
        raise InputError(
            f"The labels in {argument} mix strings ({formatting.join_reprs(texts, 3)}) with "
            f"numbers ({formatting.join_reprs(numbers, 3)}). Convert them to one type"
            f"{mark_python_only(', such as with .astype(str)')}."
        )


def sort_labels(labels: Iterable[Any]) -> list[Any]:
    """Return `labels` sorted, in numeric order if all are numeric strings."""
    items = sorted(labels)
    if all(isinstance(item, str) and _NUMBER_PATTERN.fullmatch(item) for item in items):
        items.sort(key=float)
    return items


def normalize_label_text(label: Label) -> str:
    """Normalize case, spaces and trailing zeros, so that "Cat " is "cat" and "1.0" is "1"."""
    text = " ".join(str(label).casefold().split())
    return text.rstrip("0").rstrip(".") if "." in text and _NUMBER_PATTERN.fullmatch(text) else text


def get_label_key(label: Label) -> str:
    """Return a key that identifies a class across evaluations, equal for 1, True and "1"."""
    return {"False": "0", "True": "1"}.get(str(label), str(label))
