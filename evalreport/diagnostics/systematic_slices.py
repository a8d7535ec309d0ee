"""Tests each slice for a systematic error, on the same targets as the weak spot search."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.score_sums import RESIDUAL_KEY
from evalreport.aggregation.scored_events import EventTable
from evalreport.aggregation.statistics import AggregatedData, SliceKey
from evalreport.diagnostics.score_targets import build_event_targets, find_label_columns
from evalreport.diagnostics.search_targets import SearchTarget
from evalreport.results.slices import WeakSlice
from evalreport.uncertainty.clustering import GroupCorrelation
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array, FloatArray

_ALPHA = 0.025
"""The familywise error rate over all slices and targets. Tuned: the search shares the finding."""


class _ColumnTest(NamedTuple):
    """The test of one target in the slices of one column."""

    target: SearchTarget
    slice_indices: Array
    """The index, in the report's slices, of each entry of the target."""
    design_effects: FloatArray | None = None
    """By slice index, for binned scores. Otherwise the target has each row's group."""


class _Detection(NamedTuple):
    """A significant slice of one test."""

    p_value: float
    weak_slice: WeakSlice
    is_reference: bool
    test_index: int


def find_systematic_slices(
    aggregated: AggregatedData, keys: list[SliceKey], targets: list[SearchTarget]
) -> tuple[WeakSlice, ...] | None:
    """Return the slices with a systematic error, most significant first, or None with no tests.

    `targets` are the systematic targets of the kept rows. A stream that kept no rows is tested on
    its slices' histograms. The significance level has a Bonferroni correction. Columns that restate
    the true labels or have only one slice are skipped.
    """
    label_columns = find_label_columns(aggregated)
    indices_by_column: dict[str, list[int]] = {}
    for index, (name, _) in enumerate(keys):
        indices_by_column.setdefault(name, []).append(index)
    has_histograms = bool(aggregated.slices[keys[0]].event_histograms)
    if not targets and not has_histograms:
        return None
    detections = []
    for name, indices in indices_by_column.items():
        if name in label_columns or len(indices) < 2:
            continue
        if has_histograms:
            tests = list(_build_histogram_tests(aggregated, keys, indices))
        else:
            tests = _build_row_tests(aggregated, keys, indices, targets)
        detections += _select_distinct_slices(tests, _ALPHA / len(keys) / max(len(tests), 1))
    detections.sort(key=lambda detection: detection.p_value)
    return tuple(detection.weak_slice for detection in detections)


def _build_row_tests(
    aggregated: AggregatedData,
    keys: list[SliceKey],
    indices: list[int],
    targets: list[SearchTarget],
) -> list[_ColumnTest]:
    """Build the tests of the column whose slices are at `indices` in `keys`, from its rows."""
    rows = aggregated.overall.rows
    assert rows is not None and rows.record.slices is not None
    column = rows.record.slices[keys[indices[0]][0]]
    index_by_value = {keys[index][1]: index for index in indices}
    # A value that has no slice has no rows either.
    lookup = np.array([index_by_value.get(value, 0) for value in column.values])
    slice_indices = lookup.take(column.codes)
    return [_ColumnTest(target, slice_indices[target.rows]) for target in targets]


def _build_histogram_tests(
    aggregated: AggregatedData, keys: list[SliceKey], indices: list[int]
) -> Iterator[_ColumnTest]:
    """Build the tests of the column whose slices are at `indices`, from their histograms."""
    histograms = [aggregated.slices[keys[index]].event_histograms for index in indices]
    design_effects = _compute_design_effects(aggregated, keys, indices)
    for event in histograms[0]:
        tables = [EventTable.from_histogram(by_event[event]) for by_event in histograms]
        table = EventTable(*(np.concatenate(parts, axis=-1) for parts in zip(*tables, strict=True)))
        slice_indices = np.repeat(indices, [len(part.scores) for part in tables])
        for target in build_event_targets(event, table, None, aggregated.schema):
            yield _ColumnTest(target, slice_indices, design_effects)


def _compute_design_effects(
    aggregated: AggregatedData, keys: list[SliceKey], indices: list[int]
) -> FloatArray:
    """Return the design effect of a stream's groups on each slice at `indices`, and 1 elsewhere.

    A stream keeps no group's recalibrated residuals, so this is the effect on the raw residuals
    or, for decision values, the largest effect that the groups' sizes allow.
    """
    effects = np.ones(len(keys))
    overall = aggregated.overall
    if overall.groups is None:
        return effects
    clustering = None
    if RESIDUAL_KEY in overall.groups.means:
        sums = overall.groups.means[RESIDUAL_KEY]
        clustering = GroupCorrelation(sums, overall.means[RESIDUAL_KEY])
    for index in indices:
        statistics = aggregated.slices[keys[index]]
        groups = statistics.groups
        assert groups is not None
        if clustering is not None:
            effects[index] = clustering.compute_design_effect(
                np.searchsorted(overall.groups.keys, groups.keys),
                groups.means[RESIDUAL_KEY],
                statistics.means[RESIDUAL_KEY],
            )
        elif squared_weight_sum := statistics.counts.totals.squared_weight_sum:
            effects[index] = np.square(groups.weight).sum() / squared_weight_sum
    return effects


def _select_distinct_slices(tests: list[_ColumnTest], alpha: float) -> list[_Detection]:
    """Return the slices of one column whose p-value is below `alpha`, each with its best test.

    A biased slice moves the recalibration, and so biases the column's other slices the opposite
    way. As in the search, the slices of the strongest test are taken out before testing again.
    """
    selected: list[_Detection] = []
    while True:
        excluded = [detection.weak_slice.index for detection in selected]
        detections = [
            detection
            for test_index, test in enumerate(tests)
            for detection in _run_test(test, test_index, excluded, alpha)
        ]
        if not detections:
            return selected
        best = min(detections, key=lambda detection: (detection.is_reference, detection.p_value))
        selected += [
            detection
            for detection in detections
            if detection.test_index == best.test_index
            and detection.is_reference == best.is_reference
        ]


def _run_test(
    test: _ColumnTest, test_index: int, excluded: list[int], alpha: float
) -> Iterator[_Detection]:
    """Yield the significant slices of `test`, without the rows of the slices in `excluded`.

    A slice needs a p-value below `alpha` and a contrast from the target. Nothing is yielded if
    fewer than two slices remain.
    """
    target, slice_indices = test.target, test.slice_indices
    is_remaining = ~np.isin(slice_indices, excluded)
    if not is_remaining.any():
        return
    losses = target.losses.restrict_to_rows(is_remaining)
    slice_count = int(slice_indices.max()) + 1
    sums = np.array([sum_by_group(slice_indices, moment, slice_count) for moment in losses.moments])
    if np.count_nonzero(sums[1]) < 2:
        return
    # A design effect only raises a p-value, so it is computed for the significant slices alone.
    for index in np.flatnonzero(losses.compute_p_values(sums) < alpha).tolist():
        subset = np.flatnonzero(slice_indices == index)
        effect = (
            losses.compute_design_effect(subset)
            if test.design_effects is None
            else test.design_effects[index]
        )
        p_value = float(losses.compute_p_values(sums[:, index], effect))
        if p_value < alpha and (contrast := target.compute_contrast(subset)):
            value, complement_value, expected_value = contrast
            weak_slice = WeakSlice(
                index, target.metric_title, value, complement_value, "systematic", expected_value
            )
            yield _Detection(p_value, weak_slice, target.is_reference(subset), test_index)
