"""The analysis options, which are parsed and validated before any data is aggregated."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from evalreport.aggregation.ranking import RankingPlan
from evalreport.diagnostics.review_options import parse_review_details
from evalreport.metrics.gate_syntax import Gate, parse_gate
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.task_metrics import TaskMetrics, get_task_metrics
from evalreport.results.report import Evaluation
from evalreport.results.review import ReviewDetails
from evalreport.schema import user_metric
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.schema.task import Task
from evalreport.utils import formatting, limits
from evalreport.utils.errors import InputError, mark_argument
from evalreport.validation.labels import as_text


@dataclass(frozen=True)
class ReportRequest:
    """The parsed options that control the analysis, as opposed to how the input is read."""

    metric_set: MetricSet
    """The task's metrics, with those that the options name."""
    title: str | None = None
    primary_metric: str | None = None
    gates: tuple[Gate, ...] = ()
    baseline: Evaluation | None = None
    logs_predictions: bool = False
    requested_keys: tuple[str, ...] = ()
    """The keys that the `metrics` option names."""
    reweights: bool = False
    """Whether the `prevalence` option reweights the rows."""
    require_same_test_set: bool = True
    equivalence_margin: float | None = None
    review: ReviewDetails = field(default_factory=ReviewDetails)

    @property
    def needs_rows(self) -> bool:
        """Whether a stream must keep every row."""
        return self.metric_set.needs_rows or self.reweights

    def build_ranking_plan(self, schema: InputSchema, row_count: int = 0) -> RankingPlan:
        """Plan the ranking statistics that the slices and a paired comparison will need.

        `row_count` is left out by a stream, which limits the scores that it ranks exactly.
        """
        default_key = "roc_auc" if schema.is_binary and schema.has_default_threshold else None
        slice_keys = [
            self.primary_metric or default_key,
            *(gate.key for gate in self.gates if gate.slice_column),
        ]
        # Per-row terms of ranking averages are slow, so only likely comparisons keep them.
        record = self.baseline.record if self.baseline else None
        block_sums = self.baseline.results.block_sums if self.baseline else None
        is_cheap = row_count * len(schema.scored_classes) <= limits.MAX_DEFAULT_PAIRED_SCORES
        paired_keys = [
            self.primary_metric,
            *(gate.key for gate in self.gates),
            *((record.metric_terms or ()) if record else ()),
            *(block_sums.metrics if block_sums else ()),
            *self.requested_keys,
            "roc_auc_macro" if is_cheap or self.logs_predictions else None,
        ]
        return self.metric_set.build_ranking_plan(
            schema, filter(None, slice_keys), paired_keys=filter(None, paired_keys)
        )

    def validate(self, schema: InputSchema) -> None:
        """Raise `InputError` if a key, gate or baseline is incompatible with `schema`.

        If the scores were excluded, only `validate_classes` runs.
        """
        self.validate_classes(schema)
        # Excluded scores make their metrics undefined, and must not fail the whole report.
        if schema.scores_excluded_reason:
            return
        option_keys = [
            ("primary_metric", self.primary_metric),
            *(("metrics", key) for key in self.requested_keys),
        ]
        for option, key in option_keys:
            if key is not None and (
                reason := self.metric_set.get_definition(key).get_unsupported_reason(schema)
            ):
                raise InputError(
                    f"{mark_argument(option, key)} cannot be computed, because {reason}."
                )

    def validate_slice_columns(self, columns: Collection[str]) -> None:
        """Raise `InputError` if a gate names a slice column that is not in `columns`."""
        for gate in self.gates:
            if gate.slice_column is not None and gate.slice_column not in columns:
                raise InputError(
                    f"The gate {gate.text!r} names the slice column {gate.slice_column!r}, but "
                    f"{mark_argument('slices')} has "
                    f"{formatting.join_reprs(columns) or 'none'}. Pass it there."
                )

    def validate_classes(self, schema: InputSchema) -> None:
        """Raise `InputError` if a key names an unknown class, or the baseline shares no class.

        A baseline of another task also raises it.
        """
        for gate in self.gates:
            self.metric_set.catalog.validate_key(gate.key, schema, f"The gate {gate.text!r}")
        if self.primary_metric is not None:
            self.metric_set.catalog.validate_key(
                self.primary_metric, schema, mark_argument("primary_metric")
            )
        for key in self.requested_keys:
            self.metric_set.catalog.validate_key(key, schema, mark_argument("metrics"))
        if self.baseline is not None:
            baseline_schema = self.baseline.results.schema
            shares_classes = not schema.has_classes or any(
                str(label) in baseline_schema.class_index_by_text for label in schema.labels
            )
            if baseline_schema.task != schema.task or not shares_classes:
                raise InputError(
                    f"The baseline is a {baseline_schema.task} report"
                    f"{_list_labels(baseline_schema)}, and this is {schema.task}"
                    f"{_list_labels(schema)}. Pass a baseline for the same task and classes."
                )


