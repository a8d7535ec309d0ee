"""A hook that logs a report at each evaluation of a Transformers trainer."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from transformers import TrainerCallback
from transformers.integrations import (
    MLflowCallback,
    TensorBoardCallback,
    TrackioCallback,
    WandbCallback,
)
from typing_extensions import Unpack

from evalreport.api.mappings import MetricMapping
from evalreport.api.report import Report
from evalreport.integrations.data_loaders import validate_row_order
from evalreport.integrations.destinations import Destinations, get_active_mlflow_run
from evalreport.integrations.evaluator import LOGGER, Evaluator
from evalreport.integrations.outputs import Coverage
from evalreport.integrations.publisher import Publisher, Selection, StepResult
from evalreport.integrations.transformers_outputs import (
    count_output_rows,
    peek_row_order,
    read_loop_output,
)
from evalreport.integrations.uploader import TrackerFactory
from evalreport.metrics.key_segments import make_hashed_segment
from evalreport.schema.options import Options, add_options_to_signature
from evalreport.tracking.directory import DirectoryTracker
from evalreport.tracking.location import ArtifactLocation
from evalreport.tracking.registry import create_tracker
from evalreport.tracking.tracker import Tracker
from evalreport.utils.errors import InputError


@add_options_to_signature
def attach(
    trainer: Any,
    *,
    run: Any = None,
    name: str = "eval",
    client: Any = None,
    log_predictions: bool = False,
    model_id: Any = None,
    template_directory: str | PathLike[str] | None = None,
    **options: Unpack[Options],
) -> "ReportHook":
    """Log a report at each evaluation, to the trackers in the trainer's `report_to`.

    The trainer's metrics gain the headline ones, and the one that `metric_for_best_model` names.
    When training ends, the run's current report is that of the model that the trainer holds.

    Parameters
    ----------
    trainer : Trainer
    run : optional
        Where to log instead, as for `log_evaluation`.
    model_id : str or ModelInfo, optional
        The logged MLflow model that the reports are about. The default is the active model.
    template_directory : path, optional
        Jinja2 templates that override the built-in ones, as for `log_evaluation`.
    {options}
    """
    if trainer.args.batch_eval_metrics:
        raise InputError(
            "With batch_eval_metrics=True, the trainer stores no predictions. Set it to False."
        )
    validation_name = _get_report_name(_get_validation_prefix(trainer), name)
    hook = ReportHook(
        trainer,
        Evaluator(name, options, client, validation_name),
        Publisher(log_predictions, template_directory),
        Destinations(run, client, model_id),
    )
    trainer.pop_callback(ReportHook)
    # The hook goes first, because the trackers' callbacks close their runs in `on_train_end`.
    trainer.callback_handler.callbacks.insert(0, hook)
    # Callbacks do not receive the predictions, and `compute_metrics` does not know their data set.
    trainer.evaluation_loop = hook.evaluation_loop
    return hook


class ReportHook(TrainerCallback):
    """The callback that `attach` installs."""

    def __init__(
        self, trainer: Any, evaluator: Evaluator, publisher: Publisher, destinations: Destinations
    ) -> None:
        self._trainer, self._evaluator, self._publisher = trainer, evaluator, publisher
        self._destinations = destinations
        self._runs: dict[type, Any] = {}
        self._is_training = False
        self._loaded_step: int | None = None
        self._pending: tuple[str, StepResult] | None = None
        # By name, the result of the best step so far and the last result.
        self._results: dict[str, list[StepResult]] = {}
        # By prefix, the entries that this hook added to the trainer's metrics.
        self._added_metrics: dict[str, dict[str, float]] = {}
        self._pending_metrics: dict[str, float] = {}

    @property
    def reports(self) -> dict[str, Report]:
        """The latest reports by name. After training, those of the final model."""
        return self._publisher.reports

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: Any = None,
        ignore_keys: Any = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        """Run the trainer's loop, which gives every rank all rows, and evaluate its output."""
        trainer, evaluator, prefix = self._trainer, self._evaluator, metric_key_prefix
        name = _get_report_name(prefix, evaluator.name)
        self._assign_options(prefix, name)
        if name in evaluator.validation_names:
            self._validate_row_order(dataloader)
        row_order, compute_metrics = peek_row_order(dataloader), trainer.compute_metrics
        # The report needs predictions, with which the loop would also call `compute_metrics`.
        if trainer.args.prediction_loss_only:
            trainer.compute_metrics = None
        try:
            output = type(trainer).evaluation_loop(
                trainer, dataloader, description, False, ignore_keys, prefix
            )
        finally:
            trainer.compute_metrics = compute_metrics
        config = getattr(trainer.model, "config", None)
        if getattr(config, "problem_type", None) == "multi_label_classification":
            evaluator.options.setdefault("task", "multilabel")
        outputs = read_loop_output(output, trainer, row_order, evaluator.options.get("task"))
        if outputs is None:
            return output
        # Transformers also calls one logit with labels of 0 and 1 "regression".
        is_regression = getattr(config, "problem_type", None) == "regression"
        if is_regression and not np.isin(outputs.arguments["y"], (0, 1)).all():
            evaluator.options.setdefault("task", "regression")
        output_count = count_output_rows(output, trainer.args.eval_do_concat_batches)
        coverage = Coverage(output.num_samples, output_count < output.num_samples)
        report = evaluator.evaluate(name, outputs, coverage, trainer.model)
        self._add_metrics(output.metrics, prefix, name, report)
        step = trainer.state.global_step if self._loaded_step is None else self._loaded_step
        self._pending = name, StepResult(step, report)
        return output

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        """Reset the state, wrap any search objective, and check the evaluation row order."""
        trainer = self._trainer
        self._is_training, self._loaded_step, self._results, self._runs = True, None, {}, {}
        self._publisher.reset()
        if trainer.hp_search_backend and not isinstance(trainer.compute_objective, _Objective):
            trainer.compute_objective = _Objective(trainer.compute_objective, self._added_metrics)
        if self._evaluator.row_option_names and trainer.eval_dataset is not None:
            key = _get_dataset_keys(trainer).get(_get_validation_prefix(trainer))
            self._validate_row_order(trainer.get_eval_dataloader(key))

    def on_step_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        """Discover the trackers' runs on the main process, if none is known yet."""
        if not self._runs and state.is_world_process_zero:
            self._discover_runs()

    def on_log(self, *_: Any, logs: dict[str, float], **__: Any) -> None:
        """Remove the report's metrics from `logs` if the hook logs them to Trackio itself."""
        # Trackio's callback logs at a row counter, and the report has these keys at the real step.
        if TrackioCallback in self._runs and self._destinations.explicit_tracker is None:
            for key in self._pending_metrics:
                logs.pop(key, None)

    def on_evaluate(self, *_: Any, metrics: dict[str, float], **__: Any) -> None:
        """Publish the pending result. The trainer has logged, so its trackers have open runs."""
        metrics.update(self._pending_metrics)
        pending, self._pending, self._pending_metrics = self._pending, None, {}
        if pending is None:
            return
        name, result = pending
        if self._is_training:
            best_step = self._trainer.state.best_global_step
            best_results = [x for x in self._results.get(name, ()) if x.step == best_step]
            self._results[name] = [*best_results, result]
            self._publisher.publish_step(name, result, self._get_tracker_factory())
        else:
            self._publisher.publish_final(name, result, self._get_tracker_factory())

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **_: Any) -> None:
        """Handle the `metrics` of `Trainer.predict` like those of an evaluation."""
        self.on_evaluate(metrics=metrics)

    def on_train_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        """Publish the final reports: the best checkpoint's if it is loaded, else the last."""
        self._is_training = False
        loads_best = args.load_best_model_at_end and state.best_model_checkpoint
        self._loaded_step = state.best_global_step if loads_best else None
        for name, results in self._results.items():
            result = results[-1]
            if loads_best:
                step = state.best_global_step
                result = next((x for x in results if x.step == step), StepResult(step, None))
                if name in self._evaluator.validation_names:
                    monitor = _get_best_model_key(self._trainer)
                    selection = Selection(result, monitor, is_same_data=True)
                    self._publisher.record_selection(name, selection)
            elif result.step != state.global_step and state.is_world_process_zero:
                LOGGER.warning(
                    "The %s report is about step %s, but training ended at step %s. Call "
                    "trainer.evaluate() to replace it.",
                    name,
                    result.step,
                    state.global_step,
                )
            self._publisher.publish_final(name, result, self._get_tracker_factory())

    def _assign_options(self, prefix: str, name: str) -> None:
        """Register the data set with `prefix` as the validation set or as gated, if it is.

        A set that is not a key of `trainer.eval_dataset` is gated if `prefix` starts with "eval_",
        or if there is no validation report yet.
        """
        evaluator = self._evaluator
        if prefix == _get_validation_prefix(self._trainer):
            evaluator.validation_names.add(name)
        # The validation set evaluates the gates for the other entries of `trainer.eval_dataset`.
        is_separate = prefix not in _get_dataset_keys(self._trainer)
        evaluator.set_gated(
            name,
            is_separate and (prefix.startswith("eval_") or not evaluator.has_validation_report),
        )

    def _validate_row_order(self, loader: Any) -> None:
        """Raise `InputError` if per-row options are set and the row order is unknown."""
        if peek_row_order(loader) is None:
            validate_row_order(
                loader,
                self._evaluator.row_option_names,
                "Use the trainer's default evaluation sampler, or remove these options.",
            )

    def _add_metrics(
        self, metrics: dict[str, float], prefix: str, name: str, report: Report | None
    ) -> None:
        """Add the headline and monitored keys to `metrics`. The trainer logs each one again.

        Keys that `metrics` already has are not overwritten.
        """
        best_key = _get_best_model_key(self._trainer)
        keys = [best_key.removeprefix(f"{prefix}_")] if best_key.startswith(f"{prefix}_") else []
        values = self._evaluator.get_metrics(name, report, keys)
        keys += report._results.headline.keys if report else ()
        added = {f"{prefix}_{key}": values[key] for key in keys if key in values}
        added = {key: value for key, value in added.items() if key not in metrics}
        self._added_metrics[prefix] = self._pending_metrics = added
        metrics.update(added)

    def _discover_runs(self) -> None:
        """Remember each tracker's run: after training, MLflow's callback would open a new one."""
        callbacks = self._trainer.callback_handler.callbacks
        runs: dict[type, Any] = {}
        for callback in callbacks:
            if isinstance(callback, TensorBoardCallback):
                runs[TensorBoardCallback] = callback.tb_writer
            elif isinstance(callback, WandbCallback):
                runs[WandbCallback] = sys.modules["wandb"].run
            elif isinstance(callback, TrackioCallback):
                runs[TrackioCallback] = sys.modules["trackio"].context_vars.current_run.get()
        # A run that the script opened is used if the trainer reports to no other tracker.
        if not runs or any(isinstance(callback, MLflowCallback) for callback in callbacks):
            runs[MLflowCallback] = get_active_mlflow_run()
        self._runs = {key: run for key, run in runs.items() if run is not None} | self._runs

    def _get_tracker_factory(self) -> TrackerFactory | None:
        """Return a factory with MLflow's thread-local state, or None outside the main process."""
        if not self._trainer.state.is_world_process_zero:
            return None
        self._discover_runs()
        axis_runs = [self._runs[x] for x in (WandbCallback, TrackioCallback) if x in self._runs]
        return self._destinations.create_factory(
            partial(self._create_trackers, list(self._runs.values())),
            lambda: dict.fromkeys(axis_runs, "train/global_step"),
        )

    def _create_trackers(self, runs: list[Any]) -> list[Tracker]:
        """Return a tracker for each of `runs`, or one for the output directory if none."""
        if runs:
            return [create_tracker(run, None) for run in runs]
        # Each trial of a hyperparameter search has its own directory.
        trial = getattr(self._trainer, "_trial", None)
        return [DirectoryTracker(self._trainer._get_output_dir(trial))]


