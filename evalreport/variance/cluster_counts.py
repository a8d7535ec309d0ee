"""The count model of clusters: images of pixels, or groups of rows."""

from functools import cached_property

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.stats.influence import InfluenceMoments
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.stats.sampling_design import MIN_CLUSTERS, ClusterDesign, NoInterval
from evalreport.utils.arrays import compute_dot_product, safe_divide
from evalreport.utils.types import FloatArray
from evalreport.variance import pseudo_observations
from evalreport.variance.count_model import CountModel
from evalreport.variance.formula import Average, Formula, Ratio
from evalreport.variance.jackknife import CountJackknife
from evalreport.variance.task_sampling import get_task_sampling

MIN_CLUSTERS_PER_CLASS = 3
MIN_CLUSTERS_FOR_RARE_CLASSES = 30


class ClusterCountModel(CountModel):
    """Independent clusters, each of which keeps its own confusion counts."""

    design: ClusterDesign

    @cached_property
    def jackknife(self) -> CountJackknife:
        """The jackknife that leaves out one group, or one image if there are no groups."""
        if self.state.groups is not None:
            return CountJackknife.from_groups(self.state.groups, self.confusion_counts)
        images = self.counts.images
        assert images is not None
        return CountJackknife.from_units(images.outcomes, images.weights, self.confusion_counts)

    @property
    def class_interval_requirement(self) -> str:
        """The text that says how many clusters a class's interval requires."""
        return f"{self.design.requirement}, {MIN_CLUSTERS_PER_CLASS} of them with the class"

    @cached_property
    def class_sizes(self) -> FloatArray:
        """For each class, the number of clusters whose true labels contain it."""
        support, _ = self._pattern_counts
        return self._count_clusters(support)

    def add_pseudo_observations(self, average: Average | None) -> list[ConfusionCounts]:
        """Return the counts after adding a typical cluster, or one of a rare class.

        The latter is included only for a macro or weighted `average`.
        """
        if average in ("macro", "weighted"):
            return self._counts_with_typical_cluster + self._counts_with_rare_class_cluster
        return self._counts_with_typical_cluster

    def build_formula_interval(self, formula: Formula) -> IntervalMethod:
        """Check the number of clusters, and return the jackknife interval of `formula`.

        Unless it is a proportion or a micro average, the clusters per class are checked too.
        """
        self.design.check_sample_size()
        if not formula.is_proportion and formula.average != "micro":
            self._check_clusters_per_class()
        return self._build_jackknife_interval(formula, self.jackknife)

    def compute_paired_padding(self, formula: Formula) -> float:
        """Return 0: a paired test on clusters is not padded."""
        return 0.0

    def build_rate_interval(self, rate: Ratio) -> IntervalMethod:
        """Return the interval method of each class's `rate`, from the cluster jackknife.

        The variance is NaN for a class in fewer than `MIN_CLUSTERS_PER_CLASS` clusters, and for
        every class below `MIN_CLUSTERS` effective clusters.
        """
        values, influences = (
            rate.evaluate(self.confusion_counts),
            self.jackknife.compute_class_influences(rate),
        )
        variances, sizes = influences.compute_variances(), self._class_cluster_sizes
        # A cluster can mistake all of its items of another class for this one.
        other_sizes = np.full(
            len(sizes), np.average(sizes, weights=self.confusion_counts.support + 1e-300)
        )
        shifted = pseudo_observations.add_cluster_per_class(
            self.confusion_counts, sizes, other_sizes, self._cluster_size
        )
        shifts = np.nan_to_num([rate.evaluate(counts) - values for counts in shifted])
        has_interval = self._clusters_with_class >= MIN_CLUSTERS_PER_CLASS
        has_interval &= self.design.effective_size >= MIN_CLUSTERS
        moments = InfluenceMoments(
            np.where(has_interval, variances, np.nan),
            influences.compute_typical_magnitudes(variances),
        )
        down_shifts, up_shifts = -shifts.min(axis=0, initial=0), shifts.max(axis=0, initial=0)
        return self.design.build_interval(moments, down_shifts, up_shifts)

    def count_rate_units(self, rate: Ratio) -> FloatArray:
        """Return the number of clusters with each class in y or y_pred, for any `rate`."""
        return self._clusters_with_class

    def compute_continuity_correction(
        self, rate: Ratio, variances: FloatArray, unit_counts: FloatArray
    ) -> FloatArray:
        """Return sqrt(`variances` / `unit_counts`), the influence of a typical cluster."""
        return np.sqrt(safe_divide(variances, unit_counts))

    def _count_clusters(self, pattern_counts: FloatArray) -> FloatArray:
        """Return, for each class, the number of clusters whose `pattern_counts` are above 0."""
        return self.jackknife.incidence.sum_by_class(pattern_counts > 0, self.schema.n_classes)

    @cached_property
    def _pattern_counts(self) -> tuple[FloatArray, FloatArray]:
        """The support and the false positives of each unique (cluster, class) pattern."""
        entries, indices = self.jackknife.entries, self.jackknife.patterns.representatives
        return entries.tp.take(indices) + entries.fn.take(indices), entries.fp.take(indices)

    @cached_property
    def _clusters_with_class(self) -> FloatArray:
        """The number of clusters with each class in y or in y_pred."""
        return self._count_clusters(np.add(*self._pattern_counts))

    @cached_property
    def _cluster_size(self) -> float:
        """The expected size of the cluster that contains a random item."""
        sizes = self.jackknife.entries.size * self.jackknife.weights
        return float(safe_divide(compute_dot_product(sizes, sizes), sizes.sum(), 0))

    @cached_property
    def _class_cluster_sizes(self) -> FloatArray:
        """For each class, its expected count in the cluster that contains a random item of it."""
        jackknife, class_count = self.jackknife, self.schema.n_classes
        weights = jackknife.weights.take(jackknife.patterns.representative_units)
        counts = np.maximum(*self._pattern_counts) * weights
        squares = jackknife.incidence.sum_by_class(counts**2, class_count)
        return safe_divide(squares, jackknife.incidence.sum_by_class(counts, class_count), 0)

    @cached_property
    def _typical_support(self) -> FloatArray:
        """Each class's support in a cluster of typical size with the overall proportions."""
        return (
            safe_divide(self.confusion_counts.support, self.confusion_counts.total, 0)
            * self._cluster_size
        )

    @cached_property
    def _counts_with_typical_cluster(self) -> list[ConfusionCounts]:
        """The counts after adding a typical cluster that is all correct, or all wrong."""
        support = self._typical_support
        return pseudo_observations.add_cluster(self.confusion_counts, support, self._cluster_size)

    @cached_property
    def _counts_with_rare_class_cluster(self) -> list[ConfusionCounts]:
        """The counts after adding a cluster that contains the most concentrated class."""
        rarest = safe_divide(self._class_cluster_sizes, self.confusion_counts.support, 0).argmax()
        support = self._typical_support.copy()
        support[rarest] = self._class_cluster_sizes[rarest]
        return pseudo_observations.add_cluster(self.confusion_counts, support, self._cluster_size)

    def _check_clusters_per_class(self) -> None:
        """Raise `NoInterval` if too few classes occur in `MIN_CLUSTERS_PER_CLASS` clusters.

        The task sets the required class count. With at least `MIN_CLUSTERS_FOR_RARE_CLASSES`
        clusters, nothing is checked.
        """
        schema, cluster_count = self.schema, len(self.jackknife.weights)
        if cluster_count >= MIN_CLUSTERS_FOR_RARE_CLASSES:
            return
        requirement = get_task_sampling(schema.task).get_class_requirement(schema)
        if np.count_nonzero(self.class_sizes >= MIN_CLUSTERS_PER_CLASS) < requirement.class_count:
            raise NoInterval(
                f"an interval needs {MIN_CLUSTERS_FOR_RARE_CLASSES} {schema.sampling_unit_noun}s, "
                f"or {MIN_CLUSTERS_PER_CLASS} with {requirement.description}"
            )
