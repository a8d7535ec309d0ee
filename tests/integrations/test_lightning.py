"""The callback on real Lightning trainers."""

import logging
import os
import random
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from evalreport import Destination, InputError, Report, evaluate
from evalreport.integrations import uploader
from tests.support import assert_same_metrics, get_finding_codes, import_or_skip
from tests.tracking.tracker_readers import WANDB_SETTINGS, read_events, read_wandb_history

lightning, torch = pytest.importorskip("lightning.pytorch"), pytest.importorskip("torch")
models = pytest.importorskip("tests.integrations.lightning_models")
ReportCallback, Classifier = models.ReportCallback, models.Classifier
create_loader, create_trainer = models.create_loader, models.create_trainer
fit_model, callbacks, loggers = models.fit_model, lightning.callbacks, lightning.loggers
X, Y = (tensor.numpy() for tensor in create_loader().dataset.tensors)
IS_CORRECT = X.argmax(axis=1) == Y
WEIGHTS = np.arange(397) % 5 + 1


def create_checkpoint(monitor="eval/f1_macro", directory="checkpoints", **options):
    return callbacks.ModelCheckpoint(directory, monitor=monitor, mode="max", **options)


def count_rows(report):
    return report.per_class["support"].sum()


def test_current_report_is_of_the_best_checkpoint(client):
    artifact_location = Path("artifacts").absolute().as_uri()
    logger = loggers.MLFlowLogger(
        tracking_uri=client.tracking_uri, artifact_location=artifact_location
    )
    checkpoint = create_checkpoint()
    trainer = fit_model(ReportCallback(), checkpoint, model=Classifier((-1, 1, -1)), logger=logger)
    trainer.test(dataloaders=create_loader(50, 2), ckpt_path="best", verbose=False)
    history = client.get_metric_history(logger.run_id, "eval/f1_macro")
    assert sorted(metric.step for metric in history)[:3] == [2, 4, 6]  # No sanity check.
    report, test_report = Report.load(logger.run_id), Report.load(logger.run_id, name="test")
    assert report.metrics["f1_macro"] == pytest.approx(float(checkpoint.best_model_score))
    assert report.metrics["f1_macro"] == max(metric.value for metric in history)
    assert "model of step 4" in report.html() and "fish" in report.html()
    assert "model of step 4" in test_report.html() and count_rows(test_report) == 50
    assert "best of 3 evaluations by eval/f1_macro, on these same rows" in report.html()
    assert "selection_bias" not in get_finding_codes(test_report)


def test_selection_bias_is_stated_only_for_the_selected_model_and_rows():
    callback, model = ReportCallback(), Classifier((-1, 1, -1))
    trainer = fit_model(callback, create_checkpoint(), model=model)
    for loader, is_expected in ((create_loader(), True), (create_loader(50, 2), False)):
        trainer.validate(dataloaders=loader, ckpt_path="best", verbose=False)
        assert ("selection_bias" in get_finding_codes(callback.reports["eval"])) == is_expected
    fit_model(callback, model=Classifier((-1, 1, -1)))
    assert "selection_bias" not in get_finding_codes(callback.reports["eval"])


@pytest.mark.parametrize("log_hook", ["validation_step", "on_validation_epoch_end"])
def test_training_is_identical_with_and_without_the_callback(log_hook):
    class NoisyClassifier(Classifier):
        """It monitors its own "eval/accuracy", and consumes every global random generator."""

        def training_step(self, batch):
            noise = torch.randn(3) * (random.random() + np.random.rand())  # noqa: NPY002
            return super().training_step((batch[0] + noise, batch[1]))

        def log_own_metric(self, hook):
            if hook == log_hook:
                self.log("eval/accuracy", [0.1, 0.3, 0.2, 0.25, 0.9][self.current_epoch])

        def validation_step(self, batch, batch_idx):
            self.log_own_metric("validation_step")
            return super().validation_step(batch, batch_idx)

        def on_validation_epoch_end(self):
            self.log_own_metric("on_validation_epoch_end")

    def train(directory, *extra_callbacks):
        lightning.seed_everything(0)
        checkpoint = create_checkpoint("eval/accuracy", directory, save_top_k=2)
        stopping = callbacks.EarlyStopping("eval/accuracy", mode="max", patience=2)
        trainer = create_trainer(*extra_callbacks, stopping, checkpoint, max_epochs=5)
        trainer.fit(NoisyClassifier(), create_loader(64, 1, shuffle=True), create_loader())
        weights = {
            path.name: torch.load(path)["state_dict"]["bias"].tolist()
            for path in Path(directory).iterdir()
        }
        return trainer.current_epoch, Path(checkpoint.best_model_path).name, weights

    expected = train("without")
    assert expected[:2] == (4, "epoch=1-step=4.ckpt")
    assert train("with", ReportCallback(require="accuracy > 0.99")) == expected


