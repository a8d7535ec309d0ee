"""Encoding of segmentation masks as the confusion counts of each image."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from evalreport.schema.batch import Batch, ClassPairs, MaskCounts, Pixels, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.schema.task import Task
from evalreport.tasks.segmentation.mask_options import resolve_mask_options
from evalreport.tasks.segmentation.mask_shapes import (
    read_masks,
    read_pixel_scores,
    validate_image_shapes,
)
from evalreport.tasks.segmentation.measurement import MaskLoader, MaskPair, add_measurements
from evalreport.tasks.segmentation.pixel_counts import ConfusionCells, count_confusion_cells
from evalreport.utils.errors import Y_PRED, Y
from evalreport.utils.parallel import parallel_map
from evalreport.utils.types import Array
from evalreport.validation.classes import get_ignored_labels, parse_explicit_labels
from evalreport.validation.encoder import EncodedRows, ModelOutputs
from evalreport.validation.labels import read_labels
from evalreport.validation.raw_rows import RawRows, drop_ignored_rows
from evalreport.validation.row_encoding import encode_rows
from evalreport.validation.schema_inference import infer_schema


def encode_masks(
    outputs: ModelOutputs,
    options: Options,
    schema: InputSchema | None,
    task: Task,
    *,
    streamed: bool,
) -> EncodedRows:
    """Encode masks as `MaskCounts`, dropping images that have no labeled pixel.

    If `schema` is None, it is inferred. `streamed` is whether `outputs` is one batch of a stream.
    """
    y, y_pred, scores = outputs
    explicit_labels = parse_explicit_labels(options, [0])
    labels = explicit_labels.labels if explicit_labels else None
    truth = read_masks(y, Y, labels)
    predicted = None if y_pred is None else read_masks(y_pred, Y_PRED, labels)
    if predicted is not None:
        validate_image_shapes(Y_PRED, [mask.shape for mask in predicted], truth)
    if scores is None:
        assert predicted is not None
        pixel_count = sum(mask.size for mask in truth)
        cells = parallel_map(
            lambda pair: count_confusion_cells(*pair),
            list(zip(truth, predicted, strict=True)),
            pixel_count,
        )
        return encode_confusion_cells(
            cells,
            lambda index: MaskPair(truth[index], predicted[index]),
            options,
            schema,
            task,
            streamed=streamed,
        )

    all_pixels = RawRows(
        read_labels(_flatten_images(truth), Y),
        None if predicted is None else read_labels(_flatten_images(predicted), Y_PRED),
        read_pixel_scores(scores, truth),
    )
    labeled_pixels, labeled_indices, ignored_count = drop_ignored_rows(all_pixels, options, "pixel")
    has_schema = schema is not None
    schema = schema or _infer_mask_schema(labeled_pixels, options, task, streamed=streamed)
    pixel_batch = encode_rows(labeled_pixels, schema, validate_scores=has_schema)
    image_ends = input_ends = np.cumsum([mask.size for mask in truth])
    if labeled_indices is not None:
        image_ends = np.searchsorted(labeled_indices, input_ends)

    def load_masks(index: int) -> MaskPair:
        """Return one image's masks. Predictions from scores skip the ignored pixels."""
        if predicted is not None:
            return MaskPair(truth[index], predicted[index])
        mask = truth[index]
        rows = slice(image_ends[index - 1] if index else 0, image_ends[index])
        extra_labels = [] if schema.ignore_label is None else [schema.ignore_label]
        class_labels = np.array([*schema.labels, *extra_labels])
        class_indices = np.full(mask.size, len(class_labels) - 1)
        pixels: Array | slice = slice(None)
        if labeled_indices is not None:
            pixels = labeled_indices[rows] - (input_ends[index] - mask.size)
        class_indices[pixels] = pixel_batch.class_pairs.predicted[rows]
        return MaskPair(mask, class_labels[class_indices].reshape(mask.shape))

    cells = []
    for start, stop in pairwise([0, *image_ends]):
        image = pixel_batch.class_pairs.select_rows(slice(start, stop))
        cells.append(count_confusion_cells(image.truth, image.predicted))
    scored_pixels = None
    if pixel_batch.scores is not None:
        scored_pixels = Pixels(pixel_batch, np.diff(image_ends, prepend=0))
    image_indices, all_cells = _concatenate_cells(cells)
    pairs = ClassPairs(all_cells.truth, all_cells.predicted)
    mask_counts = _build_mask_counts(image_indices, pairs, all_cells.counts, len(truth), schema)
    mask_counts = _complete_mask_counts(mask_counts, all_pixels, load_masks, options, schema)
    batch = Batch(mask_counts, pixels=scored_pixels, ignored_count=ignored_count)
    return EncodedRows(
        schema, _drop_unlabeled_images(batch, image_indices), len(truth), labeled_pixels
    )


