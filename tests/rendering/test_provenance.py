import re
from datetime import datetime, timezone

import pytest

from evalreport import Report, compare, compare_datasets, evaluate, log_evaluation
from tests.support import ROOT

Y, Y_PRED = [0, 1, 1, 0] * 30, [0, 1, 0, 0] * 30


@pytest.fixture(autouse=True)
def fixed_date(monkeypatch):
    class FixedDatetime:
        now = staticmethod(lambda tz: datetime(2031, 5, 17, tzinfo=timezone.utc))

    monkeypatch.setattr("evalreport.results.review.datetime", FixedDatetime)


def list_first_screens(result):
    page = result.html().partition("<body>")[2]
    return re.search("<header.*?</header>", page, re.DOTALL)[0], result.markdown()


def test_unlogged_report_names_its_dataset_baseline_and_date(tmp_path):
    evaluate(Y, Y).save(tmp_path / "champion.json")
    report = evaluate(Y, Y_PRED, dataset_name="May holdout", baseline=tmp_path / "champion.json")
    for text in list_first_screens(report):
        assert "data set May holdout" in text and "evaluated 2031-05-17" in text
        assert "champion.json" in text and str(tmp_path.parent) not in text


def test_logged_report_names_its_run_and_the_baseline_run(client, store, run):
    baseline_run = client.create_run(store[1], run_name="champion")
    log_evaluation(baseline_run, Y, Y, name="holdout")
    log_evaluation(run, Y, Y_PRED, name="holdout", step=3, baseline=baseline_run)
    for text in list_first_screens(Report.load(run, name="holdout")):
        assert f"run candidate ({run.info.run_id[:8]}) · step 3" in text and "holdout" in text
        assert "champion" in text and baseline_run.info.run_id[:8] in text


def test_loaded_report_keeps_its_date_and_an_old_one_gets_none(tmp_path, monkeypatch):
    evaluate(Y, Y_PRED).save(tmp_path / "report.json")
    monkeypatch.setattr("evalreport.results.review.datetime", datetime)
    assert Report.load(tmp_path / "report.json").date == "2031-05-17"
    old_report = Report.load(ROOT / "tests/serialization/fixtures/v2-binary")
    assert old_report.date is None and "evaluated 2" not in old_report.markdown()


@pytest.mark.parametrize("function", [compare, compare_datasets])
def test_comparisons_have_a_date(function):
    result = function({"a": evaluate(Y, Y), "b": evaluate(Y, Y_PRED)})
    for text in list_first_screens(result):
        assert "compared 2031-05-17" in text
