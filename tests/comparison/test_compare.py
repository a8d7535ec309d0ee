import re

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar

from benchmarks import verdicts
from evalreport import Report, evaluate, log_evaluation
from evalreport.comparison.compare import compare_evaluations
from tests import data_generators
from tests.support import assert_input_error, render_report

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=400)
BASELINE_SCORES, CANDIDATE_SCORES = (
    data_generators.generate_scores(Y, 2, accuracy, RNG)[:, 1].round(2) for accuracy in (0.7, 0.88)
)
BASELINE = evaluate(Y, scores=BASELINE_SCORES)


@pytest.mark.parametrize("row_count", [12, 60, 400])
def test_mcnemar_matches_statsmodels(row_count):
    y, baseline_output, candidate_output = (
        Y[:row_count],
        BASELINE_SCORES[:row_count] >= 0.5,
        CANDIDATE_SCORES[:row_count] >= 0.5,
    )
    table = np.bincount(2 * (baseline_output == y) + (candidate_output == y), minlength=4).reshape(
        2, 2
    )
    report = evaluate(y, candidate_output, baseline=evaluate(y, baseline_output))
    row = report.comparison.loc["accuracy"]
    assert row["paired"] and row["p_value"] == pytest.approx(mcnemar(table).pvalue, rel=1e-9)
    assert (row["low"] > 0) == (row["verdict"] == "better")
    assert f"errors in <strong>{table[0, 1]} row" in render_report(report)


def test_paired_delong_matches_all_pairs_computation():
    baseline_output, candidate_output = (
        (np.sign(scores[Y == 1, None] - scores[Y == 0]) + 1) / 2
        for scores in (BASELINE_SCORES, CANDIDATE_SCORES)
    )
    gain = candidate_output - baseline_output
    standard_error = np.sqrt(
        sum(gain.mean(axis=axis).var(ddof=1) / gain.shape[1 - axis] for axis in (0, 1))
    )
    flipped = evaluate(Y, scores=1 - BASELINE_SCORES, pos_label=0)
    for baseline in (BASELINE, flipped):
        row = evaluate(Y, scores=CANDIDATE_SCORES, baseline=baseline).comparison.loc["roc_auc"]
        assert row["paired"] and row["difference"] == pytest.approx(gain.mean())
        assert row["p_value"] == pytest.approx(
            2 * stats.norm.sf(abs(gain.mean()) / standard_error), rel=1e-8
        )
        assert row["high"] - row["low"] == pytest.approx(2 * stats.norm.ppf(0.975) * standard_error)


@pytest.mark.slow
@pytest.mark.parametrize("pairing", ["rows", "blocks", "none"])
def test_type_i_error_rate_is_controlled(pairing):
    rates = verdicts.simulate_verdicts(verdicts.Setting(pairing, row_count=300), repeats=200)
    assert rates[["accuracy", "balanced_accuracy", "f1_macro", "mcc"]].max() <= 0.06


def test_verdict_follows_primary_metric_and_its_direction():
    underconfident = 0.5 + (CANDIDATE_SCORES - 0.5) / 20
    assert "better in ROC AUC; worse in Brier score" in str(
        evaluate(Y, scores=underconfident, baseline=BASELINE)
    )
    with_primary = evaluate(Y, scores=underconfident, baseline=BASELINE, primary_metric="roc_auc")
    assert "Better than the baseline, but worse in Brier score" in str(with_primary)
    assert "Worse than the baseline" in str(
        evaluate(Y, scores=underconfident, baseline=BASELINE, primary_metric="log_loss")
    )
    assert "Inconclusive" in str(evaluate(Y, scores=BASELINE_SCORES, baseline=BASELINE))
    assert_input_error("no scores were given", Y, Y, primary_metric="log_loss")


def test_rows_pair_by_id_and_classes_by_label():
    y, baseline_output, _ = data_generators.generate_predictions(500, 3, 0.7)
    candidate_output, names, order = (
        np.where(RNG.random(500) < 0.3, y, baseline_output),
        np.array(["a", "b", "c"]),
        RNG.permutation(500),
    )
    expected = evaluate(
        names[y], names[candidate_output], baseline=evaluate(names[y], names[baseline_output])
    ).comparison
    shuffled = evaluate(
        names[y][order],
        names[baseline_output][order],
        ids=order.astype(str),
        labels=["c", "x", "a", "b"],
    )
    by_id = evaluate(
        names[y], names[candidate_output], ids=np.arange(500), baseline=shuffled
    ).comparison
    assert by_id["paired"].all()
    np.testing.assert_allclose(by_id.iloc[:, :6], expected.iloc[:, :6], atol=1e-9)


