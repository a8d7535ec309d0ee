"""Read individual rows of the `examples` option, without accessing any other row."""

import base64
import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from evalreport.utils import formatting
from evalreport.utils.errors import InputError, mark_argument
from evalreport.utils.types import Array
from evalreport.validation.arrays import check_length, unwrap_array_like

THUMBNAIL_SIZE = 96
_MAX_TEXT_LENGTH = 400
_MAX_FIELD_COUNT = 12
_MAX_FIELD_LENGTH = 120
_MAX_FIELD_NAME_LENGTH = 40
# Of a longer vector, only the nonzero entries are shown.
_MAX_DENSE_VECTOR_LENGTH = 50
# Tuned: an 8-bit image with no larger value, such as one with 4 or 6 bits in use, looks black.
_MAX_LOW_RANGE_VALUE = 63
_IMAGE_PATH_PATTERN = re.compile(r"[^\n]{0,250}\.(png|jpe?g|gif|bmp|tiff?|webp|ppm|pgm)", re.I)


@dataclass(frozen=True)
class EncodedImage:
    """An image file in base64."""

    image_format: str
    """The file format, "png" or "jpeg"."""
    base64: str


@dataclass(frozen=True)
class ExampleContent:
    """The displayable content of one example: text, a thumbnail or named fields."""

    text: str | None = None
    thumbnail: EncodedImage | None = None
    fields: tuple[tuple[str, str], ...] = ()
    problem: str | None = None
    """The error message, if the example could not be read."""

    @property
    def size(self) -> int:
        """Return the approximate size in the HTML page, in bytes."""
        texts = [
            self.text or "",
            self.thumbnail.base64 if self.thumbnail else "",
            *map("".join, self.fields),
        ]
        return 200 + sum(len(text.encode()) + 20 for text in texts)


def check_examples(source: Any, row_count: int, unit: str) -> None:
    """Raise unless `source` is a callable or is indexable with `row_count` entries.

    Strings and mappings are rejected. The length is checked only if `source` has one.
    """
    is_indexed = hasattr(source, "__getitem__") and not isinstance(source, str | bytes | Mapping)
    if is_indexed or hasattr(source, "tocsr"):
        if hasattr(source, "shape") or hasattr(source, "__len__"):
            length = source.shape[0] if hasattr(source, "shape") else len(source)
            check_length(mark_argument("examples"), length, row_count, unit)
    elif not callable(source):
        raise InputError(
            f"{mark_argument('examples')} is of type {type(source).__name__}. Pass a list, an "
            "array, a frame or a data set with an entry for each row, or a function of the "
            "position."
        )


def read_example(
    source: Any, row_index: int, thumbnail_size: int = THUMBNAIL_SIZE
) -> ExampleContent:
    """Return the content of one row of `source`, or a placeholder if reading it fails."""
    try:
        return _convert_item(get_item(source, row_index), thumbnail_size)
    except (
        Exception
    ) as error:  # Report only the type: the message may contain a credential or path.
        return ExampleContent(problem=f"It could not be read ({type(error).__name__}).")


def get_item(source: Any, row_index: int) -> Any:
    """Return the item at `row_index` of a frame, sequence, sparse matrix or callable."""
    if isinstance(source, pd.DataFrame):
        return source.iloc[[row_index]].to_dict("records")[0]
    if isinstance(source, pd.Series):
        return source.iloc[row_index]
    if type(source).__module__.startswith(("polars", "pyarrow")):
        return get_item(unwrap_array_like(source.slice(row_index, 1)), 0)
    if hasattr(source, "tocsr"):  # Not every sparse format can give a row.
        return source.tocsr()[[row_index]]
    return source[row_index] if hasattr(source, "__getitem__") else source(row_index)


