"""Reading of a table that has a sequence of tags in each label and prediction cell."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evalreport.readers import type_inference
from evalreport.readers.columns import find_roles
from evalreport.readers.flags import Flags
from evalreport.readers.formats.source import Source
from evalreport.readers.table import Layout, PredictionTable
from evalreport.tasks.token_classification.encoder import PADDING_LABEL
from evalreport.utils.errors import InputError
from evalreport.validation.arrow import is_list_type
from evalreport.validation.prepare import RawArguments

# A quoted item of a printed list, or an unquoted one that whitespace or a comma ends.
_LIST_ITEM_PATTERN = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,]+)""")
_TAG_LIST = pa.list_(pa.string())


class SequenceTable(PredictionTable):
    """A table whose rows are sentences. Text cells are split into lists of tags."""

    def __init__(self, source: Source, flags: Flags, explicit_labels: list[str]) -> None:
        """Find the column roles. Scores are read only if `flags` names them."""
        flags = replace(flags, scores=flags.scores or ("",))
        roles = find_roles(source.header, flags)
        if roles.prediction is None or roles.count is not None or len(roles.scores) > 1:
            raise InputError(
                "--task token_classification needs --prediction, and takes neither --count nor "
                "several --scores columns."
            )
        tag_columns = {roles.label, roles.prediction}

        def read_batches(names: list[str]) -> Iterator[pa.Table]:
            """Yield the columns `names`, with the tag columns as lists of strings."""
            for table in source.read(names):
                for name in tag_columns.intersection(table.column_names):
                    index = table.column_names.index(name)
                    table = table.set_column(index, name, _split_cells(table[name]))
                yield table

        untyped_columns = source.untyped_columns - tag_columns
        list_source = replace(source, read=read_batches, untyped_columns=untyped_columns)
        super().__init__(list_source, flags, explicit_labels)

    def build_arguments(self, table: pa.Table, layout: Layout) -> RawArguments:
        """Convert a batch into arguments that have a list for each sentence."""
        roles = layout.roles
        y, y_pred = table[roles.label], table[roles.prediction]
        texts = [
            set(pc.unique(pc.list_flatten(tags)).drop_null().to_pylist()) for tags in (y, y_pred)
        ]
        padding = str(PADDING_LABEL)
        mapping = type_inference.infer_label_mapping(
            [column_texts - {padding} for column_texts in texts], self._explicit_labels
        )
        get_label = (mapping.labels | {padding: PADDING_LABEL}).get
        y, y_pred = (
            [list(map(get_label, tags or ())) for tags in column.to_pylist()]
            for column in (y, y_pred)
        )
        scores = table[roles.scores[0]].to_pylist() if roles.scores else None
        return replace(self._build_row_arguments(table, layout), y=y, y_pred=y_pred, scores=scores)

    def _build_row_arguments(self, table: pa.Table, layout: Layout) -> RawArguments:
        """Return the slices, examples and other columns that have one value for each sentence."""
        roles = replace(layout.roles, label=None, prediction=None, scores=())  # type: ignore[arg-type]
        return super().build_arguments(table, replace(layout, roles=roles))


def _split_cells(column: pa.ChunkedArray) -> Any:
    """Return `column` as lists of strings. It may hold lists, or text for `_split_text`."""
    if is_list_type(column.type):
        return column.cast(_TAG_LIST)
    return pa.array(map(_split_text, column.cast(pa.string()).to_pylist()), _TAG_LIST)


def _split_text(cell: str | None) -> list[str]:
    """Return the tags in a cell such as "B-PER O" or "['B-PER', 'O']"."""
    text = (cell or "").strip()
    if text.startswith("[") and text.endswith("]") and "] " not in text:
        return ["".join(groups) for groups in _LIST_ITEM_PATTERN.findall(text[1:-1])]
    return text.split()
