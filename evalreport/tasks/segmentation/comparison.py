"""How segmentation compares two evaluations."""

from dataclasses import replace

import numpy as np

from evalreport.comparison.task_comparison import TaskComparison
from evalreport.comparison.true_labels import TrueLabels
from evalreport.schema.batch import MaskCounts, Outcomes
from evalreport.schema.input_schema import InputSchema
from evalreport.validation.labels import get_label_key


class SegmentationComparison(TaskComparison):
    """The `TaskComparison` of segmentation."""

    def extract_true_labels(self, outcomes: Outcomes, schema: InputSchema) -> TrueLabels:
        """Return the true classes of each image, with their pixel counts."""
        return TrueLabels.from_unit_counts(outcomes, schema.n_classes)

    def find_schema_mismatch(self, candidate: InputSchema, baseline: InputSchema) -> str | None:
        """Return a reason if the averages leave out different background classes."""
        if _get_background_key(candidate) != _get_background_key(baseline):
            return "the two reports have different values of background_label"
        return None

    def make_perfect_outcomes(self, outcomes: Outcomes) -> Outcomes:
        """Return `outcomes` with a defined value for each image in every user-defined metric.

        Where such a function fails, the true labels are not known to be the cause.
        """
        assert isinstance(outcomes, MaskCounts)
        measurements = {
            key: np.zeros_like(values) if values.ndim == 1 else values
            for key, values in outcomes.measurements.items()
        }
        return replace(outcomes, measurements=measurements)

    def get_score_aspects(self, both_are_binary: bool) -> dict[str, str]:
        """Return no aspect.

        Pixel scores are never paired, and the weak unpaired tests would only reduce the power of
        the tests of the decisions.
        """
        return {}


def _get_background_key(schema: InputSchema) -> str | None:
    """Return the background label in a form that compares equal across evaluations."""
    index = schema.background_index
    return None if index is None else get_label_key(schema.labels[index])
