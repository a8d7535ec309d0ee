"""The count model of multilabel rows, whose labels may be correlated."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from evalreport.aggregation.confusion_counts import UNMEASURED, ConfusionCounts
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.schema.batch import FALSE_NEGATIVE, FALSE_POSITIVE, TRUE_POSITIVE, Batch
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.stats.sampling_design import NoInterval
from evalreport.tasks.multilabel.profiles import RowProfiles
from evalreport.utils.arrays import safe_divide
from evalreport.variance import pseudo_observations
from evalreport.variance.count_model import MIN_ROWS_PER_CLASS, CountModel
from evalreport.variance.formula import Average, Formula, Ratio
from evalreport.variance.jackknife import CountJackknife

_MICRO_F1 = Ratio(lambda counts: (2 * counts.tp, counts.support + counts.predicted)).build_average(
    "micro"
)
_MICRO_SPECIFICITY = Ratio(lambda counts: (counts.tn, counts.negatives)).build_average("micro")
# Scores are more correlated than decisions. Tuned for coverage with benchmarks/coverage.py.
_TUNED_SCORE_DESIGN_EFFECT = 1.4


class MultilabelCountModel(CountModel):
    """Independent rows with a set of labels each."""

    @cached_property
    def jackknife(self) -> CountJackknife:
        """The jackknife over (row, label) pairs, to be corrected by `_design_effect`."""
        cells = self.counts.labels
        assert cells is not None
        is_measured = cells.keys % 4 != UNMEASURED
        cells = SparseCounts(*(array[is_measured] for array in vars(cells).values()))
        weight, square = self.confusion_counts.tn, self.squared_counts.tn
        cells = cells.merge(SparseCounts(4 * np.arange(len(weight)), weight, weight, square))
        labels, outcomes = np.divmod(cells.keys, 4)
        tp, fp, fn = (
            (outcomes == outcome_code) * 1.0
            for outcome_code in (TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE)
        )
        entries = UnitClassCounts(np.arange(len(labels)), labels, tp, fp, fn, np.ones(len(labels)))
        jackknife = CountJackknife.from_cells(entries, cells, self.confusion_counts)
        return replace(jackknife, counts_in_all_classes=False)

    def build_unit_jackknife(self, record: Batch) -> CountJackknife:
        """Return the jackknife over the rows of `record`, each with all of its labels."""
        return CountJackknife.from_units(record.outcomes, record.weights, self.confusion_counts)

    @cached_property
    def _row_jackknife(self) -> CountJackknife:
        """The jackknife over rows, with all labels pooled into one class."""
        cells, confusion_counts = self.counts.profiles, self.confusion_counts
        assert cells is not None
        tp, fp, fn, unmeasured = RowProfiles.from_keys(cells.keys, self.schema.n_classes)
        units, sizes = np.arange(len(fn)), float(self.schema.n_classes) - unmeasured
        entries = UnitClassCounts(units, np.zeros_like(units), tp, fp, fn, sizes)
        all_tp, all_fp, all_fn, all_tn = np.sum(
            [confusion_counts.tp, confusion_counts.fp, confusion_counts.fn, confusion_counts.tn],
            axis=1,
            keepdims=True,
        )
        pooled = ConfusionCounts(all_tp, all_fp, all_fn, all_tn, np.ones(1, dtype=bool))
        return CountJackknife.from_cells(entries, cells, pooled)

    @cached_property
    def _design_effect(self) -> float:
        """The variance inflation from correlated labels, as measured on two micro averages.

        It is the larger of the values for micro F1 and micro specificity, and at least 1.
        """
        effects = [1.0]
        for formula in (_MICRO_F1, _MICRO_SPECIFICITY):
            by_row = self.design.compute_variance(self._row_jackknife.compute_influence(formula))
            by_pair = self.design.compute_variance(self.jackknife.compute_influence(formula))
            effects.append(float(safe_divide(by_row, by_pair, 1)))
        return float(np.max(effects))

    def add_pseudo_observations(self, average: Average | None) -> list[ConfusionCounts]:
        """Return copies of the confusion counts, each shifted by one pseudo-observed row.

        The row has each label in proportion to its tp + fp + fn. If `average` is "macro", there are
        also copies for a row with only the rarest label.
        """
        confusion_counts, row_count = self.confusion_counts, self.counts.effective_unit_count
        union, row_weight = (
            confusion_counts.support + confusion_counts.fp,
            self.counts.totals.weight_sum / row_count,
        )
        label_weights = [union / row_count]
        if average == "macro":
            rarest = np.argmin(np.where(union > 0, union, np.inf))
            label_weights.append(row_weight * (np.arange(len(union)) == rarest))
        shifted = []
        for weights in label_weights:
            shifted += pseudo_observations.add_multilabel_row(
                confusion_counts, weights, row_weight, self.error_weight_ratio
            )
        return shifted

    def build_formula_interval(self, formula: Formula) -> IntervalMethod:
        """Return the jackknife interval of `formula`, or raise `NoInterval` for too few rows.

        A micro average leaves out rows. Any other formula leaves out (row, label) pairs, and its
        variance is multiplied by `_design_effect`.
        """
        if formula.average == "micro":
            if self.counts.effective_unit_count < MIN_ROWS_PER_CLASS:
                raise NoInterval(f"an interval needs {MIN_ROWS_PER_CLASS} rows")
            return self._build_jackknife_interval(formula, self._row_jackknife)
        self._check_class_sizes(min_class_count=1)
        return self._build_jackknife_interval(formula, self.jackknife, self._design_effect)

    def inflate_ranking_variance(self, variance: float) -> float:
        """Return `variance` times `_design_effect` and `_TUNED_SCORE_DESIGN_EFFECT`."""
        return variance * self._design_effect * _TUNED_SCORE_DESIGN_EFFECT
