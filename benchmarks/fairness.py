"""The coverage of the fairness intervals, and their time against Fairlearn's `MetricFrame`.

Usage: python -m benchmarks.fairness {coverage,named,time} [--trials N]
"""

import argparse
import contextlib
import string
import time
import timeit
from typing import NamedTuple

import numpy as np
from scipy import special

from evalreport import evaluate
from evalreport.metrics.catalog import GAP_FAMILIES
from evalreport.stats.sampling_design import NoInterval
from evalreport.uncertainty.intervals import IntervalCalculator

PREVALENCE = 0.3


class Scenario(NamedTuple):
    """A population whose groups have known rates.

    A row is predicted positive if a standard normal variable is below the quantile of its group's
    rate. `correlation` is the part of that variable's variance that a cluster shares.
    """

    row_count: int
    shares: tuple
    tpr: tuple
    fpr: tuple
    weight_sigma: float = 0
    cluster_size: int = 1
    correlation: float = 0
    mixes_groups: bool = False
    """Whether a cluster has rows of several groups, on which its effect has opposite signs."""


def make_equal_scenario(row_count, shares, tpr=0.7, fpr=0.2, **options):
    """Return a scenario in which every group has the rates `tpr` and `fpr`."""
    return Scenario(row_count, shares, (tpr,) * len(shares), (fpr,) * len(shares), **options)


SKEWED = (0.5, 0.33, 0.1, 0.05, 0.015, 0.005)
TWO_RATES = (0.8, 0.6), (0.3, 0.15)
CLUSTERS = {"cluster_size": 10, "correlation": 0.5}
SCENARIOS = {
    "2 equal groups, 100 rows": make_equal_scenario(100, (0.5, 0.5)),
    "2 equal groups, 5,000 rows": make_equal_scenario(5000, (0.5, 0.5)),
    "20 equal groups": make_equal_scenario(4000, (0.05,) * 20),
    "6 equal groups, skewed sizes": make_equal_scenario(2000, SKEWED),
    "2 unequal groups": Scenario(5000, (0.8, 0.2), *TWO_RATES),
    "6 unequal groups, skewed sizes": Scenario(
        2000, SKEWED, (0.8, 0.7, 0.6, 0.7, 0.5, 0.9), (0.4, 0.2, 0.2, 0.1, 0.1, 0.3)
    ),
    "10 groups at two levels": Scenario(5000, (0.1,) * 10, (0.8, 0.6) * 5, (0.3, 0.15) * 5),
    "rare selection": Scenario(1000, (0.7, 0.3), (0.1, 0.05), (0.01, 0.005)),
    "lognormal weights, equal": make_equal_scenario(1000, (0.25,) * 4, weight_sigma=1),
    "lognormal weights, unequal": Scenario(1000, (0.5, 0.5), *TWO_RATES, weight_sigma=1),
    "60 clusters, equal": make_equal_scenario(600, (1 / 3,) * 3, **CLUSTERS),
    "200 clusters, unequal": Scenario(2000, (0.7, 0.3), *TWO_RATES, **CLUSTERS),
    "200 mixed clusters, equal": make_equal_scenario(
        2000, (0.5, 0.5), mixes_groups=True, **CLUSTERS
    ),
}


def generate_arguments(scenario, rng):
    """Return the arguments of `evaluate` for one sample of `scenario`."""
    row_count = scenario.row_count
    clusters = np.arange(row_count) // scenario.cluster_size
    group = rng.choice(len(scenario.shares), row_count, p=scenario.shares)
    effects = rng.standard_normal(row_count)[clusters]
    if scenario.mixes_groups:
        effects *= (-1.0) ** group
    else:
        group = group[clusters]
    latent = scenario.correlation**0.5 * effects
    latent += (1 - scenario.correlation) ** 0.5 * rng.standard_normal(row_count)
    y = rng.random(row_count) < PREVALENCE
    rates = np.where(y, np.take(scenario.tpr, group), np.take(scenario.fpr, group))
    weights = rng.lognormal(0, scenario.weight_sigma, row_count)
    return {
        "y": y.astype(int),
        "y_pred": (special.ndtr(latent) < rates).astype(int),
        "sensitive_features": {
            "group": np.array(list(string.ascii_lowercase), dtype=object)[group]
        },
        "sample_weight": weights if scenario.weight_sigma else None,
        "groups": clusters if scenario.cluster_size > 1 else None,
    }


def compute_true_gaps(scenario):
    """Return the population's value of each gap, by key."""
    tpr, fpr = np.array(scenario.tpr), np.array(scenario.fpr)
    selected = PREVALENCE * tpr + (1 - PREVALENCE) * fpr
    gaps = (
        np.ptp(selected),
        selected.min() / selected.max(),
        max(np.ptp(tpr), np.ptp(fpr)),
        np.ptp(tpr),
    )
    return {f"{family}/group": gap for family, gap in zip(GAP_FAMILIES, gaps, strict=True)}


