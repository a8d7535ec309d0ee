"""The true, predicted and error masks of the worst images."""

import colorsys
import zlib

import numpy as np
from PIL import Image

from evalreport.diagnostics.examples import ExampleSource, get_input_positions, get_row_names
from evalreport.results.examples import Examples, MaskExample
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.tasks.segmentation.images import compute_image_scores
from evalreport.tasks.segmentation.mask_thumbnails import (
    IGNORED_PIXEL,
    MAX_THUMBNAIL_SIDE,
    read_downsampled_masks,
)
from evalreport.utils.types import Array
from evalreport.validation.examples import encode_image, read_example

_MAX_MASK_EXAMPLES = 6
_ERROR_PALETTE = np.array([(227, 231, 235), (176, 58, 0), (255, 255, 255)], dtype=np.uint8)
"""The RGB colors of correct, wrong and ignored pixels."""
_BACKGROUND_COLOR = (110, 116, 124)
_GOLDEN_ANGLE_TURNS = 0.381966
_FIRST_HUE = 0.58
_LIGHTNESSES = (0.42, 0.62, 0.8)
_SATURATION = 0.6


def collect_mask_examples(source: ExampleSource, record: Batch, schema: InputSchema) -> Examples:
    """Read the images with the lowest IoU from `source`, and encode their masks as PNG.

    At most `_MAX_MASK_EXAMPLES` are read, and none with an IoU of 1 or a weight of 0.
    """
    scores = compute_image_scores(record, schema)
    image_indices = scores.worst_indices[:_MAX_MASK_EXAMPLES]
    positions = get_input_positions(record)[image_indices].tolist()
    names = get_row_names(record)[image_indices].tolist()
    mask_pairs = read_downsampled_masks(*source.outputs, positions, source.options, schema)
    mask_values = {int(value) for pair in mask_pairs for mask in pair for value in np.unique(mask)}
    class_indices = sorted(value for value in mask_values if 0 <= value < schema.n_classes)
    palette = _build_palette(schema, has_explicit_labels=source.options.get("labels") is not None)
    examples = []
    for name, position, iou, (truth, predicted) in zip(
        names, positions, scores.iou[image_indices], mask_pairs, strict=True
    ):
        errors = _ERROR_PALETTE[np.where(truth == IGNORED_PIXEL, 2, truth != predicted)]
        encoded_masks = (
            encode_image(Image.fromarray(rgb).quantize(), "png")
            for rgb in (palette[truth], palette[predicted], errors)
        )
        content = read_example(source.rows, position, MAX_THUMBNAIL_SIDE)
        examples.append(MaskExample(name, float(iou), content, *encoded_masks))
    return Examples(
        masks=tuple(examples),
        class_colors=tuple((index, "#" + bytes(palette[index]).hex()) for index in class_indices),
        masks_have_ignored_pixels=IGNORED_PIXEL in mask_values,
        masks_have_unpredicted_pixels=schema.n_classes in mask_values,
    )


def _build_palette(schema: InputSchema, *, has_explicit_labels: bool) -> Array:
    """Return RGB colors of shape (n_classes + 2, 3), with hues a golden angle apart.

    A color follows from the class's integer label, or else its index in explicit labels, or else
    a hash of its label, so it does not change when another class is absent. The background is gray.
    The last two rows are for pixels with no prediction (black) and ignored pixels (white).
    """
    palette = np.zeros((schema.n_classes + 2, 3), dtype=np.uint8)
    palette[IGNORED_PIXEL] = 255
    for class_index, label in enumerate(schema.labels):
        color_index = class_index if has_explicit_labels else zlib.crc32(ascii(label).encode())
        if isinstance(label, int):
            color_index = label
        hue = (_FIRST_HUE + color_index * _GOLDEN_ANGLE_TURNS) % 1
        lightness = _LIGHTNESSES[color_index % len(_LIGHTNESSES)]
        palette[class_index] = np.multiply(colorsys.hls_to_rgb(hue, lightness, _SATURATION), 255)
    if schema.background_index is not None:
        palette[schema.background_index] = _BACKGROUND_COLOR
    return palette
