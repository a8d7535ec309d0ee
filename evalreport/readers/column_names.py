"""The conventional column names for each role."""

import re

MARGINS = {"all", "total", "totals", "grandtotal", "sum", "support"}


def normalize_name(name: str) -> str:
    """Normalize a name, so that "True Label", "true_label" and "TrueLabel" are equal."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _combine_words(words: str, nouns: str) -> set[str]:
    """Return each of the space-separated `words` alone, and joined to each of `nouns`.

    Each pair is joined in both orders.
    """
    pairs = [(word, noun) for word in words.split() for noun in ["", *nouns.split()]]
    return {word + noun for word, noun in pairs} | {noun + word for word, noun in pairs}


_NOUNS = "y label labels class classes value category"
# A name of a later tier matches only if no name of an earlier tier does.
LABELS = (
    _combine_words(
        "true truth actual actuals target targets obs observed groundtruth gt gold expected "
        "reference",
        _NOUNS,
    )
    | {"y", "ytest", "label", "labels"},
    {"class", "outcome", "category", "response"},
)
PREDICTIONS = (
    _combine_words("pred preds predict predicted prediction predictions", _NOUNS)
    | {"yhat", "estimate"},
    {"assigned"},
)
CONFIDENCE = {"predictionscore", "confidence", "confidences", "conf", "predictionconfidence"}
SCORES = (
    _combine_words(
        "score scores prob probs proba probas probability probabilities",
        "y pred ypred predict predicted positive pos",
    )
    | {"p", "phat"}
    | CONFIDENCE,
    {"logit", "logits", "decision", "decisionfunction", "rawprediction"},
)
COUNTS = ({"count", "counts", "cnt", "n", "freq", "frequency", "size", "support"},)
KNOWN_NAMES = set().union(*LABELS, *PREDICTIONS, *SCORES)
