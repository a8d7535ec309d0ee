"""The surface metrics, which are computed only if they are named."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evalreport.aggregation.unit_counts import UnitClassCounts
from evalreport.metrics.base import ConstantPredictor, Metric
from evalreport.metrics.catalog import MetricDescription
from evalreport.schema.batch import MaskCounts
from evalreport.schema.input_schema import InputSchema
from evalreport.tasks.segmentation.image_metrics import ImageColumn, describe_image_column
from evalreport.tasks.segmentation.surface_distances import SurfaceDistances
from evalreport.utils.errors import InputError
from evalreport.utils.types import FloatArray

_SURFACE_DICE = "surface_dice"
_MACRO_SUFFIX = "_macro"
_EMPTY_MASK_RULE = "If one mask is empty, it is the image's diagonal."


@dataclass(frozen=True, kw_only=True)
class SurfaceColumn(ImageColumn):
    """A summary of the distances between a class's true and predicted surface in each image."""

    is_measured = True
    summarize: Callable[[SurfaceDistances], float]

    @property
    def is_distance(self) -> bool:
        """Whether the value is a length, and not a fraction of the surface."""
        return not self.description.higher_is_better

    def measure_class(self, distances: SurfaceDistances | None, diagonal: float) -> float:
        """Return one class's value in one image. It is the worst possible for None `distances`."""
        if distances is None:
            return diagonal if self.is_distance else 0.0
        return self.summarize(distances)

    def compute_image_values(self, masks: MaskCounts, counts: UnitClassCounts) -> FloatArray:
        """Return the measured value of each entry of `counts`, or NaN if it was not measured."""
        measured = masks.measurements.get(self.description.key)
        if measured is None:
            return np.full(len(counts.unit), np.nan)
        values: FloatArray = measured[counts.unit, counts.label]
        return values

    def get_maximum(self, masks: MaskCounts) -> float:
        """Return the longest image diagonal for a distance, and otherwise 1."""
        if not self.is_distance or masks.diagonals is None:
            return 1
        return float(masks.diagonals.max())

    def compute_constant_values(self, predictor: ConstantPredictor) -> FloatArray:
        """Return NaN for each class, since the masks are no longer available."""
        return np.full(predictor.schema.n_classes, np.nan)

    def get_incomparability_reason(
        self, candidate: InputSchema, baseline: InputSchema
    ) -> str | None:
        """Return a reason if the two evaluations have different values of `spacing`.

        With per-image spacing, the means over the images are compared.
        """
        if candidate.spacing != baseline.spacing:
            return "the two reports have different values of spacing"
        candidate_mean, baseline_mean = candidate.mean_spacing, baseline.mean_spacing
        if len(candidate_mean) != len(baseline_mean) or not np.allclose(
            candidate_mean, baseline_mean, rtol=1e-6, atol=0
        ):
            return "the images' mean spacing differs"
        return None


def _describe_surface_column(
    key: str, title: str, short_title: str, meaning: str, formula: str, *, higher_is_better: bool
) -> MetricDescription:
    """Return the description of a `SurfaceColumn`."""
    return replace(
        describe_image_column(key, title, meaning, formula, higher_is_better=higher_is_better),
        short_title=short_title,
        undefined_reason="the class is the background, or is in neither y nor y_pred",
    )


_DISTANCE_COLUMNS = {
    description.key: SurfaceColumn(description, summarize=summarize, range=(0, math.inf))
    for description, summarize in (
        (
            _describe_surface_column(
                "hausdorff_95",
                "95% Hausdorff distance",
                "HD95",
                "The 95th percentile of the distances from one surface to the other, in the worse "
                f"direction and in the units of spacing. {_EMPTY_MASK_RULE}",
                "max(P95 d(y → ŷ), P95 d(ŷ → y))",
                higher_is_better=False,
            ),
            SurfaceDistances.compute_hausdorff_95,
        ),
        (
            _describe_surface_column(
                "average_surface_distance",
                "Average surface distance",
                "ASSD",
                "The mean distance from a pixel of either surface to the other surface, in the "
                f"units of spacing. {_EMPTY_MASK_RULE}",
                "mean of d(y → ŷ) and d(ŷ → y), pooled",
                higher_is_better=False,
            ),
            SurfaceDistances.compute_average,
        ),
    )
}


def find_surface_metric(key: object, argument: str) -> Metric | None:
    """Return the surface metric that `key` names, or None for any other key.

    The key may start with a run's prefix and end in "_macro". An invalid tolerance raises an
    `InputError` that names `argument`.
    """
    if not isinstance(key, str) or "_by_class/" in key:
        return None
    *prefix_segments, name = key.removesuffix(_MACRO_SUFFIX).split("/")
    if name in _DISTANCE_COLUMNS:
        column = _DISTANCE_COLUMNS[name]
    elif _SURFACE_DICE in (name, *prefix_segments[-1:]):
        column = _build_surface_dice(name, key, argument)
    else:
        return None
    if key.endswith(_MACRO_SUFFIX):
        return column.build_average("macro")
    return column.build_positive_class_metric()


def _build_surface_dice(tolerance_text: str, key: str, argument: str) -> SurfaceColumn:
    """Return the surface Dice at `tolerance_text`. An error names `key` and `argument`."""
    tolerance = math.nan
    with contextlib.suppress(ValueError):
        tolerance = float(tolerance_text)
    if not 0 <= tolerance < math.inf:
        raise InputError(
            f"{argument} names {key!r}, which needs a tolerance of at least 0 in the units of "
            f"spacing. Write it like '{_SURFACE_DICE}/2'."
        )
    text = np.format_float_positional(abs(tolerance), trim="-")
    description = _describe_surface_column(
        f"{_SURFACE_DICE}/{text}",
        f"Surface Dice at {text}",
        f"NSD at {text}",
        f"The fraction of both surfaces that lies within {text} of the other surface, in the units "
        "of spacing. Also normalized surface distance (NSD). If one mask is empty, it is 0.",
        f"surface pixels with d ≤ {text} / surface pixels",
        higher_is_better=True,
    )
    summarize = partial(SurfaceDistances.compute_surface_dice, tolerance=tolerance)
    return SurfaceColumn(description, summarize=summarize)
