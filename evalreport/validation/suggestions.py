"""Suggest the option or metric key that an unknown name stands for.

A name gets a suggestion only if it is a synonym, a reordering or a misspelling. String similarity
alone is not enough, since `pr_auc` and `roc_auc` are similar strings for different metrics.
"""

import difflib
import re
from collections.abc import Iterable, Mapping

# Shorter words, such as "fpr" and "fnr", differ in meaning when they differ by one letter.
_MIN_MISSPELLED_LENGTH = 5
_MIN_SIMILARITY = 0.8

OPTION_SYNONYMS = {
    "name": ("split", "prefix", "metric_prefix", "dataset_name", "artifact_path"),
    "step": ("epoch", "global_step"),
    "labels": ("classes", "label2id", "id2label"),
    "class_names": ("target_names", "display_labels", "label_names"),
    "pos_label": ("positive_label", "positive_class", "pos_class"),
    "sample_weight": ("weight", "weights", "sample_weights"),
    "threshold": ("cutoff", "decision_threshold"),
    "ignore_label": ("ignore_index",),
    "sensitive_features": ("sensitive", "protected_attributes", "sensitive_attributes", "fairness"),
    "ids": ("id", "row_ids"),
    "folds": ("fold", "cv", "splits"),
    "costs": ("cost", "cost_matrix"),
    "require": ("gate", "gates"),
}
METRIC_SYNONYMS = {
    "accuracy": ("acc", "pixel_accuracy"),
    "average_precision": ("pr_auc", "prauc", "auprc", "aupr", "aucpr", "ap"),
    "average_precision_macro": ("map", "mean_average_precision"),
    "balanced_accuracy": ("macc", "bacc"),
    "demographic_parity_difference": ("demographic_parity", "statistical_parity_difference"),
    "demographic_parity_ratio": ("disparate_impact", "disparate_impact_ratio"),
    "ece": ("expected_calibration_error",),
    "equal_opportunity_difference": ("equal_opportunity",),
    "equalized_odds_difference": ("equalized_odds", "equalised_odds_difference"),
    "f1": ("f_measure", "dice"),
    "f1_macro": ("mean_dice",),
    "fnr": ("false_negative_rate", "miss_rate"),
    "fpr": ("false_positive_rate", "fall_out"),
    "gini": ("gini_coefficient", "accuracy_ratio", "somers_d"),
    "iou": ("jaccard",),
    "iou_macro": ("miou", "mean_iou"),
    "kappa": ("cohen_kappa", "cohens_kappa"),
    "kappa_quadratic": ("qwk", "quadratic_weighted_kappa"),
    "lift_at_top": ("lift", "top_decile_lift"),
    "log_loss": ("logloss", "cross_entropy", "nll"),
    "mae": ("mean_absolute_error",),
    "mcc": ("matthews_corrcoef", "matthews_correlation"),
    "negative_likelihood_ratio": ("nlr", "lr_minus", "lr_negative"),
    "npv": ("negative_predictive_value",),
    "positive_likelihood_ratio": ("plr", "lr+", "lr_plus", "lr_positive"),
    "precision": ("ppv", "positive_predictive_value"),
    "recall": ("sensitivity", "tpr", "true_positive_rate"),
    "roc_auc": ("auc", "auroc", "rocauc", "area_under_roc"),
    "selection_rate": ("predicted_positive_rate", "positive_rate"),
    "specificity": ("tnr", "true_negative_rate"),
}


def find_intended_name(
    name: str, choices: Iterable[str], synonyms: Mapping[str, Iterable[str]]
) -> str | None:
    """Return the choice that `name` stands for, or None.

    Parameters
    ----------
    name : str
        The unknown name.
    choices : iterable of str
        The valid names.
    synonyms : mapping
        Other names for a valid name. They also apply within a longer one, as in `auroc_macro`.
    """
    choice_by_words = {_make_key(_split_words(choice)): choice for choice in choices}
    for choice in list(choice_by_words.values()):
        for canonical, alternatives in synonyms.items():
            if choice == canonical or choice.startswith(f"{canonical}_"):
                for alternative in alternatives:
                    words = _split_words(alternative + choice.removeprefix(canonical))
                    choice_by_words.setdefault(_make_key(words), choice)
    vocabulary = {word for words in choice_by_words for word in words}
    words = [_correct_spelling(word, vocabulary) for word in _split_words(name)]
    return choice_by_words.get(_make_key(words))


def format_suggestion(match: str | None) -> str:
    """Return a sentence to append to an error message, or an empty string if `match` is None."""
    return f" Did you mean {match!r}?" if match else ""


def _split_words(name: str) -> list[str]:
    """Return the lowercase words of `name`, without scikit-learn's "_score" suffix."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name).lower().replace("@", "_at_")
    return re.sub(r"[\s_-]+", "_", name).removesuffix("_score").split("_")


def _make_key(words: list[str]) -> tuple[str, ...]:
    """Discard word order, except where it has meaning, as in `recall_at_precision`."""
    return tuple(words if "at" in words else sorted(words))


def _correct_spelling(word: str, vocabulary: set[str]) -> str:
    """Return the word of `vocabulary` that `word` misspells, or else `word`."""
    if word in vocabulary:
        return word
    candidates = [
        valid_word
        for valid_word in sorted(vocabulary)
        if len(valid_word) >= _MIN_MISSPELLED_LENGTH and abs(len(valid_word) - len(word)) <= 1
    ]
    matches = difflib.get_close_matches(word, candidates, 1, _MIN_SIMILARITY)
    return matches[0] if matches else word
