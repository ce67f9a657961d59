"""One thread pool for all CPU primitives, which are ``nogil`` functions over fixed chunks."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import joblib

from gpuclust import progress
from gpuclust.backends.cpu import blas

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)


@cache
def _cores() -> int:
    return int(joblib.cpu_count())  # respects affinity and container quotas


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), "gpuclust", blas.hold_this_thread)


if hasattr(os, "register_at_fork"):  # a child inherits no threads
    os.register_at_fork(after_in_child=_executor.cache_clear)


def n_threads() -> int:
    """Threads for the current call: all cores, or ``n_jobs`` as scikit-learn counts it."""
    n_jobs = _n_jobs.get()
    if n_jobs is None:
        return _cores()
    return min(n_jobs, _cores()) if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


@contextmanager
def session(n_jobs: int | None = None) -> Iterator[None]:
    """Use ``n_jobs`` threads inside, and hold BLAS to one so that its sums do not vary."""
    token = _n_jobs.set(_n_jobs.get() if n_jobs is None else n_jobs)
    try:
        with blas.one_thread():
            yield
    finally:
        _n_jobs.reset(token)


def run_chunks[T](
    task: Callable[..., T], n: int, chunk: int, *args: Any, report: bool = False
) -> list[T]:
    """Call ``task(start, stop, *args)`` on fixed chunks of ``range(n)``; results in chunk order.

    The calling thread works too, so Ctrl-C takes effect after one chunk. With ``report`` the
    chunks drive the stage's progress bar.
    """
    if n <= chunk:
        return [task(0, n, *args)] if n else []
    n_chunks = -(-n // chunk)
    results: list[Any] = [None] * n_chunks
    pending = iter(range(n_chunks))
    stopped = threading.Event()

    def work(reporting: bool) -> None:
        try:
            for index in pending:
                if stopped.is_set():
                    return
                results[index] = task(index * chunk, min(n, (index + 1) * chunk), *args)
                if reporting:
                    progress.advance((index + 1) / n_chunks)
        except BaseException:
            stopped.set()
            raise

    helpers = [_executor().submit(work, False) for _ in range(min(n_threads(), n_chunks) - 1)]
    try:
        work(report)
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results
