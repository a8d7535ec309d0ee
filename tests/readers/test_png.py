import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from evalreport import evaluate
from tests.data_generators import generate_masks
from tests.support import assert_same_metrics

(TRUTH,), (PREDICTED,) = generate_masks(1, 4, np.random.default_rng(0))


def encode_png(rows, bits, colour_type):
    """Encode a 24 × 24 PNG file directly, since Pillow cannot write these bit depths."""

    def encode_chunk(chunk_type, data):
        return (
            struct.pack(">I", len(data))
            + chunk_type
            + data
            + struct.pack(">I", zlib.crc32(chunk_type + data))
        )

    header = struct.pack(">IIBBBBB", 24, 24, bits, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n"
        + encode_chunk(b"IHDR", header)
        + encode_chunk(b"IDAT", pixels)
        + encode_chunk(b"IEND", b"")
    )


def stack_channels(dtype, *layers):
    return np.stack(np.broadcast_arrays(*layers), axis=-1).astype(dtype)


@pytest.fixture
def mask_directories(command):
    Path("true").mkdir()
    Path("predicted").mkdir()
    Image.fromarray(TRUTH).save("true/a.png")
    return "true", "predicted"


@pytest.mark.parametrize(
    "content",
    [
        encode_png((PREDICTED.reshape(24, -1, 4) @ [64, 16, 4, 1]).astype(np.uint8), 2, 0),
        encode_png((PREDICTED.reshape(24, -1, 2) @ [16, 1]).astype(np.uint8), 4, 0),
        encode_png(PREDICTED.astype(">u2"), 16, 0),
        encode_png(stack_channels(np.uint8, PREDICTED, (PREDICTED > 0) * 255), 8, 4),
    ],
    ids=["2 bits", "4 bits", "16 bits", "transparent background"],
)
def test_stored_pixel_value_is_class(command, mask_directories, content):
    Path("predicted/a.png").write_bytes(content)
    assert_same_metrics(
        command(*mask_directories).report, evaluate(TRUTH, PREDICTED, task="segmentation")
    )


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (encode_png(stack_channels(">u2", PREDICTED, PREDICTED, PREDICTED), 16, 2), "16 bits"),
        (encode_png(stack_channels(">u2", PREDICTED, 65535), 16, 4), "16 bits"),
        (encode_png(stack_channels(np.uint8, 0, 0, 0, PREDICTED), 8, 6), "alpha channel"),
    ],
    ids=["16-bit RGB", "16-bit grey with alpha", "classes in alpha"],
)
def test_lossy_pixel_formats_are_rejected(command, mask_directories, content, expected_message):
    Path("predicted/a.png").write_bytes(content)
    assert expected_message in command(*mask_directories, status=2).output


def test_conflicting_palettes_are_rejected(command, mask_directories):
    colours = np.array([[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]])
    for directory, mask, palette in [
        ("true", TRUTH, colours),
        ("predicted", 3 - TRUTH, colours[::-1]),
    ]:
        image = Image.fromarray(mask)
        image.putpalette(palette.ravel().tolist())
        image.save(f"{directory}/a.png")
    assert "palettes conflict" in command(*mask_directories, status=2).output
