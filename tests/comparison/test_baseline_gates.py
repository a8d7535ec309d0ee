"""Gates against a baseline, through the calls, an `Accumulator` and the command."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from evalreport import Accumulator, InputError, Report, evaluate, log_evaluation
from evalreport.cli.command import main
from evalreport.integrations.evaluator import Evaluator
from evalreport.integrations.outputs import ROW_INDEX, Coverage, ModelOutputs
from evalreport.utils import limits
from tests.support import get_finding_codes

GATE = "accuracy >= baseline - 0.01"
ROW_COUNT = 2000
IDS = np.arange(ROW_COUNT)
Y = np.random.default_rng(0).integers(2, size=ROW_COUNT)


def predict_with_errors(is_wrong):
    return pd.DataFrame({"id": IDS, "label": Y, "prediction": Y ^ is_wrong, "site": IDS % 2})


# The last 600 rows are the hard ones.
BASELINE = predict_with_errors((IDS >= 1400) | (IDS % 20 == 0))
WORSE = predict_with_errors((IDS >= 1400) | (IDS % 10 == 0))
BETTER = predict_with_errors(IDS >= 1800)


def evaluate_frame(frame, **options):
    return evaluate(frame["label"], frame["prediction"], ids=frame["id"], **options)


@pytest.fixture(params=["call", "accumulator", "command"])
def evaluate_candidate(request, tmp_path):
    """Return a function that evaluates a frame against `BASELINE`."""

    def run_call(frame, **options):
        return evaluate_frame(frame, baseline=evaluate_frame(BASELINE), **options)

    def run_accumulator(frame, **options):
        accumulator = Accumulator(labels=[0, 1], baseline=evaluate_frame(BASELINE), **options)
        for batch in (frame[500:], frame[:500]):
            accumulator.update(batch["label"], batch["prediction"], ids=batch["id"])
        return accumulator.report()

    def run_command(frame, require=None, require_same_test_set=True):
        frame.to_csv(tmp_path / "new.csv", index=False)
        BASELINE.to_parquet(tmp_path / "old.parquet")
        arguments = [tmp_path / "new.csv", "--baseline", tmp_path / "old.parquet"]
        arguments += ["-o", tmp_path / "report.json", *(["--require", require] if require else [])]
        arguments += [] if require_same_test_set else ["--no-require-same-test-set"]
        result = CliRunner().invoke(main, list(map(str, arguments)))
        report = Report.load(tmp_path / "report.json")
        assert result.exit_code == (0 if report.passed else 1), result.output
        return report

    return {"call": run_call, "accumulator": run_accumulator, "command": run_command}[request.param]


@pytest.mark.parametrize("gate", [GATE, None])
@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (WORSE[:1400], "1,400 rows here and 2,000 in the baseline"),
        (WORSE.assign(label=WORSE["prediction"]), "different true labels"),
        (BETTER.assign(id=IDS + 5), "different ids"),
    ],
)
def test_gate_fails_on_different_test_set(evaluate_candidate, frame, gate, expected):
    report = evaluate_candidate(frame, require=gate)
    assert not report.passed
    assert expected in report.gates["reason"].item()
    assert report._results.verdict.summary.startswith("The test sets differ. Do not ship")
    assert evaluate_candidate(frame, require=gate, require_same_test_set=False).passed


@pytest.mark.parametrize(("frame", "verdict"), [(WORSE, "worse"), (BETTER, "better")])
def test_implied_gate_follows_verdict(evaluate_candidate, frame, verdict):
    report = evaluate_candidate(frame[::-1])
    assert (report.verdict, report.passed) == (verdict, verdict == "better")
    assert report.gates["passed"].tolist() == [report.passed]
    assert report._results.verdict.summary == f"{verdict.capitalize()} than the baseline"


def test_explicit_gate_replaces_implied_gate(evaluate_candidate):
    assert evaluate_candidate(WORSE, require="accuracy >= 0.5").passed
    assert evaluate_candidate(WORSE[:1400], require="accuracy >= 0.5").passed


def test_slice_gate_fails_on_different_test_set():
    baseline = evaluate_frame(BASELINE, slices=BASELINE[["site"]])
    frame = BETTER[:1400]
    options = {"slices": frame[["site"]], "require": "accuracy[site] >= baseline"}
    assert not evaluate_frame(frame, baseline=baseline, **options).passed
    assert evaluate_frame(frame, baseline=baseline, require_same_test_set=False, **options).passed


def test_reason_counts_changed_rows():
    relabeled = BETTER.assign(label=Y ^ (IDS < 7))
    for frame in (relabeled, BETTER.assign(id=IDS + 7)):
        report = evaluate_frame(frame, baseline=evaluate_frame(BASELINE))
        assert "(7 rows changed)" in report.gates["reason"].item()


def test_implied_gate_fails_when_primary_metric_cannot_be_compared():
    baseline = evaluate_frame(BASELINE)
    report = evaluate_frame(BETTER, scores=Y * 0.8, primary_metric="roc_auc", baseline=baseline)
    assert not report.passed
    assert "cannot be compared" in report.gates["reason"].item()


def test_logged_tag_and_metric_follow_implied_gate(client):
    run = client.create_run("0")
    baseline = evaluate_frame(BASELINE)
    log_evaluation(run, Y, WORSE["prediction"], baseline=baseline, client=client)
    data = client.get_run(run.info.run_id).data
    assert (data.tags["eval.gates"], data.metrics["eval/gates_passed"]) == ("failed", 0)


def test_assert_passed():
    baseline = evaluate_frame(BASELINE)
    evaluate_frame(BETTER, baseline=baseline).assert_passed()
    with pytest.raises(AssertionError, match=r'value 0\.63, limit 0\.665\. The verdict is "worse"'):
        evaluate_frame(WORSE, baseline=baseline).assert_passed()
    gates = ["accuracy >= 0.5", "accuracy >= 0.95", "roc_auc >= 0.5"]
    with pytest.raises(AssertionError) as error:
        evaluate_frame(BETTER, require=gates).assert_passed()
    summary, first, second = str(error.value).splitlines()
    assert summary == "2 of 3 gates failed:"
    assert first.startswith("- accuracy >= 0.95: value 0.9, limit 0.95.")
    assert second.startswith("- roc_auc >= 0.5: value undefined")
    with pytest.raises(InputError, match="Nothing was checked"):
        baseline.assert_passed()


def test_require_same_test_set_must_be_boolean():
    with pytest.raises(InputError, match="require_same_test_set must be True or False; got 'no'"):
        evaluate_frame(BETTER, require_same_test_set="no")


def draw_binary_scores(seed, prevalence, separation, row_count=100_000):
    rng = np.random.default_rng(seed)
    y = rng.random(row_count) < prevalence
    log_odds = separation * (rng.normal(y * separation) - separation / 2)
    return {"y": y, "scores": 1 / (1 + np.exp(-log_odds) * (1 - prevalence) / prevalence)}


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_ranking_collapse_is_worse_despite_prevalence_shift(threshold):
    baseline = evaluate(**draw_binary_scores(0, 0.152, 1.5), threshold=threshold)
    options = draw_binary_scores(1, 0.16, 0.33) | {"baseline": baseline, "threshold": threshold}
    report = evaluate(**options, require_same_test_set=False)
    assert (report.verdict, report.passed) == ("worse", False)
    assert report._results.verdict.summary == "The test sets differ. Worse than the baseline"
    assert "poor_threshold" not in get_finding_codes(report)
    assert evaluate(**options, primary_metric="roc_auc").verdict == "worse"
    assert evaluate(**options, primary_metric="accuracy").verdict == "unclear"


def test_prevalence_shift_alone_changes_no_verdict():
    def predict(seed, prevalence):
        rng = np.random.default_rng(seed)
        y = rng.random(20_000) < prevalence
        scores = 1 / (1 + np.exp(2 - rng.normal(1.5 * y)))
        return {"y": y, "scores": scores, "threshold": 0.5}

    report = evaluate(**predict(0, 0.3), baseline=evaluate(**predict(1, 0.1)))
    assert report.comparison.loc["accuracy", "verdict"] == "worse"
    assert report.verdict == "unclear"


def corrupt_rows(frame, corruption, rng):
    """Return `frame` with between one row and a third of the rows corrupted, in random order."""
    frame = frame.sample(frac=1, random_state=rng).reset_index(drop=True)
    corrupted_count = rng.choice([1, 2, len(frame) // 3])
    rows = frame.index[:corrupted_count]
    if corruption == "dropped":
        return frame.drop(rows)
    if corruption == "duplicated":
        return pd.concat([frame, frame.loc[rows]], ignore_index=True)
    if corruption == "overwritten":
        return pd.concat([frame.drop(rows), frame[-corrupted_count:]], ignore_index=True)
    if corruption == "relabeled":
        frame.loc[rows, "label"] = 1 - frame.loc[rows, "label"]
    if corruption == "labels swapped":
        rows = [frame["label"].idxmin(), frame["label"].idxmax()]
        frame.loc[rows, "label"] = [1, 0]
    if corruption == "ids changed":
        frame.loc[rows, "id"] = frame.loc[rows, "id"] + frame["id"].max()
    if corruption == "reweighted":
        frame.loc[rows, "weight"] *= 2
    return frame


def evaluate_randomly(frame, has_ids, rng, **options):
    """Evaluate a perfect model at once, or as merged streams."""

    def get_arguments(rows):
        return {
            "y": rows["label"],
            "scores": 0.1 + 0.8 * rows["label"],
            "sample_weight": rows["weight"],
            "ids": rows["id"] if has_ids else None,
        }

    if rng.random() < 0.5:
        return evaluate(**get_arguments(frame), **options)
    accumulator, other = (Accumulator(labels=[0, 1], **options) for _ in range(2))
    split_index = rng.integers(1, len(frame))
    accumulator.update(**get_arguments(frame[:split_index]))
    other.update(**get_arguments(frame[split_index:]))
    accumulator.merge(other)
    return accumulator.report()


@pytest.mark.parametrize("seed", range(12))
def test_no_gate_passes_on_corrupted_test_set(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    if seed % 2:
        monkeypatch.setattr(limits, "MAX_EXACT_SCORES", 10)  # Streams then keep no rows.
    row_count = rng.integers(30, 300)
    ids = 1 + rng.permutation(10 * row_count)[:row_count]
    original = pd.DataFrame(
        {
            "id": [ids, ids.astype(str), [f"user-{number}" for number in ids]][seed % 3],
            "label": rng.integers(2, size=row_count),
            "weight": rng.uniform(0.5, 2, row_count) if rng.random() < 0.5 else 1.0,
        }
    )
    baseline_has_ids = seed % 4 != 3
    baseline = evaluate_randomly(original, baseline_has_ids, rng)
    if rng.random() < 0.5:
        baseline.save(tmp_path / "report.json")
        baseline = tmp_path / "report.json"
    corruptions = [
        "dropped",
        "duplicated",
        "overwritten",
        "relabeled",
        "labels swapped",
        "ids changed",
    ]
    for corruption in ["reordered", "reweighted", *corruptions]:
        frame, has_ids = corrupt_rows(original, corruption, rng), rng.random() < 0.8
        gate = rng.choice([None, GATE, "low(recall) >= baseline - 0.9"])
        report = evaluate_randomly(frame, has_ids, rng, baseline=baseline, require=gate)
        totals, original_totals = (
            side.groupby("label")["weight"].agg(["size", "sum"]) for side in (frame, original)
        )
        expected = np.allclose(totals, original_totals)
        if has_ids and baseline_has_ids:
            expected = corruption == "reordered"
        assert report.passed == expected, (corruption, report.gates["reason"].item())
        assert ("test sets differ" in report.gates["reason"].item()) != expected


def save_as_version_2(report, path):
    report.save(path)
    stored = json.loads(path.read_bytes())
    stored["format_version"] = 2
    del stored["results"]["test_set"]
    stored["results"]["gates"] = []
    path.write_text(json.dumps(stored))
    return path


def test_version_2_baseline_is_compared_by_class_counts(tmp_path):
    baseline = save_as_version_2(evaluate_frame(BASELINE), tmp_path / "report.json")
    assert evaluate_frame(BETTER[::-1], baseline=baseline, require=GATE).passed
    for frame in (BETTER[:1400], BETTER.assign(label=Y ^ (IDS == 0))):
        assert not evaluate_frame(frame, baseline=baseline, require=GATE).passed


@pytest.mark.parametrize(("frame", "expected"), [(WORSE, False), (BETTER, True)])
def test_version_2_report_gets_implied_gate(frame, expected, tmp_path):
    report = evaluate_frame(frame, baseline=evaluate_frame(BASELINE))
    assert Report.load(save_as_version_2(report, tmp_path / "report.json")).passed == expected


@pytest.mark.parametrize("is_required", [None, False])
def test_plugin_takes_require_same_test_set(client, is_required):
    config = {"ids": "id", "baseline": evaluate_frame(BASELINE), "require": GATE}
    with mlflow.start_run() as run:
        mlflow.models.evaluate(
            data=WORSE[:1400],
            targets="label",
            predictions="prediction",
            model_type="classifier",
            evaluators="evalreport",
            evaluator_config=config | {"require_same_test_set": is_required},
        )
    expected = "passed" if is_required is False else "failed"
    assert client.get_run(run.info.run_id).data.tags["eval.gates"] == expected


@pytest.mark.parametrize("is_required", [True, False])
def test_hooks_take_require_same_test_set(is_required):
    options = {"baseline": evaluate_frame(BASELINE), "require_same_test_set": is_required}
    arguments = {"y": Y[:1400], "y_pred": WORSE["prediction"].to_numpy()[:1400]}
    outputs = ModelOutputs.from_batches([arguments | {ROW_INDEX: IDS[:1400]}], False)
    report = Evaluator("eval", options, None).evaluate("eval", outputs, Coverage(1400), None)
    assert report.passed != is_required
