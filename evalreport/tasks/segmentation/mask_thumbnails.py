"""Downsampling of selected masks for display."""

from typing import Any

import numpy as np

from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.tasks.segmentation.mask_shapes import read_masks, read_pixel_scores
from evalreport.utils.errors import Y_PRED, Y
from evalreport.utils.types import Array
from evalreport.validation.arrays import unwrap_array_like
from evalreport.validation.classes import parse_explicit_labels
from evalreport.validation.labels import read_labels
from evalreport.validation.raw_rows import RawRows
from evalreport.validation.row_encoding import encode_rows

MAX_THUMBNAIL_SIDE = 160
"""The maximum height and width of a thumbnail, in pixels."""
IGNORED_PIXEL = -1
"""The class index of a pixel whose true label is `ignore_label`."""


def read_downsampled_masks(
    y: Any, y_pred: Any, scores: Any, positions: list[int], options: Options, schema: InputSchema
) -> list[tuple[Array, Array]]:
    """Return the 2-D true and predicted class indices of the images at `positions`.

    If `y_pred` is None, the predictions come from `scores`. An ignored pixel is `IGNORED_PIXEL` in
    both masks.
    """
    explicit_labels = parse_explicit_labels(options, [0])
    labels = explicit_labels.labels if explicit_labels else None
    truth = read_masks(unwrap_array_like(y), Y, labels)
    predicted = None if y_pred is None else read_masks(unwrap_array_like(y_pred), Y_PRED, labels)
    thumbnails = []
    for index in positions:
        pixel_grid = _sample_pixel_grid(
            truth[index], None if predicted is None else predicted[index]
        )
        pixels = pixel_grid.ravel()
        true_labels = read_labels(truth[index].ravel()[pixels], Y)
        if predicted is None:
            image_scores = (
                unwrap_array_like(scores) if len(truth) == 1 else [unwrap_array_like(scores[index])]
            )
            pixel_scores = read_pixel_scores(image_scores, [truth[index]])
            rows = RawRows(true_labels, None, pixel_scores[pixels])
        else:
            rows = RawRows(true_labels, read_labels(predicted[index].ravel()[pixels], Y_PRED))
        rows, labeled_indices = rows.drop_ignored(options)
        class_indices = np.full((2, len(pixels)), IGNORED_PIXEL)
        if len(rows.truth):
            pairs = encode_rows(rows, schema).class_pairs
            labeled_pixels = slice(None) if labeled_indices is None else labeled_indices
            class_indices[:, labeled_pixels] = pairs.truth, pairs.predicted
        true_mask, predicted_mask = class_indices.reshape(2, *pixel_grid.shape)
        thumbnails.append((true_mask, predicted_mask))
    return thumbnails


def _sample_pixel_grid(truth: Array, predicted: Array | None) -> Array:
    """Return the flat indices of a regular 2-D grid over an image, or over a slice of a volume.

    That slice has the most pixels that differ from `predicted` or, without it, from the first
    pixel, which is usually background.
    """
    pixel_grid = np.atleast_2d(np.arange(truth.size).reshape(truth.shape))
    if truth.ndim > 2:
        differs = truth != (truth.flat[0] if predicted is None else predicted)
        slice_counts = differs.reshape(-1, *truth.shape[-2:]).sum(axis=(1, 2))
        pixel_grid = pixel_grid.reshape(-1, *truth.shape[-2:])[slice_counts.argmax()]
    stride = -(-max(pixel_grid.shape) // MAX_THUMBNAIL_SIDE)
    return pixel_grid[::stride, ::stride]
