import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from evalreport import Accumulator, Metric, evaluate, log_evaluation
from evalreport.comparison.block_pairing import BlockComparison
from evalreport.comparison.pairing import NotPairedError
from evalreport.serialization import report_json
from evalreport.utils import limits
from tests import data_generators


def get_results(report):
    """Return the results as a later process reads them from report.json."""
    return report_json.decode(report_json.encode(report._results), "report.json").results


def generate_two_models(row_count=4000, class_count=2, gain=0.01, seed=0):
    rng = np.random.default_rng(seed)
    y, noise = (
        rng.integers(class_count, size=row_count),
        rng.standard_normal((row_count, class_count)),
    )
    return y, *(
        data_generators.generate_scores(y, class_count, accuracy, rng, noise)
        for accuracy in (0.85, 0.85 + gain)
    )


def test_block_test_of_a_mean_agrees_with_the_paired_t_test_on_rows():
    y, old, new = generate_two_models(20_000)
    candidate, baseline = (get_results(evaluate(y, scores=scores)) for scores in (new, old))
    expected = stats.ttest_rel((new[:, 1] - y) ** 2, (old[:, 1] - y) ** 2).confidence_interval()
    test = BlockComparison(candidate, baseline).compare_metric("brier", np.mean(expected))
    assert test.high - test.low == pytest.approx(expected.high - expected.low, rel=0.2)


@pytest.mark.parametrize("option", ["ids", "groups"])
def test_sums_do_not_depend_on_row_order(option):
    y, scores, _ = generate_two_models()
    keys = np.arange(len(y)) // (1 if option == "ids" else 7)
    metrics = [Metric("error", lambda y, y_pred: np.mean(y != y_pred))]
    first, second = (
        get_results(
            evaluate(y[order], scores=scores[order], metrics=metrics, **{option: keys[order]})
        )
        for order in (np.arange(len(y)), np.random.default_rng(0).permutation(len(y)))
    )
    for key in ("accuracy", "balanced_accuracy", "roc_auc", "brier", "error"):
        sums, shuffled_sums = BlockComparison(first, second).get_sums(key)
        assert sums.sums.any()
        np.testing.assert_allclose(sums.sums, shuffled_sums.sums, rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(("option", "rows_per_key"), [("ids", 1), ("ids", 40), ("groups", 40)])
def test_merged_streams_have_the_sums_of_one_call(option, rows_per_key, is_long, monkeypatch):
    if is_long:
        monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 0)
    y, scores, _ = generate_two_models(8000)
    rng = np.random.default_rng(0)
    columns = {
        option: np.array([f"key {index // rows_per_key}" for index in range(len(y))]),
        "sample_weight": rng.exponential(size=len(y)),
    }
    accumulators = [Accumulator(labels=[0, 1]) for _ in range(2)]
    for accumulator, rows in zip(accumulators, np.split(rng.permutation(len(y)), 2), strict=True):
        batch_columns = {name: column[rows] for name, column in columns.items()}
        accumulator.update(y[rows], scores=scores[rows], **batch_columns)
    first, second = (pickle.loads(pickle.dumps(accumulator)) for accumulator in accumulators)
    first.merge(second)
    streamed = get_results(first.report())
    comparison = BlockComparison(streamed, get_results(evaluate(y, scores=scores, **columns)))
    assert streamed.is_binned == is_long
    for key in ("accuracy", "balanced_accuracy", "roc_auc", "brier", "f1"):
        actual, expected = (metric.sums for metric in comparison.get_sums(key))
        tolerance = 0.08 if is_long else 1e-4
        assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("task", ["classification", "multilabel", "segmentation", "regression"])
def test_long_stream_of_each_task_is_paired_with_one_call(task, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 0)
    rng, options = np.random.default_rng(0), {"task": task, "labels": range(3)}
    if task == "classification":
        y, scores, _ = generate_two_models(600, 3)
        outputs = {"scores": scores}
    elif task == "multilabel":
        y, scores = data_generators.generate_label_sets(600, 3, rng)
        outputs = {"scores": scores}
    elif task == "segmentation":
        y, _ = data_generators.generate_masks(60, 3, rng, side=8)
        outputs = {"scores": data_generators.generate_mask_scores(y, 3, rng, 0.8)}
    else:
        y, options = rng.normal(size=600), {"task": task}
        outputs = {"y_pred": y + rng.normal(size=600)}
    accumulator = Accumulator(**options)
    accumulator.update(y, ids=np.arange(len(y)), **outputs)
    streamed = get_results(accumulator.report())
    one_call = get_results(evaluate(y, ids=np.arange(len(y)), **outputs, **options))
    for key in streamed.schema.task.decision_keys:
        actual, expected = BlockComparison(streamed, one_call).get_sums(key)
        assert np.corrcoef(actual.sums, expected.sums)[0, 1] > 0.98


