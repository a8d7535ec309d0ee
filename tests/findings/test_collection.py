from functools import partial

import numpy as np
import pytest
from scipy import special

from benchmarks import findings, trained_models
from evalreport import evaluate
from evalreport.tasks.classification import CLASSIFICATION
from evalreport.tasks.multilabel import MULTILABEL
from evalreport.tasks.segmentation import SEGMENTATION
from tests.data_generators import generate_predictions
from tests.support import ROOT, get_finding_codes

TASKS = (CLASSIFICATION, MULTILABEL, SEGMENTATION)
Y, Y_PRED, SCORES = generate_predictions(3000, 4)
BINARY_Y, BINARY_PRED, BINARY_SCORES = generate_predictions(3000, 2)
RNG = np.random.default_rng(5)
NOISE, HALF = RNG.integers(4, size=3000), RNG.random(3000) < 0.5
SITE = RNG.choice(list("abcdefgh"), 3000)
RARE, RARE_PRED, _ = generate_predictions(20_000, 2, 0.9, rare=0.03)
RARE_SITE = RNG.choice(list("abcd"), 20_000)


def sharpen_scores(scores, power):
    return special.softmax(np.log(scores) * power, axis=1)


def evaluate_calibrated_by_difficulty():
    rng = np.random.default_rng(0)
    probabilities = 0.5 + rng.choice([-1, 1], 3000) * np.where(HALF, 0.1, 0.45)
    y = rng.random(3000) < probabilities
    return evaluate(y, scores=probabilities, slices={"is_hard": HALF})


def evaluate_errors_by_day():
    day_indices = np.arange(3000) // 25
    is_wrong = (np.random.default_rng(0).random(120) < 0.3)[day_indices] & HALF
    days = np.datetime64("2024-01-01") + day_indices
    return evaluate(BINARY_Y, BINARY_Y ^ is_wrong, slices={"day": days})


def evaluate_missed_objects():
    masks = np.zeros((20, 8, 8), dtype=int)
    masks[:, :3, :3] = 1
    return evaluate(masks, masks * (np.arange(20) < 10)[:, None, None], task="segmentation")


FAULT_CASES = [
    (
        "numeric_labels",
        'task="regression"',
        lambda: evaluate(np.arange(3000), np.arange(3000) + NOISE),
    ),
    ("hard_slice", "is_hard = True", evaluate_calibrated_by_difficulty),
    ("dependent_rows", "groups=", evaluate_errors_by_day),
    ("missed_class", "in 10 of 20 images", evaluate_missed_objects),
    (
        "ignored_class",
        "all that remain are “0”",
        lambda: evaluate(BINARY_Y * 255, BINARY_PRED, ignore_label=255),
    ),
    ("labels_differ", "only “z”", lambda: evaluate(["a", "b", "c"], ["z"] * 3)),
    ("scores_left_out", "labels=", lambda: evaluate(["a", "b"], ["a", "b"], SCORES[:2])),
    ("saturated_scores", "logits", lambda: evaluate(BINARY_Y, scores=BINARY_SCORES[:, 1].round())),
    (
        "predictions_disagree",
        "below 0.25",
        lambda: evaluate([0] * 9, [0] * 9, [[0.1, 0.9]] * 9, labels=[0, 1]),
    ),
    (
        "worse_than_chance",
        "worse than chance",
        lambda: evaluate(BINARY_Y, scores=BINARY_SCORES[:, 0]),
    ),
    ("no_better_than_trivial", "constant predictor", lambda: evaluate(Y, NOISE)),
    ("no_better_than_trivial", "Balanced accuracy is 0.500", lambda: evaluate(RARE, RARE * 0)),
    (
        "poor_threshold",
        "default threshold gives recall 0.000",
        lambda: evaluate(BINARY_Y, scores=BINARY_SCORES[:, 1] * 0.4),
    ),
    ("repeated_ids", "only 50 ids", lambda: evaluate(Y, Y_PRED, ids=np.arange(len(Y)) % 50)),
    (
        "costly_threshold",
        "would cost",
        lambda: evaluate(BINARY_Y, scores=BINARY_SCORES, costs={"fp": 1, "fn": 20}),
    ),
    ("too_perfect", "leak", lambda: evaluate(Y, Y)),
    ("never_predicted", "“3”", lambda: evaluate(Y, Y_PRED % 3)),
    (
        "failing_class",
        "“3”",
        lambda: evaluate(Y, np.where((Y == 3) & (NOISE > 0), NOISE - 1, Y_PRED)),
    ),
    (
        "regressions",
        "“2”",
        lambda: evaluate(Y, np.where((Y == 2) & HALF, 0, Y_PRED), baseline=evaluate(Y, Y_PRED)),
    ),
    (
        "weak_slice",
        "site = c",
        lambda: evaluate(Y, np.where((SITE == "c") & HALF, NOISE, Y_PRED), slices={"site": SITE}),
    ),
    (
        "weak_slice",
        "site = b, recall of “1”",
        lambda: evaluate(RARE, RARE_PRED * (RARE_SITE != "b"), slices={"site": RARE_SITE}),
    ),
    (
        "predictions_disagree",
        "top score",
        lambda: evaluate(Y, np.where(HALF, NOISE, Y_PRED), SCORES),
    ),
    ("predictions_disagree", "No threshold", lambda: evaluate(BINARY_Y, BINARY_Y, BINARY_SCORES)),
    (
        "similar_labels",
        "letter case",
        lambda: evaluate(["Cat", "cat", "dog"], ["cat", "cat", "dog"]),
    ),
    (
        "dominant_confusion",
        "“1” with “2”",
        lambda: evaluate(Y, np.where((Y == 1) & HALF, 2, Y_PRED)),
    ),
    ("miscalibrated", "overconfident", lambda: evaluate(Y, scores=sharpen_scores(SCORES, 2))),
    (
        "miscalibrated",
        "underconfident",
        lambda: evaluate(BINARY_Y, scores=sharpen_scores(BINARY_SCORES, 0.5)),
    ),
    (
        "alphabetical_order",
        "< mid <",
        lambda: evaluate(
            ["low", "mid", "high", "mid"] * 99,
            ["mid", "low", "mid", "high"] * 99,
            labels=["high", "low", "mid"],
            ordinal=True,
        ),
    ),
    ("small_class", "“9” (2 rows)", lambda: evaluate([*Y, 9, 9], [*Y_PRED, 9, 9])),
    ("undefined_terms", "precision of “3”", lambda: evaluate(Y, Y_PRED % 3)),
    ("no_positive_class", "pos_label", lambda: evaluate(BINARY_Y + 5, BINARY_PRED + 5)),
]


