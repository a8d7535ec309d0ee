"""User-defined metrics, whose intervals come from a jackknife over blocks of units."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.metrics.base import Metric, MetricInputs, MetricValue, UndefinedMetric
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.conventions import get_metric_conventions
from evalreport.schema import user_metric
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod, SymmetricInterval
from evalreport.stats.sampling_design import NoInterval
from evalreport.utils.sorting import factorize_keys
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.sample import Sample

_LOG = logging.getLogger("evalreport")
BLOCK_COUNT = 30
_T_QUANTILE = 2.05  # Student's t at 0.975, with BLOCKS - 1 degrees of freedom.
FUNCTION_ERROR_PREFIX = "its function raised"
_MIN_COUNT = 10  # The minimum number of units, of units in a class and of errors.


@dataclass(frozen=True)
class UserMetric(Metric):
    """A metric that calls the function of the user's `Metric`."""

    declared: user_metric.Metric

    def _build_arguments(self, rows: RowData) -> tuple[Array, Array]:
        """Return y, and the predictions or scores, as the user's function receives them."""
        record, schema = rows.record, rows.schema
        y, y_pred = get_metric_conventions(schema.task).decode_labels(rows)
        if self.needs == "predictions":
            return y, y_pred
        if schema.has_binary_scores and schema.score_format is not None:
            return y, rows.probability if schema.score_format.is_probabilistic else rows.score
        if record.all_scores is None:
            raise UndefinedMetric("only one score per row is stored")
        return y, record.all_scores

    def _call_function(self, rows: RowData, arguments: tuple[Array, Array], mask: Array) -> float:
        """Call the user's function on copies of the rows in `mask`.

        Any weights are passed as `sample_weight`. An exception or a non-finite result raises
        `UndefinedMetric`.
        """
        weights = rows.record.weights
        keywords = {} if weights is None else {"sample_weight": weights[mask]}
        try:
            value = float(self.declared.function(*(array[mask] for array in arguments), **keywords))
        except Exception as error:  # Its message may hold rows or a credential, so it is not kept.
            _LOG.warning("The function of %r raised.", self.description.key, exc_info=True)
            raise UndefinedMetric(f"{FUNCTION_ERROR_PREFIX} {type(error).__name__}") from None
        if not math.isfinite(value):
            raise UndefinedMetric(f"its function returned {value}")
        return value

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Call the user's function on all rows."""
        if (rows := data.state.rows) is None:
            raise UndefinedMetric("it needs the rows, and this report has only their counts")
        return MetricValue(
            self._call_function(
                rows, self._build_arguments(rows), np.ones(len(rows.record), dtype=bool)
            )
        )

    def _compute_block_jackknife(self, units: Sample) -> Influence:
        """Return the influences of up to `BLOCK_COUNT` seeded blocks, by leaving out each.

        Raise `NoInterval` below `_MIN_COUNT` effective units, or if the function fails on a subset.
        """
        rows, key = units.rows, self.description.key
        if key not in rows.cache:
            if units.effective_size < _MIN_COUNT:
                raise NoInterval(
                    f"an interval needs {_MIN_COUNT} {units.schema.sampling_unit_noun}s"
                )
            unit_codes = np.arange(len(rows.record))
            if rows.groups is not None:  # In the order of the rows, whatever their names.
                unit_codes = factorize_keys(rows.groups)[0]
            unit_count = int(unit_codes.max()) + 1
            blocks = (np.random.default_rng(0).permutation(unit_count) % BLOCK_COUNT).take(
                unit_codes
            )
            try:
                arguments = self._build_arguments(rows)
                leave_out_values = [
                    self._call_function(rows, arguments, blocks != block)
                    for block in range(min(unit_count, BLOCK_COUNT))
                ]
            except UndefinedMetric as reason:
                raise NoInterval(f"on a subset of the rows, {reason}") from None
            rows.cache[key] = Influence.from_rows(
                np.mean(leave_out_values) - np.array(leave_out_values)
            )
        influence: Influence = rows.cache[key]
        return influence

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the block jackknife's interval method, or raise `NoInterval`."""
        if units.schema.has_classes:
            _check_class_sizes(units)
        influence = self._compute_block_jackknife(units)
        error = math.sqrt(units.design.compute_variance(influence))
        return SymmetricInterval(_T_QUANTILE * error + influence.compute_typical_magnitude())

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return each block's jackknife influence, or None if it cannot be computed."""
        try:
            return self._compute_block_jackknife(model.units)
        except NoInterval:
            return None


def _check_class_sizes(units: Sample) -> None:
    """Raise `NoInterval` if the median class size or the error count is below `_MIN_COUNT`.

    In a binary task, the smaller class counts. Errors are checked only if there are predictions.
    """
    class_sizes = units.class_sizes[units.class_sizes > 0]
    error_weight = units.count_model.error_weight
    error_count = units.confusion_counts.fn.sum() / error_weight if error_weight else 0
    if (
        not len(class_sizes)
        or np.median(class_sizes) < _MIN_COUNT
        or (units.schema.is_binary and class_sizes.min() < _MIN_COUNT)
    ):
        raise NoInterval(
            f"an interval needs {_MIN_COUNT} {units.schema.sampling_unit_noun}s in a class"
        )
    if units.schema.has_predictions and error_count < _MIN_COUNT:
        raise NoInterval(f"an interval needs {_MIN_COUNT} errors to estimate the variance")


def build_user_metric(declared: user_metric.Metric) -> UserMetric:
    """Return the metric that implements a user's declaration."""
    description = MetricDescription(
        declared.key,
        declared.key,
        f"A custom function of the {declared.needs}. Its interval is approximate, from a "
        f"jackknife over {BLOCK_COUNT} blocks of the data.",
        higher_is_better=bool(declared.higher_is_better),
        is_approximate=True,
    )
    keeps: Literal["scores", "rows"] = "scores" if declared.needs == "scores" else "rows"
    return UserMetric(
        description,
        declared,
        outcomes="rows",
        needs="scores" if declared.needs == "scores" else "predictions",
        range=(-math.inf, math.inf),
        retained_data=keeps,
    )
