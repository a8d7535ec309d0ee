"""The metrics and errors of each entity type, and the mistaken sentences."""

from typing import Any, NamedTuple

import numpy as np

from evalreport.metrics.catalog import make_class_key
from evalreport.rendering.class_table import MAX_CLASS_ROWS
from evalreport.rendering.summary import make_estimate_cells
from evalreport.rendering.table import Cell, Table
from evalreport.results.entities import EntityOutcome, EntitySpan, EntitySummary
from evalreport.results.report import Results
from evalreport.utils import formatting
from evalreport.utils.types import FloatArray

_RATE_KEYS = ("entity_f1", "entity_precision", "entity_recall")


class Segment(NamedTuple):
    """Consecutive tokens of a sentence that are one entity, or lie between entities."""

    text: str
    entity_type: str | None = None
    is_error: bool = False


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the tables by entity type, and the groups of sentences."""
    context = {
        "sentence_groups": results.examples.sentence_groups if results.examples else (),
        "split_segments": _split_segments,
        "type_metrics": None,
    }
    summary = results.entities
    if summary is None:
        return context
    get_value = results.metric_values.values.get
    f1_by_index = {
        index: f1
        for index, name in enumerate(summary.types)
        if (f1 := get_value(make_class_key("entity_f1", name))) is not None
    }
    if not f1_by_index:
        return context
    type_indices = sorted(f1_by_index, key=f1_by_index.__getitem__)[:MAX_CLASS_ROWS]
    return context | {
        "type_metrics": _build_metrics_table(results, summary, type_indices),
        "type_errors": _build_errors_table(summary, type_indices),
        "omitted_type_count": len(f1_by_index) - len(type_indices),
    }


def _build_metrics_table(
    results: Results, summary: EntitySummary, type_indices: list[int]
) -> Table:
    """Build the table of each entity type's F1, precision, recall and support."""
    headers = ["Type", "F1", "95% interval", "Precision", "Recall", "Support"]
    table = Table("Metrics by entity type", headers, results.digits)

    def make_row(title: str, keys: list[str], support: float) -> list[Cell]:
        """Return the cells of the F1, precision and recall that `keys` name."""
        f1, interval = make_estimate_cells(results, table, keys[0])
        rates = (
            table.make_number_cell(results.metric_values.get_value(key, results.schema))
            for key in keys[1:]
        )
        return [Cell(title), f1, interval, *rates, Cell(formatting.format_count(support))]

    for index in type_indices:
        name = summary.types[index]
        keys = [make_class_key(key, name) for key in _RATE_KEYS]
        table.rows.append(make_row(name, keys, summary.true_counts[index].sum()))
    table.footer_rows.append(make_row("All", list(_RATE_KEYS), summary.true_counts.sum()))
    return table


def _build_errors_table(summary: EntitySummary, type_indices: list[int]) -> Table:
    """Build the table of the true entities by outcome, and the spurious predicted ones."""
    headers = ["Type", "Correct", "Boundary error", "Type error", "Both", "Missed", "Spurious"]
    counts = np.column_stack(
        [summary.true_counts, summary.predicted_counts[:, EntityOutcome.UNMATCHED]]
    )

    def make_row(title: str, row_counts: FloatArray) -> list[Cell]:
        """Return the cells of one row of `counts`."""
        return [Cell(title), *(Cell(formatting.format_count(count)) for count in row_counts)]

    return Table(
        "Errors by entity type",
        headers,
        rows=[make_row(summary.types[index], counts[index]) for index in type_indices],
        footer_rows=[make_row("All", counts.sum(axis=0))],
    )


def _split_segments(tokens: tuple[str, ...], spans: tuple[EntitySpan, ...]) -> list[Segment]:
    """Split `tokens` at the boundaries of `spans`, which are in order and do not overlap."""
    segments, start = [], 0
    for span in spans:
        is_error = span.outcome != EntityOutcome.CORRECT
        segments.append(Segment(" ".join(tokens[start : span.start])))
        segments.append(
            Segment(" ".join(tokens[span.start : span.stop]), span.entity_type, is_error)
        )
        start = span.stop
    return [*segments, Segment(" ".join(tokens[start:]))]
