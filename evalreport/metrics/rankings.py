"""The metrics of how a class's scores rank the rows: ROC AUC, average precision and KS."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.ranking_statistic import RankingStatistic, ThresholdGradients
from evalreport.aggregation.threshold_table import ThresholdTable
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.ranking_column import RankingColumn
from evalreport.utils.arrays import compute_dot_product, safe_divide
from evalreport.utils.types import Array, FloatArray


class RocAuc(RankingStatistic):
    """The Mann-Whitney statistic, P(positive > negative) + P(positive == negative) / 2.

    A row's gradient is its placement value minus the AUC, divided by its class's total weight.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44(3), 837-845.
    """

    key = "roc_auc"

    def compute_value(self, table: ThresholdTable) -> float:
        """Compute 1 minus the proportion of discordant pairs, with ties counted as half.

        It is NaN unless `table` has both classes.
        """
        if not table.has_both_classes:
            return np.nan
        discordant = 0.0
        for _, chunk in table.iterate_chunks():
            weights, negatives = chunk.positives.tied, chunk.negatives
            discordant += (
                compute_dot_product(weights, negatives.at_least)
                + compute_dot_product(weights, negatives.above)
            ) / 2
        return max(1 - discordant / table.positives.total / table.negatives.total, 0.0)

    def compute_bounds(self, table: ThresholdTable, value: float) -> tuple[float, float]:
        """Return the AUC's range over all orders of the rows within each bin."""
        mixed, positives, negatives = table.find_mixed_bins(), table.positives, table.negatives
        unordered_pairs = compute_dot_product(positives.tied[mixed], negatives.tied[mixed])
        margin = unordered_pairs / (2 * positives.total * negatives.total)
        return value - margin, value + margin

    def iterate_gradients(
        self, table: ThresholdTable, value: float
    ) -> Iterator[ThresholdGradients]:
        """Yield the gradients of a positive and a negative row at each threshold, in chunks."""
        per_positive, per_negative = 1 / table.positives.total, 1 / table.negatives.total
        for _, chunk in table.iterate_chunks():
            positives, negatives = chunk.positives, chunk.negatives
            yield ThresholdGradients(
                positive=(negatives.at_least + negatives.above) * (-per_negative / 2) + (1 - value),
                negative=(positives.at_least + positives.above) * (per_positive / 2) - value,
                negative_above=positives.above * per_positive - value,
            )

    def compute_gradient_below(self, table: ThresholdTable, value: float) -> float:
        """Return 1 - AUC, the unnormalized gradient of a negative below every threshold."""
        return 1 - value


