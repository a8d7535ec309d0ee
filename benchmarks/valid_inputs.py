"""The rates at which valid input is rejected or misread, and shuffled columns are detected.

The output of scikit-learn models is evaluated with and without `labels`. The correct column order
is the model's `classes_`. Binary models also pass `proba[:, 1]`. Untrained networks pass their
logits, for rows and for masks.
"""

import argparse
import itertools
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from evalreport import InputError, evaluate
from evalreport.tasks import get_task
from evalreport.validation.prepare import RawArguments, prepare_batch

MODELS = ("good", "weak", "weak SVC", "untrained", "constant", "random", "tuned")
ROW_COUNTS = (8, 32, 200, 1000)
LABEL_GENERATORS = {
    "from 0": lambda classes: np.arange(classes),
    "from 1": lambda classes: np.arange(classes) + 1,
    "words": lambda classes: np.array([f"class {chr(97 + k * 7 % 26)}{k}" for k in range(classes)]),
    "digits": lambda classes: np.arange(classes).astype(str),
}
LOGIT_CLASS_COUNTS = range(2, 11)
LOGIT_SHAPES = ((32,), (200,), (1000,), (100_000,), (4, 64, 64))
_FEATURE_COUNT, _POOL_SIZE, _TEST_SET_COUNT = 8, 2000, 5
_SCORE_FINDING_CODES = {"scores_left_out", "predictions_disagree", "worse_than_chance"}


@dataclass(frozen=True)
class Setting:
    model: str
    classes: int
    naming: str
    shares: str
    """The class distribution: "even", "uneven", or "sorted" (a prefix of class-sorted data)."""


def list_settings():
    grid = itertools.product(
        MODELS, (2, 3, 10, 100), LABEL_GENERATORS, ("even", "uneven", "sorted")
    )
    return [Setting(*values) for values in grid]


