"""Evaluation of a model's outputs with the options of a hook, for every framework."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from evalreport.api.calls import evaluate
from evalreport.api.report import Report, build_request
from evalreport.integrations.annotations import add_failed_gates, mark_partial
from evalreport.integrations.outputs import (
    PADDING_LABEL,
    Coverage,
    ModelOutputs,
    compute_probabilities,
    count_score_columns,
)
from evalreport.integrations.row_options import (
    align_row_options,
    drop_row_options,
    list_row_options,
    requires_row_option,
)
from evalreport.integrations.sentences import group_sentences, has_entity_tags, names_entity_metric
from evalreport.metrics.gate_syntax import Gate
from evalreport.schema.row_columns import get_row_columns, is_number
from evalreport.tasks import get_task
from evalreport.tasks.token_classification import TOKEN_CLASSIFICATION
from evalreport.tasks.token_classification.tags import TagScheme
from evalreport.tracking.location import ArtifactLocation
from evalreport.utils.errors import InputError
from evalreport.validation.classes import parse_explicit_labels, resolve_classes
from evalreport.validation.decision_options import resolve_decision_options
from evalreport.validation.encoder import get_encoder
from evalreport.validation.schema_inference import list_thresholds

# Not `warnings`: a filter can turn a warning into an exception, which would end training.
LOGGER = logging.getLogger("evalreport")


class Evaluator:
    """Validate a hook's options on construction, and apply them to each data set.

    Per-row options, `dataset_name`, the baseline and the gates that need them apply to the
    validation set. Any other data set gets the baseline and all gates only after `set_gated`.

    Parameters
    ----------
    name : str
        The name that the user gave to the validation reports.
    options : mapping
        Options for `evaluate`.
    client : MlflowClient or None
        The client that loads the baseline.
    validation_name : str, optional
        The report name of the validation set, if the framework does not call it `name`.
    """

    def __init__(
        self, name: str, options: Mapping[str, Any], client: Any, validation_name: str | None = None
    ) -> None:
        ArtifactLocation(name, None)
        self.name = name
        self.validation_names = {name, validation_name or name}
        self._gated_names: set[str] = set()
        self.options = cast(Any, {key: x for key, x in options.items() if x is not None})
        _validate_threshold(self.options)
        if names_entity_metric(self.options):
            self.options.setdefault("task", TOKEN_CLASSIFICATION.name)
        try:
            baseline = build_request(self.options, client, validation_name or name).baseline
        except InputError:
            if validation_name in (None, name):
                raise
            baseline = build_request(self.options, client, name).baseline
        if baseline is not None:
            self.options["baseline"] = baseline
            if baseline.results.schema.task is TOKEN_CLASSIFICATION:
                self.options.setdefault("task", TOKEN_CLASSIFICATION.name)
        request = build_request(self.options)
        if not self._predicts_numbers and (labels := parse_explicit_labels(self.options)):
            classes = resolve_classes(labels, [], self.options, get_task(self.options.get("task")))
            request.validate_classes(classes)
            resolve_decision_options(classes, self.options, get_row_columns(self.options))
        self.row_option_names = list_row_options(self.options)
        self._gates = request.gates
        self._metric_keys: dict[str, list[str]] = {}

    @property
    def has_validation_report(self) -> bool:
        """Whether any validation set has been evaluated."""
        return not self.validation_names.isdisjoint(self._metric_keys)

    @property
    def _predicts_numbers(self) -> bool:
        """Whether the task has no classes, so that a model's raw outputs are its predictions."""
        encoder = get_encoder(get_task(self.options.get("task")))
        return encoder.build_fixed_schema(self.options) is not None

    def set_gated(self, name: str, is_gated: bool) -> None:
        """Set whether the data set `name` is subject to the baseline and to every gate."""
        self._gated_names = self._gated_names | {name} if is_gated else self._gated_names - {name}

    def get_options(self, name: str, arguments: Mapping[str, Any], model: Any) -> dict[str, Any]:
        """Return the options for the data set `name`, with default classes from `model`.

        Outside the validation set, per-row options are dropped, and so are the baseline and
        relative gates unless `name` is gated.
        """
        options = dict(self.options)
        if name not in self.validation_names:
            options = drop_row_options(options)
            options.pop("dataset_name", None)
            is_gated = name in self._gated_names
            if not is_gated:
                options.pop("baseline", None)
            options["require"] = [
                gate.text
                for gate in self._gates
                if self._has_columns_for(gate, arguments) and (is_gated or not gate.is_relative)
            ]
        if self._predicts_numbers:
            return options
        task, y = options.get("task"), arguments["y"]
        column_count = count_score_columns(arguments, task)
        if "labels" not in options and column_count is not None and y.dtype.kind in "iubf":
            class_count = column_count if task == "multilabel" else max(column_count, 2)
            options["labels"] = range(class_count)
            if len(class_names := _get_class_names(model)) == class_count:
                options.setdefault("class_names", class_names)
        elif (
            "labels" not in options and y.dtype.kind in "iu"
        ):  # The logits were reduced to classes.
            tags = options.get("class_names") or _get_class_names(model)
            if isinstance(tags, list | tuple) and TagScheme.from_tags(tags):
                options |= {"labels": range(len(tags)), "class_names": tags}
        if task == "segmentation" or (y.dtype.kind == "i" and (y == PADDING_LABEL).any()):
            options.setdefault("ignore_label", PADDING_LABEL)
        return options

    def _has_columns_for(self, gate: Gate, arguments: Mapping[str, Any]) -> bool:
        """Return whether `gate` can be evaluated without the per-row options."""
        if requires_row_option(gate.key, self.row_option_names):
            return False
        return gate.slice_column is None or gate.slice_column in arguments.get("slices", ())

    def prepare_scores(
        self, arguments: dict[str, Any], are_logits: bool
    ) -> tuple[dict[str, Any], str | None]:
        """Return `arguments` and their `score_kind`, as probabilities if `threshold` is set.

        Only logits are converted: `are_logits` marks them, as do values outside [0, 1], unless the
        `score_kind` option says otherwise. In a task without classes, the scores become `y_pred`.
        """
        if self._predicts_numbers:
            others = {name: value for name, value in arguments.items() if name != "scores"}
            return {"y_pred": arguments.get("scores")} | others, None
        score_kind = self.options.get("score_kind") or ("logit" if are_logits else None)
        if "threshold" not in self.options or (scores := arguments.get("scores")) is None:
            return arguments, score_kind
        if score_kind in (None, "auto") and ((scores < 0) | (scores > 1)).any():
            score_kind = "logit"
        if score_kind != "logit":
            return arguments, score_kind
        probabilities = compute_probabilities(arguments, self.options.get("task"))
        return arguments | {"scores": probabilities}, "probability"

    def evaluate(
        self, name: str, outputs: ModelOutputs, coverage: Coverage, model: Any
    ) -> Report | None:
        """Return the report on `outputs`, or None as described in `build_report`."""
        arguments, score_kind = self.prepare_scores(outputs.arguments, outputs.are_logits)
        options = self.get_options(name, arguments, model) | {"score_kind": score_kind}
        rows = replace(outputs, arguments=arguments)
        if "task" not in options and has_entity_tags(rows, options):
            options["task"] = TOKEN_CLASSIFICATION.name
        if options.get("task") == TOKEN_CLASSIFICATION.name:
            rows = group_sentences(rows)
        options = align_row_options(options, rows.row_indices, coverage.row_count)
        return self.build_report(
            name,
            lambda: evaluate(**(rows.arguments | options)),
            has_diverged=has_non_finite_scores(outputs.arguments),
            coverage=coverage,
            evaluated_count=len(np.unique(outputs.row_indices)),
        )

    def build_report(
        self,
        name: str,
        compute_report: Callable[[], Report],
        *,
        has_diverged: bool,
        coverage: Coverage,
        evaluated_count: int,
    ) -> Report | None:
        """Call `compute_report`, and record partial coverage and unevaluated gates in the result.

        An `InputError` before the first report on a data set is a configuration error, and is
        raised. A later one, or one from a model that `has_diverged`, is logged, and gives None.
        """
        try:
            report = compute_report()
        except InputError as error:
            if name not in self._metric_keys and not has_diverged:
                raise
            LOGGER.warning("Skipped the %s report. %s", name, error)
            return None
        known_keys = self._metric_keys.get(name, [])
        self._metric_keys[name] = list(dict.fromkeys([*known_keys, *report.metrics]))
        if coverage.is_partial:
            report = mark_partial(report, evaluated_count, coverage.row_count)
        if name in self._gated_names:
            evaluated_gates = {result.gate for result in report._results.gates}
            report = add_failed_gates(
                report,
                [gate.text for gate in self._gates if gate.text not in evaluated_gates],
                "This gate needs a per-row option, which applies only to the validation set.",
            )
        return report

    def get_metrics(
        self, name: str, report: Report | None, monitored_keys: Iterable[str]
    ) -> dict[str, float]:
        """Return the metrics of `report`, including the valid `monitored_keys`.

        A key that only earlier reports had is NaN, so that a monitor still finds it. Without a
        report, so are `monitored_keys`.
        """
        missing = dict.fromkeys(self._metric_keys.get(name, ()), np.nan)
        if report is None:
            return missing | dict.fromkeys(monitored_keys, np.nan)
        metrics, keys = report.metrics, [*report._results.headline.requested_keys, *monitored_keys]
        return missing | metrics | {key: metrics[key] for key in keys if key in metrics}


