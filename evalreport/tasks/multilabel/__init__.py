"""A set of labels for each row."""

from evalreport.schema.task import ClassProfile
from evalreport.tasks.multilabel.aggregator import MultilabelAggregator
from evalreport.tasks.multilabel.comparison import MultilabelComparison
from evalreport.tasks.multilabel.diagnostics import MultilabelDiagnostics
from evalreport.tasks.multilabel.encoder import MultilabelEncoder
from evalreport.tasks.multilabel.metrics import MultilabelMetrics
from evalreport.tasks.multilabel.presentation import MultilabelPresentation


class Multilabel(
    MultilabelEncoder,
    MultilabelAggregator,
    MultilabelMetrics,
    MultilabelDiagnostics,
    MultilabelComparison,
    MultilabelPresentation,
):
    """Multilabel classification."""

    name = "multilabel"
    class_noun = "label"
    decision_keys = "f1_micro", "f1_macro"
    class_comparison_key = "f1"
    micro_recall_key = "recall_micro"
    unit_score_title = "Subset accuracy"
    slice_means = (
        ("f1_with_labels", "F1 per labelled row"),
        ("right_with_none", "accuracy on rows with no label"),
    )

    def is_binary(self, class_count: int) -> bool:
        """Return False: two labels are independent, not alternatives."""
        return False

    def get_default_primary_metric(self, classes: ClassProfile) -> str:
        """Return the key of micro-averaged F1."""
        return "f1_micro"

    def get_headline_keys(self, classes: ClassProfile) -> list[str]:
        """Return micro and macro averages, and subset accuracy."""
        return [
            "f1_micro",
            "f1_macro",
            "average_precision_macro",
            "precision_micro",
            "recall_micro",
            "subset_accuracy",
        ]


MULTILABEL = Multilabel()
