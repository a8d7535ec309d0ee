import pickle

import numpy as np
import pandas as pd
import pytest

from evalreport import Accumulator, InputError, evaluate
from evalreport.aggregation import sketch, stream
from evalreport.utils import limits
from tests import data_generators
from tests.support import assert_same_metrics, render_report


def generate_inputs(task, rng):
    if task == "segmentation":
        y, y_pred = data_generators.generate_masks(40, 4, rng, side=6)
        y[3], y[5, 0] = 255, 255
        batch, options = {"y": y, "y_pred": y_pred}, {"task": task, "ignore_label": 255}
    elif task == "multilabel":
        y, scores = data_generators.generate_label_sets(300, 4, rng)
        batch, options = {"y": y, "scores": scores}, {"task": task}
    else:
        y, y_pred, scores = data_generators.generate_predictions(
            400, 2 if task == "binary" else 4, seed=rng
        )
        batch, options = (
            {"y": y, "y_pred": y_pred, "scores": scores[:, 1] if task == "binary" else scores},
            {},
        )
    batch |= {
        "ids": np.arange(len(y)),
        "slices": pd.DataFrame({"site": rng.choice(["a", "b", None], len(y))}),
    }
    return batch, {"labels": range(2 if task == "binary" else 4), **options}


def split_and_merge(batch, options, rng):
    rows = len(batch["y"])
    workers = [Accumulator(**options) for _ in range(rng.integers(1, 5))]
    for row_indices in np.split(
        rng.permutation(rows), np.sort(rng.integers(rows, size=rng.integers(12)))
    ):
        workers[rng.integers(len(workers))].update(
            **{name: getattr(x, "iloc", x)[row_indices] for name, x in batch.items()}
        )
    while len(workers) > 1:
        other = pickle.loads(pickle.dumps(workers.pop(rng.integers(len(workers)))))
        workers[rng.integers(len(workers))].merge(other)
    return workers[0].report()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "segmentation"])
def test_any_split_and_order_gives_the_one_shot_result(task, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    batch, options = generate_inputs(task, rng)
    if seed % 2:
        monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 100)
        monkeypatch.setattr(stream, "_BUFFER_VALUES", 50)
        monkeypatch.setattr(stream, "_BUFFER_ROWS", 1)
        monkeypatch.setattr(stream, "_BUFFER_BATCHES", 2)
    if seed > 3:
        batch["sample_weight"] = rng.integers(1, 4, len(batch["y"]))
    streamed, expected = split_and_merge(batch, options, rng), evaluate(**batch, **options)
    assert streamed.confusion_matrix.equals(expected.confusion_matrix)
    pd.testing.assert_frame_equal(streamed.per_class, expected.per_class)
    pd.testing.assert_frame_equal(streamed.slices, expected.slices)
    assert_same_metrics(streamed, expected)
    np.testing.assert_allclose(
        list(streamed.intervals.values()), list(expected.intervals.values()), atol=1e-7
    )
    assert streamed.findings == expected.findings
    assert (
        streamed._results.mistakes,
        streamed._results.images and streamed._results.images.worst_images,
    ) == (
        expected._results.mistakes,
        expected._results.images and expected._results.images.worst_images,
    )


def test_binned_scores_do_not_depend_on_the_split(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 100)
    monkeypatch.setattr(stream, "_BUFFER_VALUES", 50)
    monkeypatch.setattr(stream, "_BUFFER_ROWS", 1)
    monkeypatch.setattr(sketch, "_TEST_SET_BIN_LIMITS", (64, 64))
    rng = np.random.default_rng(0)
    batch, options = generate_inputs("binary", rng)
    first, second = (split_and_merge(batch, options, rng) for _ in range(2))
    assert first.curve("roc").equals(second.curve("roc")) and len(first.curve("roc")) <= 66


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"y": [2], "scores": [0.5]}, "not among the known labels"),
        ({"y": [1], "scores": [3.5]}, "score_kind"),
        ({"y": [1], "scores": [[0.5, 0.5]]}, "same columns"),
        ({"y": [1], "y_pred": [1]}, "same arguments"),
        ({"y": [1], "scores": [np.nan]}, "NaN"),
    ],
)
def test_invalid_batch_leaves_state_unchanged(batch, message):
    accumulator = Accumulator(labels=[0, 1])
    accumulator.update([0, 1], scores=[0.2, 0.4])
    before = pickle.dumps(accumulator)
    with pytest.raises(InputError, match=message):
        accumulator.update(**batch)
    assert_same_metrics(accumulator.report(), pickle.loads(before).report())


def test_update_copies_the_input_arrays():
    accumulator, y, scores = Accumulator(labels=[0, 1]), np.array([0, 1], np.uint8), np.eye(2)
    accumulator.update(y, scores=scores)
    y[:], scores[:] = 0, 0.5
    assert accumulator.report().metrics["roc_auc"] == 1


def test_unsupported_stream_operations_raise(run):
    for options, message in [
        ({}, "needs labels"),
        ({"labels": [0, 1], "score_kind": "auto"}, "cannot infer the score format"),
    ]:
        with pytest.raises(InputError, match=message):
            Accumulator(**options)
    accumulator = Accumulator(labels=[0, 1])
    with pytest.raises(InputError, match="nothing to report"):
        accumulator.report()
    with pytest.raises(InputError, match="Bin them first"):
        accumulator.update([0], [0], slices={"age": [31.5]})
    for other in (Accumulator(labels=[1, 0]), Accumulator(labels=[0, 1], threshold=0.3)):
        with pytest.raises(InputError, match="differ"):
            accumulator.merge(other)
    accumulator.update([0, 1], scores=[0.9, 0.8])
    assert "Indices count from 0" not in render_report(accumulator.report())
    assert not evaluate([0, 1], [0, 1], baseline=accumulator.report()).comparison["paired"].any()
    with pytest.raises(InputError, match="log_predictions"):
        accumulator.report().log(run, log_predictions=True)


def test_mixing_score_frames_and_arrays_raises():
    accumulator = Accumulator(labels=["a", "b"])
    accumulator.update(["a"], scores=[[0.9, 0.1]])
    with pytest.raises(InputError, match="as a frame"):
        accumulator.update(["a"], scores=pd.DataFrame({"b": [0.1], "a": [0.9]}))


def test_id_dtype_may_differ_between_batches():
    accumulator = Accumulator(labels=[0, 1])
    for row in (1, 2**63 + 1):
        accumulator.update([0], scores=[0.9], ids=np.array([row], np.uint64))
    assert str(2**63 + 1) in render_report(accumulator.report())


def test_reset_discards_rows():
    accumulator = Accumulator(labels=[0, 1])
    accumulator.update([0, 1], [1, 0])
    accumulator.reset()
    accumulator.update([0, 1], scores=[0.1, 0.9])
    assert accumulator.report().metrics["accuracy"] == 1


def test_small_batches_are_buffered_but_validated_immediately():
    y, y_pred, scores = data_generators.generate_predictions(20_000, 3)
    accumulator = Accumulator(labels=range(3))
    for rows in np.split(np.arange(20_000), 625):
        accumulator.update(y[rows], y_pred[rows], scores[rows])
    for invalid_batch in [
        (y[:9] - 1, y_pred[:9], scores[:9]),
        (y[:9], y_pred[:9], scores[:9] * 2),
        (y[:9], y_pred[:9]),
    ]:
        with pytest.raises(InputError):
            accumulator.update(*invalid_batch)
    merged = Accumulator(labels=range(3))
    merged.merge(pickle.loads(pickle.dumps(accumulator)))
    assert_same_metrics(merged.report(), evaluate(y, y_pred, scores))