def test_two_processes_give_the_report_of_one(tmp_path):
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    process = subprocess.run(
        [sys.executable, models.__file__, tmp_path],
        env=os.environ | loopback,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert process.returncode == 0, process.stderr
    actual = Report.load(tmp_path / "eval")
    expected = evaluate(Y, scores=X, score_kind="logit", sample_weight=WEIGHTS)
    assert_same_metrics(actual, expected)
    assert "partial_data" not in get_finding_codes(actual)
    assert actual._results.fingerprint == expected._results.fingerprint
    assert actual._results.mistakes == expected._results.mistakes


class UnavailableTracker:
    """It blocks or raises until `is_available` is set."""

    def __init__(self, blocks):
        self.blocks, self.is_available, self.logged_steps = blocks, threading.Event(), []

    def describe(self, name, step):
        if not self.is_available.wait(60 * self.blocks):
            raise ConnectionError("refused")
        return Destination("1", "run")

    def log(self, upload):
        self.logged_steps.append(upload.step)


@pytest.mark.parametrize("blocks", [False, True])
@pytest.mark.parametrize("recovers", [False, True])
def test_unavailable_tracker_does_not_stop_training(blocks, recovers, caplog, monkeypatch):
    monkeypatch.setattr(uploader, "TIMEOUT_SECONDS", 0.2 if blocks else 30)
    monkeypatch.setattr(uploader, "FINAL_TIMEOUT_SECONDS", 30 if recovers or not blocks else 0.2)
    tracker = UnavailableTracker(blocks)

    class Recovery(lightning.Callback):
        def on_train_end(self, *_):
            if recovers:
                callback._publisher._uploader._thread.join(0 if blocks else 30)
                tracker.is_available.set()

    start_time, callback = time.perf_counter(), ReportCallback(run=tracker)
    with caplog.at_level(logging.WARNING, "evalreport"):
        assert fit_model(Recovery(), callback).current_epoch == 3
    assert time.perf_counter() - start_time < 55
    copies = re.findall(r"The whole report is in (\S+?)\.?(?:\s|$)", caplog.text)
    assert len(copies) >= 3
    assert count_rows(Report.load(copies[0])) == 397
    assert (None in tracker.logged_steps, "stale" in caplog.text) == (recovers, not recovers)
    tracker.is_available.set()


def test_diverged_model_continues_training_and_fails_its_gates(caplog):
    callback = ReportCallback(require="accuracy > 0.5")
    trainer = fit_model(callback, model=Classifier((np.nan, 1, np.nan)))
    assert trainer.current_epoch == 3 and "Skipped the eval report" in caplog.text
    assert trainer.callback_metrics["eval/accuracy"].isnan()
    assert Report.load("eval/step-4").passed
    assert not callback.reports["eval"].passed and not Report.load(Path("eval")).passed


@pytest.mark.parametrize("threshold", [None, 0.7])
def test_masks_are_streamed(threshold):
    logits = torch.randn(9, 2, 8, 8, generator=torch.Generator().manual_seed(0))
    y = (logits + logits.roll(1, 0)).argmax(1)
    callback, model = ReportCallback(task="segmentation", threshold=threshold), Classifier()
    loader = models.DataLoader(models.TensorDataset(logits, y), 4)
    create_trainer(callback).validate(model, loader, verbose=False)
    expected = evaluate(
        y, scores=logits.double().softmax(1), task="segmentation", threshold=threshold
    )
    assert_same_metrics(callback.reports["eval"], expected, 1e-5)


def test_surface_distances_use_spacing_of_each_step():
    class Segmenter(Classifier):
        def validation_step(self, batch, batch_idx):
            return {"y": batch[1], "logits": batch[0], "spacing": batch[2]}

    logits = torch.randn(9, 3, 8, 8, generator=torch.Generator().manual_seed(0))
    y, spacing = (logits + logits.roll(1, 0)).argmax(1), torch.arange(1.0, 19).reshape(9, 2)
    options = {"task": "segmentation", "metrics": ["hausdorff_95"], "background_label": 0}
    callback = ReportCallback(**options)
    loader = models.DataLoader(models.TensorDataset(logits, y, spacing), 4)
    create_trainer(callback).validate(Segmenter(), loader, verbose=False)
    expected = evaluate(y, logits.argmax(1), spacing=spacing, **options)
    assert callback.reports["eval"].per_image.equals(expected.per_image)


@pytest.mark.parametrize("options", [{}, {"num_sanity_val_steps": 0, "check_val_every_n_epoch": 2}])
def test_row_options_with_a_shuffled_loader_raise_before_training(options):
    trainer = create_trainer(ReportCallback(sample_weight=WEIGHTS), **options)
    with pytest.raises(InputError, match=r"sample_weight.*RandomSampler.*shuffle=False"):
        trainer.fit(Classifier(), create_loader(64), create_loader(shuffle=True))
    assert trainer.global_step == 0


def test_shuffled_loader_is_accepted_without_row_options():
    trainer = fit_model(ReportCallback(), loader=create_loader(shuffle=True), max_epochs=1)
    assert trainer.callback_metrics["eval/accuracy"] == pytest.approx(IS_CORRECT.mean())


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (np.r_[32:64, 96:384], {"model": Classifier(skipped_batches=(0, 2, 12))}),
        (np.r_[:96], {"limit_val_batches": 3}),
        (np.r_[:384], {"loader": create_loader(drop_last=True)}),
        (np.r_[:32], {"fast_dev_run": True}),
    ],
)
def test_partial_validation_is_aligned_and_marked(rows, options):
    callback = ReportCallback(sample_weight=WEIGHTS, slices={"is_correct": IS_CORRECT})
    fit_model(callback, max_epochs=1, **options)
    report = callback.reports["eval"]
    expected = np.average(IS_CORRECT[rows], weights=WEIGHTS[rows])
    assert report.metrics["accuracy"] == pytest.approx(expected)
    assert sorted(report.slices["accuracy"]) == [0, 1]
    assert f"{len(rows)} of 397 rows" in report.html()
    assert Path("eval").exists() == ("fast_dev_run" not in options)


