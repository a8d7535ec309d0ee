"""The table and the distributions of the per-image metrics, and the worst images."""

from typing import NamedTuple

import numpy as np

from evalreport.aggregation.statistics import AggregatedData
from evalreport.aggregation.unit_counts import UnitClassCounts, count_by_unit_and_class
from evalreport.diagnostics.examples import get_counted_rows, get_row_names
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.images import PERCENTILES, ImageSummary, WorstImage
from evalreport.results.task_presentation import ImageTable
from evalreport.schema.batch import Batch, MaskCounts
from evalreport.schema.input_schema import InputSchema
from evalreport.tasks.segmentation.image_means import get_images
from evalreport.tasks.segmentation.image_metrics import (
    IMAGE_DICE,
    OVERLAP_COLUMNS,
    ImageColumn,
    compute_mean_iou,
    get_mask_counts,
)
from evalreport.utils.arrays import split_indices_by_group, sum_by_group
from evalreport.utils.types import Array, FloatArray

_MAX_WORST_IMAGES = 8
_HISTOGRAM_BINS = 20


class ImageScores(NamedTuple):
    """The mean IoU and the pixel accuracy of every image."""

    iou: FloatArray
    accuracy: FloatArray
    worst_indices: Array
    """The imperfect images with the lowest IoU, worst first."""


def compute_image_scores(batch: Batch, schema: InputSchema) -> ImageScores:
    """Score each image, and rank the worst by IoU, then accuracy, then name."""
    counts = count_by_unit_and_class(batch.outcomes, schema.n_classes)
    iou = compute_mean_iou(batch, counts)
    accuracy = counts.sum_by_unit(counts.tp) / counts.size
    imperfect = np.flatnonzero((iou < 1) & get_counted_rows(batch))
    names = get_row_names(batch)[imperfect].astype(str)
    order = np.lexsort((names, accuracy[imperfect], iou[imperfect]))
    return ImageScores(iou, accuracy, imperfect[order[:_MAX_WORST_IMAGES]])


def tabulate_images(images: Batch, schema: InputSchema) -> ImageTable:
    """Return every per-image metric. A user's metric repeats for each class of an image.

    An infinite value of a user's metric becomes NaN.
    """
    masks = images.outcomes
    assert isinstance(masks, MaskCounts)
    counts = count_by_unit_and_class(masks, schema.n_classes)
    values = {
        column.description.key: column.compute_image_values(masks, counts)
        for column in OVERLAP_COLUMNS
    }
    for key, measured in masks.measurements.items():
        if measured.ndim == 2:
            values[key] = measured[counts.unit, counts.label]
        else:
            values[key] = np.where(np.isinf(measured), np.nan, measured)[counts.unit]
    return ImageTable(get_row_names(images)[counts.unit], counts.label, values)


def summarize_images(
    aggregated: AggregatedData, metric_values: MetricValues, metric_set: MetricSet
) -> ImageSummary | None:
    """Return the distributions over the images with a positive weight, and the worst images.

    Return None if there are no predictions.
    """
    schema, images = aggregated.schema, get_images(aggregated.overall)
    if not schema.has_predictions:
        return None
    masks = get_mask_counts(aggregated.overall)
    counts = count_by_unit_and_class(masks, schema.n_classes)
    scores = compute_image_scores(images, schema)
    is_counted = get_counted_rows(images)
    is_counted_entry = is_counted[counts.unit]
    is_in_truth = is_counted_entry & (counts.tp + counts.fn > 0)
    class_percentiles = {}
    for key, column in metric_set.columns.items():
        if isinstance(column, ImageColumn):
            values = column.compute_image_values(masks, counts)
            class_percentiles[key] = _compute_class_percentiles(
                np.where(is_counted_entry, values, np.nan), counts.label, schema.n_classes
            )
    # A stream has no stable positions, so its images are named only if they have ids.
    has_names = aggregated.record is not None or images.ids is not None
    return ImageSummary(
        np.histogram(scores.iou[is_counted], _HISTOGRAM_BINS, (0, 1))[0].astype(np.float64),
        np.percentile(scores.iou[is_counted], PERCENTILES),
        _list_worst_images(scores, counts, get_row_names(images) if has_names else None, schema),
        sum_by_group(counts.label, is_in_truth, schema.n_classes),
        sum_by_group(counts.label, is_in_truth & (counts.tp == 0), schema.n_classes),
        class_percentiles,
        _sort_foreground_classes(metric_values.per_class[IMAGE_DICE.description.key], schema),
        masks.predicts_ignored_label,
    )


def _compute_class_percentiles(
    values: FloatArray, class_indices: Array, class_count: int
) -> FloatArray:
    """Return the `PERCENTILES` of each class's `values` that are not NaN, a class to a column."""
    percentiles = np.full((len(PERCENTILES), class_count), np.nan)
    for index, entries in enumerate(split_indices_by_group(class_indices, class_count)):
        if not np.isnan(values[entries]).all():
            percentiles[:, index] = np.nanpercentile(values[entries], PERCENTILES)
    return percentiles


def _sort_foreground_classes(dice: FloatArray, schema: InputSchema) -> tuple[int, ...]:
    """Return the classes that have a `dice`, ascending, without the background or negative one."""
    return tuple(
        index
        for index in np.argsort(dice, kind="stable").tolist()
        if not np.isnan(dice[index])
        and index != schema.background_index
        and schema.pos_label_index in (None, index)
    )


def _list_worst_images(
    scores: ImageScores, counts: UnitClassCounts, names: Array | None, schema: InputSchema
) -> tuple[WorstImage, ...]:
    """Return the images at `scores.worst_indices`, each with its most missed class.

    That is the background only if no other class has a false negative.
    """
    false_negatives = np.where(
        counts.label == schema.background_index, counts.fn.clip(max=0.5), counts.fn
    )
    worst_images = []
    for index in scores.worst_indices:
        in_image = counts.unit == index
        name = None if names is None else names[[index]].tolist()[0]
        most_missed_class = int(counts.label[in_image][false_negatives[in_image].argmax()])
        worst_images.append(
            WorstImage(
                name, float(scores.iou[index]), float(scores.accuracy[index]), most_missed_class
            )
        )
    return tuple(worst_images)