@pytest.mark.parametrize(
    ("candidate_arguments", "baseline_arguments", "expected_pattern"),
    [
        ({"y": Y[:300]}, {}, "300 rows here and 400"),
        ({"y": Y[::-1]}, {}, "not in the same order"),
        ({"y": np.sort(Y)}, {"y": np.sort(Y)}, "grouped by class.*pass ids"),
        ({"ids": np.arange(400)}, {"ids": np.arange(400) + 5}, "5 of the ids"),
        ({"ids": np.arange(400)}, {"ids": np.arange(400)[::-1]}, "different true labels"),
        ({"sample_weight": 1 + Y}, {}, "weights differ"),
    ],
)
def test_rows_that_may_differ_are_not_paired(
    candidate_arguments, baseline_arguments, expected_pattern
):
    def evaluate_perfect_model(arguments, **options):
        return evaluate(**{"y": Y, "y_pred": arguments.get("y", Y), **arguments}, **options)

    report = evaluate_perfect_model(
        candidate_arguments, baseline=evaluate_perfect_model(baseline_arguments)
    )
    assert not report.comparison["paired"].any()
    assert re.search(expected_pattern, render_report(report).split("</header>")[0])


def test_degraded_slice_is_found_paired_and_unpaired():
    y, baseline_output, _ = data_generators.generate_predictions(4000, 3)
    site = {"site": RNG.choice(list("abcdef"), 4000)}
    candidate_output = np.where(
        (site["site"] == "e") & (RNG.random(4000) < 0.3), (y + 1) % 3, baseline_output
    )
    for ids in (np.arange(4000), np.arange(4000) + 9999):
        report = evaluate(
            y,
            candidate_output,
            slices=site,
            ids=ids,
            baseline=evaluate(y, baseline_output, slices=site, ids=np.arange(4000)),
        )
        assert [item.name for item in report._results.comparison.degraded_slices] == ["site = e"]


def test_segmentation_and_multilabel_rows_are_paired():
    truth, baseline_output = data_generators.generate_masks(30, 3, RNG)
    label_matrix, scores = data_generators.generate_label_sets(300, 4, RNG)
    for task, y, baseline_pred, key in [
        ("segmentation", truth, baseline_output, "iou_macro"),
        ("multilabel", label_matrix, scores > 0.5, "f1_micro"),
    ]:
        candidate_output = np.where(RNG.random(y.shape) < 0.5, y, baseline_pred)
        row = evaluate(
            y, candidate_output, task=task, baseline=evaluate(y, baseline_pred, task=task)
        ).comparison.loc[key]
        assert (row["paired"], row["verdict"]) == (True, "better")


def test_invalid_baseline_raises_input_error():
    assert_input_error("same task and classes", ["a", "b"], ["a", "b"], baseline=BASELINE)
    assert_input_error("Cannot read", Y, Y, baseline="missing.json")
    assert_input_error("Cannot read a report from a dict", Y, Y, baseline={})


def generate_incomparable_cases():
    """Yield a metric key and the arguments of two evaluations that define it differently."""
    y, scores = data_generators.generate_label_sets(300, 3, np.random.default_rng(0))
    task_option = {"task": "multilabel"}
    yield (
        "f1_macro",
        {"y": y[:, :2], "scores": scores[:, :2], **task_option},
        {"y": y, "scores": scores, **task_option},
    )
    yield (
        "brier",
        {"y": Y, "scores": BASELINE_SCORES},
        {
            "y": Y,
            "scores": np.column_stack([1 - BASELINE_SCORES, BASELINE_SCORES, 0 * BASELINE_SCORES]),
        },
    )
    y, _, scores = data_generators.generate_predictions(300, 4)
    yield (
        "roc_auc_macro",
        {"y": y, "scores": scores[:, :3], "labels": range(3)},
        {"y": y, "scores": scores},
    )


@pytest.mark.parametrize(
    ("key", "candidate_arguments", "baseline_arguments"), list(generate_incomparable_cases())
)
def test_metric_defined_differently_is_not_compared(key, candidate_arguments, baseline_arguments):
    gates = np.array([f"{key} >= baseline - 1"])
    report = evaluate(
        **candidate_arguments,
        baseline=evaluate(**baseline_arguments),
        primary_metric=key,
        require=gates,
    )
    assert key not in report.comparison.index and not report.passed
    assert "cannot be compared" in render_report(report)


@pytest.mark.parametrize("name", ["binary", "multiclass", "multilabel", "segmentation"])
def test_stored_reports_compare_like_live_reports(client, store, name):
    rng = np.random.default_rng(0)
    if name == "segmentation":
        y, y_pred = data_generators.generate_masks(20, 3, rng)
        model_arguments = [
            {"y_pred": y_pred},
            {"y_pred": np.where(rng.random(y.shape) < 0.1, 0, y_pred)},
        ]
    elif name == "multilabel":
        y, scores = data_generators.generate_label_sets(200, 4, rng)
        model_arguments = [{"scores": scores}, {"scores": scores**3}]
    else:
        class_count = 2 if name == "binary" else 4
        y = rng.integers(class_count, size=300)
        model_arguments = [
            {"scores": data_generators.generate_scores(y, class_count, quality, rng)}
            for quality in (0.7, 0.8)
        ]
    task = name if name in ("multilabel", "segmentation") else None
    report = None
    stored = []
    for arguments in model_arguments:
        run = client.create_run(store[1])
        report = log_evaluation(
            run, y, **arguments, task=task, baseline=report, log_predictions=True
        )
        stored.append(Report.load(run)._evaluation)
    changes = compare_evaluations(stored[1], stored[0]).changes
    assert changes == report._results.comparison.changes
    assert changes["f1_macro"].paired
