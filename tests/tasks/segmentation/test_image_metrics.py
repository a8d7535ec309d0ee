"""Per-image metrics in reports, streams, gates, slices and comparisons."""

import pickle

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from evalreport import Accumulator, InputError, Metric, Report, compare, evaluate
from evalreport.serialization import predictions
from evalreport.variance.aligned import align_single
from tests.data_generators import generate_mask_scores, generate_masks
from tests.support import assert_input_error, assert_same_metrics, render_report
from tests.tasks.segmentation.scenes import SURFACE_KEYS, evaluate_masks, generate_objects


def compute_area_error(y, y_pred):
    return abs(int((y == 1).sum()) - int((y_pred == 1).sum()))


AREA_ERROR = Metric("area_error", compute_area_error, higher_is_better=False, needs="masks")


@pytest.mark.parametrize("class_count", [2, 4])
def test_image_dice_is_weighted_mean_over_images_with_class(class_count):
    rng = np.random.default_rng(0)
    y, y_pred = generate_masks(12, class_count, rng)
    y[0], y_pred[0] = 0, 0
    weights = rng.uniform(0, 2, 12)
    class_means = []
    for label in range(class_count):
        indices = [i for i in range(12) if label in y[i] or label in y_pred[i]]
        values = [
            sklearn_metrics.f1_score(y[i].ravel() == label, y_pred[i].ravel() == label)
            for i in indices
        ]
        class_means.append(np.average(values, weights=weights[indices]))
    report = evaluate_masks(y, y_pred, sample_weight=weights)
    assert report.per_class["image_dice"].tolist() == pytest.approx(class_means)
    expected = class_means[1] if class_count == 2 else np.mean(class_means)
    assert report.metrics["image_dice"] == pytest.approx(expected)


def test_background_label_is_left_out_of_every_average():
    rng = np.random.default_rng(0)
    y, y_pred = generate_masks(12, 4, rng)
    scores = generate_mask_scores(y, 4, rng, 0.9)
    report = evaluate_masks(y, y_pred, scores=scores, background_label=0)
    foreground = report.per_class.loc[1:]
    assert report.per_class.equals(evaluate_masks(y, y_pred, scores=scores).per_class)
    for average in "macro", "weighted", "micro":
        expected = sklearn_metrics.f1_score(
            y.ravel(), y_pred.ravel(), labels=[1, 2, 3], average=average
        )
        assert report.metrics[f"f1_{average}"] == pytest.approx(expected)
    for key, column in [
        ("balanced_accuracy", "recall"),
        ("image_dice", "image_dice"),
        ("roc_auc_macro", "roc_auc"),
    ]:
        assert report.metrics[key] == pytest.approx(foreground[column].mean())
        assert report.intervals[key][0] < report.metrics[key] < report.intervals[key][1]
    assert "roc_auc_micro" not in report.metrics
    image_iou = report.per_image["image_iou"].drop(0, level="class").groupby("image").mean()
    assert report._results.images.worst_images[0].iou == pytest.approx(image_iou.min())


def test_background_label_makes_other_binary_class_positive():
    y, y_pred = generate_objects(4, class_count=2)
    expected = evaluate_masks(y, y_pred).metrics["image_dice"]
    assert evaluate_masks(1 - y, 1 - y_pred, background_label=1).metrics["image_dice"] == expected


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("Remove ignore_label", {"background_label": 0, "ignore_label": 0}),
        ("must be one of", {"background_label": 7}),
        ("Use needs='masks'", {"metrics": Metric("d", compute_area_error)}),
    ],
)
def test_invalid_options_raise(message, options):
    assert_input_error(message, *generate_objects(3), task="segmentation", **options)


