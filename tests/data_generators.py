"""Seeded generators of predictions with known quality, for the tests and the benchmarks."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import optimize, special


@cache
def compute_separation(accuracy, classes):
    """Return the mean shift of the true class's normal feature that gives this `accuracy`."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)

    def compute_accuracy_error(shift):
        return weights @ special.ndtr(nodes + shift) ** (classes - 1) / weights.sum() - accuracy

    return optimize.brentq(compute_accuracy_error, 0, 12)


def make_class_shares(classes, rare=None):
    """Return uniform class proportions, except that the last is `rare` if that is set."""
    if rare is None:
        return np.full(classes, 1 / classes)
    return np.append(np.full(classes - 1, (1 - rare) / (classes - 1)), rare)


def generate_scores(y, classes, accuracy, rng, shared_noise=None):
    """Return probabilities for which each class's expected recall is `accuracy`.

    They are calibrated if the classes are balanced. Two models with the same `shared_noise` have
    correlated errors.
    """
    shift = compute_separation(accuracy, classes)
    features = rng.standard_normal((len(y), classes))
    if shared_noise is not None:
        features = 0.8**0.5 * shared_noise + 0.2**0.5 * features
    features[np.arange(len(y)), y] += shift
    return special.softmax(shift * features, axis=1)


def generate_predictions(rows, classes, accuracy=0.85, rare=None, seed=0):
    """Return `y`, `y_pred` and probabilities of shape (rows, classes)."""
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, rows, p=make_class_shares(classes, rare))
    scores = generate_scores(y, classes, accuracy, rng)
    return y, scores.argmax(axis=1), scores


def generate_masks(images, classes, rng, accuracy=0.85, side=24):
    """Return true and predicted masks, with class areas and error rates that vary by image."""
    presence = np.linspace(1, 0.3, classes)
    truth, predicted = np.empty((2, images, side * side), dtype=np.uint8)
    for image in range(images):
        areas = rng.gamma(1.5, presence) * (rng.random(classes) < presence)
        truth[image] = rng.choice(classes, side * side, p=areas / areas.sum())
        difficulty = rng.normal(special.logit(1 - accuracy), 1)
        is_error = (
            rng.random(side * side)
            < special.expit(rng.normal(difficulty, 0.7, classes))[truth[image]]
        )
        confused_class = (np.arange(classes) + rng.integers(1, classes, classes)) % classes
        predicted[image] = np.where(is_error, confused_class[truth[image]], truth[image])
    return truth.reshape(-1, side, side), predicted.reshape(-1, side, side)


def generate_label_sets(rows, labels, rng, accuracy=0.9, rare=None):
    """Return multilabel `y` and scores. Labels and errors are correlated within a row."""
    prevalences = np.linspace(0.5, rare or 0.2, labels)
    latent = 0.6 * rng.standard_normal((rows, 1)) + 0.8 * rng.standard_normal((rows, labels))
    y = latent < special.ndtri(prevalences)
    noise = 0.5 * rng.standard_normal((rows, 1)) + 0.75**0.5 * rng.standard_normal((rows, labels))
    shift = special.ndtri(accuracy)
    return y, special.expit(2 * shift * (2 * y - 1) * (shift + noise))


def generate_mask_scores(y, classes, rng, accuracy):
    """Return probabilities of shape (images, classes, height, width) for the masks `y`.

    Each image has its own difficulty and its own bias toward each class.
    """
    shift = compute_separation(accuracy, classes)
    class_bias = rng.standard_normal((len(y), classes, 1, 1))
    features = 0.5 * class_bias + 0.75**0.5 * rng.standard_normal((len(y), classes, *y.shape[1:]))
    is_true = y[:, None] == np.arange(classes)[:, None, None]
    features += shift * rng.lognormal(0, 0.3, (len(y), 1, 1, 1)) * is_true
    return special.softmax(shift * features, axis=1)


@dataclass(frozen=True)
class GroupSetting:
    """The parameters of `generate_grouped_scores`."""

    groups: int
    correlation: float
    """The correlation of a model's noise within a group."""
    classes: int = 2
    accuracy: float = 0.8
    has_one_class_per_group: bool = True
    """Whether a group's rows share their class, as a patient's images do."""
    has_skewed_sizes: bool = False
    """Whether most groups are small. Otherwise sizes are uniform from 1 to 50."""
    task: str = "classification"
    has_unequal_classes: bool = False
    """Whether the first classes are easier and favored, so that the class mix matters."""


def generate_grouped_scores(setting, rng, group_count=None, gains=(0,)):
    """Return each row's group index, `y`, and one model's scores for each gain in accuracy."""
    group_count, class_count = group_count or setting.groups, setting.classes
    sizes = rng.integers(1, 51, group_count)
    if setting.has_skewed_sizes:
        sizes = np.minimum(rng.geometric(0.12, group_count), 50)
    groups = np.repeat(np.arange(group_count), sizes)

    def generate_noise():
        group_noise = rng.standard_normal((group_count, class_count))[groups]
        row_noise = rng.standard_normal((len(groups), class_count))
        return setting.correlation**0.5 * group_noise + (1 - setting.correlation) ** 0.5 * row_noise

    shared_noise = generate_noise()
    noises = [0.7**0.5 * shared_noise + 0.3**0.5 * generate_noise() for _ in gains]
    if setting.task == "multilabel":
        y, shift = generate_noise() < special.ndtri(0.35), special.ndtri(setting.accuracy)
        scores = [special.expit(2 * shift * ((2 * y - 1) * shift + noise)) for noise in noises]
        return groups, y, scores
    proportions = make_class_shares(class_count, 0.35 if class_count == 2 else None)
    y = rng.choice(class_count, len(groups), p=proportions)
    if setting.has_one_class_per_group:
        y = y[sizes.cumsum() - 1][groups]
    shifts = [compute_separation(setting.accuracy + gain, class_count) for gain in gains]
    class_bias = np.linspace(0.7, -0.7, class_count) * setting.has_unequal_classes
    scores = [
        special.softmax(shift * (noise + class_bias + shift * np.diag(1 + class_bias)[y]), axis=1)
        for shift, noise in zip(shifts, noises, strict=True)
    ]
    return groups, y, scores


def generate_features(rng, row_count, column_count=20):
    """Return standard normal columns x0, x1, ... and as many, c0, c1, ..., of 3 to 7 categories."""
    indices = range(column_count // 2)
    categories = np.array(list("abcdefg"), dtype=object)
    numeric = {f"x{index}": rng.standard_normal(row_count) for index in indices}
    categorical = {
        f"c{index}": categories[rng.integers(3 + index % 5, size=row_count)] for index in indices
    }
    return pd.DataFrame(numeric | categorical)
