"""How classification compares two evaluations."""

from dataclasses import replace

import numpy as np

from evalreport.aggregation.rows import has_row_scores, restore_binary_scores
from evalreport.comparison.task_comparison import RecodedRows, TaskComparison
from evalreport.comparison.true_labels import TrueLabels
from evalreport.schema.batch import Batch, ClassPairs, Outcomes
from evalreport.schema.input_schema import InputSchema, ScoreFormat
from evalreport.utils.types import Array, FloatArray
from evalreport.validation.scores import encode_scores


class ClassificationComparison(TaskComparison):
    """The `TaskComparison` of classification."""

    def extract_true_labels(self, outcomes: Outcomes, schema: InputSchema) -> TrueLabels:
        """Return the true class of each row."""
        return TrueLabels(Batch(outcomes).class_pairs.truth)

    def get_unit_classes(self, record: Batch) -> Array:
        """Return the true class index of each row."""
        return record.class_pairs.truth

    def make_perfect_outcomes(self, outcomes: Outcomes) -> Outcomes:
        """Return outcomes in which each row's predicted class is its true class."""
        true_classes = Batch(outcomes).class_pairs.truth
        return ClassPairs(true_classes, true_classes)

    def recode_baseline_rows(
        self, record: Batch, baseline: InputSchema, candidate: InputSchema, class_index_map: Array
    ) -> RecodedRows:
        """Convert the baseline's rows to the candidate's classes. Only binary scores are kept."""
        weights = _restore_sample_weights(record, baseline)
        schema = replace(
            baseline,
            is_weighted=weights is not None,
            labels=candidate.labels,
            class_names=candidate.class_names,
            aliases=candidate.aliases,
            pos_label_index=candidate.pos_label_index,
            prevalence=candidate.prevalence,
            class_weights=None,
            costs=None,
            is_ordinal=False,
            ordinal_values=None,
            score_format=None,
        )
        # The index n_classes stands for a prediction that is none of the classes.
        new_indices = np.append(class_index_map, candidate.n_classes)
        stored_pairs = record.class_pairs
        pairs = ClassPairs(new_indices[stored_pairs.truth], new_indices[stored_pairs.predicted])
        scores = None
        if has_row_scores(record, baseline) and candidate.is_binary:
            positive_scores, score_kind = restore_binary_scores(record, baseline)
            scored_class = int(new_indices[baseline.positive_class_index])
            score_format = ScoreFormat(score_kind, (scored_class,))
            schema = replace(schema, score_format=score_format)
            scores = encode_scores(positive_scores[:, None], pairs.predicted, schema, score_format)
        batch = Batch(pairs, scores, weights, record.ids, groups=record.groups, folds=record.folds)
        return RecodedRows(batch, schema)


def _restore_sample_weights(record: Batch, schema: InputSchema) -> FloatArray | None:
    """Return the row weights before reweighting to a prevalence, or None if there were none."""
    if record.weights is None or schema.class_weights is None:
        return record.weights
    weights: FloatArray = record.weights / np.array(schema.class_weights)[record.class_pairs.truth]
    return None if np.allclose(weights, 1, rtol=1e-12, atol=0) else weights
