"""Parse slice columns, bin numeric values into ranges, and merge rare categories."""

import datetime
import heapq
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from evalreport.schema.batch import SliceColumn, SliceValue
from evalreport.stats.histogram import Histogram, HistogramBuilder
from evalreport.utils import formatting, limits
from evalreport.utils.arrays import find_shortest_decimal
from evalreport.utils.errors import InputError, mark_argument
from evalreport.utils.types import FloatArray
from evalreport.validation.arrays import as_array, as_column, unwrap_array_like
from evalreport.validation.identifiers import KeyOverlap, RowKeys, find_private_values
from evalreport.validation.labels import as_text, factorize, sort_labels

MISSING = "(missing)"
OTHER = "(other)"
_QUANTILES = (0.2, 0.4, 0.6, 0.8)
_FINE_QUANTILES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
# A numeric column with more distinct values than this is binned into ranges.
MAX_UNBINNED_NUMBERS = 12
# A column with more categories than this keeps the largest ones, within the two limits below.
MAX_UNMERGED_VALUES = 50
_MAX_KEPT_VALUES = 200
_MIN_KEPT_ROWS = 20
_NUMERIC_TYPES = ("integer", "floating", "mixed-integer-float", "decimal")
# Only year-first dates are unambiguous.
_DATE_PATTERN = re.compile(r"(\d{4})[-/](0[1-9]|1[0-2])[-/]([0-3]\d)(?:[T ]\d\d?:.*)?")
_MONTH_PATTERN = re.compile(r"\d{4}-(0[1-9]|1[0-2])")
_HISTOGRAM_BUILDER = HistogramBuilder(4096)

RawColumn = SliceColumn | FloatArray
"""A categorical column, or a numeric column whose binning is not decided yet."""


def parse_slice_columns(slices: Any, option: str = "slices") -> dict[str, Any]:
    """Convert `slices`, the value of `option`, to a mapping from column name to values."""
    slices = unwrap_array_like(slices)
    if isinstance(slices, pd.Series) and slices.name is not None:
        slices = slices.to_frame()
    if slices is None:
        return {}
    if not isinstance(slices, Mapping | pd.DataFrame):
        raise InputError(
            f"{option} is of type {type(slices).__name__}. Pass a data frame, or a mapping from a "
            'name to a column, such as {"region": regions}.'
        )
    columns = {
        as_text(str(name), option): unwrap_array_like(column) for name, column in slices.items()
    }
    if len(columns) < len(slices.keys()):
        raise InputError(f"{option} has two columns of the same name. Rename one.")
    return columns


def read_slice_column(value: Any, name: str, option: str = "slices") -> RawColumn:
    """Parse a slice column as floats or as categories.

    Durations become seconds and dates become months. Integers too large for float64 are categories.
    """
    argument = mark_argument(option, name)
    if not isinstance(value, pd.Series | pd.api.extensions.ExtensionArray):
        value = as_column(as_array(value, argument), argument)
    if value.dtype.kind == "m":
        value = pd.TimedeltaIndex(value).total_seconds().to_numpy()
    if value.dtype == object and any(
        isinstance(item, list | set | dict | np.ndarray) for item in value[:1000]
    ):
        value = pd.Series(value).map(str, na_action="ignore")  # Such as a row's tags.
    may_be_numbers = value.dtype == object and not any(isinstance(item, str) for item in value[:1])
    inferred_type = pd.api.types.infer_dtype(value) if may_be_numbers else None
    if value.dtype.kind in "iuf" or inferred_type in _NUMERIC_TYPES:
        numbers = pd.Series(value).to_numpy(np.float64, na_value=np.nan)
        if (
            value.dtype.kind == "f"
            or inferred_type == "floating"
            or not (np.abs(numbers) >= 2**53).any()
        ):
            return numbers
    if value.dtype.kind != "M":
        return _factorize_categories(value, argument)
    dates = pd.DatetimeIndex(value).tz_localize(None)
    days = _encode_day(dates.year, dates.month, dates.day).to_numpy(np.float32)
    return replace(_factorize_categories(dates.to_period("M"), argument), days=days)


