"""The metrics and sampling units of token classification."""

from collections.abc import Callable
from functools import cached_property
from types import MappingProxyType

import numpy as np

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import SufficientStatistics
from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.metrics.base import Metric
from evalreport.metrics.catalog import make_class_key
from evalreport.metrics.conventions import DecodedLabels, Needs
from evalreport.metrics.metric_set import CLASS_METRICS, MetricSet
from evalreport.metrics.task_metrics import TaskMetrics
from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.tag_sequences import RaggedArray
from evalreport.stats.sampling_design import ClusterDesign
from evalreport.tasks.token_classification.entity_metrics import (
    ENTITY_METRICS,
    RATE_TITLES,
    build_type_metric,
)
from evalreport.tasks.token_classification.sentence_scores import SentenceScores, get_sentences
from evalreport.tasks.token_classification.tags import TagScheme
from evalreport.utils.types import Array, FloatArray


class TokenMetrics(TaskMetrics):
    """Independent sentences, each of which is a cluster of tokens and entities."""

    unsupported_reasons = MappingProxyType(
        {
            **TaskMetrics.unsupported_reasons,
            "single_label_rows": "it is for rows of two classes: flatten the tokens, and pass each "
            "one's sentence as groups",
        }
    )

    @cached_property
    def metric_set(self) -> MetricSet:
        """The metrics of classes, which count tokens, and the pooled entity metrics."""
        return CLASS_METRICS.extend(ENTITY_METRICS)

    def list_schema_metrics(self, schema: InputSchema) -> list[Metric]:
        """Return the precision, recall and F1 of each entity type, or none without BIO tags."""
        scheme = TagScheme.from_schema(schema)
        if scheme is None:
            return []
        return [build_type_metric(key, name) for key in RATE_TITLES for name in scheme.types]

    def find_named_metric(self, key: object, argument: str) -> Metric | None:
        """Also resolve the key of one entity type's metric, before the types are known."""
        for rate_key in RATE_TITLES:
            prefix = make_class_key(f"entity_{rate_key}", "")
            if isinstance(key, str) and key.startswith(prefix):
                return build_type_metric(rate_key, key.removeprefix(prefix))
        return super().find_named_metric(key, argument)

    def build_design(self, state: SufficientStatistics, schema: InputSchema) -> ClusterDesign:
        """Return the design whose clusters are the sentences."""
        return ClusterDesign(state.counts.effective_unit_count, 1, schema.sampling_unit_noun)

    def describe_missing_cluster_rankings(self) -> str:
        """Return that a sentence's tokens are dependent, and that too few of them were kept."""
        return self.describe_dependence()

    def compute_unit_scores(
        self, record: Batch, get_class_counts: Callable[[], UnitClassCounts]
    ) -> FloatArray:
        """Return each sentence's entity F1 or, without BIO tags, its token accuracy."""
        return SentenceScores.from_sentences(get_sentences(record)).values

    def needs_score_sample(self, needs: Needs) -> bool:
        """Return whether the metric uses scores, whose intervals come from a sample of tokens."""
        return needs != "predictions"

    def decode_labels(self, rows: RowData) -> DecodedLabels:
        """Return object arrays with a list of the labeled tokens' tags for each sentence."""
        sentences = get_sentences(rows.record)
        labels = np.array([*rows.schema.labels, None], dtype=object)
        return DecodedLabels(
            decode_tags(sentences.truth, labels), decode_tags(sentences.predicted, labels)
        )


def decode_tags(class_indices: RaggedArray, labels: Array) -> Array:
    """Return an object array with a list of `labels` for each row of `class_indices`."""
    rows = np.split(labels[class_indices.values], class_indices.lengths.cumsum())[:-1]
    return np.fromiter((row.tolist() for row in rows), object, len(rows))
