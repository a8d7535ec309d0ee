"""The values, intervals and comparisons of entity metrics."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from evalreport import Accumulator, InputError, Metric, Report, compare, log_evaluation
from evalreport.utils import limits
from evalreport.variance.aligned import align_single
from tests.support import import_or_skip
from tests.tasks.token_classification.tagged_sentences import (
    TAGS,
    corrupt_tags,
    evaluate_tags,
    make_sentences,
)

Y = make_sentences()
Y_PRED = corrupt_tags(Y)
SCHEME_TAGS = st.sampled_from(
    ["O", *(f"{prefix}-{name}" for prefix in "BIES" for name in ("X", "Y-Z"))]
)
TAG_PAIRS = st.lists(
    st.lists(st.tuples(SCHEME_TAGS, SCHEME_TAGS), max_size=8), min_size=1, max_size=6
)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200, derandomize=True, deadline=None)
@given(TAG_PAIRS)
def test_values_match_seqeval(pairs):
    seqeval = import_or_skip("seqeval.metrics")
    y, y_pred = ([[pair[side] for pair in sentence] for sentence in pairs] for side in (0, 1))
    assume(any(tag != "O" for tags in y for tag in tags))
    actual = evaluate_tags(y, y_pred).metrics
    expected = seqeval.classification_report(y, y_pred, output_dict=True, zero_division=0)
    assert actual["entity_f1_macro"] == pytest.approx(expected["macro avg"]["f1-score"])
    assert actual["accuracy"] == pytest.approx(seqeval.accuracy_score(y, y_pred))
    for rate, name in (("precision", "precision"), ("recall", "recall"), ("f1", "f1-score")):
        assert actual[f"entity_{rate}"] == pytest.approx(expected["micro avg"][name])
        for entity_type in expected.keys() & {"X", "Y-Z"}:
            value = actual.get(f"entity_{rate}_by_class/{entity_type}", 0)
            assert value == pytest.approx(expected[entity_type][name])


@pytest.mark.parametrize(
    ("y", "y_pred", "expected"),
    [
        ("B-X L-X U-X O", "B-X L-X O O", 2 / 3),
        ("B I O B", "B I O O", 2 / 3),
        ("I-X I-X O I-X", "I-X O O I-X", 1 / 2),
        ("B-X I-X O B-X", "B-X I-X O [PAD]", 2 / 3),
        ("B_X I_X", "B_X I_X", 1),
        ("B-X I-X", "O O", 0),
    ],
)
def test_other_tag_schemes(y, y_pred, expected):
    report = evaluate_tags([y.split()], [y_pred.split()])
    assert report.metrics["entity_f1"] == pytest.approx(expected)


def test_weights_count_as_repeated_sentences():
    weights = np.arange(len(Y)) % 3
    rows = np.arange(len(Y)).repeat(weights)
    expected = evaluate_tags([Y[row] for row in rows], [Y_PRED[row] for row in rows]).metrics
    assert evaluate_tags(Y, Y_PRED, sample_weight=weights).metrics == pytest.approx(expected)


@pytest.mark.parametrize("group_size", [1, 5])
@pytest.mark.parametrize("key", ["entity_f1", "entity_f1_macro", "entity_recall_by_class/ORG"])
def test_influence_equals_the_change_from_removing_a_unit(key, group_size):
    groups = np.arange(len(Y)) // group_size if group_size > 1 else None
    report = evaluate_tags(Y, Y_PRED, groups=groups)
    schema = report._results.schema
    metric = schema.task.metric_set.metrics.get(key) or schema.task.find_named_metric(key, "key")
    influence = metric.compute_influence(align_single(report._evaluation.record, schema))
    for unit in range(8):
        start, stop = unit * group_size, (unit + 1) * group_size
        rest = evaluate_tags(Y[:start] + Y[stop:], Y_PRED[:start] + Y_PRED[stop:])
        assert influence.values[unit] == pytest.approx(report.metrics[key] - rest.metrics[key])


def test_interval_is_slightly_wider_than_a_bootstrap_of_sentences():
    rng = np.random.default_rng(0)
    values = [
        evaluate_tags(Y, Y_PRED, sample_weight=weights).metrics["entity_f1"]
        for weights in rng.multinomial(len(Y), np.full(len(Y), 1 / len(Y)), 300)
    ]
    low, high = evaluate_tags(Y, Y_PRED).intervals["entity_f1"]
    assert 1 < (high - low) / (2 * 1.96 * np.std(values)) < 1.3
    assert (low + high) / 2 == pytest.approx(np.mean(values), abs=0.01)


def test_perfect_tagger_has_an_interval_below_one():
    low, high = evaluate_tags(Y[:30], Y[:30]).intervals["entity_f1"]
    assert 0.7 < low < 0.97 and high == 1


def test_entity_f1_decides_the_verdict_against_token_accuracy():
    y = [["B-PER", *["I-PER"] * 7, "O", "B-LOC", "O"]] * 60
    clipped = [[*tags[:7], "O", *tags[8:]] for tags in y]
    missed = [["O"] * 9 + tags[9:] for tags in y[:20]] + y[20:]
    report = evaluate_tags(
        y, missed, baseline=evaluate_tags(y, clipped), require="entity_f1_by_class/PER >= baseline"
    )
    assert report.comparison.loc["accuracy", "verdict"] == "worse"
    assert report.comparison.loc[["entity_f1", "entity_f1_by_class/PER"], "paired"].all()
    assert (report.verdict, report.passed) == ("better", True)


def test_reordered_tags_are_another_test_set():
    baseline = evaluate_tags(Y, Y_PRED)
    reordered = [tags[::-1] for tags in Y]
    report = evaluate_tags(reordered, reordered, baseline=baseline)
    assert not report.comparison.loc["entity_f1", "paired"]


def test_slices_have_their_own_values_and_gates():
    sites = np.array(["a", "b"])[np.arange(len(Y)) % 2]
    y_pred = [
        tags if site == "a" else ["O"] * len(tags) for tags, site in zip(Y_PRED, sites, strict=True)
    ]
    gates = ["entity_f1[site] >= 0.5", "entity_precision_by_class/PER[site] >= 0.1"]
    report = evaluate_tags(Y, y_pred, slices={"site": sites}, require=gates)
    expected = evaluate_tags(Y[::2], y_pred[::2]).metrics["entity_f1"]
    assert report.slices["entity_f1"].tolist() == pytest.approx([expected, 0])
    assert report.gates["passed"].tolist() == [False, False]


def test_slice_with_no_entity_is_skipped_by_a_gate():
    y = Y + [["O", "O"]] * 50
    sites = ["a"] * len(Y) + ["b"] * 50
    assert evaluate_tags(y, y, slices={"site": sites}, require="entity_f1[site] >= 0.9").passed


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize("keeps_rows", [False, True])
def test_stream_matches_one_call(keeps_rows, is_grouped, monkeypatch):
    columns = {"groups" if is_grouped else "ids": np.arange(len(Y)) % (40 if is_grouped else 999)}
    expected = evaluate_tags(Y, Y_PRED, labels=TAGS, **columns)
    if not keeps_rows:
        monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 10)
    parts = [Accumulator(task="token_classification", labels=TAGS) for _ in range(2)]
    for index, start in enumerate(range(0, len(Y), 25)):
        rows = slice(start, start + 25)
        parts[index % 2].update(
            Y[rows], Y_PRED[rows], **{key: x[rows] for key, x in columns.items()}
        )
    parts[0].merge(pickle.loads(pickle.dumps(parts[1])))
    report = parts[0].report()
    assert report.metrics == pytest.approx(expected.metrics)
    for key in ("entity_f1", "entity_f1_by_class/ORG", "accuracy"):
        assert report.intervals[key] == pytest.approx(expected.intervals[key])


def test_logged_predictions_pair_with_a_shuffled_candidate(client, run):
    y, y_pred = (
        [[tag.replace("ORG", "a/b?") for tag in tags] for tags in side] for side in (Y, Y_PRED)
    )
    ids, options = np.arange(len(y)), {"task": "token_classification", "client": client}
    logged = log_evaluation(run, y, y_pred, ids=ids, log_predictions=True, **options)
    metrics = client.get_run(run.info.run_id).data.metrics
    assert metrics["eval/entity_f1_by_class/PER"] == logged.metrics["entity_f1_by_class/PER"]
    assert sum(key.startswith("eval/entity_f1_by_class/a_b_-") for key in metrics) == 1
    baseline = Report.load(run.info.run_id)
    report = evaluate_tags(y[::-1], y[::-1], ids=ids[::-1], baseline=baseline)
    assert report.verdict == "better" and report.comparison.loc["entity_f1", "paired"]
    assert baseline.html() == logged.html()


def test_plug_in_evaluates_columns_of_tag_lists(client):
    import mlflow

    with mlflow.start_run():
        result = mlflow.models.evaluate(
            data=pd.DataFrame({"feature": 0.5, "tags": Y, "predicted": Y_PRED}),
            targets="tags",
            predictions="predicted",
            model_type="classifier",
            evaluators="evalreport",
            evaluator_config={"task": "token_classification"},
        )
    assert result.metrics["entity_f1"] == evaluate_tags(Y, Y_PRED).metrics["entity_f1"]


def test_leaderboard_ranks_by_entity_f1():
    reports = {str(rate): evaluate_tags(Y, corrupt_tags(Y, rate)) for rate in (0.3, 0.05)}
    table = compare(reports).table
    assert table["value"].iloc[0] == reports["0.05"].metrics["entity_f1"]


def test_user_metric_receives_lists_of_tags():
    exact_match = Metric("exact_match", lambda y, y_pred: np.mean(y == y_pred))
    expected = np.mean([tags == predicted for tags, predicted in zip(Y, Y_PRED, strict=True)])
    assert evaluate_tags(Y, Y_PRED, metrics=[exact_match]).metrics["exact_match"] == expected


def test_other_tags_lead_with_token_accuracy():
    y, y_pred = [["NOUN", "VERB", "DET"]] * 30, [["NOUN", "NOUN", "DET"]] * 30
    report = evaluate_tags(y, y_pred, examples=["dogs chase the"] * 30)
    assert report._results.primary_metric == "accuracy"
    assert "chase <small>VERB ✗" in report.html()
    with pytest.raises(KeyError, match="needs BIO or BIOES tags"):
        report.metrics["entity_f1"]


def test_unknown_entity_type_is_rejected():
    with pytest.raises(InputError, match="entity types are 'LOC', 'ORG'"):
        evaluate_tags(Y, Y_PRED, primary_metric="entity_f1_by_class/PERSON")