def has_non_finite_scores(arguments: Mapping[str, Any]) -> bool:
    """Return whether the "scores" in `arguments`, or else "y_pred", contain NaN or infinity."""
    scores = arguments.get("scores", arguments.get("y_pred"))
    return scores is not None and scores.dtype.kind == "f" and not np.isfinite(scores).all()


def _validate_threshold(options: Mapping[str, Any]) -> None:
    """Raise `InputError` if the `threshold` option is set and cannot be a probability."""
    if (threshold := options.get("threshold")) is None:
        return
    if not all(is_number(value) and 0 < value < 1 for value in list_thresholds(threshold)):
        raise InputError(
            f"In a training hook, threshold must be a probability in (0, 1); got {threshold!r}."
        )
    if options.get("score_kind") == "decision":
        raise InputError(
            "In a training hook, threshold is a probability, which score_kind='decision' does not "
            "provide. Use score_kind='logit' or 'probability', or remove threshold."
        )


def _get_class_names(model: Any) -> list[str]:
    """Return the class names of `model` or of the model that it wraps, or an empty list."""
    for candidate in (model, getattr(model, "model", None)):
        id2label = getattr(getattr(candidate, "config", None), "id2label", None) or {}
        names = getattr(candidate, "class_names", None)
        names = [id2label[key] for key in sorted(id2label, key=int)] if names is None else names
        if len(names) and names[0] != "LABEL_0":
            return list(map(str, names))
    return []
