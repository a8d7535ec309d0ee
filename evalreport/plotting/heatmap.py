"""The confusion matrix."""

from typing import NamedTuple

import numpy as np

from evalreport.plotting.base import AxisSpec, BaseCanvas, PlotArea, TextLabel
from evalreport.plotting.style import (
    FONT_SIZE,
    FULL_WIDTH,
    MUTED_COLOUR,
    NARROW_WIDTH,
    TEXT_COLOUR,
    estimate_text_width,
    truncate_names,
)
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation
from evalreport.utils import formatting
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import FloatArray

# Counts use one font size of at least the first; only the longest shrink towards the second.
_SMALL_FONT_SIZE = 10
_MIN_FONT_SIZE = 7.5
# Tuned: the height of a column label as a fraction of its width, by its angle in degrees.
_LABEL_HEIGHT_BY_ANGLE = {0: 0, 45: 0.68, 90: 0.95}


class _Cells(NamedTuple):
    """The displayed part of the confusion matrix."""

    class_indices: list[int]
    counts: FloatArray
    """Has an extra column if some items have no prediction."""
    intensities: FloatArray
    """The position of each cell in the colour map, in [0, 1]."""


class _TickLabels(NamedTuple):
    """The column names, of which the first also name the rows, with their sizes in points."""

    names: list[str]
    font_size: float
    row_label_width: float
    column_label_width: float


def draw_confusion_matrix(results: Results, canvas_class: type[BaseCanvas]) -> BaseCanvas:
    """Draw the confusion counts as a heatmap, coloured by proportion of the true class."""
    schema, confusion = results.schema, results.confusion
    class_indices = confusion.select_displayed_classes(schema.n_classes)
    counts = confusion.to_dense(class_indices, schema.n_classes)
    if confusion.unpredicted_weights is not None:
        counts = np.column_stack([counts, confusion.unpredicted_weights[class_indices]])
    support = results.metric_values.per_class["support"]
    proportions = safe_divide(counts, support[class_indices, None], 0)
    maximum = get_task_presentation(schema.task).get_heatmap_maximum(proportions)
    # The square root keeps a small proportion of errors visible beside a full diagonal.
    cells = _Cells(class_indices, counts, np.sqrt(proportions / maximum))

    def draw_layout(*, is_narrow: bool) -> BaseCanvas:
        """Draw the heatmap for a phone if `is_narrow`, and otherwise at full width."""
        labels = _make_tick_labels(cells, results, is_narrow=is_narrow)
        canvas = _create_canvas(canvas_class, cells, labels, is_narrow=is_narrow)
        canvas.draw_heatmap(cells.intensities)
        _annotate_heatmap(canvas, cells, labels, results, is_narrow=is_narrow)
        return canvas

    canvas = draw_layout(is_narrow=False)
    if canvas_class.has_narrow_layout and canvas.size[0] > 1.15 * NARROW_WIDTH:
        canvas.narrow_variant = draw_layout(is_narrow=True)
    return canvas


def _make_tick_labels(cells: _Cells, results: Results, *, is_narrow: bool) -> _TickLabels:
    """Truncate the class names, and choose their font size.

    `is_narrow` selects the phone layout's shorter names and smaller font. A column of items without
    a prediction is named "(no answer)".
    """
    full_names = [results.schema.class_names[index] for index in cells.class_indices]
    names = truncate_names(full_names, 11 if is_narrow else 20)
    row_count, column_count = cells.counts.shape
    font_size = FONT_SIZE - (0.5 if row_count <= 14 else 2)
    if is_narrow:
        font_size -= 1.5
    if column_count > row_count:
        names.append("(no answer)")
    widths = [estimate_text_width(name) * font_size for name in names]
    return _TickLabels(names, font_size, max(widths[:row_count]), max(widths))


def _choose_label_angle(labels: _TickLabels, cell_width: float) -> int:
    """Return the smallest of 0, 45 and 90 degrees at which the column labels do not overlap."""
    if labels.column_label_width <= cell_width - 2:
        return 0
    return 45 if cell_width > 17 else 90


def _create_canvas(
    canvas_class: type[BaseCanvas], cells: _Cells, labels: _TickLabels, *, is_narrow: bool
) -> BaseCanvas:
    """Create a canvas that fits the cells and labels, with one data unit per cell.

    `is_narrow` limits its width to `NARROW_WIDTH` instead of `FULL_WIDTH`.
    """
    row_count, column_count = cells.counts.shape
    max_width = NARROW_WIDTH if is_narrow else FULL_WIDTH
    left = labels.row_label_width + (26 if is_narrow else 34)
    cell_width = min((max_width - left - 4) / column_count, 110)
    cell_height = min(cell_width, max(340 / row_count, 19), 64)
    plot_width, plot_height = cell_width * column_count, cell_height * row_count
    angle = _choose_label_angle(labels, cell_width)
    bottom = 44 + labels.column_label_width * _LABEL_HEIGHT_BY_ANGLE[angle]
    width = max(left + plot_width + 4, NARROW_WIDTH)
    left += (width - 4 - left - plot_width) * 0.4
    plot_area = PlotArea(left, bottom, plot_width, plot_height)
    canvas = canvas_class(width, bottom + plot_height + 34, plot_area)
    canvas.set_limits((0, column_count), (row_count, 0))
    return canvas


