import numpy as np
import pytest
from scipy import special
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.verdicts import AVERAGES
from evalreport import evaluate, log_evaluation
from tests import data_generators

AREAS = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}


@pytest.mark.parametrize("key", AVERAGES)
@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_each_rows_change_is_that_of_leaving_it_out(key, task):
    rng = np.random.default_rng(0)
    y, scores = data_generators.generate_label_sets(600, 3, rng, 0.7)
    present, weights = y, rng.lognormal(0, 0.3, 600)
    if task == "classification":
        y, _, scores = data_generators.generate_predictions(600, 3, 0.6, 0.15, rng)
        present = np.eye(3)[y]
    report = evaluate(y, scores=scores, task=task, sample_weight=weights, primary_metric=key)
    name, _, average = key.rpartition("_")

    def compute_area(kept):
        options = {"average": average, "sample_weight": weights[kept]}
        return AREAS[name](present[kept], scores[kept], **options)

    expected = (
        np.array([compute_area(np.arange(600) != row) for row in range(40)]) - report.metrics[key]
    )
    errors = report._record.metric_terms[key][:40] - expected
    assert np.linalg.norm(errors) < 0.15 * np.linalg.norm(expected)


@pytest.mark.parametrize("key", AVERAGES)
def test_a_small_gain_on_the_same_rows_is_found_in_a_named_average(key, run, client):
    y, scores = data_generators.generate_label_sets(500, 4, np.random.default_rng(0), 0.7)
    better = special.expit(special.logit(scores) + 0.05 * y)
    options = {"task": "multilabel", "primary_metric": key}
    log_evaluation(run, y, scores=scores, log_predictions=True, **options)
    paired = evaluate(y, scores=better, baseline=run.info.run_id, **options)
    reordered = evaluate(y[::-1], scores=scores[::-1], **options)
    unpaired = evaluate(y, scores=better, baseline=reordered, **options)
    assert (paired.verdict, unpaired.verdict) == ("better", "unclear")


def compare_scores(key, y, candidate_scores, baseline_scores, **options):
    options["primary_metric"] = key
    baseline = evaluate(y, scores=baseline_scores, **options)
    return evaluate(y, scores=candidate_scores, baseline=baseline, **options).comparison.loc[key]


@pytest.mark.slow
@pytest.mark.parametrize("holding", [2, 3])
def test_a_class_in_few_groups_seldom_tells_equal_models_apart(holding):
    rng, group = np.random.default_rng(0), np.arange(600) // 15
    y = np.where(group < holding, 2, np.arange(600) % 2)
    present, said = np.eye(3)[y], []
    for _ in range(50):
        shared = rng.normal(size=(600, 3)) + 1.5 * present
        both = special.softmax(shared + rng.normal(0, 0.7, (2, 40, 1))[:, group] * present, axis=2)
        said.append(compare_scores("average_precision_macro", y, *both, groups=group)["verdict"])
    assert said.count("unclear") >= 46


def test_noise_in_a_nearly_flawless_ranking_is_no_gain():
    rng = np.random.default_rng(5)
    y = rng.choice(3, 30_000)
    shared = rng.normal(size=(len(y), 3)) + 5.5 * np.eye(3)[y]
    both = special.softmax(shared + rng.normal(0, 0.02, (2, len(y), 3)), axis=2)
    assert compare_scores("roc_auc_micro", y, *both)["p_value"] > 0.05


def test_a_class_with_no_rows_leaves_the_others_paired():
    y, _, scores = data_generators.generate_predictions(500, 4)
    scores, y = scores[y < 3], y[y < 3]
    assert compare_scores("roc_auc_macro", y, scores, scores, labels=range(4))["paired"]
