import json

import numpy as np
import pytest

from evalreport import Accumulator, Report, compare, evaluate
from evalreport.aggregation.id_checksum import compute_id_checksum
from evalreport.comparison.test_set import find_test_set_difference, get_test_set
from tests import data_generators
from tests.support import ROOT, render_report

ROW_COUNT = 300
RNG = np.random.default_rng(0)
Y = np.arange(ROW_COUNT) % 3
IDS = np.arange(ROW_COUNT)
WEIGHTS = RNG.uniform(0.5, 2, ROW_COUNT)
ORDER = RNG.permutation(ROW_COUNT)


def get_fingerprint(report):
    return get_test_set(report._evaluation.results, report._evaluation.record)


def compute_fingerprint(y, **options):
    return get_fingerprint(evaluate(y, y, **options))


def swap_first_two(values):
    return values[[1, 0, *range(2, len(values))]]


def test_fingerprint_ignores_order_types_batches_and_storage(tmp_path):
    expected = compute_fingerprint(Y, ids=IDS, sample_weight=WEIGHTS)
    accumulator = Accumulator(labels=["2", "1", "0"])
    for rows in np.array_split(ORDER, 7):
        accumulator.update(
            Y[rows].astype(str),
            Y[rows[::-1]].astype(str),
            ids=IDS[rows].astype(str),
            sample_weight=(3 * WEIGHTS[rows]).astype(np.float32),
        )
    accumulator.report().save(tmp_path / "report.json")
    actual = get_fingerprint(Report.load(tmp_path / "report.json"))
    assert actual.ids is not None
    assert find_test_set_difference(actual, expected) is None
    assert actual.digest == expected.digest


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {"y": Y[:200], "ids": IDS[:200], "sample_weight": WEIGHTS[:200]},
            "200 rows here and 300 in the baseline",
        ),
        ({"ids": IDS + 1}, "different ids"),
        ({"y": swap_first_two(Y)}, "different true labels"),
        ({"y": (Y + 1) % 3}, "different true labels"),
        ({"y": np.maximum(Y, 1), "ids": None}, "“1” has 200 rows here and 100 in the baseline"),
        ({"sample_weight": WEIGHTS[[3, 1, 2, 0, *range(4, ROW_COUNT)]]}, "different weights"),
        ({"sample_weight": None}, "different weights"),
        ({"sample_weight": None, "ids": None}, "33.33333% of the weight here"),
    ],
)
def test_difference_is_described(changes, expected):
    arguments = {"y": Y, "ids": IDS, "sample_weight": WEIGHTS}
    candidate = compute_fingerprint(**arguments | changes)
    baseline = compute_fingerprint(**arguments)
    assert expected in find_test_set_difference(candidate, baseline)
    assert find_test_set_difference(baseline, candidate)


@pytest.mark.parametrize("task", ["multilabel", "segmentation"])
def test_multilabel_and_segmentation_fingerprints_ignore_order_and_detect_relabeling(task):
    rng = np.random.default_rng(0)
    if task == "multilabel":
        y = rng.integers(2, size=(40, 3))
    else:
        y = data_generators.generate_masks(40, 3, rng, side=8)[0]
    ids, order = np.arange(40), rng.permutation(40)
    options = {"task": task, "labels": [0, 1, 2]}
    expected = compute_fingerprint(y, ids=ids, **options)
    accumulator = Accumulator(**options)
    for rows in np.split(order, 4):
        accumulator.update(y[rows], y[rows[::-1]], ids=ids[rows])
    assert get_fingerprint(accumulator.report()) == expected
    relabeled = compute_fingerprint(y[order], ids=ids, **options)
    assert "different true labels" in find_test_set_difference(relabeled, expected)


def test_class_is_matched_by_alias_and_named_as_displayed():
    names = np.array(["cat", "dog", "bird"])
    coded = compute_fingerprint(Y, ids=IDS, labels=dict(enumerate(names.tolist())))
    named = compute_fingerprint(names[Y], ids=IDS)
    assert find_test_set_difference(coded, named) is None
    assert find_test_set_difference(named, coded) is None
    assert find_test_set_difference(compute_fingerprint(names[(Y + 1) % 3], ids=IDS), coded)
    difference = find_test_set_difference(compute_fingerprint(Y > 0), compute_fingerprint(Y > 1))
    assert "“False” has 100 rows here and 200" in difference


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_prevalence_and_equal_weights_are_no_difference(weights):
    options = {"ids": IDS, "sample_weight": weights}
    reweighted = compute_fingerprint(Y, prevalence={0: 0.9, 1: 0.07, 2: 0.03}, **options)
    options["sample_weight"] = np.full(ROW_COUNT, 0.1) if weights is None else weights
    assert find_test_set_difference(reweighted, compute_fingerprint(Y, **options)) is None


def test_confusion_matrix_matches_its_rows():
    counted = get_fingerprint(Report.from_confusion_matrix(np.diag([100, 100, 100])))
    assert find_test_set_difference(counted, compute_fingerprint(Y, ids=IDS)) is None


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_older_report_is_compared_by_its_rows_or_its_counts(version):
    report = Report.load(ROOT / "tests/serialization/fixtures" / f"{version}-binary/report.json")
    record, results = report._record, report._results
    assert results.test_set is None
    y, order = record.outcomes.truth, np.random.default_rng(0).permutation(len(record))
    same, other_ids, other_weights = (
        compute_fingerprint(y[order], ids=ids, sample_weight=weights)
        for ids, weights in (
            (record.ids[order], record.weights[order]),
            (record.ids + "x", record.weights[order]),
            (record.ids[order], record.weights),
        )
    )
    with_rows, without_rows = get_test_set(results, record), get_test_set(results)
    assert find_test_set_difference(same, with_rows) is None
    assert "different ids" in find_test_set_difference(other_ids, with_rows)
    assert find_test_set_difference(other_ids, without_rows) is None
    assert "of the weight" in find_test_set_difference(other_weights, without_rows)


def test_stored_fingerprint_holds_no_id_or_invertible_sum():
    report = evaluate([0, 0, 1], [0, 0, 1], ids=[770001, 770002, 770003])
    stored = json.dumps(json.loads(render_report(report, ".json"))["results"]["test_set"])
    checksum = compute_id_checksum(report._record, report._schema)
    for value in (770001, 770002, 770003, checksum.id_sum, *checksum.class_sums.tolist()):
        assert str(value) not in stored and f"{value:x}" not in stored


def test_leaderboard_excludes_other_ids_without_rows(tmp_path):
    paths = {}
    for name, ids in {"no ids": None, "other ids": IDS + 1, "a": IDS, "b": IDS}.items():
        paths[name] = tmp_path / f"{name}.json"
        evaluate(Y, Y[ORDER], ids=ids).save(paths[name])
    board = compare(paths)
    assert set(board.table.index) == {"no ids", "a", "b"}
    assert "different ids" in board.markdown()
