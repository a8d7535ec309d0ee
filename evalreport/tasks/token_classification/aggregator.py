"""How token classification reduces a batch to sufficient statistics."""

import numpy as np

from evalreport.aggregation.aggregator import TaskAggregator
from evalreport.aggregation.counts import MeanTerms, OutcomeCounts, WeightTotals, compute_means
from evalreport.aggregation.sparse_counts import SparseCounts
from evalreport.aggregation.unit_counts import UnitClassCounts, count_by_unit_and_class
from evalreport.schema.batch import Batch, ClassPairs
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.tag_sequences import TagSequences
from evalreport.tasks.classification import CLASSIFICATION
from evalreport.tasks.segmentation import SEGMENTATION
from evalreport.tasks.token_classification.entity_counts import EntityCounts
from evalreport.tasks.token_classification.sentence_scores import SentenceScores, get_sentences
from evalreport.tasks.token_classification.tags import TagScheme


class TokenAggregator(TaskAggregator):
    """The `TaskAggregator` of token classification."""

    def count_outcomes(self, batch: Batch, schema: InputSchema) -> OutcomeCounts:
        """Count the tokens in each cell of the confusion matrix, and each sentence's entities."""
        sentences, weights = get_sentences(batch), batch.weights
        truth = sentences.truth
        cell_keys = (
            truth.values.astype(np.int64) * (schema.n_classes + 1) + sentences.predicted.values
        )
        token_weights = None if weights is None else np.repeat(weights, truth.lengths)
        entity_counts = None
        if sentences.entities is not None and (scheme := TagScheme.from_schema(schema)):
            entity_counts = EntityCounts(scheme.types, sentences.entities, weights, batch.groups)
        return OutcomeCounts(
            WeightTotals.from_weights(len(batch), weights),
            SparseCounts.from_keys(cell_keys, token_weights),
            compute_means(_compute_score_terms(batch)),
            images=Batch(TagSequences(truth, sentences.predicted), weights=weights),
            task_statistics=entity_counts,
        )

    def compute_outcome_terms(
        self, batch: Batch, unit_counts: UnitClassCounts
    ) -> dict[str, MeanTerms]:
        """Return each sentence's score, weighted by its number of entities or tokens."""
        return _compute_score_terms(batch)

    @property
    def item_aggregator(self) -> TaskAggregator:
        """The aggregator of classification, since each token has one class."""
        return CLASSIFICATION

    def sample_scored_items(self, batch: Batch, schema: InputSchema) -> Batch | None:
        """Sample the tokens of each sentence as segmentation samples the pixels of each image."""
        return SEGMENTATION.sample_scored_items(batch, schema)


def _compute_score_terms(batch: Batch) -> dict[str, MeanTerms]:
    """Return the terms of both `slice_means`. The one that does not apply has no weight."""
    sentences = get_sentences(batch)
    scores = SentenceScores.from_sentences(sentences)
    weights = scores.compute_weights(batch.weights)
    has_entities = sentences.entities is not None
    return {
        "sentence_entity_f1": MeanTerms(scores.values, weights * has_entities),
        "sentence_accuracy": MeanTerms(scores.values, weights * (not has_entities)),
    }


@count_by_unit_and_class.register
def _count_tag_sequences(sentences: TagSequences, n_classes: int) -> UnitClassCounts:
    """Return the token counts of each class that is among a sentence's true or predicted tags."""
    tokens = ClassPairs(sentences.truth.values, sentences.predicted.values)
    return count_by_unit_and_class(tokens, n_classes).aggregate_by_group(
        sentences.truth.compute_row_indices(), len(sentences), None, n_classes
    )