def test_validation_without_outputs_does_not_stop_training(caplog):
    callback = ReportCallback()
    assert fit_model(callback, model=Classifier(skipped_batches=range(13))).current_epoch == 3
    assert not callback.reports and "every step returned None" in caplog.text


@pytest.mark.parametrize("is_monitored", [False, True])
@pytest.mark.parametrize("last_batch", [1, 2])
def test_resumed_validation_gives_no_partial_report(last_batch, is_monitored):
    class InterruptedClassifier(Classifier):
        def validation_step(self, batch, batch_idx):
            if batch_idx == last_batch and self.global_step == 1:
                raise MemoryError
            return super().validation_step(batch, batch_idx)

    options = {"max_epochs": 1, "val_check_interval": 1}
    checkpoint = callbacks.OnExceptionCheckpoint(".", "resume")
    with pytest.raises(MemoryError):
        fit_model(checkpoint, model=InterruptedClassifier(), loader=create_loader(96), **options)
    stopping = [callbacks.EarlyStopping("eval/accuracy", mode="max")] * is_monitored
    trainer = create_trainer(ReportCallback(), *stopping, **options)
    trainer.fit(Classifier(), create_loader(64, 1), create_loader(96), ckpt_path="resume.ckpt")
    row_counts = {x.name: count_rows(Report.load(x)) for x in Path("eval").glob("step-*")}
    assert row_counts == {"step-2": 96} | ({"step-1": 96} if is_monitored else {})


