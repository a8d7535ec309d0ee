"""Select a score format by testing the candidates against `y_pred` and `y`.

The default candidate is replaced or rejected only for an alternative that predicts the true classes
significantly better than chance. Significant evidence from `y_pred` alone can only cause the scores
to be omitted.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evalreport.utils.errors import SCORES, Y_PRED, InputError, Y
from evalreport.utils.types import Array, Label
from evalreport.validation.evidence import (
    compute_advantage_z_score,
    is_more_accurate,
    is_significantly_better,
)
from evalreport.validation.resolver.candidates import Candidate, CandidateSet
from evalreport.validation.resolver.significance import (
    are_pairwise_classifiers,
    is_better_than_chance,
)

# Tuned: the fraction of predictions that a candidate must reproduce to count as their source.
MIN_AGREEMENT_RATE = 0.98
# Tuned. Probabilities that are fitted separately from the predictions, as an SVC's are, can be
# weakly anticorrelated with them. An alternative must multiply the probability of the predicted
# class by this ratio. The largest ratio among 900 weak binary SVCs was 2.3.
_MIN_PROBABILITY_RATIO = 1.5
_MIN_BINARY_PROBABILITY_RATIO = 2.5
_MIN_EXACT_AGREEMENT_ROWS = 100


class AmbiguousScoresError(Exception):
    """No candidate is supported. The message gives the cause and the option to pass."""


@dataclass(frozen=True)
class ScoreSample:
    """A sample of the rows that have a valid prediction. Codes are indices into `classes`."""

    classes: list[Label]
    true_codes: Array
    predicted_codes: Array | None
    scores: Array

    @cached_property
    def predictions_vary(self) -> bool:
        """Return whether at least two classes are predicted."""
        return self.predicted_codes is not None and bool(
            (self.predicted_codes != self.predicted_codes[0]).any()
        )

    def has_threshold(self) -> bool:
        """Return whether a threshold on the first score column reproduces binary predictions.

        The threshold may apply in either direction. True if predictions are absent or constant.
        """
        if not self.predictions_vary:
            return True
        first, second = (self.scores[self.predicted_codes == code, 0] for code in (0, 1))
        return bool(first.max() <= second.min() or second.max() <= first.min())


class Selection(NamedTuple):
    """The result of `select_candidate`."""

    candidate: Candidate
    evidence: str = ""
    """A clause to append to the candidate's claim."""


