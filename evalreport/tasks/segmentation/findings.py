"""The finding rules that only segmentation has."""

import numpy as np

from evalreport.diagnostics.finding_rule import FindingContext, FindingRule
from evalreport.findings.labels import check_ignored_class
from evalreport.utils import formatting

_MISSED_IMAGE_RATIO = 5
"""A class is reported if it is missed in at least one of this many images."""


def check_ignored_background(context: FindingContext) -> str | None:
    """Report an `ignore_label` that is probably the background class.

    That is a conventional background label which the model predicts, or without which at most one
    class remains. A label that marks unlabeled pixels is not among a model's outputs. For any other
    label, or if no pixel was ignored, return the result of `check_ignored_class`.
    """
    results = context.results
    label, single_class_message = results.schema.ignore_label, check_ignored_class(context)
    is_predicted = results.images is not None and results.images.predicts_ignored_label
    if str(label).lower() not in ("0", "false", "background") or not results.ignored_count:
        return single_class_message
    if not is_predicted and single_class_message is None:
        return None
    return (
        f"ignore_label={label!r} dropped "
        f"{formatting.format_quantity(results.ignored_count, 'pixel')}, so no false positive on "
        f"them is counted, which inflates Dice and IoU. If {label!r} is the background, pass "
        f"background_label={label!r} instead: it counts those errors, and leaves the class out of "
        "the averages."
    )


def check_missed_class(context: FindingContext) -> str | None:
    """Report the classes with no true positive in a fifth or more of the images that have them.

    The background class is never reported.
    """
    images = context.results.images
    if images is None or images.class_image_counts is None or images.missed_counts is None:
        return None
    totals, missed = images.class_image_counts, images.missed_counts
    is_reported = (missed > 0) & (missed * _MISSED_IMAGE_RATIO >= totals)
    if (background_index := context.results.schema.background_index) is not None:
        is_reported[background_index] = False
    indices = np.flatnonzero(is_reported)
    if not len(indices):
        return None
    names = context.format_class_names(
        indices[np.argsort(-missed[indices], kind="stable")],
        lambda index: (
            f"in {missed[index]:,.0f} of {formatting.format_quantity(totals[index], 'image')}"
        ),
    )
    return (
        f"The model misses every pixel of {names}. Metrics that pool pixels give small objects "
        "little weight, so check per-image Dice."
    )


IGNORED_BACKGROUND = FindingRule(
    "ignored_class", check_ignored_background, rank=0, needs_predictions=False
)
MISSED_CLASS = FindingRule("missed_class", check_missed_class, 55, suppressed_by=("labels_differ",))
