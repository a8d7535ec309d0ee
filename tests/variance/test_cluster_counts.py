import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import groups as simulation
from evalreport import Accumulator, Report, evaluate, log_evaluation
from evalreport.metrics.metric_set import CLASS_METRICS
from evalreport.metrics.ranking_variance import compute_class_variances
from evalreport.metrics.rankings import RocAuc
from evalreport.utils import limits
from evalreport.variance.sample import Sample
from tests import data_generators
from tests.data_generators import GroupSetting, generate_grouped_scores
from tests.support import assert_input_error, assert_same_metrics, get_finding_codes, render_report


def generate_grouped_data(count=60, seed=0, gains=(0,), **setting):
    setting = GroupSetting(count, 0.6, **setting)
    return generate_grouped_scores(setting, np.random.default_rng(seed), gains=gains)


def build_sample(report):
    return Sample(report._source.aggregated.overall, report._schema)


def test_clustered_auc_standard_error_matches_the_reference(reference):
    visits = pd.read_csv(reference / "data" / "pbc_visits.csv")
    report = evaluate(visits["died"], scores=visits["bilirubin"], groups=visits["patient"])
    assert compute_class_variances(build_sample(report), RocAuc()).components[
        0, 1
    ] ** 0.5 == pytest.approx(0.026228, rel=0.02)
    assert np.ptp(report.intervals["roc_auc"]) == pytest.approx(2 * 1.96 * 0.026228, rel=0.15)


@pytest.mark.parametrize("task", ["classification", "multilabel"])
@pytest.mark.parametrize("weighted", [False, True])
def test_variance_equals_leave_one_group_out(task, weighted):
    group, y, (scores,) = generate_grouped_data(
        40, classes=3, has_one_class_per_group=False, has_skewed_sizes=True, task=task
    )
    weights = np.random.default_rng(1).uniform(1, 3, len(y)) if weighted else np.ones(len(y))

    def build_report(rows, **options):
        return evaluate(
            y[rows], scores=scores[rows], sample_weight=weights[rows], task=task, **options
        )

    full_report = build_report(group >= 0, groups=group)
    assert_same_metrics(full_report, build_report(group >= 0))
    leave_one_out = pd.DataFrame(
        [dict(build_report(group != group_index).metrics) for group_index in range(40)]
    )
    for key in leave_one_out.columns.intersection(list(full_report.intervals)).drop(
        "ece", errors="ignore"
    ):
        actual = (
            CLASS_METRICS.metrics[key]
            .build_interval(build_sample(full_report), full_report._metric_values.per_class)
            .variance
        )
        exact = key in ("accuracy", "f1_macro", "f1_micro", "mcc")
        expected = pytest.approx(leave_one_out[key].var(ddof=0) * 39, rel=1e-6 if exact else 0.3)
        assert actual == expected, key


def test_repeated_ids_count_as_groups_and_pair_in_order():
    group, y, (baseline_output, candidate_output) = generate_grouped_data(gains=(0, 0.05))
    names = np.array([f"p{group_index}" for group_index in group], dtype=object)
    by_ids = evaluate(
        y,
        scores=candidate_output,
        ids=names,
        baseline=evaluate(y, scores=baseline_output, ids=names),
    )
    explicit = evaluate(y, scores=candidate_output, groups=group)
    assert by_ids.intervals["roc_auc"] == pytest.approx(explicit.intervals["roc_auc"])
    assert "repeated_ids" in get_finding_codes(by_ids)
    assert "repeated_ids" not in get_finding_codes(explicit)
    assert by_ids.comparison.loc[["accuracy", "roc_auc", "brier", "f1"], "paired"].all()
    assert "in 60 groups" in render_report(explicit)


def test_paired_test_matches_a_t_test_on_group_means():
    rng = np.random.default_rng(0)
    group, y = np.repeat(np.arange(400), 10), rng.integers(2, size=4000)
    baseline_output, candidate_output = (
        y ^ (rng.random(4000) < rng.beta(1, 4, 400)[group]) for _ in range(2)
    )
    gains = ((candidate_output == y) * 1.0 - (baseline_output == y)).reshape(400, 10).mean(axis=1)
    expected = stats.ttest_1samp(gains, 0).confidence_interval()
    # Groups that only the baseline knows of count too.
    for candidate_groups, baseline_groups in ((group, None), (None, group)):
        report = evaluate(
            y,
            candidate_output,
            groups=candidate_groups,
            baseline=evaluate(y, baseline_output, groups=baseline_groups),
        )
        actual = tuple(report.comparison.loc["accuracy", ["low", "high"]])
        assert actual == pytest.approx(tuple(expected), abs=0.03 * np.ptp(expected))


