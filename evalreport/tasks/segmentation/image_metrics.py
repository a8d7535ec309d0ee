"""The metrics that are computed for each image and class, and then averaged over the images."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.aggregation.unit_counts import UnitClassCounts, count_by_unit_and_class
from evalreport.metrics.base import (
    ClassValues,
    ComparedEvaluation,
    ConstantPredictor,
    Metric,
    MetricInputs,
    MetricValue,
    PerClassMetric,
    UndefinedMetric,
)
from evalreport.metrics.catalog import MetricDescription
from evalreport.schema.batch import Batch, MaskCounts
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.influence import Influence
from evalreport.stats.interval_methods import IntervalMethod
from evalreport.tasks.segmentation.image_means import ImageMeans, ImageValues, get_images
from evalreport.utils.arrays import safe_divide, sum_by_group
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.aligned import AlignedModel
from evalreport.variance.formula import Average
from evalreport.variance.sample import Sample


def get_mask_counts(state: SufficientStatistics) -> MaskCounts:
    """Return the counts and measurements of each image of `state`."""
    masks = get_images(state).outcomes
    assert isinstance(masks, MaskCounts)
    return masks


def compute_mean_iou(images: Batch, counts: UnitClassCounts) -> FloatArray:
    """Return each image's mean IoU over its true and predicted classes, without the background.

    `counts` are those of `images`. An image that has only the background in both masks scores 1.
    """
    assert isinstance(images.outcomes, MaskCounts)
    is_averaged = counts.label != images.outcomes.background_index
    iou = counts.tp / (counts.tp + counts.fp + counts.fn)
    return safe_divide(counts.sum_by_unit(iou * is_averaged), counts.sum_by_unit(is_averaged), 1)


@dataclass(frozen=True, kw_only=True)
class ImageColumn(PerClassMetric):
    """A class's mean of a per-image value, over the images that have it in y or y_pred."""

    is_unit_mean = True
    is_measured: ClassVar[bool] = False
    """Whether it needs the masks, and so is read from `MaskCounts.measurements`."""

    @abstractmethod
    def compute_image_values(self, masks: MaskCounts, counts: UnitClassCounts) -> FloatArray:
        """Return the value of each (image, class) entry of `counts`, or NaN if it has none."""

    def get_maximum(self, masks: MaskCounts) -> float:
        """Return the largest value that an image of `masks` can have."""
        return 1

    def list_entries(self, state: SufficientStatistics, schema: InputSchema) -> ImageValues:
        """Return the value of each class that is in an image's true or predicted mask."""
        masks = get_mask_counts(state)
        counts = count_by_unit_and_class(masks, schema.n_classes)
        return ImageValues(counts.unit, counts.label, self.compute_image_values(masks, counts))

    def compute_means(self, units: Sample) -> ImageMeans:
        """Return the class means of `units`, which caches them."""
        key = ImageMeans, self.description.key
        if key not in units.cache:
            entries = self.list_entries(units.state, units.schema)
            units.cache[key] = ImageMeans(entries, units.state, units.schema.n_classes)
        means: ImageMeans = units.cache[key]
        return means

    def compute_values(self, data: MetricInputs) -> ClassValues:
        """Return each class's weighted mean over the images."""
        return ClassValues(self.compute_means(Sample(data.state, data.schema)).means)

    def build_interval(self, units: Sample, values: FloatArray) -> IntervalMethod:
        """Return the interval method of each class's mean."""
        units.design.check_sample_size()
        maximum = self.get_maximum(get_mask_counts(units.state))
        return self.compute_means(units).build_class_interval(maximum)

    def compute_influence(self, model: AlignedModel, class_index: int) -> Influence | None:
        """Return each unit's influence on one class's mean, or None if it has no value."""
        means = self.compute_means(model.units)
        if math.isnan(means.means[class_index]):
            return None
        return means.compute_influence(np.arange(model.schema.n_classes) == class_index)

    def build_average(self, average: Average) -> Metric:
        """Return the unweighted mean over the classes. `average` must be "macro"."""
        return ImageMetric(self._describe_average(average), self, range=self.range)

    def build_positive_class_metric(self) -> Metric:
        """Return the positive class's mean, which without such a class is the macro average."""
        description = replace(self.description, column=self.description.key, short_title=None)
        return ImageMetric(description, self, range=self.range)


