"""Data with known class probabilities, and scikit-learn models that are trained on it."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evalreport import evaluate

TRAINING_ROW_COUNT = 20_000


class Dataset(NamedTuple):
    """Features, the true class probabilities given them, and labels drawn from those."""

    features: pd.DataFrame
    probabilities: np.ndarray
    y: np.ndarray


class Population(NamedTuple):
    """A function of (rng, row_count) that draws a data set, and the size of a test set."""

    draw: Callable
    test_row_count: int


def draw_labels(rng, features, probabilities):
    """Return a data set whose labels are drawn from `probabilities`."""
    draws = rng.random((len(probabilities), 1))
    y = (probabilities.cumsum(axis=1)[:, :-1] < draws).sum(axis=1)
    return Dataset(features, probabilities, y)


def generate_features(rng, row_count):
    """Return two informative columns `a` and `b`, and three that only a fault makes informative."""
    features = pd.DataFrame(rng.standard_normal((row_count, 3)), columns=["a", "b", "c"])
    return features.assign(
        site=rng.choice(list("pqrs"), row_count), is_new=rng.random(row_count) < 0.4
    )


def select_segment(features):
    """Return a mask of a segment of two conditions that holds 10% of the rows."""
    return ((features["site"] == "p") & features["is_new"]).to_numpy()


def generate_binary(rng, row_count, intercept, segment_effect=0.0):
    """Draw from logit p = intercept + 1.2 a + 0.5 b, plus `segment_effect` in the segment."""
    features = generate_features(rng, row_count)
    logits = intercept + 1.2 * features["a"] + 0.5 * features["b"]
    positive = special.expit(logits.to_numpy() + segment_effect * select_segment(features))
    return draw_labels(rng, features, np.column_stack([1 - positive, positive]))


def generate_multiclass(rng, row_count, intercepts):
    """Draw from a multinomial logit whose classes lie at equal angles in the plane of a and b."""
    features = generate_features(rng, row_count)
    angles = 2 * np.pi * np.arange(len(intercepts)) / len(intercepts)
    logits = 2 * features[["a", "b"]].to_numpy() @ [np.cos(angles), np.sin(angles)] + intercepts
    return draw_labels(rng, features, special.softmax(logits, axis=1))


def generate_grades(rng, row_count, cutpoints):
    """Draw ordered grades from a proportional odds model."""
    features = generate_features(rng, row_count)
    latent = (2 * features["a"] + features["b"]).to_numpy()[:, None]
    cumulative = special.expit(np.array([-np.inf, *cutpoints, np.inf]) - latent)
    return draw_labels(rng, features, np.diff(cumulative))


@cache
def read_reference_table(name):
    """Read a CSV file of the reference data."""
    return pd.read_csv(Path(os.environ["EVALREPORT_TEST_DATA"], "data", f"{name}.csv"))


def resample_reference(rng, row_count, name, label):
    """Resample real features, and draw labels from the probabilities of the file's champion.

    That makes the champion the best possible model, which is unknown for the real labels.
    """
    table = read_reference_table(name).sample(row_count, replace=True, random_state=rng)
    table = table.reset_index(drop=True)
    features = table.drop(columns=[label, "split", "champion", "challenger"], errors="ignore")
    return draw_labels(rng, features, np.column_stack([1 - table["champion"], table["champion"]]))


RARE = Population(partial(generate_binary, intercept=-3), 6000)
BALANCED = Population(partial(generate_binary, intercept=0), 3000)
FIVE_CLASSES = Population(partial(generate_multiclass, intercepts=np.zeros(5)), 3000)
GRADES = Population(partial(generate_grades, cutpoints=(-2, -0.3, 0.3, 2)), 3000)
GENERATED_POPULATIONS = {
    "Binary, 9% positive": RARE,
    "Binary, balanced": BALANCED,
    "Binary, small": Population(partial(generate_binary, intercept=-1), 300),
    "Five classes": FIVE_CLASSES,
    "Five classes, two rare": Population(
        partial(generate_multiclass, intercepts=np.array([0, 0, -3, 0, -5])), 3000
    ),
    "Five grades, one narrow": GRADES,
}
REFERENCE_POPULATIONS = {
    "lending.csv": Population(partial(resample_reference, name="lending", label="bad"), 4929),
    "churn.csv": Population(partial(resample_reference, name="churn", label="churn"), 3500),
}


def create_logistic_regression(**parameters):
    """Return an unfitted logistic regression on standardized features."""
    return make_pipeline(StandardScaler(), LogisticRegression(**parameters))


def create_gradient_boosting():
    """Return unfitted gradient boosting with small trees and early stopping."""
    return HistGradientBoostingClassifier(max_leaf_nodes=8, random_state=0)


def fit_and_predict(model, training, test):
    """Fit `model`, and return its probabilities on `test`, with 0 for a class it has not seen."""
    training_features = pd.get_dummies(training.features, dtype=float)
    test_features = pd.get_dummies(test.features, dtype=float).reindex(
        columns=training_features.columns, fill_value=0
    )
    model.fit(training_features, training.y)
    scores = np.zeros_like(test.probabilities)
    scores[:, model.classes_] = model.predict_proba(test_features)
    return scores


def draw_split(rng, population):
    """Return an independent training set and test set."""
    return population.draw(rng, TRAINING_ROW_COUNT), population.draw(rng, population.test_row_count)


def evaluate_scores(test, scores, **options):
    """Evaluate `scores` and their argmax, with every feature as a slice column."""
    defaults = {
        "y_pred": scores.argmax(axis=1),
        "labels": list(range(scores.shape[1])),
        "slices": test.features,
    }
    return evaluate(test.y, scores=scores, **defaults | options)