def _encode_day(year: Any, month: Any, day: Any) -> Any:
    """Return a number for each date that increases with it, and that float32 holds exactly."""
    return (year * 12 + month) * 31 + day


def _factorize_categories(value: Any, argument: str) -> SliceColumn:
    """Return `value` as a categorical column, with dates as months and None for missing."""
    codes, unique_values = factorize(value, argument)
    dates = [_parse_date(item) for item in unique_values]
    values = [
        _parse_slice_value(item, argument) if date is None else f"{date[0]:04}-{date[1]:02}"
        for item, date in zip(unique_values, dates, strict=True)
    ]
    values.append(None)
    codes = codes % len(values)
    days = None
    if any(dates):
        day_by_code = [_encode_day(*date) if date else np.nan for date in (*dates, None)]
        days = np.array(day_by_code, dtype=np.float32).take(codes)
    return remap_values(SliceColumn(tuple(values), codes, days=days), values)


def _parse_date(item: Any) -> tuple[int, ...] | None:
    """Return the year, month and day of `item`, or None if it is not a date.

    Each value is converted independently, so that the result does not depend on batching.
    A string must start with the year, and a period must be shorter than a month.
    """
    if isinstance(item, pd.Period) and (item.end_time - item.start_time).days < 27:
        item = item.start_time
    if isinstance(item, datetime.date):
        return item.year, item.month, item.day
    date = _DATE_PATTERN.fullmatch(item) if isinstance(item, str) else None
    return tuple(map(int, date.groups())) if date else None


def _parse_slice_value(item: Any, argument: str) -> SliceValue:
    """Convert `item` to a built-in bool, int or float, or else to truncated text."""
    item = item.item() if isinstance(item, np.number | np.bool_) else item
    if isinstance(item, bool):
        return item
    if isinstance(item, int | float) and abs(item) < 2**63:
        return int(item) if item == int(item) else item
    return as_text(formatting.truncate(str(item), limits.MAX_LABEL_LENGTH), argument)


def remap_values(column: SliceColumn, new_values: list[SliceValue]) -> SliceColumn:
    """Replace `column.values` by `new_values`, merging the categories that become equal."""
    code_by_value: dict[SliceValue, int] = {}
    lookup = np.array([code_by_value.setdefault(value, len(code_by_value)) for value in new_values])
    codes = lookup.astype(np.min_scalar_type(len(code_by_value)))[column.codes]
    return SliceColumn(tuple(code_by_value), codes, days=column.days)


def check_value_count(value_count: int, argument: str, limit: int) -> None:
    """Raise `InputError` if a column has more than `limit` distinct values."""
    if value_count > limit:
        raise InputError(
            f"{argument} has {value_count:,} distinct values, and the limit is {limit:,}. Group "
            f"them first. If they name single rows, pass them as {mark_argument('ids')}."
        )


def as_binned_column(column: RawColumn, name: str, option: str = "slices") -> SliceColumn:
    """Return a stream's column as categories, or raise if it has non-integer numbers."""
    if isinstance(column, SliceColumn):
        return column
    if (np.modf(column)[0] != 0)[~np.isnan(column)].any():
        raise InputError(
            f"{mark_argument(option, name)} contains non-integer values, and a stream cannot "
            f"compute their quantile bins. Bin them first, such as with pd.cut(values, edges) and "
            f"fixed "
            "edges."
        )
    return _factorize_categories(column, mark_argument(option, name))