def _estimate_count_width(text: str) -> float:
    """Estimate the width of a formatted count with padding, as a multiple of the font size."""
    return len(text) * 0.58 + 0.3


def _draw_counts(canvas: BaseCanvas, cells: _Cells, results: Results) -> bool:
    """Draw the counts, link the cells that have examples, and return whether all counts fit.

    Zeros are drawn only with up to 12 rows. A count that is too wide is abbreviated, or omitted if
    it still needs a font below `_MIN_FONT_SIZE`.
    """
    row_count, column_count = cells.counts.shape
    cell_width = canvas.plot_area.width / column_count
    texts = {
        (row, column): formatting.format_count(cells.counts[row, column])
        for row, column in np.argwhere((cells.counts > 0) | (row_count <= 12)).tolist()
    }
    max_text_width = max(map(_estimate_count_width, texts.values()), default=1)
    common_font_size = min(
        FONT_SIZE + (row_count <= 4),
        max(cell_width / max_text_width, _SMALL_FONT_SIZE),
        canvas.plot_area.height / row_count,
    )
    error_groups = results.examples.error_groups if results.examples else ()
    pairs_with_examples = {(group.truth, group.predicted) for group in error_groups}
    column_classes = [*cells.class_indices, results.schema.n_classes]
    all_counts_fit = True
    for (row, column), text in texts.items():
        count = cells.counts[row, column]
        if cell_width / _estimate_count_width(text) < _MIN_FONT_SIZE:
            text = formatting.format_compact(count)
        colour = TEXT_COLOUR if count else MUTED_COLOUR
        if cells.intensities[row, column] > 0.66:
            colour = "#ffffff"
        font_size = min(common_font_size, cell_width / _estimate_count_width(text))
        if font_size >= _MIN_FONT_SIZE:
            x, y = canvas.to_points(column + 0.5, "x"), canvas.to_points(row + 0.5, "y")
            canvas.draw_text(TextLabel(x, y, text, colour=colour, size=font_size))
        else:
            all_counts_fit = False
        true_class, predicted_class = cells.class_indices[row], column_classes[column]
        if (true_class, predicted_class) in pairs_with_examples:
            canvas.add_clickable_cell(f"{true_class}-{predicted_class}", column, row)
    return all_counts_fit


def _annotate_heatmap(
    canvas: BaseCanvas, cells: _Cells, labels: _TickLabels, results: Results, *, is_narrow: bool
) -> None:
    """Draw the counts, both axes, and the notes above the heatmap.

    `is_narrow` moves the y axis title closer to its labels, for the phone layout.
    """
    schema = results.schema
    row_count, column_count = cells.counts.shape
    all_counts_fit = _draw_counts(canvas, cells, results)

    wording = get_task_presentation(schema.task).confusion_wording
    ticks = [index + 0.5 for index in range(column_count)]
    x_axis = AxisSpec(
        wording.x_title,
        ticks,
        labels.names,
        title_offset=canvas.plot_area.bottom - 9,
        label_angle=_choose_label_angle(labels, canvas.plot_area.width / column_count),
        has_grid=False,
        font_size=labels.font_size,
    )
    y_axis = AxisSpec(
        wording.y_title,
        ticks[:row_count],
        labels.names[:row_count],
        title_offset=labels.row_label_width + (17 if is_narrow else 24),
        has_grid=False,
        font_size=labels.font_size,
    )
    canvas.draw_axis("x", x_axis)
    canvas.draw_axis("y", y_axis)

    items = f"{'weighted ' if schema.is_weighted else ''}{schema.task.item_noun}s"
    count_note = f"Counts of {items}{'' if all_counts_fit else ', where they fit'}."
    if row_count != schema.n_classes:
        count_note = f"{row_count} of {schema.n_classes:,} shown. {count_note}"
    colour_note = f"Shading is normalized by the true {schema.task.class_noun}'s support."
    width, height = canvas.size
    for line_index, note in enumerate([count_note, colour_note]):
        y = height - 8 - 13 * line_index
        canvas.draw_text(TextLabel(width / 2, y, note, colour=MUTED_COLOUR, size=FONT_SIZE - 1.5))
