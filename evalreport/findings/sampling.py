"""Findings about the size and the independence of the test data."""

import numpy as np

from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.diagnostics.headline import MIN_CLASS_ROWS
from evalreport.utils import formatting

_MIN_CLASS_CLUSTERS = 3
"""The equivalent of `MIN_CLASS_ROWS` for groups and images (tuned)."""


def check_small_classes(context: FindingContext) -> str | None:
    """Report the classes that occur in too few sampling units, smallest first.

    The minimum is `MIN_CLASS_ROWS` rows, or `_MIN_CLASS_CLUSTERS` other units such as groups.
    """
    schema = context.results.schema
    sizes = context.class_sizes
    samples_rows = schema.sampling_unit_noun == "row"
    min_size = MIN_CLASS_ROWS if samples_rows else _MIN_CLASS_CLUSTERS
    small_classes = np.flatnonzero((sizes > 0) & (sizes < min_size))
    if not len(small_classes):
        return None
    noun = "effective row" if schema.is_weighted and samples_rows else schema.sampling_unit_noun
    names = context.format_class_names(
        small_classes[np.argsort(sizes[small_classes], kind="stable")],
        lambda index: formatting.format_quantity(round(sizes[index], 1), noun),
    )
    return f"The per-class metrics of {names} are unreliable. Add test data for them."


def check_repeated_ids(context: FindingContext) -> str | None:
    """Report that units with the same id were treated as one group."""
    results = context.results
    if results.schema.grouped_by != "ids" or results.groups is None:
        return None
    unit_count = formatting.format_quantity(results.unit_count, results.schema.task.unit_noun)
    id_count = formatting.format_quantity(results.groups.count, "id")
    return (
        f"The {unit_count} have only {id_count}, so intervals and tests treat those with "
        "the same id as a group. Set groups= to confirm that, or pass unique ids."
    )


COMMON_RULES = (
    FindingRule(
        "small_class", check_small_classes, rank=190, severity="info", needs_predictions=False
    ),
    FindingRule(
        "repeated_ids", check_repeated_ids, rank=200, severity="info", needs_predictions=False
    ),
)
