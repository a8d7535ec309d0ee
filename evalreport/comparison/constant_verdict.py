"""The verdict of a report with neither a baseline nor gates."""

from evalreport.diagnostics.thresholds import is_threshold_chosen
from evalreport.results.report import Results
from evalreport.results.verdict import Verdict
from evalreport.utils import formatting

_ADVICE = "Set baseline= or require= to decide whether to ship it."
_TONE_AND_RELATION_BY_OUTCOME = {
    "better": ("unclear", "Better than"),
    "worse": ("bad", "Worse than"),
    "unclear": ("bad", "Not significantly better than"),
}


def summarize_against_constant_predictor(results: Results) -> Verdict:
    """Return the verdict from the first metric that has a chance level and an interval.

    The primary metric is not used, since a constant predictor can have a perfect recall.
    """
    keys = [key for key in results.headline.chance_levels if key in results.metric_values.values]
    key = next((key for key in keys if results.get_interval(key)), None)
    if key is None:
        if not keys:
            return Verdict(
                "unclear", "No baseline or constant predictor to compare with", (_ADVICE,)
            )
        reason = results.get_no_interval_reason(keys[0])
        detail = f"{results.get_metric_title(keys[0])} has no interval: {reason}."
        return Verdict("unclear", "Too little data for a verdict", (detail,))

    chance_level = results.headline.chance_levels[key]
    outcome = _compare_with_level(results, key, chance_level)
    tone, relation = _TONE_AND_RELATION_BY_OUTCOME[outcome]
    summary = f"{relation} a constant predictor"
    details = [_describe_metric(results, key, chance_level)]
    if outcome != "better" and (ranking_key := find_significant_auc_key(results)):
        details.insert(0, _describe_metric(results, ranking_key, 0.5))
        if key != "cost" and _has_chosen_operating_point(results):
            return Verdict("unclear", "Better than a constant predictor", (details[0], _ADVICE))
        # A higher cost is a real loss, and predictions that contradict the scores are a fault.
        if not (key == "cost" and outcome == "worse") and not _contradicts_scores(results):
            tone = "unclear"
            summary = f"The scores rank better than chance, but {_describe_decisions(results, key)}"
    return Verdict(tone, summary, (*details, _ADVICE))


def find_significant_auc_key(results: Results) -> str | None:
    """Return the key of the overall ROC AUC if it is significantly above 0.5, else None."""
    keys = ("roc_auc", "roc_auc_macro", "roc_auc_weighted")
    key = next((key for key in keys if key in results.uncertainty.intervals), None)
    return key if key and _compare_with_level(results, key, 0.5) == "better" else None


def _compare_with_level(results: Results, key: str, level: float) -> str:
    """Return "better" or "worse" if the interval of `key` excludes `level`, else "unclear"."""
    catalog = results.metric_values.catalog
    interval = results.get_interval(key)
    assert interval is not None
    worst_bound, best_bound = sorted(catalog.to_higher_is_better(key, bound) for bound in interval)
    reference = catalog.to_higher_is_better(key, level)
    if worst_bound > reference:
        return "better"
    return "worse" if best_bound < reference else "unclear"


def _has_chosen_operating_point(results: Results) -> bool:
    """Return whether the user chose a threshold at which both classes have some recall.

    Return False if the predictions contradict the scores.
    """
    points = results.thresholds
    if points is None or _contradicts_scores(results):
        return False
    has_recall = results.metric_values.per_class["tp"].all()
    return bool(has_recall) and is_threshold_chosen(results.schema, points)


def _contradicts_scores(results: Results) -> bool:
    """Return whether a warning says that the predictions do not follow from the scores."""
    return any(
        finding.code == "predictions_disagree" and finding.severity == "warning"
        for finding in results.findings
    )


def _describe_metric(results: Results, key: str, chance_level: float) -> str:
    """Return a sentence with the value of `key` and that of the best constant predictor."""
    value = formatting.format_number(results.metric_values.values[key], results.digits)
    reference = formatting.format_number(chance_level, results.digits)
    title = results.get_metric_title(key)
    if key == results.schema.task.chance_comparison_key and key != results.primary_metric:
        title += ", which random guessing cannot raise,"
    return f"{title} is {value}, against {reference} for the best constant predictor."


def _describe_decisions(results: Results, key: str) -> str:
    """Return a clause for predictions that do not beat the constant predictor on `key`."""
    values = results.metric_values.values
    if results.thresholds is None or key == "cost":
        title = formatting.to_sentence_case(results.get_metric_title(key))
        return f"{title} is not significantly better than a constant predictor's"
    rate = min("recall", "specificity", key=values.__getitem__)
    return f"the threshold gives {rate} {formatting.format_number(values[rate], results.digits)}"
