import numpy as np
import pytest
from scipy import special, stats

from evalreport import evaluate


@pytest.mark.parametrize("key", ["log_loss", "brier"])
def test_loss_interval_under_prevalence_follows_the_variance_within_classes(key):
    rng, prevalence = np.random.default_rng(0), 0.01
    y = rng.random(4000) < 0.5
    scores = special.expit(1.5 * rng.normal(1.5 * y) - 1.125 + special.logit(prevalence))
    losses = (scores - y) ** 2 if key == "brier" else -np.log(np.where(y, scores, 1 - scores))
    error = np.hypot(prevalence * stats.sem(losses[y]), (1 - prevalence) * stats.sem(losses[~y]))
    low, high = evaluate(y, scores=scores, prevalence=prevalence).intervals[key]
    assert 1 < (high - low) / (2 * 1.96 * error) < 2
