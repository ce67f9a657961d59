"""The vertices that ``noise="label"`` takes out of their clusters, by `log_volumes`."""

import numpy as np

from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend
from gpuclust.graph.density import SPACING_NEIGHBORS, cluster_keys
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.vertices import Vertices

# A cluster's fence lies (a + b / dimension) times as far past its median as its ninth decile does.
# That leaves under 2% of a Gaussian outside, whose tail is longest in one dimension.
_REACH = 2.1, 0.85
_ROUNDS = 8
_LEAST_EXCESS = 1.1  # chance and corners give an even cluster a third of its density
# Sparse is this far past the lower quartile, which heavy noise hardly moves. The rim of an even
# cluster has half of its density, and is not sparse.
_SPARSE = np.log(2.7)
_EVEN = 0.64  # spread over depth: up to 0.6 in a background, and near 1 in a Gaussian's tail
_LEAST_REMOTE = 0.1  # of a background's volume is out of every cluster's reach; of a rim's, none
_ABOVE_BACKGROUND = 1.5  # a cluster begins at this log density over the background's
_SAMPLE, _PROBES = 20_000, 128


def _fences(
    backend: Backend, volumes: Array, labels: Array, count: int, reach: float
) -> tuple[Array, Array]:
    """Per cluster, the lower quartile of the log volumes, and the one past which outliers lie.

    A fence is set by the vertices inside it, so that no amount of noise widens it. It starts
    close, and moves out for as long as the cluster's own tail goes on.
    """
    xp, least = backend.xp, volumes.min()
    keys, clusters = (
        xp.sort(cluster_keys(volumes - least, labels)),
        xp.arange(count, dtype=np.int32),
    )
    sizes = backend.count_labels(labels, count).astype(np.int64)
    starts = xp.cumsum(sizes) - sizes

    def percentile(inside: Array, percent: int) -> Array:
        bits = keys[starts + inside * percent // 100] & 0x7FFFFFFF
        return bits.astype(np.int32).view(np.float32)

    reaches = reach + 2 * SPACING_NEIGHBORS / sizes  # the decile of a few neighbourhoods is unsure
    fences = percentile(sizes, 50) + _LEAST_EXCESS
    for _ in range(_ROUNDS):
        inside = xp.searchsorted(keys, cluster_keys(fences, clusters), side="right") - starts
        median = percentile(inside, 50)
        fences = xp.maximum(fences, median + reaches * (percentile(inside, 90) - median))
    return percentile(sizes, 25) + least, fences + least


def _background(vertices: Vertices, volumes: Array, depth: Array) -> tuple[float, float]:
    """The log volume of an even background, infinite if there is none, and the spread about it.

    The sparse vertices are those of positive ``depth``. In a cluster's tail their volume is spread
    evenly over all depths, and in a background most of it has one density. So has the rim of a
    small cluster, but each of its vertices lists some of the cluster's dense ones.
    """
    backend, step = vertices.backend, 1 + len(vertices) // _SAMPLE
    sample, depths = (backend.to_host(part[::step].copy()) for part in (volumes, depth))
    chosen = depths > 0
    if vertices.points is None or not chosen.any():
        return np.inf, 0.0
    # Clipped, so that a few far outliers do not hold all the volume.
    top = np.quantile(sample[chosen], 0.95, method="lower")
    room = np.exp(np.minimum(sample - top, 0.0))
    rising = np.flatnonzero(chosen)[np.argsort(sample[chosen], kind="stable")]
    filled = np.cumsum(room[rising])
    probes = rising[np.searchsorted(filled, (np.arange(_PROBES) + 0.5) / _PROBES * filled[-1])]
    low, level, high = np.quantile(sample[probes], [0.25, 0.5, 0.75])
    if high - low > _EVEN * np.median(depths[probes]):
        return np.inf, 0.0
    queries = select_rows(backend, vertices.points, backend.to_device(probes * step))
    listed = vertices.nearest(queries, min(SPACING_NEIGHBORS + 1, len(vertices))).indices
    remote = backend.to_host(depth[listed]).min(axis=1) > 0
    return float(level) if remote.mean() >= _LEAST_REMOTE else np.inf, float(high - low)


def mark_outliers(
    vertices: Vertices, volumes: Array, dimension: float, labels: Array, least_mass: float
) -> Array:
    """Gap-free ``labels`` with -1 for outliers, given `log_volumes` in ``dimension``.

    An outlier is far sparser than its cluster's own spread allows, or is hardly denser than an
    even background. A cluster that would fall under ``least_mass`` keeps its outliers.
    """
    backend, xp, count = vertices.backend, vertices.backend.xp, int(labels.max()) + 1
    dense, fences = _fences(backend, volumes, labels, count, _REACH[0] + _REACH[1] / dimension)
    noise, depth = volumes > fences[labels], volumes - dense[labels] - _SPARSE
    level, spread = _background(vertices, volumes, depth)
    # To a cluster that is far sparser than the others, the same rows may be only its own tail.
    stands_out = spread <= _EVEN * (level - dense - _SPARSE)
    noise |= (depth > 0) & (volumes > level - _ABOVE_BACKGROUND) & stands_out[labels]
    marked = xp.where(noise, np.int32(-1), labels)
    left = backend.segment_sums(vertices.mass.reshape(-1, 1), marked, count)[:, 0]
    too_small = left < least_mass
    return xp.where(too_small[labels], labels, marked) if masks.some(too_small) else marked
