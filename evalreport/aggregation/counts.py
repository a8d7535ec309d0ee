"""The mergeable statistics of true and predicted outcomes, which need no scores."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from typing_extensions import Self

from evalreport.aggregation.confusion_counts import (
    UNMEASURED,
    ConfusionCounts,
    count_label_outcomes,
    count_one_vs_rest,
)
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.schema.batch import (
    Batch,
    concatenate_batches,
)
from evalreport.schema.input_schema import InputSchema
from evalreport.stats.means import Mean
from evalreport.utils.arrays import compute_dot_product, compute_effective_sample_size
from evalreport.utils.types import Array


class Mergeable(Protocol):
    """Statistics of some rows that combine with those of other rows."""

    def merge(self, other: Self) -> Self:
        """Return the statistics of the rows of both."""


def merge_optional(left: Mergeable | None, right: Mergeable | None) -> Mergeable | None:
    """Return `left.merge(right)`, or None if either is None."""
    return None if left is None or right is None else left.merge(right)


@dataclass(frozen=True)
class WeightTotals:
    """The number of sampling units (rows or images), their Σw and their Σw²."""

    unit_count: float
    weight_sum: float
    squared_weight_sum: float

    @staticmethod
    def from_weights(unit_count: int, weights: Array | None) -> "WeightTotals":
        """Return the totals of `unit_count` units, each of weight 1 if `weights` is None."""
        if weights is None:
            return WeightTotals(float(unit_count), float(unit_count), float(unit_count))
        return WeightTotals(
            float(unit_count), float(weights.sum()), compute_dot_product(weights, weights)
        )

    def merge(self, other: "WeightTotals") -> "WeightTotals":
        """Return the totals of the units of both."""
        return WeightTotals(
            self.unit_count + other.unit_count,
            self.weight_sum + other.weight_sum,
            self.squared_weight_sum + other.squared_weight_sum,
        )


@dataclass(frozen=True)
class OutcomeCounts:
    """What `TaskAggregator.count_outcomes` returns. A task sets the fields that it needs."""

    totals: WeightTotals
    confusion: SparseCounts = field(default_factory=SparseCounts.make_empty)
    """Keyed by true × (classes + 1) + predicted. Multilabel: by (FN, FP) label."""
    means: dict[str, Mean] = field(default_factory=dict)
    labels: SparseCounts | None = None
    """Multilabel: keyed by label × 4 + outcome, which may be `UNMEASURED`."""
    profiles: SparseCounts | None = None
    """Multilabel: rows keyed by their numbers of each outcome."""
    images: Batch | None = None
    """Segmentation: each image's confusion counts, measurements, weight, id and group."""
    task_statistics: Mergeable | None = None
    """Statistics of a type that the task defines, and that only its own code reads."""

    @property
    def unit_count(self) -> int:
        """The number of rows or images."""
        return int(self.totals.unit_count)

    @property
    def effective_unit_count(self) -> float:
        """Kish's effective sample size of the rows or images."""
        return float(
            compute_effective_sample_size(self.totals.weight_sum, self.totals.squared_weight_sum)
        )

    @property
    def unmeasured_count(self) -> int:
        """The number of (row, label) pairs that have no true value."""
        cells = self.labels
        return 0 if cells is None else int(cells.row_count[cells.keys % 4 == UNMEASURED].sum())

    def merge(self, other: "OutcomeCounts") -> "OutcomeCounts":
        """Return the counts of the units of both."""
        return OutcomeCounts(
            self.totals.merge(other.totals),
            self.confusion.merge(other.confusion),
            {key: mean.merge(other.means[key]) for key, mean in self.means.items()},
            self.labels and other.labels and self.labels.merge(other.labels),
            self.profiles and other.profiles and self.profiles.merge(other.profiles),
            concatenate_batches([self.images, other.images]),
            merge_optional(self.task_statistics, other.task_statistics),
        )

    def has_missing_predictions(self, schema: InputSchema) -> bool:
        """Return whether any item has no prediction."""
        return bool((self.confusion.keys % (schema.n_classes + 1) == schema.n_classes).any())

    def compute_confusion_counts(
        self, schema: InputSchema, *, squared: bool = False
    ) -> ConfusionCounts:
        """Return each class's tp, fp, fn and tn, as sums of weights or of `squared` weights.

        Unless the counts are multilabel, the background class is marked as not present.
        """
        cells = self.labels or self.confusion
        cell_sums = cells.squared_weight_sum if squared else cells.weight_sum
        if self.labels is None:
            counts = count_one_vs_rest(cells, cell_sums, schema)
            if schema.background_index is not None:
                counts.is_present[schema.background_index] = False
            return counts
        total = self.totals.squared_weight_sum if squared else self.totals.weight_sum
        return count_label_outcomes(cells, cell_sums, total, schema)


class MeanTerms(NamedTuple):
    """Each unit's value in a weighted mean, and its weight (None for equal weights)."""

    values: Array
    weights: Array | None


def compute_means(terms_by_key: dict[str, MeanTerms]) -> dict[str, Mean]:
    """Return the mergeable weighted mean of each metric's terms."""
    return {
        key: Mean.from_values(terms.values, terms.weights) for key, terms in terms_by_key.items()
    }
