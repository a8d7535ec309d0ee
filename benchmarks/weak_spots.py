"""Measures the detection rate, the false positive rate and the speed of the weak spot search."""

import argparse
import json
import sys
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tests.data_generators import generate_features


class Trial(NamedTuple):
    """The arguments of one `evaluate` call, and the columns of its planted spot, if any."""

    arguments: dict
    spot_columns: set | None = None


def select_small_segment(features, rng):
    """Return the columns and the mask of 3% of the rows: a category and a range, or two ranges."""
    if rng.random() < 0.5:
        index = rng.integers(10)
        column, share = f"c{index}", 1 / (3 + index % 5)
        first_condition = features[column] == "a"
    else:
        column, share = "x1", rng.uniform(0.1, 0.3)
        first_condition = features[column] < features[column].quantile(share)
    second_condition = features["x0"] > features["x0"].quantile(1 - 0.03 / share)
    return {column, "x0"}, (first_condition & second_condition).to_numpy()


def generate_label_trial(setting, rng, row_count=5000):
    """Return a trial with predictions and no scores, whose error rate is 10% outside any spot."""
    features, spot_columns, options = generate_features(rng, row_count), None, {}
    y, error_rates = rng.integers(2, size=row_count), np.full(row_count, 0.1)
    if setting in ("planted spot", "degraded spot"):
        spot_columns, in_spot = select_small_segment(features, rng)
        error_rates[in_spot] = 0.3
    if setting in ("class distribution", "rare class"):
        base_rate = 0.2 if setting == "class distribution" else 0.04
        is_enriched = (features["x0"] > 0.5) & (features["c0"] == "a")
        y = (rng.random(row_count) < base_rate * np.where(is_enriched, 4, 1)).astype(int)
        error_rates = np.where(y, 0.3, 0.05)
    uniforms = rng.random(row_count)
    if setting == "groups":
        options["groups"] = groups = rng.integers(row_count // 25, size=row_count)
        features.iloc[:, ::2] = features.iloc[groups, ::2].to_numpy()
        error_rates = rng.beta(0.5, 4.5, row_count)[groups]
    if setting == "weights":
        options["sample_weight"] = rng.lognormal(0, 0.8, row_count)
    if setting in ("degraded spot", "equal baseline"):
        from evalreport import evaluate

        # The baseline shares the random draw of half of the rows.
        baseline_uniforms = np.where(rng.random(row_count) < 0.5, uniforms, rng.random(row_count))
        options["baseline"] = evaluate(y, y ^ (baseline_uniforms < 0.1))
    arguments = {"y": y, "y_pred": y ^ (uniforms < error_rates), "slices": features, **options}
    return Trial(arguments, spot_columns)


def sample_scored_rows(rng, row_count, task, fault, intercept, scale):
    """Return the features, the labels, and the true probabilities without `fault`.

    The binary log-odds are `intercept` + `scale` × (1.2 x0 + 0.5 x1). The fault is in the 10% of
    the rows with c0 = a and x2 > 0.524: an "omitted effect" of 1.3 on the log-odds of class 1, or
    "flipped labels", where 30% of the rows get the next class or the opposite labels.
    """
    features = generate_features(rng, row_count, 8)
    in_segment = ((features["c0"] == "a") & (features["x2"] > 0.524)).to_numpy()
    coefficients = np.array([[0.0, 1.2, -0.8, 0.4], [0.0, 0.5, 0.9, -1.2]])
    if task == "multilabel":
        coefficients[:, 0] = 0.9
    class_count = 2 if task == "binary" else 4
    logits = scale * features[["x0", "x1"]].to_numpy() @ coefficients[:, :class_count]
    logits[:, 1:] += intercept
    true_logits = logits.copy()
    true_logits[:, 1] += 1.3 * in_segment * (fault == "omitted effect")
    is_flipped = in_segment & (rng.random(row_count) < 0.3) & (fault == "flipped labels")
    if task == "multilabel":
        # A row's labels share one random draw, so they are dependent given the features.
        y = (rng.random((row_count, 1)) < special.expit(true_logits)) ^ is_flipped[:, None]
        return features, y.astype(int), special.expit(logits)
    y = (true_logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return features, (y + is_flipped) % class_count, special.softmax(logits, axis=1)


def build_estimator(model):
    """Return an unfitted scikit-learn classifier by name."""
    from sklearn import ensemble, linear_model, svm

    return {
        "logistic regression": linear_model.LogisticRegression(),
        "balanced logistic regression": linear_model.LogisticRegression(class_weight="balanced"),
        "linear SVM": svm.LinearSVC(dual=False),
        "boosting": ensemble.HistGradientBoostingClassifier(
            max_depth=3, max_iter=60, random_state=0
        ),
        "random forest": ensemble.RandomForestClassifier(
            30, min_samples_leaf=50, max_samples=0.5, random_state=0
        ),
    }[model]


def generate_score_trial(
    rng,
    fault=None,
    *,
    task="binary",
    model=None,
    intercept=-3.0,
    scale=1.0,
    option=None,
    row_count=6000,
):
    """Return a trial with scores: the true probabilities without `fault`, or a trained `model`'s.

    A model is trained on x0 and x1 in 20,000 other rows. An omitted effect is in those rows too,
    whereas labels are flipped only in the test set.
    """
    sample = partial(sample_scored_rows, rng, task=task, intercept=intercept, scale=scale)
    features, y, scores = sample(row_count, fault=fault)
    if model is not None:
        training_fault = fault if fault == "omitted effect" else None
        training_features, training_y, _ = sample(20_000, fault=training_fault)
        inputs = ["x0", "x1"]
        estimator = build_estimator(model).fit(training_features[inputs], training_y)
        predict = getattr(estimator, "predict_proba", None) or estimator.decision_function
        scores = predict(features[inputs])
    arguments = {"y": y, "scores": scores, "slices": features}
    if task == "multilabel":
        arguments["task"] = task
    if option == "y_pred":
        arguments["y_pred"] = scores.argmax(axis=1)
    elif option == "weights":
        arguments["sample_weight"] = rng.lognormal(0, 0.8, row_count)
    elif option == "prevalence":
        # The scores are converted to the stated prevalence, so that they remain true.
        shares = np.bincount(y) / row_count
        prevalence = np.full(len(shares), 0.02)
        prevalence[0] = 1 - prevalence[1:].sum()
        scores = scores * prevalence / shares
        arguments["scores"] = scores / scores.sum(axis=1, keepdims=True)
        arguments["prevalence"] = dict(enumerate(prevalence))
    elif option == "groups":  # Each row occurs four times.
        groups = np.arange(row_count) // 4
        arguments = {"y": y[groups], "scores": scores[groups], "slices": features.iloc[groups]}
        arguments["groups"] = groups
    return Trial(arguments, {"c0", "x2"} if fault else None)


LABEL_SETTINGS = {
    setting: partial(generate_label_trial, setting)
    for setting in (
        "planted spot",
        "degraded spot",
        "no spot",
        "class distribution",
        "rare class",
        "groups",
        "weights",
        "equal baseline",
    )
}
SCORE_MODELS = {
    "true, rare class": {},
    "true, balanced": {"intercept": 0, "option": "y_pred"},
    "true, AUC 0.97": {"intercept": 0, "scale": 4},
    "true, multiclass": {"task": "multiclass", "intercept": 0},
    "true, multilabel": {"task": "multilabel", "intercept": -1},
    "true, weights": {"option": "weights"},
    "true, prevalence": {"intercept": 0, "option": "prevalence"},
    "true, multiclass prevalence": {"task": "multiclass", "intercept": 0, "option": "prevalence"},
    "true, groups": {"option": "groups"},
    **{
        model: {"model": model}
        for model in (
            "logistic regression",
            "balanced logistic regression",
            "linear SVM",
            "boosting",
            "random forest",
        )
    },
}
SCORE_SETTINGS = {
    f"{name}: {fault or 'no fault'}": partial(generate_score_trial, fault=fault, **options)
    for name, options in SCORE_MODELS.items()
    for fault in (None, "omitted effect", "flipped labels")
}
SETTINGS = LABEL_SETTINGS | SCORE_SETTINGS


def run_trial(trial):
    """Return whether the trial's planted spot is found first, or else what is falsely reported."""
    from evalreport import evaluate

    report = evaluate(**trial.arguments)
    spots = report.weak_spots
    if "baseline" in trial.arguments:
        spots = spots[spots["metric"] == "change"]
    elif "scores" in trial.arguments:
        spots = spots[spots["kind"] == "systematic"]
    if trial.spot_columns:
        is_first = len(spots) > 0 and set(spots["columns"].iloc[0]) == trial.spot_columns
        return {"found first": is_first, "several spots": len(spots) > 1}
    warnings = {finding.code for finding in report.findings if finding.severity == "warning"}
    return {
        "any spot": len(spots) > 0,
        "weak_slice": "weak_slice" in warnings,
        "any warning": bool(warnings),
    }


def measure_rates(setting, repeat_count):
    """Return the mean of each result of `run_trial` over seeded trials of one setting."""
    rng = np.random.default_rng(0)
    results = [run_trial(SETTINGS[setting](rng)) for _ in range(repeat_count)]
    return pd.DataFrame(results).mean().round(3).to_dict()


def time_search(tool):
    """Time one tool on 100,000 rows. Sliceline is given binned columns and the errors."""
    from benchmarks.measure import measure

    arguments, _ = generate_label_trial("planted spot", np.random.default_rng(0), 100_000)
    if tool == "evalreport":
        from evalreport import evaluate

        return measure(lambda: evaluate(**arguments).weak_spots, 2, 9, 3)
    from sliceline.slicefinder import Slicefinder

    codes = arguments["slices"].apply(
        lambda column: (
            pd.qcut(column, 10, labels=False)
            if column.dtype.kind == "f"
            else pd.factorize(column)[0]
        )
    )
    errors = (arguments["y"] != arguments["y_pred"]).astype(float)
    finder = Slicefinder(alpha=0.95, k=4, max_l=2, min_sup=10, verbose=False)
    return measure(lambda: finder.fit(codes.to_numpy(), errors), 2, 3, 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--match", default="", help="Run the settings whose name contains this.")
    parser.add_argument(
        "--time", metavar="PYTHON", help="Compare the speed with Sliceline in this interpreter."
    )
    parser.add_argument("--tool", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.tool:
        print(json.dumps(time_search(arguments.tool)))
    elif arguments.time:
        from benchmarks.measure import in_process

        for tool, python in {"evalreport": sys.executable, "sliceline": arguments.time}.items():
            print(tool, in_process("benchmarks.weak_spots", "--tool", tool, python=python))
    else:
        for setting in SETTINGS:
            if arguments.match in setting:
                print(f"{setting:50}", measure_rates(setting, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
