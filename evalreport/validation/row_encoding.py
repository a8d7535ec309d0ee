"""Encoding of single-label rows as class indices and scores, given their schema."""

from typing import Any

from evalreport.schema.batch import Batch, ClassPairs
from evalreport.schema.input_schema import InputSchema, ScoreFormat
from evalreport.utils import formatting
from evalreport.utils.errors import (
    LABELS,
    SCORES,
    InputError,
    Y,
    mark_argument,
)
from evalreport.utils.types import Array
from evalreport.validation.labels import (
    LabelColumn,
    reject_scores_as_labels,
)
from evalreport.validation.raw_rows import RawRows
from evalreport.validation.resolver.score_kinds import check_scores
from evalreport.validation.scores import encode_scores, fill_uniform_scores, predict_classes


def encode_rows(rows: RawRows, schema: InputSchema, *, validate_scores: bool = False) -> Batch:
    """Encode `rows` as a batch of `ClassPairs`, predicting from the scores if there is no `y_pred`.

    Set `validate_scores` if `schema` was inferred from other rows, so that these are unchecked.
    """
    _validate_known_labels(rows.truth, schema)
    truth = rows.truth.recode(schema.class_index_by_label, schema.n_classes)
    predicted = None
    if rows.predicted is not None:
        reject_scores_as_labels(
            label for label in rows.predicted.values if label not in schema.class_index_by_label
        )
        predicted = rows.predicted.recode(schema.class_index_by_label, schema.n_classes)
    scores = None
    if rows.scores is not None and schema.score_format is not None:
        matrix = rows.scores
        if predicted is not None and predicted.max() == schema.n_classes:
            matrix = fill_uniform_scores(
                matrix, predicted == schema.n_classes, schema.score_format.kind
            )
        if validate_scores:
            matrix = validate_batch_scores(
                matrix, rows.score_names, schema.score_format, exclusive=True
            )
        scores = encode_scores(matrix, predicted, schema, schema.score_format)
        if predicted is None:
            predicted = predict_classes(scores, schema)
    assert predicted is not None
    return Batch(ClassPairs(truth, predicted), scores)


def _validate_known_labels(truth: LabelColumn, schema: InputSchema) -> None:
    """Raise if `truth` holds a label that is not in `schema`."""
    unknown_labels = [value for value in truth.values if value not in schema.class_index_by_label]
    if not unknown_labels:
        return
    fix = f"A stream needs every class in {LABELS} from the start."
    if unknown_labels in ([-100], [-1], [255]):
        ignore_option = mark_argument("ignore_label", unknown_labels[0])
        fix = f"If it marks unlabelled items, pass {ignore_option}. {fix}"
    elif isinstance(unknown_labels[0], str) != isinstance(schema.labels[0], str):
        names_option = mark_argument("class_names")
        fix = f"List the values of {Y} in {LABELS}, and display names in {names_option}."
    raise InputError(
        f"{Y} holds {formatting.join_reprs(unknown_labels)}, which is not among the known labels, "
        f"{formatting.join_reprs(schema.labels)}. {fix}"
    )


def validate_batch_scores(
    scores: Array, names: list[Any] | None, score_format: ScoreFormat, *, exclusive: bool
) -> Array:
    """Validate a batch's scores against `score_format` and return them in its column order.

    `names` are the batch's column names. `exclusive` requires probabilities to sum to 1 per row.
    """
    expected_count = max(len(score_format.columns), 1)
    if scores.shape[1] != expected_count:
        raise InputError(
            f"{SCORES} has {formatting.format_quantity(scores.shape[1], 'column')}, but earlier "
            f"batches had {expected_count}. Give every batch the same columns."
        )
    column_names = None if names is None else list(map(str, names))
    if (
        column_names is not None
        and score_format.names is not None
        and tuple(column_names) != score_format.names
    ):
        if set(column_names) != set(score_format.names):
            raise InputError(
                f"{SCORES} has the columns {formatting.join_reprs(column_names)}, but earlier "
                f"batches had {formatting.join_reprs(score_format.names)}. Give every batch the "
                "same columns."
            )
        scores = scores[:, [column_names.index(name) for name in score_format.names]]
    check_scores(scores, score_format.kind, exclusive=exclusive)
    return scores
