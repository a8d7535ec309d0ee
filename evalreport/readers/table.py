"""Convert a table of predictions into cleaned, typed batches."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evalreport.readers import cells, type_inference
from evalreport.readers.columns import (
    find_count,
    find_roles,
    find_scores,
    find_unassigned_count_column,
    is_invalid_confidence,
)
from evalreport.readers.flags import Flags
from evalreport.readers.formats.source import Source
from evalreport.readers.row_filters import (
    TableRows,
    drop_filler_rows,
    drop_totals_rows,
    starts_with_units,
)
from evalreport.readers.type_inference import LabelMapping, SliceType, SliceTypeInference
from evalreport.schema.row_columns import ROW_COLUMNS_BY_OPTION
from evalreport.utils import formatting
from evalreport.utils.errors import InputError
from evalreport.utils.parallel import iter_prefetched
from evalreport.utils.types import Label
from evalreport.validation.arrays import RowError, unwrap_array_like
from evalreport.validation.arrow import ColumnRoles, extract_arguments, is_list_type
from evalreport.validation.label_encoding import is_discrete
from evalreport.validation.labels import REGRESSION_HINT, check_class_count
from evalreport.validation.prepare import RawArguments

_SAMPLE_ROWS = 2000
OMIT_SCORES_FIX = "To omit the scores, pass --scores ''."


@dataclass(frozen=True)
class Layout:
    """The roles and types that are inferred from the cells read so far."""

    roles: ColumnRoles
    classes: LabelMapping
    slice_types: dict[str, SliceType]

    def is_compatible_with(self, later: "Layout") -> bool:
        """Return whether the rows converted with this layout are unchanged under `later`."""
        labels = later.classes.labels
        has_same_labels = all(
            repr(label) == repr(labels[text]) for text, label in self.classes.labels.items()
        )
        return has_same_labels and self.slice_types == later.slice_types


class PredictionTable:
    """A `Source` with its column roles and the state of type inference."""

    def __init__(
        self, source: Source, flags: Flags, explicit_labels: list[str], *, has_classes: bool = True
    ) -> None:
        """Find the column roles from the header of `source` and from `flags`.

        Without `has_classes`, the label and prediction columns are parsed as numbers.
        """
        self.source, self._flags, self._explicit_labels = source, flags, explicit_labels
        self.omitted_confidence: str | None = None
        self._roles = roles = find_roles(source.header, flags)
        self._outcome_columns = list(filter(None, (roles.label, roles.prediction)))
        self._class_columns = self._outcome_columns if has_classes else []
        if not has_classes and roles.prediction is None:
            raise InputError(
                "No column has a recognized name for the predictions. The columns are "
                f"{formatting.join_reprs(source.header, 30)}. Pass --prediction COLUMN."
            )
        # With --labels, the prediction column adds no classes.
        self._distinct_texts: dict[str, set[str]] = {
            name: set() for name in self._class_columns[: 1 if explicit_labels else 2]
        }
        self._row_count, self._is_verbatim = 0, False
        self._layout: Layout | None = None
        self.totals_line_numbers: set[int] = set()
        self.units_line_number: int | None = None
        first_batch = next(self._read_data_rows(source.header, roles.list_column_names()), None)
        if first_batch is None:
            raise InputError(
                "There are no rows under the header. Pass a file with a row for each prediction."
            )
        _validate_column_types(first_batch.table, roles)
        if source.untyped_columns >= set(source.header) and starts_with_units(
            first_batch.table, roles.label
        ):
            self.units_line_number = int(first_batch.line_numbers[0])
            first_batch = first_batch.take(np.arange(1, len(first_batch.line_numbers)))
        self._sample = first_batch.table[:_SAMPLE_ROWS]
        self._decimal_comma_columns = cells.find_decimal_comma_columns(first_batch.table)
        self._is_verbatim = all(
            name not in source.untyped_columns
            and (cells.is_text(column) or column.null_count == len(column))
            for name, column in ((name, first_batch.table[name]) for name in self._class_columns)
        )
        self._slices = {
            name: SliceTypeInference(name in self._decimal_comma_columns)
            for name in roles.category_columns
            if name in source.untyped_columns and name not in self._outcome_columns
        }
        self._encode_class_columns(first_batch)
        self.unused_count = None
        if flags.count is None and has_classes:
            self._roles = replace(roles, count=find_count(self._sample, roles))
            self.unused_count = find_unassigned_count_column(self._sample, self._roles)

    def get_layout(self) -> Layout:
        """Return the layout for the cells read so far."""
        slice_types = {name: column.infer_type() for name, column in self._slices.items()}
        if self._layout is None:
            if self._class_columns:
                self._validate_classes()
            columns = self._distinct_texts.values()
            if self._is_verbatim:
                classes = type_inference.create_identity_mapping(
                    set(self._explicit_labels).union(*columns)
                )
            else:
                classes = type_inference.infer_label_mapping(columns, self._explicit_labels)
            labels = list(dict.fromkeys(classes.labels.values()))
            scores = self._roles.scores
            if self._class_columns and not self._flags.scores:
                scores = self._find_scores(labels)
            self._layout = Layout(replace(self._roles, scores=scores), classes, slice_types)
        return replace(self._layout, slice_types=slice_types)

    def _find_scores(self, labels: list[Label]) -> tuple[str, ...]:
        """Return the score columns, omitting a confidence column that is not a probability.

        It is omitted only if there is a prediction column and `score_kind` is unset or "auto".
        """
        scores = find_scores(self._sample, self._roles, labels, self._decimal_comma_columns)
        self.omitted_confidence = None
        if len(scores) == 1 and self._roles.prediction and self._flags.score_kind in (None, "auto"):
            (name,) = scores
            values = cells.try_parse_numbers(
                self._sample[name], decimal_commas=name in self._decimal_comma_columns
            )
            if is_invalid_confidence(name, values):
                self.omitted_confidence = name
                return ()
        return scores

    def _validate_classes(self) -> None:
        """Raise `InputError` if a class column has too many values or continuous numbers.

        Fractions are accepted with --labels, in typed string columns, or if they are discrete and
        the label and prediction columns share one.
        """
        label_texts, *prediction_texts = self._distinct_texts.values()
        for name, texts in self._distinct_texts.items():
            check_class_count(len(texts), f"The column {name!r}")
            if self._explicit_labels or self._is_verbatim:
                continue
            fractions = type_inference.find_fractions(texts)
            shares_fractions = (
                label_texts.intersection(fractions, *prediction_texts) and prediction_texts
            )
            if fractions and not (
                shares_fractions
                and is_discrete(label_texts.union(*prediction_texts), self._row_count)
            ):
                fix = f"If these are scores, pass --scores {name!r}."
                if self._flags.prediction:
                    fix = f"If these are scores, pass --prediction '' --scores {name!r}."
                if name == self._roles.label:
                    fix = "Name the column of classes with --label, or list them in --labels."
                raise InputError(
                    f"The column {name!r} contains {formatting.join_reprs(fractions, 3)}, which "
                    f"are not class labels. {fix} {REGRESSION_HINT}"
                )

    def iter_batches(self, roles: ColumnRoles, *, first_pass: bool = False) -> Iterator[TableRows]:
        """Yield batches of the columns in `roles`, with the numeric ones parsed.

        Classes and untyped slices are strings. With `first_pass`, also update the slice types.
        """
        weights = [
            name
            for option, name in roles.columns.items()
            if ROW_COLUMNS_BY_OPTION[option].kind in ("weights", "costs")
        ]
        numeric_columns = {*self._outcome_columns, *roles.scores, *weights, roles.count}
        numeric_columns -= set(self._class_columns)
        for rows in self._read_data_rows(roles.list_column_names(), roles.list_column_names()):
            _validate_column_types(rows.table, roles)
            table = self._encode_class_columns(rows)
            columns = {}
            for name in roles.list_column_names():
                column = table[name]
                if name in numeric_columns:
                    try:
                        if name == roles.count:
                            cells.reject_thousands_separators(column, name)
                        column = cells.parse_numbers(
                            column, name, decimal_commas=name in self._decimal_comma_columns
                        )
                    except RowError as error:
                        if name in roles.scores and roles.prediction:
                            error.fix += f" {OMIT_SCORES_FIX}"
                        raise error.map_row_indices(rows.line_numbers) from None
                elif name in self.source.untyped_columns and name not in self._class_columns:
                    column = _replace_blank_with_null(cells.to_strings(column))
                    if first_pass and name in self._slices:
                        self._slices[name].update(column)
                columns[name] = column
            yield TableRows(pa.table(columns), rows.line_numbers)

    def build_arguments(self, table: pa.Table, layout: Layout) -> RawArguments:
        """Convert a batch from `iter_batches` into the arguments of an evaluation."""
        arguments = extract_arguments(
            table, replace(layout.roles, slices=(), sensitive_features=())
        )
        return replace(
            arguments,
            y=_convert_to_labels(arguments.y, layout.classes),
            y_pred=_convert_to_labels(arguments.y_pred, layout.classes),
            slices={
                name: self._convert_slice(table[name], name, layout) for name in layout.roles.slices
            },
            sensitive_features={
                name: self._convert_slice(table[name], name, layout)
                for name in layout.roles.sensitive_features
            },
        )

    def _convert_slice(self, column: pa.ChunkedArray, name: str, layout: Layout) -> Any:
        """Convert a slice column of strings to the type that `layout` gives it."""
        if name in self._class_columns:
            return _convert_to_labels(column.to_pandas(), layout.classes)
        if layout.slice_types.get(name) == "numbers":
            column = cells.parse_numbers(
                column, name, decimal_commas=name in self._decimal_comma_columns
            )
        elif layout.slice_types.get(name) == "booleans":
            column = pc.equal(pc.utf8_lower(column), "true")
        return unwrap_array_like(column)

    def _read_data_rows(self, names: list[str], required: list[str]) -> Iterator[TableRows]:
        """Yield batches without the blank rows, repeated headers and totals of a text file.

        Of the columns `names`, one that is not UTF-8 is dropped, or raises if it is in `required`.
        """
        source, first_column = self.source, self.source.header[0]
        is_untyped = source.untyped_columns >= {first_column, *self._outcome_columns}
        names = list(dict.fromkeys([first_column, *names] if is_untyped else names))
        start, pending = source.first_line_number, None
        for table in iter_prefetched(source.read(names)):
            rows = TableRows(
                cells.decode_binary_columns(table.select(names), required),
                np.arange(start, start + len(table)),
            )
            start += len(table)
            rows = (
                drop_filler_rows(rows, self._outcome_columns, source.row_term)
                if is_untyped
                else rows
            )
            if len(rows.table) and rows.line_numbers[0] == self.units_line_number:
                rows = rows.take(np.arange(1, len(rows.line_numbers)))
            if len(rows.table):
                if pending is not None:
                    yield pending
                pending = rows
        if pending is not None and is_untyped:
            known_classes = set(self._explicit_labels).union(*self._distinct_texts.values())
            title_column = (
                first_column if first_column in pending.table.column_names else self._roles.label
            )
            remaining = drop_totals_rows(
                pending, title_column, self._outcome_columns, known_classes
            )
            self.totals_line_numbers.update(
                pending.line_numbers[len(remaining.line_numbers) :].tolist()
            )
            pending = remaining
        if pending is not None and len(pending.table):
            yield pending

    def _encode_class_columns(self, rows: TableRows) -> pa.Table:
        """Dictionary-encode each class column, and record its distinct strings.

        List columns are skipped. Raise `InputError` for a spreadsheet error, such as #N/A, in an
        untyped column, unless --labels lists it.
        """
        table = rows.table
        self._row_count = max(
            self._row_count, int(rows.line_numbers[-1]) - self.source.first_line_number + 1
        )
        for name in self._class_columns:
            column = table[name]
            if is_list_type(column.type):
                continue
            text = (
                column.cast(pa.string())
                if self._is_verbatim
                else _replace_blank_with_null(cells.to_strings(column))
            )
            encoded = text.combine_chunks().dictionary_encode()
            texts = set(encoded.dictionary.to_pylist())
            errors = sorted((texts & cells.SPREADSHEET_ERRORS) - set(self._explicit_labels))
            if errors and name in self.source.untyped_columns:
                line_number = rows.line_numbers[pc.index(text, errors[0]).as_py()]
                raise InputError(
                    f"The column {name!r} contains {errors[0]!r}, a spreadsheet's error, in "
                    f"{self.source.row_term} {line_number}. Correct or remove such rows."
                )
            if name in self._distinct_texts and not texts <= self._distinct_texts[name]:
                self._distinct_texts[name] |= texts
                self._layout = None
            table = table.set_column(table.column_names.index(name), name, encoded)
        return table


def _validate_column_types(table: pa.Table, roles: ColumnRoles) -> None:
    """Raise if a column is nested more deeply than its role allows."""
    matrix_columns = {roles.label, roles.prediction}
    matrix_columns |= set(roles.scores) if len(roles.scores) == 1 else set()
    for name in replace(roles, example=None).list_column_names():
        data_type = table.schema.field(name).type
        allows_list = name in matrix_columns and name not in (
            *roles.category_columns,
            *roles.columns.values(),
        )
        value_type = data_type.value_type if allows_list and is_list_type(data_type) else data_type
        if pa.types.is_nested(value_type):
            expected = "one value or one flat list" if allows_list else "one value"
            raise InputError(
                f"The column {name!r} has the nested type "
                f"{formatting.truncate(str(data_type), 80)}. Save it with {expected} for each row, "
                "or name another column."
            )


def _replace_blank_with_null(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace empty strings with nulls."""
    return pc.if_else(pc.equal(text, ""), None, text)


def _convert_to_labels(column: Any, classes: LabelMapping) -> Any:
    """Convert a categorical series of strings to typed labels. Return others unchanged."""
    if not isinstance(column, pd.Series) or column.dtype.kind == "f":
        return column
    category_labels = np.array(
        [classes.parse_label(text) for text in column.cat.categories], dtype=object
    )
    codes, labels = pd.factorize(category_labels, sort=len(set(map(type, category_labels))) == 1)
    codes = np.append(codes, -1)[column.cat.codes]
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object)))
