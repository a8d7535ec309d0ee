"""Runs NumPy work, which releases the GIL, on threads and in cache-sized chunks."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_CPU_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# Each thread holds a block of scores, so their number also bounds the memory.
MAX_THREADS = min(_CPU_COUNT or 1, 8)
# Tuned: the number of array elements from which threads save more time than they cost.
_MIN_PARALLEL_JOB_SIZE = 300_000
CACHE_CHUNK_SIZE = 2**16


def get_worker_count(job_size: int) -> int:
    """Return `MAX_THREADS`, or 1 for a `job_size` below `_MIN_PARALLEL_JOB_SIZE` array elements."""
    return MAX_THREADS if job_size >= _MIN_PARALLEL_JOB_SIZE else 1


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], job_size: int
) -> list[Result]:
    """Return `function(item)` for each item in order, using threads if `job_size` is large.

    `job_size` is the number of array elements that all calls together process.
    """
    return list(iter_parallel_map(function, items, get_worker_count(job_size)))


def iter_parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, so that results need not all be kept.

    It uses `worker_count` threads, or the calling thread for one worker or one item.
    """
    if min(worker_count, len(items)) <= 1:
        yield from map(function, items)
        return
    # A new pool for each call, since a shared pool's threads would not survive a fork.
    with ThreadPoolExecutor(worker_count) as pool:
        yield from pool.map(function, items)


def run_concurrently(
    first: Callable[[], Item], second: Callable[[], Result], job_size: int
) -> tuple[Item, Result]:
    """Return the results of both functions, which run concurrently if `job_size` is large."""
    with run_in_background(second, job_size) as get_second_result:
        return first(), get_second_result()


@contextmanager
def run_in_background(job: Callable[[], Result], job_size: int) -> Iterator[Callable[[], Result]]:
    """Yield a function that returns the result of `job`.

    If `job_size` is large, the job starts at once on a thread. Otherwise it runs on the first call.
    """
    if get_worker_count(job_size) <= 1:
        yield cache(job)
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(job).result


def iter_prefetched(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, producing each next one on a background thread. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        next_item = pool.submit(next, items, None)
        while (item := next_item.result()) is not None:
            next_item = pool.submit(next, items, None)
            yield item


def split_range(length: int, chunk_size: int) -> list[slice]:
    """Split `range(length)` into consecutive slices of at most `chunk_size` elements."""
    chunk_size = max(chunk_size, 1)
    return [slice(start, min(start + chunk_size, length)) for start in range(0, length, chunk_size)]


def split_rows_for_cache(row_count: int, column_count: int) -> list[slice]:
    """Return slices of a matrix's rows that each fit in the CPU cache."""
    return split_range(row_count, 2 * CACHE_CHUNK_SIZE // max(column_count, 2))


def split_for_cache(length: int) -> list[slice]:
    """Return slices of a vector that each fit in the CPU cache.

    Small temporary arrays also avoid the cost of mapping new memory.
    """
    if 0 < length <= CACHE_CHUNK_SIZE:
        return [slice(0, length)]
    return split_range(length, CACHE_CHUNK_SIZE)
