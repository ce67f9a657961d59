"""The multilevel block eigensolver.

The coarsest graph is solved densely. On each finer level the vectors are interpolated, filtered
and improved by LOBPCG, with the hierarchy as preconditioner. Blocks are float32, the Laplacian is
applied as a sum of differences, and the small algebra is float64 on the host.
"""

from typing import NamedTuple

import numpy as np

from gpuclust import progress
from gpuclust.backends import select_backend
from gpuclust.backends.base import Array, Backend, Graph
from gpuclust.spectral.dense import dense_eigenpairs
from gpuclust.spectral.laplacian import (
    ABSOLUTE_TOLERANCE,
    ConvergenceError,
    Laplacian,
    Spectrum,
    null_vectors,
    residual_block,
    residual_norms,
    spectrum_width,
)
from gpuclust.spectral.levels import Level, build_levels
from gpuclust.spectral.multigrid import Coarsest, Multigrid, chebyshev_gains, jacobi_scale

MAX_ITERATIONS = 200
_FILTER_DEGREE, _FILTER_LOWEST = 5, 0.12
_CHEAP_SHARE = 0.1  # a level with at most this share of the vertices gets a step of its own
_INDEPENDENT = 1e-3  # normalising a smaller remainder would magnify float32's errors too much
_CLEAR_GAP = 4.0  # eigenvalues this many times the last wanted one do not slow it down
_NARROWED_FROM = 30_000  # vertices; in smaller graphs, spare columns cost little
_CAREFUL_STEPS = 4
_SPARE_SLACK = 0.01
_REFRESH = 6  # steps after which the small matrices are measured again, not carried over


class Block(NamedTuple):
    """Ritz vectors, orthonormal under M; the null space fills the first columns."""

    vectors: Array
    values: np.ndarray


