"""The mergeable entity counts of each sentence, from which every entity metric follows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evalreport.aggregation.confusion_counts import ConfusionCounts
from evalreport.aggregation.counts import OutcomeCounts
from evalreport.aggregation.groups import factorize_groups
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.results.entities import EntityOutcome, EntitySummary
from evalreport.schema.batch import concatenate_batches
from evalreport.schema.tag_sequences import RaggedArray
from evalreport.tasks.token_classification.matching import CODES_PER_TYPE, EntityCodes
from evalreport.utils.arrays import sum_by_group
from evalreport.utils.types import Array, FloatArray
from evalreport.variance.jackknife import CountJackknife


@dataclass(frozen=True)
class EntityCounts:
    """Each sentence's entity codes, weight and group key."""

    types: tuple[str, ...]
    entities: RaggedArray
    weights: FloatArray | None
    groups: Array | None

    def merge(self, other: "EntityCounts") -> "EntityCounts":
        """Return the sentences of both."""
        return EntityCounts(
            self.types,
            concatenate_batches([self.entities, other.entities]),
            concatenate_batches([self.weights, other.weights]),
            concatenate_batches([self.groups, other.groups]),
        )

    def make_perfect(self) -> "EntityCounts":
        """Return the counts of a model that predicts exactly the true entities."""
        types, is_predicted, _ = EntityCodes.decode(self.entities.values)
        true_types = types[~is_predicted].repeat(2)
        codes = EntityCodes(
            true_types,
            np.arange(len(true_types)) % 2,
            np.full(len(true_types), EntityOutcome.CORRECT),
        )
        lengths = 2 * self.entities.filter_values(~is_predicted).lengths
        return replace(self, entities=RaggedArray(codes.encode(), lengths))

    @cached_property
    def by_type(self) -> dict[str, "EntityCounts"]:
        """The same sentences with only the entities of one type, by that type."""
        types, codes = np.divmod(self.entities.values, CODES_PER_TYPE)
        entities = replace(self.entities, values=codes)
        return {
            name: replace(self, types=(name,), entities=entities.filter_values(types == index))
            for index, name in enumerate(self.types)
        }

    @cached_property
    def summary(self) -> EntitySummary:
        """The total weight of the entities of each type and outcome."""
        entities = self.entities
        weights = None if self.weights is None else np.repeat(self.weights, entities.lengths)
        sums = sum_by_group(entities.values, weights, len(self.types) * CODES_PER_TYPE)
        table = sums.reshape(len(self.types), 2, len(EntityOutcome))
        return EntitySummary(self.types, table[:, 0], table[:, 1])

    @cached_property
    def confusion_counts(self) -> ConfusionCounts:
        """The tp, fp and fn of each entity type. Entities have no true negatives."""
        summary = self.summary
        tp = summary.true_counts[:, EntityOutcome.CORRECT]
        fp, fn = (
            np.delete(counts, EntityOutcome.CORRECT, axis=1).sum(axis=1)
            for counts in (summary.predicted_counts, summary.true_counts)
        )
        return ConfusionCounts(tp, fp, fn, np.zeros(len(tp)), tp + fp + fn > 0)

    @cached_property
    def sentence_jackknife(self) -> CountJackknife:
        """The jackknife that leaves out one sentence."""
        return self._build_jackknife(np.arange(len(self.entities.lengths)))

    @cached_property
    def group_jackknife(self) -> CountJackknife:
        """The jackknife that leaves out one group of sentences."""
        assert self.groups is not None
        return self._build_jackknife(factorize_groups(self.groups)[0])

    def _build_jackknife(self, unit_indices: Array) -> CountJackknife:
        """Return the jackknife of the units given by each sentence's index in `unit_indices`."""
        types, is_predicted, outcomes = EntityCodes.decode(self.entities.values)
        is_correct = outcomes == EntityOutcome.CORRECT
        tp, fp, fn = (
            mask.view(np.uint8)
            for mask in (
                is_correct & is_predicted,
                ~is_correct & is_predicted,
                ~is_correct & ~is_predicted,
            )
        )
        by_sentence = UnitClassCounts(
            self.entities.compute_row_indices(), types, tp, fp, fn, np.zeros(len(unit_indices))
        )
        unit_count = int(unit_indices.max()) + 1
        entries = by_sentence.aggregate_by_group(
            unit_indices, unit_count, self.weights, len(self.types)
        )
        is_counted = (sum_by_group(unit_indices, self.weights, unit_count) > 0).astype(np.float64)
        return CountJackknife(
            entries, is_counted, is_counted, self.confusion_counts, counts_in_all_classes=False
        )


def get_entity_counts(counts: OutcomeCounts) -> EntityCounts | None:
    """Return the entity counts in `counts`, or None if the tags are not BIO tags."""
    statistics = counts.task_statistics
    assert isinstance(statistics, EntityCounts | None)
    return statistics
