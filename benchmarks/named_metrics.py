"""Interval coverage and false verdict rates of the metrics that are computed on request."""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import fbeta_score

from benchmarks.coverage import measure_coverage
from evalreport import Metric, evaluate
from tests import data_generators

NAMED_METRIC_KEYS = (
    "calibration_slope",
    "calibration_intercept",
    "recall_at_specificity/0.95",
    "specificity_at_recall/0.9",
    "precision_at_recall/0.9",
    "recall_at_precision/0.8",
    "precision_at_top/0.05",
    "recall_at_top/0.05",
    "net_benefit/0.2",
)
PREVALENCE_DEPENDENT_KEYS = (
    "accuracy",
    "precision",
    "npv",
    "f1",
    "mcc",
    "average_precision",
    "brier",
)


def compute_f2(y, y_pred, sample_weight=None):
    return fbeta_score(y, y_pred, beta=2, sample_weight=sample_weight, zero_division=0)


@dataclass(frozen=True)
class Setting:
    rows: int
    positive_rate: float = 0.4
    accuracy: float = 0.8
    kind: str = "plain"
    """One of "plain", "ties", "weights", "groups", "prevalence", "ordinal" or "user_metric"."""


def generate_model_pair(setting, rng, rows=None):
    """Return the arguments of `evaluate` for each of two models of equal quality."""
    rows, kind = rows or setting.rows, setting.kind
    if kind == "ordinal":
        latent, noise = rng.standard_normal((2, rows))
        edges, error = [-0.8, 0, 0.7, 1.5], 2 * (1 - setting.accuracy)
        predictions = latent + error * (0.8 * noise + 0.6 * rng.standard_normal((2, rows)))
        shared = {"y": np.digitize(latent, edges), "labels": range(5), "ordinal": True}
        return [shared | {"y_pred": np.digitize(prediction, edges)} for prediction in predictions]
    shared = {}
    if kind == "groups":
        group_setting = data_generators.GroupSetting(rows // 25, 0.5, accuracy=setting.accuracy)
        shared["groups"], y, score_pair = data_generators.generate_grouped_scores(
            group_setting, rng, gains=(0, 0)
        )
    else:
        y, noise = (rng.random(rows) < setting.positive_rate) * 1, rng.standard_normal((rows, 2))
        score_pair = [
            data_generators.generate_scores(y, 2, setting.accuracy, rng, noise) for _ in range(2)
        ]
    shared |= {"y": y, "labels": [0, 1], "threshold": 0.4}
    if kind == "user_metric":
        shared["metrics"] = [Metric("f2", compute_f2)]
    else:
        shared |= {
            "metrics": NAMED_METRIC_KEYS,
            "costs": {"fp": 5, "fn": rng.lognormal(3, 1, len(y))},
        }
    if kind == "weights":
        shared["sample_weight"] = rng.lognormal(0, 0.5, rows) * np.where(y, 1, 3)
    if kind == "prevalence":
        shared["prevalence"] = 0.05
    score_pair = [special.expit(0.8 * special.logit(scores[:, 1]) - 0.5) for scores in score_pair]
    return [
        shared | {"scores": scores.round(2).clip(0.005, 0.995) if kind == "ties" else scores}
        for scores in score_pair
    ]


def simulate(setting, repeats, seed=0, population_size=1_000_000):
    """Return the setting with each key's coverage, relative width and false verdict rate."""
    rng = np.random.default_rng(seed)
    population_report = evaluate(**generate_model_pair(setting, rng, population_size)[0])
    keys = {"user_metric": ["f2"], "ordinal": ["kappa_quadratic", "mae"]}.get(
        setting.kind, ["cost", *NAMED_METRIC_KEYS]
    )
    keys += PREVALENCE_DEPENDENT_KEYS if setting.kind == "prevalence" else ()
    verdicts = []

    def iterate_reports():
        for _ in range(repeats):
            baseline, candidate = generate_model_pair(setting, rng)
            report = evaluate(**candidate, baseline=evaluate(**baseline))
            verdicts.append(report.comparison["verdict"].reindex(keys).isin(["better", "worse"]))
            yield report

    coverage_rows = list(measure_coverage(population_report, keys, iterate_reports()))
    false_verdict_rates = pd.DataFrame(verdicts).mean()
    return [
        {**vars(setting), **row, "false verdicts": false_verdict_rates[row["key"]]}
        for row in coverage_rows
    ]


def iterate_settings():
    for rows, positive_rate, accuracy in [
        (200, 0.4, 0.8),
        (2000, 0.4, 0.8),
        (2000, 0.03, 0.9),
        (1000, 0.2, 0.97),
    ]:
        yield Setting(rows, positive_rate, accuracy)
        if rows == 2000:
            yield from (
                Setting(rows, positive_rate, accuracy, kind) for kind in ("ties", "weights")
            )
    yield Setting(1000, kind="prevalence")
    yield from (Setting(rows, kind="groups") for rows in (750, 4000))
    for rows, accuracy in itertools.product([100, 1000], [0.7, 0.97]):
        yield Setting(rows, accuracy=accuracy, kind="ordinal")
    yield from (Setting(200, kind="user_metric"), Setting(2000, 0.03, 0.9, "user_metric"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--csv", help="Also write every setting's results to this file.")
    arguments = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        results = pool.map(
            simulate, iterate_settings(), itertools.repeat(arguments.repeats), itertools.count()
        )
        frame = pd.DataFrame([row for rows in results for row in rows])
    if arguments.csv:
        frame.to_csv(arguments.csv, index=False)
    summary = {"coverage": "min", "width": "median", "false verdicts": "max"}
    print(frame.groupby("key").agg(summary).round(3).to_string())


if __name__ == "__main__":
    main()
