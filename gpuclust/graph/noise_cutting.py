"""Noise cutting: which vertices are core, and the neighbours and graph among those."""

from functools import partial

import numpy as np

from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Graph, Neighbors
from gpuclust.backends.by_row import renumber
from gpuclust.graph.labels import number_kept
from gpuclust.neighbors.distinct import select_rows
from gpuclust.neighbors.natural import Natural, grow_lists
from gpuclust.neighbors.vertices import Vertices

NOISE_RULES = ("local", "global")

_CLIP_QUANTILE = 0.99
_SPARSER = 1.3  # noise is at least this many times as far from its neighbours as they are
_AROUND = 15  # of those neighbours; more would leave a small far cluster, and call it sparse


def find_noise(
    vertices: Vertices, natural: Natural, alpha: float, rule: str
) -> tuple[Array, float]:
    """A mask of the noise, and the critical reverse density (the paper's definitions 7 and 8).

    The "local" rule clips the densities, so that one far outlier cannot hide all other noise,
    and spares points that are no sparser than their neighbours, so that sparse clusters survive.
    """
    xp, density = vertices.backend.xp, natural.reverse_density
    usual = density
    if rule == "local":
        usual = xp.minimum(density, xp.quantile(density, _CLIP_QUANTILE, method="lower"))
    threshold = float(usual.mean() + alpha * usual.std())
    noise = density > threshold * (1 + 1e-12)  # equal densities differ by rounding
    if rule == "local" and masks.some(noise):
        sparse = xp.flatnonzero(noise)
        lists = select_rows(vertices.backend, natural.neighbors.indices, sparse)
        around = density[lists[:, : min(natural.sup, _AROUND)]].mean(axis=1)
        # A row that is repeated often enough is its own dense neighbourhood.
        rare = vertices.mass[sparse] <= natural.sup * vertices.typical_mass
        noise[sparse] = (density[sparse] > _SPARSER * around) & rare
    return noise, threshold


def core_neighbors(vertices: Vertices, neighbors: Neighbors, core: Array, k: int) -> Neighbors:
    """The k nearest core vertices of each core vertex, numbered among the core.

    They are read off ``neighbors``; only a vertex whose list runs out is searched for again.
    """
    backend, xp = vertices.backend, vertices.backend.xp
    members, numbers = xp.flatnonzero(core).astype(np.int32), number_kept(backend, core)
    lists = backend.keep_neighbors(neighbors, members, numbers, k)
    short = xp.flatnonzero(lists.indices[:, -1] < 0)
    if len(short):
        # A query cannot see its own group, so each is put with the noise; it finds itself first.
        queries = select_rows(backend, vertices.points, members[short])
        groups, own = core.astype(np.int32), xp.zeros(len(short), np.int32)
        found = vertices.nearest(queries, k + 1, groups, own)
        lists.squared[short], lists.indices[short] = (
            found.squared[:, 1:],
            numbers[found.indices[:, 1:]],
        )
    return lists


def core_natural(
    vertices: Vertices, natural: Natural, core: Array, at_least: int, max_sup: int | None
) -> tuple[Neighbors, int]:
    """Lists among the core, and how many columns count: its own Sup, or ``at_least`` if more."""
    others = int(core.sum()) - 1
    if others == 0:
        return Neighbors(*(part[:1, :0] for part in natural.neighbors)), 0
    largest = min(others, max(at_least, max_sup or others))
    k = min(max(natural.sup + 1, at_least), largest)
    lists_of = partial(core_neighbors, vertices, natural.neighbors, core)
    lists, sup = grow_lists(vertices.backend, lists_of, k, largest)
    return lists, max(sup, min(at_least, others))


def spread_graph(backend: Backend, graph: Graph, core: Array) -> Graph:
    """A graph on the core as one on all vertices, in which the others have no edges.

    It spoils ``graph``.
    """
    xp = backend.xp
    rows_before = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(core)])
    renumber(backend.take_rows, xp.flatnonzero(core).astype(np.int32), graph.indices)
    return graph._replace(indptr=graph.indptr[rows_before])
