import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks import coverage
from evalreport import evaluate
from evalreport.metrics.metric_set import CLASS_METRICS
from evalreport.metrics.rankings import RocAuc
from evalreport.variance.sample import Sample
from tests import data_generators


def test_delong_matches_the_reference(reference):
    frame = pd.read_csv(reference / "data" / "two_class_example.csv")
    report = evaluate(frame["truth"], scores=frame["Class1"], pos_label="Class1")
    assert report.metrics["roc_auc"] == pytest.approx(0.9393138574, abs=1e-10)
    variances = report._source.aggregated.overall.rankings.columns[0].compute_variances(RocAuc())
    assert variances.sum() ** 0.5 == pytest.approx(0.0097189227, abs=1e-10)


def test_accuracy_has_the_clopper_pearson_interval():
    y = np.arange(3467) % 2
    report = evaluate(y, np.where(np.arange(3467) < 2457, y, 1 - y))
    assert report.intervals["accuracy"] == pytest.approx(
        tuple(stats.binomtest(2457, 3467).proportion_ci())
    )


@pytest.mark.parametrize("unanswered", [0, 0.3])
@pytest.mark.parametrize("task", ["classification", "segmentation"])
def test_jackknife_variance_equals_brute_force_leave_one_out(task, unanswered):
    y, y_pred = (
        data_generators.generate_masks(25, 3, np.random.default_rng(0))
        if task == "segmentation"
        else data_generators.generate_predictions(60, 3, 0.6)[:2]
    )
    is_unanswered = np.random.default_rng(1).random(y.shape) < unanswered * (y != 1)
    y_pred, options = np.where(is_unanswered, 9, y_pred), {"task": task, "ignore_label": 9}
    report = evaluate(y, y_pred, **options)
    units = Sample(report._source.aggregated.overall, report._schema)
    leave_one_out = pd.DataFrame(
        [
            dict(evaluate(np.delete(y, i, 0), np.delete(y_pred, i, 0), **options).metrics)
            for i in range(len(y))
        ]
    )
    for key in leave_one_out.columns.intersection(list(CLASS_METRICS.metrics)):
        influence = units.count_model.jackknife.compute_influence(
            CLASS_METRICS.metrics[key].formula
        )
        variance = units.design.compute_variance(influence)
        assert variance == pytest.approx(
            leave_one_out[key].var(ddof=0) * (len(y) - 1),
            rel=0.05 if key.startswith(("specificity", "ovr", "npv")) else 1e-6,
        ), key


def test_unequal_weights_widen_intervals_regardless_of_scale():
    y, y_pred, scores = data_generators.generate_predictions(2000, 3)
    weights = np.random.default_rng(0).lognormal(0, 1, 2000)
    unweighted, weighted, scaled, uniform = (
        evaluate(y, y_pred, scores, sample_weight=w).intervals
        for w in (None, weights, weights * 1e-9, np.full(2000, 7))
    )
    for key in [*unweighted, "recall_by_class/1", "f1_by_class/1", "roc_auc_by_class/1"]:
        assert scaled[key] == pytest.approx(weighted[key]) and uniform[key] == pytest.approx(
            unweighted[key]
        )
        assert np.ptp(weighted[key]) > np.ptp(unweighted[key])


def test_missing_interval_reports_the_minimum_row_count():
    intervals = evaluate([0] * 20 + [1] * 2, scores=np.linspace(0, 1, 22)).intervals
    for key, message in [("f1_macro", "3 rows in each class"), ("roc_auc", "5 rows")]:
        with pytest.raises(KeyError, match=message):
            intervals[key]


