"""The hook on real Transformers trainers."""

from pathlib import Path

import numpy as np
import pytest

from evalreport import InputError, Report, evaluate
from tests.support import assert_same_metrics, get_finding_codes, import_or_skip
from tests.tracking.tracker_readers import (
    WANDB_SETTINGS,
    read_events,
    read_wandb_axes,
    read_wandb_history,
)

transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
models = pytest.importorskip("tests.integrations.transformers_models")
attach = pytest.importorskip("evalreport.integrations.transformers").attach
create_rows, create_trainer = models.create_rows, models.create_trainer
predict_rows = models.predict_rows
# The highest log loss counts as the best, so that an early checkpoint is loaded.
LOAD_EARLY_CHECKPOINT = {
    "save_strategy": "epoch",
    "load_best_model_at_end": True,
    "metric_for_best_model": "log_loss",
    "greater_is_better": True,
}


def evaluate_model(trainer, rows, sample_weight=None):
    """Return the expected report, with token labels flattened and grouped by sentence."""
    y, logits = predict_rows(trainer, rows)
    width = y.size // len(y)
    return evaluate(
        y.ravel(),
        scores=logits.reshape(y.size, -1),
        score_kind="logit",
        ignore_label=-100,
        groups=np.arange(len(y)).repeat(width) if width > 1 else None,
        sample_weight=None if sample_weight is None else sample_weight.repeat(width),
    )


def compute_error_rate(prediction):
    return {"error_rate": np.mean(prediction.predictions.argmax(-1) != prediction.label_ids)}


@pytest.mark.parametrize("head", ["Sequence", "Token"])
def test_current_report_is_of_the_loaded_model(head, client):
    import mlflow

    trainer = create_trainer(head, report_to="mlflow", num_train_epochs=3, **LOAD_EARLY_CHECKPOINT)
    attach(trainer)
    trainer.train()
    run = mlflow.last_active_run()
    assert trainer.state.best_global_step < trainer.state.global_step
    report, expected = Report.load(run), evaluate_model(trainer, trainer.eval_dataset)
    assert_same_metrics(report, expected, 1e-4)
    assert report.intervals["accuracy"] == pytest.approx(expected.intervals["accuracy"])
    assert "PLACE" in report.html()
    trainer.predict(trainer.eval_dataset)
    assert "eval_accuracy" in trainer.evaluate()
    mlflow.end_run()  # The trainer's own callback has opened another run.
    assert f"of step {trainer.state.best_global_step}" in Report.load(run).html()
    assert {"eval", "test"} <= {item.path for item in client.list_artifacts(run.info.run_id)}


def test_training_is_identical_with_and_without_the_hook():
    def train(directory, has_hook):
        trainer = create_trainer(
            output_dir=directory,
            num_train_epochs=8,
            save_total_limit=2,
            train_sampling_strategy="group_by_length",
            trainer_options={"callbacks": [transformers.EarlyStoppingCallback(2)]},
            **LOAD_EARLY_CHECKPOINT | {"metric_for_best_model": "loss"},
        )
        if has_hook:
            attach(trainer, sample_weight=np.arange(61) + 1, require="accuracy > 0.99")
        trainer.train()
        checkpoints = {
            path.parent.name: path.read_bytes() for path in Path(directory).glob("*/*.safetensors")
        }
        losses = [row["eval_loss"] for row in trainer.state.log_history if "eval_loss" in row]
        return trainer.state.global_step, trainer.state.best_global_step, losses, checkpoints

    expected = train("without", False)
    assert expected[0] < 64 and len(expected[3]) == 2
    assert train("with", True) == expected


