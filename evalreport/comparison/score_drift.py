"""The population stability index of two reports' scores, from their stored counts."""

import numpy as np

from evalreport.results.calibration import Calibration
from evalreport.results.datasets import ScoreDrift
from evalreport.results.report import Results
from evalreport.schema.input_schema import InputSchema
from evalreport.utils.types import FloatArray

_DECILES = np.arange(1, 10) / 10
_MAX_UNTIED_SHARE = 0.03
"""Operating points are 2% of the rows apart, so a larger step between two is a tied score."""


def compute_score_drift(results: Results, reference: Results) -> ScoreDrift | None:
    """Return the population stability index of the scores, or None if they are not comparable.

    PSI = Σ (p - q) ln(p / q), where q and p are the shares of `reference` and `results` in each
    bin. For samples of n and m independent units from one distribution, its mean is about
    (bin_count - 1) (1/n + 1/m).

    With a positive class, the bins are the deciles of the reference's scores. Otherwise they are
    the calibration bins, merged to at most ten.
    """
    if _get_positive_label(results.schema) != _get_positive_label(reference.schema):
        return None
    if uses_deciles := _have_comparable_thresholds(results, reference):
        tail_shares = _compute_decile_tail_shares(results, reference)
    elif results.calibration and reference.calibration:
        tail_shares = _compute_calibration_tail_shares(results.calibration, reference.calibration)
    else:
        return None
    shares = -np.diff(tail_shares, prepend=1, append=0)
    shares = shares[:, (shares > 1e-12).any(axis=0)]
    sizes = np.array([results.independent_unit_count, reference.independent_unit_count])
    # An empty bin counts as half a unit, so that the logarithm is finite.
    actual, expected = np.maximum(shares, 0.5 / sizes[:, None])
    return ScoreDrift(
        float((actual - expected) @ np.log(actual / expected)),
        float((len(actual) - 1) * (1 / sizes).sum()),
        uses_deciles,
    )


def _get_positive_label(schema: InputSchema) -> str | None:
    """Return the label of the positive class as text, or None if there is none."""
    return None if schema.pos_label_index is None else str(schema.labels[schema.pos_label_index])


def _have_comparable_thresholds(results: Results, reference: Results) -> bool:
    """Return whether both reports have operating points on scores of the same kind."""
    formats = results.schema.score_format, reference.schema.score_format
    kinds = {score_format and score_format.kind for score_format in formats}
    return bool(results.thresholds and reference.thresholds) and len(kinds) == 1


def _get_tail_shares(results: Results) -> tuple[FloatArray, FloatArray]:
    """Return the ascending thresholds, and the share of the weight at or above each."""
    points = results.thresholds
    assert points is not None
    weights = points.tp + points.fp
    return points.thresholds, weights / weights[0]


def _compute_decile_tail_shares(results: Results, reference: Results) -> FloatArray:
    """Return both reports' shares at or above the reference's deciles, of shape (2, n_edges)."""
    reference_thresholds, reference_shares = _get_tail_shares(reference)
    edge_indices = np.unique((reference_shares >= _DECILES[:, None] - 1e-9).sum(axis=1) - 1)
    edges = reference_thresholds[edge_indices]
    thresholds, shares = _get_tail_shares(results)
    interpolated = np.interp(edges, thresholds, shares, right=0)
    # A quantile's threshold is just below its score, so a tied score is at the start of a step.
    upper = np.searchsorted(thresholds, edges)
    padded_shares = np.append(shares, 0)
    is_tied = shares[np.maximum(upper - 1, 0)] - padded_shares[upper] > _MAX_UNTIED_SHARE
    tail_shares = np.where(is_tied, padded_shares[upper], interpolated)
    return np.array([tail_shares, reference_shares[edge_indices]])


def _compute_calibration_tail_shares(
    calibration: Calibration, reference: Calibration
) -> FloatArray:
    """Return both shares at or above the bin edges next to the reference's deciles."""
    edges = np.arange(max(calibration.bin_indices.max(), reference.bin_indices.max()) + 1)
    tail_shares = np.array(
        [(edges[:, None] <= x.bin_indices) @ x.weight_shares for x in (calibration, reference)]
    )
    is_interior = (tail_shares[1] > 1e-12) & (tail_shares[1] < 1 - 1e-12)
    if is_interior.any():
        tail_shares = tail_shares[:, is_interior]
    indices = np.abs(tail_shares[1, ::-1] - _DECILES[:, None]).argmin(axis=1)
    return tail_shares[:, np.unique(tail_shares.shape[1] - 1 - indices)]