@pytest.mark.parametrize("class_count", [2, 5])
def test_default_calls_are_paired_through_mlflow(class_count, run):
    y, old, new = generate_two_models(3000, class_count, gain=0.02)
    log_evaluation(run, y, scores=old)
    report = evaluate(y, scores=new, baseline=run.info.run_id)
    ranking_key = "roc_auc" if class_count == 2 else "roc_auc_macro"
    keys = ["accuracy", "balanced_accuracy", ranking_key, "brier"]
    assert report.comparison.loc[keys, "paired"].all()
    assert report.verdict == "better"
    assert "block sums" in report.html() and "is unpaired" not in report.html()


def test_few_discordant_rows_are_not_significant():
    y = np.random.default_rng(0).integers(2, size=5000)
    candidate, baseline = (
        get_results(evaluate(y, y ^ (np.arange(len(y)) < error_count)))
        for error_count in (500, 505)
    )
    # McNemar's exact test gives 0.0625, and an uncorrected t test 0.024.
    assert BlockComparison(candidate, baseline).compare_metric("accuracy", 0.001).p_value > 0.05


def test_folds_widen_the_interval(tmp_path):
    y, old, new = generate_two_models()
    widths = []
    for folds in (None, np.arange(len(y)) % 5):
        evaluate(y, scores=old, folds=folds).save(tmp_path / "report.json")
        report = evaluate(y, scores=new, folds=folds, baseline=tmp_path / "report.json")
        change = report.comparison.loc["accuracy"]
        assert change["paired"]
        widths.append(change["high"] - change["low"])
    assert widths[1] >= 0.999 * np.sqrt(1 + 5 / 4) * widths[0]


def test_sums_stay_under_100_kilobytes_with_many_named_metrics():
    y, predicted, _ = data_generators.generate_predictions(20_000, 100)
    keys = [f"recall_by_class/{label}" for label in range(100)]
    results = get_results(evaluate(y, predicted, metrics=keys))
    without_sums = report_json.encode(replace(results, block_sums=None))
    assert {"accuracy", keys[0]} <= results.block_sums.metrics.keys()
    assert len(report_json.encode(results)) - len(without_sums) < 100_000


def test_masks_and_label_sets_have_sums_for_their_verdict():
    rng = np.random.default_rng(0)
    masks = evaluate(*data_generators.generate_masks(60, 3, rng), task="segmentation")
    y = rng.random((500, 4)) < 0.3
    label_sets = evaluate(y, y ^ (rng.random(y.shape) < 0.1), task="multilabel")
    for results in map(get_results, (masks, label_sets)):
        assert set(results.schema.task.decision_keys) <= results.block_sums.metrics.keys()


@pytest.mark.parametrize(
    "options",
    [
        {"row_count": 150},
        {"row_count": 5000, "groups": np.arange(5000) % 25},
        {"row_count": 5000, "sample_weight": np.arange(5000) < 150},
    ],
)
def test_small_test_set_stores_no_sums(options):
    y, scores, _ = generate_two_models(options.pop("row_count"))
    assert get_results(evaluate(y, scores=scores, **options)).block_sums is None


def test_stream_without_keys_stores_no_sums():
    y, scores, _ = generate_two_models()
    accumulator = Accumulator(labels=[0, 1])
    accumulator.update(y, scores=scores)
    assert get_results(accumulator.report()).block_sums is None


def test_different_keys_are_not_paired():
    y, scores, _ = generate_two_models()
    indices = np.arange(len(y))
    by_index = get_results(evaluate(y, scores=scores))
    by_group = get_results(evaluate(y, scores=scores, groups=indices // 5))
    by_other_group = get_results(evaluate(y, scores=scores, groups=indices // 6))
    reversed_rows = get_results(evaluate(y[::-1], scores=scores[::-1]))
    for candidate, baseline, reason in [
        (by_index, by_group, "keyed by index here and by group"),
        (by_group, by_other_group, "the groups differ"),
        (by_index, reversed_rows, "another order"),
    ]:
        with pytest.raises(NotPairedError, match=reason):
            BlockComparison(candidate, baseline)
