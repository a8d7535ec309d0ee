"""The Fairness section."""

import numpy as np
import pytest
from scipy import stats

from evalreport import evaluate
from tests.data_generators import generate_predictions
from tests.support import MARKUP_LABELS, render_report

Y, _, SCORES = generate_predictions(600, 2)
ROWS = np.arange(600)


def get_section(report):
    return report.html().partition('<section id="fairness">')[2].partition("</section>")[0]


def test_plain_report_has_no_section():
    assert get_section(evaluate(Y, scores=SCORES)) == ""


def test_rates_of_each_group_match_direct_computation():
    is_member = ROWS < 200
    report = evaluate(Y, scores=SCORES, sensitive_features={"member": is_member})
    (feature,) = report._results.fairness
    y, probabilities = Y[is_member] == 1, SCORES[is_member, 1]
    selected = probabilities > 0.5
    outcomes = {
        "selection_rate": selected,
        "tpr": selected[y],
        "fpr": selected[~y],
        "precision": y[selected],
        "prevalence": y,
    }
    index = feature.group_names.index("True")
    for key, values in outcomes.items():
        interval = stats.binomtest(int(values.sum()), len(values)).proportion_ci()
        assert feature.rates[key][:, index] == pytest.approx([values.mean(), *interval])
    residuals = probabilities - y
    expected = residuals.mean() + np.array([0, -1.96, 1.96]) * stats.sem(residuals)
    assert feature.rates["calibration_error"][:, index] == pytest.approx(expected, abs=0.01)


def test_small_group_is_named_as_too_small():
    features = {"site": np.where(ROWS < 12, "tiny", "large")}
    section = get_section(evaluate(Y, scores=SCORES, sensitive_features=features))
    assert "under 30 rows: “tiny”." in section and "tiny <small>too small to judge" in section
    assert "large <small>" not in section


def test_identifying_values_are_in_no_output():
    features = {
        "email": [f"secret{row}@example.org" for row in ROWS],
        "patient": [f"secret{row // 6}" for row in ROWS],
        "city": [f"secret{row}" if row < 60 else "Oslo" for row in ROWS],
    }
    report = evaluate(Y, scores=SCORES, sensitive_features=features, groups=ROWS // 6)
    assert all("secret" not in render_report(report, suffix) for suffix in (".html", ".json"))
    assert get_section(report).count("are withheld") == 2 and "Oslo" in get_section(report)


def test_names_stay_text():
    features = {"<i>name</i>": np.array(MARKUP_LABELS)[ROWS % len(MARKUP_LABELS)]}
    section = get_section(evaluate(Y, scores=SCORES, sensitive_features=features))
    assert "&lt;i&gt;name" in section and "<img" not in section and "<b>" not in section


def test_scores_with_no_threshold_give_the_reason():
    report = evaluate(Y, scores=5 + SCORES[:, 1], sensitive_features={"half": ROWS % 2})
    assert "no threshold" in get_section(report)
