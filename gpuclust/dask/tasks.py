"""Building tasks, and what they need to know of the workers."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from distributed import get_client

from gpuclust import limits
from gpuclust.backends import DEVICES, select_backend
from gpuclust.backends.base import Backend
from gpuclust.parameters import check_choice

type Task = Any
"""A ``dask.delayed`` value."""

_FAN_IN = 8


def _call(function: Callable[..., Any], lengths: list[int | None], *flat: Any) -> Any:
    values = iter(flat)
    return function(*(next(values) if n is None else list(islice(values, n)) for n in lengths))


def task(function: Callable[..., Any], *arguments: Any) -> Task:
    """A call that runs on a worker. An argument may be a `Task`, or a list of them."""
    # Given a list, `delayed` copies its members' graphs under new keys and lets go of persisted
    # results, so that shared work is repeated and kept work is lost. Hence the flat arguments.
    lengths = [len(given) if isinstance(given, list) else None for given in arguments]
    flat = [part for given in arguments for part in (given if isinstance(given, list) else [given])]
    key = f"{function.__name__}-{uuid.uuid4().hex}"
    return dask.delayed(_call, pure=False)(function, lengths, *flat, dask_key_name=key)


def constant(value: Any) -> Task:
    """A value that many tasks need, held once in their graph."""
    return dask.delayed(value, pure=False, traverse=False)


def fetch(tasks: Sequence[Task]) -> list[Any]:
    """Compute small results, and bring them to the client."""
    return task(list, list(tasks)).compute()


def keep(tasks: Sequence[Task]) -> list[Task]:
    """Start computing results that stay on the workers."""
    return list(dask.persist(*tasks))


def fold(function: Callable[..., Any], tasks: Sequence[Task], *arguments: Any) -> Task:
    """Reduce by ``function(values, *arguments)`` over a fixed tree, a few values at a time."""
    while True:
        starts = range(0, len(tasks), _FAN_IN)
        tasks = [task(function, list(tasks[i : i + _FAN_IN]), *arguments) for i in starts]
        if len(tasks) == 1:
            return tasks[0]


def as_array(blocks: Sequence[Task], lengths: Sequence[float], dtype: Any, *width: int) -> Any:
    """A Dask array with one chunk per block; `dask.array.concatenate` would drop empty ones."""
    name = "gpuclust-" + dask.base.tokenize([block.key for block in blocks])
    layer = {(name, i, *[0] * len(width)): block.key for i, block in enumerate(blocks)}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=blocks)
    chunks = tuple(lengths), *((size,) for size in width)
    return dask.array.Array(graph, name, chunks, meta=np.empty((0, *width), dtype))


@contextmanager
def on_device(device: str, n_jobs: int | None = 1) -> Iterator[Backend]:
    """The backend of one task. Dask counts a task as one thread."""
    backend = select_backend(device)
    with backend.session(n_jobs):
        yield backend


def _client() -> Any:
    try:
        return get_client()
    except ValueError:  # Dask then runs the tasks in this process
        return None


def count_threads() -> int:
    """How many tasks can run at once."""
    client = _client()
    return CPU_COUNT if client is None else max(1, sum(client.nthreads().values()))


def _device_here(device: str, shape: tuple[int, int] | None) -> str:
    return select_backend(device, shape).name


def settle_device(device: str, shape: tuple[int, int] | None = None) -> str:
    """One device for all tasks, so that no result depends on which worker computed it."""
    check_choice("device", device, DEVICES)
    if device != "auto":
        return device
    client = _client()
    if client is None:
        return _device_here(device, shape)
    # A worker that is lost meanwhile has no say.
    names = client.run(_device_here, device, shape, on_error="ignore")
    return "cuda" if set(names.values()) == {"cuda"} else "cpu"


def require_worker_memory(needed: float, what: str, advice: str) -> None:
    """Refuse a task that would get a worker killed for passing its memory limit."""
    client = _client()
    workers = {} if client is None else client.scheduler_info()["workers"]
    caps = [worker["memory_limit"] for worker in workers.values() if worker["memory_limit"]]
    if caps:
        limits.require_memory(needed, min(caps), what, advice)
