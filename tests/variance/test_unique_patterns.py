import numpy as np
import pandas as pd
import pytest

from evalreport import evaluate
from evalreport.variance import unique_patterns
from evalreport.variance.unique_patterns import UniquePatterns
from tests import data_generators


@pytest.mark.parametrize("unanswered", [0, 0.1])
@pytest.mark.parametrize("groups", [None, 700])
def test_deduplication_does_not_change_results(monkeypatch, groups, unanswered):
    rng = np.random.default_rng(0)
    y, candidate, _ = data_generators.generate_predictions(4000, 40, accuracy=0.4)
    baseline = data_generators.generate_scores(y, 40, 0.4, rng).argmax(axis=1)
    candidate = np.where(rng.random(4000) < unanswered, 99, candidate)
    options = {"labels": range(40), "groups": groups and rng.integers(groups, size=4000)}

    def compute_results(min_entries):
        monkeypatch.setattr(unique_patterns, "_MIN_ENTRIES_TO_DEDUPLICATE", min_entries)
        report = evaluate(y, candidate, baseline=evaluate(y, baseline, **options), **options)
        return pd.DataFrame(report.intervals), report.comparison

    for deduplicated, expected in zip(compute_results(1), compute_results(10**9), strict=True):
        pd.testing.assert_frame_equal(deduplicated, expected, rtol=1e-7)


def test_only_integer_features_are_deduplicated():
    unit, label = np.arange(3000), np.arange(3000) % 3
    assert (
        len(UniquePatterns.from_entries(unit, 3000, [label, unit % 2 * 1.0]).representatives) == 6
    )
    assert (
        len(UniquePatterns.from_entries(unit, 3000, [label, unit % 2 * 0.5]).representatives)
        == 3000
    )
