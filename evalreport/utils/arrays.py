"""Array arithmetic that several layers share."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from evalreport.utils.parallel import CACHE_CHUNK_SIZE, split_for_cache, split_range
from evalreport.utils.types import Array, FloatArray

ALPHA = 0.05
Z_CRITICAL = NormalDist().inv_cdf(1 - ALPHA / 2)


def safe_divide(numerator: Any, denominator: Any, default: float = np.nan) -> FloatArray:
    """Return `numerator / denominator`, or `default` where the denominator is not positive."""
    if isinstance(numerator, float) and isinstance(denominator, float):  # Several times as fast.
        return np.asarray(numerator / denominator if denominator > 0 else default, dtype=np.float64)
    is_defined = np.greater(denominator, 0)
    if is_defined.all():
        return np.asarray(np.divide(numerator, denominator, dtype=np.float64))
    out = np.full(np.broadcast(numerator, denominator).shape, default, dtype=np.float64)
    np.divide(numerator, denominator, out=out, where=is_defined)
    return out


def compute_dot_product(left: Array, right: Array) -> float:
    """Return the dot product of two vectors, on one thread."""
    # Not np.dot: BLAS would start threads that compete with those of `parallel_map`.
    return float(np.einsum("i,i", left, right))


def compute_effective_sample_size(
    weight_sum: Any, squared_weight_sum: Any, default: float = 0
) -> FloatArray:
    """Return Kish's effective sample size, sum(w)² / sum(w²), or `default` with no weight.

    References
    ----------
    Kish (1965), Survey Sampling, Wiley.
    """
    return safe_divide(weight_sum**2, squared_weight_sum, default)


def count_effective_units(weights: Array) -> float:
    """Return the effective sample size of units with these `weights`."""
    return float(
        compute_effective_sample_size(float(weights.sum()), compute_dot_product(weights, weights))
    )


def sum_by_group(groups: Array, values: Array | None, group_count: int) -> FloatArray:
    """Sum `values` by the indices in `groups`, or count each group's size if `values` is None."""
    chunk_size = 4 * max(CACHE_CHUNK_SIZE, group_count)
    if len(groups) <= chunk_size:
        return np.bincount(groups, values, group_count).astype(np.float64, copy=False)
    sums = np.zeros(group_count)
    # Chunks bound the memory, since `bincount` copies narrow arrays to widen them.
    for chunk in split_range(len(groups), chunk_size):
        sums += np.bincount(groups[chunk], None if values is None else values[chunk], group_count)
    return sums


def find_run_starts(sorted_values: Array) -> Array:
    """Return the index at which each run of equal values starts."""
    is_start = np.ones(len(sorted_values), dtype=bool)
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)


def find_representative_indices(groups: Array, group_count: int) -> Array:
    """Return the index of one member of each group. It is arbitrary for an empty group."""
    indices = np.empty(group_count, dtype=np.intp)
    indices[groups] = np.arange(len(groups))
    return indices


def get_index_dtype(max_value: int) -> Any:
    """Return int32 if the sum of two indices up to `max_value` fits in it, else int64."""
    return np.int32 if max_value < 2**30 else np.int64


def get_count_dtype(max_count: int) -> Any:
    """Return the dtype for an array of counts up to `max_count`.

    It is float64 if the array fits in the CPU cache. A longer array gets an integer type to save
    memory, and is widened in chunks when it is used.
    """
    return get_index_dtype(max_count) if max_count > CACHE_CHUNK_SIZE else np.float64


def compute_reverse_cumsum(values: Array) -> Array:
    """Return an array whose element i is `values[i:].sum()`, including a final 0."""
    sums = np.zeros(
        len(values) + 1, get_count_dtype(len(values)) if values.dtype == bool else np.float64
    )
    sums[:-1] = values
    return accumulate_reverse_inplace(sums)


def accumulate_reverse_inplace(values: Array) -> Array:
    """Replace element i of `values` by `values[i:].sum()`, and return `values`."""
    carry = 0
    for chunk in reversed(split_for_cache(len(values))):
        reversed_view = values[chunk][::-1]
        reversed_view[0] += carry
        reversed_view[:] = reversed_view.cumsum(dtype=reversed_view.dtype)
        carry = reversed_view[-1]
    return values


def split_indices_by_group(groups: Array, group_count: int) -> list[Array]:
    """Return the ascending indices of each group's members."""
    # On narrow integers NumPy's stable sort is a radix sort.
    order = np.argsort(groups.astype(np.min_scalar_type(group_count), copy=False), kind="stable")
    return np.split(order, np.bincount(groups, minlength=group_count).cumsum()[:-1])


def find_shortest_decimal(above: float, at_most: float) -> float:
    """Return the number with the fewest digits in the interval (`above`, `at_most`].

    It is 0 if the interval contains 0, and otherwise `at_most` if a bound is infinite.
    """
    middle = above / 2 + at_most / 2
    if above < 0 <= at_most:
        return 0.0
    if math.isfinite(middle):
        for digits in range(17):
            for target in (middle, at_most):
                candidate = float(f"{target:.{digits}e}")
                if above < candidate <= at_most:
                    return candidate
    return at_most
