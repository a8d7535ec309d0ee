"""Checks that the sizes and indices in decoded results agree with each other."""

import re
from collections.abc import Iterable

import numpy as np

from evalreport.aggregation.id_checksum import PROJECTION_COUNT
from evalreport.metrics.values import COUNT_COLUMNS
from evalreport.results.gains import DECILE_COUNT
from evalreport.results.images import PERCENTILES
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation
from evalreport.utils.types import Array


def validate_consistency(results: Results, metrics: dict[str, float]) -> None:
    """Raise `ValueError` if parts of `results` contradict each other or the copy `metrics`."""
    if metrics != results.metric_values.values:
        raise ValueError("its two copies of the metrics differ")
    # Each check may rely on the earlier ones.
    _validate_classes(results)
    _validate_metrics(results)
    _validate_confusion_matrix(results)
    _validate_curves(results)
    _validate_calibration(results)
    _validate_residuals(results)
    _validate_examples(results)
    _validate_images(results)
    _validate_test_set(results)
    _validate_block_sums(results)
    _validate_folds_and_slices(results)
    _validate_gains_and_fairness(results)


def _require(part: str, condition: object) -> None:
    """Raise a `ValueError` that names `part` of the results unless `condition` is true."""
    if not condition:
        raise ValueError(f"its {part} are inconsistent with the other results")


def _require_shape(part: str, arrays: Iterable[Array | None], *shape: int) -> None:
    """Require that every array that is not None has `shape`."""
    _require(part, all(array is None or array.shape == shape for array in arrays))


def _require_indices(part: str, indices: Iterable[int] | Array, size: int) -> None:
    """Require that every index is in [0, `size`)."""
    values = np.array(indices if isinstance(indices, np.ndarray) else list(indices))
    _require(part, ((values >= 0) & (values < size)).all())


def _validate_classes(results: Results) -> None:
    """Check that the class names, class indices and per-class options match the class count."""
    schema, class_count = results.schema, results.schema.n_classes
    _require("classes", class_count == len(schema.class_names))
    _require("classes", schema.has_classes == bool(schema.task.class_comparison_key))
    optional_indices = schema.pos_label_index, results.headline.constant_class_index
    class_indices = [index for index in optional_indices if index is not None]
    _require_indices("classes", class_indices, class_count)
    cost_matrix = schema.costs.matrix if schema.costs else None
    for per_class in (schema.prevalence, schema.class_weights, cost_matrix):
        _require("costs or prevalence", per_class is None or len(per_class) == class_count)


def _validate_metrics(results: Results) -> None:
    """Check that every metric has a description, and every per-class column all classes."""
    schema, metric_values = results.schema, results.metric_values
    per_class, catalog = metric_values.per_class, metric_values.catalog
    class_intervals = results.uncertainty.by_class
    _require("class values", {*COUNT_COLUMNS} <= per_class.keys())
    _require_shape("class values", per_class.values(), schema.n_classes)
    _require_shape("class intervals", class_intervals.values(), 2, schema.n_classes)
    source_columns = {metric.column for metric in catalog.metrics.values() if metric.column}
    _require("descriptions", {*metric_values.columns, *source_columns} <= catalog.columns.keys())
    _require("class intervals", class_intervals.keys() == set(metric_values.columns))
    _require("metrics", metric_values.values.keys() <= catalog.metrics.keys())
    _require("headline metrics", results.headline.keys)
    for key in results.headline.keys:
        _require("headline metrics", key in catalog.metrics or catalog.find_class_key(key, schema))


def _validate_confusion_matrix(results: Results) -> None:
    """Check the sparse cells, and that their column sums equal TP + FP of each class.

    The sums are checked only if the task tabulates a confusion matrix for this schema.
    """
    schema, confusion = results.schema, results.confusion
    class_count, per_class = schema.n_classes, results.metric_values.per_class
    cell_arrays = [confusion.truth, confusion.predicted, confusion.weight_sum]
    _require_shape("confusion cells", cell_arrays, confusion.weight_sum.size)
    _require_shape("confusion cells", [confusion.unpredicted_weights], class_count)
    class_indices = np.append(confusion.truth, confusion.predicted)
    _require_indices("confusion cells", class_indices, class_count)
    if get_task_presentation(schema.task).tabulates_confusion(schema):
        column_sums = np.bincount(confusion.predicted, confusion.weight_sum, class_count)
        expected = per_class["tp"] + per_class["fp"]
        _require("confusion counts", np.allclose(column_sums, expected, rtol=1e-9, atol=0))


