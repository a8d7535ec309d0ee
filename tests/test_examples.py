"""The examples, and the code in the README, run as written."""

import re
import runpy
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, import_or_skip, skip_unless

PRINTED = {
    "quickstart": "artifacts/eval/report.html",
    "worked_examples": "'f1_macro': 0.4651, 'f1_weighted': 0.4641, 'ovr_accuracy_macro': 0.6533",
    "rare_class_and_slices": "Where channel = phone",
    "gate_on_baseline": "Better than the baseline, and both gates pass",
    "churn_review": "data set test split",
    "fraud_costs": "for predicting all negative",
    "diagnosis_by_patient": "in 240 groups",
    "sweep": "“depth 12” has the best accuracy",
    "validation_loop": "epoch 2",
    "regression": "Better than the baseline",
    "named_entities": "Entity F1",
    "segmentation": "Where hazy = True",
    "tumor_volumes": "Mixed results against the baseline",
}


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch, client):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", PRINTED)
def test_example(name, capsys):
    try:
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    except SystemExit as stop:
        assert stop.code == 0
    assert PRINTED[name] in capsys.readouterr().out


@pytest.mark.slow
def test_the_spark_example():
    import_or_skip("pyspark")
    skip_unless(shutil.which("java"), "Java is not on PATH")
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / "on_spark.py"], capture_output=True, text=True
    )
    assert done.returncode == 0 and "Binary classification" in done.stdout, done.stderr


def test_the_code_in_the_readme(client):
    from sklearn.datasets import load_iris
    from sklearn.naive_bayes import GaussianNB

    features, y = load_iris(return_X_y=True, as_frame=True)
    names = {"model": GaussianNB().fit(features, y), "X_test": features, "y_test": y}
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    assert len(blocks) >= 2
    for block in blocks:
        exec(block, names)
    assert "eval/accuracy" in client.get_run(names["run"].info.run_id).data.metrics
