"""Weighted k-means: starts are compared on a sample, and the best is finished on all rows."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from gpuclust.backends import select_backend
from gpuclust.backends.base import Array, Backend
from gpuclust.graph.labels import group_totals

_LEAST_SAMPLE = 4096
_SAMPLE_PER_CLUSTER = 100
_SAMPLE_STEPS = 50
_FULL_STEPS = 2
_SETTLED = 1e-4  # the relative fall in inertia below which Lloyd's steps stop


class Centres(NamedTuple):
    """A k-means solution."""

    labels: Array
    centres: Array
    inertia: float


def _means(backend: Backend, points: Array, mass: Array, labels: Array, count: int) -> Array:
    totals = backend.xp.maximum(group_totals(backend, mass, labels, count), 1e-300)
    return (backend.segment_sums(points, labels, count, mass) / totals[:, None]).astype(
        points.dtype
    )


def lloyd(backend: Backend, points: Array, mass: Array, centres: Array, steps: int) -> Centres:
    """At most ``steps`` assignments. An emptied centre moves to the worst served point."""
    xp, count, previous = backend.xp, len(centres), np.inf
    for step in range(1, steps + count + 1):
        labels, squared = backend.nearest_centre(points, centres)
        totals = backend.count_labels(labels, count)
        inertia, emptied = float((squared * mass).sum()), bool((totals == 0).any())
        if inertia == 0 or (not emptied and (step >= steps or inertia > previous * (1 - _SETTLED))):
            break
        centres = _means(backend, points, mass, labels, count)
        if emptied:
            centres[xp.argmin(totals)] = points[xp.argmax(squared)]
        previous = inertia
    return Centres(labels, centres, inertia)


def orthogonal_start(
    points: np.ndarray, count: int, scales: np.ndarray | float = 1.0
) -> np.ndarray:
    """The most nearly orthogonal rows: in a spectral embedding, one from each cluster."""
    pivots = scipy.linalg.qr(points.T * scales, mode="r", pivoting=True, check_finite=False)[1]
    return points[pivots[:count]]


def _spread_start(
    points: np.ndarray, mass: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    from sklearn.cluster import kmeans_plusplus

    seed = int(rng.integers(2**31))
    return kmeans_plusplus(points, count, sample_weight=mass, random_state=seed)[0]


def kmeans(
    backend: Backend, points: Array, mass: Array, count: int, n_init: int, rng: np.random.Generator
) -> Centres:
    """Cluster float32 rows, from ``n_init`` starts.

    The sample is even in cell order, so it covers every region.
    """
    cpu = select_backend("cpu")
    stride = max(1, len(points) // max(_LEAST_SAMPLE, _SAMPLE_PER_CLUSTER * count))
    sample, weights = (np.ascontiguousarray(backend.to_host(a[::stride])) for a in (points, mass))
    starts = [orthogonal_start(sample, count)] if count <= sample.shape[1] else []
    starts += [_spread_start(sample, weights, count, rng) for _ in range(n_init - len(starts))]
    solutions = (lloyd(cpu, sample, weights, start, _SAMPLE_STEPS) for start in starts)
    best = min(solutions, key=lambda solution: solution.inertia)
    if stride == 1:
        return Centres(
            backend.to_device(best.labels), backend.to_device(best.centres), best.inertia
        )
    return lloyd(backend, points, mass, backend.to_device(best.centres), _FULL_STEPS)
