"""A table of formatted text, independent of the output format."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evalreport.utils import formatting


class IntervalPlot(NamedTuple):
    """A point with an error bar. Positions are percentages of the column's width."""

    value: float
    low: float
    high: float
    reference: float | None
    lacks_interval: bool
    """If true, the point is styled so that it does not look like a zero-width interval."""


@dataclass(slots=True)
class Cell:
    """A formatted table cell."""

    text: str
    annotation: str = ""
    """Shown in smaller type: an interval or a remark."""
    footnote_number: int = 0
    """0 if the cell has no footnote."""
    tone: str = ""
    """The CSS class "good" or "bad", or empty."""
    plot: IntervalPlot | None = None
    """Shown instead of `text`, in HTML only."""


@dataclass
class Table:
    """Rows of cells, with headers and footnotes. Numbers are formatted to `digits` decimals."""

    caption: str
    headers: list[str]
    digits: int = 3
    rows: list[list[Cell]] = field(default_factory=list)
    footer_rows: list[list[Cell]] = field(default_factory=list)
    footnotes: dict[str, int] = field(default_factory=dict)
    """The number of each footnote, by its text."""
    text_columns: tuple[int, ...] = (0,)
    """The others hold numbers and align right."""
    plot_column: int | None = None
    plot_axis_labels: tuple[str, str] = ("", "")

    def add_plot_column(
        self,
        column: int,
        points: Sequence[Sequence[float | None]],
        reference: float | None = None,
        limits: Sequence[float] = (),
    ) -> None:
        """Insert a column of points with error bars, unless there is nothing to compare.

        Nothing is inserted if there are fewer than two rows, or fewer than two distinct values
        among `points`, `reference` and `limits`.

        Parameters
        ----------
        column : int
            The index at which to insert the column.
        points : sequence of shape (n_rows, 3)
            The value, lower bound and upper bound of each row. None or NaN is missing.
        reference : float, optional
            The value at which to draw a vertical line.
        limits : sequence of float
            Further values that the common scale must include.
        """
        values = np.array(points, dtype=float).reshape(-1, 3)
        scale_values = [*limits, *values[np.isfinite(values)]]
        if reference is not None:
            scale_values.append(reference)
        if len(self.rows) < 2 or len(set(scale_values)) < 2:
            return
        minimum, maximum = min(scale_values), max(scale_values)
        extent = maximum - minimum
        positions = (100 * (values.clip(minimum, maximum) - minimum) / extent).round(1)
        reference_position = None
        if reference is not None:
            reference_position = round(100 * (reference - minimum) / extent, 1)
        for row, (value, low, high) in zip(self.rows, positions.tolist(), strict=True):
            cell = Cell("", tone=next((cell.tone for cell in row if cell.tone), ""))
            if not math.isnan(value):
                lacks_interval = math.isnan(low + high)
                bounds = (value, value) if lacks_interval else (low, high)
                cell.plot = IntervalPlot(value, *bounds, reference_position, lacks_interval)
            row.insert(column, cell)
        for row in self.footer_rows:
            row.insert(column, Cell(""))
        self.headers.insert(column, "")
        self.text_columns = tuple(index + (index >= column) for index in self.text_columns)
        self.plot_column = column
        self.plot_axis_labels = (
            formatting.format_number(minimum, self.digits),
            formatting.format_number(maximum, self.digits),
        )

    def drop_plot_column(self) -> "Table":
        """Return the table without its plot column, for Markdown and plain text."""
        if (column := self.plot_column) is None:
            return self
        rows, footer_rows = (
            [row[:column] + row[column + 1 :] for row in row_group]
            for row_group in (self.rows, self.footer_rows)
        )
        headers = self.headers[:column] + self.headers[column + 1 :]
        text_columns = tuple(index - (index > column) for index in self.text_columns)
        return Table(
            self.caption, headers, self.digits, rows, footer_rows, self.footnotes, text_columns
        )

    def make_missing_cell(self, reason: str) -> Cell:
        """Return a cell with a dash, and add `reason` as its footnote."""
        return Cell("–", footnote_number=self.add_footnote(reason))

    def add_footnote(self, text: str) -> int:
        """Add `text` as a sentence to the footnotes unless it is there, and return its number."""
        return self.footnotes.setdefault(f"{text[0].upper()}{text[1:]}.", len(self.footnotes) + 1)

    def make_number_cell(
        self, value: float | None, reason: str = "undefined", *, signed: bool = False
    ) -> Cell:
        """Return a cell with `value` or, if that is None or NaN, a dash explained by `reason`.

        `signed` prefixes a positive `value` with a plus sign.
        """
        if value is None or math.isnan(value):
            return self.make_missing_cell(reason)
        return Cell(formatting.format_number(value, self.digits, signed=signed))

    def format_estimate(
        self, value: float, low: float, high: float, *, signed: bool = False
    ) -> tuple[str, str]:
        """Return `value` and its interval as text, with the same number of decimals.

        `signed` prefixes positive numbers with a plus sign.
        """
        return formatting.format_estimate(value, low, high, self.digits, signed=signed)


def make_count_cell(value: float) -> Cell:
    """Return a cell with `value` formatted as a count."""
    return Cell(formatting.format_count(value))