def search_learning_rates(trainer, **options):
    optuna, rates = import_or_skip("optuna"), [1e-6, 0.02]
    return trainer.hyperparameter_search(
        lambda trial: {"learning_rate": trial.suggest_categorical("learning_rate", rates)},
        n_trials=2,
        backend="optuna",
        sampler=optuna.samplers.GridSampler({"learning_rate": rates}, seed=0),
        **options,
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"eval_strategy": "no"},
        {"trainer_options": {"compute_metrics": compute_error_rate}},
        {"trainer_options": {"compute_metrics": compute_error_rate}, "prediction_loss_only": True},
    ],
)
def test_search_selects_the_same_trial_with_and_without_the_hook(options):
    expected = search_learning_rates(create_trainer(num_train_epochs=1, **options))
    trainer = create_trainer(num_train_epochs=1, **options)
    attach(trainer)
    assert search_learning_rates(trainer) == expected
    assert len(list(Path("out").glob("run-*/eval"))) == 2


def test_search_objective_can_look_up_a_report_metric():
    trainer = create_trainer(num_train_epochs=1)
    attach(trainer)
    best = search_learning_rates(
        trainer, compute_objective=lambda metrics: metrics["eval_accuracy"], direction="maximize"
    )
    accuracies = [Report.load(x).metrics["accuracy"] for x in Path("out").glob("run-*/eval/step-8")]
    assert best.objective == max(accuracies)


@pytest.mark.parametrize("head", ["Sequence", "Token"])
@pytest.mark.parametrize(
    ("row_count", "arguments"),
    [
        (61, {"eval_do_concat_batches": False}),
        (61, {"train_sampling_strategy": "group_by_length"}),
        (61, {"train_sampling_strategy": "group_by_length", "eval_do_concat_batches": False}),
        (56, {"dataloader_drop_last": True}),
    ],
)
def test_all_rows_are_aligned_with_their_weights(head, row_count, arguments):
    trainer, weights = create_trainer(head, **arguments), np.arange(61.0) ** 2 + 1
    hook = attach(trainer, sample_weight=weights)
    trainer.evaluate()
    expected = evaluate_model(trainer, trainer.eval_dataset[:row_count], weights[:row_count])
    for key in ("accuracy", "log_loss"):
        assert hook.reports["eval"].metrics[key] == pytest.approx(expected.metrics[key])
    assert ("partial_data" in get_finding_codes(hook.reports["eval"])) == (row_count < 61)


def test_row_options_with_a_random_sampler_raise_before_training():
    trainer = create_trainer()
    trainer._get_eval_sampler = torch.utils.data.RandomSampler
    attach(trainer, slices={"half": np.arange(61) % 2})
    with pytest.raises(InputError, match=r"slices.*RandomSampler"):
        trainer.train()
    assert trainer.state.global_step == 0


@pytest.mark.parametrize(
    ("keys", "best_metric", "gated_name"),
    [
        (["val"], None, "eval_val"),
        (["en+de", "fr"], "en+de_accuracy", "eval_en_de"),
        (["en", "en_de"], "eval_en_de_f1_macro", "eval_en_de"),
    ],
)
def test_gates_apply_to_a_dict_of_data_sets(keys, best_metric, gated_name):
    rows = create_rows()
    y = [row["labels"] for row in rows]
    trainer = create_trainer(
        num_train_epochs=1,
        metric_for_best_model=best_metric,
        trainer_options={"eval_dataset": dict.fromkeys(keys, rows)},
    )
    hook = attach(trainer, baseline=evaluate(y, y), require="accuracy >= baseline")
    trainer.train()
    failed = [name for name, report in hook.reports.items() if not report.passed]
    assert [name.partition("-")[0] for name in failed] == [gated_name]
    assert len(hook.reports) == len(keys)
    assert not Report.load(Path("out", failed[0], "step-8")).passed


@pytest.mark.parametrize("call", ["dict", "prefix", "predict"])
def test_gates_apply_to_a_data_set_passed_to_the_call(call):
    trainer = create_trainer()
    rows = trainer.eval_dataset
    y = [row["labels"] for row in rows]
    hook = attach(trainer, baseline=evaluate(y, y), require="accuracy >= baseline")
    if call == "predict":
        trainer.predict(rows)
    else:
        trainer.evaluate({"val": rows} if call == "dict" else rows, metric_key_prefix=call)
    assert [report.gates["passed"].tolist() for report in hook.reports.values()] == [[False]]


