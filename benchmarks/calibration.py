"""Coverage and width of ECE's interval, by score distribution and type of miscalibration."""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.coverage import measure_coverage
from evalreport import evaluate

LOG_ODDS_GENERATORS = {
    "logistic": lambda rng, rows: rng.logistic(size=rows),
    "rare events": lambda rng, rows: rng.normal(-3, 1, rows),
    "confident": lambda rng, rows: rng.normal(0, 5, rows),
    "two values": lambda rng, rows: rng.choice([-1.4, 1.4], rows),
    "one value": lambda rng, rows: np.full(rows, -0.85),
}
TRUE_LOG_ODDS = {
    "calibrated": lambda log_odds: log_odds,
    "overconfident": lambda log_odds: 0.7 * log_odds,
    "underconfident": lambda log_odds: 1.4 * log_odds,
    "shifted": lambda log_odds: log_odds - 1,
    "zigzag": lambda log_odds: log_odds + 0.25 * (-1) ** (15 * special.expit(log_odds)).astype(int),
}


def simulate(
    score_distribution,
    miscalibration,
    size,
    negative_weight,
    repeats,
    seed=0,
    population_size=2_000_000,
):
    """Return the setting with the coverage and relative width of ECE's interval.

    Negative rows are downsampled by `negative_weight`, and have that sample weight.
    """
    rng = np.random.default_rng(seed)
    log_odds = LOG_ODDS_GENERATORS[score_distribution](rng, population_size)
    y = rng.random(population_size) < special.expit(TRUE_LOG_ODDS[miscalibration](log_odds))
    retained_rows = np.flatnonzero(y | (rng.random(population_size) * negative_weight < 1))

    def evaluate_rows(rows):
        weights = None if negative_weight == 1 else np.where(y[rows], 1, negative_weight)
        options = {"labels": [False, True], "score_kind": "probability", "sample_weight": weights}
        return evaluate(y[rows], scores=special.expit(log_odds[rows]), **options)

    samples = (evaluate_rows(rng.choice(retained_rows, size)) for _ in range(repeats))
    (result,) = measure_coverage(evaluate_rows(retained_rows), ["ece"], samples)
    setting = {
        "score distribution": score_distribution,
        "miscalibration": miscalibration,
        "size": size,
        "negative weight": negative_weight,
    }
    return setting | result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats = parser.parse_args().repeats
    settings = [
        *itertools.product(LOG_ODDS_GENERATORS, TRUE_LOG_ODDS, [100, 1000, 10_000], [1]),
        *itertools.product(["rare events"], TRUE_LOG_ODDS, [1000], [10, 200]),
    ]
    with ProcessPoolExecutor() as pool:
        futures = [
            pool.submit(simulate, *setting, repeats, seed) for seed, setting in enumerate(settings)
        ]
        frame = pd.DataFrame([future.result() for future in futures])
    for column in ("score distribution", "miscalibration", "size", "negative weight"):
        print(frame.groupby(column).agg({"coverage": "min", "width": "median"}).round(3))
    print(frame.nsmallest(5, "coverage").round(3).to_string(index=False))
    print(f"Median width: {frame['width'].median():.2f}")


if __name__ == "__main__":
    main()
