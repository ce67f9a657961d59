"""RAPIDS in place of our own steps: RAFT's Lanczos solver and cuML's k-means."""

from importlib import import_module
from typing import Any

import numpy as np

from gpuclust import limits
from gpuclust.backends import DeviceError
from gpuclust.backends.base import Array, Backend
from gpuclust.graph.edges import drop_components, edge_sources
from gpuclust.spectral.dense import dense_eigenpairs
from gpuclust.spectral.kmeans import Centres
from gpuclust.spectral.lanczos import basis_size
from gpuclust.spectral.laplacian import (
    ABSOLUTE_TOLERANCE,
    ConvergenceError,
    Laplacian,
    make_laplacian,
    null_vectors,
    spectrum_width,
)

_ADVICE = 'Use eigen_solver="multilevel".'

# RAFT zeroes the entries of a Lanczos vector that are below 1e-7, whatever the matrix's norm or
# dtype. At this norm, that is no more than float64's rounding.
_SCALE = 2.0**30

# A vector is new if this much of it lies outside those already found. Taking that part alone
# magnifies its residual by the reciprocal, which RAFT's tolerance allows for.
_LEAST_NEW = 0.1


def _require(backend: Backend, module: str, option: str) -> Any:
    if backend.name != "cuda":
        raise DeviceError(
            f'{option} runs only on a GPU, and this job is on the CPU. Pass device="cuda", or set '
            "another choice. A model that was loaded from a pickle is always on the CPU."
        )
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{option} needs {module.partition('.')[0]}, which did not import ({error}). "
            'In a checkout of gpuclust, run: pip install ".[rapids]"'
        ) from error


def require_raft(backend: Backend) -> Any:
    """RAFT's ``eigsh``, or an error that says what is missing."""
    return _require(backend, "pylibraft.sparse.linalg", 'eigen_solver="raft"').eigsh


def require_cuml(backend: Backend) -> Any:
    """cuML's ``KMeans``, or an error that says what is missing."""
    return _require(backend, "cuml.cluster", 'assign_labels="cuml"').KMeans


def _flipped_matrix(backend: Backend, laplacian: Laplacian, width: float) -> Any:
    """``_SCALE (2 - L / width)`` of the symmetric problem, as float64 CSR: RAFT checks nothing."""
    xp, graph, n = backend.xp, laplacian.graph, laplacian.graph.n_vertices
    limits.require_at_most(len(graph.indices) + n, limits.MAX_ROWS, "entries for RAFT", _ADVICE)
    root, sources = xp.sqrt(laplacian.mass), edge_sources(backend, graph.indptr)
    edges = graph.weights / (root[sources] * root[graph.indices] * width)
    values = xp.concatenate([edges, 2 - laplacian.degree / laplacian.mass / width]) * _SCALE
    diagonal = xp.arange(n, dtype=np.int32)
    places = tuple(xp.concatenate([ends, diagonal]) for ends in (sources, graph.indices))
    return backend.sparse.coo_matrix((values, places), shape=(n, n)).tocsr()


def _top_vectors(
    backend: Backend, matrix: Any, known: Array, count: int, rng: np.random.Generator
) -> Array:
    """RAFT's ``count`` top eigenvectors, from a start that is orthogonal to ``known``."""
    start = backend.to_device(rng.standard_normal(len(known)))
    start -= known @ (start @ known)
    backend.synchronize()  # RAFT works on a stream of its own
    _, vectors = require_raft(backend)(
        matrix,
        k=count,
        which="LA",
        v0=start,
        ncv=basis_size(count),
        maxiter=min(max(10 * len(known), 10_000), 2**30),
        tol=_SCALE * ABSOLUTE_TOLERANCE * _LEAST_NEW,
    )
    if not bool(backend.xp.isfinite(vectors).all()):
        raise ConvergenceError(f'eigen_solver="raft" broke down on this graph. {_ADVICE}')
    return vectors