def test_threshold_is_a_probability():
    trainer = create_trainer(class_count=2)
    y, logits = predict_rows(trainer, trainer.eval_dataset)
    probabilities = torch.tensor(logits).double().softmax(1)[:, 1].numpy()
    threshold = np.sort(probabilities)[29:31].mean()
    attach(trainer, threshold=threshold)
    assert trainer.evaluate()["eval_accuracy"] == np.mean((probabilities >= threshold) == y)


def get_logged_values(trainer, key):
    return [(row["step"], row[key]) for row in trainer.state.log_history if key in row]


def test_wandb_and_tensorboard_show_the_values_of_each_step():
    wandb = import_or_skip("wandb")
    import_or_skip("tensorboard")
    trainer = create_trainer(report_to=["wandb", "tensorboard"], **LOAD_EARLY_CHECKPOINT)
    attach(trainer)
    with wandb.init(project="p", settings=WANDB_SETTINGS) as run:
        trainer.train()
        files_directory = Path(run.dir)
    rows = read_wandb_history(files_directory)
    for key in ("loss", "log_loss"):
        expected = get_logged_values(trainer, f"eval_{key}")
        points = {(x["train/global_step"], x[f"eval/{key}"]) for x in rows if f"eval/{key}" in x}
        assert sorted(points) == expected
    assert [(x["eval/step"], x["eval/log_loss"]) for x in rows if "eval/step" in x] == expected
    assert read_wandb_axes(files_directory) == {"*": "train/global_step"}
    assert (files_directory / "eval/step-8/report.json").exists()
    (log_directory,) = Path("out/runs").iterdir()
    assert [
        event.step for event in read_events(log_directory).Scalars("eval/recall_by_class/0")
    ] == [8, 16]


def test_trackio_has_reports_at_their_global_steps():
    import_or_skip("trackio")
    from trackio.sqlite_storage import SQLiteStorage

    trainer = create_trainer(report_to="trackio", project="hook", run_name="trial")
    attach(trainer)
    trainer.train()
    rows = SQLiteStorage.get_logs("hook", "trial")
    points = [(row["step"], row["eval/accuracy"]) for row in rows if "eval/accuracy" in row]
    assert points == get_logged_values(trainer, "eval_accuracy")
    assert [row["step"] for row in rows if "eval/loss" in row] == [0, 1]  # Trackio's row counter.


def test_active_model_receives_the_metrics(client):
    import mlflow

    trainer = create_trainer(num_train_epochs=1)
    hook = attach(trainer)
    with mlflow.start_run(), mlflow.set_active_model(name="bert") as model:
        trainer.train()
    metrics = {x.key: x.value for x in client.get_logged_model(model.model_id).metrics}
    assert metrics["eval/accuracy"] == hook.reports["eval"].metrics["accuracy"]


def test_loaded_best_model_states_selection_bias():
    trainer = create_trainer(**LOAD_EARLY_CHECKPOINT)
    hook = attach(trainer)
    trainer.train()
    assert "by eval_log_loss, on these same rows" in hook.reports["eval"].html()
    trainer.evaluate(create_rows()[:40])
    assert "selection_bias" not in get_finding_codes(hook.reports["eval"])


def test_regression_head_is_recognized():
    rows = [row | {"labels": row["input_ids"].mean(dtype=np.float32)} for row in create_rows()]
    trainer = create_trainer(class_count=1, trainer_options={"eval_dataset": rows})
    attach(trainer)
    metrics = trainer.evaluate()
    y, y_pred = predict_rows(trainer, rows)
    assert metrics["eval_mae"] == pytest.approx(np.abs(y_pred[:, 0] - y).mean(), rel=1e-5)
