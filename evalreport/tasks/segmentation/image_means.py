"""Per-class means over images, with their jackknife influences and intervals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalreport.aggregation.groups import factorize_groups
from evalreport.aggregation.sparse_counts import sum_by_key
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.schema.batch import Batch
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import BetaInterval, IntervalMethod
from evalreport.utils.arrays import compute_effective_sample_size, safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.cluster_counts import MIN_CLUSTERS_PER_CLASS


class ImageValues(NamedTuple):
    """A metric's value for some (image, class) pairs. NaN is undefined."""

    image_indices: Array
    class_indices: Array
    values: FloatArray


@dataclass(frozen=True)
class BoundedInterval(IntervalMethod):
    """An interval of a metric in [0, `maximum`], where the maximum depends on the data."""

    method: IntervalMethod
    maximum: float

    def compute_bounds(self, value: object, limits: tuple[float, float] = (0, 1)) -> FloatArray:
        """Return the bounds of `method` within [0, `maximum`], which replaces `limits`."""
        return self.method.compute_bounds(value, (0, self.maximum))


def get_images(state: SufficientStatistics) -> Batch:
    """Return the counts, weight and group of each image of `state`."""
    assert state.counts.images is not None
    return state.counts.images


class ImageMeans:
    """Each class's weighted mean m = Σwx / Σw over the images in which x is defined.

    The sampling unit is the image, or its group. A unit with the sums Σw = v and Σwx = s in a
    class has the influence (s - v m) / (Σw - v), which is m minus the mean without that unit.

    Attributes
    ----------
    means : ndarray of shape (class_count,)
        NaN for a class with no value.
    unit_counts, effective_sizes : ndarray of shape (class_count,)
        The number of units with a value, and Kish's effective number.
    """

    def __init__(self, entries: ImageValues, state: SufficientStatistics, class_count: int) -> None:
        """Sum `entries`, which index the images of `state`, by sampling unit and class.

        NaN values and images with weight 0 are skipped.
        """
        images = get_images(state)
        weights = np.ones(len(images)) if images.weights is None else images.weights
        unit_by_image = np.arange(len(images))
        if state.groups is not None and images.groups is not None:
            unit_by_image = factorize_groups(images.groups)[0]
        is_counted = ~np.isnan(entries.values) & (weights[entries.image_indices] > 0)
        image_indices, class_indices = (
            entries.image_indices[is_counted],
            entries.class_indices[is_counted],
        )
        values = entries.values[is_counted]
        keys = unit_by_image[image_indices].astype(np.int64) * class_count + class_indices
        unit_weights, unit_sums = weights[image_indices], weights[image_indices] * values
        if state.groups is not None and len(keys):
            keys, (unit_weights, unit_sums) = sum_by_key(keys, [unit_weights, unit_sums])
        self._units, self._classes = np.divmod(keys, class_count)
        self._unit_count = int(unit_by_image.max()) + 1
        self._class_count = class_count

        class_weights = self._sum_by_class(unit_weights)
        self.means = safe_divide(self._sum_by_class(unit_sums), class_weights)
        self.unit_counts = self._sum_by_class(None)
        self.effective_sizes = compute_effective_sample_size(
            class_weights, self._sum_by_class(unit_weights**2)
        )
        residuals = unit_sums - unit_weights * self.means[self._classes]
        self._influences = safe_divide(residuals, class_weights[self._classes] - unit_weights, 0)

    def _sum_by_class(self, values: FloatArray | None) -> FloatArray:
        """Sum the `values` of the (unit, class) pairs by class, or count the pairs for None."""
        return sum_by_group(self._classes, values, self._class_count)

    def compute_influence(self, is_averaged: Array) -> Influence:
        """Return each unit's influence on the mean of the class means in the mask `is_averaged`."""
        is_selected = is_averaged[self._classes]
        units = self._units[is_selected]
        values = sum_by_group(units, self._influences[is_selected], self._unit_count)
        return Influence(
            values / np.count_nonzero(is_averaged),
            np.ones(self._unit_count),
            degrees_of_freedom=len(np.unique(units)) - 1,
        )

    def build_class_interval(self, maximum: float) -> IntervalMethod:
        """Return the interval method of each class's mean of values in [0, `maximum`].

        Each bound adds one unit at that end of the range, as the Clopper-Pearson interval does.
        That allows for a complete miss, which a small test set may lack by chance. A class with
        fewer than `MIN_CLUSTERS_PER_CLASS` units has a NaN variance.
        """
        variances = self._sum_by_class(self._influences**2)
        variances = np.where(self.unit_counts >= MIN_CLUSTERS_PER_CLASS, variances, np.nan)
        return BoundedInterval(BetaInterval(variances, *self._compute_shifts(maximum)), maximum)

    def build_macro_interval(self, is_averaged: Array, maximum: float) -> IntervalMethod:
        """Return the interval method of the mean of the class means in the mask `is_averaged`.

        The added unit has each class with its observed frequency, or else only the class that
        moves the average most. A class with too few units to show its variance adds its shift's
        square instead.
        """
        influence = self.compute_influence(is_averaged)
        unit_counts = self.unit_counts[is_averaged]
        shifts = self._compute_shifts(maximum)[:, is_averaged] / len(unit_counts)
        frequencies = unit_counts / ((influence.degrees_of_freedom or 0) + 1)
        down_shift, up_shift = np.maximum(shifts @ frequencies, shifts.max(axis=1))
        rare_class_shifts = shifts.max(axis=0)[unit_counts < MIN_CLUSTERS_PER_CLASS]
        variance = np.square(influence.values).sum() + np.square(rare_class_shifts).sum()
        return BoundedInterval(BetaInterval(variance, down_shift, up_shift), maximum)

    def _compute_shifts(self, maximum: float) -> FloatArray:
        """Return how far one more unit at 0 lowers each mean, and one at `maximum` raises it."""
        distances = np.array([self.means, np.maximum(maximum - self.means, 0)])
        shifts: FloatArray = distances / (self.effective_sizes + 1)
        return shifts