def _new_directions(backend: Backend, vectors: Array, known: Array) -> Array:
    """An orthonormal basis for what ``vectors`` add to the orthonormal columns of ``known``."""
    vectors = vectors - known @ (known.T @ vectors)
    squares, rotation = np.linalg.eigh(backend.to_host(vectors.T @ vectors))
    new = squares > _LEAST_NEW**2
    return vectors @ backend.to_device(rotation[:, new] / np.sqrt(squares[new]))


def _connected_eigenpairs(
    backend: Backend, laplacian: Laplacian, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, Array]:
    xp, n = backend.xp, laplacian.graph.n_vertices
    if n <= 2 * basis_size(count + 1):
        return dense_eigenpairs(backend, laplacian, min(count, n - 1))
    limits.require_at_most(n * basis_size(count + 1), limits.MAX_ROWS, "Lanczos entries", _ADVICE)
    width, root = spectrum_width(laplacian), xp.sqrt(laplacian.mass)[:, None]
    matrix = _flipped_matrix(backend, laplacian, width)
    null = null_vectors(backend, laplacian) * root
    values, vectors = np.full(count, np.inf), xp.empty((n, 0))
    # One start sees one direction of a repeated eigenvalue, and RAFT takes no operator to deflate
    # with. So start again outside what is known, until nothing lower turns up. Rounding lets known
    # vectors back in, the trivial one too, so each run asks for enough to hold them all.
    for _ in range(count + 1):
        known = xp.concatenate([null, vectors], axis=1)
        found = _top_vectors(backend, matrix, known, count + 1, rng)
        basis = xp.concatenate([vectors, _new_directions(backend, found, known)], axis=1)
        if basis.shape[1] < count:
            raise ConvergenceError(f'eigen_solver="raft" returned too few vectors. {_ADVICE}')
        heights, rotation = np.linalg.eigh(backend.to_host(basis.T @ (matrix @ basis)))
        previous, values = values, (2 - heights[::-1][:count] / _SCALE) * width
        vectors = basis @ backend.to_device(rotation[:, ::-1][:, :count].copy())
        if (values >= previous - 2 * ABSOLUTE_TOLERANCE * width).all():
            break
    return values, vectors / root


def raft_eigenpairs(
    backend: Backend, laplacian: Laplacian, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, Array]:
    """The ``count`` lowest eigenpairs beyond the null space, in float64, component by component."""
    xp = backend.xp
    values, vectors = np.empty(0), xp.empty((laplacian.graph.n_vertices, 0))
    for component in range(laplacian.n_components):
        inside = laplacian.components == component
        graph = drop_components(backend, laplacian.graph, inside)
        if graph.n_vertices == 1:
            continue
        part = make_laplacian(backend, graph, xp.zeros(graph.n_vertices, np.int32), 1, False)
        part = part._replace(mass=laplacian.mass[inside])
        own_values, own_vectors = _connected_eigenpairs(backend, part, count, rng)
        padded = xp.zeros((len(vectors), len(own_values)))
        padded[inside] = own_vectors
        values, vectors = np.append(values, own_values), xp.concatenate([vectors, padded], axis=1)
        lowest = np.argsort(values, kind="stable")[:count]
        values, vectors = values[lowest], vectors[:, backend.to_device(lowest)]
    return values, vectors


def cuml_kmeans(
    backend: Backend, points: Array, mass: Array, count: int, n_init: int, rng: np.random.Generator
) -> Centres:
    """`gpuclust.spectral.kmeans.kmeans`, by cuML."""
    model = require_cuml(backend)(
        n_clusters=count,
        n_init=n_init,
        random_state=int(rng.integers(2**31)),
        output_type="cupy",
    )
    weights = mass.astype(points.dtype)
    backend.synchronize()  # cuML works on a stream of its own
    model.fit(points, sample_weight=weights)
    return Centres(model.labels_.astype(np.int32), model.cluster_centers_, float(model.inertia_))