class AveragePrecision(RankingStatistic):
    """The weighted mean, over the positives, of the precision at each one's score."""

    key = "average_precision"

    def compute_value(self, table: ThresholdTable) -> float:
        """Compute the weighted mean of the precision at each positive row's score.

        It is NaN if `table` has no positives.
        """
        if not table.positives.total:
            return np.nan
        precision_sum = 0.0
        for _, chunk in table.iterate_chunks():
            precision, _ = _compute_precision(chunk)
            precision_sum += compute_dot_product(chunk.positives.tied, precision)
        return min(precision_sum / table.positives.total, 1.0)

    def compute_bounds(self, table: ThresholdTable, value: float) -> tuple[float, float]:
        """Return average precision's range over all orders of the rows within each bin."""
        mixed, positives, negatives = table.find_mixed_bins(), table.positives, table.negatives
        weight, square = positives.tied[mixed], table.squared_counts[0].tied[mixed]
        tp, fp = positives.at_least[mixed], negatives.at_least[mixed]
        if_tied = weight * tp / (tp + fp)
        # At best a bin's positives come first, all tied. At worst they come last, one by one,
        # which an integral bounds from below.
        best = weight * tp / (tp + negatives.above[mixed])
        preceding = np.maximum(positives.above[mixed] + fp, 1e-300)
        worst = weight - fp * np.log1p(weight / preceding) + square / 2 * fp / (tp + fp) ** 2
        is_single_row = square >= weight**2
        worst = np.where(is_single_row, if_tied, np.minimum(worst, if_tied))
        return (
            value + float((worst - if_tied).sum()) / positives.total,
            value + float((best - if_tied).sum()) / positives.total,
        )

    def iterate_gradients(
        self, table: ThresholdTable, value: float
    ) -> Iterator[ThresholdGradients]:
        """Yield the gradients, which include a row's effect on all lower thresholds.

        At a threshold with precision P that predicts weight N as positive, one more positive
        raises P by (1 - P) / N, and one more negative lowers it by P / N.
        """
        gain_carry = loss_carry = 0.0
        for _, chunk in table.iterate_chunks():
            precision, predicted = _compute_precision(chunk)
            fractions = safe_divide(chunk.positives.tied, predicted, 0)
            gains = np.cumsum(fractions)
            losses = np.cumsum(fractions * precision) + loss_carry
            positive, negative = precision + gains - losses + (gain_carry - value), -losses
            gain_carry, loss_carry = gain_carry + gains[-1], losses[-1]
            yield ThresholdGradients(positive, negative, negative)

    def compute_gradient_below(self, table: ThresholdTable, value: float) -> float:
        """Return 0, because a negative row below every threshold changes no precision."""
        return 0.0

    def estimate_bias(self, table: ThresholdTable) -> float:
        """Return the bias from each positive counting in the precision at its own score."""
        precision, predicted = _compute_precision(table)
        self_counts = table.squared_counts[0].tied * safe_divide(1 - precision, predicted, 0)
        return float(self_counts.sum() / table.positives.total)

    def get_normalizers(self, table: ThresholdTable) -> FloatArray:
        """Return the positives' total weight, for both positive and negative rows."""
        return np.full(2, table.positives.total)


def _compute_precision(table: ThresholdTable) -> tuple[FloatArray, Array]:
    """Return the precision at each threshold, and the weight that it predicts as positive."""
    predicted = table.positives.at_least + table.negatives.at_least
    return safe_divide(table.positives.at_least, predicted, 1), predicted


class _MaxGap(NamedTuple):
    """The point of the ROC curve where |TPR - FPR| is greatest."""

    tpr: float
    fpr: float
    threshold_index: int
    includes_ties: bool
    """Whether scores equal to the threshold are predicted positive. It is so if TPR > FPR."""

    @property
    def sign(self) -> float:
        """The sign of TPR - FPR."""
        return 1.0 if self.includes_ties else -1.0


class KolmogorovSmirnov(RankingStatistic):
    """The two-sample Kolmogorov-Smirnov statistic, max |TPR - FPR|.

    Its gradients hold the threshold fixed, which is valid at a maximum by the envelope theorem.
    """

    key = "ks"

    def compute_value(self, table: ThresholdTable) -> float:
        """Compute the maximum of |TPR - FPR| over the thresholds, or NaN without both classes."""
        if not table.has_both_classes:
            return np.nan
        gap = _find_max_gap(table)
        return abs(gap.tpr - gap.fpr)

    def compute_bounds(self, table: ThresholdTable, value: float) -> tuple[float, float]:
        """Return `value`, and the largest gap that any order within the bins could give."""
        mixed = table[table.find_mixed_bins()]
        positives, negatives = mixed.positives, mixed.negatives
        if_positives_first = (
            positives.at_least / positives.total - negatives.above / negatives.total
        )
        if_negatives_first = (
            negatives.at_least / negatives.total - positives.above / positives.total
        )
        return value, float(np.max([if_positives_first, if_negatives_first], initial=value))

    def iterate_gradients(
        self, table: ThresholdTable, value: float
    ) -> Iterator[ThresholdGradients]:
        """Yield the gradients at each threshold, with the maximizing threshold held fixed."""
        gap = _find_max_gap(table)
        signed_tpr, signed_fpr = gap.sign * gap.tpr, gap.sign * gap.fpr
        for chunk, _ in table.iterate_chunks():
            indices = np.arange(chunk.start, chunk.stop)
            # The signed predictions for a score just above each threshold, and for one at it.
            above = gap.sign * (indices >= gap.threshold_index)
            tied = above if gap.includes_ties else gap.sign * (indices > gap.threshold_index)
            yield ThresholdGradients(tied - signed_tpr, signed_fpr - tied, signed_fpr - above)

    def compute_gradient_below(self, table: ThresholdTable, value: float) -> float:
        """Return the signed FPR, the unnormalized gradient of a negative below all thresholds."""
        gap = _find_max_gap(table)
        return gap.sign * gap.fpr

    def sum_squared_influences(self, table: ThresholdTable, value: float) -> FloatArray:
        """Return the sums in closed form: each class's gradient takes only two values."""
        gap, sums = _find_max_gap(table), []
        for squares, rate in zip(table.squared_counts, (gap.tpr, gap.fpr), strict=True):
            cumulative = squares.at_least if gap.includes_ties else squares.above
            predicted = cumulative[gap.threshold_index]
            sums.append(predicted * (1 - rate) ** 2 + (squares.total - predicted) * rate**2)
        return np.array(sums)


