"""Normalization of the array layouts of masks and pixel scores."""

from typing import Any

import numpy as np
import pandas as pd

from evalreport.utils.errors import (
    SCORES,
    Y_PRED,
    InputError,
    Y,
    mark_argument,
    mark_choice,
    mark_python_only,
)
from evalreport.utils.types import Array, Label
from evalreport.validation.arrays import as_array, as_floats, check_length, reject_multiple_outputs
from evalreport.validation.raw_rows import is_one_hot

# Tuned limits that distinguish a channel axis from a spatial axis.
_MAX_COLOR_CHANNELS = 4
_MIN_IMAGE_SIDE = 8
_MIN_ONE_HOT_FRACTION = 0.8
_MAX_REGION_CHANNELS = 32
_MIN_COLOR_INTENSITY = 64  # Volumes of three slices seldom have so many classes.


def read_masks(value: Any, argument: str, labels: list[Label] | None) -> list[Array]:
    """Return one array per image, with the class of each pixel.

    `labels` are the classes of the channels, if the masks are one-hot. `argument` names the input:
    `Y` rejects region channels, and `Y_PRED` rejects a first image with fractional values.
    """
    images = _split_images(value, argument)
    if argument == Y_PRED and images[0].dtype.kind == "f" and (images[0] % 1 > 0).any():
        raise InputError(
            f"{Y_PRED} holds fractions, which are not classes. If these are scores, pass them as "
            f"{mark_argument('scores', ...)}."
        )
    masks = [_remove_channel_axis(image, argument, labels) for image in images]
    if argument == Y:
        _validate_no_region_channels(masks, labels)
    return masks


def _validate_no_region_channels(masks: list[Array], labels: list[Label] | None) -> None:
    """Raise if binary masks have an axis with a channel for each region, and not a spatial one.

    Nothing is checked if a mask is 2-D, or if `labels` declares 3-D masks to be volumes.
    """
    if any(mask.ndim < 3 for mask in masks):
        return
    for axis in (0, -1):
        channel_count, *other_counts = {mask.shape[axis] for mask in masks}
        if labels is not None and masks[0].ndim == 3:
            # `labels` declares a volume, unless it could list the regions and a background.
            names_regions = len(labels) > 2 and len(labels) - channel_count in (0, 1)
            if not names_regions:
                continue
        if not other_counts and _has_region_channels([np.moveaxis(m, axis, 0) for m in masks]):
            selection = "y[:, k]" if axis == 0 else "y[..., k]"
            volume_fix = (
                f" If they are volumes, pass their two classes as {mark_argument('labels')}."
            )
            raise InputError(
                f"The masks of {Y} have shape {masks[0].shape}, with {channel_count} binary "
                "channels that do not give each pixel one class, as with nested regions. Evaluate "
                f"each channel in its own call{mark_python_only(f', as {selection}')}, or pass "
                f"the class of each pixel.{volume_fix if masks[0].ndim == 3 else ''}"
            )


def _has_region_channels(masks: list[Array]) -> bool:
    """Return whether the first axis of every mask holds binary channels.

    That is assumed if the axis is short, or if there are four axes. Otherwise the channels must be
    disjoint or strictly nested, which the slices of a volume are not. An axis longer than
    `_MAX_REGION_CHANNELS` never does.
    """
    channel_count, *sides = masks[0].shape
    if channel_count > _MAX_REGION_CHANNELS or masks[0].dtype.kind not in "biuf":
        return False
    foreground = max(mask.max() for mask in masks)
    if not foreground or not all(((mask == 0) | (mask == foreground)).all() for mask in masks):
        return False
    is_short = channel_count <= _MAX_COLOR_CHANNELS and min(sides[-2:]) >= _MIN_IMAGE_SIDE
    if is_short or (len(sides) > 2 and channel_count <= min(sides)):
        return True
    regions = np.concatenate([mask.reshape(channel_count, -1) != 0 for mask in masks], axis=1)
    areas = regions.sum(axis=1)
    if areas.min() < _MIN_IMAGE_SIDE:
        return False
    regions = regions if areas[0] > areas[-1] else regions[::-1]
    is_nested = np.diff(areas).all() and (regions[1:] <= regions[:-1]).all()
    return bool(is_nested or regions.sum(axis=0).max() == 1)


def _split_images(value: Any, argument: str) -> list[Array]:
    """Split a stacked array, a sequence of images or a single image into a list of images."""
    convert = as_floats if argument == SCORES else as_array
    if isinstance(value, np.ndarray | pd.Series) and value.dtype == object and value.ndim == 1:
        value = list(value)
    if isinstance(value, list | tuple) and value and convert(value[0], argument).ndim >= 2:
        images = [convert(item, argument) for item in value]
    else:
        stack = convert(value, argument)
        is_single_image = stack.ndim == 2 or (stack.ndim == 3 and _has_trailing_channels(stack))
        images = [stack] if is_single_image else list(stack)
    if not images or any(image.ndim < 2 or not image.size for image in images):
        raise InputError(
            f"With {mark_choice('task', 'segmentation')}, {argument} must hold images of at least "
            "2 dimensions. Pass masks as (N, H, W) or as a list, and scores as (N, C, H, W)."
        )
    return images


