"""Applies each fix that an input error suggests, and requires a report."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.model_selection import KFold
from sklearn.svm import SVC

from evalreport import InputError, Metric, evaluate
from tests.data_generators import generate_predictions

Y, Y_PRED, SCORES = generate_predictions(120, 3, 0.9)
BINARY_Y, BINARY_PRED, BINARY_SCORES = generate_predictions(120, 2, 0.9)
WORDS, ONES, FIRST_ROW = np.array(["ant", "bee", "cat"]), np.ones(120), np.arange(120) == 0
MULTICLASS = {"y": Y, "y_pred": Y_PRED}
BINARY = {"y": BINARY_Y, "y_pred": BINARY_PRED}
NAMED = {"y": WORDS[Y], "y_pred": WORDS[Y_PRED]}
NAMED_BINARY = {"y": WORDS[BINARY_Y], "y_pred": WORDS[BINARY_PRED]}
INDICATORS = (SCORES > 0.2).astype(int)
MULTILABEL = {"y": INDICATORS, "y_pred": INDICATORS, "task": "multilabel"}
MASKS = np.random.default_rng(0).integers(3, size=(4, 12, 12))
SEGMENTATION = {"y": MASKS, "y_pred": MASKS, "task": "segmentation"}
MASK_SCORES = np.moveaxis(np.eye(3)[MASKS], -1, 1) * 0.7 + 0.1
REGIONS = np.stack([MASKS > 0, MASKS > 1], axis=1).astype(int)
LAYERS = np.stack([MASKS > 0, (MASKS == 0) & (np.arange(12) > 0)], axis=1).astype(int)
COLORS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]])[MASKS]
FEATURES, BLOB_Y = make_blobs(120, random_state=1)
CONFIDENCE, SPLITS = SCORES.max(axis=1), list(KFold(3).split(Y))
COSTS, ORDER = {"fp": 1, "fn": 5}, ["cat", "ant", "bee"]
ORDERED_Y = pd.Series(pd.Categorical(WORDS[Y], ORDER, ordered=True))
DIGIT_Y, _, DIGIT_SCORES = generate_predictions(220, 11, 0.9)


def compute_svc_scores(shape):
    return SVC(decision_function_shape=shape).fit(FEATURES, BLOB_Y).decision_function(FEATURES)


def replace_first(values, value):
    return [value, *values[1:]]


def as_y_and_y_pred(value):
    return {"y": value, "y_pred": value}


# Each case is an invalid call, and for each phrase of its error the arguments that it changes.
CASES = {
    "no predictions": ({"y": Y}, {"Pass y_pred": {"y_pred": Y_PRED}, "scores": {"scores": SCORES}}),
    "no rows": (as_y_and_y_pred([]), {"at least one": as_y_and_y_pred([1])}),
    "unknown task": (
        MULTICLASS | {"task": "binary"},
        {"'classification'": {"task": "classification"}},
    ),
    "scalar": (MULTICLASS | {"y_pred": 1}, {"Pass a list": {"y_pred": list(Y_PRED)}}),
    "length": (MULTICLASS | {"y_pred": Y_PRED[1:]}, {"one entry for each row": MULTICLASS}),
    "batches": ({"y": Y, "y_pred": [Y_PRED[:50], Y_PRED[50:]]}, {"np.concatenate": MULTICLASS}),
    "model outputs": ({"y": Y, "scores": (SCORES, SCORES)}, {"outputs[0]": {"scores": SCORES}}),
    "index order": (
        {"y": pd.Series(Y), "y_pred": pd.Series(Y_PRED)[::-1]},
        {".loc[": {"y_pred": pd.Series(Y_PRED)}, ".to_numpy()": {"y_pred": Y_PRED[::-1]}},
    ),
    "missing label": (
        MULTICLASS | {"y": replace_first(Y, None)},
        {"Drop": {"y": Y[1:], "y_pred": Y_PRED[1:]}},
    ),
    "missing prediction": (
        MULTICLASS | {"y_pred": replace_first(Y_PRED, None)},
        {"in labels": {"labels": [0, 1, 2]}},
    ),
    "mixed types": (
        MULTICLASS | {"y": Y.astype(str)},
        {"astype(str)": {"y_pred": Y_PRED.astype(str)}},
    ),
    "long label": (as_y_and_y_pred(["a" * 3000, "b"]), {"shorten": as_y_and_y_pred(["a", "b"])}),
    "fractional labels": (
        {"y": [0.5, 1.5], "y_pred": [0.5, 0.5]},
        {"in labels": {"labels": [0.5, 1.5]}},
    ),
    "score column as y_pred": (
        BINARY | {"y_pred": BINARY_SCORES[:, 1]},
        {"scores=": {"y_pred": None, "scores": BINARY_SCORES[:, 1]}},
    ),
    "score matrix as y_pred": (
        MULTICLASS | {"y_pred": SCORES},
        {"scores=": {"y_pred": None, "scores": SCORES}},
    ),
    "matrix as y": (
        as_y_and_y_pred(INDICATORS),
        {
            'task="multilabel"': {"task": "multilabel"},
            'task="segmentation"': {"task": "segmentation"},
            "token_classification": {"task": "token_classification"},
        },
    ),
    "tokens": (
        {"y": Y.reshape(10, 12), "scores": SCORES.reshape(10, 12, 3)},
        {"token_classification": {"task": "token_classification"}},
    ),
    "one-hot width": (
        as_y_and_y_pred(np.eye(3)[Y]) | {"labels": [0, 1]},
        {"as labels": {"labels": [0, 1, 2]}},
    ),
    "padding": (
        MULTICLASS | {"y": replace_first(Y, -100)},
        {"ignore_label=-100": {"ignore_label": -100}, "in labels": {"labels": [-100, 0, 1, 2]}},
    ),
    "shifted codes": (
        MULTICLASS | {"y": Y + 1},
        {"Map one": {"y_pred": Y_PRED + 1}, "in labels": {"labels": range(4)}},
    ),
    "letter case": (
        NAMED | {"y_pred": np.char.upper(WORDS)[Y_PRED]},
        {"Map one": NAMED, "in labels": {"labels": [*WORDS, *np.char.upper(WORDS)]}},
    ),
    "names as labels": (
        MULTICLASS | {"labels": WORDS},
        {"class_names": {"labels": [0, 1, 2], "class_names": WORDS}},
    ),
    "duplicate labels": (MULTICLASS | {"labels": Y}, {"each class once": {"labels": [0, 1, 2]}}),
    "labels mapping": (NAMED | {"labels": {"ant": "A"}}, {"Pass a list": {"labels": WORDS}}),
    "name count": (
        MULTICLASS | {"class_names": [*"abcd"]},
        {"one name for each": {"class_names": WORDS}, "in labels": {"labels": range(4)}},
    ),
    "name keys": (
        MULTICLASS | {"class_names": {"ant": 0}},
        {"from label to name": {"class_names": {0: "ant"}}},
    ),
    "ignore_label type": (
        MULTICLASS | {"ignore_label": "2"},
        {"as they are written": {"ignore_label": 2}},
    ),
    "all ignored": (
        as_y_and_y_pred([7, 7]) | {"ignore_label": 7},
        {"Check ignore_label": {"ignore_label": None}},
    ),
    "absent pos_label": (
        as_y_and_y_pred(["ant"] * 3) | {"pos_label": "bee"},
        {"one of those": {"pos_label": "ant"}, "in labels": {"labels": WORDS[:2]}},
    ),
    "multiclass pos_label": (
        BINARY | {"y_pred": replace_first(BINARY_PRED, 2), "pos_label": 1},
        {"Omit it": {"pos_label": None}, "in labels": {"labels": [0, 1]}},
    ),
    "text scores": ({"y": Y, "scores": WORDS[Y]}, {"numbers only": {"scores": SCORES}}),
    "score dimensions": ({"y": Y, "scores": SCORES[:, None]}, {"a matrix": {"scores": SCORES}}),
    "NaN score": (
        {"y": Y, "scores": np.where(FIRST_ROW[:, None], np.nan, SCORES)},
        {"Drop those rows": {"y": Y[1:], "scores": SCORES[1:]}},
    ),
    "score range": (
        {"y": Y, "scores": SCORES * 100, "score_kind": "probability"},
        {'"logit"': {"score_kind": "logit"}, '"decision"': {"score_kind": "decision"}},
    ),
    "score sum": (
        {"y": Y, "scores": SCORES / 2, "score_kind": "probability"},
        {'"logit"': {"score_kind": "logit"}, '"decision"': {"score_kind": "decision"}},
    ),
    "percent confidence": (
        MULTICLASS | {"scores": CONFIDENCE * 100, "score_kind": "confidence"},
        {
            "by 100": {"scores": CONFIDENCE},
        },
    ),
    "confidence matrix": (
        MULTICLASS | {"scores": SCORES, "score_kind": "confidence"},
        {'"probability"': {"score_kind": "probability"}},
    ),
    "confidence without y_pred": (
        {"y": Y, "scores": CONFIDENCE},
        {
            "a column for each class": {"scores": SCORES},
            '"confidence" and y_pred': {"score_kind": "confidence", "y_pred": Y_PRED},
        },
    ),
    "binary confidence": (
        BINARY | {"scores": BINARY_SCORES.max(axis=1)},
        {
            '"confidence"': {"score_kind": "confidence"},
            '"probability" and pos_label': {"score_kind": "probability", "pos_label": 1},
        },
    ),
    "probability as confidence": (
        BINARY | {"scores": BINARY_SCORES[:, 1], "score_kind": "confidence"},
        {'"probability"': {"score_kind": "probability"}},
    ),
    "negative class column": (
        BINARY | {"scores": BINARY_SCORES[:, 0]},
        {
            "pos_label=0": {"pos_label": 0},
            "the scores of 1": {"scores": BINARY_SCORES[:, 1]},
            "pos_label and score_kind": {"pos_label": 1, "score_kind": "probability"},
        },
    ),
    "no positive class": (
        {"y": WORDS[BINARY_Y], "scores": BINARY_SCORES[:, 1]},
        {"pos_label": {"pos_label": "bee"}},
    ),
    "misnamed column": (
        BINARY | {"scores": pd.Series(BINARY_SCORES[:, 1], name="p_0")},
        {"Rename": {"scores": pd.Series(BINARY_SCORES[:, 1], name="p_1")}},
    ),
    "shuffled columns": (
        MULTICLASS | {"scores": SCORES[:, ::-1]},
        {"as labels": {"labels": [2, 1, 0]}},
    ),
    "column count": ({"y": WORDS[Y % 2], "scores": SCORES}, {"as labels": {"labels": WORDS}}),
    "label count": (
        MULTICLASS | {"scores": SCORES, "labels": range(4)},
        {"as labels": {"labels": range(3)}},
    ),
    "digit order": (
        {"y": DIGIT_Y.astype(str), "scores": DIGIT_SCORES},
        {"as labels": {"labels": np.arange(11).astype(str)}},
    ),
    "pairwise columns": (
        {"y": BLOB_Y, "scores": compute_svc_scores("ovo")},
        {"'ovr'": {"scores": compute_svc_scores("ovr")}, '"logit"': {"score_kind": "logit"}},
    ),
    "ranked columns": (
        {"y": Y, "scores": pd.DataFrame(SCORES, columns=["top1", "top2", "top3"])},
        {"a column for each class": {"scores": SCORES}},
    ),
    "unknown column name": (
        NAMED | {"scores": pd.DataFrame(SCORES, columns=["ant", "bee", "dog"])},
        {"Name each column": {"scores": pd.DataFrame(SCORES, columns=WORDS)}},
    ),
    "extra column": (
        NAMED | {"scores": pd.DataFrame(SCORES, columns=WORDS).assign(row=5.0)},
        {"Leave them out": {"scores": pd.DataFrame(SCORES, columns=WORDS)}},
    ),
    "threshold with y_pred": (
        BINARY | {"scores": BINARY_SCORES, "threshold": 0.3},
        {"only one": {"y_pred": None}, "Pass only": {"threshold": None}},
    ),
    "multiclass threshold": (
        {"y": Y, "scores": SCORES, "threshold": 0.3},
        {"Omit it": {"threshold": None}},
    ),
    "threshold without pos_label": (
        {"y": WORDS[BINARY_Y], "scores": BINARY_SCORES, "threshold": 0.3},
        {"pos_label": {"pos_label": "bee"}},
    ),
    "threshold range": (
        {"y": BINARY_Y, "scores": BINARY_SCORES, "threshold": 30},
        {"0.3": {"threshold": 0.3}},
    ),
    "threshold type": (
        {"y": BINARY_Y, "scores": BINARY_SCORES, "threshold": "0.3"},
        {"finite number": {"threshold": 0.3}},
    ),
    "negative weight": (
        MULTICLASS | {"sample_weight": -ONES},
        {"between 0": {"sample_weight": ONES}},
    ),
    "zero weight": (
        MULTICLASS | {"sample_weight": 0 * ONES},
        {"larger weight": {"sample_weight": ONES}},
    ),
    "weight shape": (
        MULTICLASS | {"sample_weight": SCORES},
        {"flat array": {"sample_weight": ONES}},
    ),
    "missing id": (
        MULTICLASS | {"ids": replace_first(range(120), None)},
        {"every row": {"ids": range(120)}},
    ),
    "splitter": (MULTICLASS | {"folds": KFold(3)}, {"list(cv.split(X, y))": {"folds": SPLITS}}),
    "split length": (
        {"y": Y[1:], "y_pred": Y_PRED[1:], "folds": SPLITS},
        {"original order": MULTICLASS},
    ),
    "split indices": (
        MULTICLASS | {"folds": [(ONES, ONES)]},
        {"list(cv.split(X, y))": {"folds": SPLITS}},
    ),
    "slices type": (MULTICLASS | {"slices": list(Y)}, {"a mapping": {"slices": {"region": Y}}}),
    "one cost": (
        BINARY | {"costs": {"fp": 1}},
        {"both": {"costs": COSTS}, "a frame": {"costs": pd.DataFrame(1 - np.eye(2))}},
    ),
    "negative cost": (BINARY | {"costs": {"fp": 1, "fn": -5}}, {"non-negative": {"costs": COSTS}}),
    "costs without pos_label": (
        NAMED_BINARY | {"costs": COSTS},
        {"pos_label": {"pos_label": "bee"}},
    ),
    "multiclass costs": (MULTICLASS | {"costs": COSTS}, {"a matrix": {"costs": 1 - np.eye(3)}}),
    "binary cost shape": (BINARY | {"costs": 5}, {'{"fp": 5, "fn": 50}': {"costs": COSTS}}),
    "multiclass cost shape": (
        MULTICLASS | {"costs": np.eye(2)},
        {"a matrix": {"costs": 1 - np.eye(3)}},
    ),
    "cost labels": (
        MULTICLASS | {"costs": pd.DataFrame(1.0, WORDS, WORDS)},
        {"Name its rows": {"costs": pd.DataFrame(1.0, [0, 1, 2], [0, 1, 2])}},
    ),
    "mask costs": (SEGMENTATION | {"costs": COSTS}, {"Omit it": {"costs": None}}),
    "prevalence range": (BINARY | {"prevalence": 5}, {"0.01": {"prevalence": 0.01}}),
    "prevalence without pos_label": (
        NAMED_BINARY | {"prevalence": 0.1},
        {"pos_label": {"pos_label": "bee"}},
    ),
    "prevalence keys": (
        BINARY | {"prevalence": {1: 0.1}},
        {"each its prevalence": {"prevalence": {0: 0.9, 1: 0.1}}},
    ),
    "prevalence sum": (
        BINARY | {"prevalence": {0: 0.5, 1: 0.1}},
        {"sum to 1": {"prevalence": {0: 0.9, 1: 0.1}}},
    ),
    "prevalence of absent class": (
        as_y_and_y_pred([0, 0]) | {"prevalence": 0.1},
        {"Omit that option": {"prevalence": None}, "add such rows": BINARY},
    ),
    "ordinal list": (NAMED | {"ordinal": ORDER}, {"as labels": {"ordinal": True, "labels": ORDER}}),
    "ordinal without order": (NAMED | {"ordinal": True}, {"in labels": {"labels": ORDER}}),
    "ordinal sorted columns": (
        NAMED | {"scores": SCORES, "ordinal": True, "labels": ORDER},
        {"name the score columns": {"scores": pd.DataFrame(SCORES, columns=WORDS)}},
    ),
    "ordinal conflict": (
        {"y": ORDERED_Y, "scores": SCORES, "ordinal": True, "labels": WORDS},
        {"Leave labels out": {"labels": None, "scores": pd.DataFrame(SCORES, columns=WORDS)}},
    ),
    "flat multilabel": (
        MULTILABEL | as_y_and_y_pred(Y),
        {"0/1 matrix": as_y_and_y_pred(INDICATORS)},
    ),
    "multilabel scores as y_pred": (
        MULTILABEL | {"y_pred": SCORES},
        {"scores=": {"y_pred": None, "scores": SCORES}},
    ),
    "multilabel pos_label": (MULTILABEL | {"pos_label": 1}, {"Omit it": {"pos_label": None}}),
    "multilabel label count": (
        MULTILABEL | {"labels": [0, 1]},
        {"for each column": {"labels": WORDS}},
    ),
    "multilabel shape": (
        MULTILABEL | {"y_pred": INDICATORS[:, 1:]},
        {"for each label": MULTILABEL},
    ),
    "flat masks": (SEGMENTATION | as_y_and_y_pred(MASKS.ravel()), {"(N, H, W)": SEGMENTATION}),
    "mask size": (SEGMENTATION | {"y_pred": MASKS[:, 1:]}, {"Resize": SEGMENTATION}),
    "mask scores as y_pred": (
        SEGMENTATION | {"y_pred": MASK_SCORES},
        {"scores=": {"y_pred": None, "scores": MASK_SCORES}},
    ),
    "color masks": (
        SEGMENTATION | as_y_and_y_pred(COLORS),
        {
            "(N, H, W)": SEGMENTATION,
            "(N, D, H, W)": as_y_and_y_pred(np.moveaxis(COLORS, -1, 1)) | {"labels": [0, 128]},
        },
    ),
    "nested regions": (
        SEGMENTATION | as_y_and_y_pred(REGIONS),
        {"y[:, k]": as_y_and_y_pred(REGIONS[:, 1]), "as labels": {"labels": [0, 1]}},
    ),
    "incomplete layers": (
        SEGMENTATION | as_y_and_y_pred(LAYERS),
        {"(N, H, W)": SEGMENTATION},
    ),
    "metric synonym": (
        BINARY | {"scores": BINARY_SCORES, "primary_metric": "pr_auc"},
        {"'average_precision'": {"primary_metric": "average_precision"}},
    ),
    "metric function": (
        BINARY | {"metrics": [np.dot]},
        {"Metric(": {"metrics": [Metric("dot", np.dot)]}},
    ),
    "gate syntax": (
        BINARY | {"require": "f1 0.8"},
        {"'f1_macro >= 0.8'": {"require": "f1_macro >= 0.8"}},
    ),
    "gate without baseline": (
        BINARY | {"require": "f1 >= baseline"},
        {"Pass baseline": {"baseline": evaluate(**BINARY)}},
    ),
    "gate without slices": (
        BINARY | {"require": "f1[site] >= 0.5"},
        {"slices": {"slices": {"site": Y}}},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_suggested_fix_leads_to_report(case):
    arguments, fixes = CASES[case]
    with pytest.raises(InputError) as raised:
        evaluate(**arguments)
    for phrase, changes in fixes.items():
        assert phrase in str(raised.value)
        report = evaluate(**arguments | changes)
        assert 0 <= report.metrics["f1_macro"] <= 1


def test_fixes_for_percent_confidence_do_not_cycle():
    arguments = MULTICLASS | {"scores": CONFIDENCE * 100}
    for score_kind in ("probability", "logit", "decision"):
        with pytest.raises(InputError, match=r'score_kind="(confidence|logit)"'):
            evaluate(**arguments, score_kind=score_kind)
    with pytest.raises(InputError) as raised:
        evaluate(**arguments, score_kind="confidence")
    assert "score_kind=" not in str(raised.value)
