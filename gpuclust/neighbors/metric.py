"""Every metric is a fitted map followed by Euclidean distance."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust import limits
from gpuclust.backends.base import Array, Backend
from gpuclust.validation import check_choice

MOMENT_METRICS = ("standardized", "mahalanobis", "weighted_mahalanobis")
METRICS = ("euclidean", "cosine", *MOMENT_METRICS)

_RANK_TOLERANCE = 1e-12  # float32 rounding leaves collinear columns a variance near 1e-14
_TILE_ITEMS = 1 << 24


class MetricMap(NamedTuple):
    """``((rows - shift) * scale) @ matrix``, scaled so that the fitted rows lie in [-1, 1].

    All arrays are float64, on the host.
    """

    metric: str
    shift: np.ndarray  # (d,)
    scale: np.ndarray  # (d,)
    matrix: np.ndarray | None  # (d, r)
    unit: float  # the user's distance per mapped distance, a power of two
    correlation: np.ndarray | None = None  # (d, d), under the two Mahalanobis metrics
    widen: bool = False  # float32 cannot hold the mapped rows


class Moments(NamedTuple):
    """Weighted sums over shifted and scaled rows. Those of disjoint rows add up."""

    mass: float
    first: np.ndarray  # (d,)
    second: np.ndarray  # (d, d), or its diagonal (d,)


def power_of_two_scale(magnitude: np.ndarray | float) -> np.ndarray:
    """The power of two that brings each magnitude into [0.5, 1), as far as float64 allows."""
    return np.ldexp(1.0, -np.clip(np.frexp(magnitude)[1], -1020, 1020))


def sum_moments(
    backend: Backend,
    rows: Array,
    mass: Array | None,
    shift: np.ndarray,
    scale: np.ndarray,
    full: bool,
) -> Moments:
    """`Moments` of dense ``(rows - shift) * scale``, in float64."""
    xp = backend.xp
    n, d = rows.shape
    frame = backend.to_device(shift), backend.to_device(scale)
    first, second = np.zeros(d), np.zeros((d, d) if full else d)
    height = max(1, _TILE_ITEMS // d)
    for start in range(0, n, height):
        tile = backend.widen(rows[start : start + height])
        tile = backend.map_rows(tile, *frame, None, False)
        weights = None if mass is None else mass[start : start + height]
        ones = xp.ones((len(tile), 1)) if weights is None else weights.reshape(-1, 1)
        first += backend.gram(ones, tile)[0]
        second += backend.gram(tile, tile, weights) if full else backend.gram(ones, tile * tile)[0]
    return Moments(float(n if mass is None else mass.sum()), first, second)


def metric_from_moments(
    metric: str,
    low: np.ndarray,
    high: np.ndarray,
    moments: Callable[[np.ndarray, np.ndarray, bool], Moments],
) -> MetricMap:
    """The map for columns with the given ranges; ``moments(shift, scale, full)`` sums the rows."""
    check_choice("metric", metric, METRICS)
    d, varies = len(low), high > low
    if metric == "cosine":
        return MetricMap(metric, np.zeros(d), np.ones(d), None, 1.0)
    if metric == "euclidean":  # shifting any other column would round its values
        scale = power_of_two_scale(np.where(varies, np.maximum(-low, high), 0.0).max())
        return MetricMap(metric, np.where(varies, 0.0, low), np.full(d, scale), None, 1 / scale)

    middle = np.where(varies, low / 2 + high / 2, low)
    prescale = power_of_two_scale(high / 2 - low / 2)
    rough = moments(middle, prescale, False)
    mean = middle + rough.first / rough.mass / prescale
    full = metric != "standardized"
    centred = moments(mean, prescale, full)
    covariance = centred.second / centred.mass
    variance = np.diag(covariance) if full else covariance
    inverse = np.divide(1.0, np.sqrt(variance), out=np.zeros(d), where=varies & (variance > 0))
    scale = prescale * inverse
    bound = np.maximum(high * scale - mean * scale, mean * scale - low * scale)
    matrix = correlation = None
    if full:
        correlation = covariance * np.outer(inverse, inverse)
        correlation = (correlation + correlation.T) / 2
        matrix = _correlation_root(correlation, metric == "mahalanobis")
        bound = bound @ np.abs(matrix)
    final = float(power_of_two_scale(bound.max()))
    return MetricMap(metric, mean, scale * final, matrix, 1 / final, correlation)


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


def _typical_step(backend: Backend, rows: Array, scale: float) -> float:
    """The usual mapped distance between different rows of a sample, in their farthest column."""
    sample = backend.to_host(rows[:: max(1, len(rows) // 256)]).astype(np.float64)
    steps = np.abs(np.diff(sample / 2, axis=0)).max(axis=1, initial=0.0)
    return float(np.quantile(steps[steps > 0], 0.25)) * scale if steps.any() else 1.0


def fit_metric(backend: Backend, rows: Array, metric: str, mass: Array | None = None) -> MetricMap:
    """Fit ``metric`` to dense or CSR rows, each counted ``mass`` times."""
    check_choice("metric", metric, METRICS)
    d = rows.shape[1]
    if backend.sparse.issparse(rows):
        if metric in MOMENT_METRICS:
            raise ValueError(
                f"metric={metric!r} centres the columns, which would make sparse input dense. "
                'Use "euclidean" or "cosine", or pass a dense array.'
            )
        largest = (
            float(abs(backend.widen(rows.data)).max())
            if rows.nnz and metric == "euclidean"
            else 0.5
        )
        scale = float(power_of_two_scale(largest))
        return MetricMap(metric, np.zeros(d), np.full(d, scale), None, 1 / scale)
    if "mahalanobis" in metric:
        what, advice = f"The correlation matrix of {d:,} columns", "Use fewer columns."
        limits.require_memory(40 * d * d, backend.free_memory(), what, advice)
    low, high = (backend.to_host(side) for side in backend.column_ranges(rows))
    fitted = metric_from_moments(metric, low, high, partial(sum_moments, backend, rows, mass))
    if metric != "euclidean":
        return fitted
    step = _typical_step(backend, rows, 1 / fitted.unit)
    if step < 1e-130:
        column = int(np.argmax(np.where(high > low, np.maximum(-low, high), 0.0)))
        raise ValueError(
            f"Column {column} reaches {max(low[column], high[column], key=abs):.3g}, so far beyond "
            "the other values that their squared distances vanish. If it marks missing data, "
            "drop those rows."
        )
    return fitted._replace(widen=step < 1e-12)


def _require_directions(backend: Backend, has_direction: Array) -> None:
    if not bool(has_direction.all()):
        raise ValueError(
            f"Row {int(backend.xp.argmin(has_direction))} is all zeros, so it has no direction "
            'under metric="cosine". Drop such rows, or use another metric.'
        )


def _map_sparse(backend: Backend, fitted: MetricMap, rows: Array) -> Array:
    xp = backend.xp
    values = backend.widen(rows.data) * float(fitted.scale[0])
    if fitted.metric == "cosine":
        indptr = rows.indptr.astype(np.int64)
        _require_directions(backend, indptr[1:] > indptr[:-1])
        row = xp.searchsorted(indptr, xp.arange(len(values)), side="right") - 1
        values /= xp.abs(values[backend.row_argmax(indptr, xp.abs(values))])[row]
        values /= xp.sqrt(backend.row_sums(indptr, values * values))[row]
    return backend.sparse.csr_matrix((values, rows.indices, rows.indptr), shape=rows.shape)


def apply_metric(backend: Backend, fitted: MetricMap, rows: Array) -> Array:
    """Map rows into the space where the metric is Euclidean distance."""
    if backend.sparse.issparse(rows):
        return _map_sparse(backend, fitted, rows)
    if fitted.metric == "cosine":
        _require_directions(backend, rows.any(axis=1))
    if fitted.widen:
        rows = backend.widen(rows)
    matrix = None if fitted.matrix is None else backend.to_device(fitted.matrix)
    frame = backend.to_device(fitted.shift), backend.to_device(fitted.scale)
    return backend.map_rows(rows, *frame, matrix, fitted.metric == "cosine")
