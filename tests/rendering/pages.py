"""The pages that the browser tests open."""

import numpy as np
import pandas as pd

from evalreport import compare, evaluate
from tests import data_generators
from tests.support import make_labeled_arguments, render_report

ARTIFACT_PANE_SIZE = {"width": 625, "height": 668}
Y, _, SCORES = data_generators.generate_predictions(4000, 2, 0.8, rare=0.05)
RNG = np.random.default_rng(0)
SITE = RNG.choice([f"site {k}" for k in range(15)], 4000)
DAYS = np.datetime64("2023-06-01") + RNG.integers(400, size=4000)
PAGE_NAMES = [
    "busy",
    "many",
    "masks",
    "sets",
    "long",
    "examples",
    "months",
    "board",
    "capitals",
    "regression",
    "tokens",
    "frame",
]
PROBABILITIES = np.where(SITE == "site 3", RNG.random(4000), SCORES[:, 1]) ** 3


def render_pages():
    """Return each page by name. "busy" has the longest verdict, and three findings."""
    baseline = evaluate(Y[:3000], scores=data_generators.generate_scores(Y[:3000], 2, 0.95, RNG))
    busy = evaluate(
        Y,
        scores=PROBABILITIES,
        threshold=0.9,
        slices={"site": SITE},
        baseline=baseline,
        require=["recall >= 0.9", "f1 >= baseline"],
        title="A candidate for the fraud queue",
    )
    assert len(busy.findings) >= 3
    sets, scores = data_generators.generate_label_sets(500, 6, RNG)
    return {
        "busy": render_report(busy),
        "many": render_report(evaluate(*data_generators.generate_predictions(5000, 100))),
        "masks": render_report(
            evaluate(*data_generators.generate_masks(20, 5, RNG), task="segmentation")
        ),
        "sets": render_report(evaluate(sets, scores=scores, task="multilabel")),
        "examples": render_report(
            evaluate(
                *data_generators.generate_predictions(900, 10), examples=RNG.random((900, 8, 8))
            )
        ),
        "regression": render_report(evaluate(SCORES[:, 0], SCORES[:, 0] ** 2, task="regression")),
        "tokens": render_report(
            evaluate(
                [["B-PER", "O", "B-LOC"]] * 30,
                [["B-PER", "O", "B-PER"]] * 30,
                task="token_classification",
            )
        ),
        "frame": render_report(
            evaluate(
                Y,
                scores=SCORES,
                costs={"fp": 1, "fn": 9},
                examples=pd.DataFrame({"site": SITE, "day": DAYS}),
            )
        ),
        "months": render_report(evaluate(Y, scores=PROBABILITIES, slices={"day": DAYS})),
        "board": compare(
            [
                evaluate(Y, scores=PROBABILITIES**k, threshold=0.2, title=f"model {k}")
                for k in (1, 2, 3)
            ]
        ).html(),
        "capitals": render_report(
            evaluate(
                **make_labeled_arguments(
                    [f"WAREHOUSE_MANAGEMENT_{k}_MOMENTUM_WARNING" for k in range(25)]
                )
            )
        ),
        "long": render_report(
            evaluate(**make_labeled_arguments(["x" * 300, "y" * 300, "z"], title="t" * 200))
        ),
    }
