"""The false positive and false negative rates of the findings, on trained and optimal models."""

import argparse
import os
from collections import Counter
from functools import partial

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import synthetic_errors
from benchmarks import trained_models as models
from benchmarks.trained_models import draw_split, evaluate_scores, fit_and_predict
from evalreport import evaluate

MODEL_FACTORIES = {
    "best possible": None,
    "logistic regression": models.create_logistic_regression,
    "gradient boosting": models.create_gradient_boosting,
}


def evaluate_without_fault(rng, population, create_model):
    """Evaluate a trained model, or the true probabilities if `create_model` is None."""
    if create_model is None:
        test = population.draw(rng, population.test_row_count)
        return evaluate_scores(test, test.probabilities)
    training, test = draw_split(rng, population)
    return evaluate_scores(test, fit_and_predict(create_model(), training, test))


def train_and_score(rng, population, corrupt_training=None, **parameters):
    """Return a test set and a logistic regression's scores, after `corrupt_training` if passed."""
    training, test = draw_split(rng, population)
    if corrupt_training is not None:
        training = corrupt_training(training)
    return test, fit_and_predict(models.create_logistic_regression(**parameters), training, test)


def evaluate_parameters(rng, population, **parameters):
    """Evaluate a logistic regression with unsuitable `parameters`."""
    return evaluate_scores(*train_and_score(rng, population, **parameters), slices=None)


def evaluate_shuffled_labels(rng):
    """Evaluate predictions whose rows do not align with the labels."""
    test, scores = train_and_score(rng, models.BALANCED)
    return evaluate_scores(test._replace(y=rng.permutation(test.y)), scores, slices=None)


def evaluate_leaked_label(rng):
    """Evaluate a model with a feature that is derived from the label."""
    training, test = (
        dataset._replace(features=dataset.features.assign(leak=dataset.y))
        for dataset in draw_split(rng, models.RARE)
    )
    scores = fit_and_predict(models.create_logistic_regression(), training, test)
    return evaluate_scores(test, scores, slices=None)


def remove_last_class(dataset):
    """Return `dataset` without the rows of its last class."""
    is_kept = dataset.y < dataset.y.max()
    return models.Dataset(*(field[is_kept] for field in dataset))


def evaluate_reversed_scores(rng):
    """Evaluate scores whose two columns are swapped."""
    test, scores = train_and_score(rng, models.BALANCED)
    return evaluate_scores(test, scores[:, ::-1], slices=None)


def evaluate_predictions_of_other_model(rng):
    """Evaluate the true probabilities with the predictions of a model trained on 100 rows."""
    training = models.FIVE_CLASSES.draw(rng, 100)
    test = models.FIVE_CLASSES.draw(rng, models.FIVE_CLASSES.test_row_count)
    y_pred = fit_and_predict(models.create_logistic_regression(), training, test).argmax(axis=1)
    return evaluate_scores(test, test.probabilities, y_pred=y_pred, slices=None)


def evaluate_nearest_neighbors(rng):
    """Evaluate the vote shares of five neighbors, which are often exactly 0 or 1."""
    training, test = models.RARE.draw(rng, 2000), models.RARE.draw(rng, 2000)
    scores = fit_and_predict(KNeighborsClassifier(), training, test)
    return evaluate_scores(test, scores, slices=None)


def evaluate_costs(rng, threshold):
    """Evaluate costs of 1 and 9, whose optimal threshold is 0.1, at `threshold`."""
    test, scores = train_and_score(rng, models.RARE)
    options = {"y_pred": None, "slices": None, "costs": {"fp": 1, "fn": 9}}
    return evaluate_scores(test, scores, threshold=threshold, **options)


def evaluate_named_grades(rng, names):
    """Evaluate ordinal grades with `names`, which are passed in alphabetical order."""
    test, scores = train_and_score(rng, models.GRADES)
    labels = np.array(names.split())
    y_pred = labels[scores.argmax(axis=1)]
    return evaluate(labels[test.y], y_pred, labels=sorted(names.split()), ordinal=True)


def evaluate_omitted_effect(rng):
    """Evaluate a model without the interaction that adds 1.3 to the logit in the segment."""
    draw = partial(models.generate_binary, intercept=-3, segment_effect=1.3)
    training, test = draw_split(rng, models.RARE._replace(draw=draw))
    training = training._replace(features=training.features[["a", "b"]])
    return evaluate_scores(
        test, fit_and_predict(models.create_logistic_regression(), training, test)
    )


def evaluate_flipped_labels(rng):
    """Evaluate a test set in whose segment half the labels are flipped."""
    test, scores = train_and_score(rng, models.BALANCED)
    is_flipped = models.select_segment(test.features) & (rng.random(len(test.y)) < 0.5)
    return evaluate_scores(test._replace(y=test.y ^ is_flipped), scores)


def evaluate_against_baseline(rng, corrupt_training):
    """Compare a retrained model with one that was trained on an independent, intact set."""
    training, test = draw_split(rng, models.FIVE_CLASSES)
    other_training = corrupt_training(models.FIVE_CLASSES.draw(rng, models.TRAINING_ROW_COUNT))
    baseline_scores, scores = (
        fit_and_predict(models.create_logistic_regression(), dataset, test)
        for dataset in (training, other_training)
    )
    return evaluate_scores(test, scores, baseline=evaluate_scores(test, baseline_scores))


