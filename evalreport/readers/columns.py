"""Find the label, prediction and score columns by their names."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from evalreport.readers import column_names
from evalreport.readers.cells import to_strings, try_parse_numbers
from evalreport.readers.column_names import normalize_name
from evalreport.readers.flags import Flags
from evalreport.schema.row_columns import ROW_COLUMNS
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.types import Array, Label
from evalreport.validation.arrow import ColumnRoles
from evalreport.validation.resolver.column_names import (
    SCORE_WORD_PATTERN,
    ColumnFamily,
    find_column_families,
    match_columns_to_classes,
)
from evalreport.validation.resolver.score_kinds import is_probability_array

_MAX_CATEGORY_COLUMNS = 2  # With more columns, a count is probably a feature.


def find_roles(header: Sequence[str], flags: Flags) -> ColumnRoles:
    """Assign columns to roles by name. Per-class score columns are left to `find_scores`.

    Names in `flags` take precedence. With `flags.threshold`, no prediction column is detected.
    """

    def resolve_column(name: str | None, flag: str) -> str | None:
        """Return the column that `flag` names, or None if `name` is empty."""
        return resolve_column_name(name, flag, header) if name else None

    label, prediction = (
        resolve_column(flags.label, "--label"),
        resolve_column(flags.prediction, "--prediction"),
    )
    scores = resolve_column_names(flags.scores, "--scores", header)
    unassigned = [name for name in header if name not in (label, prediction, *scores)]
    label = label or find_column_by_name(unassigned, column_names.LABELS, "--label")
    if label is None:
        raise InputError(
            f"No column has a recognized name for the true labels. {_describe_columns(header)} "
            "Pass --label COLUMN, or --truth FILE if they are in another file. If that line is "
            "data, add a header above it, and if the file is a confusion matrix, pass --matrix."
        )
    # Such as KNIME's "Prediction (Churn)".
    derived_names = _combine_with_label(label, column_names.PREDICTIONS[0])
    if flags.prediction is None and flags.threshold is None:
        prediction = find_column_by_name(
            unassigned, (*column_names.PREDICTIONS, derived_names), "--prediction"
        )
    columns = {
        column.option: resolve_column(flags.columns[column.option], f"--{column.flag}")
        if column.option in flags.columns
        else find_column_by_name(unassigned, [column.conventional_names], f"--{column.flag}")
        for column in ROW_COLUMNS
    }
    if flags.scores and not scores and prediction is None:
        raise InputError(
            f"--scores '' omits the scores, and no prediction column is in use. "
            f"{_describe_columns(header)} Pass --prediction COLUMN, or --scores COLUMN."
        )
    return ColumnRoles(
        label,
        prediction,
        scores,
        {option: name for option, name in columns.items() if name is not None},
        resolve_column_names(flags.slices, "--slice", header),
        resolve_column(flags.count, "--count"),
        resolve_column(flags.example, "--example"),
        resolve_column_names(flags.sensitive_features, "--sensitive-feature", header),
    )


def _combine_with_label(label: str, words: Collection[str]) -> set[str]:
    """Return the normalized `label` with each of `words` as a prefix and as a suffix."""
    return {
        name
        for word in words
        for name in (word + normalize_name(label), normalize_name(label) + word)
    }


def drop_inapplicable_flags(flags: Flags, header: Sequence[str]) -> Flags:
    """Drop the flags that name columns missing from `header`, so that defaults apply."""

    def is_available(name: str) -> bool:
        """Return whether `name` is empty or names only columns of `header`."""
        header_names = set(map(normalize_name, header))
        return (
            not name
            or normalize_name(name) in header_names
            or header_names.issuperset(map(normalize_name, name.split(",")))
        )

    label, prediction = (
        name if name is not None and is_available(name) else None
        for name in (flags.label, flags.prediction)
    )
    scores = flags.scores if all(map(is_available, flags.scores)) else ()
    slices = tuple(filter(is_available, flags.slices))
    features = tuple(filter(is_available, flags.sensitive_features))
    return replace(
        flags,
        label=label,
        prediction=prediction,
        scores=scores,
        slices=slices,
        sensitive_features=features,
    )


def _describe_columns(header: Sequence[str]) -> str:
    """Return a sentence that lists the columns, for error messages."""
    return f"The columns are {formatting.join_reprs(header, 30)}."


def resolve_column_name(name: str, flag: str, header: Sequence[str]) -> str:
    """Return the one column of `header` that `name`, the value of `flag`, matches."""
    matches = [column for column in header if column.strip() == name.strip()]
    matches = matches or [
        column
        for column in header
        if normalize_name(column) == normalize_name(name) and normalize_name(name)
    ]
    if len(matches) != 1:
        raise InputError(
            f"{flag} {name!r} names {'several columns' if matches else 'no column'}. "
            f"{_describe_columns(header)}"
        )
    return matches[0]


def resolve_column_names(names: Sequence[str], flag: str, header: Sequence[str]) -> tuple[str, ...]:
    """Return the columns that `names`, the values of `flag`, list with or without commas."""
    parts = [part for name in names for part in ([name] if name in header else name.split(","))]
    return tuple(resolve_column_name(name, flag, header) for name in parts if name)


def find_column_by_name(
    names: Sequence[str], tiers: Sequence[Collection[str]], flag: str
) -> str | None:
    """Return the one name that matches the first tier with a match, or None.

    Raise `InputError`, which suggests `flag`, if several names match that tier.
    """
    for tier in tiers:
        matches = [name for name in names if normalize_name(name) in tier]
        if len(matches) > 1:
            raise InputError(
                f"The columns {formatting.join_reprs(matches)} could each be the {flag[2:]} "
                f"column. Pass {flag} COLUMN."
            )
        if matches:
            return matches[0]
    return None


def find_unassigned_count_column(sample: pa.Table, roles: ColumnRoles) -> str | None:
    """Return the numeric column with a name such as `count` that has no role, or None.

    The result is also None if several columns have such a name, or if `roles.count` is set.
    """
    unassigned = [name for name in sample.column_names if name not in roles.list_column_names()]
    names = [name for name in unassigned if normalize_name(name) in column_names.COUNTS[0]]
    is_unique_match = (
        len(names) == 1 and try_parse_numbers(sample[names[0]], decimal_commas=False) is not None
    )
    return names[0] if is_unique_match and roles.count is None else None


def find_count(sample: pa.Table, roles: ColumnRoles) -> str | None:
    """Return the count column, provided that no two lines have equal classes and slices.

    Return None without a prediction column, or with an id or nested column. Raise `InputError` if
    lines repeat and at most two other columns, of low cardinality, could distinguish them.
    """
    count = find_unassigned_count_column(sample, roles)
    if count is None or roles.prediction is None or "ids" in roles.columns:
        return None
    if any(pa.types.is_nested(column.type) for column in sample.columns):
        return None
    frame = sample.to_pandas()
    keys = list(dict.fromkeys([roles.label, roles.prediction, *roles.category_columns]))
    if not frame.duplicated(keys).any():
        return count
    other_columns = frame[[name for name in frame if name.strip() and name not in (*keys, count)]]
    if (
        other_columns.shape[1] <= _MAX_CATEGORY_COLUMNS
        and (other_columns.nunique() <= len(frame) / 2).all()
    ):
        raise InputError(
            f"The column {count!r} may be the row count of each line. If so, pass "
            f"--count {count!r}, and otherwise --count ''."
        )
    return None


def find_scores(
    sample: pa.Table, roles: ColumnRoles, labels: list[Label], decimal_commas: Collection[str] = ()
) -> tuple[str, ...]:
    """Find the score columns. `decimal_commas` lists the columns that use decimal commas.

    If none is found, return an empty tuple, or raise `InputError` if there is no prediction column
    either.
    """
    assigned = replace(roles, slices=(), sensitive_features=()).list_column_names()
    unassigned = [name for name in sample.column_names if name not in assigned]
    numbers = {
        name: values
        for name in filter(None, unassigned)
        if (values := try_parse_numbers(sample[name], decimal_commas=name in decimal_commas))
        is not None
        and not np.isnan(values).all()
    }
    label_columns = [name for name in unassigned if _contains_labels(sample[name], labels)]
    keyword_columns = [
        name for name in unassigned if SCORE_WORD_PATTERN.search(name) and name not in label_columns
    ]
    if names := _find_scores_by_keyword(keyword_columns, numbers, labels) or _find_scores_by_values(
        numbers, labels
    ):
        return names
    single_column = find_column_by_name(
        unassigned,
        (*column_names.SCORES, _combine_with_label(roles.label, column_names.SCORES[0])),
        "--scores",
    )
    if single_column is None and roles.prediction is None:
        raise InputError(
            "No column has a recognized name for predictions or scores. "
            f"{_describe_columns(sample.column_names)} Pass --prediction COLUMN or --scores COLUMN."
        )
    return () if single_column is None else (single_column,)


def is_invalid_confidence(name: str, values: Array | None) -> bool:
    """Return whether a column is named like a confidence but has values outside [0, 1]."""
    return (
        normalize_name(name) in column_names.CONFIDENCE
        and values is not None
        and values.ndim == 1
        and bool(np.isfinite(values).any())
        and not is_probability_array(values[:, None])
    )


def describe_omitted_confidence(name: str) -> str:
    """Return the notice for a column that `is_invalid_confidence` excluded."""
    return (
        f"Omitted the column {name!r}, since a confidence must be in [0, 1]. If it contains "
        "percentages, divide them by 100."
    )


def _contains_labels(column: pa.ChunkedArray, labels: Sequence[Label]) -> bool:
    """Return whether the first 200 cells of `column` are all class labels or blank.

    A column of only 0 and 1 gives False, since it may hold scores.
    """
    if pa.types.is_nested(column.type):
        return False
    texts = set(to_strings(column[:200]).unique().to_pylist()) - {""}
    return texts <= set(map(str, labels)) and not texts <= {"0", "1"}


def _find_scores_by_keyword(
    keyword_columns: list[str], numbers: dict[str, Array], labels: Sequence[Label]
) -> tuple[str, ...]:
    """Find columns such as p_cat and p_dog, but not top1_prob and top2_prob.

    Return an empty tuple if no column family qualifies, and raise `InputError` if several do.
    """

    def is_score_family(family: ColumnFamily) -> bool:
        """Return whether the columns of `family` hold class scores, and not features."""
        if not match_columns_to_classes(list(family), labels):
            return False
        are_numbers = family.keys() <= numbers.keys()
        columns = [numbers[name] for name in family] if are_numbers else []
        # "class" alone also names features, such as a passenger's class_1 or a one-hot label.
        if not SCORE_WORD_PATTERN.search(next(iter(family)).lower().replace("class", "")):
            return (
                are_numbers
                and _are_soft_probabilities(columns)
                and (len(family) > 1 or len(labels) <= 2)
            )
        if len(family) == 1:
            return len(labels) <= 2
        unknown_labels = set(family.values()).difference(labels)
        if len(family) - len(unknown_labels) == len(labels) and all(
            str(label).isdigit() for label in unknown_labels
        ):
            return True
        return are_numbers and _are_soft_probabilities(columns)

    families = [
        family
        for family in find_column_families(keyword_columns, labels)
        if is_score_family(family)
    ]
    if len(families) > 1:
        choices = " or ".join(f"--scores {','.join(family)!r}" for family in families[:3])
        raise InputError(
            "Several sets of columns could be the scores. Pass "
            f"{formatting.truncate(choices, 300)}."
        )
    return tuple(families[0]) if families else ()


def _find_scores_by_values(numbers: dict[str, Array], labels: Sequence[Label]) -> tuple[str, ...]:
    """Find columns that name classes, and are probabilities or have exactly the class names."""
    label_set = set(labels)
    for family in find_column_families(list(numbers), labels):
        class_columns = [name for name, label in family.items() if label in label_set]
        for names in (class_columns, list(family)):
            if len(names) > 1 and _are_soft_probabilities([numbers[name] for name in names]):
                return tuple(names)
        if len(class_columns) == len(label_set) > 1 and all(
            normalize_name(name) == normalize_name(str(family[name])) for name in class_columns
        ):
            return tuple(class_columns)
    return ()


def _are_soft_probabilities(columns: list[Array]) -> bool:
    """Return whether `columns` are probabilities other than a one-hot encoding."""
    values = np.column_stack(columns)
    return is_probability_array(values) and bool((values % 1 > 0).any())
