import numpy as np
import pandas as pd
import pytest
from scipy import special

from evalreport import Accumulator, evaluate
from tests import data_generators

RNG = np.random.default_rng(0)
Y = data_generators.generate_masks(60, 3, RNG)[0]
SCORES = data_generators.generate_mask_scores(Y, 3, RNG, 0.7)
KEYS = ("roc_auc_macro", "average_precision_micro", "roc_auc_by_class/2", "log_loss", "brier")


def get_intervals(report):
    return np.array([report.intervals[key] for key in KEYS])


def evaluate_masks(rows=slice(None), **options):
    return evaluate(Y[rows], scores=SCORES[rows], task="segmentation", **options)


@pytest.mark.parametrize("images_per_group", [1, 3])
def test_score_intervals_equal_those_of_grouped_pixels(images_per_group):
    group, pixels = np.arange(60) // images_per_group, np.moveaxis(SCORES, 1, -1).reshape(-1, 3)
    as_rows = evaluate(Y.ravel(), scores=pixels, groups=group.repeat(24 * 24))
    masks = evaluate_masks(groups=group if images_per_group > 1 else None)
    assert get_intervals(masks) == pytest.approx(get_intervals(as_rows))


def test_pixel_sample_approximates_intervals_in_any_image_order(monkeypatch):
    exact_widths = np.diff(get_intervals(evaluate_masks()))
    monkeypatch.setattr("evalreport.tasks.segmentation.aggregator._MAX_SAMPLE_PIXELS", 4000)
    sampled = get_intervals(evaluate_masks())
    assert (np.diff(sampled) / exact_widths > 0.9).all() and (
        np.diff(sampled) / exact_widths < 1.3
    ).all()
    assert not np.allclose(np.diff(sampled), exact_widths, rtol=1e-3)
    assert get_intervals(evaluate_masks(slice(None, None, -1))) == pytest.approx(sampled)


def test_binned_stream_explains_missing_intervals(monkeypatch):
    monkeypatch.setattr("evalreport.utils.limits.MAX_EXACT_SCORES", 100)
    stream = Accumulator(labels=range(3), task="segmentation")
    stream.update(Y, scores=SCORES)
    with pytest.raises(KeyError, match="a long stream"):
        stream.report().intervals["log_loss"]


def test_verdict_uses_only_paired_decisions():
    report = evaluate_masks(baseline=evaluate_masks())
    assert {aspect.name for aspect in report._results.comparison.aspects} == {"decisions"}
    assert pd.notna(report.comparison.loc["brier", "p_value"])


def test_pixel_sample_includes_small_class_at_fixed_position():
    y = np.zeros((30, 224, 224), dtype=np.uint8)
    y[:, 50:52, 100:103] = 1
    scores = special.expit(2.0 * y - 4 + np.random.default_rng(0).normal(size=y.shape))
    low, high = evaluate(y, scores=scores, task="segmentation").intervals["roc_auc"]
    assert 0.85 < low < special.ndtr(2**0.5) < high < 0.96


def test_slice_has_interval_for_loss_gate():
    assert evaluate_masks(
        slices={"half": np.arange(60) % 2}, require="high(log_loss[half]) < 9"
    ).passed
