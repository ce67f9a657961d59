"""A Dask array or frame as checked blocks of rows, and the metric of them all."""

import math
from operator import getitem
from typing import Any, NamedTuple

import dask.array
import numpy as np
import scipy.sparse

from gpuclust.backends import select_backend
from gpuclust.dask.tasks import Task, fetch, fold, on_device, task
from gpuclust.neighbors.metric import MetricMap, fit_metric, metric_from_summary, sampled_rows
from gpuclust.neighbors.moments import Moments, sum_moments
from gpuclust.validation import as_rows, naming_columns, real_type


class Partitions(NamedTuple):
    """Rows in blocks, none of which has been computed."""

    blocks: list[Task]  # finite C-contiguous host arrays (rows, width)
    lengths: tuple[float, ...]  # NaN where Dask does not know
    width: int
    dtype: np.dtype
    header: Any  # no rows, and the input's columns


class Survey(NamedTuple):
    """What one pass over the rows tells."""

    lengths: list[int]
    low: np.ndarray  # float64 per column
    high: np.ndarray

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def starts(self) -> list[int]:
        """The first row of each partition, and then the number of rows."""
        return np.cumsum([0, *self.lengths]).tolist()


def _checked(
    block: Any, number: int, width: int, dtype: np.dtype, metric: str, directions: bool
) -> np.ndarray:
    name = f"Partition {number} of X"
    if block.shape[0] == 0:
        return np.empty((0, width), dtype)
    try:
        rows = as_rows(select_backend("cpu"), block, name)
    except ValueError as error:
        if metric != "mixed":
            raise
        advice = 'On Dask, metric="mixed" takes only numbers, with no missing cells.'
        raise ValueError(f"{str(error).rpartition('. ')[0] or error}. {advice}") from None
    if scipy.sparse.issparse(rows):
        raise ValueError(f"{name} is sparse, and gpuclust.dask takes dense rows only.")
    if rows.shape[1] != width:
        raise ValueError(f"{name} has {rows.shape[1]} columns, where X has {width}.")
    if directions and metric == "cosine" and not (has_direction := rows.any(axis=1)).all():
        raise ValueError(
            f"{name} is all zeros in row {has_direction.argmin()}, which so has no direction "
            'under metric="cosine". Drop such rows, or use another metric.'
        )
    return rows.astype(dtype, copy=False)


def open_partitions(X: Any, metric: str, directions: bool = False) -> Partitions:
    """The partitions of ``X``, each checked for ``metric`` when it is computed.

    With ``directions``, "cosine" refuses a row of zeros.
    """
    is_array = isinstance(X, dask.array.Array)
    if not is_array and not (dask.is_dask_collection(X) and hasattr(X, "dtypes")):
        raise ValueError(
            f"X must be a Dask array or frame; got {type(X).__name__}. Use dask.array.from_array, "
            "or leave Dask out for data that fits one machine."
        )
    if X.ndim != 2 or not X.shape[1] > 0:
        raise ValueError("X must have two dimensions, and a known number of columns from 1.")
    width = int(X.shape[1])
    if is_array:
        blocks = X.rechunk({1: width}).to_delayed().ravel().tolist()
        lengths, kinds, header = X.chunks[0], [X.dtype], np.empty((0, width))
    else:
        from pandas import DataFrame

        # The full optimiser joins partitions of a Parquet read, so results would not line up.
        blocks = X.simplify().to_delayed(optimize_graph=False)
        lengths, kinds = (math.nan,) * len(blocks), list(X.dtypes)
        header = DataFrame(columns=list(X.columns))
    dtype = real_type(kinds)
    blocks = [
        task(_checked, block, i, width, dtype, metric, directions) for i, block in enumerate(blocks)
    ]
    return Partitions(blocks, lengths, width, dtype, header)


def _measure(rows: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    with on_device("cpu") as cpu:  # one read of the rows costs less than moving them to a GPU
        return len(rows), *cpu.column_ranges(rows)


def survey(partitions: Partitions) -> Survey:
    """Check every row, and count them."""
    found = fetch([task(_measure, block) for block in partitions.blocks])
    filled = [ranges for length, *ranges in found if length]
    if not filled:
        raise ValueError("X has no rows.")
    lows, highs = zip(*filled, strict=True)
    return Survey([length for length, *_ in found], np.min(lows, axis=0), np.max(highs, axis=0))


def _moments_of(rows: np.ndarray, device: str, *frame: Any) -> Moments:
    with on_device(device) as backend:
        return sum_moments(backend, backend.to_device(rows), None, *frame)


def _add_moments(parts: list[Moments]) -> Moments:
    return Moments._make(np.sum(field, axis=0) for field in zip(*parts, strict=True))


def _sample(partitions: Partitions, seen: Survey, metric: str) -> np.ndarray:
    chosen, starts = sampled_rows(metric, seen.n_rows, partitions.width), seen.starts
    shares = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    parts = zip(partitions.blocks, shares, starts[:-1], strict=True)
    taken = [task(getitem, block, own - start) for block, own, start in parts if len(own)]
    return np.concatenate(fetch(taken))


def merged_metric(partitions: Partitions, seen: Survey, metric: str, device: str) -> MetricMap:
    """``metric`` fitted to all rows, from sums taken where the rows are."""

    def moments(*frame: Any) -> Moments:
        parts = [task(_moments_of, block, device, *frame) for block in partitions.blocks]
        return fold(_add_moments, parts).compute()

    sample = _sample(partitions, seen, metric)
    with on_device("cpu") as cpu, naming_columns(partitions.header):
        if metric == "mixed":
            return fit_metric(cpu, sample, metric)
        return metric_from_summary(metric, seen.low, seen.high, sample, None, moments)
