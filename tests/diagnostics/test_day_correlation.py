import numpy as np
import pandas as pd
import pytest
from scipy import signal, special

from evalreport import evaluate
from tests.support import get_finding_codes

DAY_COUNT = 180


def generate_days(rng, autocorrelation, day_deviation=0.8, rows_per_day=30):
    """Return arguments whose scores lack an AR(1) effect of the day on the log-odds."""
    innovations = rng.standard_normal(DAY_COUNT) * np.sqrt(1 - autocorrelation**2)
    day_effects = day_deviation * signal.lfilter([1], [1, -autocorrelation], innovations)
    days = np.repeat(np.arange(DAY_COUNT), rows_per_day)
    log_odds = 1.5 * rng.standard_normal(len(days))
    y = rng.random(len(days)) < special.expit(log_odds + day_effects[days])
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return {"y": y, "scores": special.expit(log_odds), "slices": {"date": dates}}


@pytest.mark.parametrize(
    "convert",
    [lambda dates: dates, lambda dates: dates.strftime("%Y-%m-%d"), lambda dates: dates.date],
)
@pytest.mark.parametrize(("autocorrelation", "extent"), [(0, "within"), (0.9, "between")])
def test_correlated_days_are_reported(autocorrelation, extent, convert):
    arguments = generate_days(np.random.default_rng(0), autocorrelation)
    arguments["slices"] = {"date": convert(arguments["slices"]["date"])}
    messages = {finding.code: finding.message for finding in evaluate(**arguments).findings}
    assert f"correlated {extent} the days of “date”" in messages["dependent_rows"]
    assert "groups=" in messages["dependent_rows"]


@pytest.mark.parametrize("rows_per_day", [1, 30])
def test_independent_rows_are_not_reported(rows_per_day):
    rng = np.random.default_rng(0)
    reports = [evaluate(**generate_days(rng, 0, 0, rows_per_day)) for _ in range(10)]
    assert not any("dependent_rows" in get_finding_codes(report) for report in reports)


@pytest.mark.parametrize(("autocorrelation", "is_reported"), [(0, False), (0.9, True)])
def test_groups_by_day_cover_only_the_correlation_within_days(autocorrelation, is_reported):
    arguments = generate_days(np.random.default_rng(0), autocorrelation)
    report = evaluate(**arguments, groups=arguments["slices"]["date"].day_of_year)
    assert ("dependent_rows" in get_finding_codes(report)) == is_reported


def test_one_bad_month_is_a_weak_slice_and_no_dependence():
    arguments = generate_days(np.random.default_rng(0), 0, 0)
    in_march = arguments["slices"]["date"].month == 3
    arguments["scores"] = np.where(in_march, 1 - arguments["scores"], arguments["scores"])
    codes = get_finding_codes(evaluate(**arguments))
    assert "weak_slice" in codes and "dependent_rows" not in codes


def test_perfect_scores_are_not_reported():
    arguments = generate_days(np.random.default_rng(0), 0, 0, 5)
    arguments["scores"] = 0.1 + 0.8 * arguments["y"]
    assert "dependent_rows" not in get_finding_codes(evaluate(**arguments))
