"""The false verdict rate between equal models, and the power to find a true gain.

Run `python -m benchmarks.verdicts`. docs/statistics.md has the results.
"""

import argparse
import itertools
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import special

from evalreport import Accumulator, evaluate
from evalreport.aggregation.blocks import BUCKET_COUNT, MIN_BLOCK_ROWS, UnitKeys, join_buckets
from evalreport.aggregation.id_checksum import hash_ids
from evalreport.stats.differences import run_block_t_test
from evalreport.utils import limits
from tests import data_generators

AVERAGES = tuple(
    f"{key}_{average}"
    for key in ("roc_auc", "average_precision")
    for average in ("macro", "weighted", "micro")
)
KEYS = (
    "accuracy",
    "balanced_accuracy",
    "f1_macro",
    "mcc",
    "f1",
    "roc_auc",
    *AVERAGES,
    "average_precision",
    "ks",
    "npv",
    "log_loss",
    "brier",
    "iou_macro",
)


@dataclass(frozen=True)
class Setting:
    """The data and the calls of one simulated comparison.

    Attributes
    ----------
    pairing : str
        "rows": the baseline is a report in memory. "blocks": it is a saved report.json, and both
        calls have default arguments. "stream": it is saved, and both sides are streams with ids,
        in different row orders. "long stream": the same, past the limit for keeping rows.
        "none": the models are evaluated on different rows.
    gain : float
        The candidate's true accuracy minus the baseline's.
    rare_share : float or None
        The share of the last class. By default the classes are balanced.
    outputs : tuple of str
        The model outputs that are passed.
    group_size : int or None
        The rows in each group. A model's noise has a correlation of 0.5 within a group.
    noise_correlation : float
        The correlation between the two models' noise.
    """

    pairing: str = "rows"
    row_count: int = 2000
    class_count: int = 2
    accuracy: float = 0.85
    gain: float = 0.0
    rare_share: float | None = None
    outputs: tuple[str, ...] = ("scores",)
    group_size: int | None = None
    noise_correlation: float = 0.8
    primary_metric: str | None = None


