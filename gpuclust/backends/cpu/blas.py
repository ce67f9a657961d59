"""Holding BLAS and OpenMP to one thread, so that their sums do not vary with the cores.

Some libraries have one limit for the whole process, and others one for each thread.
"""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController


class _Libraries(NamedTuple):
    shared: list[Any]
    per_thread: list[Any]


def _set_threads(library: Any, count: int) -> None:
    # threadpoolctl 3.8 lets one thread own OpenBLAS's limit, and silently ignores all others.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _limit_is_shared(library: Any) -> bool:
    """Whether another thread sees a limit that this one sets."""
    with ThreadPoolExecutor(1) as other:
        before = library.get_num_threads()
        _set_threads(library, 1)
        seen = other.submit(library.get_num_threads).result()
        _set_threads(library, before)
    return bool(seen == 1)


@cache
def _libraries() -> _Libraries:
    import scipy.linalg  # noqa: F401  (a library must be loaded to be found)
    import sklearn  # noqa: F401

    found = _Libraries([], [])
    for library in ThreadpoolController().lib_controllers:
        (found.shared if _limit_is_shared(library) else found.per_thread).append(library)
    return found


def _hold(libraries: list[Any]) -> list[tuple[Any, int]]:
    before = [(library, library.get_num_threads()) for library in libraries]
    for library in libraries:
        _set_threads(library, 1)
    return before


class _Holders:
    """The calls that are under way in this process. A forked child starts with none."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.before: list[tuple[Any, int]] = []


_holders = _Holders()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Holders.__init__(_holders))


def hold_this_thread() -> None:
    """Limit the calling thread for good. It is for threads that gpuclust owns."""
    with _holders.lock:
        _hold(_libraries().per_thread)


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit the calling thread. The last caller to leave restores the shared limits."""
    with _holders.lock:
        own, shared = _hold(_libraries().per_thread), _hold(_libraries().shared)
        if _holders.count == 0:
            _holders.before = shared
        _holders.count += 1
    try:
        yield
    finally:
        with _holders.lock:
            _holders.count -= 1
            for library, count in own + ([] if _holders.count else _holders.before):
                _set_threads(library, count)
