"""Join true labels from a second file to the predictions, by id or by row order."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from evalreport.readers import cells, column_names
from evalreport.readers.column_names import normalize_name
from evalreport.readers.columns import find_column_by_name, resolve_column_name
from evalreport.readers.flags import Flags
from evalreport.readers.formats.source import Source
from evalreport.readers.row_filters import TableRows, drop_filler_rows
from evalreport.schema.row_columns import ROW_COLUMNS_BY_OPTION
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.types import Array

_ID_NAMES = [ROW_COLUMNS_BY_OPTION["ids"].conventional_names]
_ONE_HOT_LABEL = "label (one-hot)"
_ORDER_FIX = "Pass --id '' to match rows by order."


def join_truth(
    source: Source, truth: Source, flags: Flags, notify: Callable[[str], None]
) -> tuple[Source, Flags]:
    """Return `source` with the columns of `truth`, and the flags that select its columns.

    Rows are matched by id if both files have an id column, and otherwise by order.
    """
    label = resolve_column_name(flags.label, "--label", truth.header) if flags.label else None
    label = label or find_column_by_name(truth.header, column_names.LABELS, "--label")
    truth_table = _read_truth(truth)
    if label is None:
        classes = _find_one_hot_columns(source, truth_table)
        notify(f"Read the true labels from the one-hot columns {formatting.join_reprs(classes)}.")
        label, labels = _ONE_HOT_LABEL, _decode_one_hot(truth_table.select(classes))
        truth_table = truth_table.drop_columns(classes).append_column(label, labels)
        truth = replace(truth, untyped_columns=truth.untyped_columns | {label})
        flags = replace(flags, scores=flags.scores or tuple(classes))
    source_id, truth_id = _find_id_columns(source, truth_table, flags, label)
    is_by_id = source_id is not None and truth_id is not None
    # In a competition's submission, the predictions have the same name as the true labels.
    joined_label = f"{label} (truth)" if label in source.header else label
    header = [name for name in source.header if name != source_id]
    if (
        flags.prediction is None
        and not any(flags.scores)
        and not find_column_by_name(header, column_names.PREDICTIONS, "--prediction")
    ):
        prediction = (
            label
            if label in header
            else find_column_by_name(header, column_names.LABELS, "--prediction")
        )
        flags = replace(flags, prediction=prediction)
    truth_names = {
        name: name
        for name in truth_table.column_names
        if name not in (*source.header, label) and not (is_by_id and name == truth_id)
    } | {joined_label: label}
    if not is_by_id:
        if not (source.has_row_order and truth.has_row_order):
            raise InputError(
                "A Delta table or a directory of several files has no row order, so --truth "
                "requires an id. Add an id column to both files."
            )
        if flags.columns.get("ids") != "":
            _validate_row_order(source, truth_table.drop_columns(label), flags)
        notify("Matched the rows of --truth by order, not by id.")

    def read_batches(columns: list[str]) -> Iterator[pa.Table]:
        """Yield batches that contain at least `columns`."""
        own_columns = [name for name in columns if name not in truth_names]
        if source_id is not None and truth_id is not None:
            matches = _match_by_id(source, own_columns, source_id, truth_table[truth_id])
        else:
            matches = _match_by_order(source, own_columns, len(truth_table))
        for table, indices in matches:
            for name in truth_names.keys() & columns:
                table = table.append_column(name, truth_table[truth_names[name]].take(indices))
            yield table

    untyped = source.untyped_columns | {
        name for name, truth_column in truth_names.items() if truth_column in truth.untyped_columns
    }
    joined = replace(
        source, header=[*source.header, *truth_names], read=read_batches, untyped_columns=untyped
    )
    id_column = source_id or truth_id or ""
    return joined, replace(flags, label=joined_label, columns={**flags.columns, "ids": id_column})


def _read_truth(truth: Source) -> pa.Table:
    """Read all data rows of the --truth file, or raise if there are none."""
    tables = list(_read_data_rows(truth, truth.header))
    if not sum(map(len, tables)):
        raise InputError("--truth has no rows. Pass a file with a row for each prediction.")
    return pa.concat_tables(tables, promote_options="permissive")


def _read_data_rows(source: Source, names: list[str]) -> Iterator[pa.Table]:
    """Yield the columns `names` without blank rows and repeated headers. The first is the key."""
    names = list(dict.fromkeys(names))
    for table in source.read(names):
        if source.untyped_columns >= set(names):
            # The rows are selected from the raw bytes, so that only used columns must be text.
            text = cells.decode_binary_columns(table.select(names), ())
            rows = TableRows(text, np.arange(len(table)))
            table = table.take(
                drop_filler_rows(rows, text.column_names[:1], source.row_term).line_numbers
            )
        yield table.select(names)


def _find_one_hot_columns(source: Source, truth_table: pa.Table) -> list[str]:
    """Return the class columns, if both files have them and `source` has only an id besides.

    Otherwise, or with fewer than two such 0/1 columns, raise `InputError`.
    """
    classes = [
        name
        for name in source.header
        if name in truth_table.column_names and _parse_indicator(truth_table[name]) is not None
    ]
    other_names = [name for name in source.header if name and name not in classes]
    if (
        len(classes) < 2
        or len(other_names) > 1
        or column_names.KNOWN_NAMES & set(map(normalize_name, other_names))
    ):
        raise InputError(
            f"--truth has the columns {formatting.join_reprs(truth_table.column_names, 30)}. Pass "
            "the one with the true labels as --label COLUMN."
        )
    return classes


def _parse_indicator(column: pa.ChunkedArray) -> Array | None:
    """Return `column` as booleans if it contains only 0 and 1, and otherwise None.

    "true" and "false" count as 1 and 0.
    """
    if pa.types.is_nested(column.type):
        return None
    texts = _to_strings(column).str.lower().str.removesuffix(".0")
    is_set = texts.isin(["1", "true"])
    return is_set.to_numpy() if (is_set | texts.isin(["0", "false"])).all() else None


def _decode_one_hot(table: pa.Table) -> pa.Array:
    """Return the name of the column that is set in each row, or raise unless exactly one is."""
    indicators = np.array([_parse_indicator(column) for column in table.columns])
    if invalid_count := int((indicators.sum(axis=0) != 1).sum()):
        raise InputError(
            f"The columns {formatting.join_reprs(table.column_names)} of --truth are not one-hot "
            f"in {formatting.format_quantity(invalid_count, 'row')}. Pass one of them as --label "
            "COLUMN, or save labels and scores in one file and pass --task multilabel."
        )
    return pa.array(table.column_names).take(indicators.argmax(axis=0))


def _find_id_columns(
    source: Source, truth_table: pa.Table, flags: Flags, label: str
) -> tuple[str | None, str | None]:
    """Return the id column of each file, or None for a file that has none.

    Without --id or a conventional name in both, the only shared column is used if its values in
    `truth_table` are unique.
    """
    headers = source.header, truth_table.column_names
    if (name := flags.columns.get("ids")) is not None:
        if not name:
            return None, None
        resolve_column_name(
            name,
            "--id",
            list(
                {normalize_name(column): column for header in headers for column in header}.values()
            ),
        )
        source_id, truth_id = (
            resolve_column_name(name, "--id", header)
            if normalize_name(name) in map(normalize_name, header)
            else None
            for header in headers
        )
        return source_id, truth_id
    source_id, truth_id = (find_column_by_name(header, _ID_NAMES, "--id") for header in headers)
    if source_id is not None and truth_id is not None:
        return source_id, truth_id
    shared = _find_shared_columns(source.header, truth_table.drop_columns(label))
    if len(shared) == 1 and _to_strings(truth_table[shared[0][1]]).is_unique:
        return shared[0]
    return source_id, truth_id


def _find_shared_columns(header: list[str], truth_table: pa.Table) -> list[tuple[str, str]]:
    """Return the pairs of flat columns whose normalized names are equal in both files."""
    return [
        (name, field.name)
        for name in header
        for field in truth_table.schema
        if normalize_name(name)
        and normalize_name(name) == normalize_name(field.name)
        and not pa.types.is_nested(field.type)
    ]


def _validate_row_order(source: Source, truth_table: pa.Table, flags: Flags) -> None:
    """Raise if the first batch of `source` shows that its rows are in another order.

    The evidence is a shared column that differs, or a unique key of `truth_table` that `source`
    has under another name and in another order.
    """
    batch = next(_read_data_rows(source, source.header), pa.table({}))[: len(truth_table)]
    source_columns, truth_columns = map(_select_text_columns, (batch, truth_table))
    for name, truth_name in _find_shared_columns(list(source_columns), truth_table):
        if truth_name in truth_columns and not _is_prefix(
            source_columns[name], truth_columns[truth_name]
        ):
            raise InputError(
                f"The column {name!r} differs between the two files, so their rows may be in "
                f"different orders. Pass the column that identifies rows as --id. {_ORDER_FIX}"
            )
    keys = {name: values for name, values in truth_columns.items() if values.is_unique}
    for name, values in source_columns.items():
        if (
            name == flags.prediction
            or normalize_name(name) in column_names.KNOWN_NAMES
            or not values.is_unique
        ):
            continue
        for truth_name, key in keys.items():
            if not _is_prefix(values, key) and values.isin(key).all():
                raise InputError(
                    f"The column {name!r} has the values of {truth_name!r} in --truth, in another "
                    f"order. Rename both to 'id' to join by them. {_ORDER_FIX}"
                )


def _select_text_columns(table: pa.Table) -> "dict[str, pd.Series[str]]":
    """Return each flat column of `table` as strings."""
    table = cells.decode_binary_columns(table, ())
    return {
        field.name: _to_strings(table[field.name])
        for field in table.schema
        if not pa.types.is_nested(field.type)
    }


def _is_prefix(values: "pd.Series[str]", expected: "pd.Series[str]") -> bool:
    """Return whether `expected` starts with `values`, compared as text or as numbers."""
    prefix = expected[: len(values)]
    numbers, prefix_numbers = (
        pd.to_numeric(texts, errors="coerce").to_numpy(float) for texts in (values, prefix)
    )
    return bool(((values == prefix) | (numbers == prefix_numbers)).all())


def _match_by_id(
    source: Source, columns: list[str], id_column: str, truth_ids: pa.ChunkedArray
) -> Iterator[tuple[pa.Table, Array]]:
    """Yield each batch of `source` with the indices of its rows in the truth table.

    Raise `InputError` unless both files have the same ids, each once.
    """
    ids = pd.Index(_to_strings(truth_ids))
    _reject_ids(ids[ids.duplicated()], "--truth has the ids {} more than once")
    match_counts = np.zeros(len(ids), dtype=np.int64)
    for table in _read_data_rows(source, [id_column, *columns]):
        batch_ids = _to_strings(table[id_column])
        indices = ids.get_indexer(pd.Index(batch_ids))
        _reject_ids(batch_ids[indices < 0], "--truth lacks the ids {}")
        match_counts += np.bincount(indices, minlength=len(ids))
        yield table, indices
    _reject_ids(ids[match_counts > 1], "The predictions have the ids {} more than once")
    _reject_ids(ids[match_counts == 0], "The predictions lack the ids {}, which --truth has")


def _match_by_order(
    source: Source, columns: list[str], truth_row_count: int
) -> Iterator[tuple[pa.Table, Array]]:
    """Yield each batch of `source` with the indices of its rows in the truth table.

    Raise `InputError` at the end if the row count of `source` is not `truth_row_count`.
    """
    row_count = 0
    # Whether a row is blank must not depend on the columns that are requested.
    for table in _read_data_rows(source, source.header if source.untyped_columns else columns):
        row_count += len(table)
        if row_count <= truth_row_count:
            yield table, np.arange(row_count - len(table), row_count)
    if row_count != truth_row_count:
        raise InputError(
            f"The predictions have {formatting.format_quantity(row_count, 'row')} and --truth has "
            f"{truth_row_count:,}, so they cannot be matched by order. Give both files the same "
            "rows, or an id column."
        )


def _to_strings(column: pa.ChunkedArray) -> "pd.Series[str]":
    """Convert `column` to a pandas series of strings."""
    strings: pd.Series[str] = cells.to_strings(column).to_pandas()
    return strings


def _reject_ids(ids: "pd.Index[str] | pd.Series[str]", problem: str) -> None:
    """Raise `InputError` if `ids` is not empty. `problem` has a placeholder for the ids."""
    if len(ids):
        raise InputError(
            f"{problem.format(formatting.join_reprs(ids, 3))}. Give both files each id once, in "
            "the same format."
        )
