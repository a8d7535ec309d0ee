"""A stream gives the intervals and the gate results of one call on the same rows."""

import pickle

import numpy as np
import pandas as pd
import pytest

from evalreport import Accumulator, evaluate
from evalreport.aggregation import sketch, stream
from evalreport.builder.input_summary import InputSummary
from evalreport.utils import limits
from evalreport.validation.prepare import RawArguments
from tests import data_generators
from tests.support import get_finding_codes

ROW_COUNT = 1200


@pytest.fixture(params=["buffered", "reduced"])
def mode(request, monkeypatch):
    if request.param == "reduced":
        monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 100)
        monkeypatch.setattr(stream, "_BUFFER_VALUES", 300)
        monkeypatch.setattr(stream, "_BUFFER_ROWS", 1)
        monkeypatch.setattr(stream, "_SLICE_BUFFER_SCORES", 700)
    return request.param


def accumulate(columns, **options):
    """Return the report of three pickled and merged accumulators."""
    workers = [Accumulator(**options) for _ in range(3)]
    for index, rows in enumerate(np.array_split(np.arange(len(columns["y"])), 6)):
        batch = {name: getattr(column, "iloc", column)[rows] for name, column in columns.items()}
        workers[index % 3].update(**batch)
    for worker in workers[1:]:
        workers[0].merge(pickle.loads(pickle.dumps(worker)))
    return workers[0].report()


def assert_same_gates(streamed, expected):
    assert len(streamed._results.gates) == len(expected._results.gates) > 0
    for actual, gate in zip(streamed._results.gates, expected._results.gates, strict=True):
        assert gate.value is not None, gate.reason
        assert (actual.passed, actual.value) == (gate.passed, pytest.approx(gate.value)), gate.gate


