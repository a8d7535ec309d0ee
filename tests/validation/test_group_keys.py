import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from evalreport import InputError
from evalreport.validation import arrays
from evalreport.validation.columns import read_group_keys

NUMBERS = np.random.default_rng(0).integers(20_000, size=150_000)
NAMES = ["", " ", "é", "e", "病人", *(f"{'ab' * (k % 7)}-{k}" for k in range(5, 20_000))]
TEXTS = np.array(NAMES, dtype=object)[NUMBERS]
CONTAINERS = {
    "objects": lambda texts: texts,
    "a list": list,
    "NumPy strings": lambda texts: texts.astype(str),
    "Python strings": lambda texts: pd.Series(texts, dtype="string[python]"),
    "Arrow strings": lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
    "Arrow chunks": lambda texts: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.chunked_array([["x", *texts[:999]], texts[999:]])[1:])
    ),
    "Polars": lambda texts: pl.Series(list(texts)),
}


def assert_keys_match_dict(container, texts):
    indices = {}
    expected = [indices.setdefault(text, len(indices)) for text in texts]
    keys = read_group_keys(
        arrays.unwrap_array_like(CONTAINERS[container](texts)), "groups", streamed=False
    )
    assert pd.factorize(keys)[0].tolist() == expected


@pytest.mark.parametrize("container", CONTAINERS)
def test_short_strings_get_distinct_keys(container):
    assert_keys_match_dict(container, TEXTS)


@pytest.mark.parametrize("unusual_value", ["x" * 100_000, "\ud800", 7, b"e"])
def test_unusual_value_gets_distinct_key(unusual_value):
    texts = np.append(TEXTS, np.array([unusual_value], dtype=object))
    assert_keys_match_dict("objects", texts)


@pytest.mark.parametrize("container", ["objects", "Arrow strings"])
@pytest.mark.parametrize("present_count", [0, 100_000])
def test_missing_string_is_rejected(container, present_count):
    texts = np.where(np.arange(len(TEXTS)) < present_count, TEXTS, None)
    with pytest.raises(InputError, match="groups is missing"):
        read_group_keys(CONTAINERS[container](texts), "groups", streamed=False)


def test_arrow_string_views_get_distinct_keys():
    arrow_type = getattr(pa, "string_view", pa.string)()  # Views came with Arrow 16.
    column = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(TEXTS, arrow_type)))
    assert len(np.unique(read_group_keys(column, "groups", streamed=False))) == len(set(TEXTS))
