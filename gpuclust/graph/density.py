"""How dense each vertex's surroundings are for its cluster: its outliers and its exemplars.

The measure is the log of the volume that a unit of mass has to itself, so a difference of
log(2) means half the density in any dimension.
"""

import numpy as np

from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Graph, Neighbors
from gpuclust.graph.affinity import count_labels, local_scales
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.vertices import Vertices

_NEIGHBORS = 15
_EXEMPLARS = 5

# An outlier lies this far past its cluster's median. Either bound leaves under 2% of a Gaussian
# outside, in any dimension. The first is closer for an even cluster; the second bears more noise.
_DECILES = 2.6  # times the distance from the median to the ninth decile
_DEVIATIONS = 9.0  # times the median absolute deviation
_LEAST_EXCESS = np.log(3.0)  # chance and corners make an even cluster's vertices this much sparser
# Sparse is this far past the lower quartile, which heavy noise hardly moves. The rim of an even
# cluster has half of its density, and is not sparse.
_SPARSE = np.log(2.7)
_EVEN = 0.64  # spread over depth: up to 0.6 in a background, and near 1 in a Gaussian's tail
_LEAST_REMOTE = 0.1  # of a background's volume is out of every cluster's reach; of a rim's, none
_ABOVE_BACKGROUND = 1.5  # a cluster begins at this log density over the background's
_SAMPLE, _PROBES = 20_000, 128


def neighbor_spacing(backend: Backend, neighbors: Neighbors) -> Array | None:
    """The root mean square of each vertex's 15 least distances; None if none is listed."""
    squared = neighbors.squared[:, :_NEIGHBORS]
    if squared.shape[1] == 0:
        return None
    means = squared.mean(axis=1)
    if not np.isfinite(float(means.max())):  # a user's own lists may be short
        return local_scales(backend, neighbors, squared.shape[1] - 1)
    return backend.xp.sqrt(means)


def log_volumes(vertices: Vertices, graph: Graph, spacing: Array | None, dimension: float) -> Array:
    """float64 per vertex, from ``spacing`` in ``dimension`` dimensions, or else from its degree."""
    backend, xp, mass = vertices.backend, vertices.backend.xp, vertices.mass
    if spacing is None:
        found = -xp.log(xp.maximum(backend.row_sums(graph.indptr, graph.weights), 1e-300))
    else:
        found = dimension * xp.log(xp.maximum(spacing, 1e-300))
    if float(mass.min()) < float(mass.max()):
        nearby = mass + backend.row_sums(graph.indptr, mass[graph.indices])
        found -= xp.log(xp.maximum(nearby / (1 + xp.diff(graph.indptr)), 1e-300))
    return found


def _keys(values: Array, labels: Array) -> Array:
    """int64 keys that sort by label and then by value: positive floats sort as their bits do."""
    bits = (values - values.min()).astype(np.float32).view(np.int32)
    return (labels.astype(np.int64) << 32) + bits


def _quantiles(backend: Backend, values: Array, labels: Array, *percents: int) -> list[Array]:
    """For each of ``percents``, that percentile of the values in each vertex's cluster."""
    xp = backend.xp
    sizes = count_labels(backend, labels, int(labels.max()) + 1).astype(np.int64)
    keys, starts = xp.sort(_keys(values, labels)), xp.cumsum(sizes) - sizes
    found = (keys[starts + sizes * percent // 100] & 0x7FFFFFFF for percent in percents)
    return [(bits.astype(np.int32).view(np.float32) + values.min())[labels] for bits in found]


def _background(vertices: Vertices, volumes: Array, depth: Array) -> float:
    """The log volume of an even background around the clusters; infinite if there is none.

    The sparse vertices are those of positive ``depth``. In a cluster's tail their volume is spread
    evenly over all depths, and in a background most of it has one density. So has the rim of a
    small cluster, but each of its vertices lists some of the cluster's dense ones.
    """
    backend, step = vertices.backend, 1 + len(vertices) // _SAMPLE
    sample, depths = (backend.to_host(part[::step].copy()) for part in (volumes, depth))
    chosen = depths > 0
    if vertices.points is None or not chosen.any():
        return np.inf
    # Clipped, so that a few far outliers do not hold all the volume.
    top = np.quantile(sample[chosen], 0.95, method="lower")
    room = np.exp(np.minimum(sample - top, 0.0))
    rising = np.flatnonzero(chosen)[np.argsort(sample[chosen], kind="stable")]
    filled = np.cumsum(room[rising])
    probes = rising[np.searchsorted(filled, (np.arange(_PROBES) + 0.5) / _PROBES * filled[-1])]
    low, level, high = np.quantile(sample[probes], [0.25, 0.5, 0.75])
    if high - low > _EVEN * np.median(depths[probes]):
        return np.inf
    queries = select_rows(backend, vertices.points, backend.to_device(probes * step))
    listed = vertices.nearest(queries, min(_NEIGHBORS + 1, len(vertices))).indices
    remote = backend.to_host(depth[listed]).min(axis=1) > 0
    return float(level) if remote.mean() >= _LEAST_REMOTE else np.inf


def mark_outliers(vertices: Vertices, volumes: Array, labels: Array, least_mass: float) -> Array:
    """Gap-free ``labels`` with -1 for outliers, given `log_volumes`.

    An outlier is far sparser than its cluster's own spread allows, or is hardly denser than an
    even background. A cluster that would fall under ``least_mass`` keeps its outliers.
    """
    backend, xp, count = vertices.backend, vertices.backend.xp, int(labels.max()) + 1
    dense, median, decile = _quantiles(backend, volumes, labels, 25, 50, 90)
    excess = volumes - median
    [deviation] = _quantiles(backend, xp.abs(excess), labels, 50)
    bound = xp.minimum(_DECILES * (decile - median), _DEVIATIONS * deviation)
    noise = excess > xp.maximum(bound, _LEAST_EXCESS)
    depth = volumes - dense - _SPARSE
    noise |= (depth > 0) & (volumes > _background(vertices, volumes, depth) - _ABOVE_BACKGROUND)
    marked = xp.where(noise, np.int32(-1), labels)
    left = backend.segment_sums(vertices.mass.reshape(-1, 1), marked, count)[:, 0]
    too_small = left < least_mass
    return xp.where(too_small[labels], labels, marked) if masks.some(too_small) else marked


def find_exemplars(
    vertices: Vertices, volumes: Array, strength: Array, labels: Array
) -> list[np.ndarray]:
    """Per cluster, the first rows of its densest vertices, on the host and best first.

    A vertex's density counts by its ``strength``, the share of its edges' weight that stays inside.
    """
    backend, xp = vertices.backend, vertices.backend.xp
    members, count = xp.flatnonzero(labels >= 0), int(labels.max()) + 1
    labels = labels[members]
    keys = _keys((volumes - xp.log(xp.maximum(strength, 1e-300)))[members], labels)
    sizes = count_labels(backend, labels, count).astype(np.int64)
    last = xp.sort(keys)[xp.cumsum(sizes) - sizes + xp.minimum(sizes, _EXEMPLARS) - 1]
    within = xp.flatnonzero(keys <= last[labels])
    best = members[within]
    parts = keys[within], vertices.rank[best], vertices.first_rows()[best]
    keys, ranks, rows = map(backend.to_host, parts)
    order = np.lexsort((ranks, keys))
    starts = np.searchsorted(keys[order] >> 32, np.arange(1, count))
    return [tied[:_EXEMPLARS] for tied in np.split(rows[order], starts)]
