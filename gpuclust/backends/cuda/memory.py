"""The GPU's memory under whichever allocator CuPy has been given."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from traceback import clear_frames, extract_tb
from typing import Any

import cupy

from gpuclust.limits import MemoryLimitError

_ERROR_MEMORY_ALLOCATION = 2  # cudaErrorMemoryAllocation


def _current_pool() -> Any:
    """The CuPy pool that serves this thread's allocations, or None."""
    owner = getattr(cupy.cuda.get_allocator(), "__self__", None)
    return owner if hasattr(owner, "free_all_blocks") else None


def _allocate_from(allocator: Callable[[int], Any], size: int) -> Any:
    try:
        return allocator(size)
    except MemoryError:
        # Only on this error does a pool give back its idle blocks and try again.
        raise cupy.cuda.runtime.CUDARuntimeError(_ERROR_MEMORY_ALLOCATION) from None


class _Pools:
    """One CuPy pool for each power of two of the size.

    A single pool would cut small results out of large idle blocks, which could then not go back.
    """

    def __init__(self, allocator: Callable[[int], Any]) -> None:
        self._by_size: dict[int, Any] = defaultdict(
            partial(cupy.cuda.MemoryPool, partial(_allocate_from, allocator))
        )

    def malloc(self, size: int) -> Any:
        pool = self._by_size[int(size).bit_length()]
        try:
            return pool.malloc(size)
        except cupy.cuda.memory.OutOfMemoryError:
            self.free_all_blocks()
        return pool.malloc(size)

    def free_all_blocks(self) -> None:
        for pool in self._by_size.values():
            pool.free_all_blocks()

    def used_bytes(self) -> int:
        return sum(pool.used_bytes() for pool in self._by_size.values())

    def get_limit(self) -> int:
        return 0


@contextmanager
def pooled() -> Iterator[None]:
    """Put a pool in front of RMM, which by default calls ``cudaMalloc`` for every array.

    Importing cuDF or cuML hands CuPy's allocations to RMM. The memory still comes from there, and
    what is idle goes back on leaving.
    """
    allocator = cupy.cuda.get_allocator()
    if str(getattr(allocator, "__module__", "")).split(".")[0] != "rmm":
        yield
        return
    pool = _Pools(allocator)
    try:
        with cupy.cuda.using_allocator(pool.malloc):
            yield
    finally:
        pool.free_all_blocks()


def _is_device_shortage(error: MemoryError) -> bool:
    """Sorts and RAPIDS raise a plain MemoryError, as the host does."""
    in_sort = extract_tb(error.__traceback__)[-1].filename.endswith("thrust.pyx")
    in_rmm = "out_of_memory" in str(error)
    return in_sort or in_rmm or isinstance(error, cupy.cuda.memory.OutOfMemoryError)


@contextmanager
def explaining_shortage() -> Iterator[None]:
    """Turn a failed allocation on the GPU into an error that says what to change."""
    try:
        yield
    except MemoryError as error:
        if not _is_device_shortage(error):
            raise
        # The traceback's frames hold the failed call's arrays for as long as the error is kept.
        clear_frames(error.__traceback__)
        if (pool := _current_pool()) is not None:
            pool.free_all_blocks()
        raise MemoryLimitError(
            "The GPU ran out of memory. Use float32 input, fewer rows, neighbours or clusters, "
            'free the memory that other work holds on this GPU, or pass device="cpu". '
            f"CuPy reported: {error}"
        ) from None


def free_memory() -> int:
    """Bytes that can still be allocated, counting those that CuPy's pool holds idle.

    Another allocator does not say how much of the card it holds idle, so all of it may be free.
    """
    free, total = cupy.cuda.runtime.memGetInfo()
    pool = _current_pool()
    if pool is None:
        return int(total)
    free = free + pool.free_bytes() if pool is cupy.get_default_memory_pool() else total
    return int(max(0, min(free, (pool.get_limit() or total) - pool.used_bytes())))
