from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from evalreport import Accumulator, InputError, evaluate
from tests.data_generators import generate_predictions
from tests.support import assert_input_error, assert_same_metrics, import_or_skip, render_report

Y, Y_PRED, SCORES = generate_predictions(60, 3)
EXPECTED = evaluate(Y, Y_PRED, SCORES)


def make_read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LABEL_CONVERTERS = {
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "column": lambda y: y[:, None],
    "one-hot": lambda y: np.eye(3)[y],
    "sparse one-hot": lambda y: sparse.csr_matrix(np.eye(3)[y]),
    "dummies": pd.get_dummies,
    "uint8": lambda y: y.astype(np.uint8),
    "float16": lambda y: y.astype(np.float16),
    "object": lambda y: y.astype(object),
    "nullable": lambda y: pd.Series(y, dtype="Int64"),
    "categorical": lambda y: pd.Series(pd.Categorical(y, categories=[9, 2, 1, 0])),
    "frame": lambda y: pd.DataFrame({"y": y}),
    "polars": pl.Series,
    "arrow": pa.array,
    "chunked": lambda y: pa.chunked_array([y[:9], y[9:]]),
    "read-only": make_read_only,
}
SCORE_CONVERTERS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "frame": pd.DataFrame,
    "nullable": lambda scores: pd.DataFrame(scores).astype("Float64"),
    "column of rows": lambda scores: pd.Series(list(scores)),
    "polars": lambda scores: pl.DataFrame(scores, orient="row"),
    "arrow": lambda scores: pa.array(scores.tolist()),
    "read-only": make_read_only,
}


@pytest.mark.parametrize("form", LABEL_CONVERTERS)
def test_label_container_does_not_change_metrics(form):
    assert_same_metrics(
        evaluate(LABEL_CONVERTERS[form](Y), LABEL_CONVERTERS[form](Y_PRED), SCORES), EXPECTED
    )


@pytest.mark.parametrize("form", SCORE_CONVERTERS)
def test_score_container_does_not_change_metrics(form):
    assert_same_metrics(evaluate(Y, Y_PRED, SCORE_CONVERTERS[form](SCORES)), EXPECTED)
    assert_same_metrics(evaluate(Y + 1, Y_PRED + 1, SCORE_CONVERTERS[form](SCORES)), EXPECTED)


@pytest.mark.latest
def test_torch_tensors_are_converted():
    torch = import_or_skip("torch")
    scores = torch.tensor(SCORES, requires_grad=True)
    assert_same_metrics(evaluate(torch.tensor(Y), list(torch.tensor(Y_PRED)), scores), EXPECTED)
    bfloat16_report = evaluate(torch.tensor(Y), scores=scores.bfloat16())
    assert bfloat16_report.metrics["log_loss"] == pytest.approx(
        EXPECTED.metrics["log_loss"], abs=0.01
    )


def test_permuted_pandas_index_raises():
    y = pd.Series([0, 0, 1], index=[7, 8, 9])
    assert_input_error("same index values in different orders", y, y[::-1])
    assert_input_error("slices", y, y, slices={"a": y[::-1]})
    assert evaluate(y, pd.Series([0, 0, 1])).metrics["accuracy"] == 1


def test_sample_weight_is_applied_and_validated():
    report = evaluate([0, 0, 1, 1], [0, 1, 0, 1], [0.1, 0.8, 0.3, 0.9], sample_weight=[1, 1, 1, 7])
    assert report.metrics["precision"] == 0.875 and report.confusion_matrix.loc[1, 1] == 7
    assert report.curve("pr").set_index("threshold").loc[0.9].tolist() == [0.875, 1]
    assert ">7</text>" in render_report(report)
    assert_input_error("negative", [0, 1], [0, 1], sample_weight=[1, -1])
    assert_input_error("zero", [0, 1], [0, 1], sample_weight=[0, 0])


def test_counts_are_exact_beyond_float32_precision():
    y = np.ones(2**24 + 3, dtype=bool)
    assert (
        evaluate(y, y, sample_weight=np.ones(len(y), np.float32)).per_class.loc[True, "tp"]
        == 2**24 + 3
    )


def test_unknown_option_or_task_raises():
    assert_input_error("Did you mean 'sample_weight'", [0], [0], sample_weights=[1])
    assert_input_error("task must be one of", [0], [0], task="ranking")


EDGE_CASE_VALUES = st.sampled_from(
    [
        0,
        1,
        2,
        -1,
        -100,
        255,
        2**70,
        0.0,
        1.0,
        0.5,
        1e308,
        -1e308,
        np.nan,
        np.inf,
        -np.inf,
        True,
        None,
        "a",
        "",
        "1",
        "$",
        b"b",
        "\ud800",
        1j,
        (1,),
        pd.NA,
        pd.NaT,
    ]
)
CONTAINERS = [
    list,
    tuple,
    pd.Series,
    np.array,
    lambda values: np.array(values, dtype=object),
    pd.DataFrame,
    pd.Categorical,
    pa.array,
    set,
    iter,
]


