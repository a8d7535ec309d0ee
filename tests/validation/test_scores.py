import re

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.svm import LinearSVC

from evalreport import InputError, Report, evaluate, log_evaluation
from tests.data_generators import generate_predictions
from tests.support import (
    assert_input_error,
    assert_same_metrics,
    assert_scores_excluded,
    get_finding_codes,
    import_or_skip,
    render_report,
)

LEVELS = ["low", "mid", "high"]
DIAGONAL_SCORES = np.full((3, 3), 0.1) + 0.7 * np.eye(3)
FRAUD = ["fraud", "fraud", "ok", "ok"]


def test_unsorted_columns_require_labels_or_names():
    for report in (
        evaluate(LEVELS, LEVELS, DIAGONAL_SCORES, labels=LEVELS),
        evaluate(LEVELS, LEVELS, pd.DataFrame(DIAGONAL_SCORES, columns=LEVELS)),
        evaluate(
            LEVELS, None, pd.DataFrame(DIAGONAL_SCORES, columns=[f"P({label})" for label in LEVELS])
        ),
        evaluate(
            LEVELS, LEVELS, pd.DataFrame(DIAGONAL_SCORES, columns=LEVELS), labels=sorted(LEVELS)
        ),
    ):
        assert report.metrics["roc_auc_macro"] == 1
        assert report.metrics["log_loss"] == pytest.approx(0.2231, abs=1e-4)
    assert_scores_excluded("labels=", LEVELS, LEVELS, DIAGONAL_SCORES)
    assert_input_error("labels=", LEVELS * 5, LEVELS * 5, np.tile(DIAGONAL_SCORES, (5, 1)))
    assert_input_error("labels=", [0, 1] * 12, [0, 1] * 12, [[0.1, 0.9], [0.8, 0.2]] * 12)
    assert_scores_excluded("4 score columns, but 3 classes", LEVELS, LEVELS, np.full((3, 4), 0.25))
    assert_input_error("4 score columns, but 3 classes", LEVELS, None, np.full((3, 4), 0.25))
    assert_input_error(
        "name no class",
        LEVELS,
        None,
        pd.DataFrame(DIAGONAL_SCORES, columns=LEVELS).assign(id=[7, 8, 9]),
    )


def test_explicit_options_override_evidence():
    assert "predictions_disagree" in get_finding_codes(
        evaluate(LEVELS, LEVELS, DIAGONAL_SCORES, labels=sorted(LEVELS))
    )
    report = evaluate(FRAUD, FRAUD, [0.9, 0.6, 0.2, 0.1], pos_label="ok", score_kind="probability")
    assert report.metrics["roc_auc"] == 0 and "predictions_disagree" in get_finding_codes(report)


def test_numeric_string_column_order_is_inferred_from_y_pred():
    numeric = [str(label) for label in range(11)]
    for order in (numeric, sorted(numeric)):
        scores = np.array([[float(label == column) for column in order] for label in numeric])
        assert evaluate(numeric, numeric, scores).metrics["roc_auc_macro"] == 1
        assert_input_error("numeric order", numeric, scores=scores)


def test_absent_class_has_undefined_roc_auc():
    report = evaluate([0, 0, 2, 2], [0, 0, 2, 2], DIAGONAL_SCORES[[0, 0, 2, 2]])
    assert np.isnan(report.per_class.loc[1, "roc_auc"])
    assert report.metrics["roc_auc_macro"] == report.metrics["f1_macro"] == 1


def test_class_of_single_column_follows_pos_label_or_y_pred():
    scores = [0.9, 0.6, 0.2, 0.1]
    assert evaluate(FRAUD, FRAUD, scores).metrics["roc_auc"] == 1
    assert evaluate(FRAUD, FRAUD, scores, pos_label="fraud").metrics["roc_auc"] == 1
    assert_scores_excluded("pos_label='fraud'", FRAUD, FRAUD, scores, pos_label="ok")
    assert_input_error("pos_label='fraud'", FRAUD * 6, FRAUD * 6, scores * 6, pos_label="ok")
    assert_input_error("pos_label", FRAUD, scores=scores)
    assert evaluate([0, 0, 1, 1], scores=scores, pos_label=0).metrics["accuracy"] == 1


