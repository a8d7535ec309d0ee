"""The table of per-class metrics and their averages."""

import math

import numpy as np

from evalreport.metrics.base import AVERAGE_DESCRIPTIONS
from evalreport.metrics.catalog import ClassMetricKey
from evalreport.rendering.table import Cell, Table, make_count_cell
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation
from evalreport.utils import formatting

MAX_CLASS_ROWS = 1000
_COUNT_KEYS = ("tp", "fp", "fn", "tn")


def get_class_sort_key(results: Results) -> str | None:
    """Return the key of the metric that the class table sorts by and plots, if it has any.

    That is the task's `class_sort_key` or, without predictions, ROC AUC.
    """
    keys = get_task_presentation(results.schema.task).class_sort_key, "roc_auc"
    return next((key for key in keys if key in results.metric_values.columns), None)


def get_column_header(results: Results, key: str) -> str:
    """Return the header of the per-class metric `key`."""
    description = results.metric_values.catalog.columns[key]
    return (
        results.schema.task.metric_titles.get(key) or description.short_title or description.title
    )


def sort_classes_worst_first(results: Results) -> list[int]:
    """Return the class indices by ascending sort metric, then by descending support."""
    values = results.metric_values.per_class
    sort_key = get_class_sort_key(results)
    sort_columns = [-values["support"], *([values[sort_key]] if sort_key else [])]
    order: list[int] = np.lexsort(sort_columns).tolist()
    return order


def build_class_table(
    results: Results, class_indices: list[int], *, is_brief: bool = False
) -> Table:
    """Build a table with a row for each of `class_indices`, and the averages in its footer.

    `is_brief` keeps only the task's main columns, without intervals, counts or a plot. Otherwise
    the sort metric is the first, so that it is visible in a narrow viewport. There are no averages
    if there is a positive class, and only the macro average for any other binary task.
    """
    schema = results.schema
    values = results.metric_values.per_class | {
        "support": results.metric_values.get_support(schema)
    }
    catalog = results.metric_values.catalog
    available_keys = results.metric_values.columns
    main_keys = [key for key in (*schema.task.main_columns, "roc_auc") if key in available_keys]
    sort_key = None if is_brief else get_class_sort_key(results)
    main_keys.sort(key=lambda key: key != sort_key)
    columns = (
        main_keys
        if is_brief
        else [*main_keys, *(key for key in available_keys if key not in main_keys)]
    )
    interval_columns = [] if is_brief else main_keys
    count_keys = _COUNT_KEYS if schema.has_predictions and not is_brief else ()
    headers = [get_column_header(results, key) for key in columns]
    key_by_column_and_average = {
        (metric.column, metric.average): key for key, metric in catalog.metrics.items()
    }
    table = Table(
        get_task_presentation(schema.task).class_section_title,
        [schema.task.class_noun.capitalize(), "Support", *headers, *map(str.upper, count_keys)],
        results.digits,
    )
    cells = [
        [Cell(schema.class_names[class_index]) for class_index in class_indices],
        list(map(make_count_cell, values["support"][class_indices].tolist())),
        *(
            _make_metric_cells(
                results, table, key, class_indices, with_intervals=key in interval_columns
            )
            for key in columns
        ),
        *(list(map(make_count_cell, values[key][class_indices].tolist())) for key in count_keys),
    ]
    table.rows = list(map(list, zip(*cells, strict=True)))
    # An average over a positive class and its complement is not meaningful.
    average_names = ["macro"] if schema.is_binary else list(AVERAGE_DESCRIPTIONS)
    if schema.pos_label_index is not None:
        average_names = []
    averaged_support = values["support"].sum()
    if schema.background_index is not None:
        averaged_support -= values["support"][schema.background_index]
    for average in average_names:
        row = [Cell(f"{average.capitalize()} average"), make_count_cell(averaged_support)]
        for key in (key_by_column_and_average.get((column, average)) for column in columns):
            row.append(
                Cell("")
                if key is None
                else _make_average_cell(results, table, key, interval_columns)
            )
        table.footer_rows.append(row + [Cell("")] * len(count_keys))
    if sort_key is not None:
        points = np.vstack([values[sort_key], results.uncertainty.by_class[sort_key]]).T
        table.add_plot_column(3 + columns.index(sort_key), points[class_indices].tolist())
    return table


def _make_average_cell(
    results: Results, table: Table, key: str, interval_columns: list[str]
) -> Cell:
    """Return the cell of the average `key`, with an interval if in `interval_columns`."""
    metric_values = results.metric_values
    interval = results.get_interval(key)
    cell = table.make_number_cell(
        metric_values.values.get(key),
        "undefined: " + metric_values.get_undefined_reason(key, results.schema),
    )
    if interval and metric_values.catalog.get_column(key) in interval_columns:
        cell.text, cell.annotation = table.format_estimate(metric_values.values[key], *interval)
    return cell


def _make_metric_cells(
    results: Results, table: Table, key: str, class_indices: list[int], *, with_intervals: bool
) -> list[Cell]:
    """Return the cells of the per-class metric `key`, one for each of `class_indices`.

    `with_intervals` adds each value's interval, or a footnote with the reason that it has none.
    """
    metric_values = results.metric_values
    lows, highs = results.uncertainty.by_class[key][:, class_indices].tolist()
    cells = []
    for class_index, value, low, high in zip(
        class_indices,
        metric_values.per_class[key][class_indices].tolist(),
        lows,
        highs,
        strict=True,
    ):
        if math.isnan(value):
            cells.append(
                table.make_missing_cell(
                    "undefined: "
                    + metric_values.get_class_undefined_reason(ClassMetricKey(key, class_index))
                )
            )
            continue
        cell = Cell(formatting.format_number(value, table.digits))
        if with_intervals and math.isnan(low):
            cell.footnote_number = table.add_footnote(
                "no interval: " + results.uncertainty.class_missing_reasons[key]
            )
        elif with_intervals:
            cell.text, cell.annotation = table.format_estimate(value, low, high)
        cells.append(cell)
    return cells
