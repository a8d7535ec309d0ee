"""Combine the command's options with the types and roles of a file's columns."""

from collections.abc import Iterable, Sequence
from typing import Any

from evalreport.readers import column_names
from evalreport.readers.type_inference import LabelMapping
from evalreport.schema.options import Options
from evalreport.schema.row_columns import ROW_COLUMNS_BY_OPTION
from evalreport.tasks import get_task
from evalreport.utils import formatting
from evalreport.validation.arrow import ColumnRoles
from evalreport.validation.encoder import get_encoder


def get_explicit_labels(options: Options) -> list[str]:
    """Return the values of --labels as strings."""
    return list(options.get("labels") or [])


def create_typed_mapping(labels: Iterable[Any]) -> LabelMapping:
    """Return the mapping for a file whose labels are already typed."""
    return LabelMapping({str(label): label for label in labels})


def parse_label_options(options: Options, classes: LabelMapping) -> Options:
    """Convert the options that name labels from strings to the file's label type."""
    result: Any = dict(options)
    for option in ("pos_label", "ignore_label", "background_label"):
        result[option] = None if result.get(option) is None else classes.parse_label(result[option])
    result["labels"] = list(map(classes.parse_label, get_explicit_labels(options))) or None
    parsed_options: Options = result
    return parsed_options


def build_options(roles: ColumnRoles, options: Options, classes: LabelMapping) -> Options:
    """Return the parsed `options`, with the `score_kind` that a confidence column implies.

    An explicit `score_kind` takes precedence.
    """
    parsed_options = parse_label_options(options, classes)
    if (
        len(roles.scores) == 1
        and column_names.normalize_name(roles.scores[0]) in column_names.CONFIDENCE
        and "confidence" in get_encoder(get_task(options.get("task"))).score_layouts
    ):
        parsed_options["score_kind"] = options.get("score_kind") or "confidence"
    return parsed_options


def describe_roles(roles: ColumnRoles, options: Options) -> str:
    """Return the notice that lists the column of each role."""
    names_by_role: dict[str, Sequence[str | None]] = {
        "label": [roles.label],
        "prediction": [roles.prediction],
        "confidence" if options.get("score_kind") == "confidence" else "scores": roles.scores,
    }
    names_by_role |= {
        ROW_COLUMNS_BY_OPTION[option].flag: [name] for option, name in roles.columns.items()
    }
    names_by_role |= {
        "slices": roles.slices,
        "sensitive features": roles.sensitive_features,
        "count": [roles.count],
    }
    descriptions = [
        f"{role} {formatting.join_reprs(names)}"
        for role, names in names_by_role.items()
        if any(name is not None for name in names)
    ]
    return f"Columns: {'; '.join(descriptions)}."
