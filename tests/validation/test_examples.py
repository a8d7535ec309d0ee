import base64
import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from evalreport.validation.examples import check_examples, read_example
from tests.support import import_or_skip


def test_text_pair_has_a_line_break_and_long_vector_shows_nonzero_entries():
    assert read_example([("premise", "hypothesis")], 0).text == "premise\nhypothesis"
    assert read_example(np.eye(60), 7).fields == (("7", "1"),)


@pytest.mark.parametrize("form", ["coo_matrix", "coo_array", "csr_array", "dok_array"])
def test_rows_are_read_from_any_sparse_format(form):
    matrix = getattr(sparse, form)(np.eye(3, 60) * 2)
    check_examples(matrix, 3, "row")
    assert read_example(matrix, 1).fields == (("1", "2"),)


def read_pixels(item):
    thumbnail = read_example([item], 0).thumbnail
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(thumbnail.base64))))


@pytest.mark.parametrize(("maximum", "expected"), [(1, 255), (16, 255), (63, 255), (120, 120)])
@pytest.mark.parametrize("convert", [np.asarray, Image.fromarray])
def test_only_a_low_range_image_is_rescaled(maximum, expected, convert):
    identity = np.eye(8, dtype=np.uint8)
    assert (read_pixels(convert(identity * maximum)) == identity * expected).all()


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        (["A dog runs.", "It moves."], "A dog runs.\nIt moves."),
        (np.array(["犬が走る。", "動く。"]), "犬が走る。\n動く。"),
        (("A b", "C d", "E f"), "A b\nC d\nE f"),
        ((("A b", "C d"), 1), "A b\nC d"),
        (["A", "dog", "runs"], "A dog runs"),
        (("A dog", 1), "A dog"),
    ],
)
def test_sentences_get_a_line_each_and_tokens_do_not(item, expected):
    assert read_example([item], 0).text == expected


def test_large_numbers_have_no_exponent():
    frame = pd.DataFrame({"price": [2674812.3], "year": [2019.0], "rate": [0.1234567]})
    expected = (("price", "2,674,812"), ("year", "2019"), ("rate", "0.123457"))
    assert read_example(frame, 0).fields == expected


def test_dataset_items_with_tensors_show_their_image_and_values():
    torch = import_or_skip("torch")
    image, label = torch.eye(8)[None], torch.tensor(3)
    mapping = {"pixel_values": image, "label": label, "input_ids": torch.ones(1, 128)}
    for item in (mapping, (image, label, 7), (image, image, {"id": 1}), (mapping, label)):
        assert (read_pixels(item) == 255 * np.eye(8)).all()
    assert read_example([mapping], 0).fields == (("label", "3"), ("input_ids", "1 × 128 values"))
    assert read_example([("A b", "C d", label)], 0).fields == (
        ("0", "A b"),
        ("1", "C d"),
        ("2", "3"),
    )
