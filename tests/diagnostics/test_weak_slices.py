import numpy as np
import pytest

from benchmarks import findings
from evalreport import evaluate
from evalreport.rendering.sections import slices as slices_section
from tests import data_generators
from tests.support import get_finding_codes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "min_rate", "max_rate"),
    [
        ("equal recall at different prevalences", 0, 0.1),
        ("equal AUC at different prevalences", 0, 0.1),
        ("recall 0.54 and 0.91 at equal accuracy", 0.95, 1),
        ("AUC 0.91 and 0.72", 0.95, 1),
        ("slope 1", 0, 0.1),
        ("slope 0.7", 0.7, 1),
    ],
)
def test_detection_rate_is_within_bounds(setting, min_rate, max_rate):
    assert min_rate <= findings.measure_warning_rate(setting, 30) <= max_rate


def test_class_distribution_alone_does_not_make_slice_weak():
    rng = np.random.default_rng(0)
    site = rng.integers(2, size=4000)
    y = np.where(rng.random(4000) < 0.6 * site, 2, rng.integers(3, size=4000))
    y_pred = np.where(rng.random(4000) < np.where(y == 2, 0.4, 0.05), (y + 1) % 3, y)
    assert "weak_slice" not in get_finding_codes(evaluate(y, y_pred, slices={"site": site}))


def test_rows_with_no_label_do_not_make_a_slice_weak():
    rng = np.random.default_rng(0)
    y, scores = data_generators.generate_label_sets(3000, 6, rng)
    site = rng.choice(["quiet", "spoiled", "usual"], 3000)
    y_pred = scores >= 0.5
    is_unlabeled = (site == "quiet") & (rng.random(3000) < 0.8)
    unlabeled_rows = rng.choice(np.flatnonzero(~y.any(axis=1)), is_unlabeled.sum())
    y[is_unlabeled], y_pred[is_unlabeled] = y[unlabeled_rows], y_pred[unlabeled_rows]
    y_pred[(site == "spoiled") & y.any(axis=1) & (rng.random(3000) < 0.3)] = False
    report = evaluate(y, y_pred, task="multilabel", slices={"site": site})
    message = {finding.code: finding.message for finding in report.findings}["weak_slice"]
    assert "site = spoiled" in message and "more subset" not in message


def test_a_slice_with_one_class_has_no_balanced_accuracy():
    report = evaluate([0, 0, 0, 1, 1, 0], [0, 0, 0, 1, 0, 0], slices={"site": list("aaabbb")})
    np.testing.assert_array_equal(report.slices["balanced_accuracy"], [np.nan, 0.75])


def test_slices_are_tested_on_a_loss_that_is_the_primary_metric():
    rng = np.random.default_rng(0)
    site, y = rng.integers(2, size=4000), rng.random(4000) < 0.4
    # The same decisions, with far too much confidence at one site.
    logits = (2 * y - 1 + rng.standard_normal(4000)) * np.where(site, 8, 2)
    options = {"scores": logits, "score_kind": "logit", "slices": {"site": site}}
    slices = evaluate(y, **options, primary_metric="log_loss")._results.slices
    assert "log loss" in slices.tested_metrics
    assert [slices.format_name(weak.index) for weak in slices.weak] == ["site = 1"]


def test_slices_table_is_sorted_by_cost_and_keeps_recall():
    rng = np.random.default_rng(0)
    site, y = rng.choice(list("abc"), 6000), rng.random(6000) < 0.05
    # Site b has more errors, and site c has the costly ones.
    y_pred = y ^ (rng.random(6000) < np.where(site == "b", 0.3, 0.1))
    costs = {"fp": 1, "fn": np.where(site == "c", 500.0, 5.0)}
    report = evaluate(
        y, y_pred, slices={"site": site}, costs=costs, metrics=["mcc"], primary_metric="cost"
    )
    table = slices_section.build_context(report._results)["slices"]
    expected_order = report.slices["cost"].sort_values(ascending=False).index
    assert [row[0].text for row in table.rows] == [f"site = {value}" for _, value in expected_order]
    assert {"Recall", "MCC"} <= set(table.headers)


def test_finding_links_to_its_sections_and_names_a_range():
    rng = np.random.default_rng(0)
    age, y = rng.choice(["< 40", "40 to < 68", "≥ 68"], 3000), rng.integers(2, size=3000)
    y_pred = y ^ (rng.random(3000) < np.where(age == "≥ 68", 0.4, 0.1))
    report = evaluate(y, y_pred, slices={"age": age})
    assert report.weak_spots["rule"].tolist() == ["age ≥ 68"]
    finding = report.html().split('data-code="weak_slice"')[1].split("</li>")[0]
    assert 'href="#weak-spots"' in finding and 'href="#slices"' in finding
