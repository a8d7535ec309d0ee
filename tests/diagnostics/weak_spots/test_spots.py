import numpy as np
import pandas as pd
import pytest

from benchmarks import weak_spots as simulation
from evalreport import Report, evaluate
from evalreport.diagnostics.weak_spots.conditions import (
    _build_range_conditions,
    _enumerate_value_sets,
)
from tests.data_generators import generate_features
from tests.support import get_finding_codes

RNG = np.random.default_rng(0)
ROWS = 20_000
X = pd.DataFrame(
    {
        "channel": RNG.choice(["web", "shop", "phone"], ROWS),
        "region": RNG.choice(["north", "south", "east", "west", "isles"], ROWS),
        "age": RNG.integers(0, 100, ROWS),
        "income": np.where(RNG.random(ROWS) < 0.05, np.nan, RNG.random(ROWS)),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(365, size=ROWS), "D"),
    }
)
Y, UNIFORM = RNG.integers(2, size=ROWS), RNG.random(ROWS)
WEB_SOUTH = (X["channel"] == "web") & (X["region"] == "south")


def evaluate_with_spots(*spots, **options):
    return evaluate(
        Y, Y ^ (np.where(np.any(spots, axis=0), 0.4, 0.1) > UNIFORM), slices=X, **options
    )


@pytest.mark.parametrize(
    ("rows", "rule"),
    [
        (WEB_SOUTH, "channel = web and region = south"),
        (X["channel"] == "web", "channel = web"),
        (
            X["region"].isin(["east", "west"]) & (X["age"] >= 80),
            "region is one of east, west and age ≥ 80",
        ),
        (X["age"].between(40, 59), "40 ≤ age < 60"),
        (X["income"].isna(), "income is missing"),
        ((X["day"] >= "2024-10") & (X["channel"] != "shop"), "channel ≠ shop and day ≥ 2024-10"),
    ],
)
def test_spot_is_reported_once_with_simplest_rule(rows, rule):
    spots = evaluate_with_spots(rows).weak_spots
    is_wrong = np.where(rows, 0.4, 0.1) > UNIFORM
    assert spots["rule"].tolist() == [rule]
    assert spots.loc[0, ["support", "value", "rest"]].tolist() == pytest.approx(
        [rows.sum(), 1 - is_wrong[rows].mean(), 1 - is_wrong[~rows].mean()]
    )


def test_spots_appear_in_findings_html_and_json(tmp_path):
    report = evaluate_with_spots(WEB_SOUTH, X["age"] < 5)
    assert set(report.weak_spots["columns"]) == {("channel", "region"), ("age",)}
    assert "Where channel = web and region = south, accuracy is" in report.html()
    report.save(tmp_path / "r.json")
    pd.testing.assert_frame_equal(
        Report.load(tmp_path / "r.json").weak_spots,
        evaluate_with_spots(WEB_SOUTH, X["age"] < 5).weak_spots,
    )


def test_degraded_spot_is_reported_against_baseline():
    report = evaluate_with_spots(
        WEB_SOUTH, X["age"] < 5, baseline=evaluate_with_spots(X["age"] < 5)
    )
    changes = report.weak_spots.query("metric == 'change'")
    assert changes["rule"].tolist() == ["channel = web and region = south"]
    assert "regressions" in get_finding_codes(report)


def test_search_targets_rare_class_recall_and_residuals():
    y = UNIFORM < 0.05
    scores = np.random.default_rng(1).standard_normal(ROWS) + 3 * y * ~WEB_SOUTH.to_numpy() - 2
    for arguments, metric, kind in (
        ({"y_pred": scores > 0}, "recall_by_class/True", "high_error"),
        ({"scores": scores, "score_kind": "logit"}, "log_loss", "systematic"),
    ):
        spots = evaluate(y, slices=X, **arguments).weak_spots
        assert spots[["rule", "metric", "kind"]].to_numpy().tolist() == [
            ["channel = web and region = south", metric, kind]
        ]


def test_column_priors_sum_to_at_most_one():
    for count in (1, 2, 3, 8, 200):
        assert 0.5 < sum(_enumerate_value_sets(list(range(count)))[1]) <= 1 + 1e-9
        assert (
            np.exp(_build_range_conditions("x", np.zeros(1), min(count, 60), str).log_priors).sum()
            <= 1 + 1e-9
        )


def test_page_lists_unsearched_columns():
    features = generate_features(RNG, 2000, 120).assign(id=[f"u{index}" for index in range(2000)])
    page = evaluate(Y[:2000], Y[:2000] ^ (UNIFORM[:2000] < 0.1), slices=features).html()
    assert "Only the 50 columns with the strongest" in page
    assert "1 column of mostly unique values was not searched" in page
    assert "u1999" not in page


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["class distribution", "groups"])
def test_false_positive_rate_is_low(kind):
    rng = np.random.default_rng(0)
    assert (
        sum(
            len(evaluate(**simulation.generate_label_trial(kind, rng, 2000).arguments).weak_spots)
            > 0
            for _ in range(30)
        )
        <= 2
    )