def _list_labels(schema: InputSchema) -> str:
    """Return a phrase with the first labels of `schema`, or "" if it has no classes."""
    return f" with the labels {list(schema.labels[:5])}" if schema.has_classes else ""


def parse_request(options: Options, task: Task, baseline: Evaluation | None) -> ReportRequest:
    """Parse and validate the metric keys, gates and title in `options`, for `task`.

    `costs` and `ordinal` add their metrics, the first of which is the default primary metric.
    """
    metric_items = _to_list(options.get("metrics"))
    user_metrics = [item for item in metric_items if isinstance(item, user_metric.Metric)]
    key_parser = _KeyParser(get_task_metrics(task), user_metrics)
    implied_keys = ["cost"] if options.get("costs") is not None else []
    if options.get("ordinal") is True:
        implied_keys += ["kappa_quadratic", "mae"]
    requested_keys = [
        key_parser.parse_key(getattr(item, "key", item), mark_argument("metrics"))
        for item in (*implied_keys, *metric_items)
    ]
    primary_metric = options.get("primary_metric")
    if primary_metric is not None:
        primary_metric = key_parser.parse_key(primary_metric, mark_argument("primary_metric"))
    elif implied_keys:
        primary_metric = implied_keys[0]
    gates = []
    for text in _to_list(options.get("require")):
        gate = parse_gate(text, key_parser.metric_set.catalog)
        gates.append(replace(gate, key=key_parser.parse_key(gate.key, f"The gate {text!r}")))
        if gate.is_relative and baseline is None:
            raise InputError(
                f"The gate {gate.text!r} refers to the baseline, but there is none. Pass "
                f"{mark_argument('baseline')}."
            )
    require_same_test_set = options.get("require_same_test_set")
    if not isinstance(require_same_test_set, bool | np.bool_ | None):
        raise InputError(
            f"{mark_argument('require_same_test_set')} must be True or False; got "
            f"{require_same_test_set!r}."
        )
    title = options.get("title")
    return ReportRequest(
        key_parser.metric_set,
        None if title is None else as_text(str(title), mark_argument("title")),
        primary_metric,
        tuple(gates),
        baseline,
        requested_keys=tuple(dict.fromkeys(requested_keys)),
        reweights=options.get("prevalence") is not None,
        require_same_test_set=require_same_test_set is None or bool(require_same_test_set),
        equivalence_margin=_parse_equivalence_margin(options.get("equivalence_margin")),
        review=parse_review_details(options),
    )


def _parse_equivalence_margin(margin: Any) -> float | None:
    """Return `margin` as a float, or raise `InputError` unless it is None or a number >= 0."""
    if margin is None:
        return None
    if isinstance(margin, bool) or not isinstance(margin, Real) or not 0 <= float(margin) < np.inf:
        raise InputError(
            f"{mark_argument('equivalence_margin')} must be a finite number of at least 0, in the "
            f"units of the primary metric; got {margin!r}."
        )
    return float(margin)


def _to_list(value: Any) -> list[Any]:
    """Convert None, a single item or an iterable of items to a list."""
    if value is None:
        return []
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


class _KeyParser:
    """Validates metric keys, and collects the metrics that they name in `metric_set`."""

    def __init__(self, task: TaskMetrics, user_metrics: list[user_metric.Metric]) -> None:
        self._task = task
        reserved_keys = {"gates_passed", *task.metric_set.metrics, *task.metric_set.columns}
        for key in (metric.key for metric in user_metrics):
            if (
                key.lower() in reserved_keys
                or key.endswith("_by_class")
                or task.find_named_metric(key, "Metric")
            ):
                raise InputError(f"There is a metric {key!r} already. Give yours another key.")
            reserved_keys.add(key.lower())
        self.metric_set = task.metric_set.with_named(map(task.build_user_metric, user_metrics))

    def parse_key(self, key: Any, argument: str) -> str:
        """Return the canonical form of `key`. `argument` names its source in error messages."""
        if named := self._task.resolve_named_key(key, argument):
            canonical_key, metric = named
            self.metric_set = self.metric_set.with_named([metric])
            return canonical_key
        if callable(key):
            raise InputError(f'{argument} holds a function. Pass Metric("its_key", function).')
        catalog = self.metric_set.catalog
        return catalog.validate_key(
            catalog.strip_prefix(key) if isinstance(key, str) else key, None, argument
        )
