"""The eigenproblem (D - W) x = value M x, with M = D when normalised and M = I when not.

With M = D, x is an eigenvector of the random-walk Laplacian and D^1/2 x one of the symmetric one.
"""

from typing import NamedTuple

import numpy as np

from gpuclust.backends.base import Array, Backend, Graph
from gpuclust.graph.labels import group_totals

ABSOLUTE_TOLERANCE = 1e-10
"""Eigenvalues need be no closer than this share of the spectrum's width."""


class ConvergenceError(RuntimeError):
    """An eigensolver did not reach its tolerance."""


class Laplacian(NamedTuple):
    """A graph with what its eigenproblem needs."""

    graph: Graph
    degree: Array  # float64
    mass: Array  # float64, positive: the diagonal of M
    components: Array  # int32 per vertex
    n_components: int


class Spectrum(NamedTuple):
    """The lowest eigenpairs, rising. One zero per component comes first."""

    values: np.ndarray  # float64, on the host
    vectors: Array  # (n, count), orthonormal under M
    residuals: np.ndarray  # |M^-1/2 (L x - value M x)|, on the host


def make_laplacian(
    backend: Backend, graph: Graph, components: Array, n_components: int, normalized: bool
) -> Laplacian:
    """The eigenproblem of a graph whose components are known."""
    xp = backend.xp
    degree = backend.row_sums(graph.indptr, graph.weights)
    mass = xp.where(degree > 0, degree, 1.0) if normalized else xp.ones(len(degree))
    return Laplacian(graph, degree, mass, components, n_components)


def spectrum_width(laplacian: Laplacian) -> float:
    """An upper bound on the eigenvalues (Gershgorin)."""
    return 2 * float((laplacian.degree / laplacian.mass).max()) or 1.0


def volumes(backend: Backend, laplacian: Laplacian) -> Array:
    """The mass of each component."""
    return group_totals(backend, laplacian.mass, laplacian.components, laplacian.n_components)


def null_vectors(backend: Backend, laplacian: Laplacian) -> Array:
    """float64 (n, components). They are built, never searched for: Lanczos would miss some."""
    heights = backend.xp.diag(volumes(backend, laplacian) ** -0.5)
    return backend.take_rows(heights, laplacian.components)


def residual_block(backend: Backend, laplacian: Laplacian, x: Array, values: np.ndarray) -> Array:
    """``L x - M x diag(values)``, in the dtype of ``x``."""
    rhs = backend.combine([x], [np.diag(values)], laplacian.mass.astype(x.dtype))
    ones = backend.xp.ones(len(x), x.dtype)
    return backend.laplacian_step(laplacian.graph, x, ones, rhs=rhs)


def residual_norms(backend: Backend, laplacian: Laplacian, residual: Array) -> np.ndarray:
    """The length of each column of a `residual_block`, as a residual of the symmetric problem."""
    inverse_mass = (1 / laplacian.mass).astype(residual.dtype)
    return np.sqrt(np.diag(backend.gram(residual, residual, inverse_mass)))


def checked_spectrum(
    backend: Backend,
    laplacian: Laplacian,
    values: np.ndarray,
    vectors: Array,
    tolerance: float,
    solver: str,
) -> Spectrum:
    """Put the null space before a solver's float64 eigenpairs, and hold them to their residuals.

    Some true eigenvalue lies within a pair's residual of its value.
    """
    values = np.concatenate([np.zeros(laplacian.n_components), np.maximum(values, 0.0)])
    if len(values) == laplacian.n_components:  # built exactly, so there is nothing to check
        return Spectrum(values, null_vectors(backend, laplacian).astype(np.float32), values.copy())
    x = backend.xp.concatenate([null_vectors(backend, laplacian), vectors], axis=1)
    x = backend.xp.ascontiguousarray(x)
    residuals = residual_norms(backend, laplacian, residual_block(backend, laplacian, x, values))
    skew = np.abs(backend.gram(x, x, laplacian.mass) - np.eye(len(values))).max()
    allowed = tolerance * values + 5 * ABSOLUTE_TOLERANCE * spectrum_width(laplacian)
    if not ((residuals <= allowed).all() and skew < 1e-4):
        raise ConvergenceError(
            f"eigen_solver={solver!r} did not converge: residuals reach {residuals.max():.2g}, and "
            f'the vectors are {skew:.2g} from orthonormal. Use eigen_solver="multilevel".'
        )
    return Spectrum(values, x.astype(np.float32), residuals)
