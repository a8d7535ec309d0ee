"""Each sentence's entity F1 or, without BIO tags, its token accuracy."""

from typing import NamedTuple

from evalreport.results.entities import EntityOutcome
from evalreport.schema.batch import Batch
from evalreport.schema.tag_sequences import TagSequences
from evalreport.tasks.token_classification.matching import EntityCodes
from evalreport.utils.arrays import safe_divide
from evalreport.utils.types import Array, FloatArray


class SentenceScores(NamedTuple):
    """Scores whose mean, weighted by `sizes`, is the pooled entity F1 or token accuracy."""

    values: FloatArray
    """1 for a sentence with no true and no predicted entity."""
    sizes: Array
    """The denominator of each score: the true and predicted entities, or the tokens."""

    @classmethod
    def from_sentences(cls, sentences: TagSequences) -> "SentenceScores":
        """Compute each sentence's share of correct entities or tokens."""
        if (items := sentences.entities) is not None:
            is_correct = EntityCodes.decode(items.values).outcomes == EntityOutcome.CORRECT
        else:
            items = sentences.truth
            is_correct = items.values == sentences.predicted.values
        correct_counts = items.filter_values(is_correct).lengths
        return cls(safe_divide(correct_counts, items.lengths, 1), items.lengths)

    def compute_weights(self, sample_weights: FloatArray | None) -> FloatArray:
        """Return each sentence's weight in the pooled metric."""
        return self.sizes * (1.0 if sample_weights is None else sample_weights)


def get_sentences(batch: Batch) -> TagSequences:
    """Return the outcomes of a token classification batch."""
    assert isinstance(batch.outcomes, TagSequences)
    return batch.outcomes
