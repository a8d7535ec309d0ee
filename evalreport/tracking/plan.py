"""The files, metrics and tags to log for a report, independent of the tracker."""

import json
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from evalreport.comparison.verdict import get_comparison_outcome
from evalreport.metrics.catalog import GAP_FAMILIES, make_class_key, split_class_key
from evalreport.metrics.key_segments import make_key_segments
from evalreport.plotting import png
from evalreport.plotting.fast_canvas import FastCanvas
from evalreport.plotting.registry import draw_all_figures
from evalreport.rendering.class_csv import render_csv
from evalreport.rendering.html import render_html
from evalreport.rendering.markdown import render_markdown
from evalreport.rendering.user_templates import UserTemplates
from evalreport.results.report import Results
from evalreport.schema.batch import Batch
from evalreport.serialization import predictions, report_json
from evalreport.serialization.bundle import PREDICTIONS_FILE, REPORT_FILE
from evalreport.tracking.location import (
    CLASS_FILE,
    GATES_PASSED,
    LOGGED_FIGURES,
    PAGE_FILE,
    SUMMARY_FILE,
    ArtifactLocation,
)

# With more classes, only the per-class metrics that are gated or in the headline are logged.
_MAX_LOGGED_CLASSES = 50
_MAX_TAG_LENGTH = 5000


class Attachments(NamedTuple):
    """The figures and the predictions of a report, which do not depend on its run."""

    canvases: dict[str, FastCanvas]
    png_futures: dict[str, Future[bytes]]
    """By file name."""
    predictions: bytes | None


def prepare_attachments(results: Results, record: Batch | None) -> Attachments:
    """Draw the figures, start to compress their PNG files, and encode `record` unless it is None.

    The compression releases the GIL, so it overlaps with fetching the run and rendering the text.
    """
    canvases = draw_all_figures(results)
    pool = ThreadPoolExecutor(1)
    png_futures = {
        f"{name}.png": pool.submit(png.encode_png, png.render_image(canvases[name]))
        for name in LOGGED_FIGURES
        if name in canvases
    }
    pool.shutdown(wait=False)
    encoded_predictions = None if record is None else predictions.encode(record, results.schema)
    return Attachments(canvases, png_futures, encoded_predictions)


def render_files(
    results: Results,
    attachments: Attachments,
    link: str | None,
    templates: UserTemplates | None = None,
) -> dict[str, bytes]:
    """Return the content of each file to log, by file name. `link` is the logged page's URL."""
    files = {
        PAGE_FILE: render_html(results, attachments.canvases, templates).encode(),
        REPORT_FILE: report_json.encode(results, attachments.predictions),
        SUMMARY_FILE: render_markdown(results, link, templates).encode(),
    }
    if results.schema.has_classes:
        files[CLASS_FILE] = render_csv(results).encode()
    files |= {name: future.result() for name, future in attachments.png_futures.items()}
    if attachments.predictions is not None:
        files[PREDICTIONS_FILE] = attachments.predictions
    return files


def collect_metrics(results: Results, name: str) -> dict[str, float]:
    """Return the defined metric values to log, with keys of the form "<name>/<metric key>".

    With more than `_MAX_LOGGED_CLASSES` classes or entity types, only their primary, requested or
    gated values are included. With gates, "gates_passed" is added as 0 or 1.
    """
    schema, metric_values = results.schema, results.metric_values
    segments = make_key_segments(schema.labels)
    logs_entity_types = len(_get_entity_types(results)) <= _MAX_LOGGED_CLASSES
    values = {
        _get_logged_key(key, results, segments): value
        for key, value in metric_values.values.items()
        if logs_entity_types or not split_class_key(key)[1]
    }
    if schema.n_classes <= _MAX_LOGGED_CLASSES:
        for column in metric_values.columns:
            if metric_values.catalog.columns[column].is_logged:
                keys = [make_class_key(column, segment) for segment in segments]
                values.update(zip(keys, metric_values.per_class[column].tolist(), strict=True))
    # The metrics that the verdict depends on are always logged.
    required = (results.primary_metric, *results.headline.requested_keys)
    for key in (*required, *_list_gated_keys(results)):
        values[_get_logged_key(key, results, segments)] = metric_values.get_value(key, schema)
    if results.gates:
        values[GATES_PASSED] = float(results.passed)
    return {f"{name}/{key}": value for key, value in values.items() if not np.isnan(value)}


def list_key_metrics(results: Results, name: str) -> tuple[str, ...]:
    """Return the full keys of "gates_passed" and of the gated and headline metrics."""
    segments = make_key_segments(results.schema.labels)
    keys = (*_list_gated_keys(results), *results.headline.keys, *results.headline.requested_keys)
    logged_keys = (GATES_PASSED, *(_get_logged_key(key, results, segments) for key in keys))
    return tuple(f"{name}/{key}" for key in dict.fromkeys(logged_keys))


def _list_gated_keys(results: Results) -> list[str]:
    """Return the metric key of each gate that has one."""
    return [gate.key for gate in results.gates if gate.key]


def _get_logged_key(key: str, results: Results, segments: Sequence[str]) -> str:
    """Return `key` with its class, entity type or sensitive feature replaced by a key segment."""
    family, _, feature_name = key.partition("/")
    if family in GAP_FAMILIES:
        names = [feature.name for feature in results.fairness]
        return f"{family}/{make_key_segments(names)[names.index(feature_name)]}"
    column, label_text = split_class_key(key)
    if label_text in (types := _get_entity_types(results)):
        return make_class_key(column, make_key_segments(types)[types.index(label_text)])
    catalog = results.metric_values.catalog
    cell = None if key in catalog.metrics else catalog.find_class_key(key, results.schema)
    return make_class_key(cell.column, segments[cell.class_index]) if cell else key


def _get_entity_types(results: Results) -> tuple[str, ...]:
    """Return the entity types, which keys name in the way that they name classes."""
    return results.entities.types if results.entities else ()


def build_tags(results: Results, location: ArtifactLocation) -> dict[str, str | None]:
    """Return the run tags of a report by key, with None for a tag that does not apply."""
    baseline = results.comparison.baseline_run if results.comparison else None
    gate_status = "passed" if results.passed else "failed"
    values = {
        "verdict": get_comparison_outcome(results),
        "gates": gate_status if results.gates else None,
        "baseline": baseline.id if baseline else None,
        "baseline_step": str(baseline.step) if baseline and baseline.step is not None else None,
        "baseline_model": baseline.model_description if baseline else None,
        "report": location.page_path,
        "class_keys": _format_class_keys(results),
    }
    return {location.get_tag_key(suffix): value for suffix, value in values.items()}


def _format_class_keys(results: Results) -> str | None:
    """Return a JSON object from key segments to the labels that differ from them, or None.

    JSON that is longer than `_MAX_TAG_LENGTH` is replaced by a reference to per_class.csv.
    """
    label_by_segment = {
        segment: str(label)
        for labels in (results.schema.labels, _get_entity_types(results))
        for segment, label in zip(make_key_segments(labels), labels, strict=True)
        if segment != str(label)
    }
    if not label_by_segment:
        return None
    text = json.dumps(label_by_segment, ensure_ascii=False)
    return text if len(text) <= _MAX_TAG_LENGTH else "See per_class.csv."
