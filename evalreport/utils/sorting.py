"""Sorting and searching, where NumPy's own calls are several times too slow."""

import numpy as np
import pandas as pd

from evalreport.utils.arrays import find_run_starts
from evalreport.utils.parallel import CACHE_CHUNK_SIZE, split_for_cache, split_range
from evalreport.utils.types import Array

# Tuned: the number of keys that share one pair of search bounds.
_SEARCH_CHUNK_SIZE = 4096


def sort_with_indices(scores: Array) -> tuple[Array, Array]:
    """Return the indices that sort `scores` in ascending order, and the sorted scores.

    NumPy sorts values several times as fast as indices, so each index is packed into the low bits
    of an integer that sorts as its score does. The few scores that differ only in those bits are
    sorted again afterwards.
    """
    scores = np.ascontiguousarray(scores)
    index_mask = (1 << len(scores).bit_length()) - 1
    chunks = split_for_cache(len(scores))
    keys = np.empty(len(scores), dtype=np.int64)
    ascending = np.empty_like(scores)
    for chunk in chunks:
        keys[chunk] = _compute_sort_keys(scores[chunk], index_mask) | np.arange(
            chunk.start, chunk.stop
        )
    keys.sort()
    for chunk in chunks:
        ascending[chunk] = scores.take(keys[chunk] & index_mask)
    inversions = np.flatnonzero(ascending[1:] < ascending[:-1])
    if len(inversions):
        tied_prefixes = np.unique(keys[inversions] & ~index_mask)
        starts, ends = (
            keys.searchsorted(tied_prefixes),
            keys.searchsorted(tied_prefixes | index_mask, "right"),
        )
        sizes = ends - starts
        tied_indices = np.repeat(ends - sizes.cumsum(), sizes) + np.arange(sizes.sum())
        resorted_indices = tied_indices[np.argsort(ascending[tied_indices])]
        keys[tied_indices], ascending[tied_indices] = (
            keys[resorted_indices],
            ascending[resorted_indices],
        )
    return np.bitwise_and(keys, index_mask, out=keys), ascending


def _compute_sort_keys(scores: Array, index_mask: int) -> Array:
    """Return int64 keys that sort as `scores` do, with the bits of `index_mask` cleared."""
    # A negative float's other bits are flipped, so that a greater magnitude sorts lower.
    bits = scores.astype(np.float64, copy=False).view(np.int64)
    keys: Array = (bits ^ ((bits >> 63) & (2**63 - 1))) & ~index_mask
    return keys


def search_ascending(sorted_values: Array, keys: Array) -> Array:
    """Return `sorted_values.searchsorted(keys)` for ascending `keys`.

    Each chunk of keys searches only the range of values that it spans.
    """
    if len(keys) < 2 * _SEARCH_CHUNK_SIZE:
        return sorted_values.searchsorted(keys)
    chunks = split_range(len(keys), _SEARCH_CHUNK_SIZE)
    bounds = sorted_values.searchsorted(np.append(keys[::_SEARCH_CHUNK_SIZE], keys[-1])).tolist()
    indices = np.empty(len(keys), dtype=np.intp)
    for chunk, start, end in zip(chunks, bounds, bounds[1:], strict=False):
        np.add(sorted_values[start:end].searchsorted(keys[chunk]), start, out=indices[chunk])
    return indices


def match_at_indices(sorted_values: Array, indices: Array, keys: Array) -> Array:
    """Return whether `sorted_values[indices] == keys`. An index may be past the end."""
    if not len(sorted_values):
        return np.zeros(len(keys), dtype=bool)
    is_match: Array = sorted_values.take(indices, mode="clip") == keys
    return is_match


def find_distinct_sorted(ascending: Array) -> tuple[Array, Array | None]:
    """Return the distinct values of a sorted array, and their first indices (None if no ties)."""
    if (ascending[1:] != ascending[:-1]).all():
        return ascending, None
    starts = find_run_starts(ascending)
    return ascending.take(starts), starts


def factorize_keys(keys: Array, *, sort: bool = False) -> tuple[Array, Array]:
    """Return each key's index into the distinct keys, and those keys.

    They are ascending with `sort`, and otherwise in order of first occurrence.
    """
    # By default pandas sizes its hash table for all-distinct keys, which exceeds the CPU cache.
    return pd.factorize(keys, sort=sort, size_hint=min(len(keys), CACHE_CHUNK_SIZE))
