"""Match score column names to classes, for data frames, files and Spark."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from evalreport.utils.errors import SCORES
from evalreport.utils.types import Label
from evalreport.validation.classes import CONVENTIONAL_PAIRS, infer_positive_class
from evalreport.validation.labels import as_label

SCORE_WORD_PATTERN = re.compile(
    r"prob|score|logit|pred|conf|decision|class|(?<![a-z])p(?![a-z])", re.I
)
_INTEGER_TEXT = re.compile(r"(-?(?:0|[1-9]\d{0,17}))(?:\.0+)?")
_FILLER_WORDS = {"y", "of", "for", "is", "label", "target"}

ColumnFamily = dict[str, Label]
"""The class of each column, for names that differ only in the class, such as p_cat and p_dog."""


class _FamilyMatch(NamedTuple):
    """Column families that each name `class_count` known classes."""

    class_count: int
    families: list[ColumnFamily]


def find_column_families(
    names: Sequence[str], labels: Sequence[Label], spellings: Iterable[Sequence[Label]] = ()
) -> list[ColumnFamily]:
    """Return the column families that name the largest number of `labels`.

    A column may name a class that is not in `labels`. Each entry of `spellings` lists
    alternative names in the order of `labels`, such as their display names.
    """
    max_class_count = min(len(labels), len(names))
    best = _FamilyMatch(0, [])
    for spelling in [labels, *spellings, *_list_conventional_spellings(labels)]:
        if len(spelling) != len(labels):
            continue
        for normalize in (str, _normalize_integer, _normalize_header):
            label_by_text = {
                normalize(str(word)): label for word, label in zip(spelling, labels, strict=True)
            }
            if len(label_by_text) == len(labels) and best.class_count < max_class_count:
                match = _match_families(names, label_by_text, normalize)
                if match.class_count > best.class_count:
                    best = match
    return best.families


def match_columns_to_classes(
    names: Sequence[Any] | None, labels: Sequence[Label], spellings: Iterable[Sequence[Label]] = ()
) -> list[Label] | None:
    """Return the class of each column, or None unless `names` determine all of them."""
    texts = [str(name) for name in names or ()]
    spellings = list(spellings)
    complete_families = [
        family
        for family in find_column_families(texts, labels, spellings)
        if len(family) == len(texts)
    ]
    if len(complete_families) != 1:
        return None
    classes = list(complete_families[0].values())
    if len(classes) == 1:
        if classes[0] not in labels:
            return None
        class_index = list(labels).index(classes[0])
        class_words = [
            words[class_index] for words in (labels, *spellings) if len(words) == len(labels)
        ]
        return (
            classes if any(_names_only_class(texts[0], str(word)) for word in class_words) else None
        )
    # Columns that count from 0, such as x_0 to x_2, do not name the classes 1 to 3.
    are_column_indices = list(map(str, classes)) == list(map(str, range(len(classes))))
    if len(set(classes)) < len(classes) or (are_column_indices and not set(labels) <= set(classes)):
        return None
    return classes


def _names_only_class(name: str, label: str) -> bool:
    """Return whether `name` consists of `label` and, optionally, words that denote a score.

    "model_0", "pred_fold_0" and "no_show_prob" do not qualify.
    """
    remaining_words = [
        word
        for word in _split_words(name)
        if not SCORE_WORD_PATTERN.search(word) and word not in _FILLER_WORDS
    ]
    has_no_extra_words = len(remaining_words) <= len(_split_words(label))
    return _normalize_header(name) == _normalize_header(label) or (
        has_no_extra_words and bool(SCORE_WORD_PATTERN.search(name))
    )


def _split_words(text: str) -> list[str]:
    """Return the lowercase words and numbers of `text`, also splitting camel case."""
    return re.findall(r"[^\W\d_]+|\d+(?:\.\d+)?", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def strip_common_affixes(names: Sequence[Label]) -> list[str]:
    """Return `names` without the leading and trailing words that all of them share."""
    words = [re.split(r"(?<=[\W_])|(?=[\W_])", str(name)) for name in names]
    for end in (0, -1):
        while min(map(len, words)) > 1 and len({name[end] for name in words}) == 1:
            for name in words:
                name.pop(end)
    return ["".join(name) for name in words]


def _list_conventional_spellings(labels: Sequence[Label]) -> list[Sequence[Label]]:
    """Return the other spellings of a conventional binary pair, such as 0 and 1 for booleans."""
    positive_index = infer_positive_class(labels)
    if positive_index is None:
        return []
    return [pair if positive_index == 1 else pair[::-1] for pair in CONVENTIONAL_PAIRS]


def _match_families(
    names: Sequence[str], label_by_text: dict[str, Label], normalize: Callable[[str], str]
) -> _FamilyMatch:
    """Group `names` by the prefixes and suffixes that surround the most known classes."""
    normalized_names = {name: normalize(name) for name in names}
    lengths = {len(text) for text in label_by_text}
    affix_counts: Counter[tuple[str, str]] = Counter()
    for name in normalized_names.values():
        for length in lengths:
            for start in range(len(name) - length + 1):
                if name[start : start + length] in label_by_text and _is_whole_token(
                    name, start, length
                ):
                    affix_counts[name[:start], name[start + length :]] += 1
    class_count = max(affix_counts.values(), default=0)
    has_string_labels = any(isinstance(label, str) for label in label_by_text.values())
    families = []
    for prefix, suffix in (
        affixes for affixes, count in affix_counts.items() if count == class_count
    ):
        family: ColumnFamily = {}
        for name, text in normalized_names.items():
            class_text = text[len(prefix) : len(text) - len(suffix)]
            if class_text and text.startswith(prefix) and text.endswith(suffix):
                label = (
                    label_by_text[class_text]
                    if class_text in label_by_text
                    else _parse_unseen_class(class_text, has_string_labels=has_string_labels)
                )
                if label is not None:
                    family[name] = label
        families.append(family)
    return _FamilyMatch(class_count, families)


def _parse_unseen_class(text: str, *, has_string_labels: bool) -> Label | None:
    """Parse `text` as a label of the same type as the known labels, or return None."""
    if has_string_labels:
        return as_label(text, f"The names of the columns of {SCORES}")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(_normalize_integer(text)) if _INTEGER_TEXT.fullmatch(text) else None


def _is_whole_token(name: str, start: int, length: int) -> bool:
    """Return whether a substring of `name` is not part of a longer word or number.

    The classes in "p1" and "pYes" are whole tokens.
    """
    boundary_pairs = [
        name[index - 1 : index + 1] for index in (start, start + length) if 0 < index < len(name)
    ]
    return not any(
        pair.isdigit() or (pair.isalpha() and not (pair[0].islower() and pair[1].isupper()))
        for pair in boundary_pairs
    )


def _normalize_integer(text: str) -> str:
    """Return `text` without a zero fractional part, so that "1.0" becomes "1"."""
    match = _INTEGER_TEXT.fullmatch(text)
    return match[1] if match else text


def _normalize_header(text: str) -> str:
    """Normalize letter case and separators, which column headers often change."""
    return re.sub(r"[\s_.]+|(?<=\w)-", "_", text.strip().casefold())