@dataclass(frozen=True, kw_only=True)
class OverlapColumn(ImageColumn):
    """The overlap k TP / (k TP + FP + FN) of each image, where k is `tp_weight`."""

    tp_weight: int

    def compute_image_values(self, masks: MaskCounts, counts: UnitClassCounts) -> FloatArray:
        """Return the overlap of each entry of `counts`."""
        return self._compute_overlap(counts.tp, counts.fp + counts.fn)

    def _compute_overlap(self, tp: Array, errors: Array) -> FloatArray:
        """Return the overlap of `tp` true positives and `errors` false positives and negatives."""
        return safe_divide(self.tp_weight * tp, self.tp_weight * tp + errors)

    def compute_constant_values(self, predictor: ConstantPredictor) -> FloatArray:
        """Return each class's mean if every pixel is predicted as the predictor's class.

        A class that is not predicted has 0 if it is in y, and NaN otherwise.
        """
        images, class_count = get_images(predictor.state), predictor.schema.n_classes
        counts = count_by_unit_and_class(images.outcomes, class_count)
        support = counts.tp + counts.fn
        overlap = self._compute_overlap(support, counts.size[counts.unit] - support)
        if images.weights is not None:
            overlap = overlap * images.weights[counts.unit]
        total_weight = predictor.state.counts.totals.weight_sum
        means = sum_by_group(counts.label, overlap, class_count) / total_weight
        constant = predictor.confusion_counts
        return np.where(constant.predicted > 0, means, np.where(constant.support > 0, 0, np.nan))


@dataclass(frozen=True)
class ImageMetric(Metric):
    """An `ImageColumn`'s value for the positive class, or its mean over the classes."""

    column: ImageColumn

    @property
    def source_column(self) -> PerClassMetric:
        """The per-class metric that this one summarizes."""
        return self.column

    def _select_classes(
        self, values: FloatArray, counts: ConfusionCounts, schema: InputSchema
    ) -> Array:
        """Return the mask of the classes whose `values` the metric averages."""
        is_selected = counts.is_present
        if self.description.average is None and schema.pos_label_index is not None:
            is_selected = np.arange(schema.n_classes) == schema.pos_label_index
        is_averaged: Array = is_selected & ~np.isnan(values)
        return is_averaged

    def _compute_average(
        self, values: FloatArray, counts: ConfusionCounts, schema: InputSchema
    ) -> float:
        """Return the mean of the selected classes' `values`, or NaN if there are none."""
        selected = values[self._select_classes(values, counts, schema)]
        return float(selected.mean()) if len(selected) else math.nan

    def compute_value(self, data: MetricInputs) -> MetricValue:
        """Return the mean of the selected classes' means.

        Raise `UndefinedMetric` if the column needs masks and was not measured, or if no selected
        class has a value.
        """
        key = self.column.description.key
        if self.column.is_measured and key not in get_mask_counts(data.state).measurements:
            raise UndefinedMetric("it needs the masks: name it in the metrics option")
        values = (data.columns.get(key) or self.column.compute_values(data)).values
        value = self._compute_average(values, data.confusion_counts, data.schema)
        if math.isnan(value):
            raise UndefinedMetric("no image has a foreground class in y or y_pred")
        return MetricValue(value)

    def compute_constant_value(self, predictor: ConstantPredictor) -> float:
        """Return the constant predictor's value, or NaN."""
        values = self.column.compute_constant_values(predictor)
        return self._compute_average(values, predictor.confusion_counts, predictor.schema)

    def build_interval(self, units: Sample, per_class: Mapping[str, FloatArray]) -> IntervalMethod:
        """Return the interval method of the mean over the selected classes."""
        units.design.check_sample_size()
        means = self.column.compute_means(units)
        is_averaged = self._select_classes(means.means, units.confusion_counts, units.schema)
        maximum = self.column.get_maximum(get_mask_counts(units.state))
        return means.build_macro_interval(is_averaged, maximum)

    def compute_influence(self, model: AlignedModel) -> Influence | None:
        """Return each unit's influence, or None if no selected class has a value."""
        units = model.units
        means = self.column.compute_means(units)
        is_averaged = self._select_classes(means.means, units.confusion_counts, units.schema)
        return means.compute_influence(is_averaged) if is_averaged.any() else None

    def get_incomparability_reason(
        self, candidate: ComparedEvaluation, baseline: ComparedEvaluation
    ) -> str | None:
        """Return why the column differs in meaning between the two evaluations, or None."""
        return self.column.get_incomparability_reason(candidate.schema, baseline.schema)


def describe_image_column(
    key: str, title: str, meaning: str, formula: str, *, higher_is_better: bool = True
) -> MetricDescription:
    """Return the description of an `ImageColumn`, given the `meaning` for one image and class."""
    return MetricDescription(
        key,
        title,
        f"{meaning} It is averaged over the images that have the class in y or y_pred, and then "
        "over the classes unless one is the positive class.",
        formula,
        higher_is_better,
        undefined_reason="the class is in neither y nor y_pred",
        is_logged=True,
    )


IMAGE_DICE = OverlapColumn(
    describe_image_column(
        "image_dice",
        "Per-image Dice",
        "The Dice coefficient of a class in one image, so small objects count as much as large.",
        "mean over images of 2 TP / (2 TP + FP + FN)",
    ),
    tp_weight=2,
)
IMAGE_IOU = OverlapColumn(
    describe_image_column(
        "image_iou",
        "Per-image IoU",
        "The intersection over union of a class in one image.",
        "mean over images of TP / (TP + FP + FN)",
    ),
    tp_weight=1,
)
OVERLAP_COLUMNS = (IMAGE_DICE, IMAGE_IOU)
