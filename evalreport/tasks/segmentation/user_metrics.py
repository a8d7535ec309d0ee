"""A user's function of one image's masks, averaged over the images."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.metrics.base import Metric, MetricInputs, MetricValue, UndefinedMetric
from evalreport.metrics.catalog import MetricDescription
from evalreport.metrics.named.user_defined import FUNCTION_ERROR_PREFIX
from evalreport.schema import user_metric
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod, SymmetricInterval
from evalreport.stats.sampling_design import NoInterval
from evalreport.tasks.segmentation.image_means import ImageMeans, ImageValues
from evalreport.tasks.segmentation.image_metrics import get_mask_counts
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.sample import Sample

_LOG = logging.getLogger("evalreport")
_MIN_UNITS = 10
_TUNED_SKEWNESS_FACTOR = 2  # For coverage with benchmarks/segmentation.py.
_ONLY_CLASS = np.ones(1, dtype=bool)


@dataclass(frozen=True)
class MaskMetric(Metric):
    """The weighted mean of a user's function over the images for which it is not NaN."""

    declared: user_metric.Metric

    @staticmethod
    def from_declaration(declared: user_metric.Metric) -> "MaskMetric":
        """Return the metric that implements a declaration with needs="masks"."""
        description = MetricDescription(
            declared.key,
            declared.key,
            "A custom function of one image's masks, averaged over the images. Its interval is "
            "approximate.",
            higher_is_better=bool(declared.higher_is_better),
            undefined_reason="its function returned NaN for every image",
        )
        return MaskMetric(description, declared, range=(-math.inf, math.inf))

    def measure_image(self, truth: Array, predicted: Array) -> float:
        """Call the function on copies of one image's masks. Return infinity if it raises."""
        try:
            return float(self.declared.function(truth.copy(), predicted.copy()))
        except Exception:  # Its message may hold data or a credential, so it is not stored.
            _LOG.warning("The function of %r raised.", self.description.key, exc_info=True)
            return math.inf

    def _compute_means(self, state: SufficientStatistics) -> ImageMeans:
        """Return the mean as that of a single class, or raise `UndefinedMetric`."""
        values = get_mask_counts(state).measurements.get(self.description.key)
        if values is None:
            raise UndefinedMetric("it needs the masks: name it in the metrics option")
        if np.isinf(values).any():
            raise UndefinedMetric(f"{FUNCTION_ERROR_PREFIX} an exception or returned infinity")
        image_indices = np.arange(len(values))
        return ImageMeans(ImageValues(image_indices, 0 * image_indices, values), state, 1)

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Return the weighted mean over the images."""
        return MetricValue(float(self._compute_means(data.state).means[0]))

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return Student's t interval, widened for skewness by a typical unit's influence.

        Raise `NoInterval` for fewer than `_MIN_UNITS` effective units, or for a variance of about
        0.
        """
        from evalreport.stats.inference import compute_t_critical_value  # Deferred: it needs SciPy.

        means = self._compute_means(units.state)
        unit_count = float(means.effective_sizes[0])
        if unit_count < _MIN_UNITS:
            raise NoInterval(f"an interval needs {_MIN_UNITS} {units.schema.sampling_unit_noun}s")
        influence = means.compute_influence(_ONLY_CLASS)
        error = math.sqrt(units.design.compute_variance(influence))
        if error <= 1e-12 * abs(means.means[0]):
            raise NoInterval("its function returned the same value for every image")
        margin = float(compute_t_critical_value(unit_count - 1)) * error
        return SymmetricInterval(
            margin + _TUNED_SKEWNESS_FACTOR * influence.compute_typical_magnitude()
        )

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return each unit's influence on the mean, or None if the function has no values."""
        try:
            return self._compute_means(model.units.state).compute_influence(_ONLY_CLASS)
        except UndefinedMetric:
            return None