@dataclass(frozen=True)
class ColumnSummary:
    """The statistics of a column that determine its binning. Those of batches can be merged."""

    distribution: Counter[SliceValue] | Histogram
    overlaps: dict[str, KeyOverlap] = field(default_factory=dict)
    """With `groups` and `ids`. Empty for more than `MAX_UNMERGED_VALUES` distinct numbers."""
    copied_keys: frozenset[str] = frozenset()
    """Which of `groups` and `ids` a numeric column equals."""

    @staticmethod
    def from_column(column: RawColumn, keys: Mapping[str, RowKeys]) -> "ColumnSummary":
        """Summarise `column`, whose rows have the `keys` from `read_row_keys`."""
        if isinstance(column, SliceColumn):
            counts = np.bincount(column.codes, minlength=len(column.values)).tolist()
            row_counts = +Counter(dict(zip(column.values, counts, strict=True)))
            return ColumnSummary(row_counts, _compute_overlaps(column, keys))
        is_missing = np.isnan(column)
        histogram = _HISTOGRAM_BUILDER.build(np.sort(column[~is_missing]))
        copied_keys = frozenset(
            option
            for option, (_, numbers) in keys.items()
            if numbers is not None and ((column == numbers) | is_missing).all()
        )
        if not keys or len(histogram.low) > MAX_UNMERGED_VALUES:
            return ColumnSummary(histogram, {}, copied_keys)
        return ColumnSummary(
            histogram, _compute_overlaps(_factorize_categories(column, "slices"), keys), copied_keys
        )

    def merge(self, other: "ColumnSummary", name: str, option: str = "slices") -> "ColumnSummary":
        """Return the summary of the rows of both. `name` and `option` are for error messages.

        A summary of only missing values is discarded. Raise if the categories exceed
        `limits.MAX_SLICE_VALUES`.
        """
        if (
            self._is_all_missing() or other._is_all_missing()
        ):  # Missing values do not show a column's type.
            return other if self._is_all_missing() else self
        overlaps = {
            option: overlap.merge(other.overlaps[option])
            for option, overlap in self.overlaps.items()
            if option in other.overlaps
        }
        if isinstance(self.distribution, Histogram) and isinstance(other.distribution, Histogram):
            histogram = _HISTOGRAM_BUILDER.merge([self.distribution, other.distribution])
            overlaps = overlaps if len(histogram.low) <= MAX_UNMERGED_VALUES else {}
            return ColumnSummary(histogram, overlaps, self.copied_keys & other.copied_keys)
        counts = self._count_rows_by_value() + other._count_rows_by_value()
        check_value_count(len(counts), mark_argument(option, name), limits.MAX_SLICE_VALUES)
        return ColumnSummary(counts, overlaps)

    @property
    def value_count(self) -> int:
        """The number of distinct values or bins, without the missing value."""
        return len(self._count_rows_by_value().keys() - {None})

    def _is_all_missing(self) -> bool:
        """Return whether the column has no value other than the missing value."""
        if isinstance(self.distribution, Counter):
            return not self.distribution.keys() - {None}
        return len(self.distribution.low) == 0

    def _count_rows_by_value(self) -> Counter[SliceValue]:
        """Return the row count of each value, or of each histogram bin by its lowest value."""
        if isinstance(self.distribution, Counter):
            return self.distribution
        values, row_counts = (
            self.distribution.low.tolist(),
            self.distribution.sums[0].astype(int).tolist(),
        )
        return Counter(dict(zip(values, row_counts, strict=True)))

    def build_binning(self) -> "SliceBinning":
        """Return the column's binning, with the values that an output may name.

        More than `MAX_UNBINNED_NUMBERS` distinct numbers become quantile ranges, unless they are
        identifiers. More than `MAX_UNMERGED_VALUES` categories keep only the frequent ones.
        """
        histogram = self.distribution if isinstance(self.distribution, Histogram) else None
        if histogram is not None and len(histogram.low) > MAX_UNMERGED_VALUES:
            return (
                _IDENTIFIER_BINNING
                if self.copied_keys
                else SliceBinning(*_compute_bin_edges(histogram))
            )
        row_counts = dict(self._count_rows_by_value())
        row_counts.pop(None, None)
        private_values = find_private_values(
            row_counts, self.overlaps.values(), are_months=all(map(is_month, row_counts))
        )
        public_counts = {
            value: row_count
            for value, row_count in row_counts.items()
            if value not in private_values
        }
        nameable = frozenset([*public_counts, None]) if private_values else None
        if histogram is None or len(row_counts) <= MAX_UNBINNED_NUMBERS:
            has_few_values = len(row_counts) <= MAX_UNMERGED_VALUES
            return SliceBinning(
                kept_values=nameable if has_few_values else _select_frequent_values(public_counts),
                nameable_values=nameable,
            )
        if self.copied_keys and not public_counts:
            return _IDENTIFIER_BINNING
        if (histogram.low % 1 == 0).all():
            return SliceBinning(
                *_compute_bin_edges(histogram), nameable_values=nameable, has_integer_codes=True
            )
        return SliceBinning(*_compute_bin_edges(histogram))


