"""Conversion of a multilabel table into list columns that have one value for each label."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalreport.readers import cells, column_names
from evalreport.readers.column_names import normalize_name
from evalreport.readers.columns import find_column_by_name, resolve_column_names
from evalreport.readers.flags import Flags
from evalreport.readers.formats.source import Source
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.types import Array
from evalreport.validation.arrays import RowError
from evalreport.validation.arrow import is_list_type
from evalreport.validation.labels import check_class_count
from evalreport.validation.resolver.column_names import strip_common_affixes

_NAMES_BY_ROLE = {
    "label": column_names.LABELS,
    "prediction": column_names.PREDICTIONS,
    "scores": column_names.SCORES,
}
# An item of a label set: quoted, or else ended by a comma, a semicolon or a bar.
_ITEM_PATTERN = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,;|]+))""")


def convert_multilabel_source(
    source: Source, flags: Flags, explicit_labels: list[str]
) -> tuple[Source, Flags, list[str]]:
    """Return `source` with a list column for each role, the flags that name them, and the labels.

    A role has a column for each label, or one column of label sets. A table that already has
    numeric list columns is returned unchanged.
    """
    sample = next(filter(len, source.read(source.header)), None)
    if sample is None:
        return source, flags, explicit_labels
    columns = _find_role_columns(source.header, flags)
    if any(_is_numeric_list(sample[name]) for name in columns["label"]):
        return source, flags, explicit_labels
    set_columns = [
        names[0] for role, names in columns.items() if len(names) == 1 and role != "scores"
    ]
    set_labels = _collect_labels(source, set_columns)
    indexed_columns = {
        role: _index_by_label(names, role) for role, names in columns.items() if len(names) > 1
    }
    labels = explicit_labels or list(next(iter(indexed_columns.values()), sorted(set_labels)))
    if not labels:
        raise InputError("Every label set is empty. Name another column, or pass --labels.")
    check_class_count(len(labels), "The label column")
    if unknown_labels := sorted(set_labels.difference(labels)):
        raise InputError(
            f"The label sets contain {formatting.join_reprs(unknown_labels)}, but the labels are "
            f"{formatting.join_reprs(labels)}. Add each to --labels and to any per-label columns."
        )
    decimal_commas = cells.find_decimal_comma_columns(
        cells.decode_binary_columns(sample.select(columns["scores"]), ())
    )
    converters: dict[str, Callable[[pa.Table], Array]] = {}
    name_by_role = {role: ", ".join(names) for role, names in columns.items()}
    for role, column_by_label in indexed_columns.items():
        if missing_labels := [label for label in labels if label not in column_by_label]:
            raise InputError(
                f"The {role} columns {formatting.join_reprs(columns[role])} have none for "
                f"{formatting.join_reprs(missing_labels)}. Name each column for its label, as in "
                "true_cat, pred_cat and score_cat."
            )
        if not explicit_labels and (extra_labels := sorted(column_by_label.keys() - set(labels))):
            raise InputError(
                f"There are {role} columns but no true labels for "
                f"{formatting.join_reprs(extra_labels)}. Add those, or select with --labels."
            )
        names = [column_by_label[label] for label in labels]
        name_by_role[role] = ", ".join(names)
        converters[name_by_role[role]] = partial(_stack_columns, names, decimal_commas)
    converters |= {name: partial(_encode_label_sets, name, labels) for name in set_columns}
    # With no other column, a blank row is a row whose label sets are empty.
    drops_blank_rows = source.untyped_columns == set(source.header) != set(set_columns)
    input_names = [name for names in columns.values() for name in names]

    def read_batches(names: list[str]) -> Iterator[pa.Table]:
        """Yield the columns `names`, with the converted ones as lists of numbers."""
        line_number = source.first_line_number
        for table in source.read(source.header):
            table = cells.decode_binary_columns(table, input_names + names)
            try:
                lists = {name: _to_lists(convert(table)) for name, convert in converters.items()}
            except RowError as error:
                raise error.map_row_indices(line_number + np.arange(len(table))) from None
            line_number += len(table)
            converted = pa.table(dict(zip(table.column_names, table.columns, strict=True)) | lists)
            yield converted.filter(~_find_blank_rows(table)) if drops_blank_rows else converted

    converted_source = replace(
        source,
        header=list(dict.fromkeys([*source.header, *converters])),
        read=read_batches,
        untyped_columns=source.untyped_columns - converters.keys(),
    )
    converted_flags = replace(
        flags,
        label=name_by_role["label"],
        prediction=name_by_role["prediction"],
        scores=(name_by_role["scores"],),
    )
    return converted_source, converted_flags, labels


def _find_role_columns(header: list[str], flags: Flags) -> dict[str, list[str]]:
    """Return the label, prediction and score columns, from `flags` or else by their names."""
    explicit_names = {
        "label": [flags.label] if flags.label else [],
        "prediction": [] if flags.prediction is None else [flags.prediction],
        "scores": list(flags.scores),
    }
    if flags.threshold is not None:
        explicit_names["prediction"] = explicit_names["prediction"] or [""]
    columns = {
        role: list(resolve_column_names(names, f"--{role}", header))
        for role, names in explicit_names.items()
    }
    unassigned = [name for name in header if not any(name in names for names in columns.values())]
    for role, tiers in _NAMES_BY_ROLE.items():
        if not explicit_names[role]:
            names = [name for name in unassigned if _strip_role_word(name, role) != name]
            if len(names) < 2:
                names = list(filter(None, [find_column_by_name(unassigned, tiers, f"--{role}")]))
            columns[role] = names
    if not columns["label"]:  # Such as "cat" beside "p_cat".
        predicted_labels = {
            _strip_role_word(name, role) for role, names in columns.items() for name in names
        }
        predicted_labels -= {*columns["prediction"], *columns["scores"]}
        columns["label"] = [name for name in unassigned if name in predicted_labels]
    if not columns["label"] or not (columns["prediction"] or columns["scores"]):
        raise InputError(
            "--task multilabel needs true labels, and predictions or scores. The columns are "
            f"{formatting.join_reprs(header, 30)}. Pass --label, and --prediction or --scores, "
            "each with a comma-separated column for each label or one column of label sets."
        )
    return columns


