"""Read a PNG file as a mask of its stored pixel values."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from evalreport.utils.errors import InputError
from evalreport.utils.types import Array

_GREYSCALE_COLOUR_TYPE = 0
_FORMAT_FIX = "Save masks in greyscale or with a palette, so that each pixel's value is its class."
Colour = tuple[int, ...]


@dataclass(frozen=True)
class Mask:
    """A PNG's class value for each pixel, and its palette if it has one."""

    classes: Array
    palette: list[Colour] | None = None


def read_png(path: Path) -> Mask:
    """Read a greyscale or palette PNG whose pixel values are classes.

    An 8-bit RGB or alpha image is accepted if it is grey and its alpha adds no classes.
    """
    try:
        with Image.open(path, formats=["PNG"]) as image:
            pixels, palette = np.asarray(image), image.getpalette() if image.mode == "P" else None
        with path.open("rb") as file:
            bit_depth, colour_type = file.read(26)[24:]  # Pillow does not expose these.
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as a PNG ({error}). Save it again.") from None
    if palette is not None:
        return Mask(pixels, list(map(tuple, np.reshape(palette, (-1, 3)).tolist())))
    if colour_type == _GREYSCALE_COLOUR_TYPE:
        if pixels.dtype == bool:
            return Mask((pixels != 0).astype(np.uint8))
        # Pillow rescales 2-bit and 4-bit values to [0, 255].
        return Mask(pixels // (255 // (2**bit_depth - 1)) if bit_depth < 8 else pixels)
    if bit_depth > 8:
        raise InputError(f"{path} has several channels of 16 bits. {_FORMAT_FIX}")
    grey, has_alpha = pixels[..., 0], pixels.shape[2] in (2, 4)
    if pixels.shape[2] > 2 and (pixels[..., :3] != pixels[..., :1]).any():
        raise InputError(f"{path} is a colour image. {_FORMAT_FIX}")
    if has_alpha:
        alpha_by_value = np.zeros(256, np.uint8)
        alpha_by_value[grey] = pixels[..., -1]
        if (alpha_by_value[grey] != pixels[..., -1]).any():
            raise InputError(f"{path} encodes classes in its alpha channel. {_FORMAT_FIX}")
    return Mask(grey)


class Palettes:
    """Detects palettes that an image editor renumbered, so that indices are not classes."""

    def __init__(self) -> None:
        """Start with no palette entries."""
        self._first_use_by_colour: dict[Colour, tuple[int, Path]] = {}

    def check(self, path: Path, mask: Mask, used_indices: Array) -> None:
        """Raise if a colour in `used_indices` has another index in an earlier mask."""
        if mask.palette is None:
            return
        for index in np.unique(used_indices).tolist():
            if (
                index < len(mask.palette)
                and (colour := mask.palette[index]) not in mask.palette[:index]
            ):
                first_index, first_path = self._first_use_by_colour.setdefault(
                    colour, (index, path)
                )
                if first_index != index:
                    raise InputError(
                        f"The palettes conflict: the colour {colour} is index {first_index} in "
                        f"{first_path} and {index} in {path}. Save all masks with one palette."
                    )
