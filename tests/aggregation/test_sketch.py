import numpy as np
import pytest

from evalreport import Accumulator, evaluate
from evalreport.aggregation import sketch
from evalreport.utils import limits
from tests.data_generators import generate_predictions
from tests.support import render_report


@pytest.fixture(autouse=True)
def always_binned(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 0)


def evaluate_streamed(y, scores, labels, weights=None, **options):
    accumulator = Accumulator(labels=labels, **options)
    for rows in np.array_split(np.arange(len(y)), 3):
        accumulator.update(
            y[rows], scores=scores[rows], sample_weight=None if weights is None else weights[rows]
        )
    return accumulator.report()


def assert_close(y, scores, labels, **options):
    binned, exact = (
        evaluate_streamed(y, scores, labels, **options),
        evaluate(y, scores=scores, **options),
    )
    assert binned.metrics.keys() == exact.metrics.keys()
    for key, value in exact.metrics.items():
        tolerance = 1e-9
        if key.startswith("roc_auc"):
            tolerance = 1e-4
        elif key.startswith(("average", "ks")):
            tolerance = 1e-3
        assert binned.metrics[key] == pytest.approx(value, abs=tolerance), key
    return binned


@pytest.mark.parametrize("name", ["cifar10", "imdb"])
def test_binned_saturated_scores_match_exact_metrics(real, name, monkeypatch):
    # These have fewer rows than the usual bins, which would hold them exactly.
    monkeypatch.setattr(sketch, "_TEST_SET_BIN_LIMITS", (8192, 2**21))
    data = real(name)
    report = assert_close(data["y"], data["scores"], range(len(data["class_names"])))
    assert "error bound puts AUC within" in render_report(report)


@pytest.mark.parametrize("offset", [0, 1000])
def test_binned_logits_match_exact_metrics(offset):
    y, _, scores = generate_predictions(300_000, 2, 0.95, rare=0.01)
    assert_close(y, np.log(scores[:, 1] / scores[:, 0]) + offset, [0, 1], score_kind="logit")


def generate_spiked_scores(rng, y):
    return np.where(
        rng.random(len(y)) < 0.5,
        0.3 + 1e-12 * (y + rng.normal(size=len(y))),
        rng.random(len(y)) ** 9,
    )


@pytest.mark.parametrize("seed", range(24))
def test_the_exact_value_lies_within_the_bound(seed, monkeypatch):
    monkeypatch.setattr(sketch, "_TEST_SET_BIN_LIMITS", (64, 64))
    rng = np.random.default_rng(seed)
    y = rng.random(3000) < rng.choice([0.01, 0.5])
    scores = [
        generate_spiked_scores(rng, y),
        rng.random(3000).round(3),
        np.sort(rng.random(3000)),
        rng.beta(0.1 + y, 0.1),
    ][seed % 4]
    y = np.sort(y)[:: rng.choice([1, -1])] if seed % 4 == 2 else y
    weights = rng.lognormal(0, 2, 3000) if seed % 3 == 0 else None
    bounds = evaluate_streamed(y, scores, [False, True], weights)._metric_values.class_bounds
    exact = evaluate(y, scores=scores, sample_weight=weights).per_class
    assert bounds.keys() == {"roc_auc", "average_precision", "ks"}
    for key, (low, high) in bounds.items():
        assert ((low - 1e-12 <= exact[key]) & (exact[key] <= high + 1e-12)).all()


def test_a_wide_bound_makes_the_metric_undefined():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300_000)
    with pytest.raises(KeyError, match=r"between 0\.\d+ and 0\.\d+: pass all rows to evaluate"):
        evaluate_streamed(y, generate_spiked_scores(rng, y), [0, 1]).metrics["roc_auc"]


@pytest.mark.parametrize("slices", [2, 40])
def test_streamed_slices_have_ranking_metrics_within_their_bound(slices):
    y, _, scores = generate_predictions(60_000, 10)
    site = {"site": (np.arange(len(y)) % slices).astype(str)}
    accumulator = Accumulator(labels=range(10))
    accumulator.update(y, scores=scores, slices=site)
    binned, exact = accumulator.report(), evaluate(y, scores=scores, slices=site)
    margins = binned._results.slices.error_bounds
    assert bool(margins) == (slices == 2)  # Small slices are kept whole.
    assert ("of its exact value" in render_report(binned)) == (slices == 2)
    for key in ("roc_auc_macro", "average_precision_macro"):
        errors = (binned.slices[key] - exact.slices[key]).abs()
        assert (errors <= margins.get(key, 1e-12)).all()
