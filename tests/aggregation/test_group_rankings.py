import numpy as np
import pytest
from scipy import special
from sklearn.metrics import average_precision_score, roc_auc_score

from evalreport import evaluate
from tests.data_generators import GroupSetting, generate_grouped_scores

AREAS = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}


def group_variances(report):
    averages = report._source.aggregated.overall.group_rankings.averages
    return {key: float(scatter.variance) for key, scatter in averages.items()}


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("sampled_rows", [500, 5000])
def test_averages_allow_for_the_mix_of_easy_and_hard_classes(decimals, sampled_rows, monkeypatch):
    monkeypatch.setattr("evalreport.aggregation.micro_influence._SAMPLE_ROWS", sampled_rows)
    setting = GroupSetting(80, 0, 3, has_unequal_classes=True)
    group, y, (scores,) = generate_grouped_scores(setting, np.random.default_rng(0))
    scores = np.log(scores).round(decimals)
    found = group_variances(evaluate(y, scores=scores, groups=group, score_kind="decision"))
    for key, area in AREAS.items():
        for average in ("weighted", "micro"):
            left = [
                area(np.eye(3)[y[group != one]], scores[group != one], average=average)
                for one in range(80)
            ]
            assert found[f"{key}_{average}"] == pytest.approx(79 * np.var(left), rel=0.25)


def test_a_lone_column_is_pooled_with_its_complement():
    group, y, (scores,) = generate_grouped_scores(GroupSetting(60, 0.3), np.random.default_rng(0))
    lone = (scores[:, 1] * 8).round() / 8
    one, both = (
        group_variances(evaluate(y, scores=given, groups=group))
        for given in (lone, np.column_stack([1 - lone, lone]))
    )
    assert one == pytest.approx(both)


def test_a_sample_with_no_positive_leaves_only_the_micro_averages_no_interval(monkeypatch):
    monkeypatch.setattr("evalreport.aggregation.micro_influence._SAMPLE_ROWS", 1)
    monkeypatch.setattr("evalreport.aggregation.micro_influence._MAX_SAMPLE_SCORES", 1)
    y = np.repeat(np.arange(2000)[:, None] < 20, 2, axis=1)
    scores = np.random.default_rng(0).random(y.shape)
    found = evaluate(y, scores=scores, groups=np.arange(2000) // 2, task="multilabel").intervals
    assert "roc_auc_macro" in found and "roc_auc_micro" not in found


@pytest.mark.parametrize("share", [0, 1])
def test_a_label_with_one_side_still_moves_the_micro_average(share):
    rng, group = np.random.default_rng(0), np.arange(1200) // 20
    y = rng.random((1200, 2)) < [0.3, share]
    scores = 3 * y - 1.5 + rng.normal(size=y.shape) + np.outer(rng.normal(size=60)[group], [0, 3])
    report = evaluate(y, scores=special.expit(scores), groups=group, task="multilabel")
    for key, area in AREAS.items():
        left = [area(y[group != one].ravel(), scores[group != one].ravel()) for one in range(60)]
        assert group_variances(report)[f"{key}_micro"] == pytest.approx(59 * np.var(left), rel=0.3)


def test_positives_under_all_sampled_ones_count_in_full():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=100_000)
    scores = special.expit(8 * (2 * y - 1) + rng.normal(size=len(y)))
    y[:5] = 1 - y[:5]
    found = group_variances(evaluate(y, scores=scores, groups=np.arange(len(y))))
    assert found["roc_auc_micro"] == pytest.approx(found["roc_auc_macro"], rel=0.5)
    assert found["roc_auc_micro"] > 1e-10


def test_a_slice_with_no_weight_gives_no_warning():
    row = np.arange(200)
    options = {"groups": row // 4, "sample_weight": row // 100, "slices": {"a": row // 100}}
    with np.errstate(all="raise"):
        report = evaluate(row % 2, scores=np.random.default_rng(0).random(200), **options)
    assert "roc_auc_micro" in report.intervals


@pytest.mark.parametrize("accuracy", [0.55, 0.85, 0.999])
@pytest.mark.parametrize("decimals", [5, 12])
def test_downsampled_table_approximates_exact_variances(accuracy, decimals, monkeypatch):
    rng = np.random.default_rng(0)
    group, y, (scores,) = generate_grouped_scores(GroupSetting(8000, 0.3, accuracy=accuracy), rng)
    options = {"groups": group, "sample_weight": rng.lognormal(size=len(y))}
    scores = np.log(scores[:, 1] / scores[:, 0]).round(decimals)

    def compute_variances():
        found = evaluate(y, scores=scores, **options)._source.aggregated.overall.group_rankings
        scatters = [*found.by_class.values(), *found.averages.values()]
        return np.hstack([one.variance for one in scatters])

    downsampled = compute_variances()
    monkeypatch.setattr("evalreport.aggregation.ranking_influence._MAX_EXACT_THRESHOLDS", len(y))
    exact = compute_variances()
    assert (downsampled != exact).any() and downsampled == pytest.approx(exact, rel=0.03, abs=0)