def test_gates_are_evaluated_on_the_test_set_if_there_was_no_validation():
    gates = ["accuracy > 0.1", "accuracy >= baseline", "accuracy[half] > 0"]
    options = {"baseline": evaluate(Y, Y), "require": gates, "slices": {"half": WEIGHTS > 2}}
    callback = ReportCallback(**options)
    trainer = create_trainer(callback)
    trainer.test(Classifier(), create_loader(), verbose=False)
    assert callback.reports["test"].gates["passed"].tolist() == [True, False, False]
    trainer.validate(Classifier(), [create_loader(), create_loader(50)], verbose=False)
    trainer.test(Classifier(), create_loader(), verbose=False)
    outcomes = {name: report.gates["passed"].tolist() for name, report in callback.reports.items()}
    assert outcomes == {"eval": [True, False, True], "eval-1": [True], "test": [True]}


def test_autologged_run_receives_the_reports(client):
    import mlflow

    mlflow.pytorch.autolog(log_models=False, checkpoint=False)
    try:
        trainer = fit_model(ReportCallback(), max_epochs=1, logger=True)
    finally:
        mlflow.pytorch.autolog(disable=True)
    run_id = mlflow.last_active_run().info.run_id
    trainer.test(Classifier(), create_loader(50), verbose=False)
    assert count_rows(Report.load(run_id)) == 397
    assert count_rows(Report.load(run_id, name="test")) == 50


@pytest.mark.parametrize("is_active", [False, True])
def test_logged_model_receives_the_metrics(is_active, client):
    import mlflow

    with mlflow.start_run():
        model_id, other_id = (mlflow.create_external_model(name).model_id for name in "ab")
        with mlflow.set_active_model(model_id=model_id if is_active else other_id):
            fit_model(ReportCallback(model_id=None if is_active else model_id), max_epochs=1)
    metrics = {metric.key: metric.value for metric in client.get_logged_model(model_id).metrics}
    assert metrics["eval/accuracy"] == pytest.approx(IS_CORRECT.mean())
    assert not client.get_logged_model(other_id).metrics


def test_tensorboard_has_points_only_at_validated_steps():
    import_or_skip("tensorboard")
    logger = loggers.TensorBoardLogger(".")
    model = Classifier((-1, 1, -1))
    trainer = fit_model(ReportCallback(), create_checkpoint(), model=model, logger=logger)
    assert Report.load(Path(logger.log_dir, "eval")).metrics["accuracy"] == IS_CORRECT.mean()
    trainer.validate(model, create_loader(), ckpt_path="best", verbose=False)
    trainer.test(model, create_loader(), ckpt_path="best", verbose=False)
    events = read_events(logger.log_dir)
    assert [event.step for event in events.Scalars("eval/accuracy")] == [2, 4, 6]
    assert [event.step for event in events.Scalars("test/accuracy")] == [4]
    assert events.Tensors("eval/final_summary/text_summary")[0].step == 4


def test_wandb_summary_is_of_the_best_checkpoint():
    wandb = import_or_skip("wandb")
    with wandb.init(project="p", settings=WANDB_SETTINGS) as run:
        logger, model = loggers.WandbLogger(experiment=run), Classifier((-1, 1, -1))
        fit_model(ReportCallback(), create_checkpoint(), model=model, logger=logger)
        assert run.summary["eval/accuracy"] == IS_CORRECT.mean()
        files_directory = run.dir
    rows = [row for row in read_wandb_history(files_directory) if "eval/accuracy" in row]
    assert [row["trainer/global_step"] for row in rows] == [2, 4, 6]


@pytest.mark.parametrize("key", ["y_pred", "logits"])
def test_regression_outputs_are_predictions(key):
    class Regressor(models.Classifier):
        def validation_step(self, batch, batch_idx):
            return {"y": batch[0][:, 0], key: batch[0][:, :1] + 0.25}

    callback = models.ReportCallback(task="regression", require="mae < 0.3")
    trainer = models.create_trainer(callback, enable_checkpointing=False)
    trainer.validate(Regressor(), models.create_loader(), verbose=False)
    assert float(trainer.callback_metrics["eval/mean_error"]) == pytest.approx(0.25)
