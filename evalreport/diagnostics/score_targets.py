"""The search targets for systematic errors: outcomes that differ from what the scores predict."""

import itertools
from typing import Any

import numpy as np

from evalreport.aggregation.scored_events import EventTable, EventType
from evalreport.aggregation.statistics import AggregatedData
from evalreport.diagnostics.search_targets import (
    MIN_LOSS_RATIO,
    Contrast,
    SearchTarget,
    compute_mean_contrast,
)
from evalreport.diagnostics.task_diagnostics import get_task_diagnostics
from evalreport.schema.input_schema import InputSchema
from evalreport.uncertainty.score_residuals import Deviation, EventModel, ScoreResiduals
from evalreport.utils import formatting
from evalreport.utils.arrays import compute_dot_product
from evalreport.utils.types import Array

_MIN_ODDS_RATIO = 1.2
"""Tuned: the smallest reported ratio between a subset's odds and the odds that it should have."""
_MAX_CALIBRATED_Z = 3
"""Tuned: the scores agree with a subset whose rate is within this many standard errors."""


def build_event_targets(
    event: EventType, table: EventTable, groups: Array | None, schema: InputSchema
) -> list[SearchTarget]:
    """Build the search targets for deviations of one event from its recalibrated scores.

    The list is empty unless both outcomes of the event have positive weight.
    """
    has_weight = table.get_weight_powers()[0] > 0
    if not (has_weight & table.outcomes).any() or not (has_weight & ~table.outcomes).any():
        return []
    assert schema.score_format is not None
    contrasts = _EventContrasts(EventModel(table), schema.score_format.is_probabilistic)

    def build_target(key: str, title: str, deviation: Deviation) -> SearchTarget:
        """Build the target of one deviation from the recalibrated scores."""
        losses = ScoreResiduals(contrasts.model, deviation, groups)
        is_rate = deviation != "lower_slope"
        compare = contrasts.compare_rates if is_rate else contrasts.compare_log_losses
        target = SearchTarget(key, title, losses, compare, kind="systematic")
        has_both_directions = is_rate and event.class_index is not None
        return (
            target._replace(is_reference=contrasts.is_reference) if has_both_directions else target
        )

    if event.class_index is None:
        return [build_target("top_1_accuracy", "top-1 accuracy", "lower_rate")]
    label = schema.labels[event.class_index]
    name = formatting.format_quoted(schema.class_names[event.class_index])
    rate = f"class_rate/{label}", f"the rate of {name}"
    targets = [build_target(*rate, "higher_rate"), build_target(*rate, "lower_rate")]
    if event.has_own_score:
        loss = (
            ("log_loss", "log loss")
            if schema.is_binary
            else (f"class_log_loss/{label}", f"the log loss of {name}")
        )
        targets.append(build_target(*loss, "lower_slope"))
    return targets


def build_score_targets(aggregated: AggregatedData) -> list[SearchTarget]:
    """Build the targets of every scored event of the kept rows."""
    rows = aggregated.overall.rows
    assert rows is not None
    return [
        target
        for event, table in aggregated.events.items()
        for target in build_event_targets(event, table, rows.record.groups, aggregated.schema)
    ]


def find_label_columns(aggregated: AggregatedData) -> set[str]:
    """Return the slice columns that restate the true labels, such as a class's superclass.

    Given the score, such a column predicts the outcome for any model, so its residuals say
    nothing of this one. It either determines a class, or is determined by the class.
    """
    task = get_task_diagnostics(aggregated.schema.task)
    label_columns = task.find_target_columns(aggregated)
    if aggregated.schema.score_format is None:
        return label_columns
    keys = sorted(aggregated.slices, key=lambda key: key[0])
    for name, column_keys in itertools.groupby(keys, key=lambda key: key[0]):
        counts = [
            aggregated.slices[key].counts.compute_confusion_counts(aggregated.schema)
            for key in column_keys
        ]
        # Both masks have shape (slice_count, n_classes).
        has_class = np.array([count.support > 0 for count in counts])
        lacks_class = np.array([count.negatives > 1e-9 * count.total for count in counts])
        varies = has_class.any(axis=0) & lacks_class.any(axis=0)
        determines_class = (varies & ~(has_class & lacks_class).any(axis=0)).any()
        if len(counts) > 1 and (determines_class or has_class.sum(axis=0).max() <= 1):
            label_columns.add(name)
    return label_columns