@pytest.mark.parametrize("groups", [None, np.arange(10) // 2])
def test_influence_equals_leave_one_out_difference(groups):
    y, y_pred = generate_objects(10)
    weights = np.linspace(1, 3, 10)
    options = {"metrics": ["hausdorff_95", AREA_ERROR], "background_label": 0}
    report = evaluate_masks(y, y_pred, sample_weight=weights, groups=groups, **options)
    model = align_single(report._record, report._schema)
    is_kept = np.arange(10) >= (1 if groups is None else 2)
    reduced = evaluate_masks(y[is_kept], y_pred[is_kept], sample_weight=weights[is_kept], **options)
    for key in "image_dice", "image_iou_by_class/2", "hausdorff_95", "area_error":
        influence = report._source.request.metric_set.compute_influence(key, model)
        assert influence.values[0] == pytest.approx(report.metrics[key] - reduced.metrics[key])


def test_repeated_images_in_one_group_do_not_narrow_interval():
    y, y_pred = generate_objects(12)
    expected = evaluate_masks(y, y_pred, metrics="hausdorff_95")
    actual = evaluate_masks(
        y.repeat(3, 0), y_pred.repeat(3, 0), groups=np.arange(36) // 3, metrics="hausdorff_95"
    )
    for key in "image_dice", "hausdorff_95", "hausdorff_95_by_class/1":
        assert actual.intervals[key] == pytest.approx(expected.intervals[key])
    assert expected.intervals["hausdorff_95_by_class/1"][1] > 2


@pytest.mark.parametrize("is_reduced", [False, True])
def test_stream_equals_one_call(is_reduced, monkeypatch):
    if is_reduced:
        monkeypatch.setattr("evalreport.utils.limits.MAX_EXACT_SCORES", 0)
    y, y_pred = generate_objects(12, shape=(12, 14, 16))
    spacing, ids = np.random.default_rng(0).uniform(0.5, 2, (12, 3)), np.arange(12) + 100
    sites = np.array(["a", "b"] * 6)
    options = {"metrics": [*SURFACE_KEYS, AREA_ERROR], "background_label": 0, "labels": range(3)}
    streams = [Accumulator(task="segmentation", **options) for _ in range(2)]
    for stream, rows in zip([0, 0, 1], np.split(np.arange(12), 3), strict=True):
        columns = {"spacing": spacing[rows], "ids": ids[rows], "slices": {"site": sites[rows]}}
        streams[stream].update(y[rows], y_pred[rows], **columns)
    streams[0].merge(pickle.loads(pickle.dumps(streams[1])))
    actual = pickle.loads(pickle.dumps(streams[0].report()))
    expected = evaluate_masks(
        y, y_pred, spacing=spacing, ids=ids, slices={"site": sites}, **options
    )
    assert_same_metrics(actual, expected)
    assert actual.per_image.sort_index().equals(expected.per_image)
    assert np.allclose(actual.slices["hausdorff_95"], expected.slices["hausdorff_95"])
    for key in "image_dice", "hausdorff_95", "area_error":
        assert actual.intervals[key] == pytest.approx(expected.intervals[key])


def test_streams_with_different_spacing_do_not_merge():
    first, second = (Accumulator(task="segmentation", labels=[0, 1], spacing=s) for s in (1, 2))
    with pytest.raises(InputError, match="spacing"):
        first.merge(second)


def test_gates_name_surface_metrics_by_class_and_slice():
    y, y_pred = generate_objects(12)
    y_pred[1::2] = 0
    gates = {
        "hausdorff_95[site=a] <= 8": True,
        "hausdorff_95[site] <= 8": False,
        "surface_dice/2.0_by_class/1[site=a] >= 0.5": True,
        "high(average_surface_distance_by_class/2) <= 5": False,
        "low(image_dice) >= 0.1": True,
    }
    report = evaluate_masks(y, y_pred, slices={"site": ["a", "b"] * 6}, require=list(gates))
    assert report.gates["passed"].tolist() == list(gates.values())
    assert report.gates["value"].notna().all()


@pytest.mark.parametrize("is_stored", [False, True])
def test_baseline_is_paired_in_units_of_spacing(is_stored, tmp_path):
    options = {"metrics": ["hausdorff_95", AREA_ERROR], "spacing": 10, "background_label": 0}
    baseline = evaluate_masks(*generate_objects(60, shift=3), **options)
    if is_stored:
        baseline.save(tmp_path / "report.json")
        baseline = Report.load(tmp_path / "report.json")
    comparison = evaluate_masks(*generate_objects(60, 1), baseline=baseline, **options).comparison
    keys = ["image_dice", "hausdorff_95", *([] if is_stored else ["hausdorff_95_by_class/1"])]
    for _, change in comparison.loc[keys].iterrows():
        assert change["paired"] and change["verdict"] == "better"
        assert change["low"] < change["difference"] < change["high"]
    assert comparison.loc["hausdorff_95", "high"] < -1
    assert comparison.loc["area_error", "paired"]


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("options", [{}, {"metrics": "hausdorff_95", "spacing": 2}])
def test_gate_fails_if_baseline_lacks_comparable_distance(class_count, options):
    masks = generate_objects(8, class_count=class_count)
    baseline = evaluate_masks(*masks, **options)
    report = evaluate_masks(*masks, baseline=baseline, require="hausdorff_95 <= baseline + 100")
    assert not report.passed
    assert "hausdorff_95" not in report.comparison.index
    assert ("spacing" if options else "metrics option") in report.gates["reason"][0]
    assert "Hausdorff" in render_report(report)


def test_different_background_label_makes_averages_incomparable():
    masks = generate_objects(8)
    report = evaluate_masks(*masks, baseline=evaluate_masks(*masks), background_label=0)
    assert not {"iou_macro", "image_dice"} & set(report.comparison.index)


@pytest.mark.parametrize("key", ["hausdorff_95", "surface_dice/2_by_class/1"])
def test_leaderboard_ranks_by_surface_metric(key):
    reports = {
        name: evaluate_masks(*generate_objects(20, shift=shift), metrics=SURFACE_KEYS)
        for name, shift in [("far", 3), ("near", 0.5)]
    }
    assert compare(reports, metric=key).table.index.tolist() == ["near", "far"]


def test_stored_predictions_keep_measurements():
    report = evaluate_masks(*generate_objects(5), metrics=SURFACE_KEYS, background_label=0)
    schema = report._schema
    masks = predictions.decode(predictions.encode(report._record, schema), schema).outcomes
    assert masks.background_index == 0
    np.testing.assert_equal(masks.measurements, report._record.outcomes.measurements)
    np.testing.assert_equal(masks.diagonals, np.full(5, np.hypot(20, 24)))


def test_mask_metric_averages_images_with_a_value():
    y, y_pred = generate_objects(12)
    y[0] = 0
    original = y.copy()

    def compute_area(truth, predicted):
        area = truth.astype(bool).sum()
        truth[:] = 0
        return area or np.nan

    report = evaluate_masks(y, y_pred, metrics=Metric("area", compute_area, needs="masks"))
    assert report.metrics["area"] == pytest.approx(np.count_nonzero(y) / 11)
    assert report.per_image.loc[(1, 0), "area"] == np.count_nonzero(y[1])
    assert (y == original).all()
    assert_input_error("requires task='segmentation'", [0, 1], [0, 1], metrics=AREA_ERROR)


def test_mask_metric_that_raises_in_one_slice_fails_gate():
    y, y_pred = generate_objects(6)
    y_pred[5] = 0
    inverse = Metric("inverse", lambda truth, predicted: 1 / int(predicted.max()), needs="masks")
    report = evaluate_masks(
        y, y_pred, metrics=inverse, slices={"site": [*"aaabbb"]}, require="inverse[site] > 0"
    )
    assert not report.passed
    with pytest.raises(KeyError, match="its function raised"):
        report.metrics["inverse"]


def test_page_shows_distribution_of_each_metric(tmp_path):
    report = evaluate_masks(*generate_objects(8), metrics=SURFACE_KEYS, background_label=0)
    page = render_report(report)
    assert page.count("Box plot by class") == 4
    median = report.per_image.xs(1, level="class")["hausdorff_95"].median()
    assert f"{median:.3f} <small>" in page.split("Per-image medians")[1]
    assert report.figure("surface_dice_2_distribution").axes
    report.save(tmp_path / "report.json")
    assert Report.load(tmp_path / "report.json").html() == report.html()


@pytest.mark.parametrize(("scale", "passed"), [(1, True), (0.1, False)])
def test_distance_gate_requires_the_same_spacing_by_image(scale, passed):
    y = np.zeros((6, 8, 8), dtype=int)
    y[:, 2:5, 2:5] = 1
    spacing = np.linspace(1, 2, 12).reshape(6, 2)
    arguments = {"y": y, "y_pred": np.roll(y, 1, axis=1), "task": "segmentation"}
    report = evaluate(
        **arguments,
        spacing=scale * spacing,
        baseline=evaluate(**arguments, spacing=spacing, metrics="hausdorff_95"),
        require="hausdorff_95 <= baseline",
    )
    assert report.passed == passed
    assert passed or "mean spacing" in report.gates["reason"][0]


@pytest.mark.parametrize("is_merged", [False, True])
@pytest.mark.parametrize(("last_batch_scale", "passed"), [(1, True), (0.1, False)])
def test_distance_gate_checks_spacing_of_every_batch(is_merged, last_batch_scale, passed):
    y = np.zeros((6, 8, 8), dtype=int)
    y[:, 2:5, 2:5] = 1
    y_pred = np.roll(y, 1, axis=1)
    options = {"task": "segmentation", "labels": [0, 1], "metrics": "hausdorff_95"}
    spacing = np.linspace(1, 2, 12).reshape(6, 2)
    if not passed:  # The first batch's mean then equals the baseline's.
        spacing = np.full((6, 2), 2.0)
    baseline = evaluate(y, y_pred, spacing=spacing, **options)
    first, second = (
        Accumulator(**options, baseline=baseline, require="hausdorff_95 <= baseline")
        for _ in range(2)
    )
    first.update(y[:2], y_pred[:2], spacing=spacing[:2])
    last = second if is_merged else first
    last.update(y[2:], y_pred[2:], spacing=last_batch_scale * spacing[2:])
    first.merge(second)
    assert first.report().passed == passed
