"""The inputs of misclassified rows: texts, images or features."""

from collections.abc import Iterable
from typing import Any

from evalreport.results.examples import ErrorGroup, Example
from evalreport.results.report import Results
from evalreport.results.task_presentation import get_task_presentation
from evalreport.schema.input_schema import InputSchema
from evalreport.utils import formatting

_EXPANDED_GROUP_COUNT = 3


def build_context(results: Results) -> dict[str, Any]:
    """Return the template variables: the error groups, and the rows only the baseline got right."""
    error_groups = results.examples.error_groups if results.examples else ()
    newly_wrong = results.examples.newly_wrong if results.examples else ()
    groups = [_build_group_context(group, results) for group in error_groups]
    return {
        "expanded_groups": groups[:_EXPANDED_GROUP_COUNT],
        "collapsed_groups": groups[_EXPANDED_GROUP_COUNT:],
        "newly_wrong_cards": [
            (example.content, format_caption(example, results, with_classes=True))
            for example in newly_wrong
        ],
        "has_scores": any(
            example.score is not None for group in error_groups for example in group.examples
        ),
    }


def _build_group_context(group: ErrorGroup, results: Results) -> dict[str, Any]:
    """Return the argument of the template's `error_group` macro."""
    presentation = get_task_presentation(results.schema.task)
    with_classes = presentation.shows_classes_in_example_captions
    size_text = formatting.format_quantity(group.row_count, "row")
    if len(group.examples) < group.row_count:
        size_text = f"{len(group.examples)} of {size_text} shown"
    return {
        "cell_name": f"{group.truth}-{group.predicted}",
        "title": presentation.describe_error_group(group, results.schema),
        "size_text": size_text,
        "cards": [
            (example.content, format_caption(example, results, with_classes=with_classes))
            for example in group.examples
        ],
    }


def format_caption(example: Example, results: Results, *, with_classes: bool) -> str:
    """Join the example's id or row index, and its score if it has one.

    `with_classes` appends its true and predicted classes.
    """
    parts = [formatting.truncate(str(example.row), 40) if results.has_ids else f"#{example.row}"]
    if example.score is not None:
        parts.append("score " + formatting.format_number(example.score, 2))
    if with_classes:
        true_names = _join_class_names(example.truth, results.schema)
        predicted_names = _join_class_names(example.predicted, results.schema)
        parts.append(f"true {true_names}, predicted {predicted_names}")
    return " · ".join(parts)


def _join_class_names(class_indices: Iterable[int], schema: InputSchema) -> str:
    """Join the truncated names of `class_indices`, or return "none" if there are none."""
    names = [formatting.truncate(schema.class_names[index], 24) for index in class_indices]
    return formatting.join_items(names, 4) or "none"