def mislabel_last_class(dataset):
    """Return `dataset` with every third row of its last class labelled as the first class."""
    is_changed = (dataset.y == dataset.y.max()) & (np.arange(len(dataset.y)) % 3 == 0)
    return dataset._replace(y=np.where(is_changed, 0, dataset.y))


# From a scenario's name to the code of the warning that it should get, and its report.
FAULTS = {
    "shuffled labels": ("no_better_than_trivial", evaluate_shuffled_labels),
    "leaked label": ("too_perfect", evaluate_leaked_label),
    "class missing in training": (
        "never_predicted",
        partial(
            evaluate_parameters, population=models.FIVE_CLASSES, corrupt_training=remove_last_class
        ),
    ),
    "swapped score columns": ("worse_than_chance", evaluate_reversed_scores),
    "predictions of another model": ("predictions_disagree", evaluate_predictions_of_other_model),
    "five nearest neighbors": ("saturated_scores", evaluate_nearest_neighbors),
    "balanced class weights": (
        "miscalibrated",
        partial(evaluate_parameters, population=models.RARE, class_weight="balanced"),
    ),
    "strong regularization": (
        "miscalibrated",
        partial(evaluate_parameters, population=models.BALANCED, C=0.0005),
    ),
    "costs at a threshold of 0.5": ("costly_threshold", partial(evaluate_costs, threshold=0.5)),
    "grades in the wrong order": (
        "alphabetical_order",
        partial(evaluate_named_grades, names="none mild moderate severe critical"),
    ),
    "omitted effect": ("weak_slice", evaluate_omitted_effect),
    "flipped labels": ("weak_slice", evaluate_flipped_labels),
    "recall 0.54 and 0.91 at equal accuracy": (
        "weak_slice",
        partial(
            synthetic_errors.evaluate_recall_by_sex, recalls=(0.54, 0.91), specificities=(0.96, 0.8)
        ),
    ),
    "AUC 0.91 and 0.72": (
        "weak_slice",
        partial(synthetic_errors.evaluate_auc_by_month, aucs=(0.91, 0.72), prevalences=(0.1, 0.1)),
    ),
    "slope 0.7": ("miscalibrated", partial(synthetic_errors.evaluate_calibration_slope, slope=0.7)),
    "mislabelled class in retraining": (
        "regressions",
        partial(evaluate_against_baseline, corrupt_training=mislabel_last_class),
    ),
}
# The same for scenarios in which that warning would be a false positive.
CONTROLS = {
    "costs at the optimal threshold": ("costly_threshold", partial(evaluate_costs, threshold=0.1)),
    "grades in the right order": (
        "alphabetical_order",
        partial(evaluate_named_grades, names="A B C D E"),
    ),
    "errors unrelated to the order": (
        "alphabetical_order",
        synthetic_errors.evaluate_unordered_errors,
    ),
    "equal recall at different prevalences": (
        "weak_slice",
        partial(
            synthetic_errors.evaluate_recall_by_sex, recalls=(0.6, 0.6), prevalences=(0.1, 0.5)
        ),
    ),
    "equal AUC at different prevalences": (
        "weak_slice",
        partial(
            synthetic_errors.evaluate_auc_by_month,
            aucs=(0.85,) * 6,
            prevalences=(0.03, 0.05, 0.1, 0.1, 0.15, 0.2),
        ),
    ),
    "slope 1": ("miscalibrated", partial(synthetic_errors.evaluate_calibration_slope, slope=1)),
    "retraining on equivalent data": (
        "regressions",
        partial(evaluate_against_baseline, corrupt_training=lambda dataset: dataset),
    ),
}


def count_warnings(create_report, repeat_count, seed=0):
    """Return the number of reports with each warning code, and under "any" with at least one."""
    rng = np.random.default_rng(seed)
    counts = Counter()
    for _ in range(repeat_count):
        findings = create_report(rng).findings
        codes = [finding.code for finding in findings if finding.severity == "warning"]
        counts.update([*codes, "any"] if codes else [])
    return counts


def measure_warning_rate(scenario, repeat_count):
    """Return the fraction of reports with the warning that `scenario` is about."""
    code, create_report = (FAULTS | CONTROLS)[scenario]
    return count_warnings(create_report, repeat_count)[code] / repeat_count


def print_sound_model_counts(model_name, repeat_count):
    """Print the warnings of one kind of model on each population, and their totals."""
    populations = models.GENERATED_POPULATIONS
    if "EVALREPORT_TEST_DATA" in os.environ:
        populations = populations | models.REFERENCE_POPULATIONS
    totals = Counter()
    for seed, (name, population) in enumerate(populations.items()):
        create_report = partial(
            evaluate_without_fault, population=population, create_model=MODEL_FACTORIES[model_name]
        )
        counts = count_warnings(create_report, repeat_count, seed)
        print(f"{model_name}, {name}, of {repeat_count}: {dict(counts)}", flush=True)
        totals += counts
    print(f"{model_name}, of {repeat_count * len(populations)}: {dict(totals)}")


def main():
    """Print the warning counts of sound models, then the rate in each fault and control."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--only", choices=[*MODEL_FACTORIES, "faults"])
    arguments = parser.parse_args()
    for model_name in MODEL_FACTORIES:
        if arguments.only in (None, model_name):
            print_sound_model_counts(model_name, arguments.repeats)
    if arguments.only in (None, "faults"):
        for scenario, (code, _) in (FAULTS | CONTROLS).items():
            rate = measure_warning_rate(scenario, arguments.repeats)
            print(f"{code}, {scenario}: reported in {rate:.1%}", flush=True)


if __name__ == "__main__":
    main()
