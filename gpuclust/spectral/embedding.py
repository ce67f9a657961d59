"""Eigenvectors of the whole graph, and the textbook labels that k-means makes of them."""

from typing import NamedTuple

import numpy as np

from gpuclust.backends import masks
from gpuclust.backends.base import Array, Backend, Graph
from gpuclust.graph.edges import drop_components, without_edges_of
from gpuclust.graph.labels import component_labels, group_totals, number_kept, relabel
from gpuclust.graph.linkage import join_groups
from gpuclust.graph.small_groups import least_cluster_mass
from gpuclust.neighbors.vertices import Vertices
from gpuclust.spectral.kmeans import kmeans
from gpuclust.spectral.laplacian import Laplacian, Spectrum, make_laplacian
from gpuclust.spectral.rapids import cuml_kmeans
from gpuclust.spectral.solve import Solver, lowest_eigenpairs

LAPLACIANS = ("symmetric", "random_walk", "unnormalized")


class Embedded(NamedTuple):
    """Some vertices, numbered among themselves, with their eigenpairs."""

    places: Array  # int32 per vertex: its number, or -1 if it was set aside
    laplacian: Laplacian
    spectrum: Spectrum  # its vectors are the rows that k-means sees

    def tells_apart(self, count: int, masses: Array) -> bool:
        """Whether clusters of these ``masses`` are ``count`` that the eigenvectors show.

        The null vectors show only components: inside one, their rows differ by rounding alone.
        """
        n_components = self.laplacian.n_components
        shown = n_components >= count or len(self.spectrum.values) > n_components
        return shown and masks.count(masses > 0) >= min(count, len(self.spectrum.vectors))


def large_components(
    vertices: Vertices, graph: Graph, kept: Array, count: int, min_cluster_size: int | None
) -> tuple[Array, int]:
    """Components of the ``kept`` vertices, which no edge leaves, with -1 for the small ones.

    Small ones stay if they are most of the data, or if too few vertices would be left.
    """
    backend = vertices.backend
    labels, n_components = component_labels(backend, graph)
    masses = group_totals(backend, vertices.mass * kept, labels, n_components)
    large = masses >= least_cluster_mass(vertices, count, min_cluster_size)
    if min_cluster_size is None or not masks.some(large):
        most = float((masses * large).sum()) >= float(masses.sum()) / 2
        large = large if most and masks.count(large[labels]) >= count else masses > 0
    return number_kept(backend, large)[labels], masks.count(large)


def unit_rows(backend: Backend, vectors: Array) -> Array:
    """Rows of length 1. Those of x and of D^1/2 x are the same."""
    frame = backend.xp.zeros(vectors.shape[1]), backend.xp.ones(vectors.shape[1])
    return backend.map_rows(vectors, *frame, None, True)


def embed(
    vertices: Vertices,
    graph: Graph,
    kept: Array,
    count: int,
    n_components: int | None,
    laplacian: str,
    solver: Solver,
    min_cluster_size: int | None,
    rng: np.random.Generator,
) -> Embedded:
    """The lowest eigenpairs on the ``kept`` vertices, for ``count`` clusters.

    More components than eigenvectors are first joined by single linkage.
    """
    backend, wanted = vertices.backend, n_components or count
    if not masks.every(kept):
        graph = without_edges_of(backend, graph, kept)
    groups, n_groups = large_components(vertices, graph, kept, count, min_cluster_size)
    most = max(count, wanted)
    groups, n_groups = join_groups(vertices, groups, n_groups, most), min(n_groups, most)
    if not masks.every(kept := groups >= 0):
        graph, groups = drop_components(backend, graph, kept), groups[kept]
    problem = make_laplacian(backend, graph, groups, n_groups, laplacian != "unnormalized")
    wanted = min(max(wanted, n_groups), graph.n_vertices)
    spectrum = lowest_eigenpairs(backend, problem, wanted, solver, rng)
    if laplacian == "symmetric":
        spectrum = spectrum._replace(vectors=unit_rows(backend, spectrum.vectors))
    return Embedded(number_kept(backend, kept), problem, spectrum)


def assign(
    vertices: Vertices,
    embedded: Embedded,
    count: int,
    cuml: bool,
    n_init: int,
    rng: np.random.Generator,
) -> Array:
    """Labels by k-means, or by components if there are enough; -1 for vertices set aside."""
    backend, (places, laplacian, spectrum) = vertices.backend, embedded
    if laplacian.n_components >= count:
        labels = relabel(backend, places, laplacian.components)
        return join_groups(vertices, labels, laplacian.n_components, count)
    mass, count = vertices.mass[places >= 0], min(count, len(spectrum.vectors))
    found = (cuml_kmeans if cuml else kmeans)(backend, spectrum.vectors, mass, count, n_init, rng)
    return relabel(backend, places, found.labels)