@pytest.mark.parametrize(("code", "expected_text", "make_report"), FAULT_CASES)
def test_injected_fault_is_reported(code, expected_text, make_report):
    assert (
        expected_text in {finding.code: finding.message for finding in make_report().findings}[code]
    )


def test_every_rule_is_tested_and_documented():
    page = (ROOT / "docs" / "report.md").read_text("utf-8")
    rule_codes = {rule.code for task in TASKS for rule in task.get_finding_rules()}
    assert {code for code, _, _ in FAULT_CASES} == rule_codes
    assert [code for code in rule_codes if f"`{code}`" not in page] == []


@pytest.mark.parametrize("task", TASKS)
def test_rule_codes_and_ranks_are_unique(task):
    rules = list(task.get_finding_rules())
    assert len({(rule.code, rule.severity) for rule in rules}) == len(rules)
    assert len({rule.rank for rule in rules}) == len(rules)
    assert {code for rule in rules for code in rule.suppressed_by} <= {rule.code for rule in rules}


def test_shifted_odds_of_rare_class_are_miscalibrated():
    rng = np.random.default_rng(0)
    logits = rng.normal(-4.4, 1, 50_000)
    y = rng.random(50_000) < special.expit(logits)
    assert "miscalibrated" in get_finding_codes(
        evaluate(y, scores=special.expit(logits - np.log(3)))
    )
    assert "miscalibrated" not in get_finding_codes(evaluate(y, scores=special.expit(logits)))


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 5])
def test_false_positive_rate_with_50_slices_is_low(classes):
    false_positive_count = 0
    for seed in range(50):
        y, y_pred, scores = generate_predictions(3000, classes, seed=seed)
        sites = np.random.default_rng(seed + 99).integers(50, size=3000).astype(str)
        false_positive_count += bool(evaluate(y, y_pred, scores, slices={"site": sites}).findings)
    assert false_positive_count <= 5


def test_extreme_class_weight_causes_no_dominant_confusion():
    report = evaluate([0, 1, 2], [0, 0, 0], sample_weight=[1, 1, 1e30])
    assert "dominant_confusion" not in get_finding_codes(report)


def test_cost_above_constant_predictor_is_reported_despite_gate():
    y, y_pred, _ = generate_predictions(2000, 2, 0.6, rare=0.2)
    report = evaluate(y, y_pred, costs={"fp": 1, "fn": 50}, require="cost < 99")
    (message,) = (
        finding.message for finding in report.findings if finding.code == "no_better_than_trivial"
    )
    assert f"no better than the best constant predictor's {np.mean(y == 0):.3f}" in message
    assert "which always predicts class “1” for cost per row" in report.markdown()


def test_alphabetical_order_is_reported_only_if_errors_suggest_another():
    assert findings.measure_warning_rate("grades in the wrong order", 3) == 1
    assert findings.measure_warning_rate("grades in the right order", 3) == 0
    assert findings.measure_warning_rate("errors unrelated to the order", 30) < 0.05


@pytest.mark.slow
def test_best_possible_model_rarely_gets_a_warning():
    warning_count = sum(
        findings.count_warnings(
            partial(findings.evaluate_without_fault, population=population, create_model=None), 4
        )["any"]
        for population in trained_models.GENERATED_POPULATIONS.values()
    )
    assert warning_count <= 4  # Of 24. A true rate of 5% exceeds this with probability 0.006.
