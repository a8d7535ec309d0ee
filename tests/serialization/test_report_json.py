import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from evalreport import InputError, Report, evaluate
from tests import data_generators
from tests.support import render_report

FIXTURES = Path(__file__).parent / "fixtures"


def build_reports():
    """Return a report of each task, with every section filled."""
    rng = np.random.default_rng(0)
    y, _, scores = data_generators.generate_predictions(60, 2, 0.7)
    truth, predicted = data_generators.generate_masks(6, 3, rng, side=4)
    sets, set_scores = data_generators.generate_label_sets(20, 3, rng, 0.7)
    calls = {
        "binary": {
            "y": y == 1,
            "scores": scores[:, 1],
            "sample_weight": 1 + rng.random(60),
            "ids": [f"row {k}" for k in range(60)],
            "slices": {"x": rng.random(60), "on": y == 0},
        },
        "masks": {"y": truth, "y_pred": predicted, "task": "segmentation", "ids": range(6)},
        "sets": {"y": sets, "scores": set_scores, "task": "multilabel", "labels": ["a", "b", "猫"]},
    }
    return {
        name: evaluate(**call, baseline=evaluate(**call), require="f1_macro > 0.5", title=name)
        for name, call in calls.items()
    }


@pytest.mark.parametrize("name", ["binary", "masks", "sets"])
def test_a_saved_report_is_strict_json_and_renders_the_same(name, tmp_path):
    report = build_reports()[name]
    report.save(tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_bytes(), parse_constant=pytest.fail)[
        "metrics"
    ] == dict(report.metrics)
    loaded = Report.load(tmp_path / "r.json")
    assert all(
        render_report(loaded, suffix) == render_report(report, suffix)
        for suffix in (".html", ".json", ".md")
    )
    for frame in ("per_class", "confusion_matrix", "slices", "comparison", "gates"):
        assert getattr(loaded, frame).equals(getattr(report, frame))


def assert_contains_stored_values(stored, current):
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_contains_stored_values(value, current[key])
    elif isinstance(stored, list):
        for stored_item, current_item in zip(stored, current, strict=True):
            assert_contains_stored_values(stored_item, current_item)
    else:
        assert current == stored


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.iterdir()))
def test_released_formats_load_without_loss(name):
    """These files were logged by a released version. Never rewrite them."""
    report = Report.load(FIXTURES / name / "report.json")
    stored = json.loads((FIXTURES / name / "report.json").read_bytes())
    assert dict(report.metrics) == stored[
        "metrics"
    ] and "Comparison with the baseline" in render_report(report)
    assert_contains_stored_values(
        stored["results"], json.loads(render_report(report, ".json"))["results"]
    )
    with np.load(FIXTURES / name / "predictions.npz") as rows:
        if name.endswith("binary"):
            ids = json.loads(rows["text_ids"].tobytes())
            reevaluated = evaluate(
                rows["y"] == 1,
                scores=rows["score"],
                sample_weight=rows["weights"],
                ids=ids,
                baseline=report,
            )
            assert reevaluated.comparison.loc["roc_auc", ["difference", "paired"]].tolist() == [
                pytest.approx(0),
                True,
            ]
        elif name.endswith(("masks", "sets")):
            assert report._record.outcomes.table.sum() == rows["data"].sum()
        else:
            assert len(report._record) == stored["results"]["units"]


def dump_with_value(document, *path, value):
    parent = document
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return json.dumps(document)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda document: json.dumps(document)[:500], "damaged"),
        (lambda document: "[]", "damaged"),
        (
            lambda document: dump_with_value(document, "format_version", value=99),
            "Upgrade evalreport",
        ),
        (lambda document: dump_with_value(document, "metrics", "accuracy", value=0.99), "damaged"),
        (lambda document: dump_with_value(document, "results", "units", value="many"), "damaged"),
        (
            lambda document: dump_with_value(
                document, "results", "measures", "per_class", "tp", value=[1]
            ),
            "damaged",
        ),
        (
            lambda document: dump_with_value(document, "results", "confusion", "truth", 0, value=7),
            "damaged",
        ),
    ],
)
def test_corrupt_file_raises(corrupt, message, tmp_path):
    (tmp_path / "r.json").write_text(
        corrupt(json.loads((FIXTURES / "v1-binary" / "report.json").read_bytes()))
    )
    with pytest.raises(InputError, match=message):
        Report.load(tmp_path / "r.json")


def test_loading_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "predictions.npz", y=np.array([Payload()]))
    document = json.loads((FIXTURES / "v1-binary" / "report.json").read_bytes())
    digest = hashlib.sha256((tmp_path / "predictions.npz").read_bytes()).hexdigest()
    (tmp_path / "report.json").write_text(
        dump_with_value(document, "predictions_sha256", value=digest)
    )
    with pytest.raises(InputError, match="damaged"):
        Report.load(tmp_path / "report.json")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_report_with_unknown_or_missing_metrics_loads(version, tmp_path):
    """Simulate a release with other keys for `kappa` and `specificity`."""
    text = (FIXTURES / "v1-binary" / "report.json").read_text("utf-8")
    if version == 2:
        text = render_report(Report.load(FIXTURES / "v1-binary"), ".json")
    for old_key, new_key in [("kappa", "agreement"), ("specificity", "selectivity")]:
        text = text.replace(f'"{old_key}', f'"{new_key}')
    (tmp_path / "r.json").write_text(text, "utf-8")
    report, original = Report.load(tmp_path / "r.json"), Report.load(FIXTURES / "v1-binary")
    assert report.metrics["agreement"] == original.metrics["kappa"]
    assert report.intervals["selectivity_by_class/True"] == original.intervals["specificity"]
    assert ("Cohen&#39;s kappa" if version == 2 else "agreement") in render_report(report)
    candidate = evaluate(
        [True, False] * 9, [True] * 18, baseline=report, require="kappa > baseline"
    )
    assert "accuracy" in candidate.comparison.index
    assert "no such metric" in candidate.gates["reason"][0]


@pytest.mark.parametrize("version", [1, 2])
def test_stored_finding_takes_severity_of_its_code(version):
    findings = Report.load(FIXTURES / f"v{version}-sets" / "report.json").findings
    assert [(finding.code, finding.severity) for finding in findings] == [("small_class", "info")]
