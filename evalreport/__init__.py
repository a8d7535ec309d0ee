"""Metrics and a reviewable report for a model, logged to MLflow in one call."""

from importlib import import_module
from typing import TYPE_CHECKING

from evalreport.schema.user_metric import Metric
from evalreport.utils.errors import InputError, TemplateError, UploadError
from evalreport.utils.imports import disable_gc_during_import
from evalreport.version import VERSION

if TYPE_CHECKING:
    from evalreport.api.accumulator import Accumulator
    from evalreport.api.calls import evaluate, log_evaluation
    from evalreport.api.datasets import DatasetComparison, compare_datasets
    from evalreport.api.leaderboard import Leaderboard, compare
    from evalreport.api.report import Report
    from evalreport.tracking.tracker import Destination, Tracker
else:
    # Imported on first use, so that `evalreport --help` and MLflow's scan for plug-ins do not
    # wait for NumPy and pandas.
    _MODULE_BY_NAME = {
        "Accumulator": "evalreport.api.accumulator",
        "DatasetComparison": "evalreport.api.datasets",
        "Destination": "evalreport.tracking.tracker",
        "Leaderboard": "evalreport.api.leaderboard",
        "Report": "evalreport.api.report",
        "Tracker": "evalreport.tracking.tracker",
        "compare": "evalreport.api.leaderboard",
        "compare_datasets": "evalreport.api.datasets",
        "evaluate": "evalreport.api.calls",
        "log_evaluation": "evalreport.api.calls",
    }

    def __getattr__(name):
        """Import the public class or function `name` on first use."""
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'evalreport' has no attribute {name!r}")
        with disable_gc_during_import():
            return getattr(import_module(_MODULE_BY_NAME[name]), name)

    def __dir__():
        """List the public names, including those that are not imported yet."""
        return __all__


__version__ = VERSION
__all__ = [
    "Accumulator",
    "DatasetComparison",
    "Destination",
    "InputError",
    "Leaderboard",
    "Metric",
    "Report",
    "TemplateError",
    "Tracker",
    "UploadError",
    "compare",
    "compare_datasets",
    "evaluate",
    "log_evaluation",
]
