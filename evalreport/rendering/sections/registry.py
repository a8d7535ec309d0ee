"""The sections that a task can list in `TaskPresentation.section_names`."""

from collections.abc import Callable
from typing import Any

from evalreport.rendering.sections import (
    baseline,
    calibration,
    classes,
    confusion_matrix,
    curves,
    entities,
    examples,
    fairness,
    first_screen,
    folds,
    images,
    label_thresholds,
    method,
    mistakes,
    residuals,
    slices,
    weak_spots,
)
from evalreport.results.report import Results

SECTIONS: dict[str, Callable[[Results], dict[str, Any]]] = {
    "baseline": baseline.build_context,
    "calibration": calibration.build_context,
    "classes": classes.build_context,
    "confusion_matrix": confusion_matrix.build_context,
    "curves": curves.build_context,
    "entities": entities.build_context,
    "examples": examples.build_context,
    "fairness": fairness.build_context,
    "first_screen": first_screen.build_context,
    "folds": folds.build_context,
    "images": images.build_context,
    "largest_errors": residuals.build_largest_errors_context,
    "label_thresholds": label_thresholds.build_context,
    "method": method.build_context,
    "mistakes": mistakes.build_context,
    "residuals": residuals.build_context,
    "slices": slices.build_context,
    "weak_spots": weak_spots.build_context,
}
"""The function that builds the variables of the template "<name>.html.j2", by section name.

A template that renders nothing omits its section.
"""
