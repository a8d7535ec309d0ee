"""Infer the types of class and slice columns from all of their distinct strings."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import pyarrow as pa

from evalreport.readers import cells
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.types import Label
from evalreport.validation.classes import infer_positive_class
from evalreport.validation.slices import MAX_UNBINNED_NUMBERS, MAX_UNMERGED_VALUES

_INTEGER_PATTERN = re.compile(r"\+?(-?(?:0|[1-9]\d{0,17}))(?:[.,]0+)?")
_SAVETXT_PATTERN = re.compile(r"-?\d\.\d+e\+0\d")
_FRACTION_PATTERN = re.compile(r"-?\d*[.,]\d+(e[+-]?\d+)?|-?\d+e-\d+", re.IGNORECASE)
_BOOLEANS = {"false": False, "true": True}


def parse_lossless_number(text: str) -> int | float | None:
    """Parse `text` if that is lossless, and otherwise return None, as for 3.10 and 007."""
    if _SAVETXT_PATTERN.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    if match := _INTEGER_PATTERN.fullmatch(text):
        return int(match[1])
    text = text.replace(",", ".")
    return float(text) if _FRACTION_PATTERN.fullmatch(text) and repr(float(text)) == text else None


def find_fractions(texts: Collection[str]) -> list[str]:
    """Return the non-integer strings if all of `texts` are numbers, else an empty list."""
    non_integers = [text for text in texts if not isinstance(parse_lossless_number(text), int)]
    return sorted(non_integers) if all(map(_FRACTION_PATTERN.fullmatch, non_integers)) else []


@dataclass(frozen=True)
class LabelMapping:
    """A mapping from the strings in class columns to typed labels."""

    labels: dict[str, Label]
    """The label for each distinct string."""
    merged: tuple[str, ...] = ()
    """Strings that were merged with an equal number in the same column."""
    is_verbatim: bool = False

    def parse_label(self, text: str) -> Label:
        """Return the label for a cell, a flag's value, or a prediction that is not a class.

        An unknown `text` becomes a number or boolean only if no label is a string and `is_verbatim`
        is false.
        """
        if text in self.labels or self.is_verbatim:
            return self.labels.get(text, text)
        number = _BOOLEANS.get(text.lower(), parse_lossless_number(text))
        if number is None and _FRACTION_PATTERN.fullmatch(text):
            number = float(text.replace(",", "."))
        if number is not None and not any(isinstance(label, str) for label in self.labels.values()):
            return number
        return self._binary_label_by_word.get(text.lower(), text)

    @cached_property
    def _binary_label_by_word(self) -> dict[str, Label]:
        """Return the labels by lowercase text if they are a conventional pair, else nothing."""
        words = {str(label).lower(): label for label in self.labels.values()}
        return words if infer_positive_class(list(words)) is not None else {}


def create_identity_mapping(texts: Iterable[str]) -> LabelMapping:
    """Return the identity mapping, for strings from a typed file."""
    return LabelMapping({text: text for text in texts}, is_verbatim=True)


def infer_label_mapping(
    columns: Collection[set[str]], explicit_labels: Collection[str]
) -> LabelMapping:
    """Infer labels from the distinct strings of each class column and of --labels.

    Labels are booleans or numbers only if every string parses as one. Two spellings of a number,
    such as 1 and 1.0, are merged only for 0/1 or -1/1 classes, or if `explicit_labels` is given and
    does not list both.
    """
    texts = set(explicit_labels).union(*columns)
    numbers = {
        text: number for text in texts if (number := parse_lossless_number(text)) is not None
    }
    if _find_numeric_duplicates(explicit_labels, numbers):
        return create_identity_mapping(texts)
    duplicates = [text for column in columns for text in _find_numeric_duplicates(column, numbers)]
    booleans = {text: _BOOLEANS[text.lower()] for text in texts if text.lower() in _BOOLEANS}
    merged = tuple(sorted(set(duplicates)))
    if len(numbers) + len(booleans) == len(texts) and set(numbers.values()) <= {0, 1}:
        label_type = bool if booleans else int
        return LabelMapping(
            {text: label_type(value) for text, value in (numbers | booleans).items()}, merged
        )
    if len(numbers) == len(texts) and (
        not duplicates or explicit_labels or set(numbers.values()) == {-1, 1}
    ):
        return LabelMapping(dict(numbers), merged)
    if set(duplicates) == texts and len(set(numbers.values())) > 1:
        raise InputError(
            f"Every class has two spellings, such as {formatting.join_reprs(merged[:2])}. List the "
            "classes in --labels: once each to merge the spellings, or with both to keep them "
            "distinct."
        )
    # Yes, YES and yes are one class of a conventional pair. Other words may differ by case alone.
    ordered = sorted(texts, key=lambda text: (text in explicit_labels, text.istitle(), text))
    text_by_lowercase = {text.lower(): text for text in ordered}
    if infer_positive_class(list(text_by_lowercase)) is not None:
        return LabelMapping({text: text_by_lowercase[text.lower()] for text in texts})
    labels: dict[str, Label] = {text: text for text in texts}
    if not duplicates:
        # An all-numeric column may have been saved as floats, unlike one that also has words.
        shortest = {numbers[text]: text for text in sorted(numbers, key=len, reverse=True)}
        for column in (column for column in columns if column <= numbers.keys()):
            labels |= {text: shortest[numbers[text]] for text in column}
    return LabelMapping(labels)


def _find_numeric_duplicates(texts: Collection[str], numbers: dict[str, int | float]) -> list[str]:
    """Return the strings that parse to the same number as another string."""
    counts = Counter(numbers[text] for text in texts if text in numbers)
    return [text for text in texts if text in numbers and counts[numbers[text]] > 1]


SliceType = Literal["numbers", "booleans", "text"]


@dataclass
class SliceTypeInference:
    """Incremental type inference for one slice column of a text file."""

    decimal_commas: bool
    _is_numeric: bool = True
    _distinct_texts: set[str] = field(default_factory=set)

    def update(self, column: pa.ChunkedArray) -> None:
        """Record whether the cells of `column` are numeric, and their first distinct values."""
        if self._is_numeric:
            numbers = cells.try_parse_numbers(column, decimal_commas=self.decimal_commas)
            self._is_numeric = numbers is not None
        if len(self._distinct_texts) <= MAX_UNMERGED_VALUES:
            distinct = column.unique().drop_null()[: 2 * MAX_UNMERGED_VALUES].to_pylist()
            self._distinct_texts |= (
                set(distinct) - set(cells.MISSING_NUMBERS) if self._is_numeric else set(distinct)
            )

    def infer_type(self) -> SliceType:
        """Return the type. Few distinct values stay strings unless parsing is lossless."""
        texts = self._distinct_texts
        if not self._is_numeric:
            return "booleans" if {text.lower() for text in texts} <= _BOOLEANS.keys() else "text"
        if len(texts) > MAX_UNMERGED_VALUES:
            return "numbers"
        column = pa.chunked_array([list(texts)], pa.string())
        numbers = cells.parse_numbers(column, "", decimal_commas=self.decimal_commas)
        is_lossless = len(texts) > MAX_UNBINNED_NUMBERS or None not in map(
            parse_lossless_number, texts
        )
        return "numbers" if is_lossless and len(numbers.unique()) == len(texts) else "text"
