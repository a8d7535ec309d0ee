"""Distances between the surfaces of two binary masks of any number of dimensions."""

from dataclasses import dataclass

import numpy as np

from evalreport.utils.types import Array, FloatArray

# A distance that equals the tolerance, such as 3 × 0.1 and 0.3, must not fail by rounding.
_RELATIVE_ROUNDING_ERROR = 1e-9
_TUNED_LEAF_SIZE = 32


@dataclass(frozen=True)
class SurfaceDistances:
    """The Euclidean distance from each surface pixel of one mask to the other mask's surface.

    References
    ----------
    Maier-Hein, Reinke and others (2024), Nature Methods 21, 195-212.
    """

    from_truth: FloatArray
    from_prediction: FloatArray

    def compute_hausdorff_95(self) -> float:
        """Return the larger of the two directions' 95th percentiles."""
        return float(
            max(np.percentile(self.from_truth, 95), np.percentile(self.from_prediction, 95))
        )

    def compute_average(self) -> float:
        """Return the mean distance over the pixels of both surfaces."""
        return float(np.append(self.from_truth, self.from_prediction).mean())

    def compute_surface_dice(self, tolerance: float) -> float:
        """Return the fraction of both surfaces' pixels whose distance is at most `tolerance`."""
        distances = np.append(self.from_truth, self.from_prediction)
        return float(np.mean(distances <= tolerance * (1 + _RELATIVE_ROUNDING_ERROR)))


def compute_surface_distances(
    truth: Array, predicted: Array, spacing: FloatArray
) -> SurfaceDistances | None:
    """Return the distances between two boolean masks, or None if either mask is empty.

    A surface pixel is in the mask, and shares a face with a pixel that is not or with the image
    border. Only those pixels are searched, with a k-d tree, so the cost follows the area of the
    surfaces and not the size of the image. `spacing` is the pixel size along each axis.
    """
    true_box, predicted_box = _find_bounding_box(truth), _find_bounding_box(predicted)
    if true_box is None or predicted_box is None:
        return None
    box = tuple(
        slice(min(left.start, right.start), max(left.stop, right.stop))
        for left, right in zip(true_box, predicted_box, strict=True)
    )
    surfaces = _extract_surface(truth[box]), _extract_surface(predicted[box])
    true_indices, predicted_indices = map(np.flatnonzero, surfaces)
    return SurfaceDistances(
        _compute_directed_distances(true_indices, predicted_indices, surfaces[1], spacing),
        _compute_directed_distances(predicted_indices, true_indices, surfaces[0], spacing),
    )


def _find_bounding_box(mask: Array) -> list[slice] | None:
    """Return the range of the True pixels along each axis, or None if there are none."""
    box = []
    for _ in range(mask.ndim):
        indices = np.flatnonzero(mask.any(axis=tuple(range(1, mask.ndim))))
        if not len(indices):
            return None
        box.append(slice(indices[0], indices[-1] + 1))
        mask = np.asarray(mask[box[-1]].any(axis=0))
    return box


def _extract_surface(mask: Array) -> Array:
    """Return `mask` minus its erosion by the face-connected structuring element."""
    surface = np.array(mask, order="C")
    inner = (slice(1, -1),) * mask.ndim
    is_interior = surface[inner].copy()
    for axis in range(mask.ndim):
        for neighbors in slice(None, -2), slice(2, None):
            is_interior &= surface[(*inner[:axis], neighbors, *inner[axis + 1 :])]
    surface[inner] ^= is_interior
    return surface


def _compute_directed_distances(
    source_indices: Array, target_indices: Array, target_surface: Array, spacing: FloatArray
) -> FloatArray:
    """Return the distance from each source pixel to the nearest target. Indices are flat."""
    from scipy.spatial import KDTree  # Deferred: it is slow to import.

    def compute_coordinates(indices: Array) -> FloatArray:
        """Return the physical coordinates of the pixels at `indices`."""
        return np.column_stack(np.unravel_index(indices, target_surface.shape)) * spacing

    distances = np.zeros(len(source_indices))
    is_off_target = ~target_surface.take(source_indices)
    if is_off_target.any():
        tree = KDTree(
            compute_coordinates(target_indices),
            _TUNED_LEAF_SIZE,
            compact_nodes=False,
            balanced_tree=False,
        )
        distances[is_off_target] = tree.query(compute_coordinates(source_indices[is_off_target]))[0]
    return distances
