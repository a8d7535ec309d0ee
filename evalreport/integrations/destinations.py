"""The runs that a hook logs to, and the model that its reports are about."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from evalreport.integrations.evaluator import LOGGER
from evalreport.integrations.uploader import TrackerFactory
from evalreport.tracking.models import (
    ModelTracker,
    bind_model,
    get_active_model_id,
    inherit_active_model,
)
from evalreport.tracking.registry import create_tracker
from evalreport.tracking.time_series import TimeSeriesTracker
from evalreport.tracking.tracker import Tracker


def get_active_mlflow_run() -> Any:
    """Return the calling thread's active MLflow run or None, without importing MLflow."""
    return sys.modules["mlflow"].active_run() if "mlflow" in sys.modules else None


class Destinations:
    """The `run`, `client` and `model_id` arguments of a hook."""

    def __init__(self, run: Any, client: Any, model_id: Any) -> None:
        """Create the tracker of an explicit `run`, if there is one, and bind it to `model_id`."""
        self._model_id = model_id
        self.explicit_tracker = None
        if run is not None:
            self.explicit_tracker = create_tracker(run, client)
            bind_model(self.explicit_tracker, model_id)  # An invalid pair raises before training.

    def create_factory(
        self,
        create_default_trackers: TrackerFactory,
        get_step_keys: Callable[[], Mapping[Any, str]],
    ) -> TrackerFactory:
        """Capture the thread-local active model, and return a factory for the upload thread.

        Parameters
        ----------
        create_default_trackers : callable
            Returns the trainer's own trackers, which are used without an explicit `run`.
        get_step_keys : callable
            Returns, by run, the metric that the framework uses as the x-axis.
        """
        model_id, active_model_id = self._model_id, get_active_model_id()

        def create_trackers() -> list[Tracker]:
            """Return the explicit or default trackers, with their step key and model set."""
            inherit_active_model(active_model_id)
            explicit, step_keys = self.explicit_tracker, get_step_keys()
            trackers = create_default_trackers() if explicit is None else [explicit]
            for tracker in trackers:
                if isinstance(tracker, TimeSeriesTracker):
                    tracker.framework_step_key = step_keys.get(tracker.run)
            if model_id and not any(isinstance(x, ModelTracker) for x in trackers):
                LOGGER.warning("model_id has no effect: the trainer logs to no MLflow run.")
            return [bind_model(x, model_id) if isinstance(x, ModelTracker) else x for x in trackers]

        return create_trackers
