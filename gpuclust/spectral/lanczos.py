"""``eigsh`` of SciPy or CuPy, with the null space deflated and repeated eigenvalues sought out."""

from importlib import import_module

import numpy as np
from scipy.sparse.linalg import ArpackError

from gpuclust import limits
from gpuclust.backends.base import Array, Backend
from gpuclust.spectral.laplacian import (
    ABSOLUTE_TOLERANCE,
    ConvergenceError,
    Laplacian,
    null_vectors,
    spectrum_width,
)


def basis_size(count: int) -> int:
    """Lanczos vectors kept; a wide basis restarts less often on clustered eigenvalues."""
    return max(2 * count + 1, count + 40)


def _top_eigenpairs(
    backend: Backend, laplacian: Laplacian, known: Array, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, Array]:
    """The lowest eigenpairs of the symmetric problem that are orthogonal to ``known``."""
    xp, linalg = backend.xp, import_module(backend.sparse.__name__ + ".linalg")
    n, width = len(known), spectrum_width(laplacian)
    inverse_root = 1 / xp.sqrt(laplacian.mass)

    def flipped(vector: Array) -> Array:  # 2 - L / width: `known` goes to 0, the rest to [1, 2]
        vector = vector.ravel()
        x = (vector * inverse_root).reshape(-1, 1)
        image = backend.laplacian_step(laplacian.graph, x, inverse_root, -1 / width).ravel()
        image += 2 * vector
        return image - known @ (image @ known)

    operator = linalg.LinearOperator((n, n), matvec=flipped, dtype=np.float64)
    ncv, products = basis_size(count), max(10 * n, 10_000)
    per_iteration = ncv - count if backend.name == "cpu" else 1  # SciPy counts restarts
    try:
        values, vectors = linalg.eigsh(
            operator,
            k=count,
            which="LA",
            v0=backend.to_device(rng.standard_normal(n)),
            ncv=ncv,
            maxiter=max(products // per_iteration, 100),
            tol=ABSOLUTE_TOLERANCE,
        )
    except ArpackError as error:
        raise ConvergenceError(f'eigen_solver="eigsh" did not converge ({error}).') from error
    return (2 - backend.to_host(values)) * width, vectors


def lanczos_eigenpairs(
    backend: Backend, laplacian: Laplacian, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, Array]:
    """The ``count`` lowest eigenpairs beyond the null space, in float64."""
    xp, n = backend.xp, laplacian.graph.n_vertices
    advice = 'Use eigen_solver="multilevel".'
    limits.require_at_most(n * basis_size(count), limits.MAX_ROWS, "Lanczos entries", advice)
    root = xp.sqrt(laplacian.mass)[:, None]
    null = null_vectors(backend, laplacian) * root
    values, vectors = _top_eigenpairs(backend, laplacian, null, count, rng)
    slack = 2 * ABSOLUTE_TOLERANCE * spectrum_width(laplacian)
    # One start vector sees one direction of a repeated eigenvalue, and residuals cannot show
    # what was missed. So look again beyond what was found, until nothing lower turns up.
    for _ in range(count):
        known = xp.concatenate([null, vectors], axis=1)
        value, vector = _top_eigenpairs(backend, laplacian, known, 1, rng)
        highest = int(np.argmax(values))
        if not value[0] < values[highest] - slack:
            break
        values[highest], vectors[:, highest] = value[0], vector[:, 0]
    rising = np.argsort(values)
    return values[rising], vectors[:, backend.to_device(rising)] / root
