import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evalreport.stats.histogram import HistogramBuilder


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=60), st.integers(0, 60))
def test_bins_do_not_depend_on_the_split(values, split_index):
    builder = HistogramBuilder(8)
    expected_bins = builder.build(np.sort(values))
    merged = builder.merge(
        [builder.build(np.sort(part)) for part in (values[split_index:], values[:split_index])]
    )
    assert len(expected_bins.low) <= 8 and expected_bins.sums.sum() == len(values)
    assert (expected_bins.high[:-1] < expected_bins.low[1:]).all()
    for part in ("low", "high", "sums"):
        np.testing.assert_array_equal(getattr(merged, part), getattr(expected_bins, part))


def test_probabilities_near_one_keep_their_resolution():
    values = 1 - np.geomspace(1e-2, 1e-14, 5000)
    assert (
        HistogramBuilder(200, saturating=True).build(values).sums.max()
        < 100
        < HistogramBuilder(200).build(values).sums.max()
    )


def test_chunked_binning_gives_same_bins(monkeypatch):
    rng, builder = np.random.default_rng(0), HistogramBuilder(64, saturating=True)
    values, summands = np.sort(rng.uniform(-1.1, 1.1, 1000)), rng.random((2, 1000))
    expected_bins = builder.build(values, summands)
    monkeypatch.setattr("evalreport.stats.histogram._CHUNK_SIZE", 90)
    for field, expected in vars(expected_bins).items():
        np.testing.assert_allclose(getattr(builder.build(values, summands), field), expected)