def encode_confusion_cells(
    cells: list[ConfusionCells],
    load_masks: MaskLoader,
    options: Options,
    schema: InputSchema | None,
    task: Task,
    *,
    streamed: bool,
) -> EncodedRows:
    """Encode the confusion cells of each image, whose values are raw labels, as `MaskCounts`.

    `load_masks` is called only if a named metric needs more than the counts.
    """
    image_indices, (truth, predicted, counts) = _concatenate_cells(cells)
    all_pixels = RawRows(read_labels(truth, Y), read_labels(predicted, Y_PRED), repeats=counts)
    labeled_pixels, labeled_indices, ignored_count = drop_ignored_rows(all_pixels, options, "pixel")
    schema = schema or _infer_mask_schema(labeled_pixels, options, task, streamed=streamed)
    pairs = encode_rows(labeled_pixels, schema).class_pairs
    assert labeled_pixels.repeats is not None
    image_indices = image_indices if labeled_indices is None else image_indices[labeled_indices]
    mask_counts = _build_mask_counts(
        image_indices, pairs, labeled_pixels.repeats, len(cells), schema
    )
    mask_counts = _complete_mask_counts(mask_counts, all_pixels, load_masks, options, schema)
    batch = _drop_unlabeled_images(Batch(mask_counts, ignored_count=ignored_count), image_indices)
    return EncodedRows(schema, batch, len(cells), labeled_pixels)


def _infer_mask_schema(
    pixels: RawRows, options: Options, task: Task, *, streamed: bool
) -> InputSchema:
    """Infer the schema of the labeled `pixels`, with the options that only masks have."""
    return resolve_mask_options(infer_schema(pixels, options, task, streamed=streamed), options)


def _complete_mask_counts(
    masks: MaskCounts,
    all_pixels: RawRows,
    load_masks: MaskLoader,
    options: Options,
    schema: InputSchema,
) -> MaskCounts:
    """Return `masks` with `background_index`, `predicts_ignored_label` and any measurements."""
    return replace(
        add_measurements(masks, load_masks, options, schema),
        background_index=schema.background_index,
        predicts_ignored_label=_predicts_ignored_label(all_pixels, options, schema),
    )


def _predicts_ignored_label(all_pixels: RawRows, options: Options, schema: InputSchema) -> bool:
    """Return whether `ignore_label` is a predicted label, or has the top score of some pixel.

    The scores are checked only if `all_pixels` has no predicted labels.
    """
    if all_pixels.predicted is not None:
        return not get_ignored_labels(options).isdisjoint(all_pixels.predicted.values)
    columns = schema.score_format.columns if schema.score_format else ()
    if all_pixels.scores is None or schema.n_classes not in columns:
        return False
    ignored_scores = all_pixels.scores[:, columns.index(schema.n_classes)]
    return bool((ignored_scores >= all_pixels.scores.max(axis=1)).any())


def _concatenate_cells(cells: list[ConfusionCells]) -> tuple[Array, ConfusionCells]:
    """Return the image index of each cell, and the cells of all images in order."""
    image_indices = np.repeat(np.arange(len(cells)), [len(counts) for _, _, counts in cells])
    truth, predicted, counts = map(np.concatenate, zip(*cells, strict=True))
    return image_indices, ConfusionCells(truth, predicted, counts)


def _build_mask_counts(
    image_indices: Array, pairs: ClassPairs, counts: Array, image_count: int, schema: InputSchema
) -> MaskCounts:
    """Return the sparse matrix of images × confusion cells that holds `counts`."""
    cells = pairs.truth.astype(np.int64) * (schema.n_classes + 1) + pairs.predicted
    shape = image_count, schema.n_classes * (schema.n_classes + 1)
    return MaskCounts(sparse.csr_array((counts, (image_indices, cells)), shape=shape))


def _drop_unlabeled_images(batch: Batch, image_indices: Array) -> Batch:
    """Return the images of `batch` that occur in `image_indices`."""
    labeled_indices = np.unique(image_indices)
    return (
        batch
        if len(labeled_indices) == len(batch)
        else replace(take_rows(batch, labeled_indices), input_indices=labeled_indices)
    )


def _flatten_images(images: list[Array]) -> Array:
    """Return the pixels of all `images` as one 1-D array."""
    return np.concatenate([image.ravel() for image in images])
