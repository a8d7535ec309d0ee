"""One tag for each token of a sentence."""

from types import MappingProxyType

from evalreport.schema.task import ClassProfile
from evalreport.tasks.token_classification.aggregator import TokenAggregator
from evalreport.tasks.token_classification.comparison import TokenComparison
from evalreport.tasks.token_classification.diagnostics import TokenDiagnostics
from evalreport.tasks.token_classification.encoder import TokenEncoder
from evalreport.tasks.token_classification.metrics import TokenMetrics
from evalreport.tasks.token_classification.presentation import TokenPresentation

_ENTITY_KEYS = ["entity_f1", "entity_precision", "entity_recall", "entity_f1_macro"]


class TokenClassification(
    TokenEncoder,
    TokenAggregator,
    TokenMetrics,
    TokenDiagnostics,
    TokenComparison,
    TokenPresentation,
):
    """Sequence labeling, such as named entity recognition or part-of-speech tagging."""

    name = "token_classification"
    unit_noun = "sentence"
    item_noun = "token"
    class_noun = "tag"
    decision_keys = "accuracy", "f1_macro"
    class_comparison_key = "f1"
    unit_score_title = "Per-sentence score"
    slice_means = (("sentence_entity_f1", "entity F1"), ("sentence_accuracy", "token accuracy"))
    metric_titles = MappingProxyType(
        {
            "accuracy": "Token accuracy",
            "balanced_accuracy": "Token balanced accuracy",
            "f1_macro": "Token F1 (macro)",
            "f1_micro": "Token F1 (micro)",
            "f1_weighted": "Token F1 (weighted)",
        }
    )

    def get_title(self, classes_are_two: bool) -> str:
        """Return "Token classification", whatever the value of `classes_are_two`."""
        return "Token classification"

    def get_default_primary_metric(self, classes: ClassProfile) -> str:
        """Return the key of entity F1 or, if there are no entities, of token accuracy."""
        return self.get_headline_keys(classes)[0]

    def get_headline_keys(self, classes: ClassProfile) -> list[str]:
        """Return the entity metrics if they are defined, followed by token-level ones."""
        if "entity_f1" in classes.defined_keys:
            return [*_ENTITY_KEYS, "accuracy"]
        return ["accuracy", "f1_macro", "balanced_accuracy", "mcc"]


TOKEN_CLASSIFICATION = TokenClassification()
