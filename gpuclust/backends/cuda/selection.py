"""What the CUDA searches share: the request, empty lists, pacing, and counts of pairs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

import cupy

from gpuclust import progress
from gpuclust.backends.base import Array, Neighbors
from gpuclust.backends.cuda.device import synchronize, to_host
from gpuclust.backends.cuda.grids import per_thread
from gpuclust.backends.cuda.launch import launch
from gpuclust.backends.cuda.vectors import offsets_of

_RESIDENT_WARPS = 32  # of a search, on one multiprocessor, at the most


def least_warps() -> int:
    """A launch of fewer warps than this leaves part of the current device idle."""
    return _RESIDENT_WARPS * int(cupy.cuda.Device().attributes["MultiProcessorCount"])


class Request(NamedTuple):
    """The arguments of `Backend.search` after the cells."""

    k: int
    queries: Array | None
    groups: Array | None
    query_groups: Array | None

    def sight(self) -> tuple[Array, Array, Array]:
        """The kernels' ``groups``, ``runs`` and ``query_groups``."""
        if self.groups is None:
            return None, None, None
        # CuPy's own comparison would compile in the first fit that sets a vertex aside.
        last = cupy.empty(max(len(self.groups) - 1, 0), bool)
        launch("vectors", "mark_last_of_runs", *per_thread(len(last)), self.groups, last, len(last))
        return self.groups, offsets_of(last, cupy.int32), self.query_groups


def empty_lists(n_queries: int, k: int) -> Neighbors:
    """Lists with no neighbour in them, which are also valid heaps."""
    shape = n_queries, k
    return Neighbors(cupy.full(shape, cupy.inf, cupy.float64), cupy.full(shape, -1, cupy.int32))


def batches(total: int, size: int) -> Iterator[tuple[int, int]]:
    """Ranges of at most ``size``. The host waits between them, so that Ctrl-C leaves no queue."""
    for first in range(0, total, size):
        if first:
            synchronize()
            progress.advance(first / total)
        yield first, min(first + size, total)


@dataclass
class PairCounts:
    """Pairs of a query and a point that searches have evaluated."""

    filtered: int = 0  # by a tile, a leaf or the postings
    ranked: int = 0  # by an exact distance


_counter: ContextVar[Array | None] = ContextVar("pair_counter", default=None)


def pair_counter() -> Array | None:
    """The kernels' ``pairs`` argument."""
    return _counter.get()


@contextmanager
def count_pairs() -> Iterator[PairCounts]:
    """Count the pairs of the searches inside; the record is filled in on leaving."""
    counts, counter = PairCounts(), cupy.zeros(2, cupy.uint64)
    token = _counter.set(counter)
    try:
        yield counts
    finally:
        _counter.reset(token)
    counts.filtered, counts.ranked = to_host(counter).tolist()
