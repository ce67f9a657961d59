"""Measure one contender on one job, in a process of its own and a scratch working folder.

The request is the pickle ``request``; the `Result` goes to the pickle ``result``.
"""

import pickle
import resource
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from bench import scores, workloads
from bench.forms import in_form
from bench.jobs import Call, Contender, Job, Result

WARM_ROWS = {"cpu": 3_000, "cuda": 150_000}
"""A GPU compiles the approximate search and the upper levels only for an input that needs them."""


def _load(job: Job) -> tuple[Any, np.ndarray]:
    if job.data in workloads.GENERATORS:
        points, truth = workloads.GENERATORS[job.data](
            job.rows, job.columns, job.clusters, job.seed
        )
    else:
        path = Path(job.data)
        is_text = path.name == "text"
        points, truth = workloads.text(path.parent) if is_text else workloads.stored(path)
        rows = np.sort(np.random.default_rng(job.seed).permutation(len(truth))[: job.rows])
        points, truth = points[rows], truth[rows]
    return in_form(points, truth, job.form)


def _prepare(contender: Contender, job: Job, X: Any) -> Call:
    if job.device == "cpu":
        return contender.prepare(X, job, **contender.options)
    import cupy

    call = contender.prepare(cupy.asarray(X), job, **contender.options)

    def call_and_wait() -> Any:
        output = call()
        cupy.cuda.runtime.deviceSynchronize()
        return output

    return call_and_wait


@contextmanager
def _watch_device_memory(samples: list[int]) -> Iterator[None]:
    """Ask the driver, since each library has an allocator of its own."""
    import cupy

    done = threading.Event()

    def sample() -> None:
        free, total = cupy.cuda.runtime.memGetInfo()
        samples.append(total - free)

    def watch() -> None:
        while not done.wait(0.01):
            sample()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
        sample()
    finally:
        done.set()
        watcher.join()


def _on_host(output: Any) -> np.ndarray:
    """Labels or indices, from an estimator, a function that fetches them, or a device array."""
    output = output() if callable(output) else getattr(output, "labels_", output)
    if hasattr(output, "cpu"):
        return output.cpu().numpy()
    return output.get() if hasattr(output, "__cuda_array_interface__") else np.asarray(output)


def measure(contender: Contender, job: Job, limit: float | None) -> Result:
    """Warm up on a small input, then time the first full call. SIGALRM ends a slow one."""
    small = job.at_most(min(job.rows // 2, WARM_ROWS[job.device]))
    _prepare(contender, small, _load(small)[0])()
    X, truth = _load(job)
    call = _prepare(contender, job, X)

    device_bytes: list[int] = []
    with _watch_device_memory(device_bytes) if job.device != "cpu" else nullcontext():
        signal.setitimer(signal.ITIMER_REAL, limit or 0)
        start = time.perf_counter()
        output = call()
        seconds = time.perf_counter() - start
        signal.setitimer(signal.ITIMER_REAL, 0)
    stages = dict(getattr(output, "timings_", {}))
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak = max(device_bytes, default=resident * (1 if sys.platform == "darwin" else 1024))

    found = _on_host(output)
    quality = scores.recall(X, found, job.k) if job.search else scores.ari(truth, found)
    return Result(seconds, quality, peak, stages, 1)


if __name__ == "__main__":
    result = measure(*pickle.loads(Path("request").read_bytes()))
    Path("result").write_bytes(pickle.dumps(result))
