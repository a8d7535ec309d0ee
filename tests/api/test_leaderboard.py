import doctest
import weakref
from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from benchmarks import leaderboard as simulation
from evalreport import InputError, Metric, Report, compare, evaluate, log_evaluation
from evalreport.api import leaderboard, loading
from evalreport.api.report import wrap_results
from evalreport.cli.command import main
from evalreport.tracking.directory import DirectoryTracker
from tests.data_generators import generate_scores

RNG = np.random.default_rng(0)
Y, NOISE = RNG.integers(2, size=3000), RNG.standard_normal((3000, 2))
GOOD, SIMILAR, POOR = (
    generate_scores(Y, 2, accuracy, RNG, NOISE)[:, 1] for accuracy in (0.85, 0.85, 0.78)
)


def evaluate_three_models(**options):
    models = {"poor": POOR, "good": GOOD, "similar": SIMILAR}
    return {name: evaluate(Y, scores=scores, **options) for name, scores in models.items()}


def drop_rows(report):
    """Return `report` as it is loaded after a default `log_evaluation`."""
    return wrap_results(report._results, None)


def drop_block_sums(report):
    """Return `report` as it is loaded from an older run with logged predictions."""
    return wrap_results(replace(report._results, block_sums=None), report._evaluation.record)


def list_differences(board):
    return [
        (item.entry_name, item.subset_name, item.is_specific_to_test_set)
        for item in board._results.subset_differences.differences
    ]


@pytest.mark.parametrize(
    "metric",
    [
        None,
        "f1_macro",
        "f1",
        "roc_auc",
        "log_loss",
        "eval/brier",
        "recall_by_class/0",
        "recall_at_specificity/0.9",
    ],
)
def test_contenders_and_gaps_for_each_metric(metric):
    reports = evaluate_three_models()
    board = compare(reports, metric=metric)
    table, key = board.table, (metric or "accuracy").removeprefix("eval/")
    assert (sorted(board.contenders), table.index[-1]) == (["good", "similar"], "poor")
    assert table["value"].to_dict() == pytest.approx(
        {name: report.metrics[key] for name, report in reports.items()}
    )
    assert table["gap"].tolist() == pytest.approx(
        (table["value"] - table["value"].iloc[0]).tolist()
    )
    assert (table["gap_low"] <= table["gap"]).all()
    assert (table["gap"] <= table["gap_high"]).all()
    assert "is not significantly better than" in board.html()
    assert "unpaired" not in str(board)


