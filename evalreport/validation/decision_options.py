"""Parsing of the options that describe deployment: `costs`, `prevalence` and `ordinal`."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from evalreport.schema.batch import Batch
from evalreport.schema.input_schema import Costs, InputSchema
from evalreport.schema.options import Options
from evalreport.schema.row_columns import COST_COLUMNS, is_number
from evalreport.utils import formatting
from evalreport.utils.arrays import safe_divide, sum_by_group
from evalreport.utils.errors import LABELS, SCORES, InputError, Y, mark_argument, mark_python_only
from evalreport.utils.types import FloatArray
from evalreport.validation.arrays import as_floats, is_default_index, unwrap_array_like
from evalreport.validation.classes import parse_explicit_labels
from evalreport.validation.encoder import get_encoder
from evalreport.validation.evidence import is_more_accurate
from evalreport.validation.matrix_axes import orient_matrix

_COSTS = mark_argument("costs")
_PREVALENCE = mark_argument("prevalence")
_ORDINAL = mark_argument("ordinal")
_COLUMN_NAMES_HINT = "name the score columns" + mark_python_only(
    ", as in pd.DataFrame(scores, columns=model.classes_)"
)
# Recovers fractions such as 1/3 from labels, which are rounded to 7 digits.
_MAX_GRADE_DENOMINATOR = 1000
_COST_FRAME_HINT = mark_python_only(", or a frame of true × predicted classes")


def resolve_decision_options(
    schema: InputSchema, options: Options, columns: Collection[str] = ()
) -> InputSchema:
    """Validate `costs`, `prevalence`, `ordinal` and the mask options, and record them.

    `columns` are the option names of the members of `ROW_COLUMNS` that the input has.
    """
    schema = get_encoder(schema.task).resolve_mask_options(schema, options)
    costs = options.get("costs")
    prevalence = options.get("prevalence")
    ordinal = options.get("ordinal")
    per_row_types = tuple(
        error_type for error_type, option in COST_COLUMNS.items() if option in columns
    )
    if per_row_types and not isinstance(costs, Mapping | None):
        raise InputError(f"{_COSTS} is a matrix, so it cannot have columns too. Pass only one.")
    has_costs = costs is not None or bool(per_row_types)
    is_set = {"costs": has_costs, "prevalence": prevalence is not None, "ordinal": ordinal}
    for option in is_set:
        if is_set[option] and option not in get_encoder(schema.task).decision_options:
            raise InputError(
                f"{mark_argument(option)} is for rows that each have one class. Omit it."
            )
    if ordinal:
        _validate_ordinal_order(schema, options)
    return replace(
        schema,
        costs=_parse_costs({} if costs is None else costs, per_row_types, schema)
        if has_costs
        else None,
        prevalence=None if prevalence is None else _parse_prevalence(prevalence, schema),
        is_ordinal=bool(ordinal),
        ordinal_values=_compute_ordinal_values(schema, options) if ordinal else None,
    )


def _compute_ordinal_values(schema: InputSchema, options: Options) -> tuple[int, ...] | None:
    """Return the distances of numeric grades from the lowest, in units of their common step.

    Return None if the grades are evenly spaced, or if `labels` defines the scale.
    """
    if options.get("labels") is not None:
        return None
    grades = [Fraction(label).limit_denominator(_MAX_GRADE_DENOMINATOR) for label in schema.labels]
    denominator = math.lcm(*(grade.denominator for grade in grades))
    offsets = [int((grade - grades[0]) * denominator) for grade in grades]
    step = math.gcd(*offsets) or 1
    values = tuple(offset // step for offset in offsets)
    return None if values == tuple(range(len(values))) else values


def infer_ordinal_labels(y: Any, options: Options) -> Options:
    """Return `options` with `labels` set from an ordered categorical `y`, if `ordinal` is set.

    Explicit `labels` are kept, but raise unless they follow the categories' order or its reverse.
    """
    dtype = getattr(y, "dtype", None)
    if not (options.get("ordinal") and isinstance(dtype, pd.CategoricalDtype) and dtype.ordered):
        return options
    categories = list(dtype.categories)
    explicit_labels = parse_explicit_labels(options)
    if explicit_labels is None:
        return {**options, "labels": categories}
    common_labels = [label for label in categories if label in explicit_labels.labels]
    if [label for label in explicit_labels.labels if label in categories] not in (
        common_labels,
        common_labels[::-1],
    ):
        raise InputError(
            f"{Y} is ordered as {formatting.join_reprs(categories)}, but {LABELS} as "
            f"{formatting.join_reprs(explicit_labels.labels)}. Leave {LABELS} out, and "
            f"{_COLUMN_NAMES_HINT}."
        )
    return options


def validate_score_column_order(batch: Batch, schema: InputSchema) -> None:
    """Raise if unnamed score columns of an ordinal task are sorted instead of following `labels`.

    `labels` orders both the classes and the score columns, but models usually sort theirs.
    It raises only if the sorted order is significantly more accurate. Binary tasks are skipped.
    """
    score_format = schema.score_format
    if (
        not schema.is_ordinal
        or batch.scores is None
        or score_format is None
        or score_format.names
        or schema.is_binary
        or len(score_format.columns) != schema.n_classes
    ):
        return
    truth = batch.class_pairs.truth
    top_columns = batch.scores.values.argmax(axis=1)
    sorted_classes = np.array(
        [schema.class_index_by_label[label] for label in sorted(schema.labels)]
    )
    is_correct_if_sorted = sorted_classes[top_columns] == truth
    is_correct = np.array(score_format.columns)[top_columns] == truth
    if is_more_accurate(is_correct_if_sorted, is_correct, truth):
        raise InputError(
            f"The columns of {SCORES} seem to be in sorted order, and not in that of {LABELS}: "
            f"they then get {formatting.format_percent(is_correct_if_sorted.mean())} right, "
            f"against {formatting.format_percent(is_correct.mean())}. Keep {LABELS}, and "
            f"{_COLUMN_NAMES_HINT}."
        )


def _validate_ordinal_order(schema: InputSchema, options: Options) -> None:
    """Raise unless `ordinal` is a boolean and the order of all classes is known.

    The order is known if `labels` lists every class or, without it, the classes are sorted numbers.
    """
    if not isinstance(options.get("ordinal"), bool | np.bool_):
        raise InputError(f"{_ORDINAL} must be True or False. Pass the order as {LABELS}.")
    explicit_labels = parse_explicit_labels(options)
    if explicit_labels is None:
        is_known = not isinstance(schema.labels[0], str) and list(schema.labels) == sorted(
            schema.labels
        )
    else:
        is_known = len(explicit_labels.labels) >= schema.n_classes
    if not is_known:
        raise InputError(
            f"{_ORDINAL} needs the order of {formatting.join_reprs(schema.labels)}. List them all "
            f"in {LABELS}, from the lowest to the highest."
        )


def _parse_costs(costs: Any, per_row_types: tuple[str, ...], schema: InputSchema) -> Costs:
    """Parse the `costs` option. `per_row_types` lists which of "fp" and "fn" are columns."""
    if isinstance(costs, Mapping):
        matrix = _parse_binary_costs(costs, per_row_types, schema)
    else:
        matrix = _parse_cost_matrix(unwrap_array_like(costs), schema)
    if len(invalid_values := matrix[~((matrix >= 0) & (matrix < math.inf))]):
        raise InputError(
            f"{_COSTS} holds {formatting.join_reprs(invalid_values[:3])}. A cost must be finite "
            f"and non-negative: express a gain as the cost of a false negative."
        )
    return Costs(tuple(map(tuple, matrix.tolist())), per_row_types)


def _parse_binary_costs(
    costs: Mapping[Any, Any], per_row_types: tuple[str, ...], schema: InputSchema
) -> FloatArray:
    """Return the 2 × 2 cost matrix of a mapping of "fp" and "fn". Per-row costs are left at 0."""
    error_types = {error_type for error_type, value in costs.items() if value is not None} | set(
        per_row_types
    )
    if error_types != COST_COLUMNS.keys():
        raise InputError(
            f"{_COSTS} has {formatting.join_reprs(sorted(error_types, key=str)) or 'nothing'}. "
            f"Pass the costs of both 'fp' and 'fn'{_COST_FRAME_HINT}."
        )
    if schema.pos_label_index is None:
        fix = (
            mark_argument("pos_label")
            if schema.is_binary
            else "a matrix of true × predicted classes"
        )
        raise InputError(
            f"'fp' and 'fn' in {_COSTS} need a positive class among two, but the labels are "
            f"{formatting.join_reprs(schema.labels)}. Pass {fix}."
        )
    fp, fn = (
        0.0 if error_type in per_row_types else float(costs[error_type])
        for error_type in ("fp", "fn")
    )
    return np.array([[0, fp], [fn, 0]] if schema.pos_label_index else [[0, fn], [fp, 0]])


def _parse_cost_matrix(costs: Any, schema: InputSchema) -> FloatArray:
    """Return a matrix or frame of true × predicted costs in the class order of `schema`."""
    class_count = schema.n_classes
    costs = orient_matrix(costs, _COSTS) if isinstance(costs, pd.DataFrame) else costs
    matrix = np.zeros(()) if is_number(costs) else as_floats(costs, _COSTS).astype(np.float64)
    if isinstance(costs, pd.DataFrame) and not all(map(is_default_index, costs.axes)):
        axis_maps = [
            {_find_class_index(key, schema): index for index, key in enumerate(axis)}
            for axis in costs.axes
        ]
        for index_by_class, axis_name in zip(axis_maps, ("row", "column"), strict=True):
            if missing_labels := [
                label
                for class_index, label in enumerate(schema.labels)
                if class_index not in index_by_class
            ]:
                raise InputError(
                    f"{_COSTS} has no {axis_name} for {formatting.join_reprs(missing_labels)}. "
                    "Name its rows by the true labels and its columns by the predicted ones."
                )
        return matrix[
            np.ix_(
                *(
                    [index_by_class[class_index] for class_index in range(class_count)]
                    for index_by_class in axis_maps
                )
            )
        ]
    if matrix.shape != (class_count, class_count):
        fix = f"a matrix of true × predicted classes, with shape {class_count, class_count}"
        if schema.pos_label_index is not None:
            fix = f'{{"fp": 5, "fn": 50}}{_COST_FRAME_HINT}'
        raise InputError(
            f"{_COSTS} has shape {matrix.shape} for {class_count} classes. Pass {fix}."
        )
    return matrix


def _find_class_index(label: Any, schema: InputSchema) -> int | None:
    """Return the index of the class that matches `label` by value or by text, or None."""
    return schema.class_index_by_label.get(label, schema.class_index_by_text.get(str(label)))


def _parse_prevalence(prevalence: Any, schema: InputSchema) -> tuple[float, ...]:
    """Return each class's prevalence from a mapping, or from the positive class's prevalence.

    Each value must be in (0, 1). A sum within 0.011 of 1 is normalized, and any other raises.
    """
    if isinstance(prevalence, Mapping | pd.Series):
        share_by_class = {
            _find_class_index(label, schema): share for label, share in prevalence.items()
        }
        if share_by_class.keys() != set(range(schema.n_classes)):
            raise InputError(
                f"{_PREVALENCE} names {formatting.join_reprs(prevalence.keys())}, but the labels "
                f"are {formatting.join_reprs(schema.labels)}. Give each its prevalence."
            )
        shares = [share_by_class[class_index] for class_index in range(schema.n_classes)]
    elif schema.pos_label_index is None:
        fix = (
            f"Pass {mark_argument('pos_label')}"
            if schema.is_binary
            else "Give each class its prevalence"
        )
        raise InputError(f"One number as {_PREVALENCE} needs a positive class among two. {fix}.")
    else:
        shares = [prevalence]
    if invalid_values := [share for share in shares if not (is_number(share) and 0 < share < 1)]:
        raise InputError(
            f"{_PREVALENCE} holds {formatting.join_reprs(invalid_values)}. Pass a number in (0, "
            f"1), such as 0.01 for 1%."
        )
    if len(shares) == 1:
        shares = (
            [1 - prevalence, prevalence] if schema.pos_label_index else [prevalence, 1 - prevalence]
        )
    if abs(sum(shares) - 1) > 0.011:
        raise InputError(
            f"The values in {_PREVALENCE} add up to {sum(shares):g}. They must sum to 1."
        )
    return tuple(float(share / sum(shares)) for share in shares)


def add_class_weights(schema: InputSchema, support: FloatArray) -> InputSchema:
    """Return `schema` with the class weights prevalence × sum(support) / support.

    It also sets `is_weighted`. Raise `InputError` if a class has a `support` of 0.
    """
    assert schema.prevalence is not None
    if len(absent_classes := np.flatnonzero(support == 0)):
        raise InputError(
            f"{Y} gives no weight to "
            f"{formatting.join_reprs(schema.labels[index] for index in absent_classes)}, "
            f"so it cannot be reweighted to the {_PREVALENCE}. Omit that option, or add such "
            "rows."
        )
    class_weights = safe_divide(np.array(schema.prevalence) * support.sum(), support)
    return replace(schema, is_weighted=True, class_weights=tuple(class_weights.tolist()))


def apply_decision_options(batch: Batch, schema: InputSchema) -> tuple[Batch, InputSchema]:
    """Reweight a complete data set to `prevalence`, and record the means of per-row costs.

    Each mean is unweighted, over the rows of the true class that can incur that cost.
    """
    if schema.costs is None and schema.prevalence is None:
        return batch, schema
    truth = batch.class_pairs.truth
    if schema.costs is not None and schema.costs.by_row:
        matrix = np.array(schema.costs.matrix)
        positive = schema.positive_class_index
        for column, class_index in ((batch.fp_costs, 1 - positive), (batch.fn_costs, positive)):
            if column is not None and (is_in_class := truth == class_index).any():
                matrix[class_index, 1 - class_index] = column[is_in_class].mean()
        schema = replace(
            schema, costs=replace(schema.costs, matrix=tuple(map(tuple, matrix.tolist())))
        )
    if schema.prevalence is None:
        return batch, schema
    schema = add_class_weights(schema, sum_by_group(truth, batch.weights, schema.n_classes))
    weights = np.array(schema.class_weights).take(truth)
    if batch.weights is not None:
        weights = weights * batch.weights
    return replace(batch, weights=weights), schema
