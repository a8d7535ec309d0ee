"""The speed, interval coverage and false verdicts of entity metrics.

Run `python -m benchmarks.entities speed`, `coverage` or `verdicts`. The first needs seqeval.
"""

import argparse
from contextlib import suppress

import numpy as np

import evalreport
from benchmarks.measure import measure
from evalreport.stats.sampling_design import NoInterval
from evalreport.uncertainty.intervals import IntervalCalculator
from evalreport.variance.sample import Sample

TYPES = ("PER", "LOC", "ORG", "MISC")
TYPE_SHARES = (0.45, 0.3, 0.2, 0.05)
TAGS = ["O", *(f"{prefix}-{name}" for name in TYPES for prefix in "BI")]
OPTIONS = {"task": "token_classification", "labels": range(len(TAGS)), "class_names": TAGS}
KEYS = (
    "entity_f1",
    "entity_precision",
    "entity_recall",
    "entity_f1_macro",
    "entity_f1_by_class/PER",
    "entity_f1_by_class/MISC",
    "entity_precision_by_class/MISC",
    "entity_recall_by_class/MISC",
    "accuracy",
)
MAX_LENGTH = 30
POPULATION_SIZE = 100_000
SENTENCES_PER_DOCUMENT = 10
# The sentence count, the mean share of wrong tags, and whether documents share a difficulty.
SETTINGS = (
    (30, 0.04, False),
    (100, 0.04, False),
    (100, 0.005, False),
    (1000, 0.04, False),
    (300, 0.04, True),
)


def simulate_tags(rng, sentence_count):
    """Return tag indices of shape (sentence_count, MAX_LENGTH), padded with -100."""
    tags = np.zeros((sentence_count, MAX_LENGTH), int)
    start_rates = rng.beta(1.5, 10, sentence_count)
    for column in range(MAX_LENGTH):
        previous = tags[:, column - 1]
        continues = (previous > 0) & (rng.random(sentence_count) < 0.4)
        first_tags = 1 + 2 * rng.choice(len(TYPES), sentence_count, p=TYPE_SHARES)
        starts = rng.random(sentence_count) < start_rates
        tags[:, column] = np.where(continues, previous + previous % 2, first_tags * starts)
    lengths = rng.integers(5, MAX_LENGTH + 1, sentence_count)
    return np.where(np.arange(MAX_LENGTH) < lengths[:, None], tags, -100)


def simulate_error_rates(rng, sentence_count, error_rate, is_grouped):
    """Return each sentence's error rate, which is skewed and may be shared within a document."""
    repeats = SENTENCES_PER_DOCUMENT if is_grouped else 1
    return error_rate * rng.gamma(0.7, 1 / 0.7, sentence_count // repeats).repeat(repeats)


def simulate_predictions(rng, y, error_rates):
    """Replace tags at random: those of entities at twice `error_rates`, and "O" at half."""
    is_wrong = rng.random(y.shape) < error_rates[:, None] * np.where(y > 0, 2, 0.5)
    return np.where(is_wrong, rng.choice([0, 0, 0, *range(len(TAGS))], y.shape), y)


def simulate_test_set(rng, sentence_count, error_rate, is_grouped):
    """Return the true tags, the predictions of two equally good models, and the options."""
    y = simulate_tags(rng, sentence_count)
    rates = simulate_error_rates(rng, sentence_count, error_rate, is_grouped)
    groups = np.arange(sentence_count) // SENTENCES_PER_DOCUMENT if is_grouped else None
    predictions = [simulate_predictions(rng, y, rates) for _ in range(2)]
    return y, predictions, OPTIONS | {"groups": groups}


def compute_intervals(report):
    """Yield each of `KEYS` that has an interval, with it, and skip the report's other analyses."""
    source = report._source
    sample = Sample(source.aggregated.overall, source.schema)
    calculator = IntervalCalculator(sample, source.metric_values, source.request.metric_set)
    for key in source.metric_values.values.keys() & KEYS:
        with suppress(NoInterval):
            yield key, calculator.compute_interval(key)


def measure_coverage(trial_count):
    """Print how often each interval holds the population's value, of the trials that have one."""
    rng = np.random.default_rng(0)
    for sentence_count, *model in SETTINGS:
        y, (y_pred, _), options = simulate_test_set(rng, POPULATION_SIZE, *model)
        population = evalreport.evaluate(y, y_pred, **options).metrics
        hits = {key: [] for key in KEYS}
        for _ in range(trial_count):
            y, (y_pred, _), options = simulate_test_set(rng, sentence_count, *model)
            for key, (low, high) in compute_intervals(evalreport.evaluate(y, y_pred, **options)):
                hits[key].append(low <= population[key] <= high)
        rates = (f"{key} {np.mean(hits[key]):.1%} of {len(hits[key])}" for key in KEYS)
        print((sentence_count, *model), *rates, sep="\n  ", flush=True)


def measure_false_verdicts(trial_count):
    """Print how often one of two equally good models is called better, worse or mixed."""
    rng = np.random.default_rng(1)
    for setting in SETTINGS:
        verdicts = []
        for _ in range(trial_count):
            y, (first, second), options = simulate_test_set(rng, *setting)
            baseline = evalreport.evaluate(y, first, **options)
            verdicts.append(evalreport.evaluate(y, second, baseline=baseline, **options).verdict)
        print(setting, f"{np.isin(verdicts, ['better', 'worse', 'mixed']).mean():.1%}", flush=True)


def measure_speed(token_count=500_000):
    """Print the seconds for the same entity metrics from lists of tags, here and in seqeval."""
    from seqeval import metrics

    rng = np.random.default_rng(0)
    y, (y_pred, _), _ = simulate_test_set(rng, round(token_count / 17.5), 0.04, False)
    true_tags, predicted_tags = (
        [[TAGS[tag] for tag in row if tag >= 0] for row in np.where(y < 0, -1, tags).tolist()]
        for tags in (y, y_pred)
    )

    def evaluate():
        return evalreport.evaluate(true_tags, predicted_tags, task="token_classification")

    calls = {
        "seqeval classification_report": lambda: metrics.classification_report(
            true_tags, predicted_tags
        ),
        "seqeval f1_score": lambda: metrics.f1_score(true_tags, predicted_tags),
        "evalreport metrics": lambda: evaluate().metrics,
        "evalreport metrics from integer arrays": lambda: (
            evalreport.evaluate(y, y_pred, **OPTIONS).metrics
        ),
        "evalreport intervals": lambda: evaluate().intervals,
    }
    print(f"{np.count_nonzero(y >= 0):,} tokens")
    for name, call in calls.items():
        print(f"{name}: {measure(call, time_budget=2, min_calls=3)['seconds']:.3f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["speed", "coverage", "verdicts"])
    parser.add_argument("--trials", type=int, default=400)
    arguments = parser.parse_args()
    if arguments.benchmark == "speed":
        measure_speed()
    elif arguments.benchmark == "coverage":
        measure_coverage(arguments.trials)
    else:
        measure_false_verdicts(arguments.trials)