def block_width(count: int) -> int:
    """Spare columns speed up the last wanted ones; a multiple of 8 fills vector registers."""
    return -(-(count + max(3, count // 6)) // 8) * 8


def _without_spares(backend: Backend, block: Block, count: int) -> tuple[Block, float]:
    """A narrower block if a clear gap follows it, and a guess at the first value left out, or 0.

    The guess is halved, since finer levels lower the Ritz values.
    """
    width, values = -(-count // 8) * 8, block.values
    if width >= len(values) or values[width] <= _CLEAR_GAP * values[count - 1]:
        return block, 0.0
    vectors = backend.xp.ascontiguousarray(block.vectors[:, :width])
    return Block(vectors, values[:width]), float(values[width]) / 2


def _orthonormal_basis(mass: np.ndarray, n_given: int) -> np.ndarray:
    """Coefficients of the first ``n_given`` columns, which are orthonormal, and of what the
    others add to them. Dropping a direction among the first would spoil converged vectors.
    """
    size, lengths = len(mass), np.sqrt(np.maximum(np.diag(mass), 0.0))
    basis = np.diag(np.divide(1.0, lengths, out=np.zeros(size), where=lengths > 0))
    given, rest = basis[:, :n_given], basis[:, n_given:]
    rest = rest - given @ (given.T @ mass @ rest)
    spread, axes = np.linalg.eigh(rest.T @ mass @ rest)
    independent = spread > _INDEPENDENT
    return np.concatenate([given, rest @ (axes[:, independent] / np.sqrt(spread[independent]))], 1)


def _rayleigh_ritz(
    stiffness: np.ndarray, basis: np.ndarray, n_null: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``width`` lowest Ritz values and their coefficients; null columns stay as they are."""
    null, rest = basis[:, :n_null], basis[:, n_null:]
    stiffness[:n_null] = stiffness[:, :n_null] = 0
    values, vectors = np.linalg.eigh(rest.T @ stiffness @ rest)
    kept = width - n_null
    values = np.concatenate([np.zeros(n_null), np.maximum(values[:kept], 0.0)])
    return values, np.concatenate([null, rest @ vectors[:, :kept]], axis=1)


def _is_normalized(laplacian: Laplacian) -> bool:
    return bool((laplacian.mass == laplacian.degree).all())


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2


def _apply(backend: Backend, laplacian: Laplacian, x: Array) -> Array:
    return backend.laplacian_step(laplacian.graph, x, backend.xp.ones(len(x), x.dtype))


def _orthonormal(backend: Backend, laplacian: Laplacian, x: Array) -> Block:
    mass = _symmetric(backend.gram(x, x, laplacian.mass.astype(np.float32)))
    stiffness = _symmetric(backend.gram(x, _apply(backend, laplacian, x)))
    n_null = laplacian.n_components
    basis = _orthonormal_basis(mass, n_null)
    values, coefficients = _rayleigh_ritz(stiffness, basis, n_null, x.shape[1])
    return Block(backend.combine([x], [coefficients]), values)


def _interpolate(
    backend: Backend,
    level: Level,
    coarse: Block,
    width: int,
    beyond: float,
    rng: np.random.Generator,
) -> Block:
    """The coarse block on the next finer level, its steps between aggregates filtered out."""
    xp, laplacian = backend.xp, level.laplacian
    x = backend.take_rows(coarse.vectors, level.aggregates)
    scale = jacobi_scale(laplacian, 16 * max(coarse.values[-1], beyond) + ABSOLUTE_TOLERANCE)
    for gain in chebyshev_gains(_FILTER_DEGREE, _FILTER_LOWEST):
        x = backend.laplacian_step(laplacian.graph, x, scale, -gain, 1.0)
    block = _orthonormal(backend, laplacian, x)
    while (missing := min(width, len(x)) - len(block.values)) > 0:  # the coarse level was too small
        noise = backend.to_device(rng.standard_normal((len(x), missing), np.float32))
        noise /= xp.sqrt(laplacian.mass).astype(np.float32)[:, None]
        block = _orthonormal(backend, laplacian, xp.concatenate([block.vectors, noise], axis=1))
    return block


def _bordered(known: np.ndarray, border: np.ndarray) -> np.ndarray:
    """A symmetric matrix from its leading block and its last columns."""
    size = len(known)
    return np.block([[known, border[:size]], [border[:size].T, _symmetric(border[size:])]])


def _separate(backend: Backend, basis: list[Array], mass: Array) -> np.ndarray:
    """All blocks' products with the last, which is first cleared of the leading one if it has
    too little else for float32 to resolve.
    """
    products = [backend.gram(block, basis[-1], mass) for block in basis]
    if ((products[0] ** 2).sum(axis=0) > (1 - 2 * _INDEPENDENT) * np.diag(products[-1])).any():
        basis[-1] = backend.combine([basis[-1], basis[0]], [np.eye(len(products[0])), -products[0]])
        products = [backend.gram(block, basis[-1], mass) for block in basis]
    return np.concatenate(products)


def _errors(values: np.ndarray, energies: np.ndarray, beyond: float) -> np.ndarray:
    """How far each Ritz value is above its eigenvalue, from its residual's energy r' L^-1 r.

    That is the energy over the relative gap to what the block leaves out; with no gap, the
    geometric mean of the energy and the value bounds it still.
    """
    gaps = np.maximum(1 - values / max(values[-1], beyond, 1e-300), 1e-9)
    return np.minimum(energies / gaps, energies + np.sqrt(energies * values))


def _improve(
    multigrid: Multigrid, block: Block, count: int, beyond: float, tolerance: float, steps: range
) -> tuple[Block, np.ndarray | None]:
    """LOBPCG for ``steps.start`` to ``steps.stop`` steps. Gives residual norms if it converged."""
    backend, laplacian = multigrid.backend, multigrid.levels[0].laplacian
    mass32, spread = laplacian.mass.astype(np.float32), spectrum_width(laplacian)
    basis, values = [block.vectors], block.values
    width = len(values)
    stiffness, mass = np.diag(values), np.eye(width)
    normalized = _is_normalized(laplacian)
    del block
    for step in range(steps.stop):
        if step % _REFRESH == _REFRESH - 1:
            fresh, values = _orthonormal(backend, laplacian, basis[0])
            basis, width = [fresh], len(values)
            stiffness, mass = np.diag(values), np.eye(width)
            del fresh
        residual = residual_block(backend, laplacian, basis[0], values)
        descent = multigrid.descend(0, residual)
        if step in steps:
            norms = residual_norms(backend, laplacian, residual)
            rough = norms**2  # r' D^-1 r, where M is D
            if not normalized:
                rough = np.diag(backend.gram(residual, residual, multigrid.scales[0]))
            errors = _errors(values, 2 * rough + multigrid.smooth_energy(descent), beyond)
            allowed = tolerance * values
            # A spare column may be on its way down to an eigenvalue that the wanted ones lack.
            allowed[count:] = (
                values[count:] - (1 - max(tolerance, _SPARE_SLACK)) * values[count - 1]
            )
            if (errors <= allowed + ABSOLUTE_TOLERANCE * spread).all():
                return Block(basis[0], values), norms[:count]
        basis.append(multigrid.ascend(0, residual, descent))
        del residual, descent
        mass = _bordered(mass, _separate(backend, basis, mass32))
        image = _apply(backend, laplacian, basis[-1])
        stiffness = _bordered(stiffness, np.concatenate([backend.gram(b, image) for b in basis]))
        del image
        orthonormal = _orthonormal_basis(mass, width)
        values, onto = _rayleigh_ritz(stiffness, orthonormal, laplacian.n_components, width)
        # The next basis is the new vectors and the direction in which they moved.
        moved, scaling = np.eye(width), onto[width:]
        if len(basis) == 3:
            moved, scaling = scaling, moved
            basis[1:] = [backend.combine(basis[1:], np.split(moved, 2))]
        basis[0] = backend.combine(basis, [onto[:width], scaling])
        both = np.concatenate([onto, np.concatenate([np.zeros((width, width)), moved])], axis=1)
        stiffness, mass = both.T @ stiffness @ both, both.T @ mass @ both
        progress.advance(1 - 0.5**step)
    return Block(basis[0], values), None


def _solve_coarsest(backend: Backend, laplacian: Laplacian, width: int) -> tuple[Coarsest, Block]:
    """On the host: the graph is small, and its size does not grow with the data."""
    cpu, to_host = select_backend("cpu"), backend.to_host
    graph = Graph(*map(to_host, laplacian.graph))
    on_host = Laplacian(graph, *map(to_host, laplacian[1:4]), laplacian.n_components)  # type: ignore[call-arg]
    values, vectors = dense_eigenpairs(cpu, on_host, graph.n_vertices - laplacian.n_components)
    values = np.concatenate([np.zeros(laplacian.n_components), np.maximum(values, 0.0)])
    vectors = np.concatenate([null_vectors(cpu, on_host), vectors], axis=1, dtype=np.float32)
    block = Block(backend.to_device(vectors[:, :width].copy()), values[:width].copy())
    values[: laplacian.n_components] = np.inf
    return Coarsest(values, backend.to_device(vectors)), block


def coarsest_size(count: int) -> int:
    """Graphs up to this size are solved densely."""
    return max(160, 4 * block_width(count))


def multilevel_spectrum(
    backend: Backend,
    laplacian: Laplacian,
    count: int,
    tolerance: float,
    weak_bridges: bool,
    rng: np.random.Generator,
) -> Spectrum:
    """The ``count`` lowest eigenpairs of a graph that is larger than `coarsest_size`."""
    width = block_width(count)
    levels = build_levels(backend, laplacian, coarsest_size(count))
    coarsest, block = _solve_coarsest(backend, levels[-1].laplacian, width)
    floor, residuals = ABSOLUTE_TOLERANCE * spectrum_width(laplacian), None
    n, beyond = len(laplacian.mass), 0.0
    # Aggregates blur the eigenvector of a small group on a strong bridge and, unnormalised, that of
    # any vertex of low degree. Residuals cannot show that one is missing, but a few steps with
    # spare columns draw it in.
    trusted = weak_bridges and _is_normalized(laplacian)
    for depth in reversed(range(len(levels) - 1)):
        costly = levels[depth].laplacian.graph.n_vertices > _CHEAP_SHARE * n
        if costly and trusted and n >= _NARROWED_FROM and not beyond:
            block, beyond = _without_spares(backend, block, count)
            width = len(block.values) if beyond else width
        handed = [_interpolate(backend, levels[depth], block, width, beyond, rng)]
        del block  # so that `_improve` holds the only reference, and can free it
        if depth and costly:
            block = handed.pop()
            continue
        shift = 0.1 * max(handed[0].values[-1], beyond) + floor
        multigrid = Multigrid(backend, levels[depth:], coarsest, shift)
        steps = range(1, 1) if depth else range(1 if trusted else _CAREFUL_STEPS, MAX_ITERATIONS)
        block, residuals = _improve(multigrid, handed.pop(), count, beyond, tolerance, steps)
    if residuals is None:
        raise ConvergenceError(
            f'eigen_solver="multilevel" did not converge in {MAX_ITERATIONS} steps. Raise '
            'eigen_tol, or use eigen_solver="eigsh".'
        )
    vectors = backend.combine([block.vectors], [np.eye(len(block.values), count)])
    return Spectrum(block.values[:count], vectors, residuals)