def _validate_curves(results: Results) -> None:
    """Check that the arrays of each curve, and of the operating points, have one length."""
    curves = results.curves
    _require_indices("curves", curves.by_class, results.schema.n_classes)
    for curve in filter(None, [*curves.by_class.values(), curves.micro_average]):
        _require("curves", curve.tp.size > 1)
        _require_shape("curves", vars(curve).values(), curve.tp.size)
    if best := results.label_thresholds:
        _require_shape("thresholds", vars(best).values(), best.tp.size)
        _require_indices("thresholds", best.label_indices, results.schema.n_classes)
    if points := results.thresholds:
        arrays = [points.thresholds, points.tp, points.fp, points.costs]
        _require_shape("thresholds", arrays, points.tp.size)
        point_indices = [*points.index_by_objective.values(), points.initial_index]
        _require_indices("thresholds", point_indices, points.tp.size)


def _validate_calibration(results: Results) -> None:
    """Check that the arrays of the bins, and of the reliability curve, have one length."""
    if results.calibration is None:
        return
    table = results.calibration
    bin_arrays = [
        table.bin_indices,
        table.row_counts,
        table.weight_shares,
        table.predicted,
        table.observed,
    ]
    _require_shape("calibration bins", bin_arrays, table.bin_indices.size)
    if curve := table.reliability_curve:
        point_arrays = [curve.observed, *curve.intervals]
        _require_shape("calibration points", point_arrays, curve.predicted.size)


def _validate_residuals(results: Results) -> None:
    """Check that the grids are matrices with increasing limits, and the bins have one length."""
    if (residuals := results.residuals) is None:
        return
    for grid in (residuals.prediction_grid, residuals.residual_grid):
        _require("residuals", grid.row_counts.ndim == 2 and grid.row_counts.size)
        _require("residuals", all(low < high for low, high in (grid.x_limits, grid.y_limits)))
    bins = residuals.binned_errors
    _require_shape("residuals", vars(bins).values(), bins.predicted.size)


def _validate_examples(results: Results) -> None:
    """Check the class indices of the listed mistakes and examples, and the mask colours."""
    class_count = results.schema.n_classes
    for mistake in results.mistakes:
        _require_indices("mistakes", [mistake.truth, mistake.predicted], class_count)
    if results.examples is None:
        return
    examples = list(results.examples.newly_wrong)
    for group in results.examples.error_groups:
        examples += group.examples
        # A group's class indices can be sentinels just outside the range of the classes.
        _require_indices("examples", [group.truth + 2, group.predicted + 1], class_count + 2)
    for example in examples:
        _require_indices("examples", [*example.truth, *example.predicted], class_count)
    for class_index, colour in results.examples.class_colors:
        _require_indices("examples", [class_index], class_count)
        _require("examples", re.fullmatch("#[0-9a-f]{6}", colour))


def _validate_images(results: Results) -> None:
    """Check that the per-image distributions have every class, and belong to known metrics."""
    if images := results.images:
        part, class_count = "per-image distributions", results.schema.n_classes
        _require_shape(part, [images.class_image_counts, images.missed_counts], class_count)
        _require_shape(part, images.class_percentiles.values(), len(PERCENTILES), class_count)
        _require(part, images.class_percentiles.keys() <= set(results.metric_values.columns))
        _require_indices(part, images.listed_classes, class_count)


def _validate_test_set(results: Results) -> None:
    """Check that the test set summary has the task and the size of the results."""
    if test_set := results.test_set:
        _require("test set counts", test_set.task == results.schema.task)
        _require("test set counts", test_set.unit_count == results.unit_count)
        if test_set.ids is not None:
            _require("test set counts", len(test_set.ids.weight_projections) == PROJECTION_COUNT)


def _validate_block_sums(results: Results) -> None:
    """Check that each metric has a finite sum for each of several blocks."""
    for metric in results.block_sums.metrics.values() if results.block_sums else ():
        _require("block sums", metric.sums.ndim == 1 and np.isfinite(metric.sums).all())
        _require("block sums", 0 < metric.degrees_of_freedom < len(metric.sums))


def _validate_folds_and_slices(results: Results) -> None:
    """Check that every array has one entry for each fold or slice."""
    if folds := results.folds:
        _require_shape("folds", folds.metrics.values(), len(folds.names))
    if slices := results.slices:
        slice_count = len(slices.values)
        _require("slices", len(slices.columns) == slice_count)
        arrays = [slices.support, slices.unit_counts, *slices.metrics.values()]
        _require_shape("slices", arrays, slice_count)
        _require_shape("slices", [slices.intervals], 2, slice_count)
        _require_indices("slices", [weak.index for weak in slices.weak], slice_count)


def _validate_gains_and_fairness(results: Results) -> None:
    """Check that every array has one entry for each decile or group."""
    if gains := results.gains:
        _require_shape("gains", [gains.positives], DECILE_COUNT)
        _require("gains", gains.total_weight > 0 and gains.positives.sum() > 0)
    for feature in results.fairness:
        group_count = len(feature.group_names)
        _require("groups", feature.rates.keys() == feature.unit_counts.keys())
        _require_shape("groups", [feature.row_counts, *feature.unit_counts.values()], group_count)
        _require_shape("groups", feature.rates.values(), 3, group_count)