def test_missing_interval_reports_the_minimum_group_count():
    y, _, scores = data_generators.generate_predictions(400, 2)
    report = evaluate(y, scores=scores, groups=np.arange(400) % 4)
    assert not report.intervals
    with pytest.raises(KeyError, match="5 groups"):
        report.intervals["accuracy"]
    assert_input_error("groups is missing", y, scores=scores, groups=[None] * 400)


@pytest.mark.parametrize("exact_scores", [10**6, 100])
def test_merged_streams_preserve_groups(exact_scores, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", exact_scores)
    group, y, (scores,) = generate_grouped_data()
    names, site = group.astype(str).astype(object) + "x", group % 3
    parts = [Accumulator(labels=[0, 1]) for _ in range(3)]
    for part, rows in zip(
        parts, np.array_split(np.random.default_rng(0).permutation(len(y)), 3), strict=True
    ):
        part.update(y[rows], scores=scores[rows], groups=names[rows], slices={"site": site[rows]})
        part._builder.compress()
    parts[0].merge(parts[1])
    parts[0].merge(parts[2])
    streamed, full_report = parts[0].report(), evaluate(y, scores=scores, groups=group)
    for key in ("accuracy", "f1", "mcc", "log_loss", "ece"):
        assert streamed.intervals[key] == pytest.approx(full_report.intervals[key], rel=1e-5), key
    assert ("roc_auc" in streamed.intervals) == (exact_scores > len(y))


def test_duplicated_images_in_one_group_do_not_narrow_the_interval():
    y, y_pred = data_generators.generate_masks(12, 3, np.random.default_rng(0))
    options = {"task": "segmentation"}
    once = evaluate(y, y_pred, **options)
    copies = evaluate(
        y.repeat(5, axis=0), y_pred.repeat(5, axis=0), groups=np.arange(12).repeat(5), **options
    )
    assert copies.intervals["iou_macro"] == pytest.approx(once.intervals["iou_macro"])


def test_logged_rows_keep_the_groups_but_not_their_names(run, client, tmp_path):
    group, y, (scores,) = generate_grouped_data()
    log_evaluation(run, y, scores=scores, groups=group + 987_654_000, log_predictions=True)
    stored = Report.load(run)._record.groups
    assert (stored == group).all()


@pytest.mark.slow
@pytest.mark.parametrize("setting", [GroupSetting(30, 0.8), GroupSetting(60, 0.3, 4)])
def test_clustered_interval_coverage_in_simulation(setting):
    actual = pd.DataFrame(simulation.simulate_coverage(setting, 120, population_size=8000))
    assert actual["coverage"].min() >= 0.9, actual


@pytest.mark.slow
def test_false_positive_rate_of_verdicts_and_slices_is_controlled():
    false_positive_rates = simulation.simulate_verdicts(GroupSetting(30, 0.8), 80)
    assert false_positive_rates[["default", "accuracy", "roc_auc", "weak_slice"]].max() <= 0.09


def test_class_in_two_of_few_groups_prevents_average_intervals():
    def compute_intervals(groups):
        group = np.arange(10 * groups) // 10
        return evaluate(
            group < 2, (group < 2) ^ (np.arange(len(group)) % 7 == 0), groups=group
        ).intervals

    assert "accuracy" in compute_intervals(12) and "kappa" in compute_intervals(30)
    with pytest.raises(KeyError, match="30 groups, or 3 with each class"):
        compute_intervals(12)["kappa"]


@pytest.mark.parametrize("clusters_with_class", [2, 3])
def test_few_masks_require_two_classes_in_three_images(clusters_with_class):
    y = np.zeros((10, 8, 8), dtype=int)
    y[:clusters_with_class, :4] = 1
    intervals = evaluate(y, np.roll(y, 1, axis=1), task="segmentation").intervals
    assert "accuracy" in intervals and ("kappa" in intervals) == (clusters_with_class == 3)


@pytest.mark.parametrize("clusters_with_class", [1, 2])
def test_class_in_at_most_two_groups_has_a_wide_ranking_interval(clusters_with_class):
    def compute_intervals(groups):
        group = np.arange(20 * groups) // 20
        noise = np.random.default_rng(0).normal(size=len(group))
        return evaluate(
            group < clusters_with_class,
            scores=noise + 2 * (group < clusters_with_class),
            groups=group,
        ).intervals

    for key in ("roc_auc", "roc_auc_macro", "roc_auc_weighted"):
        low, high = compute_intervals(40)[key]
        assert low < 0.5 and high > 0.95
    assert "roc_auc" not in compute_intervals(20)


def test_weighted_average_shift_covers_an_extra_rare_class_group():
    group = np.arange(400) // 20
    actual = build_sample(evaluate(group < 4, group < 4, groups=group))
    down_shift = actual.count_model.compute_shifts(
        CLASS_METRICS.metrics["specificity_weighted"].formula
    )[0]
    worse = evaluate(np.append(group < 4, [True] * 20), np.append(group < 4, [False] * 20))
    assert down_shift >= 1 - worse.metrics["specificity_weighted"]