def test_threshold_option_equals_thresholded_y_pred():
    y, _, scores = generate_predictions(2000, 2)
    for score_input in (scores, scores[:, 1]):
        report = evaluate(y, scores[:, 1] >= 0.2, score_input)
        assert_same_metrics(report, evaluate(y, scores=score_input, threshold=0.2))
        assert report.metrics["recall"] == np.mean(scores[y == 1, 1] >= 0.2)
        assert "predictions_disagree" not in get_finding_codes(report)
    assert_input_error("Pass only one", y, y, scores, threshold=0.2)
    assert_input_error("outside 0 to 1", y, scores=scores, threshold=50)


def test_threshold_is_compared_in_score_dtype():
    assert evaluate([0, 1], scores=np.float32([0.1, 0.7]), threshold=0.7).metrics["recall"] == 1


def test_binary_confidence_requires_score_kind():
    y, scores = [0, 0, 1, 1], [0.95, 0.6, 0.7, 0.9]
    assert_scores_excluded("score_kind", y, y, scores)
    assert_input_error("score_kind", y * 9, y * 9, scores * 9)
    assert_scores_excluded(
        "predicted class", [0] * 30 + [1], [0] * 31, np.linspace(0.9, 0.99, 31), labels=[0, 1]
    )
    assert evaluate(y, y, scores, score_kind="confidence").metrics["roc_auc"] == 1
    report = evaluate([0, 1, 2, 2], [0, 1, 2, 0], [1.0, 1.0, 0.5, 0.5])
    assert (
        report.metrics["ece"] == 0
        and report.curve("roc").empty
        and len(report.curve("calibration")) == 2
    )


@pytest.mark.parametrize("kind", ["auto", "logit"])
@pytest.mark.parametrize(
    "scores", [[40, 41, 42, 43], [[5, 4], [3, 2], [0, 1], [-1, 0]], [900, 901, 902, 903]]
)
def test_ranking_does_not_saturate(scores, kind):
    assert evaluate([0, 0, 1, 1], scores=scores, score_kind=kind).per_class["roc_auc"].tolist() == [
        1,
        1,
    ]


def test_tiny_probabilities_and_huge_logits_keep_their_order():
    assert evaluate([0, 1], scores=[1e-40, 1e-30]).per_class["roc_auc"].tolist() == [1, 1]
    for margin in (50, 5000):
        logits = [[margin + 1, 0, 0], [margin, 0, 0], [0, 0, 1]]
        assert (
            evaluate([0, 1, 2], scores=logits, score_kind="logit").per_class.loc[0, "roc_auc"] == 1
        )


@pytest.mark.parametrize("classes", [2, 4])
def test_logits_and_log_probabilities_equal_their_probabilities(classes):
    y, _, scores = generate_predictions(300, classes)
    expected = evaluate(y, scores=scores)
    assert_same_metrics(evaluate(y, scores=np.log(scores)), expected)
    assert_same_metrics(
        evaluate(y, scores=np.log(scores) + np.arange(300)[:, None], score_kind="logit"), expected
    )


def test_decision_scores_get_ranking_metrics_only():
    features, target = load_iris(return_X_y=True)
    model = LinearSVC().fit(features, target + 1)
    scores = model.decision_function(features)
    report = evaluate(target + 1, model.predict(features), scores)
    assert report.metrics["roc_auc_macro"] == pytest.approx(
        roc_auc_score(np.eye(3)[target], scores)
    )
    assert "log_loss" not in report.metrics and "score_kind=&#34;logit&#34;" in render_report(
        report
    )