def _find_max_gap(table: ThresholdTable) -> _MaxGap:
    """Find the KS point. TPR - FPR peaks at a positive's score, and dips just above one."""
    candidates = []
    for indices, chunk in table.iterate_chunks():
        positives, negatives = chunk.positives, chunk.negatives
        scale = positives.total / negatives.total
        peak = int((positives.at_least - negatives.at_least * scale).argmax())
        dip = int((positives.above - negatives.above * scale).argmin())
        for index, tp, fp, includes_ties in (
            (peak, positives.at_least, negatives.at_least, True),
            (dip, positives.above, negatives.above, False),
        ):
            tpr, fpr = tp[index] / positives.total, fp[index] / negatives.total
            candidates.append(_MaxGap(tpr, fpr, indices.start + index, includes_ties))
    return max(candidates, key=lambda gap: (abs(gap.tpr - gap.fpr), gap.includes_ties))


RANKING_METRICS = [
    RankingColumn(
        MetricDescription(
            RocAuc.key,
            "ROC AUC",
            "The probability that a random positive has a higher score than a random negative. "
            "Ties count as 0.5.",
            "area under the ROC curve",
            undefined_reason="it needs a score column, and y must contain both the class and "
            "another",
            short_title="AUC",
            is_symmetric=True,
            is_logged=True,
        ),
        statistic=RocAuc(),
        prevalence_invariance="for two classes",
        chance=0.5,
        tuned_down_shift_rows=0.5,
    ),
    RankingColumn(
        MetricDescription(
            AveragePrecision.key,
            "Average precision",
            "The area under the precision-recall curve (PR AUC), without interpolation.",
            "Σ (recallₙ − recallₙ₋₁) × precisionₙ",
            undefined_reason="it needs a score column, and the class must occur in y",
        ),
        statistic=AveragePrecision(),
        chance=None,
        weighs_false_positives=True,
        # A wrong label among the top scores costs it more than it costs AUC.
        tuned_down_shift_rows=1.25,
    ),
    RankingColumn(
        MetricDescription(
            KolmogorovSmirnov.key,
            "KS statistic",
            "The Kolmogorov-Smirnov statistic: the largest difference between the true and false "
            "positive rates at any threshold.",
            "max |TPR − FPR|",
            undefined_reason="it needs scores, and y must contain both of two classes",
            short_title="KS",
            is_symmetric=True,
        ),
        statistic=KolmogorovSmirnov(),
        chance=0.0,
        # The best threshold steps around the few errors of a small sample.
        tuned_down_shift_rows=2.5,
        optimism=lambda values, sizes: 0.5 * (1 - values) / np.sqrt(sizes + 1),
        averages=(),
        is_binary_only=True,
        prevalence_invariance="for two classes",
    ),
]