def draw_noise(setting, rng):
    """Return standard normal noise of shape (rows, classes), correlated within the groups."""
    noise = rng.standard_normal((setting.row_count, setting.class_count))
    if setting.group_size is None:
        return noise
    group_noise = rng.standard_normal(noise.shape)[np.arange(len(noise)) // setting.group_size]
    return (noise + group_noise) / np.sqrt(2)


def generate_arguments(setting, rng):
    """Return the per-row arguments of the baseline and of the candidate."""
    shares = data_generators.make_class_shares(setting.class_count, setting.rare_share)
    indices, models = np.arange(setting.row_count), []
    for accuracy in (setting.accuracy, setting.accuracy + setting.gain):
        if not models or setting.pairing == "none":
            y = rng.choice(setting.class_count, setting.row_count, p=shares)
            if setting.group_size:  # One class in a group, so that its noise affects all its rows.
                y = y[indices // setting.group_size]
            shared_noise = draw_noise(setting, rng)
        features = np.sqrt(setting.noise_correlation) * shared_noise
        features += np.sqrt(1 - setting.noise_correlation) * draw_noise(setting, rng)
        separation = data_generators.compute_separation(accuracy, setting.class_count)
        features[indices, y] += separation
        scores = special.softmax(separation * features, axis=1)
        outputs = {"scores": scores, "y_pred": scores.argmax(axis=1)}
        arguments = {"y": y, **{name: outputs[name] for name in setting.outputs}}
        if setting.pairing != "blocks":
            arguments["ids"] = indices + len(y) * len(models) * (setting.pairing == "none")
        if setting.group_size:
            arguments["groups"] = indices // setting.group_size
        models.append(arguments)
    return models


def evaluate_stream(arguments, rng, **options):
    """Return the report of an `Accumulator` that gets the rows in four shuffled batches."""
    accumulator = Accumulator(**options)
    for rows in np.array_split(rng.permutation(len(arguments["y"])), 4):
        accumulator.update(**{name: column[rows] for name, column in arguments.items()})
    return accumulator.report()


def compare_models(setting, rng):
    """Return the candidate's report, with a baseline as `setting.pairing` says."""
    baseline_arguments, arguments = generate_arguments(setting, rng)
    options = {"labels": range(setting.class_count), "primary_metric": setting.primary_metric}
    if setting.pairing in ("rows", "none"):
        # Naming the averages makes the baseline keep what their paired tests need.
        gates = [f"{key} >= 0" for key in AVERAGES if "scores" in setting.outputs]
        baseline = evaluate(**baseline_arguments, **options, require=gates)
        return evaluate(**arguments, **options, baseline=baseline)

    def evaluate_model(model_arguments, **more_options):
        if setting.pairing == "blocks":
            return evaluate(**model_arguments, **options, **more_options)
        return evaluate_stream(model_arguments, rng, **options, **more_options)

    limit = 0 if setting.pairing == "long stream" else limits.MAX_EXACT_SCORES
    with (
        tempfile.TemporaryDirectory() as directory,
        mock.patch.object(limits, "MAX_EXACT_SCORES", limit),
    ):
        path = Path(directory, "report.json")
        evaluate_model(baseline_arguments).save(path)
        return evaluate_model(arguments, baseline=path)


def compare_unequal_selection_rates(setting, rng):
    """Compare models with the same precision that predict about 3 and 100 rows as positive."""
    report, row_count, precision = None, setting.row_count, 0.25
    for positive_count in (3, 100):
        if report is None or setting.pairing == "none":
            y = rng.random(row_count) < 0.1
            ids = np.arange(row_count) + (0 if report is None else row_count)
        rates = np.where(y, precision / 0.1, (1 - precision) / 0.9) * positive_count / row_count
        options = {"labels": [False, True], "primary_metric": "precision"}
        report = evaluate(y, rng.random(row_count) < rates, ids=ids, baseline=report, **options)
    return report


def compare_masks(setting, rng):
    """Compare two models that are equal because each image's predictions are swapped at random."""
    image_count, class_count = setting.row_count, setting.class_count
    truth, first = data_generators.generate_masks(image_count, class_count, rng, setting.accuracy)
    second_truth, second = data_generators.generate_masks(
        image_count, class_count, rng, setting.accuracy
    )
    if setting.pairing != "none":
        second = np.where(second == second_truth, truth, (truth + 1) % class_count)
        is_swapped = (rng.random(image_count) < 0.5)[:, None, None]
        first, second = np.where(is_swapped, first, second), np.where(is_swapped, second, first)
        second_truth = truth
    options = {"task": "segmentation", "labels": range(class_count)}
    return evaluate(second_truth, second, baseline=evaluate(truth, first, **options), **options)


def simulate_verdicts(setting, repeats, seed=0, compare=compare_models, keys=KEYS):
    """Return the rate of verdicts for the "default" verdict and for each of `keys`.

    With a gain, that is the rate of "better", and otherwise of "better", "worse" and "mixed".
    """
    rng = np.random.default_rng(seed)
    reports = (compare(setting, rng) for _ in range(repeats))
    verdicts = [{"default": report.verdict, **report.comparison["verdict"]} for report in reports]
    frame = pd.DataFrame(verdicts, columns=["default", *keys]).dropna(axis=1, how="all")
    return frame.isin(["better"] if setting.gain else ["better", "worse", "mixed"]).mean()


def tabulate_verdicts(settings, repeats, **options):
    """Return a frame by setting, with the default verdict's rate and the highest of any metric."""
    rows = []
    for seed, setting in enumerate(settings):
        rates = simulate_verdicts(setting, repeats, seed, **options)
        rows.append({**vars(setting), "default": rates["default"], "max": rates.max()})
    frame = pd.DataFrame(rows).astype({"outputs": str})
    return frame.loc[:, (frame.nunique(dropna=False) > 1) | frame.columns.isin(["default", "max"])]


def measure_row_false_verdicts(repeats):
    """Return the false verdict rates of comparisons that are paired by rows or unpaired."""
    shapes = [
        Setting(),
        Setting(rare_share=0.02),
        Setting(accuracy=0.98),
        Setting(class_count=6),
    ]
    pairings = "rows", "none"
    settings = [
        replace(shape, row_count=row_count, pairing=pairing)
        for row_count, shape, pairing in itertools.product([100, 2000], shapes, pairings)
    ]
    settings += [
        replace(shape, outputs=outputs)
        for outputs, shape in itertools.product([("y_pred",), ("y_pred", "scores")], shapes)
    ]
    selection_settings = [Setting(pairing) for pairing in pairings]
    mask_settings = [Setting(pairing, 40, 5) for pairing in pairings]
    return pd.concat(
        {
            "classes": tabulate_verdicts(settings, repeats),
            "selection rates": tabulate_verdicts(
                selection_settings, repeats, compare=compare_unequal_selection_rates, keys=()
            ),
            "masks": tabulate_verdicts(mask_settings, repeats, compare=compare_masks),
        }
    )


def measure_block_false_verdicts(repeats):
    """Return the false verdict rates of comparisons that are paired by block sums."""
    labels_only = Setting("blocks", outputs=("y_pred",))
    both = Setting("blocks", outputs=("y_pred", "scores"))
    settings = [
        replace(labels_only, row_count=10_000),
        replace(labels_only, row_count=250, noise_correlation=0.99),  # About 7 discordant rows.
        replace(labels_only, group_size=50),
        replace(both, row_count=10_000, group_size=20),
        replace(both, rare_share=0.01),
        replace(both, row_count=500, class_count=6),
        replace(both, pairing="stream"),
    ]
    return tabulate_verdicts(settings, repeats)


def measure_power(repeats):
    """Return how often a gain in accuracy from 0.85 to 0.86 on 10,000 rows is found."""
    calls = (("y_pred",), None), (("scores",), None), (("y_pred",), "accuracy")
    settings = [
        Setting(pairing, 10_000, gain=0.01, outputs=outputs, primary_metric=primary_metric)
        for outputs, primary_metric in calls
        for pairing in ("blocks", "stream", "rows", "none")
    ]
    return tabulate_verdicts(settings, repeats, keys=())


def measure_long_stream_power(repeats):
    """Return the same rate for streams that keep no rows, which are slower to simulate."""
    setting = Setting("long stream", 10_000, gain=0.01, outputs=("y_pred",))
    return tabulate_verdicts([setting], repeats, keys=())


def measure_block_test(repeats):
    """Return the rejection rate of the block test alone, on accuracy. It builds no reports."""
    rng, rates = np.random.default_rng(0), {}
    settings = {
        "a gain on 10,000 rows": Setting(row_count=10_000, gain=0.01),
        "equal on 2,000 rows": Setting(),
        "equal on 250 similar rows": Setting(row_count=250, noise_correlation=0.99),
        "equal on 40 groups": Setting(group_size=50),
        "equal on 500 groups": Setting(group_size=4),
    }
    for name, setting in settings.items():
        row_count, group_size = setting.row_count, setting.group_size or 1
        buckets = UnitKeys("group", hash_ids(np.arange(row_count) // group_size)).compute_buckets()
        sizes = np.bincount(buckets, minlength=BUCKET_COUNT)
        blocks = join_buckets(sizes, sizes // group_size, MIN_BLOCK_ROWS)[buckets]
        limits_by_model = special.ndtri([setting.accuracy, setting.accuracy + setting.gain])
        noise_setting, rejections = replace(setting, class_count=3), []
        for _ in range(repeats):
            noise = draw_noise(noise_setting, rng)
            correlation = setting.noise_correlation
            errors = correlation**0.5 * noise[:, :1] + (1 - correlation) ** 0.5 * noise[:, 1:]
            gains = (errors < limits_by_model) @ [-1.0, 1.0]
            sums = np.bincount(blocks, gains - gains.mean()) / row_count
            padding = 0 if setting.group_size else 1 / row_count
            test = run_block_t_test(gains.mean(), sums, padding, len(sums) - 1)
            rejections.append(test.p_value < 0.05)
        rates[name] = np.mean(rejections)
    return pd.Series(rates)


def measure_power_by_metric(repeats):
    """Return, for each key, how often a true gain of four standard errors is found."""
    rng, rates = np.random.default_rng(0), {}

    def simulate_comparisons(setting, count):
        reports = (compare_models(setting, rng) for _ in range(count))
        return pd.concat([report.comparison.reindex(KEYS) for report in reports]).groupby(level=0)

    for class_count, rare_share in (2, None), (6, None), (2, 0.1):
        setting = Setting("rows", 2000, class_count, 0.8, 0.02, rare_share, ("y_pred", "scores"))
        differences = simulate_comparisons(setting, repeats // 2)["difference"]
        gains = (setting.gain * 4 * differences.std() / differences.mean().abs()).dropna().round(3)
        for gain, keys in gains.groupby(gains):
            verdicts = simulate_comparisons(replace(setting, gain=gain), repeats // 4)["verdict"]
            shares = verdicts.agg(lambda column: (column == "better").mean())
            rates.setdefault((class_count, rare_share), {}).update(shares[keys.index])
    return pd.DataFrame(rates)


def measure_gate_pass_rates(repeats):
    """Return how often a model whose true metrics equal the limit passes each `low` gate."""
    rng, rates = np.random.default_rng(0), {}
    gates = [f"low({key}) >= 0.9" for key in ("accuracy", "recall", "balanced_accuracy")]
    for row_count, positive_share in itertools.product([100, 2000], [0.5, 0.1]):
        passed = []
        for _ in range(repeats):
            y = rng.random(row_count) < positive_share
            report = evaluate(y, y ^ (rng.random(row_count) < 0.1), require=gates)
            passed.append(report.gates["passed"].to_numpy())
        rates[row_count, positive_share] = np.mean(passed, axis=0)
    return pd.DataFrame(rates, index=gates).T


def main():
    """Print the tables that the command line selects."""
    tables = {
        "gates": measure_gate_pass_rates,
        "power": measure_power,
        "long-stream": measure_long_stream_power,
        "block-test": measure_block_test,
        "metrics": measure_power_by_metric,
        "rows": measure_row_false_verdicts,
        "blocks": measure_block_false_verdicts,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--only", choices=tables)
    arguments = parser.parse_args()
    for name, measure in tables.items():
        if arguments.only in (None, name):
            print(measure(arguments.repeats).round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