class _EventContrasts:
    """Compares the outcomes in subsets of an event's entries with the scores' predictions."""

    def __init__(self, model: EventModel, has_probabilities: bool) -> None:
        self.model = model
        self._weights = model.table.get_weight_powers()[0]
        self._outcomes = model.table.outcomes
        self._probabilities = model.predict_probabilities()
        # Decision values have no scale, so their recalibration stands in for them.
        self._log_odds = model.table.scores
        if not has_probabilities:
            self._log_odds = model.log_odds + np.diff(np.log(model.outcome_weights))

    def _compute_expected_mean(self, subset: Array, if_negative: Any, if_positive: Any) -> float:
        """Return the predicted mean in `subset` of a value that depends on the outcome."""
        probabilities = self._probabilities[subset]
        outcome_probabilities = np.stack([1 - probabilities, probabilities])
        weights = outcome_probabilities * self.model.weight_powers[0, subset]
        weights *= self.model.outcome_weights[:, None]
        return float((weights[0] * if_negative + weights[1] * if_positive).sum() / weights.sum())

    def compare_rates(self, subset: Array) -> Contrast | None:
        """Return the observed and the predicted rate, if their odds differ enough.

        Return None unless the odds ratio exceeds `_MIN_ODDS_RATIO` to the power of the weight share
        outside `subset`.
        """
        rate, complement_rate, _ = compute_mean_contrast(
            self._outcomes.astype(np.float64), self._weights, subset
        )
        expected = self._compute_expected_mean(subset, 0, 1)
        # The subset is part of the fit, which moves towards it by its share of the weight.
        complement_share = 1 - self._weights[subset].sum() / self._weights.sum()
        low, high = sorted([rate * (1 - expected), expected * (1 - rate)])
        is_relevant = high > _MIN_ODDS_RATIO**complement_share * low
        return Contrast(rate, complement_rate, expected) if is_relevant else None

    def compare_log_losses(self, subset: Array) -> Contrast | None:
        """Return the observed and predicted log loss in `subset`, or None if their ratio is low.

        The ratio must exceed `MIN_LOSS_RATIO` to the power of the weight share outside `subset`.
        """
        if_negative = np.logaddexp(0, self._log_odds)
        if_positive = if_negative - self._log_odds
        loss, complement_loss, _ = compute_mean_contrast(
            np.where(self._outcomes, if_positive, if_negative), self._weights, subset
        )
        expected = self._compute_expected_mean(subset, if_negative[subset], if_positive[subset])
        complement_share = 1 - self._weights[subset].sum() / self._weights.sum()
        is_relevant = loss > MIN_LOSS_RATIO**complement_share * expected
        return Contrast(loss, complement_loss, expected) if is_relevant else None

    def is_reference(self, subset: Array) -> bool:
        """Return whether the bias is better attributed to the entries outside `subset`.

        After recalibration, a bias of some rows is an opposite bias of the others. The reference
        is the side that the scores fitted before recalibration, or else the larger side.
        """
        from scipy import special  # Imported here so that `evaluate` does not load SciPy.

        mask = np.zeros(len(self._weights), dtype=bool)
        mask[subset] = True
        residuals = self._outcomes - special.expit(self._log_odds)
        is_calibrated, is_complement_calibrated = (
            compute_dot_product(self._weights * side, residuals) ** 2
            < _MAX_CALIBRATED_Z**2
            * compute_dot_product(self.model.table.get_weight_powers()[1] * side, residuals**2)
            for side in (mask, ~mask)
        )
        if is_calibrated != is_complement_calibrated:
            return bool(is_calibrated)
        return bool(self._weights[subset].sum() > self._weights.sum() / 2)
