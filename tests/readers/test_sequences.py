"""The command on files whose cells hold the tags of a sentence."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.tasks.token_classification.tagged_sentences import (
    TAGS,
    corrupt_tags,
    evaluate_tags,
    make_sentences,
    pad_tags,
)

Y = make_sentences(60)
Y_PRED = corrupt_tags(Y)
FRAME = pd.DataFrame({"label": Y, "prediction": Y_PRED, "site": [1, 2] * 30, "tokens": Y})
TASK = ("--task", "token_classification")


def write_csv(format_tags):
    columns = {name: FRAME[name].map(format_tags) for name in ("label", "prediction")}
    return lambda path: FRAME.assign(**columns).to_csv(path, index=False)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("tags.parquet", FRAME.to_parquet),
        ("tags.jsonl", lambda path: FRAME.to_json(path, orient="records", lines=True)),
        ("tags.csv", write_csv(" ".join)),
        ("tags.csv", write_csv(repr)),
        ("tags.csv", write_csv(json.dumps)),
    ],
)
def test_file_matches_the_call(name, write, command, tmp_path):
    write(tmp_path / name)
    report = command(name, *TASK, "--slice", "site", "--example", "tokens").report
    expected = evaluate_tags(Y, Y_PRED, slices=FRAME[["site"]])
    assert report.metrics == pytest.approx(expected.metrics)
    assert report.slices["entity_f1"].tolist() == expected.slices["entity_f1"].tolist()
    assert '<mark class="wrong">' in report.html()


def test_integer_tags_take_class_names(command):
    columns = {"label": pad_tags(Y).tolist(), "prediction": pad_tags(Y_PRED, 0).tolist()}
    pd.DataFrame(columns).to_parquet("tags.parquet")
    report = command("tags.parquet", *TASK, "--class-names", ",".join(TAGS)).report
    assert report.metrics == pytest.approx(evaluate_tags(Y, Y_PRED).metrics)


def test_error_without_the_task_names_it(command):
    FRAME.to_parquet("tags.parquet")
    assert "--task token_classification" in command("tags.parquet", status=2).output


def test_logged_predictions_are_read(command, client, run):
    expected = evaluate_tags(Y, Y_PRED)
    expected.log(run, client=client, log_predictions=True)
    directory = Path(client.download_artifacts(run.info.run_id, ""))
    report = command(next(directory.rglob("predictions.npz"))).report
    assert report.metrics == pytest.approx(expected.metrics)
