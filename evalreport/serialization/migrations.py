"""Brings what an earlier format version stored up to the current one."""

from dataclasses import replace
from typing import Any

from evalreport.comparison.baseline_gates import check_implied_gate
from evalreport.metrics.base import NO_INTERVAL_METHOD_REASON
from evalreport.metrics.catalog import MetricCatalog, MetricDescription
from evalreport.metrics.metric_set import CLASS_METRICS
from evalreport.metrics.values import COUNT_COLUMNS
from evalreport.results.report import Results
from evalreport.serialization.documents import to_document

# From the wording of format versions 1 and 2 to the difference that it stands for.
_TEST_SET_NOTES = {
    " here and ": "they have different sizes",
    "the classes have other shares": "they have different class shares",
    "ids are not in the baseline": "they have different ids",
    "the same ids have different true labels": "they have different true labels",
    "the weights differ": "they have different weights",
}
# The codes of format versions 1 and 2 whose rules have the severity "info".
_INFO_CODES = (
    "dominant_confusion",
    "failing_class",
    "no_positive_class",
    "poor_threshold",
    "repeated_ids",
    "small_class",
    "undefined_terms",
)


def migrate_document(document: dict[str, Any], version: int) -> None:
    """Bring a decoded report.json of format `version` to the current structure, in place.

    This runs before typed decoding, so it uses stored keys and not field names.

    Raises
    ------
    ValueError
        If `document` does not have the structure of its version.
    """
    try:
        if version < 2:
            _migrate_version_1(document["results"])
        if version < 3:
            for finding in document["results"]["findings"]:
                finding["severity"] = "info" if finding["code"] in _INFO_CODES else "warning"
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"it does not have the structure of format {version}: {error}") from None


def add_derived_results(results: Results, version: int) -> Results:
    """Return `results` with the values that format `version` lacks and that follow from others.

    Before version 3, that is the implied gate of a report with a baseline and no gates, if it
    fails.
    """
    return _add_failed_implied_gate(results) if version < 3 else results


def _add_failed_implied_gate(results: Results) -> Results:
    """Fail a report with a baseline and no gates where the implied gate would have.

    Format versions 1 and 2 recorded a different test set only as text.
    """
    comparison = results.comparison
    if comparison is None or results.gates:
        return results
    notes = f"{comparison.unpaired_reason} {comparison.test_set_warning}"
    difference = next((text for note, text in _TEST_SET_NOTES.items() if note in notes), None)
    gate = check_implied_gate(results, difference)
    return results if gate.passed else replace(results, gates=(gate,))


def _migrate_version_1(results: dict[str, Any]) -> None:
    """Add the metric descriptions and the other fields that format 2 introduced."""
    stored_schema, stored_metrics = results["setup"], results["measures"]
    class_columns = [key for key in stored_metrics["per_class"] if key not in COUNT_COLUMNS]
    metric_keys = [*stored_metrics["values"], *stored_metrics["reasons"]]
    stored_metrics["catalog"] = to_document(_build_catalog(metric_keys, class_columns))
    stored_schema["threshold_is_stated"] = stored_schema["threshold"] not in (None, 0, 0.5)
    if slices := results["slices"]:
        weak_slices = slices["weak"]
        slices["tested"] = [weak_slices[0]["measure"] if weak_slices else "its share of errors"]
    results["uncertainty"]["class_reasons"] = {
        column: _get_version_1_interval_reason(column, stored_schema["task"])
        for column in class_columns
    }


def _build_catalog(metric_keys: list[str], class_columns: list[str]) -> MetricCatalog:
    """Return the built-in description of each key, or one whose title is the key itself."""
    built_in = CLASS_METRICS.catalog
    metrics = {key: built_in.metrics.get(key) or MetricDescription(key, key) for key in metric_keys}
    source_columns = [metric.column for metric in metrics.values() if metric.column]
    columns = {
        key: built_in.columns.get(key) or MetricDescription(key, key)
        for key in [*class_columns, *source_columns]
    }
    return MetricCatalog(metrics, columns)


def _get_version_1_interval_reason(column: str, task_name: str) -> str:
    """Return why a class had no interval for `column` in the release that wrote format 1."""
    if task_name != "segmentation":
        return "an interval needs 5 rows in the class and 5 outside it"
    if column in ("roc_auc", "average_precision"):
        return "the pixels of one image are not independent"
    if column in ("precision", "recall", "f1", "iou"):
        return "an interval needs 5 images, 3 of them with the class"
    return NO_INTERVAL_METHOD_REASON