def _compute_overlaps(column: SliceColumn, keys: Mapping[str, RowKeys]) -> dict[str, KeyOverlap]:
    """Return the overlap of `column` with each of `groups` and `ids` in `keys`."""
    return {option: KeyOverlap.from_column(column, codes) for option, (codes, _) in keys.items()}


def _select_frequent_values(row_counts: Mapping[SliceValue, int]) -> frozenset[SliceValue]:
    """Return the values of a high-cardinality column that are not merged into `OTHER`.

    They are the `_MAX_KEPT_VALUES` most frequent with at least `_MIN_KEPT_ROWS` rows, or the 10
    most frequent if none has that many. None is always included.
    """
    largest = heapq.nsmallest(
        _MAX_KEPT_VALUES, row_counts, key=lambda value: (-row_counts[value], str(value))
    )
    frequent = [value for value in largest if row_counts[value] >= _MIN_KEPT_ROWS]
    return frozenset([*(frequent or largest[:10]), None])


def _compute_bin_edges(histogram: Histogram) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the edges of the reported ranges, and of the finer ranges for slice search.

    Each edge is the shortest decimal within 0.005 of its quantile level.
    """
    cumulative_fractions = histogram.sums[0].cumsum() / histogram.sums[0].sum()
    edges = {}
    for quantile in _FINE_QUANTILES:
        first, last = np.searchsorted(cumulative_fractions, [quantile - 0.005, quantile + 0.005])
        first = min(first, len(cumulative_fractions) - 2)
        edges[quantile] = float(
            find_shortest_decimal(histogram.high[first], histogram.low[max(last, first + 1)])
        )
    return tuple(sorted({edges[quantile] for quantile in _QUANTILES})), tuple(
        sorted(set(edges.values()))
    )


@dataclass(frozen=True)
class SliceBinning:
    """The mapping from a column's values to its slices."""

    edges: tuple[float, ...] | None = None
    """The edges between ranges, or None for a categorical column."""
    fine_edges: tuple[float, ...] = ()
    """A superset of `edges`, for slice search."""
    kept_values: frozenset[SliceValue] | None = None
    """The values that have a slice of their own, or None for all."""
    nameable_values: frozenset[SliceValue] | None = None
    """The values that a gate's reason may name, or None for all. It includes `kept_values`."""
    has_integer_codes: bool = False
    """Whether the ranges hold so few integers that a gate evaluates each separately."""

    @property
    def is_identifier(self) -> bool:
        """Whether no value is common enough to be named."""
        return self.kept_values == frozenset([None])

    def apply(self, column: RawColumn, name: str) -> SliceColumn:
        """Return `column` in ranges, or with its rare values merged. This is idempotent."""
        if isinstance(column, SliceColumn):
            mapped_values = [self.map_value(value) for value in column.values]
            return column if self.kept_values is None else remap_values(column, mapped_values)
        if self.edges is None:
            return self.apply(_factorize_categories(column, mark_argument("slices", name)), name)
        fine_codes = np.isnan(column).view(np.uint8) * np.uint8(len(self.fine_edges) + 1)
        for edge in self.fine_edges:  # With few edges, this is faster than `searchsorted`.
            fine_codes += (column >= edge).view(np.uint8)
        coarse_by_fine_code = np.searchsorted(self.edges, [-np.inf, *self.fine_edges], side="right")
        codes = (
            np.append(coarse_by_fine_code, len(self.edges) + 1).astype(np.uint8).take(fine_codes)
        )
        return SliceColumn((*self._format_ranges(), None), codes, fine_codes)

    def apply_for_gates(self, column: RawColumn, name: str) -> SliceColumn:
        """Return the slices that a gate evaluates, with no value merged into `OTHER`.

        Ranges apply only to a numeric column with `edges` and without `has_integer_codes`.
        """
        if isinstance(column, SliceColumn):
            return column
        if self.edges is None or self.has_integer_codes:
            return _factorize_categories(column, mark_argument("slices", name))
        return self.apply(column, name)

    def may_name(self, value: SliceValue) -> bool:
        """Return whether an output may contain `value`."""
        return self.nameable_values is None or value in self.nameable_values

    def map_value(self, value: SliceValue) -> SliceValue:
        """Return `value` if it has its own slice, else the name of the slice of rare values."""
        if self.kept_values is None or value in self.kept_values:
            return value
        return make_unique_name(OTHER, self.kept_values)

    def sort_values(self, values: Collection[SliceValue]) -> list[SliceValue]:
        """Return `values` in ascending order, followed by `OTHER` and the missing value.

        Numbers precede strings. Values that are merged into `OTHER` are omitted.
        """
        kept_values = [
            value for value in values if value is not None and self.map_value(value) == value
        ]
        other_slice = (
            [] if self.kept_values is None else [make_unique_name(OTHER, self.kept_values)]
        )
        numbers = sorted(value for value in kept_values if not isinstance(value, str))
        texts = sort_labels(
            value for value in kept_values if isinstance(value, str) and value not in other_slice
        )
        ordered: list[SliceValue] = [*self._format_ranges()] or [*numbers, *texts]
        return [value for value in [*ordered, *other_slice, None] if value in values]

    def _format_ranges(self) -> list[str]:
        """Return the name of each range in ascending order, or nothing if there are no edges."""
        if self.edges is None:
            return []
        edges = [f"{edge:.15g}" for edge in self.edges]
        inner_ranges = [f"{low} to < {high}" for low, high in pairwise(edges)]
        return [f"< {edges[0]}", *inner_ranges, f"≥ {edges[-1]}"]


_IDENTIFIER_BINNING = SliceBinning(kept_values=frozenset([None]), nameable_values=frozenset([None]))


def apply_binnings(
    columns: Mapping[str, RawColumn], binnings: Mapping[str, SliceBinning]
) -> dict[str, SliceColumn]:
    """Return the slices that a report shows, which leave out the identifier columns."""
    return {
        name: binnings[name].apply(column, name)
        for name, column in columns.items()
        if not binnings[name].is_identifier
    }


def is_month(value: SliceValue) -> bool:
    """Return whether `value` is a string of the form "YYYY-MM"."""
    return isinstance(value, str) and bool(_MONTH_PATTERN.fullmatch(value))


def format_slice_value(value: SliceValue) -> str:
    """Format `value` for display, quoted if it is empty or has leading or trailing spaces."""
    text = MISSING if value is None else str(value)
    return text if text and text == text.strip() else f"“{text.replace(' ', '␣')}”"


def make_unique_name(name: str, values: Collection[SliceValue]) -> str:
    """Append asterisks to a reserved slice `name` until it differs from all of `values`."""
    while name in values:
        name += "*"
    return name