@dataclass(frozen=True)
class _Objective:
    """A search objective that can look up the hook's metrics by key, but does not iterate them.

    The default objective sums every metric other than the loss and the timings.
    """

    compute_objective: Callable[[dict[str, float]], Any]
    added_metrics: dict[str, dict[str, float]]

    def __call__(self, metrics: dict[str, float]) -> Any:
        """Return the objective of `metrics`, with the hook's keys hidden from iteration."""
        added = {key: x for values in self.added_metrics.values() for key, x in values.items()}
        original = {key: value for key, value in metrics.items() if key not in added}
        return self.compute_objective(MetricMapping(original, lambda key: added.get(key, key)))


def _get_best_model_key(trainer: Any) -> str:
    """Return `metric_for_best_model` with the prefix that the trainer adds to it."""
    return "eval_" + (trainer.args.metric_for_best_model or "").removeprefix("eval_")


def _get_dataset_keys(trainer: Any) -> dict[str, Any]:
    """Return the keys of `trainer.eval_dataset` by metric prefix, if it is a dict."""
    datasets = trainer.eval_dataset
    return {f"eval_{key}": key for key in datasets} if isinstance(datasets, dict) else {}


def _get_validation_prefix(trainer: Any) -> str:
    """Return the prefix of the set that `metric_for_best_model` names, or else of the first."""
    prefixes, best_key = list(_get_dataset_keys(trainer)), _get_best_model_key(trainer)
    matches = [prefix for prefix in prefixes if best_key.startswith(f"{prefix}_")]
    return max(matches, key=len, default=prefixes[0] if prefixes else "eval")


def _get_report_name(prefix: str, name: str) -> str:
    """Return `name` for the prefix "eval", or else the prefix, made valid as a metric key."""
    try:
        ArtifactLocation(prefix, None)
    except InputError:
        return make_hashed_segment(prefix)
    return name if prefix == "eval" else prefix