def _select_input(item: tuple[Any, ...]) -> Any:
    """Return the model input of a dataset's (input, target, ...) tuple, or else `item` itself.

    A tuple of texts, or of three or more scalars, has no element that is known to be the target.
    """
    first = item[0]
    if isinstance(first, str) and not _is_image_path(first):
        return first if len(item) == 2 and not isinstance(item[1], str) else item
    is_input = (
        isinstance(first, str | bytes | os.PathLike | Image.Image | Mapping | list | tuple)
        or np.ndim(unwrap_array_like(first)) > 0
    )
    return first if is_input else item


def _is_image_path(item: Any) -> bool:
    """Return whether `item` is a path object, or a string that names an existing image file."""
    if isinstance(item, str):
        return bool(_IMAGE_PATH_PATTERN.fullmatch(item)) and Path(item).is_file()
    return isinstance(item, os.PathLike)


def _convert_item(item: Any, thumbnail_size: int) -> ExampleContent:
    """Convert an item to a thumbnail, named fields or text, depending on its type."""
    if isinstance(item, tuple) and item and (model_input := _select_input(item)) is not item:
        return _convert_item(model_input, thumbnail_size)
    item = unwrap_array_like(item.toarray().ravel() if hasattr(item, "toarray") else item)
    if isinstance(item, tuple) and hasattr(item, "_asdict"):
        item = item._asdict()
    if _is_text_sequence(item):
        return ExampleContent(text=_join_texts(list(item)))
    if isinstance(item, list | tuple):
        has_text = any(isinstance(element, str) for element in item)
        item = dict(enumerate(item)) if has_text else np.asarray(item)
    if _is_image_path(item):
        with Image.open(os.fspath(item)) as image:
            image.draft("RGB", (2 * thumbnail_size, 2 * thumbnail_size))
            return ExampleContent(thumbnail=encode_thumbnail(image, thumbnail_size))
    if isinstance(item, bytes):
        item = Image.open(io.BytesIO(item))
    if isinstance(item, np.ndarray) and item.ndim > 1:
        item = _convert_to_image(item)
    if isinstance(item, Image.Image):
        return ExampleContent(thumbnail=encode_thumbnail(item, thumbnail_size))
    if isinstance(item, np.ndarray) and item.ndim == 1:
        indices = np.flatnonzero(
            item != 0 if len(item) > _MAX_DENSE_VECTOR_LENGTH else np.ones(len(item))
        )
        return _convert_fields({str(index): item[index] for index in indices}, thumbnail_size)
    if isinstance(item, Mapping | pd.Series) and len(item) == 1:
        return _convert_item(next(iter(dict(item).values())), thumbnail_size)
    if isinstance(item, Mapping | pd.Series):
        return _convert_fields(dict(item), thumbnail_size)
    return ExampleContent(text=_truncate_text(_format_value(item), _MAX_TEXT_LENGTH))


def _is_text_sequence(item: Any) -> bool:
    """Return whether `item` is a list, tuple or vector of strings."""
    is_sequence = isinstance(item, list | tuple) or (
        isinstance(item, np.ndarray) and item.ndim == 1
    )
    return is_sequence and all(isinstance(element, str) for element in item)


def _join_texts(texts: list[str]) -> str:
    """Join a pair of texts, or several sentences, with line breaks, and tokens with spaces.

    Any number of single words other than two counts as tokens. The result is truncated.
    """
    if len(texts) != 2 and all(len(text.split()) <= 1 for text in texts):
        return _truncate_text(" ".join(texts), _MAX_TEXT_LENGTH)
    lines = texts[:_MAX_FIELD_COUNT]
    max_length = 2 * _MAX_TEXT_LENGTH // len(lines)
    suffix = "\n…" if len(lines) < len(texts) else ""
    return "\n".join(_truncate_text(line, max_length) for line in lines) + suffix