def train_model(setting, rng):
    """Fit a model, and return its classes with `y`, `y_pred` and scores for a pool of rows."""
    classes, kind = setting.classes, setting.model
    shares = 1 / np.arange(1, classes + 1) ** (1.5 * (setting.shares == "uneven"))
    centers = rng.normal(
        0, 1.5 if kind in ("good", "untrained") else 0.25, (classes, _FEATURE_COUNT)
    )
    names = LABEL_GENERATORS[setting.naming](classes)

    def generate_rows(rows):
        codes = rng.choice(classes, rows, p=shares / shares.sum())
        codes[: 2 * classes] = np.arange(2 * classes) % classes
        return centers[codes] + rng.normal(size=(rows, _FEATURE_COUNT)), names[codes]

    seed = int(rng.integers(2**31))
    model = {
        "weak SVC": SVC(probability=True, random_state=seed),
        "untrained": MLPClassifier(16, max_iter=1, learning_rate_init=1e-9, random_state=seed),
        "constant": DummyClassifier(),
        "random": DummyClassifier(strategy="stratified", random_state=np.random.RandomState(seed)),
    }.get(kind, LogisticRegression(max_iter=50))
    model.fit(*generate_rows(2 * classes + rng.choice([20, 60, 300])))
    features, y = (
        array[2 * classes :]
        for array in generate_rows(_POOL_SIZE // (1 + classes // 100) + 2 * classes)
    )
    y_pred, scores = model.predict(features), model.predict_proba(features)
    if kind == "tuned":  # Per-class thresholds, such as 0.7 and 0.3.
        y_pred = model.classes_[(scores / rng.uniform(0.3, 0.7, classes)).argmax(axis=1)]
    return model.classes_, y, y_pred, scores


def classify_outcome(y, y_pred, scores, classes, labels):
    """Return "refused", "left out", "misread" or "right" for one call of `evaluate`."""
    try:
        report = evaluate(y, y_pred, scores, labels=labels)
    except InputError:
        return "refused"
    metrics = report.metrics
    if abs(metrics["accuracy"] - np.mean(y == y_pred)) > 1e-9:
        return "misread"
    if "ece" not in metrics:
        return "left out"
    matrix = scores if scores.ndim == 2 else np.column_stack([1 - scores, scores])
    true_probability = matrix[np.arange(len(y)), np.searchsorted(classes, y)]
    loss = -np.log(true_probability.clip(2.220446049250313e-16, 1)).mean()
    return "right" if np.isclose(metrics.get("log_loss", -1), loss, atol=1e-6) else "misread"


def beats_chance(y, y_pred):
    """Return whether accuracy significantly exceeds that of independent predictions."""
    chance = sum(np.mean(y == label) * np.mean(y_pred == label) for label in np.unique(y_pred))
    correct_count = int(np.sum(y == y_pred))
    return stats.binomtest(correct_count, len(y), min(chance, 1), "greater").pvalue < 0.01


def is_shuffle_detected(y, y_pred, scores, classes, labels, rng):
    """Shuffle the score columns, and return whether that is rejected, reported or corrected.

    The permutation moves the column of at least one class that occurs in `y`.
    """
    order, is_present = np.arange(len(classes)), np.isin(classes, y)
    while (order == np.arange(len(order)))[is_present].all():
        order = rng.permutation(order)
    try:
        report = evaluate(y, y_pred, scores[:, order], labels=labels)
    except InputError:
        return True
    if any(finding.code in _SCORE_FINDING_CODES for finding in report.findings):
        return True
    # Where a class is absent, the predictions may show which column is which.
    loss = evaluate(y, y_pred, scores, labels=classes).metrics["log_loss"]
    return bool(np.isclose(report.metrics["log_loss"], loss))


def simulate(setting, model_count, seed=0):
    """Return one record per call, for `model_count` models on several test sets of each size."""
    rng, records = np.random.default_rng(seed), []
    for _ in range(model_count):
        with warnings.catch_warnings(), threadpool_limits(1):
            warnings.simplefilter("ignore")
            classes, *pool = train_model(setting, rng)
        is_above_chance = beats_chance(*pool[:2])
        for rows, repeat in itertools.product(ROW_COUNTS, range(_TEST_SET_COUNT)):
            row_indices = rng.integers(len(pool[0]), size=rows)
            if setting.shares == "sorted":
                row_indices = rng.integers(len(pool[0]), size=rows * rng.choice([1, 2, 5]))
                row_indices = row_indices[np.argsort(pool[0][row_indices], kind="stable")][:rows]
            y, y_pred, scores = (array[row_indices] for array in pool)
            forms = {"matrix": scores} | ({"column": scores[:, 1]} if len(classes) == 2 else {})
            for form, labels in itertools.product(forms, (classes, None)):
                record = {**asdict(setting), "rows": rows, "form": form}
                record |= {"labels": labels is not None, "skilled": is_above_chance}
                record["complete"] = labels is not None or len(set(y)) == len(classes)
                record["outcome"] = classify_outcome(y, y_pred, forms[form], classes, labels)
                if setting.model == "good" and rows >= 200 and form == "matrix" and repeat < 2:
                    record["caught"] = is_shuffle_detected(y, y_pred, scores, classes, labels, rng)
                records.append(record)
    return pd.DataFrame(records)


def summarize_calls(calls):
    """Return the worst setting's rate of each outcome, by score format and model."""
    calls = calls.assign(
        refused=calls["outcome"] == "refused",
        misread=calls["outcome"] == "misread",
        left_out=(calls["outcome"] == "left out").where(calls["skilled"] & calls["complete"]),
    ).astype({"left_out": float, "caught": float})
    by_setting = calls.groupby(["model", "classes", "rows", "form", "labels"])
    shares = by_setting[["refused", "left_out", "caught"]].mean()
    # A rate over fewer than 100 calls is too noisy to report.
    shares["left_out"] = shares["left_out"].where(by_setting["left_out"].count() >= 100)
    worst = shares.groupby(["form", "model"]).agg(
        {"refused": "max", "left_out": "max", "caught": "min"}
    )
    return worst.join(calls.groupby(["form", "model"])["misread"].agg(calls="size", misread="sum"))


def generate_untrained_logits(class_count, shape, source, rng):
    """Return `y` of the given shape, and logits with the classes on axis 1.

    With `source="noise"` the logits are independent of `y`. With `source="network"` they come from
    a randomly initialized network on features that depend on the class. Masks have 16 × 16 regions.
    """
    shares = rng.dirichlet(np.full(class_count, 5.0))
    if len(shape) == 1:
        y = rng.choice(class_count, shape, p=shares)
    else:
        y = rng.choice(class_count, (shape[0], shape[1] // 16, shape[2] // 16), p=shares)
        y = y.repeat(16, axis=1).repeat(16, axis=2)
    if source == "noise":
        logits = rng.standard_normal((*shape, class_count), np.float32)
    else:
        centers = rng.normal(0, rng.choice([0.25, 0.5, 1.5]), (class_count, _FEATURE_COUNT))
        features = centers[y] + rng.standard_normal((*shape, _FEATURE_COUNT), np.float32)
        hidden = np.maximum(features @ rng.normal(size=(_FEATURE_COUNT, 16)), 0)
        logits = hidden @ rng.normal(0, 0.1, (16, class_count))
    return y, np.moveaxis(logits, -1, 1)


def classify_logit_outcome(y, logits, with_predictions, options):
    """Return "refused", "left out", "misread" or "right" for one call.

    It stops after the input is read, since the metrics of 100,000 rows would dominate the time.
    """
    y_pred = logits.argmax(axis=1) if with_predictions else None
    try:
        schema = prepare_batch(
            RawArguments(y, y_pred, logits), options, get_task(options.get("task"))
        )[0].schema
    except InputError:
        return "refused"
    if schema.score_format is None:
        return "left out"
    column_labels = [schema.labels[code] for code in schema.score_format.columns]
    return "right" if column_labels == list(range(logits.shape[1])) else "misread"


def simulate_logits(class_count, shape, source, model_count, seed=0):
    """Return a record for each untrained model, with and without `y_pred` and `labels`."""
    rng, records = np.random.default_rng(seed), []
    # With every class present, only 3 columns can also be one for each pair of classes.
    if shape == LOGIT_SHAPES[-2] and class_count != 3:
        model_count = max(model_count // 10, 1)
    task = "classification" if len(shape) == 1 else "segmentation"
    for _ in range(model_count):
        y, logits = generate_untrained_logits(class_count, shape, source, rng)
        for with_predictions, labels in itertools.product(
            (False, True), (None, range(class_count))
        ):
            options = {"task": task, "labels": labels}
            records.append(
                {"classes": class_count, "shape": str(shape), "source": source}
                | {"y_pred": with_predictions, "labels": labels is not None}
                | {"outcome": classify_logit_outcome(y, logits, with_predictions, options)}
            )
    return pd.DataFrame(records)


def summarize_logits(calls):
    """Return the worst setting's share of each failure, by source and shape."""
    failures = ["refused", "left out", "misread"]
    calls = calls.assign(**{name: calls["outcome"] == name for name in failures})
    shares = calls.groupby(["source", "shape", "classes", "y_pred", "labels"])[failures].mean()
    worst = shares.groupby(["source", "shape"]).max()
    return worst.assign(calls=calls.groupby(["source", "shape"]).size())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=10, help="trained for each setting")
    parser.add_argument("--logit-models", type=int, default=200, help="drawn for each setting")
    parser.add_argument("--only", choices=("models", "logits"), help="run one of the two parts")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--csv", help="also write every call's outcome to this file")
    arguments = parser.parse_args()
    logit_settings = itertools.product(LOGIT_CLASS_COUNTS, LOGIT_SHAPES, ("noise", "network"))
    parts = {
        "models": (
            simulate,
            [(setting, arguments.models) for setting in list_settings()],
            summarize_calls,
        ),
        "logits": (
            simulate_logits,
            [(*setting, arguments.logit_models) for setting in logit_settings],
            summarize_logits,
        ),
    }
    frames = []
    with ProcessPoolExecutor() as pool:
        for name in [arguments.only] if arguments.only else parts:
            run_setting, part_settings, summarize = parts[name]
            futures = [
                pool.submit(run_setting, *setting, [arguments.seed, index])
                for index, setting in enumerate(part_settings)
            ]
            frames.append(pd.concat([future.result() for future in futures], ignore_index=True))
            print(summarize(frames[-1]).round(4).to_string())
    if arguments.csv:
        pd.concat(frames).to_csv(arguments.csv, index=False)


if __name__ == "__main__":
    main()