def _has_trailing_channels(image: Array) -> bool:
    """Return whether the shape of `image` looks like (height, width, color channels)."""
    return bool(
        image.shape[-1] <= _MAX_COLOR_CHANNELS and min(image.shape[-3:-1]) >= _MIN_IMAGE_SIDE
    )


def _remove_channel_axis(image: Array, argument: str, labels: list[Label] | None) -> Array:
    """Return the class of each pixel. A 3-D `image` without a channel axis is a volume.

    An axis of length 1 is squeezed, one-hot channels are decoded, and grayscale stored as RGB gives
    one channel. Any other channels raise `InputError`.
    """
    if image.ndim == 2:
        return image
    for axis in (0, -1):
        if image.shape[axis] == 1:
            return image.squeeze(axis)
    for axis in (0, -1):
        if is_one_hot(image, axis):
            channel: Array = image.argmax(axis=axis)
            has_channel_labels = labels is not None and len(labels) == image.shape[axis]
            return np.array(labels)[channel] if has_channel_labels else channel
    if _has_trailing_channels(image):
        return _extract_grayscale(np.moveaxis(image, -1, 0), argument)
    if image.ndim == 3 and image.dtype.kind in "biuf":
        is_color_image = len(image) == 3 and labels is None and _has_color_intensities(image)
        may_be_layers = labels is None or len(labels) in (len(image), image.shape[-1])
        if is_color_image or (may_be_layers and _is_nearly_one_hot(image)):
            # With two channels, the `labels` of a binary volume would be read as the channels'.
            is_ambiguous = labels is None and 2 not in (len(image), image.shape[-1])
            return _extract_grayscale(image, argument, may_be_volume=is_ambiguous)
    return image


def _has_color_intensities(channels: Array) -> bool:
    """Return whether there are nonzero values, and all are at least `_MIN_COLOR_INTENSITY`."""
    values = np.unique(channels)
    return bool((values[values > 0] >= _MIN_COLOR_INTENSITY).all() and values[-1] > 0)


def _is_nearly_one_hot(image: Array) -> bool:
    """Return whether most pixels are one-hot, as with unlabeled pixels or thresholded channels.

    The values must range from 0 to 1, and the channels must be on the first or last axis.
    """
    if image.max() != 1 or image.min() != 0:
        return False
    sums = (image.sum(axis=axis) for axis in (0, -1) if image.shape[axis] > 1)
    return any(np.mean(channel_sum == 1) > _MIN_ONE_HOT_FRACTION for channel_sum in sums)


def _extract_grayscale(channels: Array, argument: str, *, may_be_volume: bool = True) -> Array:
    """Return one channel of a grayscale image stored as RGB or RGBA, and raise for any other.

    If `may_be_volume`, the error message also explains how to pass volumes.
    """
    colors, alpha = channels[:3], channels[3:]
    if len(colors) == 3 and (colors == colors[0]).all() and len(np.unique(alpha)) <= 1:
        grayscale: Array = colors[0]
        return grayscale
    volume_fix = (
        " If they are volumes, pass them as (N, D, H, W), with their classes listed in "
        f"{mark_argument('labels')}."
    )
    raise InputError(
        f"The masks of {argument} have channels, as colour images or a layer for each class do, "
        "and these do not give each pixel one class. Pass the class of each pixel, as (N, H, W)."
        f"{volume_fix if may_be_volume else ''}"
    )


def validate_image_shapes(argument: str, shapes: list[tuple[int, ...]], truth: list[Array]) -> None:
    """Raise unless `shapes`, the image shapes of `argument`, equal those of the masks `truth`."""
    check_length(argument, len(shapes), len(truth), "image")
    for index, (shape, mask) in enumerate(zip(shapes, truth, strict=True)):
        if shape != mask.shape:
            fix = "Resize the predictions to the true masks."
            if len(shape) != mask.ndim:
                fix = (
                    "Give each pixel one class, and pass a channel for each class as "
                    f"{mark_argument('scores', ...)}."
                )
            raise InputError(
                f"Image {index} has shape {mask.shape} in {Y} but {shape} in {argument}. {fix}"
            )


def read_pixel_scores(scores: Any, truth: list[Array]) -> Array:
    """Return the scores of all pixels of the masks `truth`, shape (n_pixels, n_classes)."""
    if not isinstance(scores, list):
        reject_multiple_outputs(scores, len(truth), SCORES)
    images = _split_images(scores, SCORES)
    if len(truth) == 1 and images[0].ndim == truth[0].ndim and len(images) > 1:
        images = [np.stack(images)]  # The first axis held the channels of a single image.
    check_length(SCORES, len(images), len(truth), "image")
    images = [_move_channels_first(image, mask) for image, mask in zip(images, truth, strict=True)]
    validate_image_shapes(SCORES, [image.shape[1:] for image in images], truth)
    if len({len(image) for image in images}) > 1:
        raise InputError(
            f"The images in {SCORES} differ in their number of classes. Pass (C, H, W) for each."
        )
    return np.concatenate([image.reshape(len(image), -1) for image in images], axis=1).T


def _move_channels_first(scores: Array, mask: Array) -> Array:
    """Return the scores of one image with shape (n_channels, *mask.shape)."""
    if scores.ndim == mask.ndim:
        return scores[None]
    has_channels_last = scores.shape[:-1] == mask.shape != scores.shape[1:]
    return np.moveaxis(scores, -1, 0) if has_channels_last else scores
