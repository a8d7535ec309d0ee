"""How segmentation reduces a batch to sufficient statistics."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from evalreport.aggregation.aggregator import TaskAggregator
from evalreport.aggregation.counts import MeanTerms, OutcomeCounts, WeightTotals, compute_means
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.unit_counts import (
    UnitClassCounts,
    count_by_unit_and_class,
    get_row_indices,
)
from evalreport.schema.batch import Batch, MaskCounts, take_rows
from evalreport.schema.input_schema import InputSchema
from evalreport.tasks.classification import CLASSIFICATION
from evalreport.tasks.segmentation.image_metrics import compute_mean_iou
from evalreport.utils.arrays import safe_divide, sum_by_group

# Tuned: the maximum size of the pixel sample, in pixels and in scores.
_MAX_SAMPLE_PIXELS = 2**18
_MAX_SAMPLE_SCORES = 2**22


class SegmentationAggregator(TaskAggregator):
    """The `TaskAggregator` of segmentation."""

    def count_outcomes(self, batch: Batch, schema: InputSchema) -> OutcomeCounts:
        """Count the pixels in each cell of the confusion matrix, and keep each image's counts."""
        masks, weights = batch.outcomes, batch.weights
        assert isinstance(masks, MaskCounts)
        cell_keys = masks.table.indices.astype(np.int64)
        cell_weights = None if weights is None else weights[get_row_indices(masks)]
        unit_counts = count_by_unit_and_class(masks, schema.n_classes)
        return OutcomeCounts(
            WeightTotals.from_weights(len(batch), weights),
            SparseCounts.from_keys(cell_keys, cell_weights, masks.table.data),
            compute_means(self.compute_outcome_terms(batch, unit_counts)),
            images=Batch(
                masks,
                weights=weights,
                ids=batch.ids,
                input_indices=batch.input_indices,
                groups=batch.groups,
            ),
        )

    def compute_outcome_terms(
        self, batch: Batch, unit_counts: UnitClassCounts
    ) -> dict[str, MeanTerms]:
        """Return each image's mean IoU."""
        return {"image_mean_iou": MeanTerms(compute_mean_iou(batch, unit_counts), batch.weights)}

    @property
    def item_aggregator(self) -> TaskAggregator:
        """The aggregator of classification, since each pixel has one class."""
        return CLASSIFICATION

    def sample_scored_items(self, batch: Batch, schema: InputSchema) -> Batch | None:
        """Return a class-stratified sample of pixels, as rows with inverse-probability weights.

        The rows are grouped by image or, if the images have groups, by those. A sample suffices for
        the intervals of score metrics: the variance between images far exceeds that of sampling
        within one, and the sampling variance can only widen an interval. Return None if `batch` has
        no scores. All pixels are kept if they are within the size limit.
        """
        pixels = batch.pixels
        if pixels is None:
            return None
        truth = pixels.rows.class_pairs.truth
        max_pixels = min(_MAX_SAMPLE_PIXELS, _MAX_SAMPLE_SCORES // schema.n_classes)
        probabilities = np.ones(schema.n_classes)
        if len(truth) > max_pixels:  # Each class gets an equal quota, so a small one is kept whole.
            class_sizes = sum_by_group(truth, None, schema.n_classes)
            quota = max_pixels / np.count_nonzero(class_sizes)
            probabilities = np.minimum(safe_divide(quota, class_sizes, 1), 1)
        # Every image uses the same draws, so that the order of the images does not matter.
        draws = np.random.default_rng(0).random(pixels.pixel_counts.max(), np.float32)
        indices_by_image = [
            start + np.flatnonzero(draws[: stop - start] < probabilities.take(truth[start:stop]))
            for start, stop in pairwise([0, *pixels.pixel_counts.cumsum()])
        ]
        indices = np.concatenate(indices_by_image)
        image_indices = np.repeat(np.arange(len(batch)), list(map(len, indices_by_image)))
        weights = 1 / probabilities.take(truth.take(indices))
        if batch.weights is not None:
            weights = weights * batch.weights.take(image_indices)
        groups = image_indices if batch.groups is None else batch.groups.take(image_indices)
        return replace(take_rows(pixels.rows, indices), weights=weights, groups=groups)
