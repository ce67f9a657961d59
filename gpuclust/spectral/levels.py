"""A hierarchy of ever coarser graphs, made by aggregating along strong edges."""

from typing import NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend
from gpuclust.graph.labels import group_totals, number_roots
from gpuclust.graph.scales import sample_median
from gpuclust.spectral.laplacian import Laplacian

_STRENGTH = 0.15
_SLOW_SHARE = 0.05


class Level(NamedTuple):
    """One graph of the hierarchy."""

    laplacian: Laplacian
    aggregates: Array | None  # int32: each vertex's vertex in the next level; None in the last


def _aggregate(backend: Backend, fine: Laplacian, strength: float) -> tuple[Array, int]:
    # A vertex with little degree for its mass is nearly a cluster, and carries a low
    # eigenvector by itself. Merged into a neighbour, it would vanish from the coarse spectrum.
    frequency = fine.degree / fine.mass
    alone = frequency < _SLOW_SHARE * strength / _STRENGTH * sample_median(backend, frequency)
    return number_roots(backend, backend.aggregate(fine.graph, alone, strength))


def coarsen(backend: Backend, fine: Laplacian) -> tuple[Array, Laplacian]:
    """Each vertex's aggregate, and the Galerkin problem on the aggregates."""
    n = fine.graph.n_vertices
    aggregates, count = _aggregate(backend, fine, _STRENGTH)
    if count > 0.7 * n:
        aggregates, count = _aggregate(backend, fine, 0.0)
    graph = backend.contract(fine.graph, aggregates, count).graph
    components = backend.xp.empty(count, np.int32)
    components[aggregates] = fine.components
    degree = backend.row_sums(graph.indptr, graph.weights)
    mass = group_totals(backend, fine.mass, aggregates, count)
    return aggregates, Laplacian(graph, degree, mass, components, fine.n_components)


def build_levels(backend: Backend, laplacian: Laplacian, coarsest: int) -> list[Level]:
    """Finest first, down to at most ``coarsest`` vertices, which must exceed the components."""
    levels: list[Level] = []
    while laplacian.graph.n_vertices > coarsest:
        aggregates, coarse = coarsen(backend, laplacian)
        levels.append(Level(laplacian, aggregates))
        laplacian = coarse
    return [*levels, Level(laplacian, None)]
