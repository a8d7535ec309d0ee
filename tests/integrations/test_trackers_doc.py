"""The code blocks of docs/trackers.md."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import evalreport
from evalreport import Report
from tests.support import ROOT, import_or_skip, skip_unless

DOCUMENT = (ROOT / "docs" / "trackers.md").read_text("utf-8")
LIGHTNING, TRANSFORMERS, KERAS, BOOSTING, CLEARML = re.findall(
    r"```python\n(.*?)```", DOCUMENT, re.S
)


def test_lightning_example():
    lightning = import_or_skip("lightning")
    from tests.integrations.lightning_models import Classifier, create_loader

    loaders = {"train_loader": create_loader(64), "validation_loader": create_loader()}
    exec(
        LIGHTNING, {"Trainer": lightning.Trainer, "logger": False, "model": Classifier(), **loaders}
    )
    assert Report.load("eval/step-4").metrics["accuracy"] > 0.5


def test_transformers_example():
    import_or_skip("transformers")
    from tests.integrations.transformers_models import create_trainer

    exec(TRANSFORMERS, {"trainer": create_trainer(num_train_epochs=1)})
    assert Report.load("out/eval/step-8").per_class["support"].sum() == 61


def test_keras_and_boosting_examples(run, client):
    keras, lightgbm = map(import_or_skip, ["keras", "lightgbm"])
    x = np.random.default_rng(0).normal(size=(200, 3))
    y = (x + 0.5 * np.roll(x, 1, axis=0)).argmax(axis=1)
    model = keras.Sequential([keras.layers.Dense(3, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    namespace = {"X_train": x, "X_val": x, "y_train": y, "y_val": y, "run": run, "model": model}
    namespace |= {x.__name__: x for x in (keras, lightgbm, evalreport.log_evaluation)}
    for block in (KERAS, BOOSTING):
        exec(block, dict(namespace))
    history = client.get_metric_history(run.info.run_id, "eval/accuracy")
    assert sorted(metric.step for metric in history) == [0, 1, 2]


def test_clearml_example():
    skip_unless(importlib.util.find_spec("clearml"), "clearml is not installed")
    # ClearML patches other libraries, so it runs in a subprocess.
    script = f"""
import clearml, evalreport, shutil, tempfile
from evalreport import log_evaluation
clearml.Task.set_offline(True)
task = clearml.Task.init("p", "t", auto_connect_frameworks=False, auto_resource_monitoring=False)
y_val, scores = [0, 1, 1], [0.2, 0.7, 0.4]
{CLEARML}
directory = task.get_offline_mode_folder()
task.close()
print(directory)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    directory = Path(output.splitlines()[-1])
    assert "eval/accuracy" in (directory / "metrics.jsonl").read_text("utf-8")
    assert any(b"<h1>" in path.read_bytes() for path in directory.rglob("*.html") if path.is_file())
