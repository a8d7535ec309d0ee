"""Validation of the options `background_label` and `spacing`."""

from dataclasses import replace
from typing import Any

import numpy as np

from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.utils import formatting
from evalreport.utils.errors import LABELS, InputError, mark_argument
from evalreport.utils.types import FloatArray
from evalreport.validation.arrays import as_floats, check_length, unwrap_array_like
from evalreport.validation.labels import as_label

_SPACING = mark_argument("spacing")


def resolve_mask_options(schema: InputSchema, options: Options) -> InputSchema:
    """Validate `background_label` and `spacing`, and record them in `schema`.

    If the background is the default positive class and there are no scores, the other class becomes
    positive. With scores or an explicit `pos_label`, that raises `InputError`.
    """
    spacing = _parse_spacing(options.get("spacing"))
    mean_spacing = tuple(spacing.mean(axis=0).tolist()) if spacing.ndim == 2 else ()
    schema = replace(schema, spacing=_summarize_spacing(spacing), mean_spacing=mean_spacing)
    if options.get("background_label") is None:
        return schema
    label = as_label(options["background_label"], mark_argument("background_label"))
    argument = mark_argument("background_label", label)
    if label == schema.ignore_label:
        raise InputError(
            f"{argument} equals {mark_argument('ignore_label')}, which drops those pixels and so "
            f"hides every false positive on them. Remove {mark_argument('ignore_label')}."
        )
    index = schema.class_index_by_label.get(label)
    if index is None or schema.n_classes == 1:
        raise InputError(
            f"{argument} must be one of two or more labels; the labels are "
            f"{formatting.join_reprs(schema.labels)}. List every class in {LABELS}."
        )
    if index == schema.pos_label_index:
        if schema.score_format is not None or options.get("pos_label") is not None:
            raise InputError(
                f"{argument} is the positive class. Pass the foreground as "
                f"{mark_argument('pos_label')}."
            )
        schema = replace(schema, pos_label_index=1 - index)
    return replace(schema, background_index=index)


def read_image_spacings(options: Options, image_count: int) -> FloatArray:
    """Return each image's `spacing`, shape (image_count, n_axes) or (image_count, 1)."""
    spacing = _parse_spacing(options.get("spacing"))
    if spacing.ndim == 2:
        check_length(_SPACING, len(spacing), image_count, "image")
    return np.broadcast_to(spacing, (image_count, spacing.shape[-1]))


def validate_axis_count(spacing: FloatArray, shape: tuple[int, ...]) -> None:
    """Raise `InputError` unless `spacing` has one value, or one for each axis of `shape`."""
    if len(spacing) not in (1, len(shape)):
        raise InputError(
            f"{_SPACING} has {len(spacing)} values, but a mask has shape {shape}. Pass one value "
            "for each of its axes, or shape (n_images, n_axes) if the images differ."
        )


def _parse_spacing(value: Any) -> FloatArray:
    """Return `spacing` with shape (1,), (n_axes,) or (n_images, n_axes). The default is 1."""
    if value is None:
        return np.ones(1)
    is_scalar = isinstance(value, int | float | np.number)
    spacing = np.atleast_1d(as_floats([value] if is_scalar else unwrap_array_like(value), _SPACING))
    if spacing.ndim > 2 or not spacing.size or not (np.isfinite(spacing) & (spacing > 0)).all():
        raise InputError(
            f"{_SPACING} must hold positive, finite pixel sizes: one number, one for each axis, "
            "or shape (n_images, n_axes)."
        )
    return spacing.astype(np.float64)


def _summarize_spacing(spacing: FloatArray) -> tuple[float, ...] | None:
    """Return the value of `InputSchema.spacing` for the parsed `spacing`.

    That is () for per-image spacing, None if all values are 1, one value if all are equal, and
    otherwise one value for each axis.
    """
    if spacing.ndim == 2:
        return ()
    if (spacing == 1).all():
        return None
    return tuple((spacing if np.ptp(spacing) else spacing[:1]).tolist())
