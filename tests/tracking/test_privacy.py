"""Plants markers in the input and searches everything logged, against "What can appear"."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalreport import Accumulator, compare, log_evaluation
from tests.support import get_finding_codes

MARKER = re.compile(r"marker-?([a-z]+)-?(\d+)", re.I)
PERSON_COUNT, ROW_COUNT = 80, 1600
GATES = ["accuracy[email] >= 0.9", "precision[phone] >= 0.9", "accuracy[email=nobody] >= 0"]


@pytest.fixture(scope="module")
def data():
    """Rows with identifier columns. The candidate is wrong in one region and for one person."""
    rng = np.random.default_rng(0)
    row = np.arange(ROW_COUNT)
    person, y = row % PERSON_COUNT, rng.integers(2, size=ROW_COUNT)

    def create_markers(kind, indices):
        return np.array([f"marker-{kind}-{index}" for index in indices], dtype=object)

    slices = pd.DataFrame(
        {
            "email": create_markers("email", person),
            "phone": create_markers("phone", row // 4),
            "shop": np.where(row < 3, "marker-shop-0", create_markers("public", row % 13)),
            "region": rng.choice(["north", "south", "east"], ROW_COUNT),
        }
    )
    is_wrong = (person == 7) | (row < 3) | ((slices["region"] == "east") & (row % 7 < 3))
    confidence = rng.uniform(0.55, 0.99, ROW_COUNT)
    return {
        "y": y,
        "scores": np.where(y ^ is_wrong.to_numpy(), confidence, 1 - confidence),
        "baseline_scores": np.where(y ^ (row % 31 == 0), confidence, 1 - confidence),
        "columns": {
            "slices": slices,
            "ids": create_markers("id", row),
            "groups": create_markers("group", person),
        },
        "examples": create_markers("text", row),
    }


def create_run(client, store, index):
    """Return the id of a run whose parameters hold markers."""
    run_id = client.create_run(store[1], run_name=f"trial {index}").info.run_id
    parameters = {
        "cmd": f"train.py --password markercmd{index}",
        "api_keys": f"markerkey{index}",
        "db_pw": f"markerpw{index}",
        "uri": f"postgresql://user:markeruri{index}/x@db.example/name",
        "key_dim": 7331 + index,
        "pad_token": ["[PAD]", "[UNK]"][index],
    }
    for name, value in parameters.items():
        client.log_param(run_id, name, value)
    return run_id


def read_logged_texts(client, run_id, output_directory):
    """Return the content of each artifact by file name, and the tags and the metric keys."""
    run_data = client.get_run(run_id).data
    texts = {"tags": repr(run_data.tags), "metrics": repr(run_data.metrics)}
    for path in Path(client.download_artifacts(run_id, "", str(output_directory))).rglob("*.*"):
        content = path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        # Without null bytes, NumPy's UTF-32 strings are found too.
        texts[path.name] = content.replace(b"\0", b"").decode("latin-1")
    return texts


def find_markers(texts):
    """Return the indices of the markers found, by (file name, marker kind)."""
    found = {}
    for name, text in texts.items():
        for kind, index in MARKER.findall(text):
            found.setdefault((name, kind), set()).add(int(index))
    return found


def list_kinds(found):
    """Return the keys of `found`, without the slice values that may be named."""
    return {key for key in found if key[1] != "public"}


@pytest.mark.slow
@pytest.mark.parametrize("logs_rows", [False, True])
def test_only_documented_content_is_logged(client, store, data, tmp_path, logs_rows):
    baseline_id, run_id = (create_run(client, store, index) for index in range(2))
    options = {**data["columns"], "folds": None if logs_rows else data["columns"]["groups"]}
    log_evaluation(
        baseline_id, data["y"], scores=data["baseline_scores"], log_predictions=True, **options
    )
    report = log_evaluation(
        run_id,
        data["y"],
        scores=data["scores"],
        baseline=baseline_id,
        require=[*GATES, "accuracy[email] >= baseline"],
        log_predictions=logs_rows,
        examples=data["examples"] if logs_rows else None,
        **options,
    )
    assert len(report.weak_spots) and "weak_slice" in get_finding_codes(report)
    assert logs_rows or len(report.folds) == PERSON_COUNT
    assert not report.gates["passed"].any()
    texts = read_logged_texts(client, run_id, tmp_path)
    assert "withheld value" in texts["report.html"] and "region = east" in texts["summary.md"]
    found = find_markers(texts)
    expected = {("report.html", "id"), ("report.json", "id")}
    if logs_rows:
        expected |= {("report.html", "text"), ("report.json", "text"), ("predictions.npz", "id")}
    assert list_kinds(found) == expected
    example_rows = found.get(("report.json", "text"), set())
    mistake_rows = found["report.json", "id"] - example_rows
    assert len(mistake_rows) <= 10 and len(example_rows) <= 200
    assert found["report.html", "id"] <= found["report.json", "id"]
    assert len(found["report.html", "public"]) == 13


def test_a_stream_logs_only_the_ids_of_its_mistakes(client, run, data, tmp_path):
    accumulator = Accumulator(labels=[0, 1], require=GATES)
    for rows in (slice(0, 700), slice(700, None)):
        columns = {option: column[rows] for option, column in data["columns"].items()}
        accumulator.update(data["y"][rows], scores=data["scores"][rows], **columns)
    accumulator.report().log(run)
    found = find_markers(read_logged_texts(client, run.info.run_id, tmp_path))
    assert list_kinds(found) == {("report.html", "id"), ("report.json", "id")}
    assert len(found["report.json", "id"]) == 10


@pytest.mark.parametrize("group_by", [None, "params.cmd"])
def test_a_leaderboard_logs_no_id_and_no_credential(client, store, run, data, tmp_path, group_by):
    run_ids = [create_run(client, store, index) for index in range(2)]
    for run_id, scores in zip(run_ids, (data["scores"], data["baseline_scores"]), strict=True):
        log_evaluation(run_id, data["y"], scores=scores, log_predictions=True, **data["columns"])
    compare(run_ids, group_by=group_by).log(run)
    texts = read_logged_texts(client, run.info.run_id, tmp_path)
    assert list_kinds(find_markers(texts)) == set()
    shown = ["key_dim", "7332", "pad_token", "[UNK]", "db_pw", "*** (2)"]
    assert [word for word in shown if word not in "".join(texts.values())] == []
