"""Evaluation of the metrics that need an image's masks, before those are reduced to counts."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.unit_counts import count_by_unit_and_class
from evalreport.schema.batch import MaskCounts
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.tasks.segmentation.mask_options import read_image_spacings, validate_axis_count
from evalreport.tasks.segmentation.surface_distances import compute_surface_distances
from evalreport.tasks.segmentation.surface_metrics import SurfaceColumn
from evalreport.tasks.segmentation.user_metrics import MaskMetric
from evalreport.utils.arrays import split_indices_by_group
from evalreport.utils.errors import Y_PRED, Y
from evalreport.utils.parallel import parallel_map
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.labels import read_labels


class MaskPair(NamedTuple):
    """The true and the predicted label of each pixel of one image."""

    truth: Array
    predicted: Array


MaskLoader = Callable[[int], MaskPair]
"""Returns the masks of the image at an index. It may be called on several threads."""


def add_measurements(
    masks: MaskCounts, load_masks: MaskLoader, options: Options, schema: InputSchema
) -> MaskCounts:
    """Return `masks` with the per-image values of the metrics that need the pixels' positions.

    Those are among the parsed metrics in `options["metrics"]`. With none, no mask is loaded.
    """
    spacings = read_image_spacings(options, len(masks))
    metrics = options.get("metrics") or ()
    columns = {
        column.description.key: column
        for metric in metrics
        if isinstance(column := metric.source_column, SurfaceColumn)
    }
    if columns:
        masks = _measure_surfaces(masks, load_masks, columns, spacings, schema)
    user_metrics = [metric for metric in metrics if isinstance(metric, MaskMetric)]
    if not user_metrics:
        return masks
    values = np.full((len(user_metrics), len(masks)), np.nan)
    # Sequential, since a user's function need not be thread-safe.
    for index in np.flatnonzero(np.diff(masks.table.indptr)).tolist():
        pair = load_masks(index)
        values[:, index] = [metric.measure_image(*pair) for metric in user_metrics]
    keys = [metric.description.key for metric in user_metrics]
    return replace(masks, measurements=masks.measurements | dict(zip(keys, values, strict=True)))


def _measure_surfaces(
    masks: MaskCounts,
    load_masks: MaskLoader,
    columns: dict[str, SurfaceColumn],
    spacings: FloatArray,
    schema: InputSchema,
) -> MaskCounts:
    """Return `masks` with each image's diagonal, and each of `columns` by image and class.

    The value is NaN for the background, and for a class in neither of the image's masks.
    """
    counts = count_by_unit_and_class(masks, schema.n_classes)
    entries_by_image = split_indices_by_group(counts.unit, len(masks))
    measurements = {key: np.full((len(masks), schema.n_classes), np.nan) for key in columns}

    def measure_image(index: int) -> float:
        """Fill row `index` of each of `measurements`, and return the image's diagonal."""
        truth, predicted = _encode_classes(load_masks(index), schema)
        validate_axis_count(spacings[index], truth.shape)
        diagonal = float(np.linalg.norm(spacings[index] * truth.shape))
        for class_index in counts.label[entries_by_image[index]].tolist():
            if class_index == schema.background_index:
                continue
            distances = compute_surface_distances(
                truth == class_index, predicted == class_index, spacings[index]
            )
            for key, column in columns.items():
                measurements[key][index, class_index] = column.measure_class(distances, diagonal)
        return diagonal

    diagonals = parallel_map(measure_image, range(len(masks)), int(counts.size.sum()))
    return replace(masks, measurements=measurements, diagonals=np.array(diagonals))


def _encode_classes(pair: MaskPair, schema: InputSchema) -> MaskPair:
    """Return both masks as class indices, with no class in either where y is ignored."""
    truth = _encode_mask(pair.truth, Y, schema)
    predicted = _encode_mask(pair.predicted, Y_PRED, schema)
    if schema.ignore_label is not None:
        predicted = np.where((truth < 0) | (truth >= schema.n_classes), truth, predicted)
    return MaskPair(truth, predicted)


def _encode_mask(mask: Array, argument: str, schema: InputSchema) -> Array:
    """Return the class index of each pixel, or a value outside their range for no class."""
    if mask.dtype.kind in "biu" and schema.labels == tuple(range(schema.n_classes)):
        return mask.view(np.uint8) if mask.dtype == bool else mask
    labels = read_labels(mask.ravel(), argument)
    return labels.recode(schema.class_index_by_label, schema.n_classes).reshape(mask.shape)
