"""Every metric against scikit-learn or its definition, and the invariances that all must have."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from evalreport import evaluate
from evalreport.api.builder import evaluate_batch
from evalreport.diagnostics.request import ReportRequest
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.metric_set import CLASS_METRICS, build_class_metric_set
from evalreport.metrics.named.keys import find_named_metric
from evalreport.metrics.rates import Rate
from evalreport.tasks.classification import CLASSIFICATION
from evalreport.validation.prepare import RawArguments, prepare_batch
from evalreport.variance.formula import Ratio
from tests.data_generators import generate_predictions, generate_scores
from tests.support import ROOT, assert_same_metrics, render_report

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")
RATES = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "iou": sk.jaccard_score,
}
RANKING_METRICS = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
AVERAGES = ("macro", "micro", "weighted")


def generate_arguments(seed):
    """Generate arguments whose ties, weights, absent classes and task vary with `seed`."""
    rng = np.random.default_rng(seed)
    rows, classes, multilabel = rng.integers(8, 150), rng.integers(2, 8), seed % 5 == 4
    scores = rng.integers(1, 4, (rows, classes)) * 1.0 if seed % 2 else rng.random((rows, classes))
    weights = [None, rng.random(rows) * (rng.random(rows) < 0.9), rng.integers(1, 5, rows)][
        seed % 3
    ]
    if multilabel:
        y, y_pred = rng.random((2, rows, classes)) < rng.random(classes) ** 2
        y[0, 0] = True
        arguments = {"y": y, "y_pred": y_pred, "scores": scores / 4, "task": "multilabel"}
    else:
        y, y_pred = (
            rng.choice(classes, rows, p=rng.dirichlet(np.full(classes, 0.6))) for _ in range(2)
        )
        y_pred = np.where(rng.random(rows) < 0.5, y, y_pred)
        arguments = {"y": y, "y_pred": y_pred, "scores": scores / scores.sum(axis=1, keepdims=True)}
    return {**arguments, "sample_weight": weights, "labels": list(range(classes))}


def compute_expected_metrics(y, y_pred, scores, sample_weight, labels, task=None):
    weighted = {"sample_weight": sample_weight}
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    present = y if task else np.eye(len(labels), dtype=bool)[y]
    expected = {
        f"{key}_{average}": rate(y, y_pred, average=average, **weighted)
        for key, rate in RATES.items()
        for average in AVERAGES
    }
    tn, fp, fn, tp = sk.multilabel_confusion_matrix(y, y_pred, **weighted).reshape(-1, 4).T
    specificity = np.divide(tn, tn + fp, out=np.zeros(len(tn)), where=tn + fp > 1e-12)
    expected["specificity_macro"], expected["specificity_weighted"] = (
        specificity.mean(),
        np.average(specificity, weights=tp + fn),
    )
    expected["specificity_micro"] = tn.sum() / (tn + fp).sum() if (tn + fp).sum() > 1e-12 else 0
    npv = np.divide(tn, tn + fn, out=np.zeros(len(tn)), where=tn + fn > 1e-12)
    expected["npv_macro"], expected["npv_weighted"] = npv.mean(), np.average(npv, weights=tp + fn)
    expected["npv_micro"] = tn.sum() / (tn + fn).sum() if (tn + fn).sum() > 1e-12 else 0
    expected["ovr_accuracy_macro"] = np.mean((tp + tn) / weights.sum())
    support = weights @ present
    for key, area in RANKING_METRICS.items():
        defined = np.flatnonzero((support > 0) & ((weights @ ~present > 0) | (key != "roc_auc")))
        values = [area(present[:, k], scores[:, k], **weighted) for k in defined]
        if values:
            expected[f"{key}_macro"], expected[f"{key}_weighted"] = (
                np.mean(values),
                np.average(values, weights=support[defined]),
            )
            expected[f"{key}_micro"] = area(
                present.ravel(), scores.ravel(), sample_weight=weights.repeat(len(labels))
            )
        if len(labels) == 2 and not task and 1 in defined:
            expected[key] = values[-1]
    if task:
        pairs = y.ravel(), scores.ravel()
        return expected | {
            "subset_accuracy": sk.accuracy_score(y, y_pred, **weighted),
            "hamming_loss": sk.hamming_loss(y, y_pred, **weighted),
            "f1_samples": sk.f1_score(y, y_pred, average="samples", **weighted),
            "log_loss": sk.log_loss(*pairs, sample_weight=weights.repeat(len(labels))),
            "brier": len(labels)
            * sk.brier_score_loss(*pairs, sample_weight=weights.repeat(len(labels))),
            "ece": compute_ece(scores.ravel(), y.ravel(), weights.repeat(len(labels))),
        }
    expected["accuracy"] = sk.accuracy_score(y, y_pred, **weighted)
    expected["balanced_accuracy"] = sk.balanced_accuracy_score(y, y_pred, **weighted)
    expected["log_loss"] = sk.log_loss(y, scores, labels=labels, **weighted)
    expected["brier"] = np.average(((scores - present) ** 2).sum(axis=1), weights=weights) / (
        2 if len(labels) == 2 else 1
    )
    distinct_counts = [len(set(column[weights > 0])) for column in (y, y_pred)]
    if min(distinct_counts) > 1:
        expected["mcc"] = sk.matthews_corrcoef(y, y_pred, **weighted)
    if max(distinct_counts) > 1 or expected["accuracy"] == 0:
        expected["kappa"] = sk.cohen_kappa_score(y, y_pred, **weighted)
    true_score = scores[present][:, None]
    for k in (k for k in (2, 5) if k < len(labels)):
        credit = np.clip(
            (k - (scores > true_score).sum(axis=1)) / (scores == true_score).sum(axis=1), 0, 1
        )
        expected[f"top_{k}_accuracy"] = np.average(credit, weights=weights)
    if len(labels) > 2:
        top = np.where(
            scores[np.arange(len(y)), y_pred] == scores.max(axis=1), y_pred, scores.argmax(axis=1)
        )
        return expected | {"ece": compute_ece(scores.max(axis=1), top == y, weights)}
    tn, fp, fn, tp = sk.confusion_matrix(y, y_pred, labels=labels, **weighted).ravel()
    denominators = {
        "precision": tp + fp,
        "recall": tp + fn,
        "f1": tp + fp + fn,
        "iou": tp + fp + fn,
    }
    expected |= {
        key: rate(y, y_pred, **weighted) for key, rate in RATES.items() if denominators[key]
    }
    if tp + fn and tn + fp:
        fpr, tpr, _ = sk.roc_curve(y, scores[:, 1], **weighted)
        expected["ks"] = np.abs(tpr - fpr).max()
    return (
        expected
        | ({"npv": tn / (tn + fn)} if tn + fn else {})
        | ({"specificity": tn / (tn + fp)} if tn + fp else {})
        | {"ece": compute_ece(scores[:, 1], y, weights)}
    )


def compute_ece(probability, outcomes, weights):
    bins = np.minimum(np.floor(probability * 15), 14)
    return (
        sum(abs(weights[bins == b] @ (probability - outcomes)[bins == b]) for b in range(15))
        / weights.sum()
    )


@pytest.mark.parametrize("seed", range(90))
def test_metrics_match_the_oracle(seed):
    arguments = generate_arguments(seed)
    assert dict(evaluate(**arguments).metrics) == pytest.approx(
        compute_expected_metrics(**arguments), abs=1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "weighted"), [(2, False), (2, True), (7, False), (70, True)])
def test_large_inputs_match_the_oracle(classes, weighted):
    """The input is large enough to use threads, chunks and downsampling."""
    y, y_pred, scores = generate_predictions(320_000 // classes, classes)
    arguments = {"y": y, "y_pred": y_pred, "scores": scores, "labels": list(range(classes))}
    arguments["sample_weight"] = np.random.default_rng(0).random(len(y)) if weighted else None
    metrics = evaluate(**arguments).metrics
    assert dict(metrics) == pytest.approx(compute_expected_metrics(**arguments), abs=1e-9)
    if classes > 5:
        assert metrics["top_5_accuracy"] == pytest.approx(
            sk.top_k_accuracy_score(y, scores, k=5, sample_weight=arguments["sample_weight"])
        )


def test_generated_cases_cover_every_metric():
    computed_keys = {
        key for seed in range(30) for key in evaluate(**generate_arguments(seed)).metrics
    }
    assert computed_keys == set(CLASS_METRICS.metrics) - {
        "answer_rate"
    }  # tests/validation/test_label_encoding.py has that.


def select_rows(arguments, rows):
    return {
        name: value[rows] if isinstance(value, np.ndarray) else value
        for name, value in arguments.items()
    }


@pytest.mark.parametrize("seed", range(30))
def test_metrics_are_invariant_to_row_order_weight_scale_and_relabeling(seed):
    arguments, rng = generate_arguments(seed), np.random.default_rng(seed)
    report, rows, classes = evaluate(**arguments), len(arguments["y"]), len(arguments["labels"])
    for key, value in report.metrics.items():
        assert (
            CLASS_METRICS.metrics[key].range[0]
            <= value
            <= CLASS_METRICS.metrics[key].range[1] + 1e-12
        ), key
    assert_same_metrics(evaluate(**select_rows(arguments, rng.permutation(rows))), report)

    repeats = rng.integers(1, 4, rows)
    weighted = evaluate(**arguments | {"sample_weight": repeats})
    assert_same_metrics(
        evaluate(
            **select_rows(arguments, np.arange(rows).repeat(repeats)) | {"sample_weight": None}
        ),
        weighted,
    )
    assert_same_metrics(evaluate(**arguments | {"sample_weight": repeats * 1e-7}), weighted)

    order = rng.permutation(classes)
    permuted_arguments = arguments | {"scores": arguments["scores"][:, order], "labels": order}
    if "task" in arguments:
        permuted_arguments |= {
            "y": arguments["y"][:, order],
            "y_pred": arguments["y_pred"][:, order],
        }
    else:
        names = np.array([f"class {k}" for k in rng.permutation(classes)])
        permuted_arguments |= {
            "y": names[arguments["y"]],
            "y_pred": names[arguments["y_pred"]],
            "labels": names[order],
        }
        permuted_arguments |= {"pos_label": names[1]} if classes == 2 else {}
    relabelled = evaluate(**permuted_arguments)
    # Among tied top scores that y_pred does not break, ECE takes the first column.
    keys = [key for key in report.metrics if key != "ece" or not seed % 2]
    assert [relabelled.metrics[key] for key in keys] == pytest.approx(
        [report.metrics[key] for key in keys], abs=1e-9
    )
    if classes > 2:
        np.testing.assert_allclose(relabelled.curve("roc"), report.curve("roc"), atol=1e-9)


def test_docs_list_every_metric():
    page = (ROOT / "docs" / "metrics.md").read_text("utf-8")
    assert [key for key in CLASS_METRICS.metrics if f"`{key}`" not in page] == []


def test_reference_values_of_npv_and_ks(reference):
    rows = pd.read_csv(reference / "data" / "two_class_example.csv")
    metrics = evaluate(rows["truth"], scores=rows[["Class1", "Class2"]], pos_label="Class1").metrics
    assert [metrics["ks"], metrics["npv"]] == pytest.approx([0.727689, 0.860987], abs=1e-6)


@pytest.mark.parametrize("key", ["npv", "ks"])
def test_metric_supports_intervals_gates_comparison_and_slices(key):
    y, _, scores = generate_predictions(2000, 2)
    baseline = evaluate(y, scores=generate_scores(y, 2, 0.7, np.random.default_rng(1)))
    options = {
        "primary_metric": key,
        "require": f"{key} > baseline",
        "slices": {"s": np.arange(2000) % 2},
    }
    report = evaluate(y, scores=scores, baseline=baseline, **options)
    low, high = report.intervals[key]
    assert low < report.metrics[key] < high < low + 0.1 and report.passed
    assert report.comparison.loc[key, ["paired", "verdict"]].tolist() == [True, "better"]
    assert report.slices.loc[("s", 1), key] == evaluate(y[1::2], scores=scores[1::2]).metrics[key]
    assert np.isfinite(report._results.slices.intervals).all()
    assert f"{low:.3f}–{high:.3f}" in render_report(report).split("</header>")[0]


def test_comparison_respects_a_lower_is_better_rate():
    description = MetricDescription("fpr", "False positive rate", higher_is_better=False)
    columns = [
        *CLASS_METRICS.columns.values(),
        Rate(description, ratio=Ratio(lambda counts: (counts.fp, counts.negatives))),
    ]
    y, y_pred, _ = generate_predictions(2000, 2)

    def build_report(predicted, baseline=None):
        request = ReportRequest(baseline=baseline, metric_set=build_class_metric_set(columns))
        return evaluate_batch(
            *prepare_batch(RawArguments(y, predicted), {}, CLASSIFICATION), request
        )

    verdicts = build_report(
        y_pred | (np.arange(2000) % 5 == 0), build_report(y_pred)._evaluation
    ).comparison["verdict"]
    assert verdicts["fpr"] == verdicts["fpr_by_class/1"] == "worse"


def test_extended_metric_set_survives_pickling():
    extra = find_named_metric("net_benefit/0.2", "metrics")
    named = find_named_metric("cost", "metrics")
    restored = pickle.loads(pickle.dumps(CLASS_METRICS.extend([extra]).with_named([named])))
    assert list(restored.metrics) == [*CLASS_METRICS.metrics, "net_benefit/0.2", "cost"]
    assert list(restored.named) == ["cost"]
    assert restored.columns == CLASS_METRICS.columns
