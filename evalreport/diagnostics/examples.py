"""The selection of example rows. No input row is read unless `examples` is passed."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from evalreport.aggregation.mistakes import Mistake, compute_confidence
from evalreport.results.confusion_matrix import ConfusionMatrix
from evalreport.results.examples import ErrorGroup, Example, Examples
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.encoder import ModelOutputs
from evalreport.validation.examples import read_example

# Limits on the size of the page.
_EXAMPLES_PER_GROUP = 6
_MAX_EXAMPLES = 200
_MAX_BYTES = 500_000
_BYTES_PER_CELL = 300
"""The approximate size of a cell's heading and its controls in the heatmap."""
_PRIORITY_SELECTION_COUNT = 8
_LISTED_CELL_COUNT = 12

Cell = tuple[int, int]
"""The true and the predicted class index of a cell of the confusion matrix."""


@dataclass(frozen=True)
class ExampleSource:
    """The user's input, from which the content of examples is read."""

    rows: Any
    """The value of the `examples` option."""
    outputs: ModelOutputs
    """The arguments as passed, for a task whose record does not keep them, such as masks."""
    options: Options


class RowClasses(NamedTuple):
    """The true and the predicted class indices of one row."""

    truth: tuple[int, ...]
    predicted: tuple[int, ...]


def get_input_positions(record: Batch) -> Array:
    """Return each row's position in the input, before ignored rows were removed."""
    return np.arange(len(record)) if record.input_indices is None else record.input_indices


def get_row_names(record: Batch) -> Array:
    """Return each row's id, or its input position if there are no ids."""
    return get_input_positions(record) if record.ids is None else record.ids


def get_counted_rows(record: Batch) -> Array:
    """Return a boolean mask of the rows with a positive weight.

    Without weights, all rows are True.
    """
    return np.ones(len(record), dtype=bool) if record.weights is None else record.weights > 0


def select_error_cells(confusion: ConfusionMatrix, displayed_classes: list[int]) -> list[Cell]:
    """Return the error cells that the heatmap or the most confused pairs show, largest first."""
    indices = confusion.find_largest_errors(len(confusion.weight_sum))
    cells = np.column_stack([confusion.truth[indices], confusion.predicted[indices]])
    is_shown = np.isin(cells[:, 0], displayed_classes) & np.isin(cells[:, 1], displayed_classes)
    is_shown[:_LISTED_CELL_COUNT] = True
    return [(truth, predicted) for truth, predicted in cells[is_shown].tolist()]


def collect_row_examples(
    source: ExampleSource,
    record: Batch,
    schema: InputSchema,
    rows_by_cell: dict[Cell, Array],
    get_row_classes: Callable[[int], RowClasses],
    mistakes: Sequence[Mistake] = (),
) -> Examples:
    """Read the rows of `mistakes`, and the most confident newly wrong rows and rows of each cell.

    `rows_by_cell` holds indices into `record`, with the cells in order of priority. Reading stops
    at `_MAX_BYTES` of content, or once `_MAX_EXAMPLES` rows are read and every cell has one.
    """
    rows_by_cell = {cell: rows for cell, rows in rows_by_cell.items() if len(rows)}
    positions = get_input_positions(record)
    names = get_row_names(record)
    confidence = compute_confidence(record, schema)
    newly_wrong_rows = (
        np.arange(0) if record.is_newly_wrong is None else np.flatnonzero(record.is_newly_wrong)
    )
    selections = [_find_mistake_rows(mistakes, record, confidence)] + [
        _select_most_confident(rows, confidence)
        for rows in (newly_wrong_rows, *rows_by_cell.values())
    ]
    use_counts = Counter(chain.from_iterable(selections))
    examples: dict[int, Example] = {}
    remaining_bytes = _MAX_BYTES - _BYTES_PER_CELL * len(rows_by_cell)
    for row in _order_by_priority(selections):
        if remaining_bytes <= 0:
            break
        content = read_example(source.rows, int(positions[row]))
        remaining_bytes -= content.size * use_counts[row]
        score = None if np.isnan(confidence[row]) else float(confidence[row])
        examples[row] = Example(names[[row]].tolist()[0], *get_row_classes(row), score, content)
    confident_errors, newly_wrong, *examples_by_cell = (
        tuple(examples[row] for row in selection if row in examples) for selection in selections
    )
    error_groups = tuple(
        ErrorGroup(*cell, len(rows), cell_examples)
        for (cell, rows), cell_examples in zip(rows_by_cell.items(), examples_by_cell, strict=True)
    )
    return Examples(error_groups, newly_wrong, confident_errors=confident_errors)


def _find_mistake_rows(
    mistakes: Sequence[Mistake], record: Batch, confidence: FloatArray
) -> list[int]:
    """Return the index into `record` of each of `mistakes`, which are most confident first.

    Ids can repeat, so each takes the most confident remaining row with its id and classes.
    """
    names = get_row_names(record)
    is_available = get_counted_rows(record)
    mistake_rows = []
    for mistake in mistakes:
        pairs = record.class_pairs
        is_in_cell = (pairs.truth == mistake.truth) & (pairs.predicted == mistake.predicted)
        rows = np.flatnonzero(is_in_cell & is_available)
        row = _select_most_confident(rows[names[rows] == mistake.row], confidence)[0]
        is_available[row] = False
        mistake_rows.append(row)
    return mistake_rows


def _order_by_priority(selections: list[list[int]]) -> list[int]:
    """List the distinct rows to read, by descending priority.

    All rows of the first `_PRIORITY_SELECTION_COUNT` selections and one row of each other are
    required. Further rows follow in round-robin order, up to a total of `_MAX_EXAMPLES`.
    """
    others = selections[_PRIORITY_SELECTION_COUNT:]
    required_rows = dict.fromkeys(
        chain(*selections[:_PRIORITY_SELECTION_COUNT], (rows[0] for rows in others))
    )
    further_rows = dict.fromkeys(row for row in chain(*zip_longest(*others)) if row is not None)
    return list(required_rows | further_rows)[: max(_MAX_EXAMPLES, len(required_rows))]


def _select_most_confident(rows: Array, confidence: FloatArray) -> list[int]:
    """Return the most confident of `rows`, or evenly spaced ones if there are no scores.

    At most `_EXAMPLES_PER_GROUP` rows are returned.
    """
    if np.isnan(confidence[rows]).all():
        ordered_rows = rows[:: max(len(rows) // _EXAMPLES_PER_GROUP, 1)]
    else:
        ordered_rows = rows[np.argsort(-confidence[rows], kind="stable")]
    return [int(row) for row in ordered_rows[:_EXAMPLES_PER_GROUP]]
