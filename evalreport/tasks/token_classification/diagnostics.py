"""The diagnostics and finding rules of token classification."""

from collections.abc import Iterable
from dataclasses import replace

from evalreport.aggregation.rows import RowData
from evalreport.aggregation.statistics import AggregatedData
from evalreport.diagnostics.examples import ExampleSource
from evalreport.diagnostics.finding_rule import FindingRule
from evalreport.diagnostics.search_targets import SearchTarget, build_mean_target
from evalreport.diagnostics.task_analyses import TaskAnalyses, compute_class_analyses
from evalreport.diagnostics.task_diagnostics import TaskDiagnostics
from evalreport.findings import labels, performance
from evalreport.findings.collection import COMMON_CLASS_RULES
from evalreport.metrics.metric_set import MetricSet
from evalreport.metrics.values import MetricValues
from evalreport.results.examples import Examples
from evalreport.results.report import Results
from evalreport.schema.batch import Batch
from evalreport.tasks.token_classification.entity_counts import get_entity_counts
from evalreport.tasks.token_classification.sentence_examples import collect_sentence_groups
from evalreport.tasks.token_classification.sentence_scores import SentenceScores, get_sentences
from evalreport.uncertainty.excess_loss import StratifiedLosses
from evalreport.variance.sample import Sample


class TokenDiagnostics(TaskDiagnostics):
    """The `TaskDiagnostics` of token classification."""

    def get_finding_rules(self) -> Iterable[FindingRule]:
        """Return the rules for sentences whose tokens have one class each."""
        return (
            *COMMON_CLASS_RULES,
            labels.LABELS_DIFFER,
            performance.make_leakage_rule(),
            performance.make_confusion_rule(every_unit_has_errors=True),
            performance.make_undefined_terms_rule(),
        )

    def compute_analyses(
        self,
        aggregated: AggregatedData,
        design: Sample,
        metric_values: MetricValues,
        metric_set: MetricSet,
    ) -> TaskAnalyses:
        """Compute the class analyses over tokens, and the error breakdown of the entities."""
        analyses = compute_class_analyses(
            aggregated, design, metric_values, metric_set, has_independent_items=False
        )
        entity_counts = get_entity_counts(aggregated.overall.counts)
        return replace(analyses, entities=entity_counts.summary if entity_counts else None)

    def collect_examples(self, source: ExampleSource, record: Batch, results: Results) -> Examples:
        """Collect sentences with each kind of error."""
        return Examples(
            sentence_groups=collect_sentence_groups(source.rows, record, results.schema)
        )

    def build_search_targets(
        self, rows: RowData, metric_values: MetricValues, primary_metric: str, metric_set: MetricSet
    ) -> list[SearchTarget]:
        """Target entity F1 or token accuracy, as a weighted mean of the sentences' scores.

        Return no target if there are no predictions, or if every sentence's weight is 0.
        """
        sentences = get_sentences(rows.record)
        scores = SentenceScores.from_sentences(sentences)
        weights = scores.compute_weights(rows.record.weights)
        if not rows.schema.has_predictions or not weights.any():
            return []
        losses = StratifiedLosses(
            1 - scores.values, self.get_strata(rows), weights, rows.record.groups
        )
        if sentences.entities is None:
            return [build_mean_target("accuracy", "token accuracy", losses)]
        return [build_mean_target("entity_f1", "entity F1", losses)]