@pytest.mark.parametrize(
    "options", [{}, {"groups": np.arange(3000) // 10}, {"sample_weight": 1 + Y}]
)
def test_gap_of_two_runs_matches_paired_interval(options):
    poor = evaluate(Y, scores=POOR, **options)
    good = evaluate(Y, scores=GOOD, baseline=poor, **options)
    for key in ("accuracy", "roc_auc", "mcc"):
        row, change = (
            compare({"a": good, "b": poor}, metric=key).table.loc["b"],
            good.comparison.loc[key],
        )
        expected = pytest.approx(
            [-change["high"], -change["low"]], abs=0.06 * (change["high"] - change["low"])
        )
        assert [row["gap_low"], row["gap_high"]] == expected, key


def test_critical_values_match_dunnett():
    from evalreport.stats.comparison_with_best import _compute_critical_values

    critical = _compute_critical_values(np.eye(6)).mean()
    covered = stats.multivariate_normal(cov=0.5 + 0.5 * np.eye(5), seed=0).cdf([critical] * 5)
    assert covered == pytest.approx(0.96, abs=0.004)


def test_seed_variance_widens_gap():
    rng = np.random.default_rng(1)
    first, second = (
        [evaluate(Y, scores=generate_scores(Y, 2, accuracy, rng, NOISE)) for accuracy in accuracies]
        for accuracies in ([0.9, 0.84, 0.87], [0.87, 0.81, 0.84])
    )
    assert compare({"a": first[0], "b": second[0]}).contenders == ["a"]
    board = compare({"a": first, "b": second})
    assert (board.contenders, board.table["runs"].tolist()) == (["a", "b"], [3, 3])
    assert "3 seeds" in board.html()


def test_shuffled_rows_are_paired_by_id():
    order, ids = RNG.permutation(3000), np.arange(3000)
    good, poor = evaluate(Y, scores=GOOD, ids=ids), evaluate(Y, scores=POOR, ids=ids)
    shuffled = evaluate(Y[order], scores=POOR[order], ids=order)
    pd.testing.assert_frame_equal(
        compare({"a": good, "b": shuffled}).table, compare({"a": good, "b": poor}).table
    )


def test_unrankable_runs_are_listed(tmp_path):
    reports, ids = evaluate_three_models(ids=np.arange(3000)), np.arange(3000)
    reports["good"].save(tmp_path / "good.json")
    unrankable = {
        "short": evaluate(Y[:100], scores=GOOD[:100]),
        "other rows": evaluate(Y, scores=GOOD, ids=ids + 5000),
        "other classes": evaluate(Y + 5, Y + 5),
        "no scores": evaluate(Y, Y, ids=ids),
        "missing": tmp_path / "none.json",
    }
    board = compare(unrankable | reports | {"stored": tmp_path / "good.json"}, metric="roc_auc")
    assert set(board.table.index) == {"poor", "good", "similar", "stored"}
    for text in (str(board), board.html(), board.markdown()):
        assert [name for name in unrankable if name not in text] == []
    assert "unpaired" not in board.html()
    for models in ([], [reports["good"]], {"a": reports["good"], "b": unrankable["short"]}):
        with pytest.raises(InputError, match="nothing to compare"):
            compare(models)
    with pytest.raises(InputError, match="not a metric"):
        compare(reports, metric="acuracy")


def test_custom_metric_and_cost_rank_runs():
    custom_metric = Metric("wrong", lambda y, y_pred: (y != y_pred).mean(), higher_is_better=False)
    assert (
        compare(evaluate_three_models(metrics=custom_metric), metric="wrong").table.index[-1]
        == "poor"
    )
    reports_with_costs = evaluate_three_models() | {
        "good": evaluate(Y, scores=GOOD, costs={"fp": 1, "fn": 5})
    }
    table = compare(reports_with_costs, metric="cost").table
    assert table.loc["poor", "value"] == pytest.approx(
        evaluate(Y, scores=POOR, costs={"fp": 1, "fn": 5}).metrics["cost"]
    )


@pytest.mark.slow
def test_mlflow_sweep_is_grouped_masked_and_logged(client, run):
    experiment = client.create_experiment("sweep")
    secrets = {
        "api_key": "hunter2x{}",
        "db": "postgresql://me:hunter2x{}@db/x",
        "config": "{{'hfToken': 'hunter2x{}'}}",
    }
    for index, (configuration, scores) in enumerate(
        [("<big>", GOOD), ("<big>", SIMILAR), ("small", POOR), ("small", POOR**1.1)]
    ):
        child = client.create_run(experiment, run_name=f"trial {index}").info.run_id
        for key, value in {
            "configuration": configuration,
            "max_tokens": 64 << index // 2,
            **{name: template.format(index // 2) for name, template in secrets.items()},
        }.items():
            client.log_param(child, key, value)
        log_evaluation(child, Y, scores=scores, log_predictions=True)
    client.create_run(experiment, run_name="crashed")
    client.create_run(experiment, run_name="parent")
    frame = mlflow.search_runs([experiment])
    board = compare(frame, group_by="params.configuration")
    pd.testing.assert_frame_equal(
        board.table, compare(list(frame["run_id"]), group_by="params.configuration").table
    )
    assert board.table["runs"].to_dict() == {"<big>": 2, "small": 2}
    page = board.html()
    assert [text for text in (child, "crashed", "max_tokens", "128") if text not in page] == []
    assert page.count("No report named") == 1
    assert [text for text in ("hunter2", "<big>") if text in page] == []
    assert set(compare(frame).table.index) == {f"trial {index}" for index in range(4)}
    board.log(run)
    assert client.get_run(run.info.run_id).data.tags["leaderboard.best"] == "<big>"
    assert len(client.list_artifacts(run.info.run_id, "leaderboard")) == 2


def test_compare_command_writes_leaderboard(tmp_path, monkeypatch):
    def run_compare_command(*arguments):
        return CliRunner().invoke(main, ["compare", *arguments]).exit_code

    monkeypatch.chdir(tmp_path)
    for name, scores in {"a": GOOD, "b": SIMILAR, "lr=0.1": POOR}.items():
        pd.DataFrame({"y": Y, "score": scores}).to_csv(f"{name}.csv", index=False)
    assert run_compare_command("a.csv", "b.csv", "lr=0.1.csv", "--metric", "roc_auc") == 0
    assert "lr=0.1.csv" in (tmp_path / "leaderboard.html").read_text("utf-8")
    assert run_compare_command("good=a.csv,b.csv", "lr=0.1.csv", "-o", "board.md") == 0
    assert "“good” has the best accuracy" in (tmp_path / "board.md").read_text("utf-8")
    metric_flags = "--metric", "brier", "--metric", "mcc"
    assert run_compare_command("a.csv", "b.csv", *metric_flags, "-o", "board.md") == 0
    assert "| Brier score | Gap to the best | MCC |" in (tmp_path / "board.md").read_text("utf-8")
    assert run_compare_command("a.csv") == run_compare_command("a.csv", "b.csv", "typo.csv") == 2


def test_significant_class_difference_is_shown():
    shifted = evaluate(Y, scores=GOOD, threshold=0.3)
    differences = list_differences(compare({"a": evaluate(Y, scores=GOOD), "b": shifted}))
    assert {subset for _, subset, _ in differences} == {"0", "1"}


def test_fold_metrics_match_reference_values(reference, tmp_path):
    jobs = pd.read_csv(reference / "data" / "hpc_cv.csv")
    evaluate(jobs["obs"], jobs["pred"], folds=jobs["Resample"]).save(tmp_path / "r.json")
    report = Report.load(tmp_path / "r.json")
    accuracy = report.folds["accuracy"]
    actual = [accuracy["Fold01"], accuracy.mean(), accuracy.std()]
    assert actual == pytest.approx([0.726225, 0.708646, 0.024693], abs=6e-7)
    assert "0.025" in str(report)


def test_folds_widen_comparison_interval():
    def compute_interval_width(**options):
        report = evaluate(Y, scores=GOOD, baseline=evaluate(Y, scores=SIMILAR), **options)
        return np.ptp(report.comparison.loc["accuracy", ["low", "high"]].to_numpy())

    assert compute_interval_width(folds=np.arange(3000) % 5) >= 1.499 * compute_interval_width()


@pytest.mark.slow
def test_false_winner_rate_and_coverage_hold_in_simulation():
    actual = simulation.simulate_ranking(100, entry_count=4, row_count=500)
    assert actual["single contender"] <= 0.06
    assert actual["first is a contender"] >= 0.92


def test_docstring_examples_pass():
    assert doctest.testmod(leaderboard).failed == 0


def test_folds_accept_cross_validation_splits():
    from sklearn.model_selection import KFold

    by_splits = evaluate(Y, scores=GOOD, folds=KFold(5).split(Y)).folds
    pd.testing.assert_frame_equal(
        by_splits, evaluate(Y, scores=GOOD, folds=np.arange(3000) // 600).folds
    )


def test_page_lists_recomputed_entries():
    board = compare({"a": evaluate(Y, scores=GOOD, prevalence=0.05), "b": evaluate(Y, scores=POOR)})
    assert "“b” differ from those logged: all are for a prevalence of 5%" in board.html()


def test_run_with_opposite_metric_direction_is_excluded():
    y = np.arange(200) % 2
    runs = {
        name: evaluate(
            y,
            y ^ (np.arange(200) % error_period == 0),
            metrics=[
                Metric("m", lambda y, y_pred: (y == y_pred).mean(), higher_is_better=name != "c")
            ],
        )
        for name, error_period in (("a", 5), ("b", 7), ("c", 3))
    }
    assert "better in the other direction" in compare(runs, metric="m").html()


def test_metric_without_interval_claims_no_tie_and_seeds_keep_names():
    rng, y = np.random.default_rng(0), np.repeat(range(3), [150, 147, 3])
    runs = {
        name: [
            evaluate(y, scores=generate_scores(y, 3, skill, rng), title=f"{name}-{index}")
            for index in (0, 1)
        ]
        for name, skill in (("mlp", 0.9), ("tree", 0.5))
    }
    assert "there is no significance test for its lead" in str(
        compare(runs, metric="roc_auc_micro")
    )
    assert "mlp-1" in compare(runs).html()


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "brier"])
@pytest.mark.parametrize(
    "options", [{}, {"ids": np.arange(3000)}, {"groups": np.arange(3000) // 3}]
)
def test_block_sums_give_the_gap_interval_of_the_rows(metric, options):
    reports = evaluate_three_models(**options)
    board = compare({name: drop_rows(report) for name, report in reports.items()}, metric=metric)
    actual, expected = (x.table.loc["poor"] for x in (board, compare(reports, metric=metric)))
    margins = [row["gap_high"] - row["gap"] for row in (actual, expected)]
    assert margins[0] == pytest.approx(margins[1], rel=0.25)
    assert board._results.unpaired_entries == {}


@pytest.mark.parametrize("options", [{}, {"ids": RNG.permutation(3000)}])
def test_older_run_with_predictions_pairs_with_block_sums(options):
    reports = evaluate_three_models(**options)
    without_rows = {name: drop_rows(report) for name, report in reports.items()}
    mixed = compare(without_rows | {"poor": drop_block_sums(reports["poor"])})
    pd.testing.assert_frame_equal(mixed.table, compare(without_rows).table, rtol=1e-4)
    older = compare({name: drop_block_sums(report) for name, report in reports.items()})
    pd.testing.assert_frame_equal(older.table, compare(reports).table)


def test_runs_with_different_blocks_are_unpaired():
    by_id = drop_rows(evaluate(Y, scores=POOR, ids=np.arange(3000)))
    reports = {name: drop_rows(report) for name, report in evaluate_three_models().items()}
    board = compare(reports | {"poor": by_id})
    assert "The tests of “poor” are unpaired" in board.html()
    assert "name the metric in metrics=" in compare(reports, metric="kappa").html()


def test_rows_of_stored_runs_are_not_retained(tmp_path, monkeypatch):
    from evalreport.builder.leaderboard import ranking

    for index in range(6):
        run = DirectoryTracker(tmp_path / str(index))
        log_evaluation(run, Y, scores=GOOD ** (1 + index / 10), log_predictions=True)
    records, live_counts = [], []
    load_report, estimate_metric = loading.load_report, ranking.estimate_metric

    def track_record(*arguments):
        evaluation = load_report(*arguments)
        records.append(weakref.ref(evaluation.record))
        return evaluation

    def count_live_records(*arguments):
        live_counts.append(sum(record() is not None for record in records))
        return estimate_metric(*arguments)

    monkeypatch.setattr(loading, "load_report", track_record)
    monkeypatch.setattr(ranking, "estimate_metric", count_live_records)
    assert compare(list(tmp_path.rglob("report.json")))._results.unpaired_entries == {}
    assert len(live_counts) == 6 and max(live_counts) <= 3


def evaluate_seeds(rng, y, difficulty, recalls, seed_count=3):
    """Return reports with the true class `recalls`, whose errors are mostly on the same rows."""
    reports = []
    for _ in range(seed_count):
        noise = 0.9 * difficulty + np.sqrt(1 - 0.9**2) * rng.standard_normal(len(y))
        is_correct = noise < stats.norm.ppf(recalls)[y]
        reports.append(evaluate(y, np.where(is_correct, y, (y + 1) % len(recalls))))
    return reports


@pytest.mark.parametrize("has_rows", [True, False])
def test_class_that_is_worse_in_every_seed_is_found(has_rows):
    rng = np.random.default_rng(0)
    y, difficulty = rng.integers(4, size=2400), rng.standard_normal(2400)
    recalls = {"a": [0.85] * 4, "b": [0.85] * 4, "c": [0.85, 0.85, 0.79, 0.85]}
    models = {name: evaluate_seeds(rng, y, difficulty, x) for name, x in recalls.items()}
    if not has_rows:
        models = {name: list(map(drop_rows, seeds)) for name, seeds in models.items()}
    board = compare(models)
    assert [item[:2] for item in list_differences(board)] == [("c", "2")]
    assert ("across seeds on this test set" in board.html()) == list_differences(board)[0][2]
    assert list_differences(compare({name: models[name] for name in "ab"})) == []


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["accuracy", "brier"])
def test_bias_corrected_value_matches_the_bootstrap_of_the_rows(metric):
    rng = np.random.default_rng(0)
    all_scores = np.array([generate_scores(Y, 2, 0.85, rng, NOISE)[:, 1] for _ in range(12)])
    sign, terms = (
        (1, (all_scores >= 0.5) == Y) if metric == "accuracy" else (-1, (all_scores - Y) ** 2)
    )
    out_of_bag_values = []
    for counts in rng.multinomial(len(Y), np.full(len(Y), 1 / len(Y)), size=3000):
        out_of_bag_values.append(terms[(sign * terms @ counts).argmax(), counts == 0].mean())
    board = compare([evaluate(Y, scores=scores) for scores in all_scores], metric=metric)
    value = board.table["value"].iloc[0]
    expected_bias = value - np.mean(out_of_bag_values)
    assert sign * expected_bias > 0.001
    assert value - board.bias_corrected_value == pytest.approx(expected_bias, rel=0.2)
    assert "on new data" in board.html()


def test_bias_correction_needs_a_close_and_paired_competitor():
    reports = evaluate_three_models()
    board = compare({name: reports[name] for name in ("good", "poor")})
    assert board.bias_corrected_value == board.table["value"].iloc[0]
    assert "optimistic" not in board.html()
    matrices = [[80, 20], [20, 80]], [[81, 19], [20, 80]]
    board = compare([Report.from_confusion_matrix(matrix) for matrix in matrices])
    assert np.isnan(board.bias_corrected_value)
    assert "A bias correction needs paired runs" in board.html()


def test_requested_metrics_are_columns():
    keys = ["mcc", "recall_at_specificity/0.9", "recall_by_class/0"]
    board = compare(evaluate_three_models(), metrics=keys)
    for name, report in evaluate_three_models(metrics=keys).items():
        assert board.table.loc[name, keys].tolist() == [report.metrics[key] for key in keys]
    assert "Recall of “0”" in board.markdown()
    with pytest.raises(InputError, match="metrics names 'mccc'"):
        compare(evaluate_three_models(), metrics="mccc")


def test_regression_runs_are_ranked_with_and_without_rows():
    rng = np.random.default_rng(0)
    y, shared_error = rng.normal(100, 20, 2000), rng.normal(0, 5, 2000)
    reports = {
        name: evaluate(y, y + shared_error + rng.normal(0, deviation, 2000), task="regression")
        for name, deviation in {"poor": 1.8, "good": 1}.items()
    }
    for models in (reports, {name: drop_rows(report) for name, report in reports.items()}):
        board = compare(models, metrics="r2")
        assert board.contenders == ["good"]
        assert board.table.loc["poor", "value"] == reports["poor"].metrics["rmse"]
        assert "by class and slice" not in board.html()


def test_custom_metric_is_paired_by_block_sums_although_rows_exist():
    error_rate = Metric("error", lambda y, y_pred: (y != y_pred).mean(), higher_is_better=False)
    board = compare(evaluate_three_models(metrics=error_rate), metric="error")
    assert board._results.unpaired_entries == {}


def test_block_sums_of_other_costs_are_recomputed():
    costs = {"fp": 1, "fn": 5}
    reports = {name: drop_rows(x) for name, x in evaluate_three_models(costs=costs).items()}
    other_costs = evaluate(Y, scores=POOR, costs={"fp": 50, "fn": 1})
    actual = compare(reports | {"poor": other_costs}, metric="cost").table
    pd.testing.assert_frame_equal(actual, compare(reports, metric="cost").table, rtol=1e-3)