def _strip_role_word(name: str, role: str) -> str:
    """Return `name` without its longest prefix or suffix for `role`, such as "y_true_".

    `name` is returned unchanged if it is itself a role name, or if `role` is "label" and another
    role has a longer match.
    """
    splits = [(name[: gap.start()], name[gap.end() :]) for gap in re.finditer(r"[\s_.:-]+", name)]
    labels = [
        label
        for split in splits
        for word, label in (split, split[::-1])
        if label and normalize_name(word) in _NAMES_BY_ROLE[role][0]
    ]
    # In "y_pred_cat", "y" is the start of another role's prefix.
    if role == "label" and any(
        len(_strip_role_word(name, other)) < min(map(len, labels), default=0)
        for other in ("prediction", "scores")
    ):
        return name
    is_role_name = any(normalize_name(name) in tiers[0] for tiers in _NAMES_BY_ROLE.values())
    return name if is_role_name else min(labels, key=len, default=name)


def _index_by_label(names: Sequence[str], role: str) -> dict[str, str]:
    """Return the column of each label, or raise if two of `names` are for the same label."""
    labels = [_strip_role_word(name, role) for name in names]
    if any(label == name for label, name in zip(labels, names, strict=True)):
        labels = strip_common_affixes(names) if role != "label" else list(names)
    if len(set(labels)) < len(labels):
        raise InputError(
            f"The columns {formatting.join_reprs(names)} repeat a label. Pass --{role} with one "
            "column for each label."
        )
    return dict(zip(labels, names, strict=True))


def _is_numeric_list(column: pa.ChunkedArray) -> bool:
    """Return whether `column` has lists of numbers or booleans."""
    return is_list_type(column.type) and pa.types.is_primitive(column.type.value_type)


def _parse_label_sets(column: pa.ChunkedArray) -> list[list[str]]:
    """Return the labels in each cell: a list, or text such as "a|b" or "['a', 'b']"."""
    if is_list_type(column.type):
        return [
            list(filter(None, cell or ()))
            for cell in column.cast(pa.list_(pa.string())).to_pylist()
        ]
    texts = pc.replace_substring_regex(cells.to_strings(column), r"^[\[({](.*)[\])}]$", r"\1")
    return [
        [label for groups in _ITEM_PATTERN.findall(text) if (label := "".join(groups).strip())]
        for text in texts.to_pylist()
    ]


def _collect_labels(source: Source, names: list[str]) -> set[str]:
    """Return the labels in the columns `names`, or raise if their cells are not label sets."""
    labels: set[str] = set()
    for table in source.read(names) if names else ():
        for name in names:
            for cell in _parse_label_sets(table[name]):
                if len(set(cell)) < len(cell) and set(cell) <= {"0", "1", "0.0", "1.0"}:
                    raise InputError(
                        f"The column {name!r} has 0/1 vectors as text. Save a column for each "
                        "label, or save the table as Parquet or JSON Lines."
                    )
                labels.update(cell)
    for label in sorted(labels):
        if len(words := label.split()) > 1 and labels.issuperset(words):
            raise InputError(
                f"{label!r} may be one label or {len(words)}. Separate labels with '|', and write "
                "a single label with '_' for its spaces."
            )
    return labels


def _encode_label_sets(name: str, labels: list[str], table: pa.Table) -> Array:
    """Return the indicator matrix of the label sets in the column `name`."""
    index_by_label = {label: index for index, label in enumerate(labels)}
    matrix = np.zeros((len(table), len(labels)), dtype=np.int8)
    for row, cell in zip(matrix, _parse_label_sets(table[name]), strict=True):
        row[[index_by_label[label] for label in cell]] = 1
    return matrix


def _stack_columns(names: list[str], decimal_commas: Collection[str], table: pa.Table) -> Array:
    """Return the columns `names` as a matrix, with "true" as 1, "false" as 0 and blanks as NaN."""
    columns = []
    for name in names:
        column = table[name]
        if cells.is_text(column):
            column = pc.replace_substring_regex(column, r"(?i)^\s*true\s*$", "1")
            column = pc.replace_substring_regex(column, r"(?i)^\s*false\s*$", "0")
        numbers = cells.parse_numbers(column, name, decimal_commas=name in decimal_commas)
        columns.append(numbers.to_numpy())
    return np.column_stack(columns)


def _find_blank_rows(table: pa.Table) -> Array:
    """Return a mask of the rows in which every cell is blank."""
    is_blank = [pc.equal(cells.to_strings(column), "").to_numpy() for column in table.columns]
    return np.asarray(np.all(is_blank, axis=0))


def _to_lists(matrix: Array) -> pa.Array:
    """Return the rows of `matrix` as a list column."""
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
