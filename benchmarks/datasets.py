"""The false verdict rate and the power of `compare_datasets`."""

import argparse

import numpy as np
import pandas as pd
from scipy import special

from evalreport import compare_datasets, evaluate

SETTINGS = [
    {"dataset_count": 2},
    {"dataset_count": 2, "row_count": 200},
    {"dataset_count": 6, "prevalence": 0.1},
    {"dataset_count": 12},
    {"dataset_count": 6, "last_prevalence": 0.2},
    {"dataset_count": 12, "decay_index": 7},
]


def generate_dataset(rng, row_count, separation=2.0, prevalence=0.5):
    """Return labels and scores whose logits are normal within a class, `separation` apart."""
    y = (rng.random(row_count) < prevalence).astype(int)
    return y, special.expit(2 * (separation * (y - 0.5) + rng.standard_normal(row_count)))


def simulate(
    repeat_count,
    dataset_count,
    row_count=2000,
    prevalence=0.5,
    last_prevalence=None,
    decay_index=None,
    seed=0,
):
    """Return the rates of any verdict, and of the first drop being at `decay_index`.

    From `decay_index` on, the ROC AUC is 0.86 instead of 0.92.
    """
    rng = np.random.default_rng(seed)
    prevalences = [prevalence] * (dataset_count - 1) + [last_prevalence or prevalence]
    outcomes = []
    for _ in range(repeat_count):
        reports = {}
        for index, share in enumerate(prevalences):
            separation = 1.5 if decay_index is not None and index >= decay_index else 2.0
            y, scores = generate_dataset(rng, row_count, separation, share)
            reports[index] = evaluate(y, scores=scores)
        verdicts = compare_datasets(reports).table["verdict"].tolist()
        first_drop = verdicts.index("worse") if "worse" in verdicts else None
        outcomes.append(
            {
                "any verdict": "worse" in verdicts or "better" in verdicts,
                "first drop is correct": first_drop == decay_index,
            }
        )
    return pd.DataFrame(outcomes).mean().to_dict()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=300)
    repeat_count = parser.parse_args().repeats
    for seed, setting in enumerate(SETTINGS):
        print(setting, simulate(repeat_count, **setting, seed=seed), flush=True)


if __name__ == "__main__":
    main()
