"""Exact neighbours of the rows of a Dask array or frame."""

from typing import Any

import numpy as np

from gpuclust.dask.partitions import merged_metric, open_partitions, survey
from gpuclust.dask.search import default_shard_rows, search_blocks
from gpuclust.dask.tasks import (
    as_array,
    constant,
    on_device,
    require_worker_memory,
    settle_device,
    task,
)
from gpuclust.neighbors.metric import METRICS, MetricMap, apply_metric, user_distances
from gpuclust.parameters import check_choice, check_integer


def _mapped(rows: np.ndarray, fitted: MetricMap, device: str) -> np.ndarray:
    with on_device(device) as backend:
        return backend.to_host(apply_metric(backend, fitted, backend.to_device(rows)))


def _distances(found: tuple[np.ndarray, np.ndarray], fitted: MetricMap) -> np.ndarray:
    return user_distances(np, fitted, found[0].copy())


def nearest_neighbors(
    X: Any,
    n_neighbors: int,
    *,
    metric: str = "euclidean",
    device: str = "auto",
    shard_rows: int | None = None,
) -> tuple[Any, Any]:
    """Find the exact nearest rows to each row of a Dask array or frame.

    The search runs during the call, on the current Dask client if there is one, and the lists
    stay on the workers. No worker or client gathers ``X``.

    Parameters
    ----------
    X : Dask array or frame of shape (n_rows, n_columns)
        Dense. Partitions may be empty, sorted, or of unknown length.
    n_neighbors : int
        Neighbours per row. A row is not its own neighbour, though its copies are.
    metric : str, default="euclidean"
        As in `gpuclust.nearest_neighbors`. It is fitted on all rows.
    device : {"auto", "cuda", "cpu"}
        Where the workers search. "auto" takes the GPU only if every worker has one.
    shard_rows : int, optional
        The rows that one task searches. It does not change the result. By default a shard and
        its lists take at most 128 MiB, and every thread of the cluster gets one.

    Returns
    -------
    distances : float64 Dask array of shape (n_rows, n_neighbors)
        Rising along each row, with one chunk for each partition of ``X``.
    indices : int64 Dask array of shape (n_rows, n_neighbors)
        Rows of ``X``. Among equally distant rows the lower number comes first.

    Examples
    --------
    >>> import dask.array as da
    >>> from gpuclust.dask import nearest_neighbors
    >>> X = da.from_array([[0, 0], [3, 4], [3, 5]], chunks=2)
    >>> distances, indices = nearest_neighbors(X, 1)
    >>> distances.compute().tolist(), indices.compute().tolist()
    ([[5.0], [1.0], [1.0]], [[1], [2], [1]])
    """
    check_integer("n_neighbors", n_neighbors)
    check_integer("shard_rows", shard_rows, also=[None])
    check_choice("metric", metric, METRICS)
    partitions, k = open_partitions(X, metric, directions=True), int(n_neighbors)
    seen = survey(partitions)
    n_rows, starts = seen.n_rows, seen.starts
    if k >= n_rows:
        raise ValueError(
            f"n_neighbors is {k:,}, but X has only {n_rows:,} rows, and a row is not its own "
            "neighbour."
        )
    row_bytes = partitions.width * partitions.dtype.itemsize
    shard_rows = min(int(shard_rows or default_shard_rows(n_rows, row_bytes, k)), n_rows)
    longest = max(shard_rows, *seen.lengths)
    require_worker_memory(
        2 * longest * (row_bytes + 16 * k),
        f"Listing {k:,} neighbours for {longest:,} rows on one worker",
        "Lower n_neighbors or shard_rows, or give X smaller partitions.",
    )
    device = settle_device(device, (n_rows, partitions.width))
    fitted = merged_metric(partitions, seen, metric, device)
    shared = constant(fitted)
    blocks = [task(_mapped, block, shared, device) for block in partitions.blocks]
    found = search_blocks(blocks, starts, k, shard_rows, device)
    distances = [task(_distances, lists, shared) for lists in found]
    return (
        as_array(distances, seen.lengths, np.float64, k),
        as_array([lists[1] for lists in found], seen.lengths, np.int64, k),
    )