def _is_image(value: Any) -> bool:
    """Return whether `value` is a PIL image, or a numeric array of 2 or 3 squeezed axes."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf" and value.squeeze().ndim in (2, 3)
    return isinstance(value, Image.Image)


def _convert_fields(fields: dict[Any, Any], thumbnail_size: int) -> ExampleContent:
    """Return the first image in `fields` as a thumbnail, and the leading other fields as text."""
    values = {name: unwrap_array_like(value) for name, value in fields.items()}
    image_name = next((name for name, value in values.items() if _is_image(value)), None)
    thumbnail = None
    if image_name is not None:
        thumbnail = _convert_item(values.pop(image_name), thumbnail_size).thumbnail
    max_length = _MAX_TEXT_LENGTH if len(values) <= 3 else _MAX_FIELD_LENGTH
    text_fields = [
        (
            _truncate_text(str(name), _MAX_FIELD_NAME_LENGTH),
            _truncate_text(_format_value(value), max_length),
        )
        for name, value in list(values.items())[:_MAX_FIELD_COUNT]
    ]
    if len(values) > _MAX_FIELD_COUNT:
        text_fields.append(("…", f"{len(values) - _MAX_FIELD_COUNT:,} more"))
    return ExampleContent(thumbnail=thumbnail, fields=tuple(text_fields))


def _format_value(value: Any) -> str:
    """Format a scalar, or summarize a container, without the `repr` of an array or image.

    A float has six significant digits, or all of its integer digits if it has more.
    """
    value = unwrap_array_like(value)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.ravel()[0]
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e5 <= abs(float(value)) < 1e15 else f"{value:.6g}"
    if isinstance(value, Image.Image):
        return f"image, {value.width} × {value.height}"
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {_format_value(element)}" for name, element in value.items())
    if _is_text_sequence(value):
        return " ".join(value)
    if isinstance(value, np.ndarray | list | tuple):
        shape = value.shape if isinstance(value, np.ndarray) else (len(value),)
        if len(shape) == 1 and shape[0] <= _MAX_FIELD_COUNT:
            return ", ".join(map(_format_value, value))
        return " × ".join(map(str, shape)) + " values"
    return str(value)


def _truncate_text(text: str, max_length: int) -> str:
    """Collapse whitespace, escape control characters, and truncate to `max_length`."""
    collapsed = " ".join(text[: 2 * max_length].split())
    ellipsis = "…" if len(text) > max_length else ""
    return formatting.escape_control_characters(collapsed)[:max_length] + ellipsis


def _convert_to_image(array: Array) -> Image.Image:
    """Convert a channels-first or channels-last array, min-max scaled unless it is uint8."""
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    if array.ndim == 3 and array.shape[-1] not in (1, 3, 4):
        array = np.moveaxis(array, 0, -1)
    if array.ndim == 3 and array.shape[-1] not in (3, 4):
        array = array[..., 0]
    if array.dtype != np.uint8:
        values = array.astype(np.float32)
        values[~np.isfinite(values)] = values[np.isfinite(values)].min()
        array = ((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)
    return Image.fromarray(array)


def encode_thumbnail(image: Image.Image, thumbnail_size: int) -> EncodedImage:
    """Encode a downscaled copy of `image`, rebuilt from its pixels to remove all metadata.

    Values of at most `_MAX_LOW_RANGE_VALUE` are scaled up, so that the largest is 255.
    """
    image = ImageOps.exif_transpose(image) or image
    if image.mode.startswith(("I", "F")):
        image = _convert_to_image(np.asarray(image))
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if image.mode in ("L", "1") else "RGB")
    pixels = np.asarray(image)
    if pixels.min() < pixels.max() <= _MAX_LOW_RANGE_VALUE:
        image = Image.fromarray((pixels * (255 / pixels.max())).round().astype(np.uint8))
    image.thumbnail((thumbnail_size, thumbnail_size))
    return encode_image(
        Image.fromarray(np.asarray(image)), "png" if max(image.size) <= 32 else "jpeg"
    )


def encode_image(image: Image.Image, image_format: str) -> EncodedImage:
    """Encode `image` as a base64 file in `image_format`, "png" or "jpeg"."""
    buffer = io.BytesIO()
    image.save(buffer, image_format, quality=75)
    return EncodedImage(image_format, base64.b64encode(buffer.getvalue()).decode())
