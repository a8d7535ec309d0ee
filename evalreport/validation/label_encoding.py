"""Detect `y` and `y_pred` that encode the classes differently."""

from collections.abc import Collection, Iterator

import numpy as np

from evalreport.utils import formatting
from evalreport.utils.errors import LABELS, Y_PRED, InputError, Y, mark_argument
from evalreport.utils.types import Label
from evalreport.validation.classes import infer_positive_class
from evalreport.validation.evidence import is_more_accurate
from evalreport.validation.labels import (
    INVALID_PREDICTION,
    REGRESSION_HINT,
    normalize_label_text,
    reject_fractional_labels,
    reject_scores_as_labels,
    sort_labels,
)
from evalreport.validation.raw_rows import RawRows

# Tuned: with fewer rows per distinct value, the data may contain only some of the classes.
_MIN_ROWS_PER_VALUE = 3
_LABELS_HINT = f"If they are right as they are, list every class in {LABELS}."


def check_label_encoding(
    raw_rows: RawRows, explicit_labels: Collection[Label] = (), *, masks: bool = False
) -> None:
    """Raise `InputError` if the labels are scores, padding or inconsistently encoded.

    Every label in `explicit_labels` is accepted as a class. `masks` is whether the labels are
    pixels, which cannot be fractional and for which 255 conventionally means unlabelled.
    """
    true_labels = set(raw_rows.truth.values)
    predicted_labels = (
        set()
        if raw_rows.predicted is None
        else set(raw_rows.predicted.values) - {INVALID_PREDICTION}
    )
    if explicit_labels:
        reject_fractional_labels(true_labels.difference(explicit_labels), Y)
        reject_scores_as_labels(predicted_labels.difference(explicit_labels))
    else:
        shares_fractions = any(isinstance(label, float) for label in true_labels & predicted_labels)
        if masks or not (
            shares_fractions and is_discrete(true_labels | predicted_labels, raw_rows.item_count)
        ):
            reject_fractional_labels(true_labels, Y)
            reject_fractional_labels(predicted_labels, Y_PRED)
        _check_padding(true_labels, predicted_labels, masks=masks)
    classes = true_labels.union(explicit_labels)
    if explicit_labels and not predicted_labels <= classes:
        # A few invalid predictions must not mask a different encoding.
        predicted_labels -= _find_rare_predictions(raw_rows) - classes
    if predicted_labels <= classes:
        return
    if mismatch := _describe_encoding_mismatch(
        raw_rows, classes, predicted_labels, has_explicit_labels=bool(explicit_labels)
    ):
        are_numbers = not any(isinstance(label, str) for label in classes | predicted_labels)
        hint = f" {REGRESSION_HINT}" if are_numbers and len(classes) > 2 and not masks else ""
        raise InputError(
            f"{Y} has the labels {formatting.join_reprs(sort_labels(classes))}, but {Y_PRED} has "
            f"{formatting.join_reprs(sorted(predicted_labels, key=str))}, {mismatch}. Map one to "
            f"the other's labels. {_LABELS_HINT}{hint}"
        )


def is_discrete(values: Collection[object], row_count: int) -> bool:
    """Return whether the distinct `values` repeat as classes do, unlike continuous scores.

    They do if `row_count` is at least `_MIN_ROWS_PER_VALUE` times their number.
    """
    return row_count >= _MIN_ROWS_PER_VALUE * len(values)


def _find_rare_predictions(raw_rows: RawRows) -> set[Label]:
    """Return the predicted labels with fewer rows than 5% of the mean true class size."""
    predictions = raw_rows.predicted
    assert predictions is not None
    row_counts = np.bincount(predictions.codes, raw_rows.repeats)[predictions.value_codes]
    rare_mask = row_counts < 0.05 * raw_rows.item_count / len(set(raw_rows.truth.values))
    return {label for label, is_rare in zip(predictions.values, rare_mask, strict=True) if is_rare}


