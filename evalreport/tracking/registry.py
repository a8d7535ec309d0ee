"""Selection of the tracker for a `run` argument, without importing the other trackers."""

from importlib import import_module
from typing import Any

from evalreport.tracking.tracker import Tracker

# (package, class) of a run -> (module, class) of its adapter.
_ADAPTERS = {
    ("wandb", "Run"): ("wandb", "WandbTracker"),
    ("trackio", "Run"): ("trackio", "TrackioTracker"),
    ("torch", "SummaryWriter"): ("tensorboard", "TensorBoardTracker"),
    ("tensorboardX", "SummaryWriter"): ("tensorboard", "TensorBoardTracker"),
}


def create_tracker(run: Any, client: Any) -> Tracker:
    """Return the tracker for `run`, which is an MLflow run unless an adapter matches it."""
    if tracker := create_adapter(run):
        return tracker
    from evalreport.tracking.mlflow.run import get_run_id
    from evalreport.tracking.mlflow.tracker import MlflowTracker

    return MlflowTracker(get_run_id(run), client)


def create_adapter(run: Any) -> Tracker | None:
    """Return the adapter for the type of `run`, `run` itself if it is a `Tracker`, or None."""
    for run_class in type(run).__mro__:
        package = run_class.__module__.partition(".")[0]
        if adapter := _ADAPTERS.get((package, run_class.__name__)):
            module_name, class_name = adapter
            module = import_module(f"evalreport.tracking.{module_name}")
            tracker: Tracker = getattr(module, class_name)(run)
            return tracker
    return run if isinstance(run, Tracker) else None
