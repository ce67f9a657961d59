"""Choosing an eigensolver."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust import limits
from gpuclust.backends.base import Backend
from gpuclust.spectral.dense import dense_eigenpairs
from gpuclust.spectral.lanczos import basis_size, lanczos_eigenpairs
from gpuclust.spectral.laplacian import ConvergenceError, Laplacian, Spectrum, checked_spectrum
from gpuclust.spectral.multilevel import block_width, coarsest_size, multilevel_spectrum
from gpuclust.spectral.rapids import raft_eigenpairs, require_raft

SOLVERS = ("auto", "multilevel", "eigsh", "dense", "raft")

DENSE_UP_TO = 300
"""``"auto"`` solves graphs up to this size densely."""


class Solver(NamedTuple):
    """Which eigensolver to use, and the relative error allowed in an eigenvalue."""

    name: str = "auto"
    tolerance: float = 0.01
    weak_bridges: bool = False  # the weights fall with local distance


def _resolve(name: str, n: int, count: int) -> str:
    """A graph too small for an iterative solver to have room is solved densely."""
    if name in ("auto", "multilevel"):
        small = max(coarsest_size(count), DENSE_UP_TO if name == "auto" else 0)
        return "dense" if n <= min(small, limits.MAX_DENSE_VERTICES) else "multilevel"
    return "dense" if n <= 2 * basis_size(count) else name


def lowest_eigenpairs(
    backend: Backend, laplacian: Laplacian, count: int, solver: Solver, rng: np.random.Generator
) -> Spectrum:
    """The ``count`` lowest eigenpairs; at least as many as its components."""
    n, wanted = laplacian.graph.n_vertices, count - laplacian.n_components
    fewer = 'Ask for fewer. The labels of assign_labels="refined" need none.'
    limits.require_at_most(count, limits.MAX_EIGENVECTORS, "eigenvectors", fewer)
    if solver.name == "raft":
        require_raft(backend)  # also where the graph turns out not to need it
    name = _resolve(solver.name, n, count)
    if name == "dense" and wanted:
        advice = 'Use eigen_solver="multilevel", or fewer clusters.'
        limits.require_at_most(
            n, limits.MAX_DENSE_VERTICES, "vertices for the dense solver", advice
        )
    columns = {"multilevel": 5 * block_width(count), "dense": 8 * n if wanted else 8 * count}
    needed = 4 * n * columns.get(name, 4 * basis_size(count))
    what = f"Finding {count:,} eigenvectors of {n:,} vertices"
    limits.require_memory(needed, backend.free_memory(), what, fewer)
    if wanted == 0:
        values, vectors = np.empty(0), backend.xp.empty((n, 0))
    elif name == "multilevel":
        return multilevel_spectrum(
            backend, laplacian, count, solver.tolerance, solver.weak_bridges, rng
        )
    elif name == "dense":
        values, vectors = dense_eigenpairs(backend, laplacian, wanted)
    elif name == "raft":
        values, vectors = raft_eigenpairs(backend, laplacian, wanted, rng)
    else:
        try:
            values, vectors = lanczos_eigenpairs(backend, laplacian, wanted, rng)
            return checked_spectrum(backend, laplacian, values, vectors, solver.tolerance, name)
        except ConvergenceError:  # one vector cannot part the eigenvalues of nearly separate groups
            message = 'eigen_solver="eigsh" did not converge, so "auto" was used in its place.'
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return lowest_eigenpairs(backend, laplacian, count, solver._replace(name="auto"), rng)
    return checked_spectrum(backend, laplacian, values, vectors, solver.tolerance, name)
