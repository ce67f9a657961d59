"""The stages of an ordinary fit as tasks, with the cluster's search in place of the estimator's.

No task waits for another, so a lost worker costs only its own tasks.
"""

import warnings
import zlib
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from gpuclust import progress, storage
from gpuclust.backends import select_backend
from gpuclust.backends.base import Backend, Neighbors
from gpuclust.dask.search import default_shard_rows, search_blocks
from gpuclust.dask.tasks import Task, constant, keep, on_device, task
from gpuclust.estimators.base import GraphClusterer
from gpuclust.neighbors.search import require_list_memory
from gpuclust.neighbors.vertices import invert_order
from gpuclust.records import Lists, Prepared
from gpuclust.validation import open_input


class Packed(NamedTuple):
    """`Prepared` on the host, where it can travel between workers."""

    vertices: storage.Stored
    seed: int
    by_rank: np.ndarray  # the vertices in lexicographic order, as the cluster numbers them
    checksum: int  # of the points
    n_features: int
    timings: dict[str, float]

    def on(self, backend: Backend) -> Prepared:
        return Prepared(storage.VERTICES.unpack(self.vertices, backend), self.seed)


def _prepare(estimator: GraphClusterer, rows: np.ndarray, weights: np.ndarray | None) -> Packed:
    with (
        open_input(rows, estimator.device, estimator.n_jobs) as data,
        progress.record(estimator.verbose, data.backend.synchronize) as timings,
    ):
        backend, prepared = data.backend, estimator.prepare(data, weights)
        vertices = storage.VERTICES.pack(prepared.vertices, backend)
        by_rank = backend.to_host(invert_order(backend, prepared.vertices.rank))
    checksum = zlib.crc32(vertices["points"])
    return Packed(vertices, prepared.seed, by_rank, checksum, rows.shape[1], timings)


def _measure(packed: Packed) -> tuple[int, int, int, bool]:
    vertices = packed.vertices
    is_exact = vertices["search"] == "exact"
    return len(packed.by_rank), vertices["points"][0].nbytes, packed.checksum, is_exact


def _ranked_points(packed: Packed, start: int, stop: int) -> np.ndarray:
    return packed.vertices["points"][packed.by_rank[start:stop]]


def _gather(
    estimator: GraphClusterer, packed: Packed, k: int, checksum: int, found: list[Any]
) -> Lists:
    """The lists that the cluster ``found`` for the points with ``checksum``, or else new ones."""
    # After a worker is lost, another kind of processor may round the metric differently.
    if not found or checksum != packed.checksum:
        with on_device(estimator.device, estimator.n_jobs) as backend:
            neighbors, recall = packed.on(backend).vertices.neighbors(k, estimator.search)
            return Lists(Neighbors(*map(backend.to_host, neighbors)), recall)
    by_rank, start = packed.by_rank, 0
    lists = Neighbors(np.empty((len(by_rank), k)), np.empty((len(by_rank), k), np.int32))
    for squared, ranks in found:
        members = by_rank[start : (start := start + len(ranks))]
        lists.squared[members], lists.indices[members] = squared, by_rank[ranks]
    return Lists(lists)


def _lists_on(backend: Backend, lists: Lists) -> Lists:
    return Lists(Neighbors(*map(backend.to_device, lists.neighbors)), lists.recall)


def _needed(estimator: GraphClusterer, packed: Packed, lists: Lists | None) -> int | None:
    with on_device(estimator.device, estimator.n_jobs) as backend:
        vertices = packed.on(backend).vertices
        k = estimator.neighbors_needed(vertices, lists and _lists_on(backend, lists))
        if k is not None:
            k = min(k, len(vertices) - 1)
            require_list_memory(backend, len(vertices), k, copies=2)
        return k


def _finish(
    estimator: GraphClusterer, packed: Packed, lists: Lists, search_seconds: float
) -> tuple[GraphClusterer, list[Any]]:
    """The fitted copy, and the warnings that its stages gave."""
    with (
        warnings.catch_warnings(record=True) as caught,
        on_device(estimator.device, estimator.n_jobs) as backend,
        progress.record(estimator.verbose, backend.synchronize) as timings,
    ):
        warnings.simplefilter("always", UserWarning)
        timings.update(packed.timings, search=search_seconds)
        model = estimator.build_graph(packed.on(backend), _lists_on(backend, lists))
        cut = estimator.cut_graph(model, estimator.n_clusters)
        fitted = clone(estimator).keep_fit(model, cut, select_backend("cpu"), timings)
    fitted.n_features_in_ = packed.n_features
    return fitted, [entry.message for entry in caught]


def fit_on_cluster(estimator: GraphClusterer, rows: Task, weights: Task | None) -> Task:
    """The fitted copy of ``estimator``, held by a worker. Its device and seed must be settled."""
    shared, lists = constant(estimator), None
    [packed] = keep([task(_prepare, shared, rows, weights)])
    n_vertices, row_bytes, checksum, is_exact = task(_measure, packed).compute()
    began = perf_counter()
    while (k := task(_needed, shared, packed, lists).compute()) is not None:
        shard_rows = default_shard_rows(n_vertices, row_bytes, k)
        starts = [*range(0, n_vertices, shard_rows), n_vertices]
        blocks = [task(_ranked_points, packed, start, start + shard_rows) for start in starts[:-1]]
        # Where the exact search is quadratic, one worker's approximate one beats sharing it.
        shares = k > 0 and is_exact
        found = search_blocks(blocks, starts, k, shard_rows, estimator.device) if shares else []
        [lists] = keep([task(_gather, shared, packed, k, checksum, found)])
    [finished] = keep([task(_finish, shared, packed, lists, perf_counter() - began)])
    for warning in finished[1].compute():
        warnings.warn(warning, stacklevel=3)
    return finished[0]
