"""Evaluation batch by batch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from typing_extensions import Unpack

from evalreport.api.report import Report, build_request
from evalreport.builder.stream import StreamBuilder, choose_retention
from evalreport.diagnostics.request import ReportRequest
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options, add_options_to_signature
from evalreport.schema.row_columns import (
    COST_COLUMNS,
    MULTI_COLUMN_OPTIONS,
    PER_ROW_OPTIONS,
    get_row_columns,
)
from evalreport.tasks import get_task
from evalreport.utils.errors import InputError
from evalreport.validation.classes import parse_explicit_labels, resolve_classes
from evalreport.validation.decision_options import resolve_decision_options
from evalreport.validation.encoder import get_encoder
from evalreport.validation.prepare import RawArguments
from evalreport.validation.schema_inference import list_thresholds


class Accumulator:
    """Collects batches with `update` and other workers' rows with `merge`, for one `report`.

    The result does not depend on how the rows were split or ordered. A stream cannot look ahead,
    so classes need `labels`, `score_kind` defaults to "probability", and numeric slices must come
    already binned. Ranking metrics are exact up to 4 million scores (rows × classes). Past that
    the scores are binned, and the report states the error bound.

    Examples
    --------
    >>> accumulator = Accumulator(labels=[0, 1, 2])
    >>> accumulator.update([0, 1], [0, 2])
    >>> accumulator.update([2, 2], [2, 2])
    >>> accumulator.report().metrics["accuracy"]
    0.75
    """

    @add_options_to_signature
    def __init__(self, **options: Unpack[Options]) -> None:
        """Create an empty accumulator. Options with a value for each row go to `update`.

        Parameters
        ----------
        {options}
        """
        stream_options: Any = dict(options)
        self._request = build_request(stream_options)
        _validate_stream_options(stream_options)
        # The request has the baseline.
        stream_options = {
            **self._request.metric_set.get_encoder_options(stream_options),
            "baseline": None,
        }
        encoder = get_encoder(get_task(stream_options.get("task")))
        schema = encoder.build_fixed_schema(stream_options) or _resolve_classes(stream_options)
        self._request.validate_classes(schema)
        self._settings = _collect_settings(schema, stream_options, self._request)
        self._options = stream_options
        self.reset()

    def update(
        self,
        y: Any,
        y_pred: Any = None,
        scores: Any = None,
        sample_weight: Any = None,
        slices: Any = None,
        ids: Any = None,
        **columns: Any,
    ) -> None:
        """Add a batch, with the shapes that `evaluate` takes.

        Every batch must have the same arguments. An invalid batch changes nothing.
        """
        has_no_columns = not columns and sample_weight is None and slices is None and ids is None
        if has_no_columns and self._builder.buffer_small_batch(y, y_pred, scores):
            return
        if unknown := columns.keys() - {*PER_ROW_OPTIONS, "costs", "spacing"}:
            raise InputError(f"update() takes no {min(unknown)!r}. Pass options to Accumulator().")
        costs = columns.get("costs")
        if costs is not None and (
            self._options.get("costs") is None
            or len(get_row_columns({"costs": costs})) != len(costs)
        ):
            raise InputError(
                'update() takes the costs that are columns, as in costs={"fn": amounts}. Pass '
                'those that are numbers to Accumulator(), as in costs={"fp": 5} or '
                "costs={}."
            )
        columns |= {"sample_weight": sample_weight, "slices": slices, "ids": ids}
        spacing = columns.get("spacing")
        if spacing is not None and np.ndim(spacing) != 2:
            raise InputError(
                "update() takes spacing with shape (n_images, n_axes). Pass one that all images "
                "share to Accumulator()."
            )
        arguments = RawArguments.from_options(y, y_pred, scores, columns)
        self._builder.update(replace(arguments, spacing=spacing))

    def reset(self) -> None:
        """Discard the rows and keep the options, for example for the next epoch."""
        self._builder = StreamBuilder(self._options, choose_retention(self._request))

    def merge(self, other: Accumulator) -> None:
        """Add the rows of `other` in place. Both must have the same settings."""
        if not isinstance(other, Accumulator):
            raise InputError(f"Only an Accumulator can be merged, not a {type(other).__name__}.")
        for name, setting in self._settings.items():
            if other._settings[name] != setting:
                raise InputError(
                    f"The accumulators differ in {name}. Make them with the same options."
                )
        self._builder.merge(other._builder)

    def report(self) -> Report:
        """Return the report of the rows so far. More can be added afterwards."""
        return Report(self._builder.build_source(self._request))


def _resolve_classes(options: Any) -> InputSchema:
    """Return the schema of the `labels` option, and replace an iterator there with a list."""
    explicit_labels = parse_explicit_labels(options)
    if explicit_labels is None:
        raise InputError(
            "An Accumulator needs labels, since one batch may not hold every class. Pass "
            'labels=model.classes_, or task="regression" for numbers.'
        )
    if isinstance(options["labels"], Iterator):  # Parsing has consumed it.
        options["labels"] = explicit_labels.labels
    return resolve_classes(explicit_labels, [], options, get_task(options.get("task")))


def _validate_stream_options(options: Any) -> None:
    """Raise `InputError` for an option that needs all rows at once, or belongs to a batch."""
    if options.get("examples") is not None:
        raise InputError(
            "examples needs all rows at once, so that only those shown are read. Omit it, or use "
            "evaluate()."
        )
    per_row_options = list(get_row_columns(options))
    per_row_options += [name for name in MULTI_COLUMN_OPTIONS if options.get(name) is not None]
    if np.ndim(options.get("spacing")) == 2:
        per_row_options.append("spacing with shape (n_images, n_axes)")
    if per_row_options:
        raise InputError(f"{per_row_options[0]} belongs to each batch. Pass it to update().")
    if options.get("score_kind") == "auto":
        raise InputError(
            'A stream cannot infer the score format, so score_kind cannot be "auto". Pass '
            '"probability", "logit", "decision" or "confidence".'
        )


def _collect_settings(
    schema: InputSchema, options: Options, request: ReportRequest
) -> dict[str, object]:
    """Return what merged accumulators must agree in, by the names of the options that set it."""
    costs = options.get("costs")
    # A cost that the options omit may still be passed to `update` as a column.
    cost_columns = [
        column
        for cost_name, column in COST_COLUMNS.items()
        if isinstance(costs, Mapping) and cost_name not in costs
    ]
    return {
        "labels, class_names, pos_label, task or ignore_label": schema,
        "score_kind": options.get("score_kind") or "probability",
        "threshold": list_thresholds(options.get("threshold")),
        "costs, prevalence, ordinal, background_label or spacing": resolve_decision_options(
            schema, options, cost_columns
        ),
        "notes, metadata or dataset_name": request.review,
        "title, primary_metric, metrics or require": replace(request, baseline=None),
        "baseline": request.baseline and request.baseline.results.metric_values.values,
    }
