import numpy as np

from evalreport import evaluate
from tests.data_generators import generate_predictions

RNG = np.random.default_rng(0)
Y, Y_PRED, SCORES = generate_predictions(4000, 8, 0.7)


def test_missing_hardest_class_makes_verdict_unclear():
    y_pred = np.where(Y == 7, 0, Y_PRED % 7)
    report = evaluate(Y[Y < 7], y_pred[Y < 7], baseline=evaluate(Y, y_pred))
    assert report.verdict == "unclear" and "The test sets differ" in str(report)


def test_large_class_degradation_qualifies_better_verdict():
    candidate_pred = np.where(Y == 3, np.where(RNG.random(4000) < 0.5, 0, Y_PRED), Y)
    report = evaluate(Y, candidate_pred, baseline=evaluate(Y, Y_PRED))
    assert "Better than the baseline, but worse on “3”" in str(report)


def test_verdict_without_baseline_uses_constant_predictor():
    assert "Better than a constant predictor" in str(evaluate(Y, Y_PRED))
    assert "Not significantly better than a constant predictor" in str(
        evaluate(Y, np.full(4000, np.bincount(Y).argmax()))
    )
    assert "Worse than a constant predictor" in str(evaluate(Y, (Y + 1) % 8))


def test_gate_passed_on_small_sample_is_flagged():
    small, large = (
        evaluate(
            [0, 0, 1, 1] * repeat_count, [0, 0, 1, 0] * repeat_count, require="accuracy >= 0.7"
        )
        for repeat_count in (5, 500)
    )
    assert small.passed and "too little data" in str(small)
    assert large.passed and "too little data" not in str(large)


def test_random_predictions_never_beat_constant_predictor():
    masks, label_matrix = RNG.integers(4, size=(2, 40, 8, 8)), RNG.random((500, 5)) < 0.45
    for report in (
        evaluate(*masks, task="segmentation"),
        evaluate(label_matrix, np.ones_like(label_matrix), task="multilabel"),
        evaluate(Y, RNG.permutation(Y), primary_metric="f1_macro"),
    ):
        assert "a constant predictor" in str(report) and "Better than" not in str(report)


def test_default_threshold_and_recall_do_not_decide_against_constant_predictor():
    y, _, scores = generate_predictions(600, 2)
    for options in ({"scores": scores[:, 1] / 100}, {"scores": scores, "primary_metric": "recall"}):
        assert "Better than a constant predictor" in str(evaluate(y, **options))


def test_explicit_threshold_with_zero_recall_appears_in_summary():
    y, _, scores = generate_predictions(600, 2)
    baseline = evaluate(y, scores=scores[:, 1] * 0.4 + np.random.default_rng(5).random(600) * 0.6)
    report = evaluate(y, scores=scores[:, 1], threshold=0.9999, baseline=baseline)
    assert report.verdict == "mixed"
    assert "“1” (Recall −" in str(report)
