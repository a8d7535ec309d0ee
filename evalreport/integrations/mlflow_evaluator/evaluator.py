"""The entry point. MLflow loads it for every caller, so its imports are deferred."""

import inspect
from typing import Any

EVALUATOR_NAME = "evalreport"


class Evaluator:
    """Implements MLflow's `ModelEvaluator`. Subclassing it would be a circular import."""

    @classmethod
    def can_evaluate(cls, *, model_type: str | None, **_: Any) -> bool:
        """Return whether `model_type` is supported and the caller requested this evaluator."""
        return model_type in ("classifier", "regressor") and _is_requested()

    def evaluate(self, **arguments: Any) -> Any:
        """Import the implementation, and evaluate the model with MLflow's `arguments`."""
        from evalreport.integrations.mlflow_evaluator.evaluation import evaluate_model

        return evaluate_model(**arguments)


def _is_requested() -> bool:
    """Return whether the call's `evaluators` names this evaluator.

    MLflow passes the same arguments when a call names no evaluator, so the answer is available
    only in its stack frames. If those change, the result is False.
    """
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == "mlflow.models.evaluation.base":
            return EVALUATOR_NAME in (frame.f_locals.get("evaluator_name_list") or ())
        frame = frame.f_back
    return False
