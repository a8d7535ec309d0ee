import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score

from evalreport import Metric, evaluate


def create_frame(sites, wrong_rows=()):
    """Return predictions that are right except in `wrong_rows`. Each site has both classes."""
    frame = pd.DataFrame({"site": sites})
    frame["y"] = frame.groupby("site", dropna=False).cumcount() % 2
    frame["y_pred"] = frame["y"] ^ frame.index.isin(wrong_rows).astype(int)
    return frame


def test_each_integer_code_is_evaluated(evaluate_frame):
    sites = np.arange(2000) % 20
    frame = create_frame(sites, np.flatnonzero(sites == 7)[:36])
    gates = ["accuracy[site] >= 0.9", "accuracy[site=7] >= 0.9", "accuracy[site=8] >= 0.9"]
    table = evaluate_frame(frame, ["site"], gates, passed=False).gates
    assert table["value"].tolist() == pytest.approx([0.64, 0.64, 1])
    assert table["reason"].iloc[0] == "Where site = 7, 0.640 is below 0.900."


@pytest.mark.slow
def test_value_pooled_into_other_is_evaluated(evaluate_frame):
    sites = np.array([f"site {index % 300:03}" for index in range(6000)])
    frame = create_frame(sites, np.flatnonzero(sites == "site 299"))
    gates = ["accuracy[site] >= 0.9", "accuracy[site=(other)] >= 0.9"]
    report = evaluate_frame(frame, ["site"], gates, passed=False)
    assert "site 299" not in report.slices.loc["site"].index
    assert report.gates["reason"].iloc[0].startswith("Where site = site 299, 0.000 is below")
    assert not report.gates["passed"].any()


def test_metric_undefined_by_predictions_fails(evaluate_frame):
    frame = create_frame(["F", "M"] * 100)
    frame.loc[frame["site"] == "F", "y_pred"] = 0
    gates = ["precision[site] >= 0.8", "mcc[site] >= 0.8", "precision_by_class/1[site] >= 0.8"]
    table = evaluate_frame(frame, ["site"], gates, passed=False).gates
    assert not table["passed"].any()
    assert table["reason"].str.startswith("Where site = F, it is undefined, because").all()


def test_metric_undefined_by_labels_is_skipped(evaluate_frame):
    frame = create_frame(["F", "M"] * 100)
    frame.loc[frame["site"] == "F", ["y", "y_pred"]] = 0
    keys = ["precision", "recall", "f1", "mcc", "kappa", "balanced_accuracy"]
    table = evaluate_frame(frame, ["site"], [f"{key}[site] >= 0.8" for key in keys]).gates
    assert table["reason"].str.endswith("It is undefined for “F”.").all()


def test_withheld_values_are_evaluated_and_counted(evaluate_frame):
    frame = create_frame([f"user{index % 40}@example.org" for index in range(80)], [3, 4, 44])
    gates = ["accuracy[site] >= 0.9", "accuracy[site=nobody] >= 0.9"]
    reasons = evaluate_frame(frame, ["site"], gates, passed=False).gates["reason"].tolist()
    assert reasons == [
        "Where site has a withheld value, 0.000 is below 0.900. It fails in 2 of 40 slices: "
        "2 withheld values. No failure is statistically significant, corrected for 40 comparisons.",
        "No row has site = nobody, so the gate cannot be evaluated.",
    ]
    evaluate_frame(frame.assign(y_pred=frame["y"]), ["site"], gates[:1])


def test_fractions_and_over_50_integers_are_evaluated_by_range():
    for sites in (np.arange(2000) % 20 + 0.5, np.arange(2000) % 51):
        frame = create_frame(sites, np.flatnonzero(sites == sites[7])[:20])
        report = evaluate(
            frame["y"], frame["y_pred"], slices=frame[["site"]], require="accuracy[site] >= 0.9"
        )
        assert report.passed
        assert report.gates["value"].iloc[0] == report.slices["accuracy"].min()


def test_gate_selects_range_of_integer_codes():
    frame = create_frame(np.arange(2000) % 20, [0])
    report = evaluate(
        frame["y"], frame["y_pred"], slices=frame[["site"]], require="accuracy[site=< 4] >= 0.9"
    )
    assert report.gates["value"].tolist() == [399 / 400]


def test_values_with_equal_text_are_both_evaluated():
    frame = create_frame(["(missing)", None] * 50, range(0, 100, 2))
    for y_pred in (frame["y_pred"], 1 - frame["y_pred"]):
        report = evaluate(frame["y"], y_pred, slices=frame[["site"]], require="accuracy[site] > 0")
        assert not report.passed


def test_each_integer_code_is_compared_with_paired_baseline():
    sites = np.arange(2000) % 20
    frame = create_frame(sites, np.flatnonzero(sites == 7)[:10])
    options = {"slices": frame[["site"]], "ids": frame.index}
    baseline = evaluate(frame["y"], frame["y"], **options)
    gates = ["accuracy[site] >= baseline * 0.95", "accuracy[site] >= baseline * 0.9"]
    table = evaluate(frame["y"], frame["y_pred"], baseline=baseline, require=gates, **options).gates
    assert table["passed"].tolist() == [False, True]
    assert table["reason"].iloc[0] == "Where site = 7, 0.900 is below 0.950."


@pytest.mark.parametrize("has_both_classes", [False, True])
def test_score_and_custom_metrics_are_skipped_only_for_their_labels(has_both_classes):
    rng = np.random.default_rng(0)
    y, is_first = np.arange(400) // 2 % 2, np.arange(400) % 2 == 0
    y = y if has_both_classes else y * ~is_first
    scores = np.where(is_first, 0.2, rng.uniform(0.05, 0.75, 400) + 0.2 * y)
    custom = Metric("ppv", lambda y, y_pred: precision_score(y, y_pred, zero_division=np.nan))
    gates = ["calibration_slope[site] > 0", "ppv[site] > 0"]
    report = evaluate(y, scores=scores, slices={"site": is_first}, metrics=[custom], require=gates)
    assert report.gates["passed"].tolist() == [not has_both_classes] * 2


def test_multilabel_precision_fails_where_a_present_label_is_never_predicted():
    y = np.array([[1, 0, 1], [1, 1, 0]] * 20)
    y_pred = y * [[1, 1, 0]]
    y_pred[20:] = y[20:]
    y[:20, 1] = y_pred[:20, 1] = 0
    report = evaluate(
        y,
        y_pred,
        task="multilabel",
        slices={"half": np.arange(40) // 20},
        require=[f"precision_by_class/{label}[half] > 0" for label in (1, 2)],
    )
    assert report.gates["passed"].tolist() == [True, False]


def test_multilabel_custom_metric_undefined_by_predictions_fails():
    y = np.array([[1, 0, 1], [1, 1, 0]] * 20)
    is_first_half = np.arange(40) < 20
    y_pred = y * ~is_first_half[:, None]
    custom = Metric(
        "ppv", lambda y, y_pred: precision_score(y, y_pred, average="micro", zero_division=np.nan)
    )
    options = {"slices": {"first": is_first_half}, "metrics": [custom], "require": "ppv[first] > 0"}
    report = evaluate(y, y_pred, task="multilabel", **options)
    assert not report.passed
    assert "it is undefined" in report.gates["reason"].item()