def test_rounded_probabilities_are_probabilities():
    assert "log_loss" in evaluate([0, 1, 2], scores=np.full((3, 3), 0.33)).metrics
    assert "log_loss" in evaluate([0, 1], scores=[0, 1.00001]).metrics
    assert "log_loss" not in evaluate([0, 1, 2], scores=np.full((3, 3), 0.4123)).metrics
    assert_input_error(
        "does not sum to 1", [0, 1, 2], scores=np.full((3, 3), 0.9), score_kind="probability"
    )
    assert_input_error("outside 0 to 1", [0, 1], scores=[-2, 3], score_kind="probability")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_log_loss_does_not_depend_on_the_dtype(dtype):
    scores = np.array([[0, 0.5, 0.5], [0.25, 0.75, 0], [0, 0, 1]])
    assert evaluate([0, 1, 2], scores=scores.astype(dtype)).metrics["log_loss"] == pytest.approx(
        log_loss([0, 1, 2], scores)
    )


def test_constant_scores_give_chance_metrics():
    report = evaluate([1, 0, 0, 0], scores=[0.3] * 4)
    assert (report.metrics["roc_auc"], report.metrics["average_precision"]) == (0.5, 0.25)
    assert report.curve("roc")[["fpr", "tpr"]].to_numpy().tolist() == [[0, 0], [1, 1]]


def test_nan_and_positive_infinity_raise_but_log_zero_is_valid():
    assert_input_error("scores is NaN, missing or infinite in row 1", [0, 1], scores=[0.2, np.nan])
    assert_input_error("row 0", [0, 1], scores=[np.inf, 1])
    with np.errstate(divide="ignore"):
        report = evaluate([0, 1, 2], scores=np.log(np.eye(3)))
    assert report.metrics["roc_auc_macro"] == 1 and report.metrics["log_loss"] < 1e-12


def test_tied_scores_predict_first_column():
    report = evaluate(
        ["b", "a", "c"], scores=special.softmax(np.zeros((3, 3)), axis=1), labels=["c", "a", "b"]
    )
    assert report.confusion_matrix["c"].sum() == 3
    assert report.metrics["top_2_accuracy"] == pytest.approx(2 / 3)


def test_misspelled_label_does_not_turn_probability_into_confidence():
    arguments = ["no", "no", "yes", "yse"], ["no", "no", "yes", "yes"], [0.1, 0.2, 0.8, 0.9]
    assert_scores_excluded("too low", *arguments)
    assert "ece" in evaluate(*arguments, score_kind="confidence").metrics


@pytest.mark.parametrize(
    ("y", "names", "options"),
    [
        ([0, 1], pd.RangeIndex(1, -1, -1), {}),
        ([False, True], ["p_1", "p_0"], {}),
        ([False, True], ["p_0"], {}),
        ([0, 1], [True, False], {}),
        ([0, 1], ["positive", "negative"], {}),
        ([0, 1], ["dog", "cat"], {"class_names": ["cat", "dog"]}),
        ([0, 1], ["column_0", "column_1"], {"labels": [1, 0]}),
        ([0, 1], ["V1", "V2"], {"labels": [1, 0]}),
    ],
)
def test_alternative_column_names_match_classes(y, names, options):
    scores = pd.DataFrame(np.array([[0.1, 0.9], [0.8, 0.2]])[:, -len(names) :], columns=names)
    metrics = evaluate(y, scores=scores, **options).metrics
    assert metrics["accuracy"] == metrics["roc_auc"] == 1


def test_column_names_add_no_spurious_class():
    y = ["cat", "dog", "fox"]
    assert_input_error(
        "not among the classes", y, y, pd.DataFrame(np.eye(3), columns=["cat", "dog", "foxes"])
    )
    numbered_report = evaluate(
        [0, 1, 2], scores=pd.DataFrame(np.eye(3), columns=["V1", "V2", "V3"])
    )
    assert numbered_report.per_class["recall"].to_dict() == {0: 1, 1: 1, 2: 1}


def test_class_probability_is_not_accepted_as_confidence():
    y = [0, 0, 1, 1] * 9
    assert_input_error(
        'score_kind="probability"', y, y, [0.1, 0.3, 0.7, 0.9] * 9, score_kind="confidence"
    )
    y = ["cat", "dog", "fox"]
    assert_scores_excluded("named for 'cat'", y, y, pd.DataFrame({"p_cat": [0.9, 0.4, 0.4]}))