class CandidateEvaluation:
    """The predictions that one candidate implies for a sample."""

    def __init__(self, candidate: Candidate, sample: ScoreSample) -> None:
        """Map the sample's classes to the candidate's columns, or to -1 if they have none."""
        self.candidate = candidate
        self._sample = sample
        column_by_label = {label: column for column, label in enumerate(candidate.classes)}
        columns = np.array([column_by_label.get(label, -1) for label in sample.classes])
        self._true_columns = columns[sample.true_codes]
        self._predicted_columns = (
            None if sample.predicted_codes is None else columns[sample.predicted_codes]
        )

    @cached_property
    def _class_scores(self) -> Array:
        """Return the transformed scores, of shape (n_rows, len(candidate.classes))."""
        transform = self.candidate.transform
        scores = self._sample.scores
        return transform(scores, self._predicted_columns) if transform else scores

    @cached_property
    def _prediction_mask(self) -> Array:
        """Return a mask of the columns that the scores predict in each row, including ties.

        With two columns, a threshold fitted to `y_pred` replaces an argmax that disagrees with it.
        """
        scores = self._class_scores
        if scores.shape[1] > 2:
            is_maximum: Array = scores == scores.max(axis=1, keepdims=True)
            return is_maximum
        favors_first = scores[:, 0] >= scores[:, 1]
        favors_second = scores[:, 1] >= scores[:, 0]
        argmax_mask = np.column_stack([favors_first, favors_second])
        if self._predicted_columns is None:
            return argmax_mask
        is_positive = self._predicted_columns == 1
        is_constant = is_positive.all() or not is_positive.any()
        if is_constant or np.where(is_positive, favors_second, favors_first).all():
            return argmax_mask
        # A binary classifier can use any threshold. Use the one that gives as many positives.
        with np.errstate(invalid="ignore"):
            margin = np.nan_to_num(scores[:, 1] - scores[:, 0])
        negative_count = np.count_nonzero(~is_positive)
        threshold = np.partition(margin, negative_count)[negative_count]
        is_above = max(
            margin >= threshold, margin > threshold, key=lambda mask: np.sum(mask == is_positive)
        )
        is_tied = (margin == 0) & (threshold == 0)
        return np.column_stack([~is_above | is_tied, is_above | is_tied])

    def _predicts_columns(self, columns: Array) -> Array:
        """Return for each row whether the scores predict its entry of `columns`."""
        flat_indices = (
            np.arange(0, self._prediction_mask.size, self._prediction_mask.shape[1]) + columns
        )
        is_predicted: Array = self._prediction_mask.take(flat_indices) & (columns >= 0)
        return is_predicted

    @cached_property
    def matches_true(self) -> Array:
        """Return for each row whether the scores predict the class in `y`."""
        return self._predicts_columns(self._true_columns)

    @cached_property
    def matches_predicted(self) -> Array:
        """Return for each row whether the scores predict the class in `y_pred`."""
        assert self._predicted_columns is not None
        return self._predicts_columns(self._predicted_columns)

    @cached_property
    def exceeds_chance(self) -> bool:
        """Return whether the scores predict `y` significantly better than chance."""
        # Code 0 is a class with no column. `argmax` counts a tie as a single prediction.
        return is_better_than_chance(
            self._true_columns + 1, self._prediction_mask.argmax(axis=1) + 1
        )

    def is_plausible(self) -> bool:
        """Return whether the scores have the structure that the candidate implies.

        Only a pairwise candidate is tested. Any other gives True.
        """
        if not self.candidate.is_pairwise:
            return True
        has_column = self._true_columns >= 0
        return are_pairwise_classifiers(
            self._sample.scores[has_column],
            self._true_columns[has_column],
            self._class_scores[has_column],
        )

    def is_argmax_always_predicted(self) -> bool:
        """Return whether the predicted class has the highest score in every row."""
        return bool((self._class_scores.argmax(axis=1) == self._predicted_columns).all())

    @cached_property
    def predicted_log_probability(self) -> Array:
        """Return the log probability of each row's predicted class, clipped at log(0.01)."""
        assert self._predicted_columns is not None
        probability = self._class_scores[
            np.arange(len(self._class_scores)), self._predicted_columns
        ]
        log_probability: Array = np.log(
            np.clip(probability * (self._predicted_columns >= 0), 0.01, 1)
        )
        return log_probability


def select_candidate(candidate_set: CandidateSet, sample: ScoreSample) -> Selection:
    """Return the candidate that `sample` supports.

    Raises
    ------
    InputError
        If `y` confirms an alternative that cannot be accepted.
    AmbiguousScoresError
        If the evidence contradicts the default but does not confirm an alternative.
    """
    default = CandidateEvaluation(candidate_set.default, sample)
    alternatives = [
        CandidateEvaluation(candidate, sample) for candidate in candidate_set.alternatives
    ]
    if sample.predicted_codes is None:
        for alternative in alternatives:
            if _is_confirmed(alternative, default, sample) and alternative.is_plausible():
                raise InputError(_format_conflict(alternative, default, f"{Y} shows"))
        return Selection(default.candidate)
    acceptable = [entry for entry in alternatives if entry.candidate.action == "accept"]
    if default.matches_predicted.all():
        is_ambiguous = candidate_set.requires_evidence and any(
            alternative.matches_predicted.all() for alternative in acceptable
        )
        if not is_ambiguous:
            return Selection(default.candidate, ", which agrees with the predictions")
    for alternative in alternatives:
        if _explains_more_predictions(alternative, default, sample) and _should_replace_default(
            alternative, default, sample
        ):
            return Selection(alternative.candidate, ", as the predictions show")
    if candidate_set.requires_evidence:
        for alternative in acceptable or alternatives[:1]:
            if not is_more_accurate(
                default.matches_predicted, alternative.matches_predicted, sample.predicted_codes
            ):
                raise AmbiguousScoresError(_format_conflict(alternative, default, "it may be"))
    return Selection(default.candidate)


