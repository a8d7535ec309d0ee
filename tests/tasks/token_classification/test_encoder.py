"""The layouts of sentences, and the errors for invalid ones."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from evalreport import InputError, evaluate
from tests.tasks.token_classification.tagged_sentences import (
    TAGS,
    corrupt_tags,
    evaluate_tags,
    make_sentences,
    pad_tags,
)

Y = make_sentences(60)
Y_PRED = corrupt_tags(Y)
INTEGER_TAGS = {"labels": range(len(TAGS)), "class_names": TAGS}


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (pd.Series, {}),
        (lambda sentences: pd.DataFrame(map(pd.Series, sentences)), {}),
        (pa.array, {}),
        (lambda sentences: list(map(np.array, sentences)), {}),
        (lambda sentences: [[], *sentences, []], {}),
        (lambda sentences: [[-100, *tags] for tags in sentences], {}),
        (lambda sentences: [[*tags, "PAD"] for tags in sentences], {"ignore_label": "PAD"}),
        (pad_tags, INTEGER_TAGS),
        (pad_tags, {"labels": dict(enumerate(TAGS))}),
        (lambda sentences: pad_tags(sentences, -1).tolist(), {"ignore_label": -1, **INTEGER_TAGS}),
    ],
)
def test_layouts_are_equivalent(convert, options):
    actual = evaluate_tags(convert(Y), convert(Y_PRED), **options).metrics
    assert actual == pytest.approx(evaluate_tags(Y, Y_PRED).metrics)


@pytest.mark.parametrize("is_ragged", [False, True])
def test_token_keys_equal_those_of_flattened_tokens(is_ragged):
    y = pad_tags(Y)
    logits = np.random.default_rng(0).normal(size=(*y.shape, len(TAGS)))
    logits += 3 * (y[..., None] == np.arange(len(TAGS)))
    options = {"score_kind": "logit", **INTEGER_TAGS}
    groups = np.arange(len(y)).repeat(y.shape[1])
    flat = evaluate(
        y.ravel(), scores=logits.reshape(y.size, -1), ignore_label=-100, groups=groups, **options
    )
    if is_ragged:
        y, logits = (
            [row[: len(tags)] for row, tags in zip(x, Y, strict=True)] for x in (y, logits)
        )
    report = evaluate_tags(y, scores=logits, **options)
    assert {key: report.metrics[key] for key in flat.metrics} == pytest.approx(flat.metrics)
    assert report.intervals["accuracy"] == pytest.approx(flat.intervals["accuracy"], abs=0.005)
    assert "<html" in report.html()


def test_skipped_subwords_do_not_split_an_entity():
    report = evaluate_tags([[5, -100, 6, 0]], [[5, 0, 6, 0]], **INTEGER_TAGS)
    assert report.metrics["entity_f1"] == 1


def test_entity_does_not_continue_into_the_next_sentence():
    report = evaluate_tags([["B-X"], ["I-X"]], [["B-X"], ["O"]])
    assert report.metrics["entity_recall"] == 0.5


@pytest.mark.parametrize(
    ("y", "y_pred", "options", "message"),
    [
        (["O", "B-X"], ["O", "O"], {}, "a sequence for each sentence"),
        ([["O"], ["O", "B-X"]], [["O"], ["O"]], {}, "Sentence 1 has 1 tokens in y_pred and 2"),
        ([["O"], ["O"]], [["O"]], {}, "2 sentences"),
        ([[-100]], [[0]], {}, "no labeled token"),
        (np.zeros((1, 2)), np.zeros((1, 2, 3)), {}, "as scores"),
        ([["O", "B-X"]], [["O", None]], {}, "missing label"),
        ([["O", "B-X"]], [["O", "O"]], {"ignore_label": "O"}, "hide every spurious"),
        ([[0, 1]], [[0, 0]], {"ignore_label": 0, **INTEGER_TAGS}, "hide every spurious"),
        ([["O", "B-X"]], [["O", "O"]], {"prevalence": 0.1}, "prevalence"),
    ],
)
def test_invalid_input_is_rejected(y, y_pred, options, message):
    with pytest.raises(InputError, match=message):
        evaluate_tags(y, y_pred, **options)


@pytest.mark.parametrize("convert", [list, pd.Series, pad_tags])
def test_error_without_the_task_names_it(convert):
    with pytest.raises(InputError, match="token_classification"):
        evaluate(convert(Y), convert(Y_PRED))
