"""A threshold for each label: parsing of the option, and the thresholds with the best F1."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from evalreport.aggregation.ranking import Rankings
from evalreport.results.label_thresholds import LabelThresholds
from evalreport.schema.input_schema import InputSchema
from evalreport.schema.options import Options
from evalreport.utils import formatting
from evalreport.utils.errors import InputError, mark_argument
from evalreport.validation.schema_inference import has_label_thresholds, resolve_threshold

_THRESHOLD = mark_argument("threshold")


def resolve_label_thresholds(
    schema: InputSchema, options: Options, *, from_scores: bool
) -> InputSchema:
    """Record the `threshold` option in `schema`: a number, a sequence or a mapping by label.

    A label that a mapping leaves out has the default threshold. `from_scores` is whether the
    predictions come from the scores, which per-label thresholds require.
    """
    option: Any = options.get("threshold")
    if not from_scores or not has_label_thresholds(option):
        return resolve_threshold(schema, options, from_scores=from_scores)

    def resolve_one(threshold: Any) -> Any:
        """Return one validated threshold, or the default for None."""
        return resolve_threshold(
            schema, {**options, "threshold": threshold}, from_scores=True
        ).threshold

    return replace(
        schema,
        predicts_from_scores=True,
        threshold_is_explicit=True,
        label_thresholds=tuple(map(resolve_one, _order_by_label(option, schema))),
    )


def _order_by_label(option: Any, schema: InputSchema) -> list[Any]:
    """Return the value of `option` for each label, with None for a label that it leaves out."""
    index_by_key: dict[Any, int] = {name: index for index, name in enumerate(schema.class_names)}
    index_by_key |= schema.class_index_by_text | schema.class_index_by_label
    # A series is a mapping, unless its index is 0, 1, 2, ... and those are not the labels.
    keys = list(option.keys()) if hasattr(option, "keys") else None
    is_positional = not isinstance(option, Mapping) and (
        keys is None or (keys == list(range(len(keys))) and not index_by_key.keys() >= set(keys))
    )
    if is_positional:
        if len(option) != schema.n_classes:
            raise InputError(
                f"{_THRESHOLD} has {formatting.format_quantity(len(option), 'value')}, but there "
                f"are {schema.n_classes} labels. Pass one for each label, or a mapping by label."
            )
        return list(option)
    if unknown_keys := [key for key in keys or () if key not in index_by_key]:
        raise InputError(
            f"{_THRESHOLD} names {formatting.join_reprs(unknown_keys)}, but the labels are "
            f"{formatting.join_reprs(schema.labels)}. Use those as its keys."
        )
    threshold_by_index = {index_by_key[key]: threshold for key, threshold in option.items()}
    return [threshold_by_index.get(index) for index in range(schema.n_classes)]


def collect_best_thresholds(rankings: Rankings | None) -> LabelThresholds | None:
    """Return the best-F1 operating point of each label that has one, or None if none has."""
    columns = rankings.columns if rankings else ()
    points = {index: column.best_f1 for index, column in enumerate(columns) if column.best_f1}
    if not points:
        return None
    return LabelThresholds(
        np.array(list(points), np.int64), *np.array(list(points.values())).T.copy()
    )