def _is_confirmed(
    alternative: CandidateEvaluation, default: CandidateEvaluation, sample: ScoreSample
) -> bool:
    """Return whether `alternative` predicts `y` better than both chance and `default`."""
    return (
        is_more_accurate(alternative.matches_true, default.matches_true, sample.true_codes)
        and alternative.exceeds_chance
    )


def _explains_more_predictions(
    alternative: CandidateEvaluation, default: CandidateEvaluation, sample: ScoreSample
) -> bool:
    """Return whether `alternative` reproduces predictions that `default` does not.

    It must reproduce more of them and at least `MIN_AGREEMENT_RATE`, or have the action "accept"
    and be significantly more accurate on them.
    """
    assert sample.predicted_codes is not None
    if alternative.candidate.action == "accept" and is_more_accurate(
        alternative.matches_predicted, default.matches_predicted, sample.predicted_codes
    ):
        return True  # A model's predictions need not all follow from its scores.
    return bool(
        alternative.matches_predicted.mean() >= MIN_AGREEMENT_RATE
        and alternative.matches_predicted.sum() > default.matches_predicted.sum()
    )


def _has_large_probability_ratio(
    alternative: CandidateEvaluation, default: CandidateEvaluation
) -> bool:
    """Return whether `alternative` gives the predicted classes a much higher probability.

    The ratio is a geometric mean over the rows where the candidates differ. The result is True if
    the scores are not probabilities.
    """
    if default.candidate.kind not in ("probability", "confidence"):
        return True
    log_ratios = alternative.predicted_log_probability - default.predicted_log_probability
    min_ratio = (
        _MIN_BINARY_PROBABILITY_RATIO
        if len(default.candidate.classes) == 2
        else _MIN_PROBABILITY_RATIO
    )
    return bool(log_ratios.sum() > np.count_nonzero(log_ratios) * np.log(min_ratio))


def _should_replace_default(
    alternative: CandidateEvaluation, default: CandidateEvaluation, sample: ScoreSample
) -> bool:
    """Return whether to select `alternative`, or raise if neither candidate is tenable.

    Only an alternative with the action "accept" that predicts `y` better than `default` and chance
    is selected, and never for constant predictions.
    """
    assert sample.predicted_codes is not None
    candidate = alternative.candidate
    is_exact = (
        len(sample.true_codes) >= _MIN_EXACT_AGREEMENT_ROWS
        and alternative.is_argmax_always_predicted()
    )
    # An SVC's inverted probabilities are no confidences: a threshold gives its predictions.
    is_exact_confidence = candidate.kind == "confidence" and is_exact and not sample.has_threshold()
    has_large_effect = is_exact_confidence or _has_large_probability_ratio(alternative, default)
    if not has_large_effect and (candidate.action != "accept" or not sample.predictions_vary):
        return False
    if not sample.predictions_vary:
        # Many candidates reproduce constant predictions, so only `y` is evidence.
        if is_significantly_better(alternative.matches_true, default.matches_true):
            raise AmbiguousScoresError(
                _format_conflict(alternative, default, f"{Y} and {Y_PRED} suggest")
            )
        return False
    z_score = compute_advantage_z_score(alternative.matches_true, default.matches_true)
    is_acceptable = candidate.action == "accept" and (has_large_effect or is_exact)
    if is_acceptable and z_score > 0 and alternative.exceeds_chance:
        return True
    fits_predictions = is_more_accurate(
        alternative.matches_predicted, default.matches_predicted, sample.predicted_codes
    )
    if (
        candidate.action == "raise"
        and fits_predictions
        and _is_confirmed(alternative, default, sample)
    ):
        raise InputError(_format_conflict(alternative, default, f"{Y} and {Y_PRED} show"))
    has_prediction_evidence = fits_predictions and not candidate.requires_true_labels
    if has_prediction_evidence or (z_score >= 0 and alternative.exceeds_chance):
        raise AmbiguousScoresError(_format_conflict(alternative, default, f"{Y_PRED} suggests"))
    return False


def _format_conflict(
    alternative: CandidateEvaluation, default: CandidateEvaluation, evidence: str
) -> str:
    """Return a message that contrasts two candidates. `evidence` is a subject and a verb."""
    return (
        f"As {SCORES} would usually be read, {default.candidate.claim}. But {evidence} that "
        f"{alternative.candidate.claim}. {alternative.candidate.fix}"
    )
