"""The adapters on real offline trackers."""

import html
import subprocess
import sys
from pathlib import Path

import pytest

from evalreport import Report, UploadError, compare, evaluate, log_evaluation
from tests.data_generators import generate_predictions
from tests.support import import_or_skip
from tests.tracking.tracker_readers import (
    WANDB_SETTINGS,
    read_events,
    read_wandb_axes,
    read_wandb_history,
)

pytestmark = pytest.mark.latest
EPOCHS = [generate_predictions(200, 3, accuracy, seed=1) for accuracy in (0.6, 0.7, 0.8)]
ACCURACIES = [evaluate(*epoch).metrics["accuracy"] for epoch in EPOCHS]


def test_wandb_keeps_the_steps_of_reports_and_user_metrics():
    wandb = import_or_skip("wandb")
    with wandb.init(project="p", settings=WANDB_SETTINGS) as run:
        for epoch, data in enumerate(EPOCHS):
            if epoch < 2:
                run.log({"loss": epoch}, step=100 + epoch)
            log_evaluation(run, *data, step=epoch, require="accuracy > 0")
            log_evaluation(run, *data, step=epoch, name="test")
        compare([evaluate(*data) for data in EPOCHS]).log(run)
        assert run.summary["eval.gates"] == "passed"
        files = Path(run.dir)
    rows = read_wandb_history(files)
    for name in ("eval", "test"):
        points = [
            (row[f"{name}/step"], row[f"{name}/accuracy"])
            for row in rows
            if f"{name}/accuracy" in row
        ]
        assert points == list(enumerate(ACCURACIES))
    assert [(row["_step"], row["loss"]) for row in rows if "loss" in row] == [(100, 0), (101, 1)]
    assert Report.load(files / "eval/step-2").metrics["accuracy"] == ACCURACIES[2]
    assert (files / rows[0]["eval/report.path"]).read_bytes() == (
        files / "eval/step-0/report.html"
    ).read_bytes()
    assert rows[0]["eval/roc._type"] == rows[0]["eval/confusion_matrix._type"] == "image-file"
    assert "leaderboard/report.path" in rows[-1]
    axes = read_wandb_axes(files)
    assert axes["eval/accuracy"] == "eval/step" and not any("*" in key for key in axes)
    with pytest.raises(UploadError, match="The whole report is in"):
        log_evaluation(run, *EPOCHS[0])


def test_trackio_stores_metrics_media_and_files(tmp_path):
    trackio = import_or_skip("trackio")
    from trackio.sqlite_storage import SQLiteStorage

    run = trackio.init("p", name="trial", embed=False, auto_log_gpu=False)
    for epoch, data in zip([0, 5, None], EPOCHS, strict=True):
        log_evaluation(run, *data, step=epoch)
    directory = trackio.use_artifact(f"eval-{run.id}:step-5").download(tmp_path)
    trackio.finish()
    rows = SQLiteStorage.get_logs("p", "trial")
    assert [(row["step"], row["eval/accuracy"]) for row in rows] == list(
        zip([0, 5, 6], ACCURACIES, strict=True)
    )
    assert Report.load(directory).metrics["accuracy"] == ACCURACIES[1]
    page = trackio.utils.MEDIA_DIR / rows[1]["eval/report"]["file_path"]
    assert page.read_bytes() == Path(directory, "report.html").read_bytes()
    assert {"eval/roc", "eval/confusion_matrix"} <= rows[0].keys()


def test_trackio_report_without_a_step_follows_the_user_metrics():
    trackio = import_or_skip("trackio")
    from trackio.sqlite_storage import SQLiteStorage

    run = trackio.init("p", name="counter", embed=False, auto_log_gpu=False)
    for data in EPOCHS[:2]:
        for _ in range(10):
            run.log({"loss": 1})
        log_evaluation(run, *data)
    trackio.finish()
    rows = SQLiteStorage.get_logs("p", "counter")
    assert [row["step"] for row in rows if "eval/accuracy" in row] == [10, 20]
    assert [row["step"] for row in rows if "loss" in row] == list(range(20))


@pytest.mark.parametrize("package", ["torch.utils.tensorboard", "tensorboardX"])
def test_tensorboard_stores_metrics_figures_and_summary(package, tmp_path):
    import_or_skip("tensorboard")
    from tensorboard.plugin_util import markdown_to_safe_html

    with import_or_skip(package).SummaryWriter(str(tmp_path)) as writer:
        for epoch, data in zip([0, 5, None], EPOCHS, strict=True):
            log_evaluation(writer, *data, step=epoch, title="<b>a|b_c_</b>")
    events = read_events(tmp_path)
    scalars = events.Scalars("eval/accuracy")
    assert [event.step for event in scalars] == [0, 5, 6]
    assert [event.value for event in scalars] == pytest.approx(ACCURACIES)
    assert set(events.Tags()["images"]) == {"eval/roc", "eval/confusion_matrix"}
    summary = markdown_to_safe_html(
        events.Tensors("eval/summary/text_summary")[0].tensor_proto.string_val[0]
    )
    assert ("<table>" in summary, "<b>" in summary, "<em>" in summary) == (True, False, False)
    assert str(tmp_path / "eval/step-0/report.html") in html.unescape(summary)
    assert Report.load(tmp_path / "eval").metrics["accuracy"] == ACCURACIES[2]


def test_tensorboard_adapter_does_not_import_mlflow(tmp_path):
    import_or_skip("tensorboardX")
    script = (
        "import sys, evalreport, tensorboardX; "
        "evalreport.log_evaluation(tensorboardX.SummaryWriter('.'), [0, 1], [0, 1]); "
        "print(sorted({'mlflow', 'wandb', 'trackio'} & sys.modules.keys()))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"
    )
