"""Decides which of a run's models a report is about, when the caller names none."""

import itertools

from evalreport.tracking.mlflow.index import TAG_PREFIX, ReportIndex
from evalreport.tracking.mlflow.models import ModelReference, find_run_model
from evalreport.tracking.mlflow.run import MlflowRun

# Each lists the models that existed at the run's first report of that kind.
_FIRST_REPORT_TAG = f"{TAG_PREFIX}models_at_first_report"
_FIRST_FINAL_REPORT_TAG = f"{TAG_PREFIX}models_at_first_final_report"
_ID_SUFFIX_LENGTH, _MAX_LISTED_MODELS = 8, 100


def select_default_model(run: MlflowRun, step: int | None) -> ModelReference | None:
    """Return the only model at `step` or in the run, or None if the report could be another's.

    A model that was logged after a report with no step is never chosen: a loop that evaluates each
    model before logging it would attach each report to the previous model. If the run's only model
    is a checkpoint of a different step, return None.
    """
    checkpoint_ids = [model_id for model_id, at in run.model_steps.items() if at == step]
    if step and (checkpoint := _find_only_model(run, checkpoint_ids)):
        return checkpoint
    model = _find_only_model(run, run.model_ids)
    if model is None or _has_predecessor(run, model, _FIRST_FINAL_REPORT_TAG):
        return None
    model_step = run.model_steps.get(model.id, 0)
    is_other_checkpoint = step not in (None, model_step) and (
        model_step > 0 or _has_predecessor(run, model, _FIRST_REPORT_TAG)
    )
    return None if is_other_checkpoint else model


def get_order_tags(run: MlflowRun, step: int | None) -> dict[str, str]:
    """Return the tags that record which models precede a report at `step`.

    Tags that the run already has are omitted, so only its first report, and its first with no step,
    are recorded.
    """
    keys = [_FIRST_REPORT_TAG] + [_FIRST_FINAL_REPORT_TAG] * (step is None)
    suffixes = [model_id[-_ID_SUFFIX_LENGTH:] for model_id in run.model_ids[:_MAX_LISTED_MODELS]]
    return {key: f"[{','.join(suffixes)}]" for key in keys if key not in run.tags}


def _find_only_model(run: MlflowRun, model_ids: list[str]) -> ModelReference | None:
    """Return the model if exactly one of `model_ids` still exists, else None."""
    existing = filter(None, (find_run_model(run, model_id) for model_id in model_ids))
    models = list(itertools.islice(existing, 2))
    return models[0] if len(models) == 1 else None


def _has_predecessor(run: MlflowRun, model: ModelReference, tag: str) -> bool:
    """Return whether the report that `tag` records was logged before `model`.

    Without `tag`, return whether the run has only unindexed reports, whose order is unknown.
    """
    if tag in run.tags:
        return model.id[-_ID_SUFFIX_LENGTH:] not in run.tags[tag]
    # A release without the index did not record the order.
    return not ReportIndex(run.tags).entries and any(key.endswith(".report") for key in run.tags)