def test_row_sums_within_tolerance_are_probabilities():
    y, _, scores = generate_predictions(200, 4)
    perturbed_scores = scores * np.random.default_rng(0).uniform(0.995, 1, (200, 1))
    for kind in ("auto", "probability"):
        loss = evaluate(y, scores=perturbed_scores, score_kind=kind).metrics["log_loss"]
        assert loss == pytest.approx(log_loss(y, scores), abs=0.005)


def test_ordered_categorical_is_decision_score():
    y, ratings = [0, 0, 1, 0, 1, 1], ["low", "low", "low", "mid", "mid", "high"]
    report = evaluate(y, y, pd.Series(pd.Categorical(ratings, LEVELS, ordered=True)))
    assert report.metrics["roc_auc"] == pytest.approx(roc_auc_score(y, [0, 0, 0, 1, 1, 2]))
    assert "log_loss" not in report.metrics


@pytest.mark.latest
@pytest.mark.parametrize("classes", [2, 5])
def test_saturated_bfloat16_probabilities_give_finding(classes):
    torch = import_or_skip("torch")
    y, _, scores = generate_predictions(3000, classes)
    logits = torch.tensor(np.log(scores) * 4)
    rounded = logits.softmax(dim=1).bfloat16()
    findings = evaluate(y, scores=rounded[:, 1] if classes == 2 else rounded).findings
    assert (
        'score_kind="logit"'
        in {finding.code: finding.message for finding in findings}["saturated_scores"]
    )
    assert "saturated_scores" not in get_finding_codes(
        evaluate(y, scores=logits, score_kind="logit")
    )


def test_raw_model_outputs_raise():
    y, _, scores = generate_predictions(24, 3)
    for outputs in [(scores, np.zeros((24, 7, 5))), (scores,), {"logits": scores}]:
        assert_input_error(r"several outputs.*outputs\[0\]", y, scores=outputs)
    with pytest.raises(InputError, match="token_classification") as error:
        evaluate(y.reshape(4, 6), scores=scores.reshape(4, 6, 3))
    assert "segmentation" not in str(error.value)


def test_positive_decision_scores_have_no_default_threshold(run, tmp_path):
    rng = np.random.default_rng(0)
    y, site = rng.random(600) < 0.36, rng.choice(["a", "b"], 600)
    marker = rng.lognormal(3 + 0.9 * y)
    thresholded_report = evaluate(y, scores=marker, threshold=30)
    report = log_evaluation(
        run,
        y,
        scores=marker,
        slices={"site": site},
        baseline=thresholded_report,
        log_predictions=True,
    )
    assert report.metrics["roc_auc"] == thresholded_report.metrics["roc_auc"]
    with pytest.raises(KeyError, match="no threshold"):
        report.metrics["accuracy"]
    with pytest.raises(KeyError, match="no threshold"):
        report.metrics["recall_by_class/True"]
    assert not report.findings and report.confusion_matrix.empty
    assert report.per_class["tp"].isna().all() and report.slices["roc_auc"].notna().all()
    page = render_report(report)
    assert 'aria-label="Threshold"' in page and "nan" not in re.findall("[a-z]+", page.lower())
    assert "errors in <strong>" not in page + render_report(
        evaluate(y, marker > 30, baseline=report)
    )
    assert str(Report.load(run)) == str(report)
    assert "Operating point" not in page and "roc_auc_micro" not in report.metrics
    assert "accuracy" in evaluate(y, scores=marker, score_kind="decision").metrics
    assert "accuracy" in evaluate(y, scores=marker - 30).metrics


def test_masks_without_threshold_have_roc_auc_as_primary_metric():
    rng = np.random.default_rng(0)
    masks = rng.integers(2, size=(40, 8, 8))
    page = render_report(
        evaluate(masks, scores=masks + rng.random(masks.shape) * 2 + 10, task="segmentation")
    )
    assert "ROC AUC" in page.partition("</header>")[0] and 'id="images"' not in page
