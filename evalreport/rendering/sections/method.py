"""The method section: what each metric means, and how the scores were read."""

from typing import Any

from evalreport.metrics.base import AVERAGE_DESCRIPTIONS
from evalreport.results.report import Results
from evalreport.utils import formatting

_SCORE_KIND_NOUNS = {
    "probability": "probabilities",
    "log_probability": "log-probabilities",
    "logit": "logits",
    "decision": "decision scores",
    "confidence": "the probability of the predicted class",
}


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the metric definitions and the score format."""
    return {
        "definitions": _list_definitions(results),
        "averages": AVERAGE_DESCRIPTIONS,
        "score_format_description": describe_score_format(results),
    }


def _list_definitions(results: Results) -> list[tuple[str, str, str]]:
    """Return the title, meaning and formula of each computed metric that is not an average."""
    catalog = results.metric_values.catalog
    columns = [catalog.columns[key] for key in results.metric_values.columns]
    overall_metrics = [
        metric
        for metric in map(catalog.metrics.__getitem__, results.metric_values.values)
        if not metric.column
    ]
    return [
        (metric.title, metric.meaning, metric.formula) for metric in (*columns, *overall_metrics)
    ]


def describe_score_format(results: Results) -> str:
    """Describe how the scores were interpreted, and how predictions were derived from them.

    If the scores are absent or were excluded, the text says only that, with any reason.
    """
    schema = results.schema
    score_format = results.schema.score_format
    if schema.scores_excluded_reason:
        return f"The scores were excluded. {schema.scores_excluded_reason}"
    if score_format is None:
        return "No scores were given, so there are no curves and no calibration."
    text = f"The scores were read as {_SCORE_KIND_NOUNS[score_format.kind]}"
    if score_format.columns:
        names = [
            formatting.format_quoted(schema.class_names[class_index])
            if class_index < schema.n_classes
            else "no class of the data"
            for class_index in score_format.columns[:6]
        ]
        text += (
            f", with {'a column' if len(names) == 1 else 'columns'} for "
            f"{formatting.join_items(names + [''] * len(score_format.columns[6:]), 6)}"
        )
    text += f". {score_format.reason}".rstrip()
    if score_format.kind == "decision":
        text += (
            ' They give ranking metrics only. If they are logits, score_kind="logit" adds '
            "log loss, Brier score and calibration."
        )
    if not schema.has_predictions:
        text += (
            " They all have the same sign and no threshold was given, so there are no "
            "predicted labels."
        )
    elif schema.predicts_from_scores:
        rule = (
            "the top score"
            if schema.threshold is None
            else f"a score of at least {schema.threshold:g}"
        )
        if schema.label_thresholds is not None:
            rule = "a threshold for each label"
        text += f" Predictions were made from {rule}."
    return text


def describe_error_bound(results: Results) -> str | None:
    """Describe the error that binning the scores can cause, or return None if they are exact."""
    if not results.is_binned:
        return None
    catalog = results.metric_values.catalog
    bound_by_name: dict[str, float] = {}
    for key, bound in results.metric_values.error_bounds.items():
        column = catalog.columns[catalog.get_column(key) or key]
        name = column.short_title or column.title.lower()
        bound_by_name[name] = max(bound, bound_by_name.get(name, 0))
    bounds = [f"{name} within {bound:.1e}" for name, bound in bound_by_name.items()]
    bound_sentence = (
        f"The error bound puts {formatting.join_items(bounds)} of the exact value."
        if bounds
        else "The error bound is 0 for the values shown."
    )
    return (
        f"The scores were streamed into bins. {bound_sentence} A value whose error bound "
        f"exceeds 0.001 is not shown."
    )
