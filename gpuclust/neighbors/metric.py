"""Every metric is a fitted map followed by Euclidean distance."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust import limits
from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend
from gpuclust.neighbors import mixed, sphere
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.empty import zero_rows
from gpuclust.neighbors.moments import (
    Fences,
    Moments,
    find_fences,
    power_of_two_scale,
    sum_moments,
    tame,
)
from gpuclust.parameters import check_choice
from gpuclust.table import ColumnError
from gpuclust.validation import as_table

MOMENT_METRICS = (
    "standardized",
    "mahalanobis",
    "weighted_mahalanobis",
    "plain_weighted_mahalanobis",
)
SPARSE_METRICS = ("euclidean", "cosine")
METRICS = (*SPARSE_METRICS, *MOMENT_METRICS, "mixed", "haversine")

_RANK_TOLERANCE = 1e-12  # float32 rounding leaves collinear columns a variance near 1e-14
_STEP_ROWS = 256
_FENCE_ROWS, _FENCE_CELLS = (1024, 16_384), 1 << 18  # a small sample takes a long tail for a gap
_LEAST_STEPS = 1e-12, 1e-130  # between mapped rows, whose squares float32 and float64 can sum

SumMoments = Callable[[Fences | None, np.ndarray, np.ndarray, bool], Moments]
"""`sum_moments` of all rows, given its last four arguments."""


class MetricMap(NamedTuple):
    """``((rows - shift) * scale) @ matrix``, scaled so that the fitted rows lie in [-1, 1].

    All arrays are float64, on the host. For sparse rows, ``shift`` and ``scale`` hold one value
    for all columns. "mixed" and "haversine" have maps of their own.
    """

    metric: str
    shift: np.ndarray  # (d,)
    scale: np.ndarray  # (d,)
    matrix: np.ndarray | None  # (d, r)
    unit: float  # the user's distance per mapped distance, a power of two
    correlation: np.ndarray | None = None  # (d, d), under the Mahalanobis metrics
    widen: bool = False  # float32 cannot hold the mapped rows
    table: dict[str, Any] | None = None  # under "mixed", the fields of `mixed.Encoding`


def _uniform_map(metric: str, width: int = 1, scale: float = 1.0) -> MetricMap:
    return MetricMap(metric, np.zeros(width), np.full(width, scale), None, 1 / scale)


def _moment_map(
    metric: str, low: np.ndarray, high: np.ndarray, fences: Fences | None, moments: SumMoments
) -> MetricMap:
    ends = low, high
    if fences is not None and (low >= fences.far_low).all() and (high <= fences.far_high).all():
        fences = None
    if fences is not None:
        low, high = tame(np, low, fences), tame(np, high, fences)
    varies = high > low
    middle = np.where(varies, low / 2 + high / 2, low)
    prescale = power_of_two_scale(high / 2 - low / 2)
    rough = moments(fences, middle, prescale, False)
    mean = middle + rough.first / rough.mass / prescale
    full = metric != "standardized"
    centred = moments(fences, mean, prescale, full)
    covariance = centred.second / centred.mass
    variance = np.diag(covariance) if full else covariance
    usable = varies & (variance > 0)
    inverse = np.divide(1.0, np.sqrt(variance), out=np.zeros(len(low)), where=usable)
    scale = prescale * inverse
    with np.errstate(over="ignore"):
        bound = np.maximum(ends[1] * scale - mean * scale, mean * scale - ends[0] * scale)
    _require_resolution(1 / max(bound.max(), 1.0), bound, *ends)
    matrix = correlation = None
    if full:
        correlation = covariance * np.outer(inverse, inverse)
        correlation = (correlation + correlation.T) / 2
        matrix = _correlation_root(correlation, metric == "mahalanobis")
        bound = bound @ np.abs(matrix)
    final = float(power_of_two_scale(bound.max()))
    widen = final < _LEAST_STEPS[0]
    return MetricMap(metric, mean, scale * final, matrix, 1 / final, correlation, widen)


def _correlation_root(correlation: np.ndarray, inverse: bool) -> np.ndarray:
    """(d, rank) M with M M' equal to the correlation matrix or to its pseudo-inverse."""
    varies = np.diag(correlation) > 0
    if not varies.any():
        return np.zeros((len(varies), 1))
    values, vectors = np.linalg.eigh(correlation[np.ix_(varies, varies)])
    kept = np.flatnonzero(values > _RANK_TOLERANCE * values[-1])[::-1]
    root = np.zeros((len(varies), len(kept)))
    root[varies] = vectors[:, kept] * values[kept] ** (-0.5 if inverse else 0.5)
    return root


