"""How token classification compares two evaluations."""

from dataclasses import replace

import numpy as np

from evalreport.aggregation.counts import OutcomeCounts
from evalreport.comparison.task_comparison import TaskComparison
from evalreport.comparison.true_labels import TrueLabels
from evalreport.schema.batch import Outcomes
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.tag_sequences import TagSequences
from evalreport.tasks.token_classification.entity_counts import get_entity_counts
from evalreport.tasks.token_classification.tags import TagScheme


class TokenComparison(TaskComparison):
    """The `TaskComparison` of token classification."""

    def extract_true_labels(self, outcomes: Outcomes, schema: InputSchema) -> TrueLabels:
        """Return each sentence's tags, with each one's index as its count to keep their order."""
        assert isinstance(outcomes, TagSequences)
        lengths = outcomes.truth.lengths
        token_indices = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        return TrueLabels(outcomes.truth.values, lengths.astype("<u4"), token_indices.astype("<i8"))

    def get_decision_keys(self, schema: InputSchema) -> tuple[str, ...]:
        """Return the entity metrics if the tags are BIO tags, and else the token-level ones."""
        has_entities = TagScheme.from_schema(schema) is not None
        return ("entity_f1", "entity_f1_macro") if has_entities else self.decision_keys

    def get_score_aspects(self, both_are_binary: bool) -> dict[str, str]:
        """Return no aspect, since the scores of tokens are not kept and so cannot be paired."""
        return {}

    def make_perfect_counts(self, counts: OutcomeCounts) -> OutcomeCounts:
        """Return `counts` with every true entity predicted, and no other."""
        entity_counts = get_entity_counts(counts)
        return replace(counts, task_statistics=entity_counts and entity_counts.make_perfect())