def test_absent_class_in_a_small_sample_prevents_macro_intervals():
    y, y_pred, _ = data_generators.generate_predictions(1000, 2)
    assert "f1_macro" not in evaluate(y[:100], y_pred[:100], labels=range(3)).intervals
    assert "f1_macro" in evaluate(y, y_pred, labels=range(3)).intervals


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario",
    [
        coverage.Scenario("classification", 1000, 2, 0.02, 0.99, "none"),
        coverage.Scenario("classification", 100, 6, None, 0.7, "independent"),
        coverage.Scenario("classification", 1000, 2, None, 0.99, "on errors", mislabelled=True),
        coverage.Scenario("multilabel", 100, 8, None, 0.99, "none"),
        coverage.Scenario("segmentation", 40, 3, None, 0.7, "none"),
    ],
)
def test_interval_coverage_in_simulation(scenario):
    results = pd.DataFrame(coverage.simulate(scenario, repeats=400, rows=50_000))
    assert len(results) >= 8
    assert results["coverage"].min() >= 0.92, results


def test_unobserved_false_positive_has_the_weight_of_a_negative():
    y = np.repeat([1, 0], [500, 2000])
    report = evaluate(y, np.arange(2500) < 80, sample_weight=np.where(y, 1, 50))
    # The exact Poisson upper bound for 0 observed false positives is 3.69.
    assert report.intervals["precision"] == pytest.approx((80 / (80 + 3.69 * 50), 1), abs=0.01)
    assert report.intervals["recall"] == pytest.approx(
        evaluate(y, np.arange(2500) < 80).intervals["recall"]
    )


@pytest.mark.parametrize("key", ["log_loss", "brier"])
def test_large_sample_loss_has_the_t_interval(key):
    y, _, scores = data_generators.generate_predictions(50_000, 2)
    true = scores[np.arange(len(y)), y]
    losses = -np.log(true) if key == "log_loss" else (1 - true) ** 2
    expected = stats.ttest_1samp(losses, 0).confidence_interval()
    actual = evaluate(y, scores=scores).intervals[key]
    assert actual == pytest.approx(tuple(expected), abs=0.05 * (expected.high - expected.low))


def test_brier_interval_is_clipped_to_its_range():
    y = np.arange(100) % 2
    assert evaluate(y, scores=1.0 - y).intervals["brier"][1] == 1


def test_weighted_accuracy_matches_the_fay_feuer_interval():
    y = np.repeat([1, 0], [500, 2000])
    report = evaluate(y, np.arange(2500) < 200, sample_weight=np.where(y, 1, 50))
    low, high = (100_500 * (1 - bound) for bound in reversed(report.intervals["accuracy"]))
    # Fay and Feuer's interval for a weighted sum of Poisson counts: 300 errors of weight 1.
    mean, variance = 300 + 50, 300 + 50**2
    assert high == pytest.approx(
        stats.gamma.ppf(0.975, mean**2 / variance, scale=variance / mean), rel=0.01
    )
    assert low == pytest.approx(stats.gamma.ppf(0.025, 300), rel=0.01)


@pytest.mark.parametrize("minority_fraction", [None, 0.1])
def test_micro_average_interval_width_matches_the_bootstrap(minority_fraction):
    y, _, scores = data_generators.generate_predictions(3000, 5, 0.7, minority_fraction)
    rng, intervals = np.random.default_rng(0), evaluate(y, scores=scores).intervals
    samples = [rng.integers(3000, size=3000) for _ in range(200)]
    for key, area in [("roc_auc", roc_auc_score), ("average_precision", average_precision_score)]:
        values = [area(np.eye(5)[y[rows]].ravel(), scores[rows].ravel()) for rows in samples]
        assert 0.9 < np.ptp(intervals[f"{key}_micro"]) / (2 * 1.96 * np.std(values)) < 1.4


def test_macro_average_precision_interval_corrects_for_bias():
    def build_report(rows, seed):
        y, _, scores = data_generators.generate_predictions(rows, 60, 0.1, seed=seed)
        return evaluate(y, scores=scores)

    key = "average_precision_macro"
    truth, samples = (
        build_report(100_000, 99).metrics[key],
        [build_report(3000, seed) for seed in range(20)],
    )
    assert all(sample.metrics[key] > truth for sample in samples)
    assert sum(sample.intervals[key][0] < truth for sample in samples) >= 18