def make_ids(id_pattern):
    indices = np.arange(ROW_COUNT)
    return {
        "unique": indices,
        "repeated": indices // 30,
        "repeated text": np.array([f"user-{index}" for index in indices // 30]),
        "repeated across workers": indices % (ROW_COUNT - 1),
    }[id_pattern]


@pytest.mark.slow
@pytest.mark.parametrize(
    "id_pattern", ["unique", "repeated", "repeated text", "repeated across workers"]
)
@pytest.mark.parametrize("class_count", [2, 3])
def test_repeated_ids_are_groups(mode, id_pattern, class_count):
    y, _, scores = data_generators.generate_predictions(ROW_COUNT, class_count)
    site = pd.DataFrame({"site": np.where(np.arange(ROW_COUNT) % 5, "large", "small")})
    columns = {"y": y, "scores": scores, "ids": make_ids(id_pattern), "slices": site}
    options = {
        "labels": range(class_count),
        "require": ["low(accuracy) >= 0.5", "low(f1_macro[site]) >= 0.5"],
    }
    streamed, expected = accumulate(columns, **options), evaluate(**columns, **options)
    assert_same_gates(streamed, expected)
    assert streamed._results.groups == expected._results.groups
    assert ("repeated_ids" in get_finding_codes(streamed)) == (id_pattern != "unique")
    for key in ("accuracy", "mcc", "log_loss", "ece"):
        assert streamed.intervals[key] == pytest.approx(expected.intervals[key], rel=1e-5), key


def test_repeated_image_ids_are_groups(mode):
    y, y_pred = data_generators.generate_masks(24, 3, np.random.default_rng(0))
    columns = {"y": np.array(y), "y_pred": np.array(y_pred), "ids": np.arange(24) % 8}
    options = {"labels": range(3), "task": "segmentation", "require": "low(iou_macro) >= 0.5"}
    assert_same_gates(accumulate(columns, **options), evaluate(**columns, **options))


def test_an_id_as_integer_and_as_text_is_one_id(mode):
    accumulator = Accumulator(labels=[0, 1])
    for ids in (np.arange(200), np.arange(200).astype(str)):
        accumulator.update([0, 1] * 100, [0, 1, 1, 1] * 50, ids=ids)
    assert accumulator.report()._results.groups.count == 200


@pytest.mark.parametrize("grouping", ["groups", "ids"])
def test_cost_and_ordinal_intervals_with_groups(mode, grouping):
    y, y_pred, _ = data_generators.generate_predictions(ROW_COUNT, 3)
    columns = {
        "y": y,
        "y_pred": y_pred,
        grouping: np.arange(ROW_COUNT) // 7 % 90,
        "sample_weight": np.random.default_rng(0).integers(1, 4, ROW_COUNT),
        "slices": pd.DataFrame({"site": np.where(np.arange(ROW_COUNT) % 5, "large", "small")}),
    }
    gates = ["high(cost) <= 9", "high(mae) <= 1", "low(kappa_quadratic) >= 0"]
    options = {
        "labels": range(3),
        "ordinal": True,
        "costs": [[0, 1, 5], [2, 0, 1], [9, 3, 0]],
        "require": [*gates, "high(cost[site]) <= 9"],
    }
    streamed, expected = accumulate(columns, **options), evaluate(**columns, **options)
    assert streamed.passed
    assert_same_gates(streamed, expected)


def test_ranking_gates_keep_exact_scores(mode):
    y, _, scores = data_generators.generate_predictions(ROW_COUNT, 2)
    columns = {"y": y, "scores": scores, "ids": make_ids("repeated")}
    options = {"labels": [0, 1], "require": "low(roc_auc) >= 0.5"}
    assert_same_gates(accumulate(columns, **options), evaluate(**columns, **options))


@pytest.mark.parametrize("key", ["roc_auc", "roc_auc_macro", "roc_auc_by_class/1", "roc_auc[site]"])
def test_a_limit_within_the_binning_error_fails(key, monkeypatch):
    monkeypatch.setattr(limits, "GATED_EXACT_SCORES", 0)
    monkeypatch.setattr(limits, "MAX_ERROR_BOUND", 0.1)
    monkeypatch.setattr(stream, "_SLICE_BUFFER_SCORES", 0)
    monkeypatch.setattr(sketch, "_TEST_SET_BIN_LIMITS", (256, 256))
    monkeypatch.setattr(sketch, "_SLICE_BIN_LIMITS", (256, 256))
    y, _, scores = data_generators.generate_predictions(6000, 2)
    columns = {"y": y, "scores": scores, "slices": pd.DataFrame({"site": ["a"] * 6000})}
    (gate,) = accumulate(columns, labels=[0, 1], require=f"{key} >= 0.5")._results.gates
    assert gate.passed
    report = accumulate(columns, labels=[0, 1], require=f"{key} >= {gate.value - 1e-9:.10f}")
    assert not report.passed and "cannot be judged" in report._results.gates[0].reason


def test_ids_pair_a_stream_with_the_baseline_rows(mode):
    y, y_pred, _ = data_generators.generate_predictions(ROW_COUNT, 2)
    ids = make_ids("unique")
    baseline = evaluate(y[::-1], np.where(ids % 40, y_pred, 1 - y)[::-1], ids=ids[::-1])
    columns = {"y": y, "y_pred": y_pred, "ids": ids}
    options = {"labels": [0, 1], "baseline": baseline, "require": "low(accuracy) > baseline"}
    streamed = accumulate(columns, **options)
    assert streamed.passed
    assert_same_gates(streamed, evaluate(**columns, **options))


@pytest.mark.parametrize("row_count", [600, 30_000])
def test_scores_that_one_call_omits_fail_a_gate(row_count):
    y, y_pred, scores = data_generators.generate_predictions(row_count, 3)
    columns = {"y": y, "y_pred": y_pred, "scores": -np.sort(-scores, axis=1)}
    options = {"labels": range(3), "require": "roc_auc_macro >= 0.1"}
    for report in (accumulate(columns, **options), evaluate(**columns, **options)):
        assert "scores_left_out" in get_finding_codes(report) and not report.passed


def test_schema_inference_samples_all_batches_equally():
    summary = None
    for index in range(10):
        arguments = RawArguments(np.arange(6000) % 2, np.arange(6000) % 2)
        part = InputSummary.from_batch(arguments, {}, np.arange(6000) + 6000 * index)
        summary = part if summary is None else summary.merge(part)
    counts = np.bincount(summary.sample.to_columns()["source_indices"] // 6000)
    assert counts == pytest.approx([500] * 10, abs=80)
