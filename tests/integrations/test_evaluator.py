import numpy as np
import pandas as pd
import pytest

from evalreport import InputError, evaluate
from evalreport.integrations.evaluator import Evaluator
from evalreport.integrations.outputs import (
    PADDING_LABEL,
    ROW_INDEX,
    Coverage,
    ModelOutputs,
    flatten_tokens,
)


def evaluate_outputs(options, name="eval", are_logits=False, **arguments):
    row_count = len(arguments["y"])
    batch = flatten_tokens(arguments | {ROW_INDEX: np.arange(row_count)}, options.get("task"))
    outputs = ModelOutputs.from_batches([batch], are_logits)
    return Evaluator("eval", options, None).evaluate(name, outputs, Coverage(row_count), None)


def test_cost_column_applies_only_to_the_validation_set():
    y = np.arange(40) % 2
    options = {"costs": {"fp": 1, "fn": np.full(40, 8.0)}, "require": "cost < 9"}
    assert evaluate_outputs(options, y=y, y_pred=0 * y).metrics["cost"] == 4
    assert "cost" not in evaluate_outputs(options, "test", y=y, y_pred=0 * y).metrics


def test_tokens_inherit_the_row_options_of_their_sentences():
    y = np.tile([[0, 1, PADDING_LABEL], [1, 0, 1]], (10, 1))
    options = {
        "slices": pd.DataFrame({"source": ["news", "chat"] * 10}, index=np.arange(20)[::-1]),
        "sample_weight": [1, 2] * 10,
        "examples": [f"sentence {index}." for index in range(20)],
    }
    report = evaluate_outputs(options, y=y, y_pred=np.where(np.arange(20)[:, None] == 3, 0, y))
    assert report.slices["support"]["source"].to_dict() == {"chat": 60, "news": 20}
    assert "sentence 3." in report.html() and "sentence 4." not in report.html()


def test_partial_outputs_select_their_costs_and_examples():
    y, costs, indices = np.arange(40) % 2, np.arange(40.0), np.arange(20, 40)
    options = {"costs": {"fp": 1, "fn": costs}, "examples": lambda index: f"row {index}."}
    outputs = ModelOutputs({"y": y[indices], "y_pred": 1 * (indices != 33) * y[indices]}, indices)
    report = Evaluator("eval", options, None).evaluate("eval", outputs, Coverage(40, True), None)
    assert report.metrics["cost"] == pytest.approx(33 / 20)
    assert "row 33." in report.html() and "20 of 40 rows" in report.markdown()


@pytest.mark.parametrize("are_logits", [True, False])
@pytest.mark.parametrize("layout", ["vector", "one_column", "two_columns", "multilabel"])
def test_threshold_is_a_probability(layout, are_logits):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(200, 2))
    y = 1 * (logits + rng.normal(size=(200, 2)) > 0)
    task = "multilabel" if layout == "multilabel" else None
    scores = {
        "vector": logits[:, 0],
        "one_column": logits[:, :1],
        "two_columns": np.c_[logits[:, 1], logits.sum(axis=1)],
        "multilabel": logits,
    }[layout]
    y_pred = 1 * (1 / (1 + np.exp(-logits)) >= 0.7)
    y, y_pred = (y, y_pred) if task else (y[:, 0], y_pred[:, 0])
    options = {"threshold": 0.7, "task": task}
    report = evaluate_outputs(options, are_logits=are_logits, y=y, scores=scores)
    assert report.metrics["f1_macro"] == evaluate(y, y_pred, task=task).metrics["f1_macro"]


@pytest.mark.parametrize(
    "options",
    [
        {"primary_metric": "acuracy"},
        {"treshold": 1},
        {"labels": [0, 1], "pos_label": 5},
        *({"threshold": threshold} for threshold in (0, 1, -0.4, 2.5, np.nan, "0.5")),
        {"threshold": 0.5, "score_kind": "decision"},
    ],
)
def test_invalid_options_raise_on_construction(options):
    with pytest.raises(InputError):
        Evaluator("eval", options, None)


@pytest.mark.parametrize(("weights", "expected"), [([3, 1], 0.75), ([[3, 1, 1], [1, 1, 1]], None)])
def test_bio_tags_give_entities_unless_weights_differ_by_token(weights, expected):
    y, y_pred = np.array([[1, 2, 0], [0, 1, -100]]), np.array([[1, 2, 0], [0, 0, 0]])
    options = {"class_names": ["O", "B-PER", "I-PER"]}
    report = evaluate_outputs(options, y=y, y_pred=y_pred, sample_weight=np.array(weights))
    assert report.metrics.get("entity_recall") == expected