def measure_coverage(generate, true_values, trial_count):
    """Return how often each interval holds its key's true value, among the samples with one."""
    rng = np.random.default_rng(0)
    hits = {key: [] for key in true_values}
    for _ in range(trial_count):
        # `Report.intervals` gives the same bounds, after it has run every other analysis.
        source = evaluate(**generate(rng))._source
        calculator = IntervalCalculator(
            source.build_sampling_design(), source.metric_values, source.request.metric_set
        )
        for key in true_values.keys() & source.metric_values.values.keys():
            with contextlib.suppress(NoInterval):
                low, high = calculator.compute_interval(key)
                hits[key].append(low <= true_values[key] <= high)
    return {key: np.mean(key_hits) for key, key_hits in hits.items()}


def measure_gap_coverage(scenario, trial_count):
    """Return the coverage of each gap's interval in `scenario`."""
    return measure_coverage(
        lambda rng: generate_arguments(scenario, rng), compute_true_gaps(scenario), trial_count
    )


def print_gap_coverage(trial_count):
    """Print the coverage of the four gaps in each scenario."""
    print("Scenario", *GAP_FAMILIES, sep=" | ")
    for name, scenario in SCENARIOS.items():
        coverage = measure_gap_coverage(scenario, trial_count)
        print(name, *(f"{value:.1%}" for value in coverage.values()), sep=" | ", flush=True)


def print_named_coverage(trial_count):
    """Print the coverage of the named rates, Gini and lift, for binormal scores."""
    separation, threshold = 1.5, 1.0
    tpr, fpr = special.ndtr([separation - threshold, -threshold])
    cutoffs = np.linspace(5, -5, 100_001)
    recalls = special.ndtr(separation - cutoffs)
    selected = PREVALENCE * recalls + (1 - PREVALENCE) * special.ndtr(-cutoffs)
    true_values = {
        "fpr": fpr,
        "fnr": 1 - tpr,
        "selection_rate": PREVALENCE * tpr + (1 - PREVALENCE) * fpr,
        "positive_likelihood_ratio": tpr / fpr,
        "negative_likelihood_ratio": (1 - tpr) / (1 - fpr),
        "gini": 2 * special.ndtr(separation / 2**0.5) - 1,
        "lift_at_top/0.1": np.interp(0.1, selected, recalls) / 0.1,
    }
    print("Scenario", *true_values, sep=" | ")
    for row_count, cluster_size in ((150, 1), (2000, 1), (1000, 10)):

        def generate(rng, row_count=row_count, cluster_size=cluster_size):
            clusters = np.arange(row_count) // cluster_size
            y = rng.random(row_count) < PREVALENCE
            noise = rng.standard_normal(row_count)[clusters] + rng.standard_normal(row_count)
            return {
                "y": y,
                "scores": separation * y + noise / 2**0.5,
                "score_kind": "decision",
                "threshold": threshold,
                "groups": clusters if cluster_size > 1 else None,
                "metrics": list(true_values),
            }

        coverage = measure_coverage(generate, true_values, trial_count)
        name = f"{row_count} rows in clusters of {cluster_size}"
        print(name, *(f"{value:.1%}" for value in coverage.values()), sep=" | ", flush=True)


def print_times():
    """Print the least CPU time of the gaps on 100,000 rows, without and with intervals."""
    from fairlearn import metrics
    from sklearn.metrics import precision_score

    scenario = SCENARIOS["6 unequal groups, skewed sizes"]._replace(row_count=100_000)
    arguments = generate_arguments(scenario, np.random.default_rng(0))

    def run_fairlearn(**options):
        frame = metrics.MetricFrame(
            metrics={
                "selection_rate": metrics.selection_rate,
                "tpr": metrics.true_positive_rate,
                "fpr": metrics.false_positive_rate,
                "precision": precision_score,
            },
            y_true=arguments["y"],
            y_pred=arguments["y_pred"],
            sensitive_features=arguments["sensitive_features"],
            **options,
        )
        return frame.difference(), frame.ratio()

    calls = {
        "evalreport, values": (lambda: evaluate(**arguments).metrics, 5),
        "evalreport, with intervals": (lambda: evaluate(**arguments).intervals, 5),
        "MetricFrame, values": (run_fairlearn, 3),
        "MetricFrame, 10 bootstrap samples": (
            lambda: run_fairlearn(n_boot=10, ci_quantiles=[0.025, 0.975], random_state=0),
            1,
        ),
    }
    for name, (call, repeat_count) in calls.items():
        seconds = min(timeit.repeat(call, timer=time.process_time, repeat=repeat_count, number=1))
        print(f"{name}: {seconds * 1000:,.1f} ms", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["coverage", "named", "time"])
    parser.add_argument("--trials", type=int, default=400)
    parsed = parser.parse_args()
    if parsed.part == "time":
        print_times()
    else:
        (print_gap_coverage if parsed.part == "coverage" else print_named_coverage)(parsed.trials)
