"""A callback that logs a report at each validation and test of a Lightning trainer."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import MLFlowLogger, WandbLogger
from typing_extensions import Unpack

from evalreport.api.report import Report
from evalreport.integrations.data_loaders import validate_row_order
from evalreport.integrations.destinations import Destinations, get_active_mlflow_run
from evalreport.integrations.evaluator import LOGGER, Evaluator
from evalreport.integrations.lightning_outputs import (
    RETURN_VALUE_HINT,
    OutputCollector,
    evaluate_collectors,
    parse_step_output,
)
from evalreport.integrations.publisher import Publisher, Selection, StepResult
from evalreport.integrations.uploader import TrackerFactory
from evalreport.schema.options import Options, add_options_to_signature
from evalreport.tracking.directory import DirectoryTracker
from evalreport.tracking.registry import create_adapter, create_tracker
from evalreport.tracking.tracker import Tracker
from evalreport.utils.errors import InputError


class ReportCallback(Callback):
    """Log a report at each validation and test, to the trainer's loggers.

    `validation_step` and `test_step` return `{"y": y, "logits": logits}`, or `(y, scores)`.
    Checkpoints and early stopping can then monitor any key, such as "eval/f1_macro". When training
    ends, the run's current report is that of the monitored best checkpoint, or else the last.
    """

    @add_options_to_signature
    def __init__(
        self,
        *,
        run: Any = None,
        name: str = "eval",
        client: Any = None,
        log_predictions: bool = False,
        model_id: Any = None,
        template_directory: str | PathLike[str] | None = None,
        **options: Unpack[Options],
    ) -> None:
        """Validate the options. Validation is logged under `name`, and testing under "test".

        Parameters
        ----------
        run : optional
            Where to log instead of the trainer's loggers, as for `log_evaluation`.
        model_id : str or ModelInfo, optional
            The logged MLflow model that the reports are about. The default is the active model.
        template_directory : path, optional
            Jinja2 templates that override the built-in ones, as for `log_evaluation`.
        {options}
        """
        self._evaluator = Evaluator(name, options, client)
        if options.get("task") == "segmentation" and (
            unsupported := self._evaluator.row_option_names + ["log_predictions"] * log_predictions
        ):
            raise InputError(
                "ReportCallback streams task='segmentation' and stores no rows. Remove "
                f"{', '.join(unsupported)}. validation_step can return per-row columns."
            )
        self._publisher = Publisher(log_predictions, template_directory)
        self._destinations = Destinations(run, client, model_id)
        self._mlflow_run: Any = None
        self._collectors: dict[int, OutputCollector] = {}
        self._is_resumed_validation = self._has_validated = False
        self._loaded_step: int | None = None
        self._last_results: dict[str, StepResult] = {}
        self._best_results: dict[str, StepResult] = {}
        self._best_checkpoint: tuple[str, str] | None = None

    @property
    def reports(self) -> dict[str, Report]:
        """The latest reports by name, on rank 0. After training, those of the final model."""
        return self._publisher.reports

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Record the global step of the loaded `checkpoint`."""
        # Outside `fit`, `trainer.global_step` does not follow the loaded checkpoint.
        self._loaded_step = checkpoint.get("global_step")

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Reset the state of any earlier fit, and check the validation loader's row order."""
        self._publisher.reset()
        self._loaded_step = self._mlflow_run = None
        self._last_results = {}
        if self._evaluator.row_option_names and trainer.enable_validation:
            loaders = trainer.val_dataloaders
            if loaders is None:  # The first epoch has no validation, so they are not loaded yet.
                loaders = trainer.fit_loop.epoch_loop.val_loop._data_source.dataloader()
            self._validate_row_order(_get_loader(loaders, 0))

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Check the row order and reset the collectors.

        A validation that resumes midway is restarted if one of its metrics is monitored.
        """
        self._validate_row_order(_get_loader(trainer.val_dataloaders, 0))
        self._collectors = {}
        self._update_best_results(trainer)
        loop = trainer.fit_loop.epoch_loop.val_loop
        completed_count = loop.batch_progress.current.ready if _is_fitting(trainer) else 0
        self._is_resumed_validation = completed_count > 0
        if self._is_resumed_validation and self._get_monitored_keys(trainer, self._evaluator.name):
            # Lightning restarts the loader, but counts the batches from before the checkpoint and
            # ends early. A monitor of a report's metric needs the whole validation set.
            loop._data_fetcher.fetched -= completed_count
            loop.batch_progress.reset_on_run()

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Reset the collectors."""
        self._collectors, self._is_resumed_validation = {}, False

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        """Collect the batch's `outputs`, or only validate them during the sanity check."""
        if trainer.sanity_checking:
            if outputs is not None:
                parse_step_output(outputs)  # An unreadable output raises before training.
            return
        if dataloader_idx not in self._collectors:
            self._collectors[dataloader_idx] = self._create_collector(trainer, dataloader_idx)
        self._collectors[dataloader_idx].add_batch(outputs, batch, self._evaluator, pl_module)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Gather the outputs of all ranks, and publish their reports on rank 0."""
        if trainer.sanity_checking:
            return
        collectors_by_rank: list[Any] = [self._collectors]
        if trainer.world_size > 1:
            collectors_by_rank = [None] * trainer.world_size
            torch.distributed.all_gather_object(collectors_by_rank, self._collectors)
        self._collectors = {}
        self._has_validated |= not trainer.testing and any(
            0 in by_index and by_index[0].has_outputs for by_index in collectors_by_rank
        )
        outcome: dict[str, float] | InputError = {}
        if trainer.is_global_zero:
            try:
                outcome = self._publish_reports(trainer, pl_module, collectors_by_rank)
            except InputError as error:  # The other ranks are blocked in the broadcast.
                outcome = error
        outcome = trainer.strategy.broadcast(outcome)
        if isinstance(outcome, InputError):
            raise outcome
        # Unlike `log_dict`, this yields to a metric that the module logs under the same key:
        # Lightning writes the module's values into this dict on every access.
        trainer.callback_metrics.update(
            {key: torch.tensor(float(x), device=pl_module.device) for key, x in outcome.items()}
        )

    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        """Update the results that belong to the best checkpoint."""
        self._update_best_results(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Publish the final reports: the best checkpoint's if there is one, else the last."""
        self._update_best_results(trainer)
        for name, result in self._last_results.items():
            if self._best_checkpoint is not None:
                result = self._best_results.get(name, StepResult(result.step, None))
                self._record_selection(trainer, name, result)
            self._publisher.publish_final(name, result, self._get_tracker_factory(trainer))

    def _record_selection(self, trainer: Trainer, name: str, result: StepResult) -> None:
        """Record that `result` was selected, unless the monitor is another report's metric."""
        monitor = _list_monitoring_checkpoints(trainer)[0].monitor
        monitored_names = [key for key in self._last_results if monitor.startswith(f"{key}/")]
        if not monitored_names or name in monitored_names:
            selection = Selection(result, monitor, is_same_data=bool(monitored_names))
            self._publisher.record_selection(name, selection)

    def _validate_row_order(self, loader: Any) -> None:
        """Raise `InputError` if per-row options are set and `loader` reorders the rows."""
        validate_row_order(
            loader,
            self._evaluator.row_option_names,
            "Use shuffle=False and the default sampler, or return the columns from "
            "validation_step instead.",
        )

    def _create_collector(self, trainer: Trainer, loader_index: int) -> OutputCollector:
        """Create the output collector of the validation or test loader at `loader_index`."""
        name, loaders, batch_limits = (
            ("test", trainer.test_dataloaders, trainer.num_test_batches)
            if trainer.testing
            else (self._evaluator.name, trainer.val_dataloaders, trainer.num_val_batches)
        )
        name = f"{name}-{loader_index}" if loader_index else name
        # Until the validation set has outputs, each other data set is subject to every gate.
        first = None if trainer.testing else self._collectors.get(0)
        has_validated = self._has_validated or (first is not None and first.has_outputs)
        self._evaluator.set_gated(name, not has_validated)
        return OutputCollector(name, _get_loader(loaders, loader_index), batch_limits[loader_index])

    def _publish_reports(
        self,
        trainer: Trainer,
        model: LightningModule,
        collectors_by_rank: list[dict[int, OutputCollector]],
    ) -> dict[str, float]:
        """Publish one report per data loader, and return the metrics by their full keys."""
        metrics: dict[str, float] = {}
        for index in sorted(set[int]().union(*collectors_by_rank)):
            collectors = [by_index[index] for by_index in collectors_by_rank if index in by_index]
            name, report = collectors[0].name, None
            if self._is_resumed_validation and collectors[0].is_truncated:
                LOGGER.warning("Skipped the %s report: the resumed validation is partial.", name)
            elif not any(collector.has_outputs for collector in collectors):
                LOGGER.warning(
                    "Skipped the %s report: every step returned None. %s", name, RETURN_VALUE_HINT
                )
            else:
                report = evaluate_collectors(collectors, self._evaluator, model)
            values = self._evaluator.get_metrics(
                name, report, self._get_monitored_keys(trainer, name)
            )
            metrics |= {f"{name}/{key}": value for key, value in values.items()}
            step = trainer.global_step if self._loaded_step is None else self._loaded_step
            result, factory = StepResult(step, report), self._get_tracker_factory(trainer)
            if _is_fitting(trainer):
                self._last_results[name] = result
                self._publisher.publish_step(name, result, factory)
            else:
                self._publisher.publish_final(name, result, factory)
        return metrics

    @staticmethod
    def _get_monitored_keys(trainer: Trainer, name: str) -> list[str]:
        """Return the keys under `name` that callbacks and learning rate schedulers monitor."""
        owners = [*trainer.callbacks, *trainer.lr_scheduler_configs]
        keys = [str(getattr(owner, "monitor", None)) for owner in owners]
        return [key.removeprefix(f"{name}/") for key in keys if key.startswith(f"{name}/")]

    def _update_best_results(self, trainer: Trainer) -> None:
        """During `fit`, store the current step's results if the best checkpoint has changed.

        Checkpoints are saved after this callback's hooks, so a later hook detects the change.
        """
        callbacks = _list_monitoring_checkpoints(trainer)
        if not _is_fitting(trainer):
            return
        if not (callbacks and callbacks[0].best_model_path):
            self._best_checkpoint = None
            return
        checkpoint = callbacks[0].best_model_path, str(callbacks[0].best_model_score)
        if checkpoint != self._best_checkpoint:
            self._best_checkpoint = checkpoint
            self._best_results = {
                name: result
                for name, result in self._last_results.items()
                if result.step == trainer.global_step
            }

    def _get_tracker_factory(self, trainer: Trainer) -> TrackerFactory | None:
        """Return a factory with MLflow's thread-local state, or None under `fast_dev_run`."""
        # Autologging ends its run with `fit`, and a later `test` belongs to the same run.
        self._mlflow_run = get_active_mlflow_run() or self._mlflow_run
        if trainer.fast_dev_run:
            return None
        return self._destinations.create_factory(
            partial(_create_trackers, trainer, self._mlflow_run), partial(_get_step_keys, trainer)
        )