@st.composite
def draw_argument(draw, row_count, valid_values, width):
    """Draw an argument that is usually valid, so that many calls produce a report."""
    items = draw(st.sampled_from([valid_values] * 8 + [valid_values | EDGE_CASE_VALUES]))
    shape = draw(st.sampled_from([width] * 12 + [(), (1,), (2,), (3,), (2, 2)]))
    for size in shape:
        items = st.lists(items, min_size=size, max_size=size)
    size = draw(st.sampled_from([row_count] * 20 + [0, row_count + 1]))
    values = draw(st.lists(items, min_size=size, max_size=size))
    try:
        return draw(st.sampled_from([list] * 12 + CONTAINERS))(values)
    except (ValueError, TypeError, OverflowError, NotImplementedError):
        return values


@st.composite
def draw_call(draw):
    row_count, task = (
        draw(st.integers(1, 9)),
        draw(st.sampled_from([None, None, None, "multilabel", "segmentation"])),
    )
    classes = (
        [0, 1]
        if task == "multilabel"
        else draw(st.sampled_from([[0, 1], [0, 1, 2], ["a", "b"], [True, False], [1, 2, 3]]))
    )
    label, score = (
        st.sampled_from(classes),
        draw(st.sampled_from([st.floats(0, 1), st.floats(-50, 50)])),
    )
    shape = {None: (), "multilabel": (3,), "segmentation": (2, 2)}[task]
    widths = {
        None: [(), (len(classes),)],
        "multilabel": [(3,)],
        "segmentation": [(2, 2, len(classes))],
    }[task]
    optional = {
        "y_pred": draw_argument(row_count, label, shape),
        "scores": draw_argument(row_count, score, draw(st.sampled_from(widths))),
        "sample_weight": draw_argument(row_count, st.sampled_from([0, 1, 2.5, 1e-30, 1e30]), ()),
        "slices": st.fixed_dictionaries({"s": draw_argument(row_count, label | score, ())}),
        "ids": draw_argument(row_count, st.integers(0, 99), ()),
    }
    rare_options = {
        "labels": st.just(classes) | draw_argument(2, label, ()),
        "class_names": draw_argument(len(classes), st.text(max_size=4), ()),
        "pos_label": label | EDGE_CASE_VALUES,
        "ignore_label": label | EDGE_CASE_VALUES,
        "threshold": score | EDGE_CASE_VALUES,
        "score_kind": st.sampled_from(["probability", "logit", "decision", "confidence"]),
        "primary_metric": st.sampled_from(["mcc", "roc_auc_macro", "log_loss", "recall_by_class/1"])
        | EDGE_CASE_VALUES,
        "require": st.just(["mcc > 0", "f1_macro >= 0.5"]) | EDGE_CASE_VALUES,
        "title": EDGE_CASE_VALUES,
    }
    call = {name: draw(values) for name, values in optional.items() if draw(st.integers(0, 2))}
    if "scores" not in call and "y_pred" not in call:
        call["y_pred"] = draw(optional["y_pred"])
    call |= {
        name: draw(values) for name, values in rare_options.items() if draw(st.integers(0, 9)) == 5
    }
    return {"y": draw(draw_argument(row_count, label, shape)), "task": task, **call}


@pytest.mark.slow
def test_arbitrary_arguments_give_report_or_input_error():
    outcomes = Counter()

    @settings(max_examples=300)
    @given(draw_call())
    def evaluate_call(call):
        try:
            report = evaluate(**call)
        except InputError:
            outcomes["error"] += 1
        else:
            outcomes[call["task"]] += 1
            assert_usable_report(report, call)

    evaluate_call()
    assert min(outcomes[key] for key in (None, "multilabel", "segmentation", "error")) >= 2, (
        outcomes
    )
    assert outcomes["error"] <= 0.95 * outcomes.total(), outcomes


def assert_usable_report(report, call):
    assert np.isfinite(list(report.metrics.values())).all()
    assert "<h2>Method</h2>" in render_report(report) and str(report)
    assert render_report(report, ".json")
    values = [*call.values(), *call.get("slices", {}).values()]
    if any(isinstance(value, Iterator) for value in values):  # It is exhausted.
        return
    compared_report = evaluate(**call, baseline=report)
    assert set(compared_report.comparison["verdict"]) <= {"equivalent", "unclear"}


def test_polars_series_is_exempt_from_index_check():
    import polars

    y = pd.Series([0, 1, 1], index=[2, 0, 1])
    assert evaluate(y, polars.Series([0, 1, 1])).metrics["accuracy"] == 1


@pytest.mark.parametrize("option", ["ids", "groups", "folds"])
def test_lone_surrogate_is_escaped(option):
    names = np.array([f"scan{index // 2}\udc80" for index in range(len(Y))], dtype=object)
    accumulator = Accumulator(labels=[0, 1, 2])
    accumulator.update(Y, Y_PRED, SCORES, **{option: names})
    for report in (evaluate(Y, Y_PRED, SCORES, **{option: names}), accumulator.report()):
        assert_same_metrics(report, EXPECTED)
        assert render_report(report) and render_report(report, ".json")
        assert option != "ids" or "\\udc80" in render_report(report)


def test_large_ids_keep_every_digit():
    page = render_report(evaluate([0, 1], scores=[0.9, 0.1], ids=[-1, 2**63 + 1]))
    assert str(2**63 + 1) in page