def _check_padding(true_labels: set[Label], predicted_labels: set[Label], *, masks: bool) -> None:
    """Raise if `y` contains a conventional padding label that is never predicted.

    That is -100 among non-negative labels or, if `masks`, 255 with two or more others, all below
    250.
    """
    numbers = sorted(value for value in true_labels if not isinstance(value, str))
    padding_labels = [-100] if len(numbers) > 1 and numbers[0] == -100 and numbers[1] >= 0 else []
    if masks and len(numbers) > 2 and numbers[-1] == 255 and numbers[-2] < 250:
        padding_labels.append(255)
    for padding_label in padding_labels:
        if padding_label not in predicted_labels:
            raise InputError(
                f"{Y} holds {padding_label}, which is never predicted and usually marks "
                f"unlabelled items. Pass {mark_argument('ignore_label', padding_label)} to leave "
                f"it "
                f"out. {_LABELS_HINT}"
            )


def _describe_encoding_mismatch(
    raw_rows: RawRows,
    classes: set[Label],
    predicted_labels: set[Label],
    *,
    has_explicit_labels: bool,
) -> str | None:
    """Return a clause that says how the predictions encode `classes`, or None if they do not.

    At least one of `predicted_labels` is not in `classes`.
    """
    score_column_count = 0 if raw_rows.scores is None else raw_rows.scores.shape[1]
    # A score column for every value on either side shows that they may all be classes.
    scores_cover_all_labels = not has_explicit_labels and score_column_count >= len(
        classes | predicted_labels
    )
    if classes.isdisjoint(predicted_labels) and not scores_cover_all_labels:
        if not set(map(normalize_label_text, classes)).isdisjoint(
            map(normalize_label_text, predicted_labels)
        ):
            return "which differ from them only in letter case, spaces or type"
        has_all_classes = is_discrete(classes, raw_rows.item_count) or _is_conventional_pair(
            classes
        )
        is_free_text = has_explicit_labels and len(predicted_labels) > len(classes)
        if (
            len(predicted_labels) > 1
            and (has_all_classes or has_explicit_labels)
            and len(classes) > 1
            and not is_free_text
        ):
            return "so the two have no label in common"
    if any(isinstance(label, str) for label in predicted_labels):
        return None
    # Two encodings of one set of classes each have values that the other never uses.
    if classes <= predicted_labels or (scores_cover_all_labels and len(classes) < 3):
        return None
    if (
        not scores_cover_all_labels
        and _is_conventional_pair(classes)
        and _is_conventional_pair(predicted_labels)
    ):
        return "which are other codes or positions for two classes"
    # A one-to-one mapping between the two label sets needs no significance test.
    is_one_to_one = len(predicted_labels) == len(classes) > 1 and not scores_cover_all_labels
    assert raw_rows.predicted is not None
    class_count = len(classes)
    code_by_label = {label: code for code, label in enumerate(sorted(classes))}
    true_codes = raw_rows.truth.recode(code_by_label, class_count)
    is_correct = true_codes == raw_rows.predicted.recode(code_by_label, class_count)
    for recoding in _generate_recodings(sorted(classes), sorted(predicted_labels)):
        recoded = raw_rows.predicted.rename(recoding)
        is_correct_recoded = true_codes == recoded.recode(code_by_label, class_count)
        is_exact = is_one_to_one and (score_column_count == class_count or is_correct_recoded.all())
        if is_exact or is_more_accurate(
            is_correct_recoded, is_correct, true_codes, raw_rows.repeats
        ):
            return "which look like positions among them, or other codes for the same classes"
    return None


def _is_conventional_pair(labels: set[Label]) -> bool:
    """Return whether `labels` are a conventional binary pair, such as 0 and 1."""
    return infer_positive_class(list(labels)) is not None


def _generate_recodings(
    classes: list[Label], predicted_labels: list[Label]
) -> Iterator[dict[Label, Label]]:
    """Yield mappings from predictions to classes, assuming that one side holds class indices."""
    indices = list(range(len(classes)))
    if set(predicted_labels) <= set(indices):
        yield dict(zip(indices, classes, strict=True))
    if classes == indices and len(predicted_labels) == len(classes):
        yield dict(zip(predicted_labels, classes, strict=True))
    if classes[0] == 1 and predicted_labels[0] == 0:  # An argmax over 1-based classes.
        yield {label: int(label) + 1 for label in predicted_labels}
    if classes[0] == 0 and predicted_labels[0] == 1:
        yield {label: int(label) - 1 for label in predicted_labels}