def _create_trackers(trainer: Trainer, mlflow_run: Any) -> list[Tracker]:
    """Return the trackers for the trainer's loggers and for the active `mlflow_run`.

    If no logger is supported, a tracker for the log directory is used. `mlflow_run` is ignored if
    there is an `MLFlowLogger`.
    """
    candidates = [
        create_tracker(logger.run_id, logger.experiment)
        if isinstance(logger, MLFlowLogger)
        else create_adapter(getattr(logger, "experiment", None))
        for logger in trainer.loggers
    ]
    # `trainer.log_dir` would block until every rank reads it.
    directory = getattr(trainer.logger, "log_dir", None) or trainer.default_root_dir
    trackers = list(filter(None, candidates)) or [DirectoryTracker(directory)]
    if mlflow_run and not any(isinstance(logger, MLFlowLogger) for logger in trainer.loggers):
        trackers.append(create_tracker(mlflow_run, None))
    return trackers


def _get_step_keys(trainer: Trainer) -> dict[Any, str]:
    """Map each W&B run of `trainer` to the key under which Lightning logs the step."""
    runs = [logger.experiment for logger in trainer.loggers if isinstance(logger, WandbLogger)]
    return dict.fromkeys(runs, "trainer/global_step")


def _list_monitoring_checkpoints(trainer: Trainer) -> list[Any]:
    """Return the checkpoint callbacks that monitor a metric."""
    return [x for x in trainer.checkpoint_callbacks if getattr(x, "monitor", None)]


def _is_fitting(trainer: Trainer) -> bool:
    """Return whether `trainer` is in `fit` and not in its sanity check."""
    return bool(trainer.state.fn == "fit" and not trainer.sanity_checking)


def _get_loader(loaders: Any, index: int) -> Any:
    """Return loader number `index` of a collection, or `loaders` itself if it is one loader."""
    loaders = getattr(loaders, "flattened", loaders)
    loaders = list(loaders.values()) if isinstance(loaders, Mapping) else loaders
    return loaders[index] if isinstance(loaders, list | tuple) and index < len(loaders) else loaders
