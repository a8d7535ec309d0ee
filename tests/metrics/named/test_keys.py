"""Each named key against a brute-force oracle and the reference values."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special
from sklearn import metrics as sk

from benchmarks import named_metrics as simulation
from evalreport import Accumulator, Report, evaluate, log_evaluation
from tests.data_generators import generate_predictions
from tests.support import ROOT, assert_input_error, get_finding_codes, render_report


def generate_binary_data(seed, rows=None):
    rng = np.random.default_rng(seed)
    rows = rows or int(rng.integers(20, 90))
    y = np.append([0, 1], rng.random(rows - 2) < 0.4).astype(int)
    scores = special.expit(rng.standard_normal(rows) + y - 0.5).round(rng.choice([1, 8]))
    weights = rng.integers(0, 4, rows) + 1.0 * (np.arange(rows) < 2) if seed % 2 else np.ones(rows)
    return y, scores.clip(0.05, 0.95), weights


def compute_expected_metrics(y, scores, weights, level):
    rates = []
    for threshold in [*np.unique(scores), np.inf]:
        tp, fp = (weights[(scores >= threshold) & (y == k)].sum() for k in (1, 0))
        rates.append(
            {
                "recall": tp / weights[y == 1].sum(),
                "specificity": 1 - fp / weights[y == 0].sum(),
                "precision": tp / (tp + fp) if tp + fp else np.nan,
            }
        )
    rates = pd.DataFrame(rates)
    pairs = [("recall", "specificity"), ("recall", "precision")]
    values = {
        f"{objective}_at_{condition}/{level}": np.nan_to_num(
            rates[objective][rates[condition] >= level - 1e-12].max()
        )
        for objective, condition in [*pairs, *(pair[::-1] for pair in pairs)]
    }
    remaining_weight, true_positive_weight = level * weights.sum(), 0
    for score in np.unique(scores)[::-1]:
        tied = weights[scores == score].sum()
        included_weight = min(remaining_weight, tied)
        true_positive_weight += (
            included_weight / tied * weights[(scores == score) & (y == 1)].sum() if tied else 0
        )
        remaining_weight -= included_weight
    gains = (scores >= level) * np.where(y, 1, -level / (1 - level))
    logit = special.logit(scores)
    fit = {"family": sm.families.Binomial(), "freq_weights": weights}
    return values | {
        f"precision_at_top/{level}": true_positive_weight / (level * weights.sum()),
        f"recall_at_top/{level}": true_positive_weight / weights[y == 1].sum(),
        f"net_benefit/{level}": np.average(gains, weights=weights),
        "calibration_slope": sm.GLM(y, sm.add_constant(logit), **fit).fit().params[1],
        "calibration_intercept": sm.GLM(y, np.ones(len(y)), offset=logit, **fit).fit().params[0],
    }


@pytest.mark.parametrize("seed", range(40))
def test_keys_match_the_oracle(seed):
    y, scores, weights = generate_binary_data(seed)
    expected = compute_expected_metrics(y, scores, weights, [0.2, 0.5, 0.8, 0.9][seed % 4])
    options = {"scores": scores, "sample_weight": weights if seed % 2 else None}
    on_demand, named = evaluate(y, **options), evaluate(y, **options, metrics=list(expected))
    assert not expected.keys() & dict(on_demand.metrics).keys()
    for report in (on_demand, named):
        assert {key: report.metrics[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    for key in expected.keys() & dict(named.intervals).keys():
        assert on_demand.intervals[key] == pytest.approx(named.intervals[key])
    assert "Thresholds" in render_report(named).title()


@pytest.mark.parametrize("seed", range(10))
def test_cost_and_ordinal_metrics_match_the_oracle(seed):
    rng = np.random.default_rng(seed)
    (y, y_pred), weights = rng.integers(4, size=(2, 80)), rng.random(80) if seed % 2 else None
    costs = rng.random((4, 4))
    frame = pd.DataFrame(costs).iloc[rng.permutation(4), [3, 2, 1, 0]]
    values = evaluate(y, y_pred, sample_weight=weights, costs=frame, ordinal=True).metrics
    assert [values[key] for key in ("cost", "mae", "kappa_quadratic")] == pytest.approx(
        [
            np.average(costs[y, y_pred], weights=weights),
            sk.mean_absolute_error(y, y_pred, sample_weight=weights),
            sk.cohen_kappa_score(y, y_pred, weights="quadratic", sample_weight=weights),
        ]
    )


def test_named_metrics_match_reference_values(reference):
    frame = pd.read_csv(reference / "data" / "two_class_example.csv")
    options = {"scores": frame["Class1"], "pos_label": "Class1"}
    expected = {
        "calibration_slope": 0.762414,
        "calibration_intercept": -0.371541,
        "recall_at_specificity/0.95": 0.744186,
        "specificity_at_recall/0.9": 0.760331,
        "precision_at_recall/0.9": 0.800687,
        "recall_at_precision/0.9": 0.817829,
        "precision_at_top/0.6": 0.79,
        "net_benefit/0.2": 0.4535,
    }
    report = evaluate(frame["truth"], **options)
    assert {key: report.metrics[key] for key in expected} == pytest.approx(expected, abs=6e-7)
    assert "The calibration slope is 0.76 " in render_report(report)
    rare = evaluate(frame["truth"], **options, prevalence=0.01)
    assert rare.metrics["precision"] == pytest.approx(0.041241, abs=6e-7)

    jobs = pd.read_csv(reference / "data" / "hpc_cv.csv")
    ordered = evaluate(jobs["obs"], jobs["pred"], labels=["VF", "F", "M", "L"], ordinal=True)
    assert ordered.metrics["kappa_quadratic"] == pytest.approx(0.691892, abs=6e-7)

    loans = pd.read_csv(reference / "data" / "lending.csv")
    costs = {"fp": 500, "fn": loans["funded_amnt"] / 2}
    costed = evaluate(loans["bad"], scores=loans["champion"], threshold=0.1, costs=costs)
    assert costed.metrics["cost"] == pytest.approx(345.290627, abs=6e-7)


Y, SCORES, _ = generate_binary_data(0, 600)
AMOUNTS = np.random.default_rng(0).lognormal(2, 1, 600)


def test_threshold_table_rows_match_evaluation_at_each_threshold():
    costs = {"fp": 5, "fn": AMOUNTS}
    table = evaluate(Y, scores=SCORES, costs=costs, metrics="recall_at_specificity/.9").thresholds
    for _, row in table.iterrows():
        values = evaluate(Y, scores=SCORES, costs=costs, threshold=row["threshold"]).metrics
        assert [values[key] for key in ("cost", "recall")] == pytest.approx(
            row[["cost", "recall"]].tolist()
        )
    costs_by_threshold = [
        np.where(Y, (threshold > SCORES) * AMOUNTS, (threshold <= SCORES) * 5).mean()
        for threshold in SCORES
    ]
    assert table.loc["Lowest cost", "cost"] == pytest.approx(min(costs_by_threshold))
    assert table.loc["Recall at 90% specificity", "specificity"] >= 0.9


def test_unanswered_row_has_the_maximum_cost():
    costs = [[0, 1, 2], [3, 0, 9], [5, 4, 0]]
    report = evaluate([0, 1, 2], [0, None, 2], labels=[0, 1, 2], costs=costs, ordinal=True)
    assert (report.metrics["cost"], report.metrics["mae"]) == pytest.approx((3, 1 / 3))


def test_prevalence_reweights_once_and_keeps_the_supports():
    site = np.where(Y + (SCORES > 0.5) > 0, "a", "b")
    report = evaluate(Y, scores=SCORES, prevalence=0.02, slices={"site": site})
    weights = np.where(Y, 0.02 / Y.mean(), 0.98 / (1 - Y.mean()))
    weighted = evaluate(Y, scores=SCORES, sample_weight=weights, slices={"site": site})
    assert dict(report.metrics) == pytest.approx(dict(weighted.metrics))
    assert report.slices["accuracy"].tolist() == pytest.approx(weighted.slices["accuracy"].tolist())
    assert report.per_class["support"].tolist() == np.bincount(Y).tolist()
    assert report.slices["support"].tolist() == [(site == name).sum() for name in "ab"]
    assert "reweighted to a prevalence of 2%" in render_report(report)


def test_confusion_matrix_input_matches_row_input():
    options = {"costs": {"fp": 1, "fn": 7}, "prevalence": {0: 0.9, 1: 0.1}, "ordinal": True}
    rows = evaluate(Y, SCORES >= 0.5, **options)
    counted = Report.from_confusion_matrix(sk.confusion_matrix(Y, SCORES >= 0.5), **options)
    assert dict(counted.metrics) == pytest.approx(dict(rows.metrics))
    assert counted.intervals["cost"] == pytest.approx(rows.intervals["cost"])


@pytest.mark.slow
@pytest.mark.parametrize("key", ["cost", *simulation.NAMED_METRIC_KEYS])
def test_named_metric_supports_gates_slices_logging_and_pickling(key, run, client):
    options = {
        "costs": {"fp": 5, "fn": AMOUNTS},
        "primary_metric": key,
        "slices": {"half": np.arange(600) % 2},
        "require": [f"low({key}) >= -9", f"{key}[half] >= -9", f"high({key}) >= baseline - 99"],
    }
    baseline = evaluate(Y, scores=SCORES**3)  # It names none of them.
    report = log_evaluation(run, Y, scores=SCORES, baseline=baseline, **options)
    assert report.passed, report.gates
    # At this precision there are too few false positives for a paired test.
    assert report.comparison.loc[key, "paired"] == ("at_precision" not in key)
    assert report.slices[key].notna().all()
    assert client.get_run(run.info.run_id).data.metrics[f"eval/{key}"] == report.metrics[key]
    for copy in (Report.load(run), pickle.loads(pickle.dumps(report))):
        assert (copy.intervals[key], str(copy)) == (report.intervals[key], str(report))


def test_streamed_metrics_match_in_memory_metrics(monkeypatch):
    monkeypatch.setattr("evalreport.utils.limits.MAX_EXACT_SCORES", 0)
    options = {"labels": [0, 1], "metrics": simulation.NAMED_METRIC_KEYS, "prevalence": 0.1}
    accumulator = Accumulator(**options, costs={"fp": 5})
    for rows in np.array_split(np.arange(600), 4):
        accumulator.update(Y[rows], scores=SCORES[rows], costs={"fn": AMOUNTS[rows]})
        accumulator = pickle.loads(pickle.dumps(accumulator))
    complete = evaluate(Y, scores=SCORES, **options, costs={"fp": 5, "fn": AMOUNTS})
    assert dict(accumulator.report().metrics) == pytest.approx(dict(complete.metrics))


def test_cli_accepts_costs_prevalence_and_named_metrics(command, tmp_path):
    pd.DataFrame({"y": Y, "score": SCORES, "amount": AMOUNTS}).to_csv(tmp_path / "p.csv")
    flags = "--fp-cost 5 --fn-cost amount --prevalence 0.1 --metric net_benefit/0.2 -o r.json"
    command("p.csv", *flags.split())
    complete = evaluate(Y, scores=SCORES, prevalence=0.1, costs={"fp": 5, "fn": AMOUNTS})
    values = Report.load(tmp_path / "r.json").metrics
    for key in ("cost", "net_benefit/0.2"):
        assert values[key] == pytest.approx(complete.metrics[key])
    expected = evaluate(Y, scores=SCORES, costs={"fp": 2, "fn": 7.5}).metrics["cost"]
    for text in (",1,0,\n1,0,7.5,\n,,,\n0,2,0,\n", "true;1;0\n1;;7,5\n0;2;\n"):
        (tmp_path / "costs.csv").write_text(text)
        command("p.csv", "--costs", "costs.csv", "-o", "r.json")
        assert Report.load(tmp_path / "r.json").metrics["cost"] == pytest.approx(expected)
    (tmp_path / "costs.csv").write_text("true,1,0\n")
    assert "no rows" in command("p.csv", "--costs", "costs.csv", status=2).output


def test_calibration_slope_is_compared_by_distance_from_one():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 5000)
    y = rng.random(5000) < special.expit(logits)

    def compute_verdict(candidate_slope, baseline_slope):
        options = {"score_kind": "logit", "primary_metric": "calibration_slope"}
        baseline = evaluate(y, scores=logits / baseline_slope, **options)
        return evaluate(y, scores=logits / candidate_slope, baseline=baseline, **options).verdict

    pairs = [(1, 1.5), (0.5, 1.1), (0.7, 1.3)]
    assert [compute_verdict(*pair) for pair in pairs] == ["better", "worse", "unclear"]


def test_costly_threshold_produces_a_finding():
    costs = {"fp": 1, "fn": 8}
    assert "costly_threshold" in get_finding_codes(
        evaluate(Y, scores=SCORES, costs=costs, threshold=0.6)
    )
    assert "costly_threshold" not in get_finding_codes(
        evaluate(Y, scores=SCORES, costs=costs, threshold=0.2)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"costs": {"fp": -1, "fn": 2}}, "non-negative"),
        ({"costs": {"fp": 1, "fn": -AMOUNTS}}, "is negative"),
        ({"costs": {"fp": 1, "fn": AMOUNTS[1:]}}, "599"),
        ({"costs": {"fp": 1}}, "both 'fp' and 'fn'"),
        ({"costs": 5}, "has shape"),
        ({"prevalence": 1}, "such as 0.01"),
        ({"prevalence": {0: 0.5, 1: 0.2}}, "add up to 0.7"),
        ({"metrics": ["recall_at_specificity/95"]}, "recall_at_specificity/0.95"),
        ({"require": "net_benefit >= 0"}, "net_benefit/0.9"),
        ({"metrics": ["calibration_slop"]}, "calibration_slope"),
        ({"primary_metric": "cost"}, "the costs option"),
        ({"metrics": [len]}, "Metric"),
    ],
)
def test_invalid_option_error_names_the_fix(options, message):
    assert_input_error(message, Y, scores=SCORES, **options)


def test_ordinal_string_labels_require_an_explicit_order():
    assert_input_error("from the lowest", ["low", "high"], ["low", "low"], ordinal=True)


def test_docs_list_every_named_key():
    page = (ROOT / "docs" / "metrics.md").read_text("utf-8")
    assert [key for key in simulation.NAMED_METRIC_KEYS if key.partition("/")[0] not in page] == []


@pytest.mark.slow
def test_coverage_and_false_verdict_rate_in_simulation():
    values = pd.DataFrame(
        simulation.simulate(simulation.Setting(300), 100, population_size=200_000)
    )
    assert values["coverage"].min() >= 0.9, values
    assert values["false verdicts"].max() <= 0.08, values


def test_missing_cost_is_accepted_only_on_rows_where_it_cannot_apply():
    complete, partial = (
        {"fp": 1, "fn": amounts} for amounts in (AMOUNTS, np.where(Y, AMOUNTS, np.nan))
    )
    assert (
        evaluate(Y, scores=SCORES, costs=partial).metrics
        == evaluate(Y, scores=SCORES, costs=complete).metrics
    )
    assert_input_error("missing", Y, scores=SCORES, costs={"fp": partial["fn"], "fn": 1})


def test_ordinal_order_is_not_assumed_for_score_columns():
    order, (y, _, scores) = ["poor", "fair", "good"], generate_predictions(300, 3)
    names = np.array(sorted(order))[y]
    frame, ordered = pd.DataFrame(scores, columns=sorted(order)), pd.Categorical(names, order, True)
    assert_input_error(
        "seem to be in sorted order", names, scores=scores, labels=order, ordinal=True
    )
    assert_input_error("is ordered as", ordered, scores=scores, labels=sorted(order), ordinal=True)
    explicit = evaluate(names, scores=frame, labels=order, ordinal=True)
    assert evaluate(ordered, scores=frame, ordinal=True).metrics == explicit.metrics
    assert "ordered poor < fair < good" in str(explicit)


def test_adjacent_ordinal_errors_outperform_the_constant_predictor():
    rng = np.random.default_rng(0)
    y = rng.choice(5, 1500, p=[0.11, 0.14, 0.5, 0.14, 0.11])
    report = evaluate(y, (y + rng.integers(-1, 2, 1500)).clip(0, 4), ordinal=True)
    assert "Better than a constant predictor" in str(report)
