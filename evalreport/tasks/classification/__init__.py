"""One class for each row."""

from evalreport.schema.task import ClassProfile
from evalreport.tasks.classification.aggregator import ClassificationAggregator
from evalreport.tasks.classification.comparison import ClassificationComparison
from evalreport.tasks.classification.diagnostics import ClassificationDiagnostics
from evalreport.tasks.classification.encoder import ClassificationEncoder
from evalreport.tasks.classification.metrics import ClassificationMetrics
from evalreport.tasks.classification.presentation import ClassificationPresentation


class Classification(
    ClassificationEncoder,
    ClassificationAggregator,
    ClassificationMetrics,
    ClassificationDiagnostics,
    ClassificationComparison,
    ClassificationPresentation,
):
    """Binary and multiclass classification."""

    name = "classification"
    decision_keys = "accuracy", "balanced_accuracy"
    class_comparison_key = "recall"
    unit_score_title = "Accuracy"

    def get_title(self, classes_are_two: bool) -> str:
        """Return "Binary classification" if `classes_are_two`, and otherwise "Classification"."""
        return "Binary classification" if classes_are_two else "Classification"

    def get_default_primary_metric(self, classes: ClassProfile) -> str:
        """Return the key of accuracy, or of balanced accuracy if the classes are imbalanced.

        For imbalanced binary classes with `is_ranking_only`, return the key of ROC AUC.
        """
        if classes.is_binary and classes.is_imbalanced and classes.is_ranking_only:
            return "roc_auc"  # The default threshold is uninformative for a rare class.
        return "balanced_accuracy" if classes.is_imbalanced else "accuracy"

    def get_headline_keys(self, classes: ClassProfile) -> list[str]:
        """Return averaged metrics, or those of the positive class if there is one."""
        if not classes.has_positive_class:
            ranking = "roc_auc" if classes.is_binary else "roc_auc_macro"
            return ["accuracy", "balanced_accuracy", "f1_macro", "mcc", ranking]
        if classes.is_imbalanced and classes.is_ranking_only:
            return ["roc_auc", "average_precision", "brier", "precision", "recall", "f1"]
        if classes.is_imbalanced:
            return ["precision", "recall", "average_precision", "roc_auc", "f1", "accuracy"]
        return ["accuracy", "precision", "recall", "f1", "roc_auc", "mcc"]


CLASSIFICATION = Classification()
