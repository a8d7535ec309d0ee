"""Binary events that have a score in every row, such as "the row has class 2".

The tests of residuals given the score need nothing else of a task. Different rows' outcomes of
one event are independent, whereas the events of one row are not, so each is tested separately.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.histogram import Histogram, HistogramBuilder
from evalreport.utils.arrays import safe_divide
from evalreport.utils.parallel import split_rows_for_cache
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.scores import get_ranking_scores, to_log_odds, to_probability

MAX_CLASS_EVENTS = 10
"""Tuned: with more classes than this, only the top-scored class of each row is an event."""
_HISTOGRAM_BUILDER = HistogramBuilder(512)
_EPSILON = float(np.finfo(np.float64).eps)


class EventType(NamedTuple):
    """The event that a row has a class."""

    class_index: int | None
    """None stands for the class with the row's highest score."""
    has_own_score: bool = False
    """Whether the score comes from a binary classifier, and does not compete with others."""


class EventTable(NamedTuple):
    """The scores and outcomes of one event. An entry is a row, or the rows of a histogram bin."""

    scores: FloatArray
    """Log-odds, or decision values."""
    outcomes: Array
    weight_powers: FloatArray | None
    """Shape (3, n_entries): each entry's Σw, Σw² and Σw³. None for rows of weight 1."""

    @staticmethod
    def from_histogram(histogram: Histogram) -> "EventTable":
        """Return an entry for each outcome of each bin, at the mean score of its rows."""
        *powers, score_sums = np.hstack(np.split(histogram.sums, 2))
        scores = safe_divide(score_sums, powers[0], 0)
        return EventTable(scores, np.repeat([False, True], len(histogram.low)), np.array(powers))

    def get_weight_powers(self) -> FloatArray:
        """Return `weight_powers`, also for unweighted rows."""
        if self.weight_powers is None:
            return np.broadcast_to(1.0, (3, len(self.scores)))
        return self.weight_powers

    def to_histogram(self) -> Histogram:
        """Return the mergeable sums of the weight powers and the scores, by outcome and bin."""
        powers = self.get_weight_powers()
        terms = np.vstack([powers, powers[0] * self.scores])
        summands = np.vstack([terms * ~self.outcomes, terms * self.outcomes])
        order = np.argsort(self.scores)
        return _HISTOGRAM_BUILDER.build(self.scores[order], summands.take(order, axis=1))


ScoredEvents = dict[EventType, EventTable]
EventHistograms = dict[EventType, Histogram]


def merge_event_histograms(left: EventHistograms, right: EventHistograms) -> EventHistograms:
    """Return the histograms of the rows of both."""
    return {event: _HISTOGRAM_BUILDER.merge([left[event], right[event]]) for event in left}


def extract_single_label_events(batch: Batch, schema: InputSchema) -> ScoredEvents:
    """Return the events of scored rows that have one true class each.

    Binary scores give the positive class's event, and a confidence column gives the event that the
    prediction is correct. A matrix gives those of `extract_matrix_events`.
    """
    assert batch.scores is not None
    pairs = batch.class_pairs
    if schema.has_binary_scores:
        positive = schema.positive_class_index
        scores = batch.scores.values[:, positive].astype(np.float64)
        if _has_probabilities(schema):
            scores = to_log_odds(scores, schema)
        table = EventTable(scores, pairs.truth == positive, _compute_weight_powers(batch))
        return {EventType(positive, has_own_score=True): table}
    if not schema.scored_classes:
        scores = _convert_to_log_odds(batch.scores.values[:, 0], schema)
        is_correct = pairs.truth == pairs.predicted
        return {EventType(None): EventTable(scores, is_correct, _compute_weight_powers(batch))}
    return extract_matrix_events(
        batch, schema, lambda classes: pairs.truth == classes, has_own_scores=False
    )


def extract_matrix_events(
    batch: Batch, schema: InputSchema, has_class: Callable[[Array], Array], *, has_own_scores: bool
) -> ScoredEvents:
    """Return the top-scored class's event and, up to `MAX_CLASS_EVENTS` columns, each class's.

    `has_class` maps a class index for each row to whether that row has the class. `has_own_scores`
    says whether each column comes from a separate binary classifier.
    """
    assert batch.scores is not None
    values, classes = batch.scores.values, np.array(schema.scored_classes)
    top_columns = np.concatenate(
        [values[rows].argmax(axis=1) for rows in split_rows_for_cache(*values.shape)]
    )
    columns_by_event = {EventType(None): top_columns}
    if len(classes) <= MAX_CLASS_EVENTS:
        columns_by_event |= {
            EventType(class_index, has_own_scores): np.broadcast_to(column, len(batch))
            for column, class_index in enumerate(schema.scored_classes)
            if class_index < schema.n_classes
        }
    rows, weight_powers = np.arange(len(batch)), _compute_weight_powers(batch)
    return {
        event: EventTable(
            _convert_to_log_odds(get_ranking_scores(batch.scores, rows, columns), schema),
            has_class(classes[columns]),
            weight_powers,
        )
        for event, columns in columns_by_event.items()
    }


def _has_probabilities(schema: InputSchema) -> bool:
    """Return whether the scores can be converted to probabilities."""
    assert schema.score_format is not None
    return schema.score_format.is_probabilistic


def _convert_to_log_odds(ranking_scores: Array, schema: InputSchema) -> FloatArray:
    """Return the finite log-odds of a column of scores. Decision values stay as they are."""
    if not _has_probabilities(schema):
        return ranking_scores.astype(np.float64)
    probabilities = to_probability(ranking_scores, 0, schema).clip(_EPSILON, 1 - _EPSILON)
    log_odds: FloatArray = np.log(probabilities) - np.log1p(-probabilities)
    return log_odds


def _compute_weight_powers(batch: Batch) -> FloatArray | None:
    """Return w, w² and w³ of each row, or None without weights."""
    return None if batch.weights is None else batch.weights ** np.arange(1, 4)[:, None]