def _require_resolution(step: float, reach: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    if step < _LEAST_STEPS[1]:
        column = int(np.argmax(reach))
        raise ColumnError(
            f"Column {{column}} reaches {max(low[column], high[column], key=abs):.3g}, so far "
            "beyond the other values that their squared distances vanish. If it marks missing "
            "data, drop those rows.",
            column,
        )


def _euclidean_map(low: np.ndarray, high: np.ndarray, sample: np.ndarray) -> MetricMap:
    varies = high > low
    reach = np.where(varies, np.maximum(-low, high), 0.0)
    scale = float(power_of_two_scale(reach.max()))
    # The usual mapped distance between different rows, in their farthest column
    steps = np.abs(np.diff(sample.astype(np.float64) / 2, axis=0)).max(axis=1, initial=0.0)
    step = float(np.quantile(steps[steps > 0], 0.25)) * scale if steps.any() else 1.0
    _require_resolution(step, reach, low, high)
    shift = np.where(varies, 0.0, low)  # shifting any other column would round its values
    fitted = _uniform_map("euclidean", len(low), scale)
    return fitted._replace(shift=shift, widen=step < _LEAST_STEPS[0])


def sampled_rows(metric: str, n: int, d: int) -> np.ndarray:
    """The rising numbers of the rows from which to fit ``metric``, of n rows with d columns."""
    size = _STEP_ROWS
    if metric in MOMENT_METRICS or metric == "mixed":
        size = int(np.clip(_FENCE_CELLS // d, *_FENCE_ROWS))
    return np.sort(np.random.default_rng(0).choice(n, min(n, size), replace=False))


def metric_from_summary(
    metric: str,
    low: np.ndarray,
    high: np.ndarray,
    sample: np.ndarray,
    sample_mass: np.ndarray | None,
    moments: SumMoments,
) -> MetricMap:
    """The map of any metric but "mixed", from the columns' ranges and the `sampled_rows`."""
    if metric == "euclidean":
        return _euclidean_map(low, high, sample)
    if metric not in MOMENT_METRICS:
        return _uniform_map(metric, len(low))
    fences = None if metric.startswith("plain") else find_fences(sample, sample_mass)
    return _moment_map(metric, low, high, fences, moments)


def _fit_sparse(backend: Backend, rows: Array, metric: str) -> MetricMap:
    if metric not in SPARSE_METRICS:
        raise ValueError(
            f"metric={metric!r} would make sparse input dense. "
            'Use "euclidean" or "cosine", or pass a dense array.'
        )
    if metric == "cosine" or not rows.nnz:
        return _uniform_map(metric)
    largest = float(abs(backend.widen(rows.data)).max())
    return _uniform_map(metric, scale=float(power_of_two_scale(largest)))


def fit_metric(backend: Backend, rows: Any, metric: str, mass: Array | None = None) -> MetricMap:
    """Fit ``metric`` to dense or CSR rows, or "mixed" to a `Table`. Each counts ``mass`` times."""
    check_choice("metric", metric, METRICS)
    n, d = rows.shape
    if backend.sparse.issparse(rows):
        return _fit_sparse(backend, rows, metric)
    if metric == "mixed":
        encoding = mixed.fit_encoding(backend, as_table(rows), mass)
        return _uniform_map(metric, scale=1 / mixed.UNIT)._replace(table=encoding._asdict())
    if metric in ("cosine", "haversine"):
        return _uniform_map(metric, d)
    if "mahalanobis" in metric:
        what, advice = f"The correlation matrix of {d:,} columns", "Use fewer columns."
        limits.require_memory(40 * d * d, backend.free_memory(), what, advice)
    low, high = (backend.to_host(side) for side in backend.column_ranges(rows))
    chosen = backend.to_device(sampled_rows(metric, n, d).astype(np.int32))
    sample = backend.to_host(select_rows(backend, rows, chosen))
    counts = None if mass is None or metric == "euclidean" else backend.to_host(mass[chosen])
    moments = partial(sum_moments, backend, rows, mass)
    return metric_from_summary(metric, low, high, sample, counts, moments)


def require_directions(backend: Backend, rows: Array, name: str) -> None:
    """Refuse rows of zeros, whose cosine distances could not be reported."""
    empty = zero_rows(backend, rows)
    if masks.some(empty):
        raise ValueError(
            f"Row {int(backend.xp.argmax(empty))} is all zeros in {name}, so it has no direction "
            'under metric="cosine". Drop such rows, or use another metric.'
        )


def _map_sparse(backend: Backend, fitted: MetricMap, rows: Array) -> Array:
    xp = backend.xp
    values = backend.widen(rows.data) * float(fitted.scale[0])
    if fitted.metric == "cosine" and len(values):
        indptr = rows.indptr.astype(np.int64)
        row = xp.searchsorted(indptr, xp.arange(len(values)), side="right") - 1
        values /= xp.abs(values[backend.row_argmax(indptr, xp.abs(values))[row]])
        values /= xp.sqrt(backend.row_sums(indptr, values * values))[row]
    return backend.sparse.csr_matrix((values, rows.indices, rows.indptr), shape=rows.shape)


def apply_metric(backend: Backend, fitted: MetricMap, rows: Any) -> Array:
    """Map rows into the space where the metric is Euclidean distance.

    Under "cosine" a row of zeros stays one.
    """
    if fitted.table is not None:
        return mixed.encode(backend, mixed.Encoding(**fitted.table), as_table(rows))
    if backend.sparse.issparse(rows):
        return _map_sparse(backend, fitted, rows)
    if fitted.metric == "haversine":
        return sphere.unit_vectors(backend, rows)
    if fitted.widen:
        rows = backend.widen(rows)
    matrix = None if fitted.matrix is None else backend.to_device(fitted.matrix)
    frame = backend.to_device(fitted.shift), backend.to_device(fitted.scale)
    return backend.map_rows(rows, *frame, matrix, fitted.metric == "cosine")


def user_distances(xp: Any, fitted: MetricMap, squared: Array) -> Array:
    """Turn squared mapped distances into the metric's own, in place."""
    distances = xp.sqrt(squared, out=squared)
    if fitted.metric == "haversine":
        return sphere.arcs(xp, distances)
    distances *= fitted.unit
    return distances
