"""Interval coverage, verdicts and weak slices on rows that are correlated within groups.

Groups have 1 to 50 rows. The correlation is that of the model's noise within a group.
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from benchmarks.coverage import list_interval_keys, measure_coverage
from benchmarks.verdicts import AVERAGES
from evalreport import evaluate
from tests.data_generators import GroupSetting, generate_grouped_scores


def _evaluate_groups(setting, group_indices, y, scores, **options):
    labels = range(setting.classes)
    return evaluate(
        y, scores=scores, groups=group_indices, labels=labels, task=setting.task, **options
    )


def simulate_coverage(setting, repeats, seed=0, population_size=40_000):
    """Return the setting with each key's interval coverage and relative width."""
    rng = np.random.default_rng(seed)
    group_indices, y, (scores,) = generate_grouped_scores(setting, rng, population_size)
    population_report = _evaluate_groups(setting, group_indices, y, scores)
    samples = (generate_grouped_scores(setting, rng) for _ in range(repeats))
    reports = (
        _evaluate_groups(setting, group_indices, y, scores)
        for group_indices, y, (scores,) in samples
    )
    coverage_rows = measure_coverage(
        population_report, list_interval_keys(population_report, setting.classes), reports
    )
    return [{**vars(setting), **row} for row in coverage_rows]


def simulate_verdicts(setting, repeats, seed=0, gain=0.0):
    """Return the rate of each verdict and finding, all false positives if `gain` is 0.

    With a nonzero `gain` in accuracy, also return each repeat's metric differences.
    """
    rng, claims, differences = np.random.default_rng(seed), [], []
    gates = [f"{key} >= 0" for key in AVERAGES]
    for _ in range(repeats):
        group_indices, y, (baseline_scores, candidate_scores) = generate_grouped_scores(
            setting, rng, gains=(0, gain)
        )
        ids = np.arange(len(y))
        slices = {
            "site": rng.integers(4, size=setting.groups)[group_indices],
            "small site": rng.random(setting.groups)[group_indices] < 0.1,
            "visit": rng.integers(3, size=len(y)),
        }
        baseline = _evaluate_groups(
            setting, group_indices, y, baseline_scores, ids=ids, require=gates
        )
        report = _evaluate_groups(
            setting, group_indices, y, candidate_scores, ids=ids, baseline=baseline, slices=slices
        )
        codes, comparison = {finding.code for finding in report.findings}, report.comparison
        claims.append(
            {"default": report.verdict != "unclear", **(comparison["verdict"] != "unclear")}
            | {code: code in codes for code in ("weak_slice", "regressions")}
        )
        differences.append(comparison["difference"])
    claim_rates = pd.DataFrame(claims).astype(float).mean()
    return (claim_rates, pd.DataFrame(differences)) if gain else claim_rates


def simulate_power(setting, repeats, seed=0):
    """Return how often a true gain in accuracy of four standard errors is detected."""
    gain = 0.02
    for _ in range(2):  # The standard error depends a little on the gain.
        differences = simulate_verdicts(setting, 60, seed, gain)[1]["accuracy"]
        gain = min(4 * differences.std(), 0.98 - setting.accuracy)
    claim_rates, differences = simulate_verdicts(setting, repeats, seed + 1, gain)
    standard_errors = gain / differences["accuracy"].std()
    return {
        "standard errors": standard_errors,
        "power": claim_rates["accuracy"],
        "default": claim_rates["default"],
    }


def iterate_settings(sizes=(30, 100, 300)):
    for groups, correlation in itertools.product(sizes, (0, 0.3, 0.8)):
        yield GroupSetting(groups, correlation)
        yield GroupSetting(
            groups, correlation, accuracy=0.95, has_one_class_per_group=False, has_skewed_sizes=True
        )
        yield GroupSetting(groups, correlation, 4, 0.9, has_one_class_per_group=correlation > 0.5)
    for groups in sizes[:2]:
        yield GroupSetting(groups, 0.8, accuracy=0.95, has_skewed_sizes=True)
        yield GroupSetting(groups, 0.8, 5, 0.85, task="multilabel")
    for groups in sizes[:2]:
        yield GroupSetting(groups, 0, has_unequal_classes=True)
        yield GroupSetting(groups, 0.8, 4, has_unequal_classes=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--only", choices=["coverage", "verdicts"])
    parser.add_argument("--csv", help="Also write every setting's coverage to this file.")
    arguments = parser.parse_args()
    repeats = itertools.repeat(arguments.repeats)
    with ProcessPoolExecutor() as pool:
        if arguments.only != "verdicts":
            results = pool.map(
                simulate_coverage,
                [*iterate_settings(), *iterate_settings([8])],
                repeats,
                itertools.count(),
            )
            frame = pd.DataFrame([row for rows in results for row in rows])
            if arguments.csv:
                frame.to_csv(arguments.csv, index=False)
            by_key = frame.groupby([frame["groups"] >= 30, "key"])
            summary = by_key.agg({"shown": "min", "coverage": "min", "width": "median"})
            print(summary.unstack(0).round(3).to_string())
        if arguments.only != "coverage":
            settings = [
                setting for setting in iterate_settings([30, 100]) if setting.correlation != 0.3
            ]
            frame = pd.DataFrame(pool.map(simulate_verdicts, settings, repeats, itertools.count()))
            frame = frame.loc[:, ~frame.columns.str.contains("_by_class/")]
            print(frame.agg(["mean", "max"]).T.sort_values("max").round(3).to_string())
            settings = [
                GroupSetting(groups, correlation)
                for groups in (30, 100)
                for correlation in (0, 0.8)
            ]
            print(
                pd.DataFrame(pool.map(simulate_power, settings, repeats), settings)
                .round(3)
                .to_string()
            )


if __name__ == "__main__":
    main()
